"""Loading, saving and querying 100,000 random vectors of 300 numbers."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from bench.case import Case
from xpnlp import KeyedVectors

ROWS, WIDTH, QUERIES = 100_000, 300, 1000
KEYS = [f"word{row}" for row in range(ROWS)]


def _table(case: Case, name: str, runner: str) -> Any:
    case.start(name, runner, needs="gensim" if runner == "gensim" else None)
    if runner == "gensim":
        from gensim.models import KeyedVectors as GensimVectors

        table = GensimVectors(WIDTH)
    else:
        table = KeyedVectors(WIDTH, backend=runner)
    table.add_vectors(KEYS, np.random.default_rng(0).standard_normal((ROWS, WIDTH), np.float32) / 5)
    return table


def _time_files(case: Case, runner: str, function: Any) -> None:
    """gensim takes long enough to time once, and has nothing to compile."""
    case.time(
        function, rounds=1 if runner == "gensim" else 3, warmup_rounds=int(runner != "gensim")
    )


@pytest.mark.parametrize("runner", ["numpy", "gensim"])
def test_save_text(case: Case, tmp_path: Path, runner: str) -> None:
    table = _table(case, "save text vectors", runner)
    _time_files(case, runner, lambda: table.save_word2vec_format(str(tmp_path / "a.vec")))


@pytest.mark.parametrize("runner", ["numpy", "gensim"])
@pytest.mark.parametrize("kind", ["text", "binary"])
def test_load(case: Case, tmp_path: Path, kind: str, runner: str) -> None:
    table, path, binary = (
        _table(case, f"load {kind} vectors", runner),
        tmp_path / "a",
        kind != "text",
    )
    writer = KeyedVectors(WIDTH)
    writer.add_vectors(KEYS, table.vectors)
    writer.save_word2vec_format(path, binary=binary)
    _time_files(case, runner, lambda: table.load_word2vec_format(str(path), binary=binary))


@pytest.mark.parametrize("runner", ["numpy", "cupy", "gensim"])
def test_one_query(case: Case, runner: str) -> None:
    table = _table(case, "one neighbour query", runner)
    case.time(lambda: table.most_similar(KEYS[7]), rounds=200, warmup_rounds=5)


@pytest.mark.parametrize("runner", ["numpy", "cupy", "gensim"])
def test_many_queries(case: Case, runner: str) -> None:
    table, words = _table(case, "1,000 neighbour queries", runner), KEYS[:QUERIES]
    if runner == "gensim":
        case.time(lambda: [table.most_similar(word) for word in words], rounds=3)
    else:
        case.time(lambda: table.most_similar_batch(words), rounds=5, warmup_rounds=1)
