"""Multi-head attention over rows of tokens. A `Layout` groups the rows, and may be causal."""

from typing import NamedTuple

import numpy as np

from xpnlp import ops
from xpnlp.backend import Array, Namespace
from xpnlp.errors import InputError
from xpnlp.nn.basic import Affine
from xpnlp.nn.layer import Layer, Rng, normal
from xpnlp.ops.attention import attention, attention_backward, attention_weights
from xpnlp.ops.scatter import put_rows
from xpnlp.ops.sequences import Layout


class _HeadsCache(NamedTuple):
    x: Array
    memory: Array  # What the keys and values were made from.
    qkv: list[Array]
    layout: Layout
    contexts: Array  # Of all the heads, side by side.


class _MultiHead(Layer):
    def __init__(self, xp: Namespace, size: int, heads: int, rng: Rng) -> None:
        super().__init__(xp)
        if size % heads:
            raise InputError(f"{heads} heads cannot share a size of {size} equally")
        self.size, self.heads, self.scale = size, heads, (size // heads) ** -0.5
        self.merge = Affine(xp, size, size, rng)

    def weights(self, cache: _HeadsCache) -> Array:
        """Return the weights of a `forward`, from its cache: (sequences, heads, queries, keys)."""
        q, k, _ = cache.qkv
        return attention_weights(self.xp, q, k, cache.layout, self.heads, self.scale)

    def _projection(self, count: int, rng: Rng) -> Affine:
        """To so many of the queries, keys and values. It starts with half the usual variance."""
        shape = self.size, count * self.size
        weight = self.param(normal(rng, shape, (2 * self.size) ** -0.5))
        return Affine(self.xp, *shape, weight=weight)

    def _split(self, x: Array) -> list[Array]:
        return [x[:, start : start + self.size] for start in range(0, x.shape[1], self.size)]

    def _attend(self, qkv: list[Array], layout: Layout) -> Array:
        q, k, v = qkv
        return attention(q, k, v, layout, self.heads, self.scale)

    def _backward_to(self, dqkv: list[Array], dy: Array, cache: _HeadsCache) -> None:
        dcontexts = self.merge.backward(dy, cache.contexts)
        attention_backward(dcontexts, cache.qkv, cache.layout, self.heads, self.scale, dqkv)


class SelfAttention(_MultiHead):
    """Multi-head attention of each sequence to itself."""

    def __init__(self, xp: Namespace, size: int, heads: int, rng: Rng | int | None = None) -> None:
        rng = np.random.default_rng(rng)
        super().__init__(xp, size, heads, rng)
        self.to_qkv = self._projection(3, rng)

    def forward(self, x: Array, layout: Layout) -> tuple[Array, _HeadsCache]:
        """Return a row for each row of x, which is (tokens, size)."""
        qkv = self._split(self.to_qkv(x))
        contexts = self._attend(qkv, layout)
        return self.merge(contexts), _HeadsCache(x, x, qkv, layout, contexts)

    def backward(self, dy: Array, cache: _HeadsCache) -> Array:
        """Add to the parameters' gradients, and return that of x."""
        dqkv = ops.empty((len(cache.x), 3 * self.size), cache.x)
        self._backward_to(self._split(dqkv), dy, cache)
        return self.to_qkv.backward(dqkv, cache.x)

    def step(self, x: Array, layout: Layout, kv_cache: Array, new_rows: Array) -> Array:
        """Return the output for x, whose keys and values go to the `new_rows` of the cache.

        The cache is (rows, 2 * size), and the layout's keys name its rows.
        """
        qkv = self.to_qkv(x)
        put_rows(kv_cache, new_rows, qkv[:, self.size :])
        return self.merge(self._attend([qkv[:, : self.size], *self._split(kv_cache)], layout))


class CrossAttention(_MultiHead):
    """Multi-head attention of each sequence to its part of an encoder's output, the memory."""

    def __init__(self, xp: Namespace, size: int, heads: int, rng: Rng | int | None = None) -> None:
        rng = np.random.default_rng(rng)
        super().__init__(xp, size, heads, rng)
        self.to_q, self.to_kv = self._projection(1, rng), self._projection(2, rng)

    def forward(self, x: Array, memory: Array, layout: Layout) -> tuple[Array, _HeadsCache]:
        """Return a row for each row of x. Both x and the memory are (tokens, size)."""
        qkv = [self.to_q(x), *self._split(self.to_kv(memory))]
        contexts = self._attend(qkv, layout)
        return self.merge(contexts), _HeadsCache(x, memory, qkv, layout, contexts)

    def backward(self, dy: Array, cache: _HeadsCache) -> tuple[Array, Array]:
        """Add to the parameters' gradients, and return those of x and the memory."""
        x, memory = cache.x, cache.memory
        dq, dkv = ops.empty(x.shape, x), ops.empty((len(memory), 2 * self.size), x)
        self._backward_to([dq, *self._split(dkv)], dy, cache)
        return self.to_q.backward(dq, x), self.to_kv.backward(dkv, memory)

    def step(self, x: Array, layout: Layout, memory_kv: Array) -> Array:
        """Return the output for x, given `to_kv(memory)`, which decoding finds once."""
        return self.merge(self._attend([self.to_q(x), *self._split(memory_kv)], layout))
