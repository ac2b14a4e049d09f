"""Running a step as one graph, so that its kernels do not wait for Python to issue them.

A GPU replays every step. The CPU replays only decoding steps of a few rows.

A step is a function of (state, *inputs) that returns (result, next state). All four are nests. The
state and the result hold the backend's arrays. The inputs' variables reach each replay afresh,
while their shapes and constants select the graph.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from xpnlp.backend import Array, HostArray, Namespace, free_gpu_bytes, is_host, on_host, to_host
from xpnlp.errors import InputError
from xpnlp.kernels.cpu import graphs as cpu
from xpnlp.kernels.cuda import graphs as cuda
from xpnlp.ops import nests
from xpnlp.ops.capture import DeviceKeys, capturing, next_keys
from xpnlp.ops.context import empty
from xpnlp.ops.nests import Nested

Step: TypeAlias = Callable[..., tuple[Nested, Nested]]

MAX_GRAPHS = 128  # Steps of any further shapes run plainly.
_MAX_STATE_BYTES = 1 << 30  # Past this, the graphs of earlier states make way.
_MAX_KEPT_BYTES = 1 << 28  # Of the states that outlast a call, and of any on the CPU.
_MAX_CPU_ROWS = 32  # With more, Python is a small part of a step, and shapes seldom repeat.
_CPU_PLAIN_RUNS = 3  # Of a shape, before the CPU captures it.
_TOLERANCE = 2e-3  # Of a change's norm. Atomic sums have no order, and TF32 magnifies that.


class Graphs:
    """Runs steps, by replaying a graph for each shape if `xp` is a GPU's.

    It serves one thread, and one chain of states: a replay overwrites the state that it was given.
    """

    def __init__(self, xp: Namespace, decodes_on_cpu: bool = False) -> None:
        self.is_on = not is_host(xp)
        self._xp, self._backend = xp, cpu if is_host(xp) else cuda
        self._graphs: dict[Hashable, _Graph] = {}
        self._states: dict[Hashable, Nested] = {}  # The arrays that graphs keep each state in.
        self._state_bytes = 0
        self._latest: tuple[Nested, Hashable] = None, None  # A state of those, and its signature.
        self._capturer: Any = None
        self._exceeded: Array | None = None
        self._decoding = self
        if decodes_on_cpu and is_host(xp):
            self._decoding = _CpuGraphs(xp)

    @property
    def is_full(self) -> bool:
        """Whether these graphs are too many or too large to be kept for a later call."""
        graphs = self._decoding
        return len(graphs._graphs) >= MAX_GRAPHS or graphs._state_bytes > _MAX_KEPT_BYTES

    def for_decoding(self, rows: int) -> "Graphs":
        """Return the graphs for a step of so many rows that leaves no work to NumPy itself.

        On the CPU, its result lasts only until the next step of the same shapes.
        """
        return self._decoding if rows <= _MAX_CPU_ROWS else self

    def table_size(self, size: int, planned: int = 0) -> int:
        """Return the room for a table whose unused part costs no time. A replay needs few sizes."""
        return 1 << (max(size, planned) - 1).bit_length() if self.is_on else size

    def run(
        self, step: Step, state: Nested, *inputs: Nested, changes: Sequence[Array] = ()
    ) -> tuple[Nested, Nested]:
        """Return `step(state, *inputs)`. It may write to `changes`, and add rows to its state.

        The first call with some shapes is plain, and is then captured. The second is made both
        ways, and compared. If either goes wrong, a warning says so and all later calls are plain.
        """
        if not self.is_on:
            return step(state, *inputs)
        variables: list[Any] = []
        shapes = self._latest[1] if state is self._latest[0] else nests.signature(state)
        key = step, shapes, nests.signature(inputs, variables)
        if graph := self._graphs.get(key):
            graph.load(state, variables)
            self._latest = self._states[shapes], shapes
            if graph.is_trusted:
                return graph.replay()
            return self._compare(graph, lambda: step(state, *inputs), state, changes)
        outputs = step(state, *inputs)
        if self._is_worth_capturing(key, state):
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
        if self._capturer and self._backend is cuda:
            cuda.wait()
        self._graphs, self._states, self._capturer = {}, {}, None
        self._state_bytes, self._latest = 0, (None, None)

    def _is_worth_capturing(self, key: Hashable, state: Nested) -> bool:
        return len(self._graphs) < MAX_GRAPHS

    def _capture(self, step: Step, state: Nested, inputs: Nested) -> "_Graph":
        xp, shapes = self._xp, nests.signature(state)
        if not all(nests.is_array(x) and on_host(x) == is_host(xp) for x in nests.variables(state)):
            raise TypeError("a state must consist of device arrays")
        if shapes not in self._states:
            if self._state_bytes > _MAX_STATE_BYTES:
                self.clear()
            self._state_bytes += nests.size_of(state)
        if self._exceeded is None:
            self._exceeded = xp.zeros(1, dtype=xp.uint64)
        self._capturer = self._capturer or self._backend.Capturer()
        with capturing(self._exceeded):
            if shapes not in self._states:
                self._states[shapes] = nests.mapped(lambda x: empty(x.shape, x), state)
            graph = _Graph(self._backend.Upload, self._capturer, step, self._states[shapes], inputs)
        if self._backend is cuda and free_gpu_bytes() < 2 * self._capturer.bytes_held:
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
        passed_on = {id(x) for x in nests.variables(state)}
        expected = [None if id(x) in passed_on else to_host(x) for x in nests.variables(plain)]
        _restore(changes, before)
        replayed = graph.replay()
        graph.is_trusted = (
            nests.signature(plain) == nests.signature(replayed)
            and all(map(_agrees, nests.variables(replayed), expected))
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
        warnings.warn(f"{reason}; going on without graphs, which is slower", stacklevel=1)


class _CpuGraphs(Graphs):
    """Graphs that are on, though the CPU runs them."""

    def __init__(self, xp: Namespace) -> None:
        super().__init__(xp)
        self.is_on = True
        self._plain_runs: Counter[Hashable] = Counter()

    def _is_worth_capturing(self, key: Hashable, state: Nested) -> bool:
        """A graph costs a step to check and a copy of the state, which some would never repay."""
        self._plain_runs[key] += 1
        if self._plain_runs[key] < _CPU_PLAIN_RUNS or nests.size_of(state) > _MAX_KEPT_BYTES:
            return False
        return super()._is_worth_capturing(key, state)


NO_GRAPHS = Graphs(np)


class _Graph:
    """One captured step, with the arrays that it reads and writes."""

    def __init__(
        self, upload: Any, capturer: Any, step: Step, state: Nested, inputs: Nested
    ) -> None:
        self.is_trusted = False
        self._state, self._upload = state, upload([*map(_as_array, nests.variables(inputs))])
        arrays = iter(self._upload.arrays)

        def stand_in(x: Any) -> Any:
            return DeviceKeys(next(arrays)) if isinstance(x, np.random.Generator) else next(arrays)

        def work() -> None:
            self._result, self._next_state = step(state, *nests.mapped(stand_in, inputs))
            if nests.signature(self._next_state) == nests.signature(state):
                nests.assign(state, self._next_state)
                self._next_state = state

        self._graph = capturer.capture(work)

    def load(self, state: Nested, variables: list[Any]) -> None:
        """Queue the copies of a state and the inputs' variables to where the graph reads them."""
        if state is not self._state:
            nests.assign(self._state, state)
        self._upload.send([*map(_as_array, variables)])

    def replay(self) -> tuple[Nested, Nested]:
        """Queue the step. What lies in a GPU's pool is copied, since any graph may overwrite it."""
        self._graph.launch()
        result = self._result if isinstance(self._graph, cpu.Graph) else nests.copied(self._result)
        is_carried = self._next_state is self._state
        return result, self._state if is_carried else nests.copied(self._next_state)


def _as_array(x: Any) -> Array:
    if isinstance(x, float):
        return np.float32(x)
    if nests.is_array(x) and x.dtype.kind in "biuf":
        return x
    if isinstance(x, np.random.Generator):
        return next_keys(x)
    raise TypeError(f"a graph cannot take {x!r:.40} as an input")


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
