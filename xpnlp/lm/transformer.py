"""The decoder-only Transformer language model. It sees at most `context` tokens back."""

from typing import Any, NamedTuple

import numpy as np

from xpnlp import nn, ops
from xpnlp.backend import Array, HostArray, Namespace
from xpnlp.lm.settings import Settings
from xpnlp.nn.layer import Cache, Rng
from xpnlp.ops.graphs import NO_GRAPHS, Graphs
from xpnlp.ops.padding import padded_sequences, padded_size
from xpnlp.ops.scatter import checked_ids
from xpnlp.ops.sequences import of_one_length, placed, trusted


class _Decoding(NamedTuple):
    ids: HostArray  # (time,): the tokens whose keys and values are in the caches.
    kv_caches: list[Array]


class _FeaturesCache(NamedTuple):
    rows: int  # With those of the ids that were read again.
    embedding: Cache
    blocks: Cache


class TransformerModel(nn.Layer):
    """A language model of causal blocks. Ids and targets are (time, batch).

    The state is the ids before them, which are read again as far as the context has room. In
    training there is none.
    """

    def __init__(self, xp: Namespace, words: int, settings: Settings, rng: Rng) -> None:
        super().__init__(xp)
        size, dropout, shape = settings.embedding_size, settings.dropout, settings.block_shape()
        self.context = settings.context or settings.time_steps
        self.longest_read = max(self.context // 2, 1)  # So a scored token has half of it or more.
        self.embedding = (
            nn.LearnedPositionalEmbedding(xp, words, size, self.context, rng, dropout)
            if settings.positions == "learned"
            else nn.PositionalEmbedding(xp, words, size, rng, dropout)
        )
        self.blocks = nn.Blocks(xp, settings.layers, shape, rng)
        shared = self.embedding.embedding.weight.T if settings.tied else None
        linear = nn.Affine if settings.output_bias else nn.MatMul
        self.output = nn.AffineSoftmaxWithLoss(xp, linear(xp, size, words, rng, shared))

    def steps_at_once(self, length: int) -> int:
        """Return how many time steps of a text of this length one call scores."""
        return length if length <= self.context else self.longest_read

    def forward(
        self, ids: Array, targets: Array, state: Any = None, rng: Rng | None = None
    ) -> tuple[tuple[Array, Any], Cache]:
        """Return the mean loss and the next state."""
        (hs, state), cache = self.features(ids, state, rng)
        loss, output_cache = self.output.forward(hs, targets)
        return (loss, None if rng else state), (cache, output_cache)

    def features(
        self, ids: Array, state: Array | None = None, rng: Rng | None = None
    ) -> tuple[tuple[Array, Array], Cache]:
        """Return what the output layer reads, (time, batch, size), and the next state."""
        xp, new = self.xp, len(ids)
        ids = checked_ids(xp, ids, self.output.classes)
        if state is not None:
            ids = xp.concat([state, ids])[-max(self.context, new) :]
        steps, batch = ids.shape
        rows = xp.arange(ids.size, dtype=xp.int32)
        columns = trusted(xp, rows.reshape(steps, batch).T, xp.full(batch, steps, dtype=xp.int32))
        xs, lookup = self.embedding.forward(ids.reshape(-1), rows // batch, rng)
        hs, cache = self.blocks.forward(xs, nn.Layout(columns, columns, causal=True), rng=rng)
        return (hs.reshape(steps, batch, -1)[-new:], ids), _FeaturesCache(len(hs), lookup, cache)

    def backward(self, dy: tuple[Any, Any], caches: Cache) -> None:
        """Add to every parameter's gradient, from that of the loss."""
        (dloss, _), (cache, output_cache) = dy, caches
        dhs = ops.as_rows(self.output.backward(dloss, output_cache))
        if len(dhs) < cache.rows:
            dhs = self.xp.concat([ops.zeros((cache.rows - len(dhs), dhs.shape[1]), dhs), dhs])
        dxs, _ = self.blocks.backward(dhs, cache.blocks)
        self.embedding.backward(dxs, cache.embedding)

    def read(
        self, ids: HostArray, state: _Decoding | None, graphs: Graphs = NO_GRAPHS
    ) -> tuple[Array, _Decoding]:
        """Return the scores of the token after some more ids of one text, and the next state.

        A full context starts over from its second half, since positions count from its start.
        """
        if state is None:
            whole = ids = ids[-self.context :]
            self.embedding.reserve(self.context)
            state = _Decoding(whole, self.blocks.grown_caches(self.context))
        elif len(whole := np.concatenate([state.ids, ids])) > self.context:
            whole = ids = whole[-self.longest_read :]
        room = padded_size(self.xp, len(whole), planned=self.context)
        keys = padded_sequences(of_one_length(1, len(whole)), 1, room)
        layout = nn.Layout(of_one_length(1, len(ids)), keys, causal=True)
        positions = np.arange(len(whole) - len(ids), len(whole))
        scores, kv_caches = graphs.run(self._read_on, state.kv_caches, ids, positions, layout)
        return scores, _Decoding(whole, kv_caches)

    def _read_on(
        self, kv_caches: list[Array], ids: Array, positions: Array, layout: nn.Layout
    ) -> tuple[Array, list[Array]]:
        xs = self.embedding(ids, positions)
        hs = self.blocks.step(xs, placed(self.xp, layout), kv_caches, self.xp.asarray(positions))
        return self.output.affine(hs[-1:])[0], kv_caches
