"""Starting a new model's embeddings from word vectors."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xpnlp import nn, ops
from xpnlp.backend import HostArray, all_finite, to_host
from xpnlp.errors import InputError
from xpnlp.io.files import PathLike
from xpnlp.nn.layer import layers_in
from xpnlp.runtime.checkpoint import checksum
from xpnlp.text.lexicon import Lexicon
from xpnlp.vectors.keyed_vectors import KeyedVectors
from xpnlp.vectors.table import unit, vectors_of

_SAMPLE = 1_000_000  # Tokens of each text, from which its coverage is counted.


class Started(NamedTuple):
    """What a model took from word vectors."""

    note: str  # How much of the vocabulary and the text they cover.
    checksum: str


def load_vectors(source: KeyedVectors | PathLike) -> KeyedVectors:
    """Return the vectors in a file of any format, or those that are given."""
    if isinstance(source, str | os.PathLike):
        return KeyedVectors.load(source, backend="numpy")
    return vectors_of(source)


def start_embeddings(
    network: nn.Layer, lexicon: Lexicon, wv: KeyedVectors, texts: Sequence[HostArray]
) -> Started:
    """Put the vector of each token that has one in its rows of a new network's embeddings.

    They take the scale of the random rows. Columns that they are too short for stay random.
    """
    keys = {id_: key for id_, token in enumerate(lexicon.tokens) if (key := _key_for(token, wv))}
    if len(keys) < 2:
        raise InputError(
            f"the word vectors have {len(keys)} of the model's {len(lexicon):,} tokens; use "
            "vectors of this text's language, with a tokenizer that finds its words"
        )
    ids, vectors = list(keys), wv[list(keys.values())]
    if not all_finite(vectors):
        raise InputError("there is NaN or infinity in the word vectors; train them again")
    embeddings = _token_embeddings(network)
    rows = _standardized(vectors, embeddings[0].weight.data.shape[1])
    for embedding in embeddings:
        table = to_host(embedding.weight.data).copy()
        table[ids, : rows.shape[1]] = rows * table.std()
        ops.copy_into(embedding.weight.data, table)
    shares = " and ".join(f"{np.isin(text[:_SAMPLE], ids).mean():.0%}" for text in texts)
    note = f"word vectors for {len(ids):,} of {len(lexicon):,} tokens cover {shares} of the text"
    return Started(note, checksum(np.array(ids), vectors))


def _key_for(token: str, wv: KeyedVectors) -> str | None:
    word = token.strip()
    for has in wv.has_index_for, wv.has_vector:  # A word's own vector is better than its n-grams'.
        for key in word, word.lower():
            if key and has(key):
                return key
    return None


def _token_embeddings(network: nn.Layer) -> list[nn.Embedding]:
    layers = list(layers_in(network))
    positions = [x.positions for x in layers if isinstance(x, nn.LearnedPositionalEmbedding)]
    return [x for x in layers if isinstance(x, nn.Embedding) and x not in positions]


def _standardized(vectors: HostArray, size: int) -> HostArray:
    """Centred directions of at most `size` numbers, whose root mean square is 1."""
    rows = unit(vectors)
    rows = rows - rows.mean(axis=0)
    if rows.shape[1] > size:
        axes = np.linalg.eigh(rows.T @ rows).eigenvectors
        rows = rows @ axes[:, -size:]  # The principal ones come last.
    return rows / max(rows.std(), 1e-12)
