"""Activations. Each caches its output, from which its slope follows."""

from xpnlp.backend import Array
from xpnlp.nn.layer import Layer
from xpnlp.ops import fused, sigmoid, tanh, where
from xpnlp.ops.cross_entropy import log_softmax


def relu(x: Array) -> Array:
    return where(x < 0, 0, x)


class _Elementwise(Layer):
    function: fused
    gradient: fused

    def forward(self, x: Array) -> tuple[Array, Array]:
        y = self.function(x)
        return y, y

    def backward(self, dy: Array, y: Array) -> Array:
        return self.gradient(dy, y)


class Sigmoid(_Elementwise):
    function = fused(sigmoid)
    gradient = fused(lambda dy, y: dy * y * (1 - y))


class Tanh(_Elementwise):
    function = fused(tanh)
    gradient = fused(lambda dy, y: dy * (1 - y * y))


class ReLU(_Elementwise):
    function = fused(relu)
    gradient = fused(lambda dy, y: where(y > 0, dy, 0))


class Softmax(Layer):
    """Over the last axis."""

    def forward(self, x: Array) -> tuple[Array, Array]:
        y = self.xp.exp(log_softmax(self.xp, x))
        return y, y

    def backward(self, dy: Array, y: Array) -> Array:
        return y * (dy - self.xp.sum(dy * y, axis=-1, keepdims=True))
