"""The mean loss over a stream of ids, with fixed weights or with weights that adapt to it."""

from collections.abc import Sequence
from copy import deepcopy
from math import exp
from typing import Any

from xpnlp import nn, ops
from xpnlp.backend import Array, HostArray
from xpnlp.lm.streams import scoring_batches, split_columns
from xpnlp.ops.graphs import Graphs
from xpnlp.optim.optimizers import Optimizer
from xpnlp.runtime.progress import Progress, Watcher
from xpnlp.runtime.ranks import ALONE, Ranks
from xpnlp.text.lexicon import Lexicon
from xpnlp.train.batches import Batch
from xpnlp.train.steps import Steps

_LEAD = 100  # Tokens. What came earlier changes a perplexity by under a part in a thousand.
_MIN_COLUMN = 2000
_SEGMENT = 20
_READ_EVERY = 16  # Batches, which keeps float32 sums short and lets a GPU run ahead.

BATCH_TOKENS = 1536
DYNAMIC_LR = 5e-4


def perplexity(loss: float) -> float:
    """Return the perplexity for a mean loss."""
    return exp(min(loss, 700))  # JSON has no infinity.


def static_batches(network: Any, lexicon: Lexicon, ids: HostArray) -> Sequence[Batch]:
    """Return the batches that score a text: one column of a short one, and many of a long one."""
    steps = network.steps_at_once(len(ids))
    width = max(min(len(ids) // _MIN_COLUMN, BATCH_TOKENS // steps), 1)
    if lexicon.is_verbatim:  # GPT-2 makes use of far more than the lead of a column.
        width = 1
    return scoring_batches(ids, lexicon.end, width, steps, _LEAD)


def static_loss(
    network: Any,
    lexicon: Lexicon,
    ids: HostArray,
    graphs: Graphs,
    watch: Watcher,
    ranks: Ranks = ALONE,
) -> float:
    """Return the mean loss of the ids. Each rank scores its own columns."""
    total, state = _Total(len(ids), watch), None
    with nn.frozen_weights():
        for batch in static_batches(network, lexicon, ids):
            (inputs, targets), size = split_columns(batch, ranks.rank, ranks.size)
            if inputs.size:
                loss, state = graphs.run(_summed_loss, state, network, inputs, targets)
                total.add(loss, size)
    return ranks.sums(total.mean() * (total.seen / len(ids)))[0]


def read_on(state: Any, network: Any, ids: Array, targets: Array) -> tuple[Array, Any]:
    """Return the loss of each target, and the state after the ids."""
    (hs, state), _ = network.features(ids, state)
    return network.output.losses(hs, targets), state


def _summed_loss(state: Any, network: Any, ids: Array, targets: Array) -> tuple[Array, Any]:
    losses, state = read_on(state, network, ids, targets)
    return losses.sum(), state


def dynamic_loss(
    network: Any, lexicon: Lexicon, ids: HostArray, lr: float, watch: Watcher
) -> float:
    """Return the mean loss of the ids to a copy of the network that learns from each segment after
    scoring it."""
    learner = deepcopy(network)
    adapter = _Adapter(learner.parameters(), lr, trained=network.parameters().data)
    total, steps = _Total(len(ids), watch), Steps(learner, adapter)
    for batch in scoring_batches(ids, lexicon.end, 1, min(_SEGMENT, network.longest_read), 0):
        loss, size = steps.learn(batch, rng=None, lr_scale=1.0)
        total.add(loss * size, size)
    return total.mean()


class _Total:
    """A running mean of losses that stay on the device until a report needs them."""

    def __init__(self, tokens: int, watch: Watcher) -> None:
        self.tokens, self.watch = tokens, watch
        self.sum, self.unread, self.seen, self.batches = 0.0, 0.0, 0, 0

    def add(self, loss: Array, size: int) -> None:
        self.unread = self.unread + loss
        self.seen, self.batches = self.seen + size, self.batches + 1
        if self.batches % _READ_EVERY == 0:
            self.watch(Progress("scoring", self.seen, self.tokens, None, self.mean(), "tokens"))

    def mean(self) -> float:
        self.sum, self.unread = self.sum + float(self.unread), 0.0
        return self.sum / max(self.seen, 1)


@ops.fused
def _adapt(
    w: Array, g: Array, v: Array, trained: Array, lr: float, rate: float, eps: float, pull: float
) -> Any:
    v = v + rate * (g * g - v)
    return w - lr * g / (ops.sqrt(v) + eps) + pull * (trained - w), 0, v


class _Adapter(Optimizer):
    """RMSprop with a pull back to the trained weights, after Krause et al. (2018)."""

    eps, pull, memory = 1e-3, 0.006, 1000

    def __init__(self, parameters: nn.Parameters, lr: float, trained: Array) -> None:
        super().__init__(parameters, lr, None, "mean_square")
        self.trained = trained

    def numbers(self, lr: float) -> tuple[float, ...]:
        return lr, 1 / min(self.steps, self.memory), self.eps, self.pull

    def apply(self, arrays: tuple[Array, ...], scale: Array, *numbers: float) -> None:
        _adapt(*arrays, self.trained, *numbers, out=arrays)
