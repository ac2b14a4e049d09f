"""Attention on the CPU, one head of one sequence at a time in the cache. `ops` defines it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from xpnlp.backend import HostArray
from xpnlp.kernels.arithmetic import round_up
from xpnlp.kernels.cpu import buffers
from xpnlp.kernels.cpu.jit import MATRIX, inlined, subroutine, typed_kernel
from xpnlp.kernels.cpu.logistic import LOWEST, exp_of_minus
from xpnlp.kernels.cpu.memory import (
    Pointer,
    advance,
    first_element,
    prefetch,
    prefetch_to_write,
    put,
    stack_floats,
)
from xpnlp.kernels.cpu.simd import (
    HAS_AVX512,
    LANES,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    load_first,
    size_of,
    store,
    store_first,
    where_less,
    zeros,
)
from xpnlp.kernels.cpu.team import board, in_parallel, team_size
from xpnlp.kernels.cpu.tiles import add_outer, store_transposed
from xpnlp.kernels.layout import Layout

_ROWS = 4  # Of a tile, whose columns are two vectors, or one at the end.
_WIDE = 2 * LANES
_TILE, _WIDE_TILE = _ROWS * LANES, _ROWS * _WIDE
_SQUARE = LANES * LANES
_TASK_WORK = 1 << 16
_LARGE_SCRATCH = 1 << 20


def attention(
    q: HostArray,
    k: HostArray,
    v: HostArray,
    layout: Layout,
    heads: int,
    scale: float,
    out: HostArray,
) -> None:
    """Write each query's blend of the values to its row of `out`."""
    _forward(board(), *_job_fields((q, k, v), layout, heads, scale), out)


def attention_backward(
    dout: HostArray,
    inputs: Sequence[HostArray],
    layout: Layout,
    heads: int,
    scale: float,
    gradients: Sequence[HostArray],
) -> None:
    """Write the `gradients` of the `inputs` q, k and v, in the rows that the layout names."""
    _backward(board(), *_job_fields(inputs, layout, heads, scale), dout, *gradients)


class _Job(NamedTuple):
    q: HostArray
    k: HostArray
    v: HostArray
    query_rows: HostArray
    query_counts: HostArray
    key_rows: HostArray
    key_counts: HostArray
    heads: int
    scale: float
    causal: bool
    scratch: HostArray  # A row for each task.


_ROW_TABLE, _COUNTS = (types.Array(types.int32, axes, "C", readonly=True) for axes in (2, 1))
_JOB_FIELDS = (
    types.UniTuple(MATRIX, 3),
    types.Tuple([_ROW_TABLE, _COUNTS, _ROW_TABLE, _COUNTS]),
    types.Tuple([types.int64, types.float32, types.boolean, MATRIX]),
)


def _job_fields(inputs: Sequence[HostArray], layout: Layout, heads: int, scale: float) -> Any:
    """Those of `_Job`, in plain tuples, which Numba takes in far faster than named ones."""
    queries, keys = layout.queries, layout.keys
    most_queries = round_up(queries.rows.shape[1], LANES)
    most_keys = round_up(keys.rows.shape[1], LANES)
    width = round_up(inputs[0].shape[1] // heads, LANES)
    all_heads = len(keys.rows) * heads
    room = 4 * max(most_queries, most_keys) * width + 2 * most_queries * most_keys
    tasks_per_thread = 4 if room < _LARGE_SCRATCH else 1
    work = all_heads * most_queries * most_keys * width
    tasks = min(all_heads, tasks_per_thread * team_size(), 1 + work // _TASK_WORK)
    tables = queries.rows, queries.counts, keys.rows, keys.counts
    return tuple(inputs), tables, (heads, scale, layout.causal, buffers.empty((tasks, room)))


class _Part(NamedTuple):
    """Where one head of one sequence lies in a matrix."""

    rows: Pointer
    length: int
    first_column: int
    size: int


class _Head(NamedTuple):
    """One head of one sequence, with scratch matrices whose sides are padded to whole vectors."""

    queries: _Part
    keys: _Part
    seen: int  # The keys that the first query sees. Each later one sees one more.
    q: Pointer
    k: Pointer
    v: Pointer
    spare: Pointer
    p: Pointer  # The weights, of queries by keys.
    dp: Pointer


class _Band(NamedTuple):
    """The part of a product that a causal mask leaves.

    Row i gets the columns before i + columns, and sums over the depths in [i - behind, i + ahead).
    """

    columns: int
    behind: int
    ahead: int


_ALL = 1 << 40  # A side of a band that hides nothing.


@subroutine
def _gather(matrix: HostArray, part: _Part, target: Pointer) -> None:
    """Copy a part of the matrix, with zeros up to whole vectors both ways."""
    rows, count, first, size = part
    width, stride = round_up(size, LANES), matrix.strides[0] // 4
    for i in range(round_up(count, LANES)):
        start, available = (rows[i] * stride + first, size) if i < count else (0, 0)
        for j in range(0, width, LANES):
            prefetch(first_element(matrix), start + count * stride + j)  # The next sequence's.
            values = load_first(first_element(matrix), start + j, available - j, 0)
            store(target, i * width + j, values)


@subroutine
def _scatter(matrix: HostArray, part: _Part, source: Pointer) -> None:
    rows, count, first, size = part
    width, stride = round_up(size, LANES), matrix.strides[0] // 4
    for i in range(count):
        for j in range(0, width, LANES):
            prefetch_to_write(first_element(matrix), (rows[i] + count) * stride + first + j)
            values = load(source, i * width + j, zeros(LANES))
            store_first(first_element(matrix), rows[i] * stride + first + j, size - j, values)


@subroutine
def _transpose(source: Pointer, rows: int, columns: int, target: Pointer) -> None:
    square = stack_floats(_SQUARE)
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            for row in range(LANES):
                store(square, row * LANES, load(source, (i + row) * columns + j, zeros(LANES)))
            store_transposed(advance(target, j * rows + i), rows, square)


@inlined
def _tile(sums: Any, like: Any, operands: Any, target: Pointer) -> None:
    a, (row_stride, depth_stride), b, (first, stop), width = operands
    for k in range(first, stop):
        sums = add_outer(sums, advance(a, k * depth_stride), row_stride, load(b, k * width, like))
    tile = stack_floats(_WIDE_TILE)
    store(tile, 0, sums)
    for row in range(_ROWS):
        store(target, row * width, load(tile, row * size_of(like), like))


@subroutine
def _product(
    a: Pointer, strides: Any, b: Pointer, sizes: Any, target: Pointer, band: _Band
) -> None:
    """target = a @ b, in whole tiles. `a` has any two strides, and the others are contiguous."""
    rows, depth, width = sizes
    for i in range(0, rows, _ROWS):
        last, j = i + _ROWS - 1, 0
        depths = max(i - band.behind, 0), min(last + band.ahead, depth)
        while j < min(last + band.columns, width):
            operands = advance(a, i * strides[0]), strides, advance(b, j), depths, width
            if HAS_AVX512 and j + _WIDE <= width:  # AVX2 has too few registers for a wide tile.
                _tile(zeros(_WIDE_TILE), zeros(_WIDE), operands, advance(target, i * width + j))
                j += _WIDE
            else:
                _tile(zeros(_TILE), zeros(LANES), operands, advance(target, i * width + j))
                j += LANES


@inlined
def _softmax(row: Pointer, visible: int, width: int, scale: float) -> None:
    highs, masses = zeros(LANES) + LOWEST, zeros(LANES)
    for j in range(0, visible, LANES):
        values = where_less(lane_numbers(), visible - j, load(row, j, highs), LOWEST)
        highs = where_less(highs, values, values, highs)
    highest = lane_max(highs)
    for j in range(0, visible, LANES):
        gaps = where_less(lane_numbers(), visible - j, (highest - load(row, j, highs)) * scale, 0)
        values = where_less(lane_numbers(), visible - j, exp_of_minus(gaps), 0)
        masses += values
        store(row, j, values)
    share = np.float32(1) / lane_sum(masses)
    for j in range(0, width, LANES):
        store(row, j, load(row, j, highs) * share if j < visible else zeros(LANES))


@inlined
def _softmax_backward(p: Pointer, dp: Pointer, visible: int, width: int, scale: float) -> None:
    sums = zeros(LANES)
    for j in range(0, visible, LANES):
        sums += load(p, j, sums) * load(dp, j, sums)
    mean = lane_sum(sums)
    for j in range(0, width, LANES):
        slope = load(p, j, sums) * (load(dp, j, sums) - mean) * scale
        store(dp, j, slope if j < visible else zeros(LANES))


@inlined
def _heads_of(task: int, job: _Job) -> range:
    """The heads of all sequences are numbered through."""
    count, tasks = len(job.key_rows) * job.heads, len(job.scratch)
    return range(count * task // tasks, count * (task + 1) // tasks)


@inlined
def _part(rows: HostArray, counts: HostArray, sequence: int, head: int, size: int) -> _Part:
    start = advance(first_element(rows), sequence * rows.shape[1])
    length: Any = np.int64(counts[sequence])
    return _Part(start, length, head * size, size)


@inlined
def _parts(job: _Job, number: int) -> tuple[_Part, _Part]:
    """Where a head's queries and keys lie."""
    sequence, head = divmod(number, job.heads)
    size = job.q.shape[1] // job.heads
    queries = _part(job.query_rows, job.query_counts, sequence, head, size)
    return queries, _part(job.key_rows, job.key_counts, sequence, head, size)


@subroutine
def _weigh(task: int, job: _Job, number: int) -> _Head:
    """Gather a head's q, k and v into the task's scratch, and set p = softmax(scale * q k^T)."""
    queries, keys = _parts(job, number)
    m, n, size = queries.length, keys.length, keys.size
    width, wide_n = round_up(size, LANES), round_up(n, LANES)
    block = round_up(max(m, n), LANES) * width
    q = advance(first_element(job.scratch), task * job.scratch.shape[1])
    k, v, spare = advance(q, block), advance(q, 2 * block), advance(q, 3 * block)
    p = advance(q, 4 * block)
    dp = advance(p, round_up(m, LANES) * wide_n)
    seen = n - m + 1 if job.causal else _ALL

    _gather(job.q, queries, q)
    _gather(job.k, keys, k)
    _gather(job.v, keys, v)
    _transpose(k, wide_n, width, spare)
    _product(q, (width, 1), spare, (m, size, wide_n), p, _Band(seen, _ALL, _ALL))
    for i in range(m):
        _softmax(advance(p, i * wide_n), min(seen + i, n), wide_n, job.scale)
    return _Head(queries, keys, seen, q, k, v, spare, p, dp)


@inlined
def _row_of(matrix: HostArray, part: _Part, i: int) -> Pointer:
    start = part.rows[i] * (matrix.strides[0] // 4) + part.first_column
    return advance(first_element(matrix), start)


@subroutine
def _attend_alone(task: int, job: _Job, number: int, out: HostArray) -> None:
    """A single query, as in decoding, reads each key and value only once, so none is gathered."""
    queries, keys = _parts(job, number)
    q, size = _row_of(job.q, queries, 0), keys.size
    p = advance(first_element(job.scratch), task * job.scratch.shape[1])
    for i in range(keys.length):
        k, v, sums = _row_of(job.k, keys, i), _row_of(job.v, keys, i), zeros(LANES)
        for j in range(0, size, LANES):
            prefetch(v, j)
            sums += load_first(q, j, size - j, 0) * load_first(k, j, size - j, 0)
        put(p, i, lane_sum(sums))
    _softmax(p, keys.length, round_up(keys.length, LANES), job.scale)
    for j in range(0, size, LANES):
        sums = zeros(LANES)
        for i in range(keys.length):
            sums += p[i] * load_first(_row_of(job.v, keys, i), j, size - j, 0)
        store_first(_row_of(out, queries, 0), j, size - j, sums)


@subroutine
def _forward_heads(task: int, job: _Job, out: HostArray) -> None:
    for number in _heads_of(task, job):
        if job.query_counts[number // job.heads] == 1:
            _attend_alone(task, job, number, out)
            continue
        head = _weigh(task, job, number)
        m, n = head.queries.length, head.keys.length
        width, wide_n = round_up(head.keys.size, LANES), round_up(n, LANES)
        over_keys = _Band(_ALL, _ALL, head.seen)
        _product(head.p, (wide_n, 1), head.v, (m, n, width), head.spare, over_keys)  # out = p v
        _scatter(out, head.queries, head.spare)


@subroutine
def _backward_heads(
    task: int, job: _Job, dout: HostArray, dq: HostArray, dk: HostArray, dv: HostArray
) -> None:
    for number in _heads_of(task, job):
        queries, keys, seen, q, k, v, spare, p, dp = _weigh(task, job, number)
        m, n, size = queries.length, keys.length, keys.size
        width, wide_n = round_up(size, LANES), round_up(n, LANES)
        scores = _Band(seen, _ALL, _ALL)
        over_keys, over_queries = _Band(_ALL, _ALL, seen), _Band(_ALL, seen - 1, _ALL)

        _transpose(v, wide_n, width, spare)
        dy = v  # Its room is free now.
        _gather(dout, queries, dy)
        _product(dy, (width, 1), spare, (m, size, wide_n), dp, scores)  # dp = dy v^T
        _product(p, (1, wide_n), dy, (n, m, width), spare, over_queries)  # dv = p^T dy
        _scatter(dv, keys, spare)
        for i in range(m):  # dp becomes ds, the gradient of the scores.
            at = i * wide_n
            _softmax_backward(advance(p, at), advance(dp, at), min(seen + i, n), wide_n, job.scale)
        _product(dp, (wide_n, 1), k, (m, n, width), spare, over_keys)  # dq = ds k
        _scatter(dq, queries, spare)
        _product(dp, (1, wide_n), q, (n, m, width), spare, over_queries)  # dk = ds^T q
        _scatter(dk, keys, spare)


@typed_kernel(types.int64[::1], *_JOB_FIELDS, MATRIX)
def _forward(board: HostArray, inputs: Any, tables: Any, rest: Any, out: HostArray) -> None:
    job = _Job(*inputs, *tables, *rest)
    in_parallel(board, len(job.scratch), _forward_heads, (job, out))


@typed_kernel(types.int64[::1], *_JOB_FIELDS, MATRIX, MATRIX, MATRIX, MATRIX)
def _backward(
    board: HostArray,
    inputs: Any,
    tables: Any,
    rest: Any,
    dout: HostArray,
    dq: HostArray,
    dk: HostArray,
    dv: HostArray,
) -> None:
    job = _Job(*inputs, *tables, *rest)
    in_parallel(board, len(job.scratch), _backward_heads, (job, dout, dq, dk, dv))
