"""How the kernels run: on how many threads, at what precision, and in which memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from xpnlp.backend import Array, namespace_of, on_host
from xpnlp.checks import check_choice
from xpnlp.kernels.cpu import buffers
from xpnlp.kernels.cpu.team import team_of
from xpnlp.kernels.cpu.tiles import HAS_FAST_BFLOAT16
from xpnlp.ops.capture import is_capturing
from xpnlp.runtime.threads import checked_workers

PRECISIONS = ("float32", "bfloat16")
FLOAT32 = np.dtype(np.float32)

_may_round: ContextVar[bool] = ContextVar("may_round", default=False)


@contextmanager
def computing(workers: int | None = None, precision: str = "float32") -> Iterator[None]:
    """Inside, kernels use `workers` threads, and the memory of dead results is used again.

    With "bfloat16", a matrix product may round its operands to 8 significant bits. It does so on
    processors where that is faster, and a GPU with TF32 keeps 11. All else stays float32.
    """
    check_choice("precision", precision, PRECISIONS)
    token = _may_round.set(precision == "bfloat16")
    try:
        with team_of(checked_workers(workers)), buffers.reusing_memory():
            yield
    finally:
        _may_round.reset(token)


def in_bfloat16() -> bool:
    """Whether the CPU's products round their operands to bfloat16."""
    return HAS_FAST_BFLOAT16 and _may_round.get()


def in_tf32() -> bool:
    """Whether a GPU's products may round their operands to TF32, for its tensor cores."""
    return _may_round.get()


def suit_kernels(*arrays: Array) -> bool:
    """Whether all are contiguous float32, and not empty."""
    return all(x.dtype == FLOAT32 and x.flags.c_contiguous and x.size for x in arrays)


def empty(shape: tuple[int, ...], like: Array) -> Array:
    """Return an unset array with the backend and dtype of `like`."""
    if not on_host(like):
        return namespace_of(like).empty(shape, dtype=like.dtype)
    array = buffers.empty(shape, like.dtype)
    if is_capturing():  # Work that a graph misses must not pass its check on leftover values.
        array.fill(np.nan)
    return array


def zeros_like(matrix: Array) -> Array:
    """Return zeros in the shape of `matrix`, transposed in memory if it is."""
    if matrix.strides[0] < matrix.strides[-1]:
        return zeros(matrix.shape[::-1], matrix).T
    return zeros(matrix.shape, matrix)


def zeros(shape: tuple[int, ...], like: Array) -> Array:
    """Return zeros with the backend and dtype of `like`."""
    array = empty(shape, like)
    array.fill(0)
    return array


def untouched_zeros(count: int, like: Array) -> Array:
    """Return a vector of zeros. On the host, it takes no memory until it is written."""
    if on_host(like):
        return buffers.untouched_zeros(count, like.dtype)
    return zeros((count,), like)


def own_copy(array: Array) -> Array:
    """Return a writable copy. An unpickled array may be a read-only map of a shared file."""
    return np.array(array) if on_host(array) else array.copy()


def copy_into(target: Array, values: Array) -> None:
    """target[...] = values, which may be on the host wherever `target` is."""
    target[...] = namespace_of(target).asarray(values)
