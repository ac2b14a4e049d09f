"""Translating with a trained model: a Transformer against PyTorch and CTranslate2, and an LSTM."""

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


@pytest.fixture(scope="module")
def dates(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, list[str]]:
    saved = tmp_path_factory.mktemp("dates") / "model"
    pairs = sequence_inputs.write_dates(saved.with_name("pairs"))
    Seq2Seq.train(pairs, output=saved, preset="book-attention", epochs=1)
    return saved, [line.split("\t")[0] for line in read_lines(pairs, "utf-8")]


_RUNNERS = {
    "float32": ["numpy", "cupy", "torch", "torch-gpu", "ctranslate2"],
    "int8": ["numpy", "ctranslate2"],
}


@pytest.mark.parametrize(
    ("weights", "runner"), [(weights, each) for weights in _RUNNERS for each in _RUNNERS[weights]]
)
@pytest.mark.parametrize("count", [1, 1000])
def test_beam(
    case: Case,
    request: pytest.FixtureRequest,
    workers: int,
    tmp_path: Path,
    count: int,
    weights: str,
    runner: str,
) -> None:
    is_ours = runner in ("numpy", "cupy")
    name = "beam search" if weights == "float32" else f"beam search in {weights}"
    case.start(f"{name}, one sentence" if count == 1 else name, runner)
    saved, lines = request.getfixturevalue("translator")
    model = Seq2Seq.load(saved, runner if is_ours else "numpy", workers, int8=weights == "int8")
    model.settings.split_sentences = False  # As CTranslate2 does not.
    if runner == "ctranslate2":
        translate = beam_peers.in_ctranslate2(model, tmp_path, weights)
    elif not is_ours:
        translate = beam_peers.in_torch(model, "cuda" if runner.endswith("-gpu") else "cpu")
    else:
        translate = model.translate
    # The peer must really be running the same model. Rounding to int8 changes some close calls.
    same = sum(map(str.__eq__, translate(lines[:100]), model.translate(lines[:100])))
    assert same >= (80 if weights == "float32" else 40)
    case.time(lambda: translate(lines[:count]), rounds=3 if count > 1 else 50)


@pytest.mark.parametrize("runner", ["numpy", "cupy"])
@pytest.mark.parametrize("count", [1, 1000])
def test_recurrent(
    case: Case, dates: tuple[Path, list[str]], workers: int, count: int, runner: str
) -> None:
    case.start(f"translate {count} dates with the attention LSTM", runner)
    model = Seq2Seq.load(dates[0], runner, workers)
    case.time_calls(lambda: model.translate(dates[1][:count]))
