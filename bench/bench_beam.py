"""Beam search with one trained Transformer, against PyTorch and CTranslate2."""

from pathlib import Path

import pytest

from bench import beam_peers, sequence_inputs
from bench.bench_sequence import PUBLISHED
from bench.case import Case
from xpnlp import Seq2Seq
from xpnlp.seq2seq.pairs import read_lines
from xpnlp.text.running import tidy


@pytest.fixture(scope="module")
def translator(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> tuple[Path, list[str]]:
    """The file of --translator and the lines of --sentences, or else a model trained briefly."""
    saved, text = pytestconfig.option.translator, pytestconfig.option.sentences
    if not saved:
        saved = tmp_path_factory.mktemp("beam") / "model"
        pairs = sequence_inputs.write_captions(saved.with_name("pairs"))
        Seq2Seq.train(pairs, output=saved, **PUBLISHED | {"epochs": 6, "dropout": 0})
        text = text or pairs
    return saved, [tidy(line.split("\t")[0]) for line in read_lines(text, "utf-8")][:1000]


@pytest.mark.parametrize("runner", ["numpy", "cupy", "torch", "torch-gpu", "ctranslate2"])
def test_beam(
    case: Case, request: pytest.FixtureRequest, workers: int, tmp_path: Path, runner: str
) -> None:
    is_ours = runner in ("numpy", "cupy")
    case.start("beam search", runner, needs=None if is_ours else runner.removesuffix("-gpu"))
    saved, lines = request.getfixturevalue("translator")
    model = Seq2Seq.load(saved, runner if is_ours else "numpy", workers)
    if runner == "ctranslate2":
        translate = beam_peers.in_ctranslate2(model, tmp_path)
    elif not is_ours:
        translate = beam_peers.in_torch(model, "cuda" if runner.endswith("-gpu") else "cpu")
    else:
        translate = model.translate
    # The peer must really be running the same model.
    assert sum(map(str.__eq__, translate(lines[:100]), model.translate(lines[:100]))) >= 80
    case.time(lambda: translate(lines), rounds=3)
