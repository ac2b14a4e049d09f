"""The CPU's form of a graph: the kernel calls of a step, kept with their arrays.

Choosing, checking and allocating take Python far longer than a small kernel runs. A replay skips
all that. The names are those of `cuda/graphs.py`.
"""

from collections.abc import Callable, Sequence

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.kernels.cpu.jit import Call, captured_calls
from xpnlp.kernels.cpu.team import board


class Graph:
    """Calls to make again. Their arguments keep the step's memory alive."""

    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls

    def launch(self) -> None:
        """Make the calls."""
        board()  # Wakes the helpers.
        for function, arguments in self._calls:
            function(*arguments)


class Capturer:
    """Captures what goes through `typed_kernel` or `launch`. NumPy's own work passes it by."""

    def capture(self, work: Callable[[], None]) -> Graph:
        """Return a graph of the calls that `work` asks for. None of them is made yet."""
        calls: list[Call] = []
        token = captured_calls.set(calls)
        try:
            work()
        finally:
            captured_calls.reset(token)
        return Graph(calls)


class Upload:
    """The `arrays` from which a graph reads its inputs."""

    def __init__(self, like: Sequence[HostArray]) -> None:
        self.arrays = [np.array(x, order="C") for x in like]

    def send(self, arrays: Sequence[HostArray]) -> None:
        """Copy in the inputs of the next replay."""
        for target, x in zip(self.arrays, arrays, strict=True):
            target[...] = x
