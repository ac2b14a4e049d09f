"""Launches lanes.cu."""

from functools import cache
from typing import Any

from xpnlp.backend import Array, namespace_of
from xpnlp.kernels.arithmetic import ceil_div
from xpnlp.kernels.cuda.launcher import Kernel
from xpnlp.kernels.windows import RowLists, Windows, Wiring

_THREADS = 256
_SUMMING_THREADS = 1 << 17


@cache
def kernel_for(name: str) -> Kernel:
    """Return one of the file's kernels. They are all compiled together."""
    return Kernel("lanes.cu", name, THREADS=_THREADS)


def count_members(windows: Windows, tags: RowLists) -> list[int]:
    """Return the context words, those and the tags, and the windows that have any of either."""
    xp, size = namespace_of(windows.words), len(windows.words)
    totals = xp.zeros(3, dtype=xp.uint64)
    bounds = windows.first, windows.stop, windows.sentence, size
    threads = min(size, _SUMMING_THREADS)
    _launch("count_members", threads, *bounds, tags.starts, _count(tags), totals)
    return totals.get().tolist()


def count_uses(
    as_input: Array,
    as_target: Array,
    windows: Windows,
    wiring: Wiring,
    noise: Array,
    contexts: float,
    negative: int,
) -> None:
    """Add how often the windows are expected to use each input row and each output row."""
    xp, size = namespace_of(noise), len(windows.words)
    words, sentences = len(noise), _count(wiring.tags)
    word_counts, sentence_counts = (xp.zeros(n, dtype=xp.int32) for n in (words, sentences))
    _launch("count_each", size, windows.words, size, word_counts)
    if sentences:
        _launch("count_each", size, windows.sentence, size, sentence_counts)
    counts = word_counts, noise, words, sentence_counts
    lists = [part for each in wiring for part in (*each, _count(each))]
    uses = contexts, size * negative, as_input, as_target
    _launch("spread_counts", max(words, sentences), *counts, *lists, *uses)


def limit_rates(
    as_input: Array,
    as_target: Array,
    input_limit: Array,
    pairs: tuple[float, float],
    summed_rows: tuple[range, range],
    delay: float,
    budget: float,
) -> None:
    """Turn the rows' uses into their highest learning rates, in place."""
    tables = as_input, len(as_input), as_target, len(as_target)
    summed = [number for rows in summed_rows for number in (rows.start, len(rows))]
    threads = max(len(as_input), len(as_target))
    _launch("limit_rates", threads, *tables, input_limit, *pairs, *summed, delay, budget)


def _count(lists: RowLists) -> int:
    return len(lists.starts) - 1 if len(lists.rows) else 0


def _launch(name: str, threads: int, *arguments: Any) -> None:
    kernel_for(name).launch((ceil_div(threads, _THREADS),), _THREADS, *arguments)
