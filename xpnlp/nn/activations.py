"""Activations. Most cache their output, from which their slope follows."""

from math import pi, sqrt

from xpnlp.backend import Array
from xpnlp.nn.layer import Layer
from xpnlp.ops import fused, sigmoid, tanh, where
from xpnlp.ops.cross_entropy import log_softmax

_GELU_SCALE, _GELU_CUBE = 2 * sqrt(2 / pi), 0.044715


def relu(x: Array) -> Array:
    """Return max(0, x)."""
    return where(x < 0, 0, x)


class _Elementwise(Layer):
    function: fused
    gradient: fused

    def forward(self, x: Array) -> tuple[Array, Array]:
        """Return y, which is also the cache."""
        y = self.function(x)
        return y, y

    def backward(self, dy: Array, y: Array) -> Array:
        """Return the gradient of x."""
        return self.gradient(dy, y)


class Sigmoid(_Elementwise):
    """y = 1 / (1 + exp(-x))."""

    function = fused(sigmoid)
    gradient = fused(lambda dy, y: dy * y * (1 - y))


class Tanh(_Elementwise):
    """y = tanh(x)."""

    function = fused(tanh)
    gradient = fused(lambda dy, y: dy * (1 - y * y))


class ReLU(_Elementwise):
    """y = max(0, x)."""

    function = fused(relu)
    gradient = fused(lambda dy, y: where(y > 0, dy, 0))


def _gelu_gate(x: Array) -> Array:
    return sigmoid(_GELU_SCALE * x * (1 + _GELU_CUBE * x * x))


@fused
def _gelu(x: Array) -> Array:
    return x * _gelu_gate(x)


@fused
def _gelu_gradient(dy: Array, x: Array) -> Array:
    gate = _gelu_gate(x)
    dgate = gate * (1 - gate) * _GELU_SCALE * (1 + 3 * _GELU_CUBE * x * x)
    return dy * (gate + x * dgate)


class GELU(Layer):
    """y = x P(Z < x) for a standard normal Z, in the approximation by tanh that GPT-2 uses."""

    def forward(self, x: Array) -> tuple[Array, Array]:
        """Return y. The cache is x."""
        return _gelu(x), x

    def backward(self, dy: Array, x: Array) -> Array:
        """Return the gradient of x."""
        return _gelu_gradient(dy, x)


ACTIVATIONS: dict[str, type[Layer]] = {"relu": ReLU, "gelu": GELU}  # Of a Transformer.


class Softmax(Layer):
    """y = exp(x) / sum(exp(x)), over the last axis."""

    def forward(self, x: Array) -> tuple[Array, Array]:
        """Return y, which is also the cache."""
        y = self.xp.exp(log_softmax(self.xp, x))
        return y, y

    def backward(self, dy: Array, y: Array) -> Array:
        """Return the gradient of x."""
        return y * (dy - self.xp.sum(dy * y, axis=-1, keepdims=True))
