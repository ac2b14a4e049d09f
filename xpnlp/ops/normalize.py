"""Layer normalization of the rows of a matrix. The backward finds the statistics again."""

from xpnlp.backend import Array, Namespace, namespace_of, on_host
from xpnlp.errors import InputError
from xpnlp.kernels.cpu import normalize as cpu
from xpnlp.kernels.cuda import normalize as cuda
from xpnlp.ops.context import empty, suit_kernels
from xpnlp.ops.products import sum_rows

EPS = 1e-5


def normalize(x: Array, gain: Array, bias: Array) -> Array:
    _check_fit(x, gain.shape == bias.shape == x.shape[1:], gain)
    if not suit_kernels(x, gain, bias):
        return normalize_xp(namespace_of(x), x, gain, bias)
    y = empty(x.shape, x)
    (cpu if on_host(x) else cuda).normalize(x, gain, bias, EPS, y, False)
    return y


def normalize_backward(dy: Array, x: Array, gain: Array) -> tuple[Array, Array]:
    """The gradients of x and of the gain."""
    _check_fit(dy, dy.shape == x.shape and gain.shape == x.shape[1:], gain)
    if not suit_kernels(dy, x, gain):
        return normalize_backward_xp(namespace_of(x), dy, x, gain)
    both = empty((2, *x.shape), x)
    (cpu if on_host(x) else cuda).normalize(x, gain, dy, EPS, both, True)
    return both[0], sum_rows(both[1])


def _check_fit(x: Array, fits: bool, gain: Array) -> None:
    if not fits:
        raise InputError(f"an array of shape {x.shape} does not fit this layer norm of {gain.size}")


def normalize_xp(xp: Namespace, x: Array, gain: Array, bias: Array) -> Array:
    return _standardized(xp, x)[0] * gain + bias


def normalize_backward_xp(xp: Namespace, dy: Array, x: Array, gain: Array) -> tuple[Array, Array]:
    (unit, scale), dunit = _standardized(xp, x), dy * gain
    shift, slope = (xp.mean(a, axis=1, keepdims=True) for a in (dunit, dunit * unit))
    return (dunit - shift - unit * slope) * scale, xp.sum(dy * unit, axis=0)


def _standardized(xp: Namespace, x: Array) -> tuple[Array, Array]:
    centred = x - xp.mean(x, axis=1, keepdims=True)
    scale = 1 / xp.sqrt(xp.mean(centred * centred, axis=1, keepdims=True) + EPS)
    return centred * scale, scale
