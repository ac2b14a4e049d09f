"""The recurrent cells: what one time step does with its gates, element by element.

A gate arrives as x Wx + h Wh + b. `cell` takes the gates and the state, and gives the next state.
`cell_backward` also takes the gradients of that, and gives those of the gates and the state, short
of what flows back through Wh. It computes the activations again, rather than store them.
"""

from typing import Any

from xpnlp.backend import Array
from xpnlp.nn.activations import relu
from xpnlp.nn.recurrent import Recurrent
from xpnlp.ops import sigmoid, tanh, where


class RNN(Recurrent):
    """h = tanh(x Wx + h Wh + b)."""

    gates = products = states = 1

    @staticmethod
    def cell(a: Array, h: Array) -> tuple[Any, ...]:
        return (tanh(a),)

    @staticmethod
    def cell_backward(a: Array, h: Array, dh: Array) -> tuple[Any, ...]:
        return dh * (1 - tanh(a) * tanh(a)), 0


class ReluRNN(RNN):
    """h = max(0, x Wx + h Wh + b)."""

    @staticmethod
    def cell(a: Array, h: Array) -> tuple[Any, ...]:
        return (relu(a),)

    @staticmethod
    def cell_backward(a: Array, h: Array, dh: Array) -> tuple[Any, ...]:
        return where(a > 0, dh, 0), 0


class LSTM(Recurrent):
    """The state is (h, c). The gates are in the book's order: forget, new, input, output."""

    gates, products, states = 4, 4, 2

    @staticmethod
    def cell(f: Array, g: Array, i: Array, o: Array, h: Array, c: Array) -> tuple[Any, ...]:
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        return sigmoid(o) * tanh(c), c

    @staticmethod
    def cell_backward(
        f: Array, g: Array, i: Array, o: Array, h: Array, c: Array, dh: Array, dc: Array
    ) -> tuple[Any, ...]:
        f, g, i, o = sigmoid(f), tanh(g), sigmoid(i), sigmoid(o)
        shown = tanh(f * c + i * g)
        dc = dc + dh * o * (1 - shown * shown)
        df = dc * c * f * (1 - f)
        dg = dc * i * (1 - g * g)
        di = dc * g * i * (1 - i)
        do = dh * shown * o * (1 - o)
        return df, dg, di, do, 0, dc * f


class GRU(Recurrent):
    """The reset gate applies after the product with Wh, as in cuDNN and PyTorch. So the candidate
    comes in two halves: the first gate has only x Wx in it, and the last has only h Wh."""

    gates, products, states = 4, 3, 1

    @staticmethod
    def cell(from_x: Array, r: Array, z: Array, from_h: Array, h: Array) -> tuple[Any, ...]:
        candidate = tanh(from_x + sigmoid(r) * from_h)
        return (candidate + sigmoid(z) * (h - candidate),)

    @staticmethod
    def cell_backward(
        from_x: Array, r: Array, z: Array, from_h: Array, h: Array, dh: Array
    ) -> tuple[Any, ...]:
        r, z = sigmoid(r), sigmoid(z)
        candidate = tanh(from_x + r * from_h)
        dcandidate = dh * (1 - z) * (1 - candidate * candidate)
        dr = dcandidate * from_h * r * (1 - r)
        dz = dh * (h - candidate) * z * (1 - z)
        return dcandidate, dr, dz, dcandidate * r, dh * z


CELLS: dict[str, type[Recurrent]] = {"lstm": LSTM, "gru": GRU, "rnn": RNN, "relu": ReluRNN}
