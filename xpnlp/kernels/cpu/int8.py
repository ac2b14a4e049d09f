"""Products with weights that are rounded to 8 bits. `ops.quantized` defines the rounding.

A few rows take as long as their weights take to come from memory, so a quarter of the bytes is
faster. All sums are float32, in one order, so a row has the same bits in any batch.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from xpnlp.backend import HostArray
from xpnlp.kernels.arithmetic import ceil_div
from xpnlp.kernels.cpu import buffers
from xpnlp.kernels.cpu.jit import MATRIX, inlined, subroutine, typed_kernel
from xpnlp.kernels.cpu.matmul import stride_of_base
from xpnlp.kernels.cpu.memory import Pointer, advance, first_element, prefetch, stack_floats
from xpnlp.kernels.cpu.simd import (
    LANES,
    Floats,
    lane_sum,
    load,
    load_first,
    store,
    store_first,
    zeros,
)
from xpnlp.kernels.cpu.team import board, in_parallel
from xpnlp.kernels.cpu.tiles import TILE_COLUMNS, TILE_ROWS, add_outer, load_int8, zero_tile

LEVELS = 127
MAX_DEVIATIONS = 8  # A row's scale is raised until no weight is further than this from its mean.

_WIDTH = 64  # A panel's columns: one cache line, and enough sums to keep a single row busy.
_BAND = 16  # Rows whose statistics one task takes.
_AHEAD = 32 * _WIDTH
_TILE_SIZE = TILE_ROWS * _WIDTH
_BLOCK_ROWS = 96
_TASK_WORK = 1 << 18


class Quantized(NamedTuple):
    """A right operand, of about row_means + row_scales * levels * column_scales."""

    matrix: HostArray
    levels: HostArray  # (panels, depth, _WIDTH) of int8.
    row_means: HostArray
    row_scales: HostArray
    column_scales: HostArray


def quantized(b: HostArray) -> Quantized:
    """Return `b` rounded, and laid out as the right operand of many products."""
    depth, panels = len(b), ceil_div(b.shape[1], _WIDTH)
    levels = buffers.untouched_zeros(panels * depth * _WIDTH, np.int8).reshape(panels, depth, -1)
    vectors = (np.zeros(size, np.float32) for size in (depth, depth, panels * _WIDTH))
    result = Quantized(b, levels, *vectors)
    _quantize(board(), *result)
    return result


def multiply(a: HostArray, b: Quantized, base: HostArray, out: HostArray) -> None:
    """Set out = base + a @ b, as `matmul.multiply` does. Each row of `a` is contiguous."""
    scaled = buffers.empty((len(a), a.shape[1] + LANES))
    _multiply(board(), a, *b[1:], scaled, base, out)


@subroutine
def _measure_rows(task: int, b: HostArray, means: HostArray, scales: HostArray) -> None:
    rows, columns = range(task * _BAND, min((task + 1) * _BAND, len(b))), b.shape[1]
    for j in range(columns):
        for k in rows:
            means[k] += b[k, j]
    peaks = stack_floats(_BAND)
    for k in rows:
        means[k], peaks[k % _BAND] = means[k] / columns, 0
    for j in range(columns):
        for k in rows:
            scales[k] += (b[k, j] - means[k]) ** 2
            peaks[k % _BAND] = max(peaks[k % _BAND], abs(b[k, j] - means[k]))
    for k in rows:
        scales[k] = max(math.sqrt(scales[k] / columns), peaks[k % _BAND] / MAX_DEVIATIONS)


@subroutine
def _round_panel(panel: int, b: Quantized) -> None:
    first, tiny = panel * _WIDTH, np.float32(1e-30)
    part, scales = b.matrix[:, first : first + _WIDTH], b.column_scales[first : first + _WIDTH]
    for k in range(len(part)):
        mean, inverse = b.row_means[k], np.float32(1 / LEVELS) / max(b.row_scales[k], tiny)
        for j in range(part.shape[1]):
            scales[j] = max(scales[j], abs(part[k, j] - mean) * inverse)
    for k in range(len(part)):
        mean, row_scale = b.row_means[k], b.row_scales[k]
        for j in range(part.shape[1]):
            b.levels[panel, k, j] = np.rint((part[k, j] - mean) / max(row_scale * scales[j], tiny))


_FIELDS = types.int8[:, :, ::1], *[types.float32[::1]] * 3  # Those of Quantized after `matrix`.


@typed_kernel(types.int64[::1], MATRIX, *_FIELDS)
def _quantize(
    board: HostArray, matrix: Any, levels: Any, means: Any, row_scales: Any, column_scales: Any
) -> None:
    in_parallel(board, ceil_div(len(matrix), _BAND), _measure_rows, (matrix, means, row_scales))
    b = Quantized(matrix, levels, means, row_scales, column_scales)
    in_parallel(board, len(levels), _round_panel, (b,))


class _Job(NamedTuple):
    scaled: HostArray  # Each row of `a` times the row scales, and then its product with the means.
    levels: HostArray
    column_scales: Pointer
    base: Pointer  # What the product is added to, if base_stride is not negative.
    base_stride: int
    out: HostArray


@inlined
def _row(matrix: HostArray, row: int) -> Pointer:
    return advance(first_element(matrix), row * (matrix.strides[0] // 4))


@subroutine
def _scale_rows(task: int, a: HostArray, means: Pointer, scales: Pointer, scaled: Any) -> None:
    depth = a.shape[1]
    for row in range(task * _BLOCK_ROWS, min((task + 1) * _BLOCK_ROWS, len(a))):
        shifts = zeros(LANES)
        for k in range(0, depth, LANES):
            x = load_first(_row(a, row), k, depth - k, 0)
            shifts += x * load_first(means, k, depth - k, 0)
            store(_row(scaled, row), k, x * load_first(scales, k, depth - k, 0))
        store(_row(scaled, row), depth, zeros(LANES) + lane_sum(shifts))


@inlined
def _sum_tile(sums: Floats, like: Floats, job: _Job, row: int, levels: Pointer, tile: Any) -> None:
    a, stride = _row(job.scaled, row), job.scaled.shape[1]
    for k in range(job.levels.shape[1]):
        prefetch(levels, k * _WIDTH + _AHEAD)
        sums = add_outer(sums, advance(a, k), stride, load_int8(levels, k * _WIDTH, like))
    store(tile, 0, sums)


@inlined
def _store_tile(job: _Job, tile: Pointer, rows: range, column: int, width: int) -> None:
    like, depth, columns = zeros(LANES), job.levels.shape[1], job.out.shape[1]
    for row in rows:
        shift = _row(job.scaled, row)[depth]
        for j in range(column, min(column + width, columns), LANES):
            sums = load(tile, (row - rows.start) * width + j - column, like)
            sums = sums * load(job.column_scales, j, like) + shift
            if job.base_stride >= 0:
                sums += load_first(job.base, row * job.base_stride + j, columns - j, 0)
            store_first(_row(job.out, row), j, columns - j, sums)


@subroutine
def _multiply_panel(job: _Job, panel: int, row: int, height: int) -> None:
    tile, like, first = stack_floats(_TILE_SIZE), zeros(TILE_COLUMNS), panel * _WIDTH
    levels = advance(first_element(job.levels), panel * job.levels.strides[0])
    if height == 1:
        _sum_tile(zeros(_WIDTH), zeros(_WIDTH), job, row, levels, tile)
        _store_tile(job, tile, range(row, row + 1), first, _WIDTH)
        return
    for j in range(0, _WIDTH, TILE_COLUMNS):
        if height == 6:
            _sum_tile(zero_tile(6), like, job, row, advance(levels, j), tile)
        elif height == 5:
            _sum_tile(zero_tile(5), like, job, row, advance(levels, j), tile)
        else:
            _sum_tile(zero_tile(4), like, job, row, advance(levels, j), tile)
        _store_tile(job, tile, range(row, row + height), first + j, TILE_COLUMNS)


@subroutine
def _multiply_part(task: int, job: _Job, panels: int) -> None:
    strips = ceil_div(len(job.levels), panels)
    top, first = task // strips * _BLOCK_ROWS, task % strips * panels
    bottom = min(top + _BLOCK_ROWS, len(job.out))
    for panel in range(first, min(first + panels, len(job.levels))):
        row = top
        while row < bottom:
            height = ceil_div(bottom - row, ceil_div(bottom - row, TILE_ROWS))
            height = height if height >= 4 else 1
            _multiply_panel(job, panel, row, height)
            row += height


@typed_kernel(types.int64[::1], MATRIX, *_FIELDS, MATRIX, MATRIX, MATRIX)
def _multiply(
    board: HostArray,
    a: HostArray,
    levels: HostArray,
    means: HostArray,
    row_scales: HostArray,
    column_scales: HostArray,
    scaled: HostArray,
    base: HostArray,
    out: HostArray,
) -> None:
    rows, depth = a.shape
    blocks = ceil_div(rows, _BLOCK_ROWS)
    statistics = first_element(means), first_element(row_scales)
    in_parallel(board, blocks, _scale_rows, (a, *statistics, scaled))
    stride = stride_of_base(base)
    job = _Job(scaled, levels, first_element(column_scales), first_element(base), stride, out)
    panels = ceil_div(_TASK_WORK, max(rows, 4) * depth * _WIDTH)
    in_parallel(board, blocks * ceil_div(len(levels), panels), _multiply_part, (job, panels))
