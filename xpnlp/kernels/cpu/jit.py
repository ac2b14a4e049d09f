"""How every CPU kernel is compiled."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from inspect import isfunction
from pathlib import Path
from typing import Any, TypeAlias

import numba
from llvmlite.binding import ffi
from numba.core import serialize
from numba.core.compiler_lock import global_compiler_lock

from xpnlp.kernels.cpu.disk_cache import cache_on_disk, digest, fingerprint

# Any float32 matrix passes as this type. Kernels write through pointers.
MATRIX = numba.types.Array(numba.float32, 2, "A", readonly=True)

Call: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]
captured_calls: ContextVar[list[Call] | None] = ContextVar("captured_calls", default=None)


def launch(function: Callable[..., Any], *arguments: Any) -> None:
    """Call a function that works in place, or add it to the CPU graph that is being captured."""
    if (calls := captured_calls.get()) is None:
        function(*arguments)
    else:
        calls.append((function, arguments))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, to run without the GIL, and keep the result on disk."""
    dispatcher = _jit(function, nogil=True)
    cache_on_disk(dispatcher)
    return dispatcher


def typed_kernel(*parameters: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `kernel`, but compile for these types alone, and not again for each array layout.

    It returns nothing, and a graph can capture it.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        dispatcher: Any = kernel(function)

        @cache
        def compiled() -> Any:
            with global_compiler_lock:
                if not dispatcher.signatures:  # Another thread may have come first.
                    dispatcher.compile(parameters)
                dispatcher.disable_compile()
            return dispatcher

        def call(*arguments: Any) -> None:
            if captured_calls.get() is None:
                compiled()(*arguments)
            else:  # The plain step has shown that the types fit, so a replay skips that check.
                launch(compiled().get_overload(parameters), *arguments)

        return call

    return decorate


def inlined(function: Callable[..., Any]) -> Any:
    """Make a piece of a kernel that LLVM copies into its caller. Python cannot call it."""
    return _jit(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def subroutine(function: Callable[..., Any]) -> Any:
    """Make a piece that stays a function. It cannot allocate, and so counts no references."""
    return _jit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


def _jit(function: Callable[..., Any], **options: bool) -> Any:
    # A closure's variables become constants in its code. So they go into the name by which both
    # the cache and the linker find that code.
    if function.__closure__:
        constants = [_describe(cell.cell_contents) for cell in function.__closure__]
        function.__qualname__ += f"_{digest(constants)}"
    # The NumPy error model leaves out the test for zero before each division.
    return numba.njit(function, error_model="numpy", **options)


def _describe(constant: Any) -> object:
    """What stands for a constant in any process. A compiled function pickles with a random id."""
    if isfunction(function := getattr(constant, "py_func", None)):
        code = function.__code__
        return fingerprint(Path(code.co_filename)), function.__qualname__, code.co_firstlineno
    return serialize.dumps(constant)


def _hold_compiler() -> None:
    global_compiler_lock.acquire()
    ffi.lib._lock.__enter__()


def _release_compiler() -> None:
    ffi.lib._lock.__exit__()
    global_compiler_lock.release()


# A fork waits for any thread that is compiling, whose locks would stay taken in the child.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_compiler, after_in_parent=_release_compiler, after_in_child=_release_compiler
    )
