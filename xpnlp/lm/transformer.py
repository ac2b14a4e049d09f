"""The decoder-only Transformer language model. It sees at most `context` tokens back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpnlp import nn, ops
from xpnlp.backend import Array, HostArray, Namespace
from xpnlp.lm.settings import Settings
from xpnlp.nn.layer import Cache, Rng
from xpnlp.ops.graphs import NO_GRAPHS, Graphs
from xpnlp.ops.padding import padded_sequences, padded_size, padded_to
from xpnlp.ops.scatter import checked_ids, gather_rows, take_rows
from xpnlp.ops.sequences import end_to_end, of_one_length, placed, trusted

_CACHED_TOKENS = 8192  # In a batch that is being written. The smallest GPT-2 needs 74 kB for each.


class _Decoding(NamedTuple):
    graphs: Graphs
    width: int  # A GPU keeps this many rows in a step while texts end, as a graph needs.
    texts: list[list[int]]  # The ids whose keys and values are in the caches.
    cache_rows: HostArray  # (texts, room): where those are, and where the next ones go.
    kv_caches: list[Array]  # Their last row takes a GPU's padding.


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

    def texts_at_once(self, length: int) -> int:
        """Return how many texts of up to this length to write in one batch."""
        return max(_CACHED_TOKENS // min(length, self.context), 1)

    def start(
        self, prompts: Sequence[Sequence[int]], length: int, graphs: Graphs = NO_GRAPHS
    ) -> tuple[Array, _Decoding]:
        """Read prompts in one pass. Return (prompts, words) scores of the next token, and a state
        with room for `length` more."""
        texts = [list(prompt[-self.context :]) for prompt in prompts]
        longest = min(max(map(len, texts)) + length, self.context)
        self.embedding.reserve(self.context)
        state = self._unread(texts, room=1 << (longest - 1).bit_length(), graphs=graphs)
        return self._read(state, list(map(len, texts)), NO_GRAPHS)  # This shape comes only once.

    def step(self, ids: Sequence[int], state: _Decoding) -> tuple[Array, _Decoding]:
        """Read one more id of each text. Return the next scores and state, and use this one up.

        A full context starts over from its second half, since positions count from its start.
        """
        unread = []
        for text, id_ in zip(state.texts, ids, strict=True):
            text.append(id_)
            if is_full := len(text) > self.context:
                del text[: -self.longest_read]
            unread.append(len(text) if is_full else 1)
        return self._read(state, unread, state.graphs)

    def select(self, state: _Decoding, parents: Sequence[int]) -> _Decoding:
        """Return the state of some of the texts. One that is named twice is copied."""
        texts = [list(state.texts[parent]) for parent in parents]
        cache_rows = state.cache_rows[list(parents)]
        if len(set(parents)) == len(parents):
            return state._replace(texts=texts, cache_rows=cache_rows)
        copies = self._unread(texts, cache_rows.shape[1], state.graphs)
        for copy, cache in zip(copies.kv_caches, state.kv_caches, strict=True):
            copy[: cache_rows.size] = take_rows(cache, cache_rows.reshape(-1))
        return copies

    def _unread(self, texts: list[list[int]], room: int, graphs: Graphs) -> _Decoding:
        """The state of texts that each have `room` rows of empty caches."""
        width = padded_size(self.xp, len(texts))
        kv_caches = self.blocks.grown_caches(width * room + 1)
        for cache in kv_caches:
            cache.fill(0)  # A weight of 0 would not hide a NaN in a row that is still to come.
        cache_rows = np.arange(len(texts) * room, dtype=np.int32).reshape(-1, room)
        return _Decoding(graphs, width, texts, cache_rows, kv_caches)

    def _read(self, state: _Decoding, unread: list[int], graphs: Graphs) -> tuple[Array, _Decoding]:
        """Read so many ids at the end of each text."""
        xp, (count, room) = self.xp, state.cache_rows.shape
        first_rows, lengths = state.cache_rows[:, 0].tolist(), list(map(len, state.texts))
        tokens = [
            (text[position], position, first_row + position)
            for text, new, first_row in zip(state.texts, unread, first_rows, strict=True)
            for position in range(len(text) - new, len(text))
        ]
        width = padded_size(xp, count, planned=state.width)
        queries = of_one_length(count, 1) if len(tokens) == count else end_to_end(np, unread)
        queries = padded_sequences(queries, width, padded_size(xp, max(unread)))
        keys = nn.Sequences(state.cache_rows, np.array(lengths, np.int32))
        layout = nn.Layout(queries, padded_sequences(keys, width, room), causal=True)
        last_rows = None
        if len(tokens) > count:
            last_rows = padded_to(np.cumsum(unread, dtype=np.int32) - 1, (width,))
        spare_row = len(state.kv_caches[0]) - 1
        tokens += [(0, 0, spare_row)] * (padded_size(xp, len(tokens), planned=width) - len(tokens))
        ids, positions, new_rows = np.array(tokens, np.int32).T.copy()
        inputs = ids, positions, new_rows, last_rows, layout
        scores, kv_caches = graphs.for_decoding(len(ids)).run(
            self._decode, state.kv_caches, *inputs
        )
        return scores[:count], state._replace(kv_caches=kv_caches)

    def _decode(
        self,
        kv_caches: list[Array],
        ids: Array,
        positions: Array,
        new_rows: Array,
        last_rows: Array | None,
        layout: nn.Layout,
    ) -> tuple[Array, list[Array]]:
        xp, xs = self.xp, self.embedding(ids, positions)
        hs = self.blocks.step(xs, placed(xp, layout), kv_caches, xp.asarray(new_rows))
        if last_rows is not None:  # Only the last token of each text needs scores.
            hs = gather_rows(hs, xp.asarray(last_rows))
        return self.output.affine(hs), kv_caches
