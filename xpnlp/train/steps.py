"""A model's work on batches: forward, backward and the optimizer's step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpnlp.backend import Array, to_host
from xpnlp.nn import Layer, frozen_weights
from xpnlp.nn.graphs import ModelGraphs
from xpnlp.nn.layer import Cache, Rng
from xpnlp.ops.graphs import Graphs
from xpnlp.ops.nests import copied
from xpnlp.optim import Optimizer
from xpnlp.runtime.ranks import ALONE, Ranks
from xpnlp.train.batches import Batch, Split, check_axes, split_rows


class Steps:
    """Trains a layer whose output is its loss.

    `split` cuts a batch into `micro_batches` parts for each rank, whose gradients add up. On a GPU,
    a step replays a graph for the gradients of each part, and one for the optimizer.
    """

    def __init__(
        self,
        model: Layer,
        optimizer: Optimizer,
        ranks: Ranks = ALONE,
        split: Split = split_rows,
        micro_batches: int = 1,
    ) -> None:
        self._model, self._optimizer, self._ranks, self._split = model, optimizer, ranks, split
        self._micro_batches, self._parts = micro_batches, ranks.size * micro_batches
        self.graphs = ModelGraphs(model)
        self.state = None
        # Each step's mean loss and targets. A loss stays on the device until it is read.
        self._unread: list[tuple[Array | None, int]] = []

    @property
    def state(self) -> Any:
        """What the model carries from one batch to the next: a tuple, for several micro-batches."""
        return self._states[0] if self._micro_batches == 1 else tuple(self._states)

    @state.setter
    def state(self, state: Any) -> None:
        is_for_all = state is None or self._micro_batches == 1
        self._states = [state] * self._micro_batches if is_for_all else list(state)

    def take(self, batch: Batch, rng: Rng, lr_scale: float) -> None:
        """Learn from one batch, and keep its loss for `read_losses`."""
        self._unread.append(self.learn(batch, rng, lr_scale))

    def learn(self, batch: Batch, rng: Rng | None, lr_scale: float) -> tuple[Array, int]:
        """Learn from one batch. Returns the mean loss of this rank's part, if any, and its size."""
        mean, size, grad = None, 0, self._optimizer.parameters.grad
        for number, part in self._own_parts(batch):
            # So the parts' gradients add up to the batch's.
            share = float(part.size / batch.size) if self._parts > 1 else None
            # A replay does not move a generator on, so the parts would drop the same units.
            noise = rng.spawn(1)[0] if rng and number else rng
            inputs = self._model, self._model.lay_out(*part.inputs), noise, share
            loss, state = self.graphs.run(
                _add_gradients, self._states[number], *inputs, changes=[grad]
            )
            self._states[number] = self._kept(state, self.graphs)
            size += part.size
            mean = loss if mean is None else mean + (loss - mean) * (part.size / size)
        self._ranks.add_up(grad)
        self._optimizer.step_through(self.graphs, lr_scale)
        return mean, size

    def read_losses(self) -> list[float]:
        """Return the summed loss of each step since the last call, over all ranks."""
        self.graphs.check_ids()
        sums = np.zeros(len(self._unread))
        if steps := [step for step, (_, size) in enumerate(self._unread) if size]:
            losses, sizes = zip(*(self._unread[step] for step in steps), strict=True)
            sums[steps] = to_host(self._model.xp.stack(losses)) * np.array(sizes, dtype=float)
        self._unread.clear()
        self._ranks.add_up(sums)
        return sums.tolist()

    def mean_loss(self, batches: Sequence[Batch], graphs: Graphs) -> float:
        """Return the mean loss of a target in some batches, and learn nothing from them."""
        total, size, states = 0.0, 0, [None] * self._micro_batches
        with frozen_weights():
            for batch in batches:
                for number, part in self._own_parts(batch):
                    inputs = self._model.lay_out(*part.inputs)
                    loss, state = graphs.run(_loss, states[number], self._model, inputs)
                    states[number] = self._kept(state, graphs)
                    total = total + loss * part.size
                size += batch.size
        graphs.check_ids()
        return self._ranks.sums(float(total))[0] / size

    def _own_parts(self, batch: Batch) -> list[tuple[int, Batch]]:
        """This rank's micro-batches that are not empty, with their numbers."""
        check_axes(self._model, batch, self._split if self._parts > 1 else None)
        if self._parts == 1:
            return [(0, batch)] if batch.size else []
        places = range(self._ranks.rank, self._parts, self._ranks.size)
        parts = (self._split(batch, place, self._parts) for place in places)
        return [(number, part) for number, part in enumerate(parts) if part.size]

    def _kept(self, state: Any, graphs: Graphs) -> Any:
        """A state that the replay for the next micro-batch will not overwrite."""
        return copied(state) if self._micro_batches > 1 and graphs.is_on else state


def _add_gradients(
    state: Any, model: Layer, inputs: Any, rng: Rng | None, share: float | None
) -> tuple[Array, Any]:
    loss, state, cache = _forward(model, state, inputs, rng)
    dloss = 1.0 if share is None else share
    model.backward((dloss, None) if model.carries_state else dloss, cache)
    return loss, state


def _loss(state: Any, model: Layer, inputs: Any) -> tuple[Array, Any]:
    loss, state, _ = _forward(model, state, inputs, None)
    return loss, state


def _forward(model: Layer, state: Any, inputs: Any, rng: Rng | None) -> tuple[Array, Any, Cache]:
    if not model.carries_state:
        loss, cache = model.forward(*inputs, **model.options(rng))
        return loss, None, cache
    (loss, state), cache = model.forward(*inputs, state=state, **model.options(rng))
    return loss, state, cache
