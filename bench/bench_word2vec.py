"""word2vec against gensim's `corpus_file` mode, its fastest, and against fastText."""

import json
from dataclasses import replace
from statistics import mean, median
from typing import Any

import pytest

from bench import quality
from bench.case import Case, run_process
from bench.inputs import Inputs
from xpnlp import KeyedVectors

RUNNERS = ["numpy", "cupy", "gensim"]
TRAINING = {"skipgram": {"sg": 1}, "cbow": {"sg": 0}}
# These train on a tenth of the corpus.
VARIATIONS = {
    "skipgram_small": {"sg": 1},
    "cbow_small": {"sg": 0},
    "skipgram_small_d50": {"sg": 1, "vector_size": 50},
    "skipgram_small_d300": {"sg": 1, "vector_size": 300},
    "skipgram_small_negative15": {"sg": 1, "negative": 15},
}
CASES = [(name, runner) for name in TRAINING for runner in (*RUNNERS, "fasttext")]
CASES += [(name, runner) for name in VARIATIONS for runner in RUNNERS]


def job_for(inputs: Inputs, runner: str, options: dict[str, Any], **more: Any) -> list[str]:
    options = {"workers": inputs.workers, **options}
    job = {"runner": runner, "corpus": str(inputs.corpus), "warm_up": str(inputs.sample)}
    return ["-m", "bench.word2vec_job", json.dumps(job | {"options": options} | more)]


def _start(case: Case, inputs: Inputs, name: str, runner: str) -> None:
    case.start(name, runner, corpus=inputs.name, workers=inputs.workers)


@pytest.mark.parametrize(("name", "runner"), CASES)
def test_train(case: Case, inputs: Inputs, name: str, runner: str) -> None:
    """The `train` call alone, after a warm-up: the median time and mean scores of the seeds."""
    _start(case, inputs, f"train {name}", runner)
    inputs = inputs if name in TRAINING else replace(inputs, corpus=inputs.tenth)
    output, runs, scores = inputs.folder / "vectors.bin", [], []

    def train() -> None:
        options = {**(TRAINING | VARIATIONS)[name], "seed": 1 + len(runs)}
        job = job_for(inputs, runner, options, output=str(output))
        runs.append(run_process(job))
        scores.append(quality.score(KeyedVectors.load_word2vec_format(output), inputs.eval_dir))

    case.time(train, rounds=inputs.seeds)
    timings, peak = runs[0]
    case.facts.update(
        seconds=median(run["train"] for run, _ in runs),
        words=timings["words"] * timings["epochs"],
        peak_mb=peak,
        quality={key: mean(s[key] for s in scores) for key in scores[0]},
    )


@pytest.mark.parametrize("runner", ["numpy", "gensim"])
def test_read(case: Case, inputs: Inputs, runner: str) -> None:
    """`build_vocab`. xpnlp's also leaves the text encoded as ids. It never runs on a GPU."""
    _start(case, inputs, "text to vocabulary and ids", runner)
    job = job_for(inputs, runner, {}, output=None)
    runs = []
    case.time(lambda: runs.append(run_process(job)), rounds=3)
    timings, peak = runs[0]
    case.facts.update(
        seconds=median(run["read"] for run, _ in runs), words=timings["words"], peak_mb=peak
    )


@pytest.mark.parametrize("runner", RUNNERS)
def test_command(case: Case, inputs: Inputs, runner: str) -> None:
    """A whole process, from its start to a saved .vec file, with the kernels cached."""
    _start(case, inputs, "whole skipgram_small command", runner)
    inputs = replace(inputs, corpus=inputs.tenth)
    output = str(inputs.folder / "vectors.vec")
    if runner == "gensim":
        command = job_for(inputs, runner, {"sg": 1}, warm_up=None, output=output)
    else:
        command = ["-m", "xpnlp", "vectors", "skipgram", "-o", output, "--json"]
        command += ["--backend", runner, "--workers", str(inputs.workers)]
        run_process([*command, "--min-count", "1", str(inputs.sample)])
        command.append(str(inputs.corpus))
    case.time(lambda: case.facts.update(peak_mb=run_process(command)[1]), rounds=1)
