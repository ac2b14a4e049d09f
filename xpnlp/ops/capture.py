"""What an op does differently while a graph is captured, when no value can be read or sent."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from xpnlp.backend import Array, on_host
from xpnlp.errors import InputError
from xpnlp.kernels.cpu.jit import launch
from xpnlp.kernels.cuda import graphs as cuda

KEYS_PER_STEP = 1024  # The deepest translator draws 322.

_exceeded: ContextVar[Array | None] = ContextVar("exceeded", default=None)


@contextmanager
def capturing(exceeded: Array) -> Iterator[None]:
    """Inside, a graph is captured. If it meets a bad id, it writes their limit to `exceeded`."""
    token = _exceeded.set(exceeded)
    try:
        yield
    finally:
        _exceeded.reset(token)


def is_capturing() -> bool:
    """Whether the arrays at hand stand for those of batches to come."""
    return _exceeded.get() is not None


def ids_checked_at_replay(ids: Array, count: int) -> Array:
    """Return ids that each replay checks against `count`. A GPU's become int32."""
    if not on_host(ids):
        return cuda.ids_below(ids, count, _exceeded.get())
    launch(lambda: check_id_range(min(ids.flat), max(ids.flat), count))  # They are few.
    return ids


def check_id_range(lowest: int, highest: int, count: int) -> None:
    """Raise InputError unless ids of this range all lie in a table of `count` rows."""
    if lowest < 0 or highest >= count:
        raise InputError(f"ids run from {lowest} to {highest}, outside 0 to {count - 1}")


def highest_known(x: Array) -> int:
    """Return the greatest of some integers, or 0 during a capture."""
    return 0 if is_capturing() else int(x.max())


class DeviceKeys:
    """Stands for a generator during a capture. Each replay fills it with that one's next keys."""

    def __init__(self, keys: Array) -> None:
        self.unused = iter(keys)


def next_keys(rng: np.random.Generator) -> Array:
    """Return the keys that `draw_key` would give, and leave the generator as it is."""
    bits = rng.bit_generator
    state, keys = bits.state, bits.random_raw(KEYS_PER_STEP)
    bits.state = state
    return keys


def draw_key(rng: np.random.Generator | DeviceKeys) -> Array:
    """Return 64 random bits, as a key for `uniform`."""
    if isinstance(rng, DeviceKeys):
        return next(rng.unused)
    return np.uint64(rng.bit_generator.random_raw())
