"""The recurrent language model: Embedding, recurrent layers, Affine and softmax."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from xpnlp import nn
from xpnlp.backend import Array, Namespace
from xpnlp.lm.settings import Settings
from xpnlp.lm.streams import as_columns
from xpnlp.nn.cells import CELLS
from xpnlp.nn.layer import Cache, Rng
from xpnlp.ops.graphs import NO_GRAPHS, Graphs
from xpnlp.ops.padding import padded_size, padded_to
from xpnlp.ops.scatter import take_rows

_TEXTS_AT_ONCE = 128


class _Decoding(NamedTuple):
    graphs: Graphs
    width: int  # The rows of a step. A GPU keeps that many while texts end, as a graph needs.
    layers: Any  # The state of each.


class _FeaturesCache(NamedTuple):
    embedding: Cache
    dropout: Cache
    stack: Cache
    head: Cache


class RecurrentModel(nn.Layer):
    """A language model whose state is its layers'. Ids and targets are (time, batch)."""

    context = inf  # How far back it can see.
    longest_read = 32  # Time steps in one call, outside training.

    def __init__(self, xp: Namespace, words: int, settings: Settings, rng: Rng) -> None:
        super().__init__(xp)
        size, hidden = settings.embedding_size, settings.hidden_size
        dropout = nn.VariationalDropout if settings.variational else nn.Dropout
        self.embedding = nn.Embedding(
            xp, words, size, rng, settings.embedding_scale, settings.word_dropout
        )
        self.input_dropout = dropout(xp, settings.dropout)
        layers = [
            CELLS[settings.cell](xp, hidden if depth else size, hidden, rng, settings.weight_drop)
            for depth in range(settings.layers)
        ]
        self.stack = nn.Stack(xp, layers, dropout(xp, settings.dropout), settings.residual)
        self.head = nn.Sequential(xp, dropout(xp, settings.dropout))
        if not settings.tied:
            affine = nn.Affine(xp, hidden, words, rng)
        else:
            affine = nn.Affine(xp, size, words, weight=self.embedding.weight.T)
            if hidden != size:
                self.head.layers += (nn.MatMul(xp, hidden, size, rng),)
        self.output = nn.AffineSoftmaxWithLoss(xp, affine)

    def steps_at_once(self, length: int) -> int:
        """Return how many time steps of a text of this length one call scores."""
        return min(length, self.longest_read)

    def forward(
        self, ids: Array, targets: Array, state: Any = None, rng: Rng | None = None
    ) -> tuple[tuple[Array, Any], Cache]:
        """Return the mean loss and the next state."""
        (hs, state), cache = self.features(ids, state, rng)
        loss, output_cache = self.output.forward(hs, targets)
        return (loss, state), (cache, output_cache)

    def features(
        self, ids: Array, state: Any = None, rng: Rng | None = None
    ) -> tuple[tuple[Array, Any], Cache]:
        """Return what the output layer reads, (time, batch, size), and the next state."""
        xs, embedding_cache = self.embedding.forward(ids, rng)
        xs, key = self.input_dropout.forward(xs, rng)
        (hs, state), stack_cache = self.stack.forward(xs, state, rng=rng)
        hs, head_cache = self.head.forward(hs, rng)
        return (hs, state), _FeaturesCache(embedding_cache, key, stack_cache, head_cache)

    def backward(self, dy: tuple[Any, Any], caches: Cache) -> None:
        """Add to every parameter's gradient, from those of the loss and of the next state."""
        (dloss, dstate), (cache, output_cache) = dy, caches
        dhs = self.head.backward(self.output.backward(dloss, output_cache), cache.head)
        dxs, _ = self.stack.backward((dhs, dstate), cache.stack)
        self.embedding.backward(self.input_dropout.backward(dxs, cache.dropout), cache.embedding)

    def texts_at_once(self, length: int) -> int:
        """Return how many texts of up to this length to write in one batch."""
        return _TEXTS_AT_ONCE

    def start(
        self, prompts: Sequence[Sequence[int]], length: int, graphs: Graphs = NO_GRAPHS
    ) -> tuple[Array, _Decoding]:
        """Read prompts. Return (prompts, words) scores of the next token, and the state."""
        xp, width, layers = self.xp, padded_size(self.xp, len(prompts)), None
        earlier = as_columns([prompt[:-1] for prompt in prompts], width, fill=-1)
        for start in range(0, len(earlier), self.longest_read):
            ids = earlier[start : start + self.longest_read]
            mask = xp.asarray(ids >= 0) if ids.min() < 0 else None
            (_, layers), _ = self.stack.forward(self.embedding(ids.clip(0)), layers, mask)
        # Without a graph, since a later replay would overwrite what this returns.
        last_ids = [prompt[-1] for prompt in prompts]
        scores, state = self.step(last_ids, _Decoding(NO_GRAPHS, width, layers))
        return scores, state._replace(graphs=graphs)

    def step(self, ids: Sequence[int], state: _Decoding) -> tuple[Array, _Decoding]:
        """Read one more id of each text. Return the next scores and state, and use this one up."""
        graphs, width, layers = state
        padded = padded_to(np.array(ids, np.int32), (width,))
        scores, layers = graphs.for_decoding(width).run(self._decode, layers, padded)
        return scores[: len(ids)], _Decoding(graphs, width, layers)

    def select(self, state: _Decoding, parents: Sequence[int]) -> _Decoding:
        """Return the state of some of the texts. One that is named twice is copied."""
        width = padded_size(self.xp, len(parents), planned=state.width)
        rows = padded_to(np.array(parents), (width,))
        layers = tuple(tuple(take_rows(x, rows) for x in layer) for layer in state.layers)
        return _Decoding(state.graphs, width, layers)

    def _decode(self, layers: Any, ids: Array) -> tuple[Array, Any]:
        h, layers = self.stack.step(self.embedding(ids), layers)
        return self.output.affine(self.head(h)), layers
