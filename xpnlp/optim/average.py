"""Averaging the weights over the steps of a run, which evens out the noise of the last ones."""

from collections.abc import Iterator
from contextlib import contextmanager

from xpnlp import ops
from xpnlp.checks import checked_number
from xpnlp.nn import Parameters
from xpnlp.ops import fused

_towards = fused(lambda mean, weights, share: mean + share * (weights - mean))
_swapped = fused(lambda a, b: (b, a))


class Average:
    """The plain mean of the weights at each `update`, or with `decay` under 1, a moving one."""

    def __init__(self, parameters: Parameters, decay: float = 1.0) -> None:
        self.parameters = parameters
        self.decay = checked_number("decay", decay, float, 0, 1)
        self.mean = ops.zeros(parameters.data.shape, parameters.data)
        self.count = 0

    def update(self) -> None:
        self.count += 1
        share = max(1 / self.count, 1 - self.decay)
        _towards(self.mean, self.parameters.data, share, out=self.mean)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside, the model has the averaged weights, if there are any yet."""
        pair = (self.mean, self.parameters.data) if self.count else None
        if pair:
            _swapped(*pair, out=pair)
        try:
            yield
        finally:
            if pair:
                _swapped(*pair, out=pair)
