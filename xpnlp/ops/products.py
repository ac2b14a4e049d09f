"""Matrix products, and the sums that go with them in a backward."""

from typing import Any, TypeAlias

import numpy as np

from xpnlp.backend import Array, HostArray, Namespace, namespace_of, on_host
from xpnlp.errors import InputError
from xpnlp.kernels.arithmetic import round_up
from xpnlp.kernels.cpu import checksum, int8, sums
from xpnlp.kernels.cpu import matmul as cpu
from xpnlp.kernels.cuda import cublas
from xpnlp.kernels.cuda import products as cuda
from xpnlp.kernels.cuda import sums as cuda_sums
from xpnlp.ops.context import FLOAT32, empty, in_bfloat16, in_tf32, suit_kernels, zeros

Factor: TypeAlias = Any  # A matrix, or what `prepared` or `quantized` made of one.
_PREPARED = cpu.Packed, int8.Quantized


def matmul(a: Array, b: Factor, bias: Array | None = None, out: Array | None = None) -> Array:
    """Return a @ b + bias, for `a` of shape (..., k) and `b` of (k, n). `out` is a matrix."""
    if a.ndim != 2:  # As one matrix, since CuPy's 3-D products are slow.
        return matmul(as_rows(a), b, bias, out).reshape(*a.shape[:-1], unpacked(b).shape[1])
    matrix = unpacked(b)
    shape = _shape_of_product(a, matrix)
    if (out is not None and out.shape != shape) or (bias is not None and bias.shape != shape[1:]):
        raise InputError(f"matmul: the product is {shape}, and `bias` or `out` does not fit that")
    if _suits_cublas(a, matrix) and (bias is None or not on_host(bias)):
        product = out
        if out is None or not _cublas_can_write(out, a) or _overlaps(out, a, matrix, bias):
            product = empty(shape, a)
        cuda.multiply(a, matrix, bias, product, in_tf32())
    elif not (_suits_kernel(a, matrix, out) and (bias is None or bias.dtype == FLOAT32)):
        product = a @ matrix
        if bias is not None:
            product += bias
    elif out is not None and _overlaps(out, a, matrix, bias):
        product = matmul(a, b, bias)
    else:
        out = empty(shape, a) if out is None else out
        base = cpu.NOTHING if bias is None else np.ascontiguousarray(bias)[None]
        _multiply_on_cpu(a, b, base, out)
        return out
    if out is None or out is product:
        return product
    out[...] = product
    return out


def add_matmul(total: Array, a: Array, b: Factor) -> None:
    """total += a @ b, for matrices."""
    matrix = unpacked(b)
    if total.shape != _shape_of_product(a, matrix):
        raise InputError(f"add_matmul: cannot add {_shape_of_product(a, matrix)} to {total.shape}")
    if total.strides[0] < total.strides[1]:  # The gradient of a transposed weight.
        total, a, b = total.T, matrix.T, a.T
        matrix = b
    if _overlaps(total, a, matrix):
        total += matmul(a, b)
    elif _suits_kernel(a, matrix, total):
        _multiply_on_cpu(a, b, total, total)
    elif _suits_cublas(a, matrix) and _cublas_can_write(total, a):
        cuda.add_product(total, a, matrix, in_tf32())
    elif on_host(a):
        total += a @ matrix
    else:
        total += matmul(a, b)


def batched_matmul(a: Array, b: Array) -> Array:
    """Return a @ b, for stacks of matrices of shapes (..., m, k) and (..., k, n)."""
    is_paired = a.ndim > 1 and b.shape[:-1] == (*a.shape[:-2], a.shape[-1])
    if not (is_paired and _suits_cublas(a, b)):
        return a @ b
    out = empty((*a.shape[:-1], b.shape[-1]), a)
    left, right, products = (x.reshape(-1, *x.shape[-2:]) for x in (a, b, out))
    cublas.multiply(left, right, products, in_tf32())
    return out


def prepared(b: Factor) -> Factor:
    """Return a right factor that is packed once for many products. `b` must not change."""
    if on_host(b) and b.dtype == FLOAT32 and b.size:
        return cpu.packed(_with_lines(b), in_bfloat16())
    return b


def quantized(b: Array) -> Factor:
    """Return a float32 matrix on the host as a right factor of 8 bits for each weight."""
    return int8.quantized(b)


def quantized_xp(xp: Namespace, b: Array) -> Array:
    """The definition of `quantized`: the matrix that its factor stands for.

    Rows are standardized first. A few of GPT-2's are nearly constant and meet huge inputs, which
    would magnify the error of a scale for each column alone.
    """
    means = xp.mean(b, axis=1, keepdims=True)
    peaks = xp.max(xp.abs(b - means), axis=1, keepdims=True)
    row_scales = xp.maximum(xp.std(b, axis=1, keepdims=True), peaks / int8.MAX_DEVIATIONS)
    standard = (b - means) / xp.maximum(row_scales, 1e-30)
    column_scales = xp.max(xp.abs(standard), axis=0) / int8.LEVELS
    levels = xp.round(standard / xp.maximum(column_scales, 1e-30))
    return means + row_scales * levels * column_scales


def stamp_of(weights: Array) -> bytes:
    """Return what differs once factors of these weights are outdated. A GPU's never are."""
    return checksum.checksum(weights) if on_host(weights) else b""


def aligned_size(size: int, like: Array) -> int:
    """Return the room to give a row of `size`: a little more, if tensor cores gain by that."""
    if on_host(like) or not (in_tf32() and cuda.has_tf32()):
        return size
    return round_up(size, cublas.ALIGNMENT)


def zero_padded(matrix: Factor, axis: int, size: int) -> Factor:
    """Return the matrix with zeros after it along an axis, up to `size`, or itself if it fits."""
    rows, columns = shape = unpacked(matrix).shape
    if shape[axis] == size:
        return matrix
    padded = zeros((size, columns) if axis == 0 else (rows, size), matrix)
    padded[:rows, :columns] = matrix
    return padded


def as_rows(x: Array) -> Array:
    """Return x as a matrix, with all axes but the last as one."""
    return x.reshape(-1, x.shape[-1])


def sum_rows(x: Array) -> Array:
    """Return the sum over all axes but the last."""
    x = as_rows(x)
    if on_host(x) and x.dtype == FLOAT32 and x.strides[1] == x.itemsize and x.flags.aligned:
        return sums.column_sums(x)
    if _suits_cuda_sums(x):
        total = empty(x.shape[1:], x)
        cuda_sums.column_sums(x, total)
        return total
    return x.sum(axis=0)


def add_sum_of_rows(total: Array, x: Array) -> None:
    """total += sum_rows(x)."""
    x = as_rows(x)
    fits = _suits_cuda_sums(x) and suit_kernels(total) and total.shape == x.shape[1:]
    if fits and not namespace_of(x).may_share_memory(total, x):
        cuda_sums.column_sums(x, total, add=True)
    else:
        total += sum_rows(x)


def sum_of_squares(vector: Array) -> Array:
    """Return vector . vector, as an array with no axes, so that a GPU need not be waited for."""
    if on_host(vector) and vector.dtype == FLOAT32 and vector.flags.c_contiguous:
        return np.asarray(sums.sum_of_squares(vector))
    if _suits_cublas(vector, vector) and vector.flags.c_contiguous:
        total = empty((), vector)
        cublas.sum_of_squares(vector, total)
        return total
    return namespace_of(vector).asarray(vector @ vector)


def unpacked(b: Factor) -> Array:
    """Return the matrix of a factor, whether or not it is `prepared`."""
    return b.matrix if type(b) in _PREPARED else b


def _multiply_on_cpu(a: HostArray, b: Factor, base: HostArray, out: HostArray) -> None:
    if type(b) is int8.Quantized:
        int8.multiply(np.ascontiguousarray(a), b, base, out)
    else:
        cpu.multiply(_with_lines(a), _with_lines(b), base, out, in_bfloat16())


def _overlaps(out: Array, a: Array, b: Array, bias: Array | None = None) -> bool:
    """Whether writing to `out` could change an operand before it is read."""
    shares = namespace_of(out).may_share_memory
    return shares(out, a) or shares(out, b) or (bias is not None and shares(out, bias))


def _shape_of_product(a: Array, b: Array) -> tuple[int, int]:
    left, right = a.shape, b.shape
    if len(left) != 2 or len(right) != 2 or left[1] != right[0]:
        raise InputError(f"cannot multiply a matrix of shape {left} by one of {right}")
    return left[0], right[1]


def _suits_kernel(a: Array, b: Array, out: Array | None) -> bool:
    if not (on_host(a) and on_host(b) and a.dtype == b.dtype == FLOAT32 and a.size * b.size):
        return False
    return out is None or (
        on_host(out)
        and out.dtype == FLOAT32
        and out.strides[0] >= out.strides[1] == 4
        and out.flags.writeable
    )


def _suits_cublas(a: Array, b: Array) -> bool:
    if on_host(a) or on_host(b):
        return False
    return a.dtype == b.dtype and a.dtype in cublas.EXACT and a.size * b.size > 0


def _suits_cuda_sums(x: Array) -> bool:
    return not on_host(x) and x.dtype == FLOAT32 and x.size > 0 and cublas.row_stride(x) > 0


def _cublas_can_write(out: Array, like: Array) -> bool:
    return not on_host(out) and out.dtype == like.dtype and cublas.row_stride(out) > 0


def _with_lines(matrix: Factor) -> Factor | HostArray:
    """The kernel reads along rows or along columns, so one of them must be contiguous."""
    if type(matrix) is cpu.Packed or (min(matrix.strides) == 4 and matrix.flags.aligned):
        return matrix
    return matrix.copy()
