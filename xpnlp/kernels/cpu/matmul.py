"""Matrix products on the CPU. `ops.matmul` defines them.

BLAS would pack a recurrent weight again at every time step, has no bfloat16, and keeps threads of
its own that spin against ours. Here the smaller operand is packed first, and each task packs its
part of the larger one into its cache. Every sum runs in one order, so a row of the result has the
same bits in any batch and with any number of threads.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from xpnlp.backend import HostArray
from xpnlp.kernels.arithmetic import ceil_div, round_up
from xpnlp.kernels.cpu import buffers
from xpnlp.kernels.cpu.jit import MATRIX, inlined, subroutine, typed_kernel
from xpnlp.kernels.cpu.memory import (
    Pointer,
    advance,
    first_element,
    prefetch,
    prefetch_to_write,
    stack_floats,
)
from xpnlp.kernels.cpu.packing import Operand, pack, word_count
from xpnlp.kernels.cpu.simd import LANES, Floats, load, load_first, store, store_first, zeros
from xpnlp.kernels.cpu.team import board, in_parallel, thread_count
from xpnlp.kernels.cpu.tiles import (
    TILE_COLUMNS,
    TILE_ROWS,
    add_outer,
    add_outer_bfloat16,
    zero_tile,
)

_WORDS = 384  # The depth of one pass, so that a panel and a block stay in the L2 cache.
_BLOCK_ROWS = 96
_BLOCK_STRIDE = _WORDS + LANES  # Not a multiple of 4 KB, where rows would share cache sets.
_PANEL_SIZE, _BLOCK_SIZE = _WORDS * TILE_COLUMNS, _BLOCK_ROWS * _BLOCK_STRIDE
_TILE_SIZE = TILE_ROWS * TILE_COLUMNS
_TASK_WORK = 1 << 18  # Fewer multiplications are done before another core has their data.
_PACKING_TASK_SIZE = 1 << 15
NOTHING = np.empty((0, 0), dtype=np.float32)


class Packed(NamedTuple):
    """A right operand, as panels of TILE_COLUMNS columns."""

    matrix: HostArray
    panels: HostArray
    bfloat16: bool


class _Job(NamedTuple):
    a: Operand
    b: Operand
    bfloat16: bool
    a_rows: Pointer  # `a` as rows of words, if a_stride is not 0.
    a_stride: int
    panels: Pointer  # `b` as panels, if panel_stride is not 0.
    panel_stride: int
    out: Pointer
    out_stride: int
    base: Pointer  # What the product is added to, if base_stride is not negative.
    base_stride: int


class _Factors(NamedTuple):
    """What one tile multiplies."""

    a: Pointer
    a_stride: int
    panel: Pointer
    words: int
    upcoming: Pointer  # A part of the next panel, to fetch meanwhile.


def packed(b: HostArray, bfloat16: bool) -> Packed:
    """Return `b` laid out as the right operand of many products."""
    size = _padded_words(len(b), bfloat16) * TILE_COLUMNS
    panels = buffers.empty((ceil_div(b.shape[1], TILE_COLUMNS), size))
    _pack_whole(board(), b, bfloat16, panels, False)
    return Packed(b, panels, bfloat16)


def multiply(
    a: HostArray, b: HostArray | Packed, base: HostArray, out: HostArray, bfloat16: bool
) -> None:
    """Set out = base + a @ b, where `base` is `out`, one row, or NOTHING."""
    rows, depth = a.shape
    is_tall = rows >= out.shape[1] and rows > _BLOCK_ROWS
    if is_tall and not isinstance(b, Packed):
        b = packed(b, bfloat16)
    matrix, panels, bfloat16 = b if isinstance(b, Packed) else (b, NOTHING, bfloat16)
    a_rows = NOTHING
    if not is_tall and (bfloat16 or a.strides[1] != a.itemsize):
        stride = _padded_words(depth, bfloat16) | LANES  # An odd number of cache lines.
        a_rows = buffers.empty((round_up(rows, LANES), stride))
        _pack_whole(board(), a.T, bfloat16, a_rows, True)
    _multiply(board(), a, matrix, bfloat16, a_rows, panels, base, out)


def _padded_words(depth: int, bfloat16: bool) -> int:
    return round_up(ceil_div(depth, 2) if bfloat16 else depth, LANES)


@inlined
def stride_of_base(base: HostArray) -> int:
    """Return how far apart the rows to add lie: 0 if one serves every row, and -1 for NOTHING."""
    if not base.size:
        return -1
    return base.strides[0] // 4 if len(base) > 1 else 0


@inlined
def _operand(matrix: HostArray) -> Operand:
    depth, breadth = matrix.shape
    strides = matrix.strides[0] // 4, matrix.strides[1] // 4
    return Operand(first_element(matrix), depth, breadth, strides[0], strides[1])


@subroutine
def _pack_part(
    task: int, source: Operand, bfloat16: bool, target: Pointer, stride: int, left: bool, tasks: int
) -> None:
    """A `left` operand becomes rows of words, and a right one panels."""
    words = word_count(source.depth, bfloat16)
    width = _BLOCK_ROWS if left else TILE_COLUMNS
    passes = ceil_div(words, _WORDS)
    parts = ceil_div(source.breadth, width) * passes
    for part in range(parts * task // tasks, parts * (task + 1) // tasks):
        strip, word = part // passes, part % passes * _WORDS
        span, first = (word, min(word + _WORDS, words)), strip * width
        if left:
            across = first, min(first + width, source.breadth)
            corner = advance(target, first * stride + word)
            pack(source, bfloat16, span, across, corner, stride, left)
        else:
            corner = advance(target, strip * stride + word * width)
            pack(source, bfloat16, span, (first, first + width), corner, width, left)


@typed_kernel(types.int64[::1], MATRIX, types.boolean, MATRIX, types.boolean)
def _pack_whole(
    board: HostArray, matrix: HostArray, bfloat16: bool, target: HostArray, left: bool
) -> None:
    tasks = min(1 + matrix.size // _PACKING_TASK_SIZE, 4 * thread_count(board))
    arguments = _operand(matrix), bfloat16, first_element(target), target.shape[1], left, tasks
    in_parallel(board, tasks, _pack_part, arguments)


@inlined
def _sum_tile(sums: Floats, bfloat16: bool, factors: _Factors, tile: Pointer) -> None:
    a, stride, panel, words, upcoming = factors
    like = zeros(TILE_COLUMNS)
    if bfloat16:
        for word in range(words):
            prefetch(upcoming, word * LANES)
            row = load(panel, word * TILE_COLUMNS, like)
            sums = add_outer_bfloat16(sums, advance(a, word), stride, row)
    else:
        for word in range(words):
            prefetch(upcoming, word * LANES)
            sums = add_outer(sums, advance(a, word), stride, load(panel, word * TILE_COLUMNS, like))
    store(tile, 0, sums)


@inlined
def _sum_rows(rows: int, bfloat16: bool, factors: _Factors, tile: Pointer) -> None:
    if rows == 6:
        _sum_tile(zero_tile(6), bfloat16, factors, tile)
    elif rows == 5:
        _sum_tile(zero_tile(5), bfloat16, factors, tile)
    elif rows == 4:
        _sum_tile(zero_tile(4), bfloat16, factors, tile)
    else:
        a, stride, panel, words, upcoming = factors
        for row in range(rows):
            one = _Factors(advance(a, row * stride), stride, panel, words, upcoming)
            _sum_tile(zero_tile(1), bfloat16, one, advance(tile, row * TILE_COLUMNS))


@subroutine
def _multiply_panel(
    job: _Job,
    a: Pointer,
    a_stride: int,
    panel: Pointer,
    words: int,
    upcoming: Pointer,
    rows: tuple[int, int],
    column: int,
    is_first_pass: bool,
) -> None:
    tile = stack_floats(_TILE_SIZE)
    base, base_stride = (job.base, job.base_stride) if is_first_pass else (job.out, job.out_stride)
    columns = min(TILE_COLUMNS, job.b.breadth - column)
    top, bottom = rows
    row, turn = top, 0
    while row < bottom:
        remaining = bottom - row
        # The last tiles share their rows evenly, since a short one cannot keep the processor busy.
        height = (
            TILE_ROWS if remaining > 15 else ceil_div(remaining, ceil_div(remaining, TILE_ROWS))
        )
        for i in range(row, row + height):
            for j in range(column, column + columns, LANES):
                prefetch_to_write(job.out, i * job.out_stride + j)
        # The first tiles each fetch a part of the next panel.
        fetched = advance(upcoming, min(turn, TILE_COLUMNS // LANES - 1) * words * LANES)
        factors = _Factors(advance(a, (row - top) * a_stride), a_stride, panel, words, fetched)
        _sum_rows(height, job.bfloat16, factors, tile)
        for i in range(height):
            for j in range(0, columns, LANES):
                sums = load(tile, i * TILE_COLUMNS + j, zeros(LANES))
                if base_stride >= 0:
                    sums += load_first(base, (row + i) * base_stride + column + j, columns - j, 0)
                store_first(job.out, (row + i) * job.out_stride + column + j, columns - j, sums)
        row, turn = row + height, turn + 1


@subroutine
def _multiply_part(task: int, job: _Job, height: int, width: int) -> None:
    block, own_panel = stack_floats(_BLOCK_SIZE), stack_floats(_PANEL_SIZE)
    strips = ceil_div(job.b.breadth, width)
    top, first = task // strips * height, task % strips * width
    rows, stop = (top, min(top + height, job.a.breadth)), min(first + width, job.b.breadth)
    all_words = word_count(job.a.depth, job.bfloat16)
    passes = ceil_div(all_words, _WORDS)
    step = round_up(ceil_div(all_words, passes), LANES)
    for word in range(0, all_words, step):
        words = min(step, all_words - word)
        a, a_stride = advance(job.a_rows, top * job.a_stride + word), job.a_stride
        if not job.a_stride:
            a, a_stride = block, _BLOCK_STRIDE
            pack(job.a, job.bfloat16, (word, word + words), rows, a, a_stride, True)
        for column in range(first, stop, TILE_COLUMNS):
            panel = upcoming = own_panel
            if job.panel_stride:
                at = column // TILE_COLUMNS * job.panel_stride + word * TILE_COLUMNS
                panel = advance(job.panels, at)
                upcoming = advance(panel, job.panel_stride)
                if column + TILE_COLUMNS >= stop and word + words < all_words:
                    at = first // TILE_COLUMNS * job.panel_stride + (word + words) * TILE_COLUMNS
                    upcoming = advance(job.panels, at)
            else:
                across = column, column + TILE_COLUMNS
                pack(job.b, job.bfloat16, (word, word + words), across, panel, TILE_COLUMNS, False)
            _multiply_panel(job, a, a_stride, panel, words, upcoming, rows, column, word == 0)


@typed_kernel(types.int64[::1], MATRIX, MATRIX, types.boolean, MATRIX, MATRIX, MATRIX, MATRIX)
def _multiply(
    board: HostArray,
    a: HostArray,
    b: HostArray,
    bfloat16: bool,
    a_rows: HostArray,
    panels: HostArray,
    base: HostArray,
    out: HostArray,
) -> None:
    rows, columns = out.shape
    if not a_rows.size and not bfloat16 and a.strides[1] == 4:
        a_rows = a
    job = _Job(
        _operand(a.T),
        _operand(b),
        bfloat16,
        first_element(a_rows),
        a_rows.strides[0] // 4 if a_rows.size else 0,
        first_element(panels),
        panels.shape[1],
        first_element(out),
        out.strides[0] // 4,
        first_element(base),
        stride_of_base(base),
    )
    threads = thread_count(board)
    if rows >= columns and rows > _BLOCK_ROWS:
        blocks = round_up(ceil_div(rows, _BLOCK_ROWS), threads)
        height, width = round_up(ceil_div(rows, blocks), TILE_ROWS), columns
    else:
        height = rows
        width = round_up(ceil_div(_TASK_WORK, max(rows, 4) * len(b)), TILE_COLUMNS)
    tasks = ceil_div(rows, height) * ceil_div(columns, width)
    in_parallel(board, tasks, _multiply_part, (job, height, width))
