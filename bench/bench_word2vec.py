"""word2vec against gensim's `corpus_file` mode, its fastest."""

import json
from statistics import mean, median
from typing import Any

import pytest

from bench import quality
from bench.case import Case, run_process
from bench.inputs import Inputs
from xpnlp import KeyedVectors

RUNNERS = ["numpy", "cupy", "gensim"]
TRAINING = {
    "skipgram": {"sg": 1},
    "cbow": {"sg": 0},
    "skipgram_d50": {"sg": 1, "vector_size": 50},
    "skipgram_d300": {"sg": 1, "vector_size": 300},
    "skipgram_negative15": {"sg": 1, "negative": 15},
}


def _job(inputs: Inputs, runner: str, options: dict[str, Any], **more: Any) -> list[str]:
    options = {**options, "workers": inputs.workers}
    job = {"runner": runner, "corpus": str(inputs.corpus), "options": options, **more}
    return ["-m", "bench.word2vec_job", json.dumps(job)]


def _start(case: Case, inputs: Inputs, name: str, runner: str) -> None:
    case.start(name, runner, needs="gensim" if runner == "gensim" else None)
    case.facts.update(corpus=inputs.name, workers=inputs.workers)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("name", TRAINING)
def test_train(case: Case, inputs: Inputs, name: str, runner: str) -> None:
    """The `train` call alone, after a warm-up: the median time and mean scores of the seeds."""
    _start(case, inputs, f"train {name}", runner)
    output, runs, scores = inputs.folder / "vectors.bin", [], []

    def train() -> None:
        options = {**TRAINING[name], "seed": 1 + len(runs)}
        job = _job(inputs, runner, options, warm_up=str(inputs.sample), output=str(output))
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
    job = _job(inputs, runner, {}, warm_up=str(inputs.sample), output=None)
    runs = []
    case.time(lambda: runs.append(run_process(job)), rounds=3)
    timings, peak = runs[0]
    case.facts.update(
        seconds=median(run["read"] for run, _ in runs), words=timings["words"], peak_mb=peak
    )


@pytest.mark.parametrize("runner", RUNNERS)
def test_command(case: Case, inputs: Inputs, runner: str) -> None:
    """A whole process, from its start to a saved .vec file, with the kernels cached."""
    _start(case, inputs, "whole skipgram command", runner)
    output = str(inputs.folder / "vectors.vec")
    if runner == "gensim":
        command = _job(inputs, runner, {"sg": 1}, warm_up=None, output=output)
    else:
        command = ["-m", "xpnlp", "vectors", "skipgram", "-o", output, "--json"]
        command += ["--backend", runner, "--workers", str(inputs.workers)]
        run_process([*command, "--min-count", "1", str(inputs.sample)])
        command.append(str(inputs.corpus))
    case.time(lambda: case.facts.update(peak_mb=run_process(command)[1]), rounds=1)
