"""How every CPU kernel is compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import event

# The NumPy error model leaves out the test for zero before each division.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy")

# A piece of a kernel: LLVM copies it into its caller, and Python never calls it.
inlined = numba.njit(
    error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


@contextmanager
def when_compiling(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` as Numba starts on a function that its cache does not hold."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            announce()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
