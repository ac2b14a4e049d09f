"""Corpora of other shapes than a clean file, from text to one epoch of CBOW, against gensim."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from bench.case import Case
from bench.inputs import Inputs
from bench.word2vec_job import word2vec_class


def _lists(inputs: Inputs) -> list[list[str]]:
    return [line.split() for line in inputs.tenth.read_text(encoding="utf-8").splitlines()]


def _huge_vocabulary(_: Inputs) -> list[list[str]]:
    return [[f"w{word}" for word in range(start, start + 20)] for start in range(0, 500_000, 20)]


CORPORA: dict[str, Callable[[Inputs], list[Any]]] = {
    "token lists": _lists,
    "sentences of 4 words": lambda inputs: [
        line[start : start + 4] for line in _lists(inputs) for start in range(0, len(line), 4)
    ],
    "500,000 distinct words": _huge_vocabulary,
}


@pytest.mark.parametrize("runner", ["numpy", "cupy", "gensim"])
@pytest.mark.parametrize("name", CORPORA)
def test_lists(case: Case, inputs: Inputs, name: str, runner: str) -> None:
    case.start(f"read and train {name}", runner)
    sentences, word2vec = CORPORA[name](inputs), word2vec_class(runner)
    options = {"epochs": 1, "min_count": 1, "workers": inputs.workers}
    word2vec(sentences[:100], **options)
    case.time(lambda: word2vec(sentences, **options), rounds=1 if runner == "gensim" else 3)


@pytest.mark.parametrize("runner", ["numpy", "gensim"])
@pytest.mark.parametrize("tokenizer", ["words", "jieba"])
def test_tokenizer(case: Case, inputs: Inputs, tokenizer: str, runner: str) -> None:
    """Raw lines to a vocabulary. gensim gets `simple_preprocess`, or the same segmenter."""
    case.start(f"vocabulary by the {tokenizer} tokenizer", runner)
    if tokenizer == "words":
        lines = [" ".join(tokens).title() + "." for tokens in _lists(inputs)]
        cut = pytest.importorskip("gensim.utils").simple_preprocess if runner == "gensim" else None
    else:
        cut = pytest.importorskip("rjieba").cut
        words = "我们 今天 学习 自然 语言 处理 的 方法 和 模型 在 北京 发展 经济 ， 。".split()  # noqa: SIM905
        lines = ["".join(row) for row in np.random.default_rng(0).choice(words, (20_000, 50))]

    def build() -> None:
        if runner == "gensim":
            word2vec_class(runner)().build_vocab(map(cut, lines))
        else:
            word2vec_class(runner)(tokenizer=tokenizer, workers=inputs.workers).build_vocab(lines)

    case.time(build, rounds=3, warmup_rounds=1)
