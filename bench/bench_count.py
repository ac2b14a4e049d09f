"""From text to vectors by counting: window 2, no subsampling, PPMI, and an SVD of rank 100."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from bench import quality
from bench.case import Case
from bench.inputs import Inputs
from xpnlp import KeyedVectors
from xpnlp.count import count_vectors

WINDOW, RANK, MIN_COUNT = 2, 100, 5


def _with_scikit_learn(corpus: Path) -> KeyedVectors:
    """The same job in vectorised NumPy and SciPy, with scikit-learn's SVD at equal iterations."""
    from sklearn.utils.extmath import randomized_svd

    with corpus.open(encoding="utf-8") as file:
        counts = Counter(word for line in file for word in line.split())
    keys = [word for word, count in counts.most_common() if count >= MIN_COUNT]
    row_of = {word: row for row, word in enumerate(keys)}
    flat: list[int] = []
    with corpus.open(encoding="utf-8") as file:
        for line in file:
            flat += [row_of[word] for word in line.split() if word in row_of] + [-1] * WINDOW
    ids = np.array(flat, dtype=np.int32)
    matrix = sparse.csr_array((len(keys), len(keys)), dtype=np.float32)
    for distance in range(1, WINDOW + 1):
        left, right = ids[:-distance], ids[distance:]
        both = (left >= 0) & (right >= 0)
        ones = np.ones(both.sum(), dtype=np.float32)
        matrix += sparse.csr_array((ones, (left[both], right[both])), shape=matrix.shape)
    pairs = (matrix + matrix.T).tocoo()
    totals = pairs.sum(axis=1)
    contexts = totals**0.75 / (totals**0.75).sum()
    pairs.data = np.maximum(0, np.log2(pairs.data / (totals[pairs.row] * contexts[pairs.col])))
    pairs.eliminate_zeros()
    u, s, _ = randomized_svd(pairs.tocsr(), RANK, n_iter=5, random_state=1)
    vectors = KeyedVectors(RANK)
    vectors.add_vectors(keys, u * s**0.5)
    return vectors


@pytest.mark.parametrize("runner", ["numpy", "cupy", "scikit-learn"])
def test_count(case: Case, inputs: Inputs, runner: str) -> None:
    is_peer = runner == "scikit-learn"
    case.start("count, PPMI and SVD", runner)
    results = []

    def run() -> None:
        options = {"window": WINDOW, "weighting": "flat", "sample": 0, "workers": inputs.workers}
        if is_peer:
            results.append(_with_scikit_learn(inputs.corpus))
        else:
            results.append(count_vectors(corpus_file=inputs.corpus, backend=runner, **options))

    case.time(run, rounds=3, warmup_rounds=int(not is_peer))
    case.facts.update(corpus=inputs.name, workers=inputs.workers)
    case.facts["quality"] = quality.score(results[-1], inputs.eval_dir)
