"""Scores of word vectors, computed the same way for xpnlp and its peers."""

from pathlib import Path
from statistics import mean

from xpnlp import KeyedVectors, evaluate

# Each benchmark's file, and how many of the most frequent words it may use.
BENCHMARKS = {
    "wordsim353.tsv": 300_000,
    "simlex999.txt": 300_000,
    "men.txt": 300_000,
    "rw.txt": 300_000,
    "questions-words.txt": 30_000,
    "zh-wordsim240.txt": 300_000,
    "zh-wordsim297.txt": 300_000,
}
MIN_COVERAGE = 0.1  # A benchmark in another language than the corpus is left out.


def score(wv: KeyedVectors, folder: Path | None) -> dict[str, float]:
    """The score on each benchmark that `folder` has and that the vocabulary covers."""
    scores = {}
    for file, words in BENCHMARKS.items():
        if folder and (folder / file).exists():
            _, value, covered, total = evaluate(wv, folder / file, restrict_vocab=words)
            if value is not None and covered >= MIN_COVERAGE * total:
                scores[Path(file).stem] = value
    return scores


def equal_quality(ours: dict[str, float], peer: dict[str, float]) -> bool:
    """The mean is at most 0.005 below the peer's, and no score is more than 0.03 below."""
    gaps = [ours[name] - peer[name] for name in peer]
    return mean(gaps) >= -0.005 and min(gaps) >= -0.03
