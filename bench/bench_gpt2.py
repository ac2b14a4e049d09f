"""distilgpt2 beside transformers, both in float32: greedy generation, and training steps."""

import importlib.util
import json

import pytest

from bench.case import Case, run_process
from xpnlp.errors import XpnlpError
from xpnlp.lm import gpt2
from xpnlp.lm.hub import CONFIG, ModelFiles

MODEL = "distilbert/distilgpt2"
RUNNERS = ["numpy", "cupy", "transformers", "transformers-gpu"]
PROMPT = "The history of the printing press begins with"
GENERATE = {"task": "generate", "prompt": PROMPT, "length": 128}
TRAIN = {"task": "train", "batch_size": 4, "time_steps": 256, "steps": 3, "lr": 5e-5, "clip": 1.0}


@pytest.fixture(scope="module")
def folder() -> str:
    """The model's files in the hub's cache."""
    try:
        gpt2.read(MODEL)
    except XpnlpError as error:
        pytest.skip(str(error))
    return str(ModelFiles(MODEL).require(CONFIG).parent)


def run(case: Case, name: str, runner: str, **job: object) -> None:
    case.start(name, runner)
    if runner.startswith("transformers"):
        for module in "torch", "transformers":
            if importlib.util.find_spec(module) is None:
                pytest.skip(f"{module} is not installed")
    command = ["-m", "bench.gpt2_job", json.dumps(job | {"runner": runner})]

    def measure() -> None:
        facts, peak = run_process(command)
        case.facts.update(facts, peak_mb=peak)

    case.time(measure, rounds=1)


@pytest.mark.parametrize("runner", RUNNERS)
def test_gpt2_generate(case: Case, folder: str, workers: int, runner: str) -> None:
    run(case, "generate distilgpt2", runner, folder=folder, workers=workers, **GENERATE)


def test_gpt2_generate_int8(case: Case, folder: str, workers: int) -> None:
    job = GENERATE | {"int8": True}
    run(case, "generate distilgpt2 in int8", "numpy", folder=folder, workers=workers, **job)


@pytest.mark.parametrize("runner", RUNNERS)
def test_gpt2_train(case: Case, folder: str, workers: int, runner: str) -> None:
    run(case, "train distilgpt2, 4 x 256 tokens", runner, folder=folder, workers=workers, **TRAIN)
