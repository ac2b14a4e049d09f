"""What a model keeps from one call that only predicts to the next: packed weights, and graphs."""

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from xpnlp import ops
from xpnlp.nn.graphs import Edits, ModelGraphs
from xpnlp.nn.layer import Layer
from xpnlp.nn.parameters import Factors, frozen_weights
from xpnlp.ops.products import stamp_of


class Predictor:
    """Runs a model whose weights stand still, for one thread and one chain of states at a time."""

    def __init__(self, model: Layer, factors: Factors, workers: int) -> None:
        self.graphs = ModelGraphs(model, decodes_on_cpu=True)
        self._factors, self._workers = factors, workers

    @contextmanager
    def running(self) -> Iterator[None]:
        """Inside, products use the packed weights. A generator must leave this before it yields."""
        with ops.computing(self._workers), frozen_weights(self._factors):
            yield


class Predictors:
    """Lends predictors of one model, and starts afresh once a weight or a layer has changed."""

    def __init__(self) -> None:
        self._kept: _Kept | None = None

    @contextmanager
    def borrow(self, model: Layer, workers: int, int8: bool = False) -> Iterator[Predictor]:
        """Yield a predictor that nobody else is using."""
        with ops.computing(workers):
            kept = self._kept
            if not (kept and kept.serves(model, workers, int8)):
                kept = self._kept = _Kept(model, workers, int8)
        try:  # In one step, since threads share the list.
            predictor = kept.idle.pop()
        except IndexError:
            predictor = Predictor(model, kept.factors, workers)
        yield predictor
        if not predictor.graphs.is_full:  # Else the shapes to come could never be captured.
            kept.idle.append(predictor)

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictors, ()  # A copy packs its own.


class _Kept:
    """Packed weights and idle predictors, with all that they depend on."""

    def __init__(self, model: Layer, workers: int, int8: bool) -> None:
        self.factors = Factors(int8)
        self.idle: list[Predictor] = []
        self._model, self._weights = model, model.parameters().data
        self._edits, self._stamp = Edits(model), self._stamp_with(workers, int8)

    def serves(self, model: Layer, workers: int, int8: bool) -> bool:
        is_same_model = model is self._model and not self._edits.have_come()
        return is_same_model and self._stamp == self._stamp_with(workers, int8)

    def _stamp_with(self, workers: int, int8: bool) -> Hashable:
        # A graph holds its team of threads, which a forked process does not inherit.
        return stamp_of(self._weights), workers, int8, os.getpid()
