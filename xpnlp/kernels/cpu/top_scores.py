"""The best few classes of each row on the CPU. `ops.top_scores` defines it."""

import math
from typing import Any

import numpy as np
from numba import types

from xpnlp.backend import HostArray
from xpnlp.kernels.arithmetic import ceil_div
from xpnlp.kernels.cpu.jit import MATRIX, subroutine, typed_kernel
from xpnlp.kernels.cpu.logistic import LOWEST, exp_of_minus
from xpnlp.kernels.cpu.memory import advance, first_element
from xpnlp.kernels.cpu.simd import LANES, lane_max, lane_sum, load_first, where_less, zeros
from xpnlp.kernels.cpu.team import board, in_parallel

_TASK_SIZE = 1 << 14
_STRETCH = 4 * LANES


def top_scores(scores: HostArray, count: int) -> tuple[HostArray, HostArray]:
    """Return each row's best log-probabilities and their classes, each (rows, count)."""
    best = np.full((len(scores), count), -np.inf, dtype=np.float32)
    ids = np.zeros(best.shape, dtype=np.int32)
    _all_rows(board(), scores, best, ids)
    return best, ids


@subroutine
def _some_rows(task: int, scores: HostArray, best: Any, ids: Any, height: int) -> None:
    (rows, classes), last = scores.shape, best.shape[1] - 1
    for row in range(task * height, min((task + 1) * height, rows)):
        x = advance(first_element(scores), row * classes)
        for start in range(0, classes, _STRETCH):
            highs = zeros(LANES) + LOWEST
            for j in range(start, start + _STRETCH, LANES):
                values = load_first(x, j, classes - j, LOWEST)
                highs = where_less(highs, values, values, highs)
            if lane_max(highs) <= best[row, last]:  # As nearly every stretch is.
                continue
            for j in range(start, min(start + _STRETCH, classes)):
                if x[j] > best[row, last]:
                    place = last
                    while place and best[row, place - 1] < x[j]:
                        best[row, place] = best[row, place - 1]
                        ids[row, place] = ids[row, place - 1]
                        place -= 1
                    best[row, place], ids[row, place] = x[j], j
        highest, masses = best[row, 0], zeros(LANES)
        for j in range(0, classes, LANES):
            masses += exp_of_minus(highest - load_first(x, j, classes - j, LOWEST))
        log_mass = math.log(lane_sum(masses))
        for place in range(last + 1):
            best[row, place] = best[row, place] - highest - log_mass


@typed_kernel(types.int64[::1], MATRIX, types.float32[:, ::1], types.int32[:, ::1])
def _all_rows(board: HostArray, scores: HostArray, best: HostArray, ids: HostArray) -> None:
    height = ceil_div(_TASK_SIZE, scores.shape[1])
    in_parallel(board, ceil_div(len(scores), height), _some_rows, (scores, best, ids, height))
