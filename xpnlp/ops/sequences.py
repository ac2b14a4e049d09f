"""Making and checking the tables that say which rows of a matrix form each sequence."""

from collections.abc import Sequence
from functools import lru_cache
from operator import gt

import numpy as np

from xpnlp.backend import Array, HostArray, Namespace, is_host, on_host, to_host
from xpnlp.errors import InputError
from xpnlp.kernels.layout import Layout as Layout
from xpnlp.kernels.layout import Sequences as Sequences
from xpnlp.ops.capture import is_capturing


class CheckedSequences(Sequences):
    """Valid sequences, whose sizes stay on the host so that no check of them waits for a GPU."""

    lengths: list[int]
    rows_used = rows_needed = 0  # How many rows they hold, and how many a matrix must have.
    shares_rows = False  # Whether a row may occur twice.


def end_to_end(xp: Namespace, lengths: Sequence[int] | HostArray) -> Sequences:
    """Return sequences of these lengths whose rows follow one another."""
    counts = _checked_counts(np.asarray(lengths))
    return _evenly_spaced(xp, np.cumsum(counts) - counts, 1, counts)


def time_major(xp: Namespace, lengths: Sequence[int] | HostArray, batch: int = 0) -> Sequences:
    """Return the columns of a (time, batch, size) array, taken as rows, without their padding.

    Give `batch` if the array has more columns than there are lengths.
    """
    counts = _checked_counts(np.asarray(lengths))
    return _evenly_spaced(xp, np.arange(len(counts)), max(batch, len(counts)), counts)


@lru_cache(maxsize=256)  # Decoding asks for the same ones again and again.
def of_one_length(count: int, length: int) -> Sequences:
    """Return `count` sequences of one length, end to end, on the host."""
    return trusted(np, np.arange(count * length).reshape(count, length), np.full(count, length))


def _evenly_spaced(xp: Namespace, starts: HostArray, stride: int, counts: HostArray) -> Sequences:
    places = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    return trusted(xp, starts[:, None] + stride * places, counts)


def placed(xp: Namespace, layout: Layout) -> Layout:
    """Return a valid layout that was made on the host, on the backend of `xp`."""
    is_in_place = is_host(xp) and not is_capturing()
    queries, keys = (
        x if is_in_place and isinstance(x, CheckedSequences) else trusted(xp, *x)
        for x in (layout.queries, layout.keys)
    )
    return Layout(queries, keys, layout.causal)


def trusted(
    xp: Namespace, rows: Array, counts: Array, shares_rows: bool = False
) -> CheckedSequences:
    """Return sequences on the backend of `xp`, from tables that the caller knows to be valid."""
    if is_capturing() or not on_host(rows):
        # Their sizes are out of sight, so these stand in, and pass every check.
        tables = (x.astype(np.int32, order="C", copy=False) for x in (rows, counts))
        sequences = CheckedSequences(*tables)
        sequences.lengths, sequences.rows_needed = [0] * len(counts), 1
        return sequences
    rows, counts = rows.astype(np.int32, order="C"), counts.astype(np.int32)
    lengths = counts.tolist()
    rows.setflags(write=False)
    counts.setflags(write=False)
    sequences = CheckedSequences(xp.asarray(rows), xp.asarray(counts))
    sequences.lengths, sequences.shares_rows = lengths, shares_rows
    sequences.rows_used, sequences.rows_needed = sum(lengths), int(rows.max()) + 1
    return sequences


def checked(xp: Namespace, sequences: Sequences, matrix_rows: int) -> CheckedSequences:
    """Return sequences that a kernel can safely follow into a matrix, or raise InputError.

    Those that were not made here are checked on the host, for which a GPU must be waited for.
    """
    # `_replace` keeps the class but not the sizes.
    if not (isinstance(sequences, CheckedSequences) and sequences.rows_needed):
        rows, counts = (np.asarray(x) if isinstance(x, list) else to_host(x) for x in sequences)
        _check_rows(rows, _checked_counts(counts), matrix_rows)
        used = rows[np.arange(rows.shape[1]) < counts[:, None]]
        return trusted(xp, rows, counts, shares_rows=len(np.unique(used)) < len(used))
    _check_in_matrix(sequences.rows_needed - 1, matrix_rows)
    return sequences


def _checked_counts(counts: HostArray) -> HostArray:
    if counts.ndim != 1 or not counts.size or counts.min() < 1:
        raise InputError("there must be a list of sequences, and each must have a row")
    if counts.dtype.kind not in "iu":
        raise InputError(f"the lengths of sequences must be integers, not {counts.dtype}")
    return counts.astype(np.int64, copy=False)


def _check_rows(rows: HostArray, counts: HostArray, matrix_rows: int) -> None:
    longest = counts.max()
    fits = rows.ndim == 2 and len(rows) == len(counts) and rows.shape[1] >= longest
    if not fits or rows.dtype.kind not in "iu":
        raise InputError(
            f"{len(counts)} sequences of up to {longest} rows need integer `rows` of shape "
            f"{(len(counts), int(longest))}, not {rows.dtype} of {rows.shape}"
        )
    _check_in_matrix(rows.min(), matrix_rows)
    _check_in_matrix(rows.max(), matrix_rows)


def _check_in_matrix(row: int, matrix_rows: int) -> None:
    if not 0 <= row < matrix_rows:
        raise InputError(f"the layout has row {row}, but there are {matrix_rows} rows")


def checked_layout(
    xp: Namespace, layout: Layout, query_rows: int, key_rows: int, for_backward: bool = False
) -> Layout:
    """Return a layout that fits matrices of so many queries and keys, or raise InputError."""
    queries, keys = checked(xp, layout.queries, query_rows), checked(xp, layout.keys, key_rows)
    if len(queries.lengths) != len(keys.lengths):
        raise InputError(
            f"{len(queries.lengths)} sequences of queries need as many of keys, "
            f"not {len(keys.lengths)}"
        )
    if layout.causal and queries is not keys and any(map(gt, queries.lengths, keys.lengths)):
        raise InputError("in a causal layout, a sequence needs at least as many keys as queries")
    if queries.shares_rows or (for_backward and keys.shares_rows):
        raise InputError("the layout has a row twice; give each sequence rows of its own")
    return Layout(queries, keys, bool(layout.causal))
