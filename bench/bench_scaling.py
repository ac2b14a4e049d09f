"""One model on several ranks of one thread each. The peer is the same job on one rank."""

import json
from pathlib import Path

import pytest

from bench import quality
from bench.bench_sequence import Setup
from bench.bench_word2vec import job_for
from bench.case import Case, run_process
from bench.inputs import Inputs
from xpnlp import KeyedVectors

ONE_RANK = "1 rank"


def _start(case: Case, name: str, ranks: int, runner: str) -> None:
    pytest.importorskip("mpi4py")
    case.start(name, ONE_RANK if ranks == 1 else runner, scales=ranks == 1)


@pytest.mark.parametrize("runner", ["numpy", "cupy"])
@pytest.mark.parametrize(
    ("ranks", "rule"), [(1, None), (2, None), (4, None), (8, None), (8, "mean"), (8, "sum")]
)
def test_skipgram(case: Case, inputs: Inputs, ranks: int, rule: str | None, runner: str) -> None:
    """A `rule` takes the place of xpnlp's own way to merge rows."""
    if runner == "cupy" and (ranks == 1 or rule or ranks > case.gpus()):
        pytest.skip("needs a GPU for each rank")
    merged = f", merged by their {rule}" if rule else ""
    _start(case, f"skip-gram ranks: {ranks}{merged}", ranks, runner)
    output, runs = inputs.folder / "vectors.bin", []
    options = {"sg": 1, "workers": 1, "distributed": ranks > 1}
    job = job_for(inputs, runner, options, output=str(output), rule=rule)
    case.time(lambda: runs.append(run_process(job, ranks)[0]), rounds=1)
    if runs[0].get("diverged"):
        case.facts["remark"] = "diverges"
        return
    words = runs[0]["words"] * runs[0]["epochs"]
    scores = quality.score(KeyedVectors.load_word2vec_format(output), inputs.eval_dir)
    case.facts.update(seconds=runs[0]["train"], words=words, quality=scores)
    case.facts["quality_of"] = "train skipgram"  # Its gensim sets the quality to reach.
    if ranks > 1:
        case.facts["remark"] = f"{runs[0]['bytes_summed'] * ranks / words:.0f} bytes a word"


@pytest.mark.parametrize("runner", ["numpy", "cupy"])
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", ["lstm_2x650", "transformer"])
def test_layers(case: Case, tmp_path: Path, name: str, ranks: int, runner: str) -> None:
    """The global batch stays the same."""
    if runner == "cupy" and (ranks == 1 or ranks > case.gpus()):
        pytest.skip("needs a GPU for each rank")
    _start(case, f"{name} ranks: {ranks}", ranks, runner)
    setup, runs = Setup(name, "float32", 1, tmp_path), []
    options = setup.options | {"backend": runner, "distributed": ranks > 1}
    job = {"task": "train", "kind": setup.kind, "text": str(setup.text), "options": options}
    command = ["-m", "bench.sequence_job", json.dumps(job)]
    case.time(lambda: runs.append(run_process(command, ranks)[0]), rounds=1)
    case.facts.update(runs[0])
