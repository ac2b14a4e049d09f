"""How a GPU trains thousands of windows at once without diverging.

The windows in flight all read a frequent word's row before any of them has written it, and then
all add to it. Their sum overshoots. Three things prevent that:

- Each lane walks its own run of the text, so one topic's words are not all in flight together.
- A short text gets few lanes, so that it is still trained in many steps.
- A row's learning rate is limited by the number of updates expected to meet on it. Each row of
  a bag takes the whole gradient, so an n-gram counts the uses of all its words. Likewise a Huffman
  node counts those of all the words under it, and a tag all the windows of its documents.

Atomic adds to one row wait for one another. So each lane sums its changes to the few busiest rows,
and writes them less often. Those changes are in flight for longer, and their limit is that much
lower.
"""

from typing import NamedTuple

import numpy as np

from xpnlp.backend import Array, HostArray, Namespace, on_host, to_host
from xpnlp.kernels.arithmetic import ceil_div
from xpnlp.kernels.cuda import lanes as cuda
from xpnlp.kernels.cuda.negative_sampling import Capacity
from xpnlp.kernels.windows import SUMMED_STEPS, Lanes, RowLists, StepShape, Windows, Wiring
from xpnlp.ops.row_lists import add_to_lists, nodes_of, sizes_of

MIN_STEPS = 2048

# The most that the learning rates of the updates in flight on one row may add up to.
RATE_BUDGET = 1.6
_DAMPED_PAIRS = 64  # So many (input, target) pairs fill that, at the default rate of 0.025.
_LEAST_WRITES = 1.5  # That one write of a sum must stand for.


class StretchLoad(NamedTuple):
    """What the lanes of a stretch depend on, besides its windows."""

    noise: Array  # Each word's chance as a negative.
    contexts: float  # The mean number of context words in a window,
    members: float  # and of those and tags.
    input_limit: Array  # The highest rate of each input row, whatever is in flight. 0 freezes it.
    output_rows: int


def windows_in_flight(windows: int, capacity: int) -> int:
    """The lanes for a stretch of text, on a device that can run `capacity` windows at once."""
    return max(1, min(capacity, windows // MIN_STEPS))


def contexts_at_once(alpha: float, negative: int, likeliest_noise: float) -> int:
    """The same budget within one window, whose contexts all push on the rows that they share."""
    return max(1, int(min(1e9, RATE_BUDGET / (alpha * (1 + negative * likeliest_noise)))))


def count_members(windows: Windows, tags: RowLists) -> list[int]:
    """Return the context words, those and the tags, and the windows that have any of either."""
    if not on_host(windows.words):
        return cuda.count_members(windows, tags)
    members = windows.stop - windows.first - 1
    contexts = total = int(members.sum())
    if len(tags.rows):
        members = members + sizes_of(tags, windows.sentence)
        total = int(members.sum())
    return [contexts, total, int(np.count_nonzero(members))]


def plan_lanes(
    xp: Namespace,
    windows: Windows,
    wiring: Wiring,
    shape: StepShape,
    load: StretchLoad,
    capacity: Capacity,
) -> Lanes:
    """Return the lanes of a stretch, with their rate limits and their summed rows."""
    size = windows.words.shape[0]
    length = ceil_div(size, windows_in_flight(size, capacity.lanes))
    count = ceil_div(size, length)
    others = (count - 1) / size  # The share of the stretch that is in flight beside any window.
    if shape.skip_gram:  # Only one part of a window is in flight.
        others *= min(1, shape.part / load.members)
    pairs = _pairs_per_use(shape, load.members, others)
    uses = _count_uses(xp, windows, wiring, shape, load)
    summed_rows = _rows_to_sum(uses, pairs, shape, size, capacity.summed_rows)
    # On a summed row, each lane has up to SUMMED_STEPS whole windows in flight.
    delay = count * min(SUMMED_STEPS, length) / size / others if others else 1.0
    limits = _rate_limits(xp, uses, load.input_limit, pairs, summed_rows, delay)
    return Lanes(count, length, *limits, summed_rows)


def _pairs_per_use(shape: StepShape, members: float, others: float) -> tuple[float, float]:
    """The pairs in flight on an input row and on an output row, for each use of it in a stretch."""
    inputs = members if shape.skip_gram or not shape.cbow_mean else 1  # Each counts in full.
    return others * (shape.noise_targets + shape.depth), others * inputs


def _count_uses(
    xp: Namespace, windows: Windows, wiring: Wiring, shape: StepShape, load: StretchLoad
) -> tuple[Array, Array]:
    """How often the stretch is expected to use each input row and each output row."""
    # This stretch's own counts, since a word that is rare in the corpus may be frequent here.
    as_input = xp.zeros(load.input_limit.shape[0], dtype=xp.float32)
    as_target = xp.zeros(load.output_rows, dtype=xp.float32)
    if not on_host(as_input):
        drawn = load.noise, load.contexts, shape.negative
        cuda.count_uses(as_input, as_target, windows, wiring, *drawn)
        return as_input, as_target

    words, sentences = count_each(xp, windows.words), count_each(xp, windows.sentence)
    add_uses(xp, as_input, as_target, wiring, shape, words * load.contexts, words, sentences)
    if shape.negative:
        as_target[: load.noise.shape[0]] += load.noise * (len(windows.words) * shape.negative)
    return as_input, as_target


def _rows_to_sum(
    uses: tuple[Array, Array], pairs: tuple[float, float], shape: StepShape, size: int, room: int
) -> tuple[range, range]:
    """The busiest rows at an end of each table: words go by count, and a tree's root is last."""
    as_input, as_target = uses
    last = len(as_target)
    inputs = to_host(as_input[:room])
    if shape.depth:
        outputs = to_host(as_target[max(last - room, 0) :])[::-1]
    else:
        outputs = to_host(as_target[:room])

    def worth_summing(end: HostArray, pairs_per_use: float) -> HostArray:
        least = np.minimum.accumulate(end)  # A row is summed only with those before it.
        is_damped = least * pairs_per_use > _DAMPED_PAIRS
        return least[is_damped & (least / size * SUMMED_STEPS > _LEAST_WRITES)]

    inputs, outputs = map(worth_summing, (inputs, outputs), pairs)
    busiest = np.argsort(-np.concatenate([inputs, outputs]), kind="stable")[:room]
    input_count = int(np.count_nonzero(busiest < len(inputs)))
    output_count = len(busiest) - input_count
    first_output = last - output_count if shape.depth else 0
    return range(input_count), range(first_output, first_output + output_count)


def _rate_limits(
    xp: Namespace,
    uses: tuple[Array, Array],
    input_limit: Array,
    pairs: tuple[float, float],
    summed_rows: tuple[range, range],
    delay: float,
) -> tuple[Array, Array]:
    """The highest learning rate of each input row and of each output row. `uses` is spent."""
    if not on_host(input_limit):
        cuda.limit_rates(*uses, input_limit, pairs, summed_rows, delay, RATE_BUDGET)
        return uses

    for table, rows in zip(uses, summed_rows, strict=True):
        table[rows.start : rows.stop] *= delay
    (as_input, as_target), (input_pairs, target_pairs) = uses, pairs
    input_limit = xp.minimum(RATE_BUDGET / (as_input * input_pairs + 1e-9), input_limit)
    return input_limit, RATE_BUDGET / (as_target * target_pairs + 1e-9)


def count_each(xp: Namespace, values: Array) -> Array:
    """Return how often each number up to the highest occurs, as float32."""
    # CuPy's bincount would take a histogram of the whole vocabulary for each block.
    counts = xp.zeros(int(xp.max(values)) + 1, dtype=xp.int32)
    xp.add.at(counts, values, np.int32(1))  # NumPy is 30 times slower with another type.
    return xp.astype(counts, xp.float32)


def add_uses(
    xp: Namespace,
    as_input: Array,
    as_target: Array,
    wiring: Wiring,
    shape: StepShape,
    contexts: Array,
    centres: Array,
    sentences: Array,
) -> None:
    """Pass amounts for words as contexts, words as centres and sentences on to all their rows."""
    as_input[: contexts.shape[0]] += contexts
    add_to_lists(xp, as_input, wiring.ngrams, contexts)
    add_to_lists(xp, as_input, wiring.tags, sentences)
    if shape.negative:
        as_target[: centres.shape[0]] += centres
    add_to_lists(xp, as_target, nodes_of(wiring.paths), centres)
