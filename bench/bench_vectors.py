"""Loading, saving and querying random vectors."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from bench.case import Case
from xpnlp import KeyedVectors

pytestmark = pytest.mark.parametrize("shape", [(2000, 100), (100_000, 300)], ids=["small", "large"])
QUERIES = 1000


def _table(case: Case, name: str, runner: str, shape: tuple[int, int]) -> Any:
    rows, width = shape
    case.start(f"{name}, {rows} x {width}", runner)
    if runner == "gensim":
        from gensim.models import KeyedVectors as GensimVectors

        table = GensimVectors(width)
    else:
        table = KeyedVectors(width, backend=runner)
    vectors = np.random.default_rng(0).standard_normal(shape, np.float32) / 5
    table.add_vectors([f"word{row}" for row in range(rows)], vectors)
    return table


def _time_files(case: Case, runner: str, function: Any) -> None:
    """gensim takes long enough to time once, and has nothing to compile."""
    is_ours = runner != "gensim"
    case.time(function, rounds=3 if is_ours else 1, warmup_rounds=int(is_ours))


@pytest.mark.parametrize("runner", ["numpy", "gensim"])
@pytest.mark.parametrize("kind", ["text", "binary"])
def test_save(case: Case, tmp_path: Path, shape: Any, kind: str, runner: str) -> None:
    table, path = _table(case, f"save {kind} vectors", runner, shape), str(tmp_path / "a")
    _time_files(case, runner, lambda: table.save_word2vec_format(path, binary=kind != "text"))


@pytest.mark.parametrize("runner", ["numpy", "gensim"])
@pytest.mark.parametrize("kind", ["text", "binary"])
def test_load(case: Case, tmp_path: Path, shape: Any, kind: str, runner: str) -> None:
    table, path = _table(case, f"load {kind} vectors", runner, shape), str(tmp_path / "a")
    writer = KeyedVectors(shape[1])
    writer.add_vectors(table.index_to_key, table.vectors)
    writer.save_word2vec_format(path, binary=kind != "text")
    _time_files(case, runner, lambda: table.load_word2vec_format(path, binary=kind != "text"))


@pytest.mark.parametrize("runner", ["numpy", "gensim"])
@pytest.mark.parametrize("action", ["save", "load"])
def test_native(case: Case, tmp_path: Path, shape: Any, action: str, runner: str) -> None:
    """gensim's own format is a pickle, which it neither checks nor flushes to the disk."""
    table, path = _table(case, f"{action} native vectors", runner, shape), str(tmp_path / "a")
    table.save(path)
    case.time(lambda: getattr(table, action)(path), rounds=5)


@pytest.mark.parametrize("runner", ["numpy", "cupy", "gensim"])
def test_one_query(case: Case, shape: Any, runner: str) -> None:
    table = _table(case, "one neighbour query", runner, shape)
    case.time_calls(lambda: table.most_similar("word7"))


@pytest.mark.parametrize("runner", ["numpy", "cupy", "gensim"])
def test_many_queries(case: Case, shape: Any, runner: str) -> None:
    table = _table(case, "1,000 neighbour queries", runner, shape)
    words = table.index_to_key[:QUERIES]
    if runner == "gensim":
        case.time(lambda: [table.most_similar(word) for word in words], rounds=3)
    else:
        case.time(lambda: table.most_similar_batch(words), rounds=5, warmup_rounds=1)
