"""The recurrent language model: Embedding, recurrent layers, Affine and softmax."""

from typing import Any, NamedTuple

from xpnlp import nn
from xpnlp.backend import Array, HostArray, Namespace
from xpnlp.lm.settings import Settings
from xpnlp.nn.cells import CELLS
from xpnlp.nn.layer import Cache, Rng
from xpnlp.ops.graphs import NO_GRAPHS, Graphs


class _FeaturesCache(NamedTuple):
    embedding: Cache
    dropout: Cache
    stack: Cache
    head: Cache


class RecurrentModel(nn.Layer):
    """A language model whose state is its layers'. Ids and targets are (time, batch)."""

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

    def read(self, ids: HostArray, state: Any, graphs: Graphs = NO_GRAPHS) -> tuple[Array, Any]:
        """Return the scores of the token after some more ids of one text, and the next state."""
        earlier, last = ids[:-1], ids[-1:]
        for start in range(0, len(earlier), self.longest_read):
            (_, state), _ = self.features(earlier[start : start + self.longest_read, None], state)
        return graphs.run(self._read_one, state, last)

    def _read_one(self, state: Any, id_: Array) -> tuple[Array, Any]:
        h, state = self.stack.step(self.embedding(id_), state)
        return self.output.affine(self.head(h))[0], state
