"""Scores of word vectors, computed the same way for xpnlp and its peers.

The rules are gensim's: case is ignored, and a question with an unknown word is skipped.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from xpnlp.backend import HostArray

PAIR_FILES = {
    "wordsim353": "wordsim353.tsv",
    "simlex999": "simlex999.txt",
    "men": "men.txt",
    "rw": "rw.txt",
    "zh-wordsim240": "zh-wordsim240.txt",
    "zh-wordsim297": "zh-wordsim297.txt",
}
ANALOGY_FILES = {"analogies": "questions-words.txt"}
ANALOGY_VOCABULARY = 30_000
MIN_COVERAGE = 0.1  # A benchmark in another language than the corpus is left out.


def score(keys: Sequence[str], vectors: HostArray, folder: Path) -> dict[str, float]:
    """The score on each benchmark that `folder` has and that the vocabulary covers."""
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    row_of = {key.lower(): row for row, key in reversed(list(enumerate(keys)))}
    scores = {}
    for files, method in ((PAIR_FILES, pair_correlation), (ANALOGY_FILES, analogy_accuracy)):
        for name, file in files.items():
            if (folder / file).exists():
                value, coverage = method(units, row_of, folder / file)
                if coverage >= MIN_COVERAGE:
                    scores[name] = value
    return scores


def equal_quality(ours: dict[str, float], peer: dict[str, float]) -> bool:
    """The mean is at most 0.005 below the peer's, and no score is more than 0.03 below."""
    gaps = [ours[name] - peer[name] for name in peer]
    return bool(np.mean(gaps) >= -0.005 and min(gaps) >= -0.03)


def pair_correlation(units: HostArray, row_of: dict[str, int], file: Path) -> tuple[float, float]:
    pairs = _fields(file, 3)
    known = [(row_of[a], row_of[b], float(s)) for a, b, s in pairs if a in row_of and b in row_of]
    if len(known) < 2:
        return 0.0, 0.0
    cosines = [units[a] @ units[b] for a, b, _ in known]
    return float(spearmanr(cosines, [s for *_, s in known]).statistic), len(known) / len(pairs)


def analogy_accuracy(units: HostArray, row_of: dict[str, int], file: Path) -> tuple[float, float]:
    units = units[:ANALOGY_VOCABULARY]
    rows = np.array([[row_of.get(word, len(units)) for word in q] for q in _fields(file, 4)])
    known = rows[rows.max(axis=1) < len(units)]
    right = 0
    for start in range(0, len(known), 1000):
        batch = known[start : start + 1000]
        cosines = (units[batch[:, 1]] + units[batch[:, 2]] - units[batch[:, 0]]) @ units.T
        np.put_along_axis(cosines, batch[:, :3], -np.inf, axis=1)
        right += int(np.sum(cosines.argmax(axis=1) == batch[:, 3]))
    return right / max(len(known), 1), len(known) / len(rows)


def _fields(file: Path, count: int) -> list[list[str]]:
    lines = file.read_text(encoding="utf-8-sig").lower().splitlines()
    rows = [line.split() for line in lines if not line.startswith(("#", ":"))]
    return [row for row in rows if len(row) == count]
