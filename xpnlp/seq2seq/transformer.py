"""The Transformer translator. Both sides and the output share one embedding."""

from typing import Any, NamedTuple

import numpy as np

from xpnlp import nn
from xpnlp.backend import Array, HostArray, Namespace
from xpnlp.nn.layer import Cache, Rng
from xpnlp.ops.graphs import NO_GRAPHS, Graphs
from xpnlp.ops.padding import padded_sequences, padded_size, padded_to
from xpnlp.ops.sequences import of_one_length, placed
from xpnlp.seq2seq.decoding import SourceRows
from xpnlp.seq2seq.ragged import RaggedIds
from xpnlp.seq2seq.settings import Settings

_USUAL_LENGTH = 32  # Tokens. Sources up to this long need only a few graphs.


class _Tokens(NamedTuple):
    """One side of a batch, with a row for each token. Padding comes last, and is in no sentence."""

    ids: Array
    positions: Array
    sentences: nn.Sequences


class _Caches(NamedTuple):
    """Each block's keys and values."""

    of_memory: list[Array]
    of_tokens: list[Array]


class _State(NamedTuple):
    graphs: Graphs
    sources: SourceRows
    caches: _Caches
    cache_rows: HostArray  # (hypotheses, room for time): where each one's tokens are in the caches.
    position: int = 0
    rows_used: int = 0


class _SideCache(NamedTuple):
    embedding: Cache
    blocks: Cache


class _FeaturesCache(NamedTuple):
    source: _SideCache
    target: _SideCache


class Transformer(nn.Layer):
    """An encoder and a decoder of blocks, whose output is the loss."""

    pads = False  # Whether a batch costs as much as its longest pair times its size.

    def __init__(self, xp: Namespace, words: int, settings: Settings, rng: Rng) -> None:
        super().__init__(xp)
        size, dropout = settings.embedding_size, settings.dropout
        shape = settings.block_shape()
        self.embedding = nn.PositionalEmbedding(xp, words, size, rng, dropout)
        self.encoder = nn.Blocks(xp, settings.layers, shape, rng)
        self.decoder = nn.Blocks(xp, settings.layers, shape, rng, cross=True)
        affine = nn.Affine(xp, size, words, weight=self.embedding.embedding.weight.T)
        self.output = nn.AffineSoftmaxWithLoss(xp, affine, settings.smoothing)

    def lay_out(self, sources: RaggedIds, targets: RaggedIds) -> tuple[_Tokens, _Tokens, HostArray]:
        """Return what the encoder and the decoder read, and the ids that should come out."""
        longest = max(sources.lengths.max(), targets.lengths.max())
        inputs = self._tokens(targets.shifted(), longest)
        wanted = padded_to(targets.ids, inputs.ids.shape, nn.IGNORE)
        return self._tokens(sources, longest), inputs, wanted

    def _tokens(self, side: RaggedIds, longest: int = 0) -> _Tokens:
        xp, sentences = self.xp, nn.end_to_end(np, side.lengths)
        rows = (padded_size(xp, len(side.ids)),)
        # Only attention pays for these two, so they come in fewer sizes.
        count = padded_size(xp, len(side.lengths), per_doubling=2)
        longest = padded_size(xp, sentences.rows.shape[1], planned=longest, per_doubling=2)
        self.embedding.reserve(longest)
        sentences = padded_sequences(sentences, count, longest)
        return _Tokens(padded_to(side.ids, rows), padded_to(side.positions, rows), sentences)

    def forward(
        self, sources: _Tokens, targets: _Tokens, wanted: Array, rng: Rng | None = None
    ) -> tuple[Array, Cache]:
        """Return the mean loss of the wanted ids."""
        hs, cache = self.features(sources, targets, rng)
        loss, output_cache = self.output.forward(hs, wanted)
        return loss, (cache, output_cache)

    def features(
        self, sources: _Tokens, targets: _Tokens, rng: Rng | None = None
    ) -> tuple[Array, Cache]:
        """Return what the output layer reads: a row for each of the targets' tokens."""
        memory, source_cache = self._encode(sources, rng)
        cross = placed(self.xp, nn.Layout(targets.sentences, sources.sentences))
        own = nn.Layout(cross.queries, cross.queries, causal=True)
        xs, lookup = self.embedding.forward(targets.ids, targets.positions, rng)
        hs, decoder_cache = self.decoder.forward(xs, own, memory, cross, rng=rng)
        return hs, _FeaturesCache(source_cache, _SideCache(lookup, decoder_cache))

    def backward(self, dloss: Any, caches: Cache) -> None:
        """Add to every parameter's gradient."""
        cache, output_cache = caches
        dhs = self.output.backward(dloss, output_cache)
        dxs, dmemory = self.decoder.backward(dhs, cache.target.blocks)
        self.embedding.backward(dxs, cache.target.embedding)
        dxs, _ = self.encoder.backward(dmemory, cache.source.blocks)
        self.embedding.backward(dxs, cache.source.embedding)

    def _encode(self, sources: _Tokens, rng: Rng | None) -> tuple[Array, _SideCache]:
        xs, lookup = self.embedding.forward(sources.ids, sources.positions, rng)
        layout = placed(self.xp, nn.Layout(sources.sentences, sources.sentences))
        memory, cache = self.encoder.forward(xs, layout, rng=rng)
        return memory, _SideCache(lookup, cache)

    def alignment(self, source: RaggedIds, target: RaggedIds) -> Array:
        """Return one pair's (target tokens, source tokens): the mean of the upper layers' heads."""
        sources, targets, _ = self.lay_out(source, target)
        _, cache = self.features(sources, targets)
        layers = self.decoder.cross_weights(cache.target.blocks)
        heads = self.xp.concat(layers[len(layers) // 2 :], axis=1)[0]
        return self.xp.mean(heads, axis=0)[: len(target.ids), : len(source.ids)]

    def start(self, sources: RaggedIds, beam: int = 1, graphs: Graphs = NO_GRAPHS) -> _State:
        """Encode the sources, and return the state of one empty hypothesis for each."""
        xp, count = self.xp, len(sources.lengths)
        step_graphs = graphs.for_decoding(count * beam)
        rows = step_graphs.table_size(len(sources.ids), _USUAL_LENGTH // 2)
        longest = step_graphs.table_size(int(sources.lengths.max()), _USUAL_LENGTH)
        sentences = padded_sequences(nn.end_to_end(np, sources.lengths), count, longest)
        ids, positions = padded_to(sources.ids, (rows,)), padded_to(sources.positions, (rows,))
        self.embedding.reserve(longest)
        tokens = _Tokens(ids, positions, sentences)
        memory_kvs, _ = graphs.for_decoding(rows).run(self._remember, None, tokens)
        cache_size = padded_size(xp, count) * padded_size(xp, beam) * longest
        return _State(
            step_graphs,
            SourceRows.of(xp, sentences, width=1, planned=(count, beam)),
            _Caches(memory_kvs, self.decoder.grown_caches(cache_size)),
            # Most translations are less than twice as long as their source.
            cache_rows=np.zeros((count, 2 * longest), dtype=np.int32),
        )

    def _remember(self, _: None, sources: _Tokens) -> tuple[list[Array], None]:
        memory, _cache = self._encode(sources, None)
        return self.decoder.project_memory(memory), None

    def step(self, ids: HostArray, state: _State) -> tuple[Array, _State]:
        """Read one more id for each hypothesis, and return its (hypotheses, words) scores."""
        graphs, sources, caches, cache_rows, position, rows_used = state
        count, room = len(cache_rows), sources.room
        if position == cache_rows.shape[1]:
            cache_rows = padded_to(cache_rows, (count, 2 * position))
        self.embedding.reserve(cache_rows.shape[1])
        new_rows = np.arange(rows_used, rows_used + room, dtype=np.int32)  # Padding's get reused.
        cache_rows[:, position] = new_rows[:count]
        positions = np.full(room, position, dtype=np.int32)
        keys = nn.Sequences(cache_rows, positions[:count] + 1)
        own = nn.Layout(of_one_length(room, 1), padded_sequences(keys, room, cache_rows.shape[1]))
        caches = self._with_room(caches, rows_used + room)
        tokens = padded_to(ids, (room,)), positions, new_rows
        scores, caches = graphs.run(self._decode, caches, *tokens, own, sources.layout)
        state = _State(graphs, sources, caches, cache_rows, position + 1, rows_used + count)
        return scores[:count], state

    def _with_room(self, caches: _Caches, rows: int) -> _Caches:
        held = len(caches.of_tokens[0])
        if rows <= held:
            return caches
        return caches._replace(of_tokens=self.decoder.grown_caches(2 * held, caches.of_tokens))

    def _decode(
        self,
        caches: _Caches,
        ids: Array,
        positions: Array,
        new_rows: Array,
        own: nn.Layout,
        cross: nn.Layout,
    ) -> tuple[Array, _Caches]:
        xp, xs = self.xp, self.embedding(ids, positions)
        own, cross, new_rows = placed(xp, own), placed(xp, cross), xp.asarray(new_rows)
        hs = self.decoder.step(xs, own, caches.of_tokens, new_rows, caches.of_memory, cross)
        return self.output.affine(hs), caches

    def select(self, state: _State, parents: HostArray) -> _State:
        """Return the state of the hypotheses that go on from `parents`, (sentences, width)."""
        return state._replace(
            sources=state.sources.select(self.xp, parents),
            cache_rows=state.cache_rows.take(parents.reshape(-1), axis=0),
        )
