"""How each backend takes word2vec's work.

A CPU gives short stretches of text to many threads, each of which trains one window at a time.
A GPU takes long ones, one after another, in thousands of lanes.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from xpnlp.backend import Array, free_gpu_bytes, get_namespace
from xpnlp.kernels.arithmetic import round_up
from xpnlp.kernels.cpu import rows
from xpnlp.kernels.cpu.simd import LANES
from xpnlp.kernels.cuda import negative_sampling as cuda
from xpnlp.kernels.cuda.stretches import StretchUploads
from xpnlp.kernels.windows import (
    NOISE_STRIDE,
    Lanes,
    StepShape,
    Windows,
    Wiring,
)
from xpnlp.ops.lanes import StretchLoad, plan_lanes

CPU_STRETCH, GPU_STRETCH = 1 << 16, 1 << 25  # Tokens.
_DRAWING_BYTES = 32  # Of GPU memory for each token while windows are drawn, besides the negatives.

# Gets the numbers of a stretch and of any that follows it, and returns the first one's ids.
Fetcher: TypeAlias = Callable[[int, int | None], Array]


class ThreadScheduler:
    """The CPU's way."""

    backend = "numpy"
    work_per_call = 1 << 29  # Multiply-adds: tens of milliseconds, so Ctrl-C is prompt.
    round_tokens = 1 << 17  # The fewest for each thread between two merges of ranks.
    merged_floats = 1 << 17  # At once, so that they stay in the cache.

    def __init__(self, workers: int, least_stretch: int) -> None:
        self.xp, self.threads, self._least_stretch = get_namespace("numpy"), workers, least_stretch

    def row_width(self, size: int) -> int:
        """Return the floats that a vector takes in a table, with its padding."""
        return round_up(size, LANES)

    def table(self, count: int, size: int) -> Array:
        """Return room for so many vectors. The padding is zero and stays zero."""
        return rows.aligned_zeros(count, self.row_width(size))

    def stretch_size(self, tokens: int, table_bytes: int, negative: int) -> int:
        """Return how many tokens to train at a time. Each thread gets several stretches."""
        size = max(self._least_stretch, min(CPU_STRETCH, tokens // (8 * self.threads)))
        return min(size, GPU_STRETCH)

    def fetcher(self, ids: Any, spans: Sequence[slice], table_bytes: int) -> Fetcher:
        """Return the function that brings each of some spans of a corpus's ids to the backend."""
        return lambda stretch, _: ids[spans[stretch]]

    def lanes(self, windows: Windows, wiring: Wiring, shape: StepShape, load: StretchLoad) -> Lanes:
        """Return the lanes of a stretch."""
        has_one_input = not shape.skip_gram or shape.part == 1
        if has_one_input and not (shape.has_ngrams or shape.depth):
            # Two windows that share negatives fill the sigmoid, and hide each other's waits.
            return Lanes(2, NOISE_STRIDE, load.input_limit)
        return Lanes(1, len(windows.words), load.input_limit)


class LaneScheduler:
    """The GPU's way. Its methods mean what those of `ThreadScheduler` do."""

    backend = "cupy"
    work_per_call = 1 << 36
    round_tokens = 1 << 24
    merged_floats = 1 << 26
    threads = 1

    def __init__(self) -> None:
        self.xp, self._free_bytes = get_namespace("cupy"), free_gpu_bytes()

    def row_width(self, size: int) -> int:
        """Return the floats that a vector takes in a table."""
        return cuda.padded_width(size)

    def table(self, count: int, size: int) -> Array:
        """Return room for so many vectors on the device."""
        return self.xp.zeros((count, self.row_width(size)), dtype=np.float32)

    def stretch_size(self, tokens: int, table_bytes: int, negative: int) -> int:
        """Return as many tokens as there is room to draw windows for."""
        fitting = self._room(table_bytes) // (_DRAWING_BYTES + 4 * negative)
        return min(max(CPU_STRETCH, fitting), GPU_STRETCH)

    def fetcher(self, ids: Any, spans: Sequence[slice], table_bytes: int) -> Fetcher:
        """Return one that uploads a stretch ahead. The ids stay on the device if they all fit."""
        tokens = sum(span.stop - span.start for span in spans)
        return StretchUploads(ids, spans, keeps=4 * tokens < self._room(table_bytes)).fetch

    def lanes(self, windows: Windows, wiring: Wiring, shape: StepShape, load: StretchLoad) -> Lanes:
        """Return as many lanes as the device runs at once, with safe rates for their rows."""
        return plan_lanes(self.xp, windows, wiring, shape, load, cuda.capacity_for(shape))

    def _room(self, table_bytes: int) -> int:
        return max(self._free_bytes - table_bytes, 0) // 4


Scheduler: TypeAlias = ThreadScheduler | LaneScheduler


def scheduler_for(backend: str, workers: int, least_stretch: int) -> Scheduler:
    """Return a backend's scheduler."""
    return LaneScheduler() if backend == "cupy" else ThreadScheduler(workers, least_stretch)
