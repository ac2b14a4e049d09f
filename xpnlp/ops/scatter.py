"""Taking rows from a table by id, and the backward of that: adding rows into it."""

import operator

import numpy as np

from xpnlp.backend import Array, Namespace, namespace_of, on_host, to_host
from xpnlp.errors import InputError
from xpnlp.kernels.cpu import scatter as cpu
from xpnlp.kernels.cpu.jit import launch
from xpnlp.kernels.cuda import scatter as cuda
from xpnlp.ops.capture import check_id_range, ids_checked_at_replay, is_capturing
from xpnlp.ops.context import empty


def checked_ids(xp: Namespace, ids: Array, count: int) -> Array:
    """Return ids below `count` as int32 on the backend of `xp`, or raise InputError.

    The range of those that are already on a GPU is not checked, since that would wait for it.
    A graph checks them as it runs.
    """
    ids = np.asarray(ids) if isinstance(ids, list | tuple | int) else ids
    if ids.dtype.kind not in "iu":
        raise InputError(f"ids must be integers, not {ids.dtype}")
    if is_capturing():
        return ids_checked_at_replay(xp.asarray(ids), count)
    if on_host(ids) and ids.size:
        check_id_range(ids.min(), ids.max(), count)
    return xp.asarray(ids.astype(np.int32, order="C", copy=False))


def take_rows(table: Array, ids: Array) -> Array:
    """Return table[ids], or raise InputError for an id outside the table."""
    ids = ids if isinstance(ids, list | tuple | int) or is_capturing() else to_host(ids)
    return gather_rows(table, checked_ids(namespace_of(table), ids, len(table)))


def gather_rows(table: Array, ids: Array) -> Array:
    """Return table[ids], for ids from `checked_ids`."""
    if not on_host(table):
        return table[ids]
    rows = empty(ids.shape + table.shape[1:], table)
    launch(table.take, ids, 0, rows, "clip")  # In its default mode, it writes to a buffer first.
    return rows


def put_rows(table: Array, ids: Array, rows: Array) -> None:
    """table[ids] = rows."""
    launch(operator.setitem, table, ids, rows)


def scatter_add(table: Array, ids: Array, rows: Array) -> None:
    """table[ids[i]] += rows[i] for every i, in place. Repeated ids add up.

    `rows` has the shape of `table[ids]`. An id outside the table raises IndexError before anything
    is added. Ids that are already on the GPU cannot be checked without waiting for it, so there
    the kernel stops with a device-side assertion instead.
    """
    xp = namespace_of(table)
    if isinstance(ids, list | tuple):
        ids = np.asarray(ids) if ids else np.empty(0, dtype=np.intp)
    if on_host(rows) != on_host(table) or (on_host(table) and not on_host(ids)):
        raise InputError("scatter_add: the table, ids and rows must be on the same backend")
    if ids.dtype.kind not in "iu":
        raise InputError(f"scatter_add: ids must be integers, not {ids.dtype}")
    if rows.shape != ids.shape + table.shape[1:]:
        expected = ids.shape + table.shape[1:]
        raise InputError(f"scatter_add: rows have shape {rows.shape}, expected {expected}")
    if rows.dtype != table.dtype:
        raise InputError(f"scatter_add: rows are {rows.dtype} but the table is {table.dtype}")
    if on_host(table) and not table.flags.writeable:
        raise InputError("scatter_add: the table is read-only")
    if rows.size == 0:
        return
    if on_host(ids):
        if ids.min() < 0 or ids.max() >= table.shape[0]:
            span = f"{ids.min()} to {ids.max()}"
            raise IndexError(f"scatter_add: ids run from {span} in a table of {len(table)} rows")
        ids = xp.asarray(ids)

    if not (table.flags.c_contiguous and table.dtype in (np.float32, np.float64)):
        scatter_add_xp(xp, table, ids, rows)
        return
    if ids.dtype not in (np.int32, np.int64):
        ids = xp.astype(ids, xp.int64)
    if xp.may_share_memory(table, rows):
        rows = rows.copy()
    (cpu if on_host(table) else cuda).scatter_add(
        table.reshape(table.shape[0], -1),
        xp.ascontiguousarray(ids).reshape(-1),
        xp.ascontiguousarray(rows).reshape(ids.size, -1),
    )


def scatter_add_xp(xp: Namespace, table: Array, ids: Array, rows: Array) -> None:
    """The definition of `scatter_add`."""
    xp.add.at(table, ids, rows)
