"""Replaying a model's steps, if all its layers allow that."""

from collections.abc import Sequence
from typing import Any

from xpnlp.backend import Array
from xpnlp.nn.layer import Layer, layers_in
from xpnlp.nn.parameters import Param
from xpnlp.ops.graphs import Graphs, Step
from xpnlp.ops.nests import Nested


class Edits:
    """Notices when an attribute of a model's layers is set, or a weight moves."""

    def __init__(self, model: Layer) -> None:
        self._parts: list[Layer | Param] = [*layers_in(model), *model.named_params().values()]
        self._count = self._count_now()

    def have_come(self) -> bool:
        """Whether there has been an edit since this object was made."""
        return self._count_now() != self._count

    def _count_now(self) -> int:
        return sum([part._edits for part in self._parts])


class ModelGraphs(Graphs):
    """The graphs of one model. They are captured anew once a layer is edited or a weight moves."""

    def __init__(self, model: Layer, decodes_on_cpu: bool = False) -> None:
        super().__init__(model.xp, decodes_on_cpu and _is_replayable(model))
        self._model = model
        if self.is_on:
            self._inspect_model()

    def run(
        self, step: Step, state: Nested, *inputs: Nested, changes: Sequence[Array] = ()
    ) -> tuple[Nested, Nested]:
        """Return `step(state, *inputs)`, as `Graphs.run` does."""
        if self.is_on and self._edits.have_come():
            self.clear()
            self._inspect_model()
        return super().run(step, state, *inputs, changes=changes)

    def _inspect_model(self) -> None:
        self._edits, self.is_on = Edits(self._model), _is_replayable(self._model)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelGraphs, (self._model,)  # A copy captures its own.


def _is_replayable(model: Layer) -> bool:
    return all(layer.is_replayable for layer in layers_in(model))
