"""What the trainer feeds a model, and the plainest kind of model that it can train."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xpnlp import nn
from xpnlp.backend import Array, HostArray, to_host
from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.nn.layer import Cache, Layer, Rng


class Batch(NamedTuple):
    """What one training step learns from."""

    inputs: tuple[Any, ...]  # The arguments of the model's `forward`.
    size: int  # How many targets the loss is the mean of.


class _SampleRows(Batch):
    """A batch that is known to have a row for each sample."""


# An epoch's batches, from a generator that the seed and the epoch fix.
Batches: TypeAlias = Callable[[Rng], Sequence[Batch]]
# A part of a batch, for a rank or a micro-batch, from its number and their count. It may be empty.
Split: TypeAlias = Callable[[Batch, int, int], Batch]


def split_rows(batch: Batch, part: int, parts: int) -> Batch:
    """Return a part of a batch whose first axis runs over samples of as many targets."""
    inputs = tuple(x[part::parts] for x in batch.inputs)
    return Batch(inputs, batch.size * len(inputs[0]) // len(batch.inputs[0]))


class OnDemand(Sequence[Batch]):
    """Batches that are made when they are asked for."""

    def __init__(self, count: int, make: Callable[[int], Batch]) -> None:
        self.numbers, self.make = range(count), make

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        return self.make(self.numbers[index])


def minibatches(*arrays: Array, size: int) -> Batches:
    """Return shuffled batches of arrays with a row for each sample. The last may be smaller."""
    size = checked_number("size", size, int, 1, np.inf)
    tables = [np.asarray(x) if isinstance(x, list | tuple) else to_host(x) for x in arrays]
    if len(lengths := {len(table) for table in tables}) != 1 or 0 in lengths:
        raise InputError(f"the arrays have {[len(t) for t in tables]} rows, not one number above 0")

    def shuffled(rng: Rng) -> Sequence[Batch]:
        order = rng.permutation(len(tables[0]))

        def make(number: int) -> Batch:
            rows = order[number * size : (number + 1) * size]
            return _SampleRows(tuple(table[rows] for table in tables), len(rows))

        return OnDemand(ceil(len(order) / size), make)

    return shuffled


class WithLoss(Layer):
    """A network and its loss, as one layer of (x, targets). Floats in x become float32."""

    def __init__(self, network: Layer, loss: Layer) -> None:
        super().__init__(network.xp)
        self.network, self.loss = network, loss

    def forward(
        self, x: HostArray, targets: HostArray, rng: Rng | None = None
    ) -> tuple[Array, Cache]:
        """Return the loss of the network's output for x."""
        if x.dtype.kind == "f":
            x = self.xp.asarray(x.astype(np.float32, copy=False))
        y, network_cache = self.network.forward(x, **self.network.options(rng))
        loss, loss_cache = self.loss.forward(y, targets, **self.loss.options(rng))
        return loss, (network_cache, loss_cache)

    def backward(self, dloss: Any, cache: Cache) -> Any:
        """Pass the gradient back through the loss and the network."""
        network_cache, loss_cache = cache
        return self.network.backward(self.loss.backward(dloss, loss_cache), network_cache)


_KEEP_AXES = nn.Embedding, nn.MatMul, nn.Dropout, nn.LayerNorm, nn.Sigmoid, nn.Tanh, nn.ReLU
_RECUR = nn.Recurrent, nn.Stack, nn.Bidirectional


def check_axes(model: Layer, batch: Batch, split: Split | None) -> None:
    """Refuse to take a batch's samples for time steps, or its time steps for samples."""
    is_split_by_rows = split is split_rows
    if not (isinstance(batch, _SampleRows) or is_split_by_rows) or not _reads_time_first(model):
        return
    raise InputError(
        "a recurrent layer reads (time, batch), but `minibatches`, and ranks or micro-batches "
        "without `split=`, take the first axis for samples. Give arrays a row for each sample, and "
        "put nn.SwapAxes(xp) first and last in the Sequential"
    )


def _reads_time_first(model: Layer) -> bool:
    """Whether the input's first axis is sure to be the one that a layer recurs along."""
    for layer in _in_order(model):
        if not isinstance(layer, _KEEP_AXES):
            return isinstance(layer, _RECUR)
    return False


def _in_order(model: Layer) -> Iterator[Layer]:
    if type(model) is WithLoss:
        yield from _in_order(model.network)
    elif type(model) is nn.Sequential:
        for layer in model.layers:
            yield from _in_order(layer)
    else:
        yield model
