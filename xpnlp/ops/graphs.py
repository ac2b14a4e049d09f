"""Running a step as one CUDA graph, so that a GPU does not wait for Python to issue its kernels.

A step is a function of (state, *inputs) that returns (result, next state). All four are nested
tuples or lists. The state and the result hold device arrays. Of the inputs, arrays, floats and
generators reach each replay afresh, while shapes, ints, strings, layers and None select the graph.
"""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from xpnlp.backend import Array, HostArray, Namespace, free_gpu_bytes, is_host, on_host, to_host
from xpnlp.errors import InputError
from xpnlp.kernels.cuda import graphs as cuda
from xpnlp.ops.capture import DeviceKeys, capturing, next_keys

Nested: TypeAlias = Any
Step: TypeAlias = Callable[..., tuple[Nested, Nested]]

MAX_GRAPHS = 128  # Steps of any further shapes run plainly.
_MAX_STATE_BYTES = 1 << 30  # Past this, the graphs of earlier states make way.
_TOLERANCE = 2e-3  # Of a change's norm. Atomic sums have no order, and TF32 magnifies that.


class Replayable:
    """A layer or an optimizer, which says whether a graph may replay its work.

    This package's own classes may be replayed. Any other must say so itself, whatever its base.
    """

    is_replayable = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.is_replayable = vars(cls).get("is_replayable", cls.__module__.startswith("xpnlp."))


_CONSTANTS = (int, str, type(None), Replayable)


class Graphs:
    """Runs steps, by replaying a graph for each shape if `xp` is a GPU's.

    It serves one thread, and one chain of states: a replay overwrites the state that it was given.
    """

    def __init__(self, xp: Namespace) -> None:
        self.is_on = not is_host(xp)
        self._xp = xp
        self._graphs: dict[Hashable, _Graph] = {}
        self._states: dict[Hashable, Nested] = {}  # The arrays that graphs keep each state in.
        self._capturer: cuda.Capturer | None = None
        self._exceeded: Array | None = None

    def run(
        self, step: Step, state: Nested, *inputs: Nested, changes: Sequence[Array] = ()
    ) -> tuple[Nested, Nested]:
        """Return `step(state, *inputs)`. It may write to `changes`, and add rows to its state.

        The first call with some shapes is plain, and is then captured. The second is made both
        ways, and compared. If either goes wrong, a warning says so and all later calls are plain.
        """
        if not self.is_on:
            return step(state, *inputs)
        key = step, _signature(state), _signature(inputs)
        if graph := self._graphs.get(key):
            graph.load(state, inputs)
            if graph.is_trusted:
                return graph.replay()
            return self._compare(graph, lambda: step(state, *inputs), state, changes)
        outputs = step(state, *inputs)
        if len(self._graphs) < MAX_GRAPHS:
            try:
                graph = self._capture(step, state, inputs)
                self._graphs[key] = graph
            except Exception as error:  # The plain step worked, so the capture is at fault.
                self._give_up(f"a step could not be captured ({type(error).__name__}: {error})")
        return outputs

    def check_ids(self) -> None:
        """Raise InputError if a replay has met an id outside its table. This waits for the GPU."""
        if self._exceeded is not None and (count := self._exceeded.item()):
            raise InputError(f"a batch has ids outside 0 to {count - 1}")

    def clear(self) -> None:
        """Forget the graphs, and free their memory."""
        if self._capturer:
            cuda.wait()
        self._graphs, self._states, self._capturer = {}, {}, None

    def _capture(self, step: Step, state: Nested, inputs: Nested) -> "_Graph":
        xp, shapes = self._xp, _signature(state)
        if any(on_host(x) or not _is_array(x) for x in _variables(state)):
            raise TypeError("a state must consist of device arrays")
        if shapes not in self._states:
            if sum(x.nbytes for x in _variables([*self._states.values()])) > _MAX_STATE_BYTES:
                self.clear()
            self._states[shapes] = _mapped(lambda x: xp.empty(x.shape, dtype=x.dtype), state)
        if self._exceeded is None:
            self._exceeded = xp.zeros(1, dtype=xp.uint64)
        self._capturer = self._capturer or cuda.Capturer()
        with capturing(self._exceeded):
            graph = _Graph(self._capturer, step, self._states[shapes], inputs)
        if free_gpu_bytes() < 2 * self._capturer.bytes_held:
            raise MemoryError("the GPU has too little room left for a plain step")
        return graph

    def _compare(
        self,
        graph: "_Graph",
        plain_step: Callable[[], Any],
        state: Nested,
        changes: Sequence[Array],
    ) -> tuple[Nested, Nested]:
        """Take the step both ways from the same start, and keep the replay only if they agree."""
        before = [to_host(x) for x in changes]
        plain = plain_step()
        after = [to_host(x) for x in changes]
        passed_on = {id(x) for x in _variables(state)}
        expected = [None if id(x) in passed_on else to_host(x) for x in _variables(plain)]
        _restore(changes, before)
        replayed = graph.replay()
        graph.is_trusted = (
            _signature(plain) == _signature(replayed)
            and all(map(_agrees, _variables(replayed), expected))
            and all(map(_agrees, changes, after, before))
        )
        if graph.is_trusted:
            return replayed
        _restore(changes, after)
        self._give_up("a replayed step differed from the plain one")
        return plain

    def _give_up(self, reason: str) -> None:
        self.is_on = False
        self.clear()
        warnings.warn(f"{reason}; going on without CUDA graphs, which is slower", stacklevel=1)


NO_GRAPHS = Graphs(np)


class _Graph:
    """One captured step, with the arrays that it reads and writes."""

    def __init__(self, capturer: cuda.Capturer, step: Step, state: Nested, inputs: Nested) -> None:
        self.is_trusted = False
        self._state, self._upload = state, cuda.Upload([*map(_as_array, _variables(inputs))])
        arrays = iter(self._upload.arrays)

        def stand_in(x: Any) -> Any:
            return DeviceKeys(next(arrays)) if isinstance(x, np.random.Generator) else next(arrays)

        def work() -> None:
            self._result, self._next_state = step(state, *_mapped(stand_in, inputs))
            if _signature(self._next_state) == _signature(state):
                _assign(state, self._next_state)
                self._next_state = state

        self._graph = capturer.capture(work)

    def load(self, state: Nested, inputs: Nested) -> None:
        """Queue the copies of a step's arguments to where the graph reads them."""
        if state is not self._state:
            _assign(self._state, state)
        self._upload.send([*map(_as_array, _variables(inputs))])

    def replay(self) -> tuple[Nested, Nested]:
        """Queue the step. What lies in the pool is copied out, since any graph may overwrite it."""
        self._graph.launch()
        is_carried = self._next_state is self._state
        return copied(self._result), self._state if is_carried else copied(self._next_state)


def _is_array(x: Any) -> bool:
    return hasattr(x, "dtype")


def _as_array(x: Any) -> Array:
    if isinstance(x, np.random.Generator):
        return next_keys(x)
    if isinstance(x, float):
        return np.float32(x)
    if not _is_array(x) or x.dtype.kind not in "biuf":
        raise TypeError(f"a graph cannot take {x!r:.40} as an input")
    return x


def _signature(nested: Nested) -> Any:
    """All that a graph takes for granted about some values."""
    if isinstance(nested, tuple | list):
        return tuple(map(_signature, nested))
    if _is_array(nested):
        return nested.shape, nested.dtype
    if isinstance(nested, Replayable):
        return id(nested)
    return nested if isinstance(nested, _CONSTANTS) else type(nested)


def _variables(nested: Nested) -> Iterator[Any]:
    if isinstance(nested, tuple | list):
        for part in nested:
            yield from _variables(part)
    elif not isinstance(nested, _CONSTANTS):
        yield nested


def _mapped(function: Callable[[Any], Any], nested: Nested) -> Nested:
    """The same nest, with `function` of each variable."""
    if not isinstance(nested, tuple | list):
        return nested if isinstance(nested, _CONSTANTS) else function(nested)
    parts = [_mapped(function, part) for part in nested]
    return type(nested)(*parts) if hasattr(nested, "_fields") else type(nested)(parts)


def copied(nested: Nested) -> Nested:
    """Return the same nest, with a copy of each array."""
    return _mapped(lambda x: x.copy(), nested)


def _assign(targets: Nested, values: Nested) -> None:
    for target, x in zip(_variables(targets), _variables(values), strict=True):
        if x is not target:
            target[...] = x


def _restore(arrays: Sequence[Array], values: Sequence[HostArray]) -> None:
    for array, x in zip(arrays, values, strict=True):
        array.set(x)


def _agrees(found: Array, expected: HostArray | None, start: HostArray | int = 0) -> bool:
    """Whether `found` is off by little, for how far `expected` is from the start.

    Where the plain step gave nothing new, or has diverged, there is nothing to hold a replay to.
    """
    if expected is None or not np.isfinite(expected).all():
        return True
    error, change = (
        np.linalg.norm(np.subtract(x, expected, dtype=np.float32)) for x in (to_host(found), start)
    )
    return bool(error <= _TOLERANCE * change)
