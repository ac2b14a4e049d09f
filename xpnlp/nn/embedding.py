"""Looking rows up by id."""

from typing import NamedTuple

import numpy as np

from xpnlp import ops
from xpnlp.backend import Array, Namespace
from xpnlp.errors import InputError
from xpnlp.nn.dropout import Dropout, MaskKey, dropped
from xpnlp.nn.layer import Layer, Rng, normal
from xpnlp.ops.elementwise import add, multiply
from xpnlp.ops.scatter import checked_ids, gather_rows


class _Lookup(NamedTuple):
    ids: Array
    scales: Array | None  # What word dropout multiplied each row by.


class _SumCache(NamedTuple):
    tokens: _Lookup
    positions: _Lookup
    dropout: MaskKey


class _DotCache(NamedTuple):
    h: Array
    rows: Array
    lookup: _Lookup
    has_many: bool  # Whether each h has several ids.


class Embedding(Layer):
    """y = W[ids]. `word_dropout` drops a share of the rows, each wherever it occurs."""

    def __init__(
        self,
        xp: Namespace,
        words: int,
        size: int,
        rng: Rng | int | None = None,
        scale: float = 0.01,
        word_dropout: float = 0.0,
    ) -> None:
        super().__init__(xp)
        self.weight = self.param(normal(rng, (words, size), scale))
        self.dropout = Dropout(xp, word_dropout)

    def forward(self, ids: Array, rng: Rng | None = None) -> tuple[Array, _Lookup]:
        """Return the rows, of (*ids.shape, size)."""
        ids = checked_ids(self.xp, ids, self.weight.data.shape[0])
        y = gather_rows(self.weight.data, ids)
        if (key := self.dropout.draw_key(rng)) is None:
            return y, _Lookup(ids, None)
        words = self.xp.astype(ids, self.xp.uint64)[..., None]
        scales = dropped(self.xp.ones_like(y[..., :1]), words, key, self.dropout.rate)
        return multiply(y, scales), _Lookup(ids, scales)

    def backward(self, dy: Array, cache: _Lookup) -> None:
        """Add each row of dy to the gradient of the row that it came from."""
        ids, scales = cache
        ops.scatter_add(self.weight.grad, ids, dy if scales is None else multiply(dy, scales))


class LearnedPositionalEmbedding(Layer):
    """A token's embedding plus a learned one of its position, which is under `context`."""

    def __init__(
        self,
        xp: Namespace,
        words: int,
        size: int,
        context: int,
        rng: Rng | int | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(xp)
        rng = np.random.default_rng(rng)
        self.embedding = Embedding(xp, words, size, rng, scale=0.02)  # GPT-2's scales.
        self.positions = Embedding(xp, context, size, rng, scale=0.01)
        self.dropout = Dropout(xp, dropout)

    def reserve(self, length: int) -> Array:
        """Return the embeddings of `length` positions or more, or refuse so many."""
        table = self.positions.weight.data
        if length > len(table):
            raise InputError(f"the model has {len(table):,} positions, not {length:,}")
        return table

    def forward(
        self, ids: Array, positions: Array, rng: Rng | None = None
    ) -> tuple[Array, _SumCache]:
        """Return (*ids.shape, size), for ids and positions of one shape."""
        x, token_lookup = self.embedding.forward(ids)
        offsets, position_lookup = self.positions.forward(positions)
        y, key = self.dropout.forward(add(x, offsets), rng)
        return y, _SumCache(token_lookup, position_lookup, key)

    def backward(self, dy: Array, cache: _SumCache) -> None:
        """Add to the gradients of both embeddings."""
        dsum = self.dropout.backward(dy, cache.dropout)
        self.embedding.backward(dsum, cache.tokens)
        self.positions.backward(dsum, cache.positions)


class EmbeddingDot(Layer):
    """The dot product of each h with the rows of its ids, whose shape is (batch,) or (batch, k)."""

    def __init__(self, xp: Namespace, words: int, size: int, rng: Rng | int | None = None) -> None:
        super().__init__(xp)
        self.embedding = Embedding(xp, words, size, rng)

    def forward(self, h: Array, ids: Array) -> tuple[Array, _DotCache]:
        """Return the scores, in the shape of `ids`."""
        rows, lookup = self.embedding.forward(ids)
        has_many = rows.ndim > h.ndim
        h = h[..., None, :] if has_many else h
        return self.xp.sum(rows * h, axis=-1), _DotCache(h, rows, lookup, has_many)

    def backward(self, dscores: Array, cache: _DotCache) -> Array:
        """Add to the rows' gradients, and return that of h."""
        h, rows, lookup, has_many = cache
        self.embedding.backward(dscores[..., None] * h, lookup)
        dh = dscores[..., None] * rows
        return self.xp.sum(dh, axis=-2) if has_many else dh
