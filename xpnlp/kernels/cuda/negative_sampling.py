"""Launches negative_sampling.cu."""

from functools import cache
from itertools import chain
from typing import NamedTuple

from xpnlp.backend import Array, namespace_of
from xpnlp.kernels.arithmetic import ceil_div, round_up
from xpnlp.kernels.cuda.launcher import WARP, Kernel
from xpnlp.kernels.windows import SUMMED_STEPS, Lanes, Rate, StepShape, Windows, Wiring

_SECTOR_FLOATS = 8  # The GPU moves memory in sectors of 32 bytes.
MOST_SUMMED_ROWS = 8


class Capacity(NamedTuple):
    """What a GPU has room for."""

    lanes: int  # Windows that it trains at the same time.
    summed_rows: int  # In the shared memory of each.


def padded_width(vector_size: int) -> int:
    """Return the floats in a row that is padded to whole sectors."""
    return round_up(vector_size, _SECTOR_FLOATS)


def threads_per_window(shape: StepShape) -> int:
    """Return enough whole warps' threads for each to hold four floats of a row."""
    return round_up(shape.width // 4, WARP)


def _tile(shape: StepShape) -> int:
    """The targets in registers at once. A fixed number of them is cut into equal tiles."""
    most = 8 if threads_per_window(shape) <= 896 else 6  # Larger blocks have only 64 registers.
    if shape.depth or not shape.negative:
        return most
    return ceil_div(shape.noise_targets, ceil_div(shape.noise_targets, most))


@cache
def kernel_for(shape: StepShape) -> Kernel:
    """Return the training kernel, with a step's shape as its constants."""
    return Kernel(
        "negative_sampling.cu",
        "train_windows",
        SKIP_GRAM=int(shape.skip_gram),
        CBOW_MEAN=int(shape.cbow_mean),
        HAS_NGRAMS=int(shape.has_ngrams),
        HAS_TAGS=int(shape.most_tags > 0),
        HAS_PATHS=int(shape.depth > 0),
        COLUMNS=shape.width // 4,
        NEGATIVE=shape.negative,
        PART=shape.part if shape.skip_gram else 1,
        SUMMED_STEPS=SUMMED_STEPS,
        THREADS=threads_per_window(shape),
        TILE=_tile(shape),
    )


def capacity_for(shape: StepShape) -> Capacity:
    """Return the lanes that fit this GPU, and the summed rows that cost none of them."""
    kernel, threads = kernel_for(shape), threads_per_window(shape)
    sizes = (_bytes_of(rows, shape) for rows in range(MOST_SUMMED_ROWS + 1))
    without_sums, *with_sums = (kernel.resident_blocks(threads, size) for size in sizes)
    return Capacity(without_sums, with_sums.count(without_sums))


def _bytes_of(rows: int, shape: StepShape) -> int:
    return rows * shape.width * 4


def train_windows(
    w_in: Array,
    w_out: Array,
    windows: Windows,
    wiring: Wiring,
    shape: StepShape,
    lanes: Lanes,
    steps: range,
    rate: Rate,
) -> float:
    """Train both tables in place on some steps of every lane, and return the summed loss."""
    assert shape.moves_targets, "only a CPU infers"
    assert lanes.count * lanes.length >= len(windows.words), "a GPU's lanes all run side by side"
    xp = namespace_of(w_in)
    losses = xp.zeros(lanes.count, dtype=xp.float32)
    inputs, outputs = lanes.summed_rows
    kernel_for(shape).launch(
        (lanes.count,),
        threads_per_window(shape),
        w_in,
        w_out,
        *windows,
        *chain.from_iterable(wiring),
        lanes.input_limit,
        lanes.output_limit,
        losses,
        windows.words.shape[0],
        windows.negatives.shape[0],
        lanes.length,
        steps.start,
        steps.stop,
        *rate,
        inputs.start,
        len(inputs),
        outputs.start,
        len(outputs),
        shared_bytes=_bytes_of(len(inputs) + len(outputs), shape),
    )
    return float(losses.get().sum(dtype=float))
