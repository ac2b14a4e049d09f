"""The Transformer's blocks. Tokens are the rows of one matrix, so nothing is spent on padding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpnlp import ops
from xpnlp.backend import Array, HostArray, Namespace
from xpnlp.checks import check_choice
from xpnlp.errors import InputError
from xpnlp.nn.activations import ACTIVATIONS
from xpnlp.nn.basic import Affine, Sequential
from xpnlp.nn.dropout import Dropout, MaskKey
from xpnlp.nn.embedding import Embedding
from xpnlp.nn.layer import Cache, Layer, Rng
from xpnlp.nn.multi_head import CrossAttention, SelfAttention
from xpnlp.ops.capture import highest_known
from xpnlp.ops.elementwise import add, multiply
from xpnlp.ops.normalize import normalize, normalize_backward
from xpnlp.ops.scatter import checked_ids, gather_rows
from xpnlp.ops.sequences import Layout

_scaled_sum = ops.fused(lambda x, scale, y: x * scale + y)


class LayerNorm(Layer):
    """Gives each row a mean of 0 and a variance of 1, and then a learned gain and bias."""

    def __init__(self, xp: Namespace, size: int) -> None:
        super().__init__(xp)
        self.gain, self.bias = self.param(np.ones(size)), self.param(np.zeros(size))

    def forward(self, x: Array) -> tuple[Array, Array]:
        """Return x of (..., size), normalized."""
        return normalize(ops.as_rows(x), self.gain.data, self.bias.data).reshape(x.shape), x

    def backward(self, dy: Array, x: Array) -> Array:
        """Add to the parameters' gradients, and return that of x."""
        dx, dgain = normalize_backward(ops.as_rows(dy), ops.as_rows(x), self.gain.data)
        self.gain.grad += dgain
        ops.add_sum_of_rows(self.bias.grad, dy)
        return dx.reshape(x.shape)


class PositionalEmbedding(Layer):
    """A token's embedding times the root of its size, plus sines and cosines of its position."""

    def __init__(
        self, xp: Namespace, words: int, size: int, rng: Rng | int | None = None, dropout: float = 0
    ) -> None:
        super().__init__(xp)
        self.size = size
        self.embedding = Embedding(xp, words, size, rng, scale=size**-0.5)
        self.dropout = Dropout(xp, dropout)
        self._tables = [xp.asarray(positional_encoding(1, size))]  # A graph may read any of them.

    def reserve(self, length: int) -> Array:
        """Return the encodings of `length` positions or more. A replay has only those reserved."""
        if length > len(table := max(self._tables, key=len)):
            table = self.xp.asarray(positional_encoding(2 * length, self.size))
            self._tables.append(table)
        return table

    def forward(self, ids: Array, positions: Array, rng: Rng | None = None) -> tuple[Array, Cache]:
        """Return (*ids.shape, size), for ids and positions of one shape."""
        table = self.reserve(highest_known(positions) + 1)
        x, lookup = self.embedding.forward(ids)
        encodings = gather_rows(table, checked_ids(self.xp, positions, len(table)))
        y, key = self.dropout.forward(_scaled_sum(x, self.size**0.5, encodings), rng)
        return y, (lookup, key)

    def backward(self, dy: Array, cache: Cache) -> None:
        """Add to the embedding's gradient."""
        lookup, key = cache
        self.embedding.backward(multiply(self.dropout.backward(dy, key), self.size**0.5), lookup)


def positional_encoding(positions: int, size: int) -> HostArray:
    """Return (positions, size): sines and cosines in turn, of wavelengths 2 pi to 20,000 pi."""
    columns = np.arange(size)
    angles = np.arange(positions)[:, None] * 10_000 ** (-(columns // 2 * 2) / size)
    return np.where(columns % 2, np.cos(angles), np.sin(angles)).astype(np.float32)


class FeedForward(Sequential):
    """Affine, an activation ("relu" or "gelu") and Affine, on each token alone."""

    def __init__(
        self,
        xp: Namespace,
        size: int,
        hidden: int,
        rng: Rng | int | None = None,
        activation: str = "relu",
    ) -> None:
        check_choice("activation", activation, ACTIVATIONS)
        rng = np.random.default_rng(rng)
        widen, narrow = Affine(xp, size, hidden, rng), Affine(xp, hidden, size, rng)
        super().__init__(xp, widen, ACTIVATIONS[activation](xp), narrow)

    def step(self, x: Array) -> Array:
        """Return the output, for decoding."""
        return self(x)


class _ResidualCache(NamedTuple):
    norm: Cache
    inner: Cache
    dropout: MaskKey


class Residual(Layer):
    """x + dropout(inner(x, ...)), with a layer norm before `inner` or after the sum."""

    def __init__(self, inner: Any, size: int, dropout: float, norm_first: bool) -> None:
        super().__init__(inner.xp)
        self.inner, self.norm, self.norm_first = inner, LayerNorm(self.xp, size), norm_first
        self.dropout = Dropout(self.xp, dropout)

    def forward(self, x: Array, *others: Any, rng: Rng | None = None) -> tuple[Array, Cache]:
        """Return the sum. `others` go to `inner` after x."""
        inner_x = self.norm(x) if self.norm_first else x
        y, inner_cache = self.inner.forward(inner_x, *others, **self.inner.options(rng))
        key = self.dropout.draw_key(rng)
        total = self.dropout.add_masked(x, y, key)
        if self.norm_first:
            return total, _ResidualCache(x, inner_cache, key)
        return self.norm(total), _ResidualCache(total, inner_cache, key)

    def backward(self, dy: Array, cache: Cache) -> Any:
        """Return the gradient of x, and those of the `others` that have one."""
        dtotal = dy if self.norm_first else self.norm.backward(dy, cache.norm)
        gradients = self.inner.backward(self.dropout.backward(dtotal, cache.dropout), cache.inner)
        dx, *others = gradients if isinstance(gradients, tuple) else (gradients,)
        dx = add(dtotal, self.norm.backward(dx, cache.norm) if self.norm_first else dx)
        return (dx, *others) if others else dx

    def step(self, x: Array, *others: Any) -> Array:
        """Return the sum with `inner.step`, for decoding."""
        total = add(x, self.inner.step(self.norm(x) if self.norm_first else x, *others))
        return total if self.norm_first else self.norm(total)


class Shape(NamedTuple):
    """The sizes and options of a Transformer's blocks."""

    size: int
    hidden: int  # Of the feed-forward network.
    heads: int
    dropout: float = 0.0
    norm_first: bool = True
    activation: str = "relu"


class _BlockCache(NamedTuple):
    own: Cache
    cross: Cache
    feed: Cache


class Block(Layer):
    """Self-attention, attention to an encoder's memory if `cross`, and a feed-forward network."""

    def __init__(
        self, xp: Namespace, shape: Shape, rng: Rng | int | None = None, cross: bool = False
    ) -> None:
        super().__init__(xp)
        rng, size, heads = np.random.default_rng(rng), shape.size, shape.heads

        def residual(inner: Layer) -> Residual:
            return Residual(inner, size, shape.dropout, shape.norm_first)

        self.own = residual(SelfAttention(xp, size, heads, rng))
        self.cross = residual(CrossAttention(xp, size, heads, rng)) if cross else None
        self.feed = residual(FeedForward(xp, size, shape.hidden, rng, shape.activation))

    def forward(
        self,
        x: Array,
        layout: Layout,
        memory: Array | None = None,
        memory_layout: Layout | None = None,
        rng: Rng | None = None,
    ) -> tuple[Array, _BlockCache]:
        """Return a row for each row of x, which is (tokens, size)."""
        if (memory is None or memory_layout is None) != (self.cross is None):
            raise InputError("a block takes a memory and its layout if, and only if, it is `cross`")
        x, own_cache = self.own.forward(x, layout, rng=rng)
        cross_cache = None
        if self.cross:
            x, cross_cache = self.cross.forward(x, memory, memory_layout, rng=rng)
        x, feed_cache = self.feed.forward(x, rng=rng)
        return x, _BlockCache(own_cache, cross_cache, feed_cache)

    def backward(self, dy: Array, cache: _BlockCache) -> tuple[Array, Array | None]:
        """Return the gradients of x and of the memory, which is None without `cross`."""
        dx, dmemory = self.feed.backward(dy, cache.feed), None
        if self.cross:
            dx, dmemory = self.cross.backward(dx, cache.cross)
        return self.own.backward(dx, cache.own), dmemory


class _BlocksCache(NamedTuple):
    blocks: list[_BlockCache]
    norm: Cache


class Blocks(Layer):
    """Blocks in a row: an encoder or, with a causal layout, a decoder."""

    def __init__(
        self,
        xp: Namespace,
        count: int,
        shape: Shape,
        rng: Rng | int | None = None,
        cross: bool = False,
    ) -> None:
        super().__init__(xp)
        rng = np.random.default_rng(rng)
        self.blocks = tuple(Block(xp, shape, rng, cross) for _ in range(count))
        self.norm = Sequential(xp)
        if shape.norm_first:  # Otherwise each block already ends with one.
            self.norm = Sequential(xp, LayerNorm(xp, shape.size))

    def forward(
        self,
        x: Array,
        layout: Layout,
        memory: Array | None = None,
        memory_layout: Layout | None = None,
        rng: Rng | None = None,
    ) -> tuple[Array, _BlocksCache]:
        """Return a row for each row of x, which is (tokens, size)."""
        caches = []
        for block in self.blocks:
            x, cache = block.forward(x, layout, memory, memory_layout, rng)
            caches.append(cache)
        x, norm_cache = self.norm.forward(x)
        return x, _BlocksCache(caches, norm_cache)

    def backward(self, dy: Array, cache: _BlocksCache) -> tuple[Array, Array | None]:
        """Return the gradients of x and of the memory, which is None without `cross`."""
        dx, dmemory = self.norm.backward(dy, cache.norm), None
        for block, block_cache in zip(self.blocks[::-1], cache.blocks[::-1], strict=True):
            dx, share = block.backward(dx, block_cache)
            dmemory = share if dmemory is None else add(dmemory, share)
        return dx, dmemory

    def grown_caches(self, rows: int, smaller: Sequence[Array] = ()) -> list[Array]:
        """Return each block's key-value cache of so many rows. It starts as the `smaller` one."""
        gain = self.blocks[0].own.norm.gain.data
        caches = [ops.empty((rows, 2 * len(gain)), gain) for _ in self.blocks]
        for cache, old in zip(caches, smaller, strict=False):
            cache[: len(old)] = old
        return caches

    def project_memory(self, memory: Array) -> list[Array]:
        """Return each block's keys and values for an encoder's output."""
        return [block.cross.inner.to_kv(memory) for block in self.blocks if block.cross]

    def step(
        self,
        x: Array,
        layout: Layout,
        kv_caches: Sequence[Array],
        new_rows: Array,
        memory_kvs: Sequence[Array] = (),
        memory_layout: Layout | None = None,
    ) -> Array:
        """Return the output for x, for decoding. Its keys and values go to the caches' `new_rows`.

        `kv_caches` is from `grown_caches`, and `memory_kvs` from `project_memory`.
        """
        for depth, block in enumerate(self.blocks):
            x = block.own.step(x, layout, kv_caches[depth], new_rows)
            if block.cross:
                x = block.cross.step(x, memory_layout, memory_kvs[depth])
            x = block.feed.step(x)
        return self.norm(x)

    def cross_weights(self, cache: _BlocksCache) -> list[Array]:
        """Return each block's (sequences, heads, queries, keys), from the cache of a `forward`."""
        pairs = zip(self.blocks, cache.blocks, strict=True)
        return [block.cross.inner.weights(c.cross.inner) for block, c in pairs if block.cross]
