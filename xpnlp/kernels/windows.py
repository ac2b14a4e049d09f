"""The records that the `xp`, Numba and CUDA forms of word2vec's training have in common."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from xpnlp.backend import Array, Namespace

SENTENCE_END = 0  # The id that follows each sentence of an encoded corpus.

# Fetching the rows of fresh negatives is most of a CPU's work on a window. So a set of negatives
# serves NOISE_REUSE windows while its rows are in cache. They are NOISE_STRIDE apart, so that they
# have no contexts in common.
NOISE_REUSE = 8
NOISE_STRIDE = 32
NOISE_RUN = 4  # In inference no target moves, so a set can serve so many windows in a row.
FIRST_NOISE_COUNTER = 1 << 32  # Of the random numbers. Those before it belong to the tokens.

SUMMED_STEPS = 32  # A GPU's lane writes a summed row once in so many steps.


class WindowSampler(NamedTuple):
    """The tables and settings that turn a corpus's ids into windows."""

    rows: Array  # (ids,) int32: the vocabulary row of each id.
    keep_below: Array  # (ids,) int64: an id stays if 32 random bits are below this.
    noise_below: Array  # (rows,) int64: a drawn row stands if 32 random bits are below this,
    noise_alias: Array  # (rows,) int32: and else gives way to this one.
    min_radius: int
    max_radius: int
    negative: int
    # If given, each sentence's first counter of random numbers, int64. Its windows also start
    # again from the first set of negatives, so that no sentence's draws depend on the others.
    first_counters: Array | None = None


class Windows(NamedTuple):
    """Window i has the centre words[i], and the rest of words[first[i] : stop[i]] as contexts."""

    words: Array  # (windows,) int32
    first: Array  # (windows,) int32
    stop: Array  # (windows,) int32
    noise_set: Array  # (windows,) int32: the window's row of `negatives`.
    negatives: Array  # (sets, negative) int32
    sentence: Array  # (windows,) int32: how many sentences of the stretch come before its own.


class RowLists(NamedTuple):
    """List k is rows[starts[k] : starts[k + 1]]."""

    starts: Array  # (lists + 1,) int64
    rows: Array  # int32


NO_LISTS = RowLists(np.zeros(1, np.int64), np.zeros(0, np.int32))


class Wiring(NamedTuple):
    """The rows that a window has besides its words' own. A model leaves empty what it lacks."""

    # For each word, input rows. It stands for the mean of those and its own.
    ngrams: RowLists = NO_LISTS
    # For each sentence, input rows that join the contexts of all its windows.
    tags: RowLists = NO_LISTS
    # For each word, the targets of its Huffman path from the leaf up, as 2 * output row + label.
    paths: RowLists = NO_LISTS

    def on(self, xp: Namespace) -> "Wiring":
        """Return these lists as a backend's arrays."""
        return Wiring(*(RowLists(*map(xp.asarray, lists)) for lists in self))

    def from_sentence(self, first: int) -> "Wiring":
        """Return the wiring of a stretch that starts with that sentence of the text."""
        return self._replace(tags=self.tags._replace(starts=self.tags.starts[first:]))


class StepShape(NamedTuple):
    """What a kernel is compiled for."""

    skip_gram: bool
    cbow_mean: bool
    width: int  # Floats in a row of the tables, padding included.
    negative: int
    part: int  # The most contexts that skip-gram trains at once against one set of negatives.
    has_ngrams: bool = False
    most_tags: int = 0  # Of one sentence.
    depth: int = 0  # Of the longest Huffman path.
    moves_targets: bool = True

    @property
    def noise_targets(self) -> int:
        """The targets of negative sampling: the centre word and the negatives, if there are any."""
        return 1 + self.negative if self.negative else 0


class Lanes(NamedTuple):
    """The windows, cut into runs of `length`, of which `count` in a row are trained side by side.

    A step takes the next window of each of those runs. They all read, and then all write.
    """

    count: int  # type: ignore[assignment]
    length: int
    # A row's learning rate is held to its limit, so a limit of 0 freezes it.
    input_limit: Array  # (rows,) float32
    output_limit: Array | None = None  # Likewise. None on a CPU, where few windows are in flight.
    # Input rows and output rows whose changes each lane sums, and adds only after every
    # SUMMED_STEPS steps and after a call's last. A CPU has none.
    summed_rows: tuple[range, range] = range(0), range(0)

    def steps_for(self, windows: int) -> int:
        """Return how many steps it takes to train so many windows."""
        whole, rest = divmod(windows, self.count * self.length)
        return whole * self.length + min(rest, self.length)


class HotRows(NamedTuple):
    """Rows of a table that CPU threads would fight over. A call trains a copy of them, and then
    adds its moves to the table, as `weigh` returns them."""

    rows: range = range(0)
    weigh: Callable[[Array], Array] = np.positive


NO_HOT_ROWS: tuple[HotRows, ...] = HotRows(), HotRows()  # Of the inputs, and of the outputs.


class Rate(NamedTuple):
    """The learning rate at step s is start + s * slope."""

    start: float
    slope: float


@register_jitable
def first_window_of(step: int, count: int, length: int) -> int:
    """Return the window that the first of some lanes takes at a step."""
    return step // length * count * length + step % length


@register_jitable
def noise_set_of(window: Array) -> Array:
    """Return a window's set. The slots get fresh ones in turn, which spreads cache misses."""
    slot = window % NOISE_STRIDE
    return (window // NOISE_STRIDE + slot % NOISE_REUSE) // NOISE_REUSE * NOISE_STRIDE + slot


@register_jitable
def noise_set_count(windows: int) -> int:
    """Return how many sets of negatives so many windows need."""
    return (windows // (NOISE_STRIDE * NOISE_REUSE) + 2) * NOISE_STRIDE
