"""Comparing two sets of vectors, such as those of two decades or two genres."""

import numpy as np

from xpnlp.checks import Key
from xpnlp.errors import InputError
from xpnlp.vectors.keyed_vectors import KeyedVectors
from xpnlp.vectors.search import best_first
from xpnlp.vectors.table import unit


def align(source: KeyedVectors, target: KeyedVectors) -> KeyedVectors:
    """A copy of `source`, rotated to lie as near as it can to `target` on the words they share.

    This is orthogonal Procrustes, so cosines within `source` do not change.
    """
    shared = _shared_keys(source, target)
    left, _, right = np.linalg.svd(unit(source[shared]).T @ unit(target[shared]))
    return source.with_vectors(source.vectors @ (left @ right))


def most_changed(
    source: KeyedVectors, target: KeyedVectors, topn: int = 10, restrict_vocab: int | None = None
) -> list[tuple[Key, float]]:
    """The shared words that are furthest apart after alignment, with their cosine distances.

    Rare words move by chance, so `restrict_vocab` lists only those among both tables' first rows.
    """
    aligned = align(source, target)
    shared = [
        key
        for key in _shared_keys(source, target)
        if not restrict_vocab or max(source.get_index(key), target.get_index(key)) < restrict_vocab
    ]
    distances = 1 - np.einsum("ij,ij->i", unit(aligned[shared]), unit(target[shared]))
    return [(shared[place], float(distances[place])) for place in best_first(distances, topn)]


def _shared_keys(source: KeyedVectors, target: KeyedVectors) -> list[Key]:
    if source.vector_size != target.vector_size:
        raise InputError(f"the vectors have sizes {source.vector_size} and {target.vector_size}")
    shared = [key for key in source.index_to_key if key in target.key_to_index]
    if len(shared) < source.vector_size:
        raise InputError(
            f"the vectors share {len(shared)} words, but it takes at least {source.vector_size} "
            "to fix a rotation"
        )
    return shared
