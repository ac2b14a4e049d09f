"""Optimizers. A step is one pass over the flat buffers, which also clips and clears gradients."""

from math import inf, sqrt
from typing import Any

from xpnlp import ops
from xpnlp.backend import Array, namespace_of
from xpnlp.checks import checked_number
from xpnlp.nn import Parameters
from xpnlp.ops import fused
from xpnlp.ops.context import own_copy
from xpnlp.ops.graphs import Graphs
from xpnlp.ops.nests import Replayable


def clip_scale(grad: Array, max_norm: float | None) -> Array:
    """Return the factor that brings a gradient within a global norm. It stays on the device."""
    xp = namespace_of(grad)
    if max_norm is None:
        return xp.ones(1, dtype=grad.dtype)
    norm = xp.sqrt(ops.sum_of_squares(grad).reshape(1))
    return xp.minimum(max_norm / (norm + 1e-6), 1)


def clip_grad_norm(parameters: Parameters, max_norm: float) -> None:
    """Clip the gradients in place. An optimizer's `clip` does so without a pass of its own."""
    parameters.check_current()
    parameters.grad *= clip_scale(parameters.grad, max_norm)


class Optimizer(Replayable):
    """Changes the weights by their gradients. Each of `slots` is a flat array of its memory."""

    def __init__(self, parameters: Parameters, lr: float, clip: float | None, *slots: str) -> None:
        self.parameters = parameters
        self.lr = checked_number("the learning rate", lr, float, 0, inf)
        self.clip = checked_number("clip", clip, float, 0, inf) if clip else None
        self.steps = 0
        self.slots = {name: ops.zeros(parameters.data.shape, parameters.data) for name in slots}

    def step(self, lr_scale: float = 1.0) -> None:
        """Update the weights at `lr * lr_scale`, and set the gradients to zero."""
        self._count_step()
        self.update(self._arrays(), clip_scale(self.parameters.grad, self.clip), self.lr * lr_scale)

    def step_through(self, graphs: Graphs, lr_scale: float) -> None:
        """Take the `step` by replaying a graph, where that is possible."""
        kind = type(self)
        is_split = kind.step is Optimizer.step and kind.update is Optimizer.update
        if not (graphs.is_on and self.is_replayable and is_split):
            self.step(lr_scale)
            return
        self._count_step()
        numbers = self.numbers(float(self.lr * lr_scale))
        graphs.run(self._clip_and_apply, None, self.clip, numbers, changes=self._arrays())

    def update(self, arrays: tuple[Array, ...], scale: Array, lr: float) -> None:
        """Change the weights, gradients and slots in `arrays`. `scale` is the clipping factor."""
        self.apply(arrays, scale, *self.numbers(lr))

    def numbers(self, lr: float) -> tuple[float, ...]:
        """Return all the numbers that `apply` needs at this step. A replay gets them afresh."""
        return (lr,)

    def apply(self, arrays: tuple[Array, ...], scale: Array, *numbers: float) -> None:
        """Do the array work of `update`."""
        raise NotImplementedError

    def _count_step(self) -> None:
        self.parameters.check_current()
        self.steps += 1

    def _arrays(self) -> tuple[Array, ...]:
        return self.parameters.data, self.parameters.grad, *self.slots.values()

    def _clip_and_apply(self, _: None, clip: float | None, numbers: Any) -> tuple[None, None]:
        self.apply(self._arrays(), clip_scale(self.parameters.grad, clip), *numbers)
        return None, None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, slots={name: own_copy(x) for name, x in state["slots"].items()})


def _flushed(x: Array) -> Array:
    """Zero what is tiny. A decaying mean would stick at a subnormal, on which a CPU may crawl."""
    return ops.where(x * x > 0, x, 0)


@fused
def _sgd(w: Array, g: Array, scale: Array, lr: float) -> Any:
    return w - lr * scale * g, 0


@fused
def _momentum(w: Array, g: Array, v: Array, scale: Array, lr: float, momentum: float) -> Any:
    v = _flushed(momentum * v + scale * g)
    return w - lr * v, 0, v


class SGD(Optimizer):
    """Stochastic gradient descent, with or without momentum."""

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 0.01,
        momentum: float = 0.0,
        clip: float | None = None,
    ) -> None:
        self.momentum = checked_number("momentum", momentum, float, 0, 1)
        slots = ["velocity"] if momentum else []
        super().__init__(parameters, lr, clip, *slots)

    def numbers(self, lr: float) -> tuple[float, ...]:
        """Return the rate, and the momentum if there is any."""
        return (lr, self.momentum) if self.momentum else (lr,)

    def apply(self, arrays: tuple[Array, ...], scale: Array, *numbers: float) -> None:
        """w -= lr v, where v = momentum v + g."""
        formula = _momentum if self.momentum else _sgd
        formula(*arrays, scale, *numbers, out=arrays)


@fused
def _adagrad(w: Array, g: Array, squares: Array, scale: Array, lr: float, eps: float) -> Any:
    g = scale * g
    squares = squares + g * g
    return w - lr * g / (ops.sqrt(squares) + eps), 0, squares


class AdaGrad(Optimizer):
    """Gives each weight a rate that falls as its gradients add up."""

    def __init__(
        self, parameters: Parameters, lr: float = 0.01, eps: float = 1e-7, clip: float | None = None
    ) -> None:
        super().__init__(parameters, lr, clip, "squares")
        self.eps = eps

    def numbers(self, lr: float) -> tuple[float, ...]:
        """Return the rate and `eps`."""
        return lr, self.eps

    def apply(self, arrays: tuple[Array, ...], scale: Array, *numbers: float) -> None:
        """w -= lr g / sqrt(the sum of g^2 so far)."""
        _adagrad(*arrays, scale, *numbers, out=arrays)


@fused
def _adam(w: Array, g: Array, m: Array, v: Array, scale: Array, *numbers: float) -> Any:
    lr, rate1, rate2, eps, kept = numbers
    g = scale * g
    m = _flushed(m + rate1 * (g - m))
    v = v + rate2 * (g * g - v)
    return kept * w - lr * m / (ops.sqrt(v) + eps), 0, m, v


class Adam(Optimizer):
    """Adam, after Kingma and Ba (2015)."""

    weight_decay = 0.0

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        clip: float | None = None,
    ) -> None:
        super().__init__(parameters, lr, clip, "mean", "mean_square")
        self.betas = [checked_number("a beta", beta, float, 0, 1 - 1e-9) for beta in betas]
        self.eps = eps

    def numbers(self, lr: float) -> tuple[float, ...]:
        """Return how many weights decay and to what share, then three rates and `eps`."""
        # Both means start at zero. The correction for that is folded into `lr` and `eps`.
        correction1, correction2 = (1 - beta**self.steps for beta in self.betas)
        rates = lr * sqrt(correction2) / correction1, *(1 - beta for beta in self.betas)
        decaying = self.parameters.matrix_size if self.weight_decay else 0
        return decaying, 1 - lr * self.weight_decay, *rates, self.eps * sqrt(correction2)

    def apply(self, arrays: tuple[Array, ...], scale: Array, *numbers: Any) -> None:
        """w -= lr m / sqrt(v), where m and v are moving means of g and g^2."""
        decaying, decayed_share, *shared = numbers
        for part, kept in (slice(decaying), decayed_share), (slice(decaying, None), 1.0):
            parts = [array[part] for array in arrays]
            if parts[0].size:
                _adam(*parts, scale, *shared, kept, out=parts)


class AdamW(Adam):
    """Adam that also shrinks the matrices, but not the biases and gains, by lr * weight_decay."""

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        clip: float | None = None,
    ) -> None:
        super().__init__(parameters, lr, betas, eps, clip)
        self.weight_decay = checked_number("weight_decay", weight_decay, float, 0, inf)
