"""A checksum that takes all threads one pass over memory, to notice that weights have changed."""

import numpy as np
from numba import types

from xpnlp.backend import HostArray
from xpnlp.kernels.arithmetic import ceil_div
from xpnlp.kernels.cpu.jit import subroutine, typed_kernel
from xpnlp.kernels.cpu.team import board, in_parallel

_PART_SIZE = 1 << 14
# With random keys, two different parts have the same sum once in 2^32 (Black et al., 1999: NH).
_KEYS = np.random.default_rng(0).bit_generator.random_raw(_PART_SIZE)
_WORDS = types.Array(types.uint64, 1, "C", readonly=True)
_HALF, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)


def checksum(vector: HostArray) -> bytes:
    """Return a sum for each part of a contiguous vector, whose size is a multiple of 8 bytes."""
    words = vector.view(np.uint64)
    sums = np.empty(ceil_div(len(words), _PART_SIZE), dtype=np.uint64)
    _sum_parts(board(), words, _KEYS, sums)
    return sums.tobytes()


@subroutine
def _sum_part(task: int, words: HostArray, keys: HostArray, sums: HostArray) -> None:
    part, total = words[task * _PART_SIZE : (task + 1) * _PART_SIZE], np.uint64(0)
    for i in range(len(part)):
        keyed = part[i] + keys[i]
        total += (keyed & _LOW) * (keyed >> _HALF)
    sums[task] = total


@typed_kernel(types.int64[::1], _WORDS, _WORDS, types.uint64[::1])
def _sum_parts(board: HostArray, words: HostArray, keys: HostArray, sums: HostArray) -> None:
    in_parallel(board, len(sums), _sum_part, (words, keys, sums))
