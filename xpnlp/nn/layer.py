"""What every layer is, and the parameters that layers hold."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from xpnlp import ops
from xpnlp.backend import Array, HostArray, Namespace, to_host
from xpnlp.errors import InputError
from xpnlp.ops.context import untouched_zeros
from xpnlp.ops.products import Factor

Rng: TypeAlias = np.random.Generator
Cache: TypeAlias = Any

_ALIGNMENT = 16  # Each parameter starts on a cache line.
_is_sketching: ContextVar[bool] = ContextVar("is_sketching", default=False)


class Param:
    """An array that training changes, with the sum of its gradients."""

    def __init__(self, data: Array) -> None:
        self.data = data
        self.home: Parameters | None = None

    @cached_property
    def grad(self) -> Array:
        return ops.zeros(self.data.shape, self.data)

    @property
    def factor(self) -> Factor:
        """`data` as the right factor of a product. It is laid out once while weights are frozen."""
        layouts = _layouts.get()
        if layouts is None:
            return self.data
        if self not in layouts:
            layouts[self] = ops.prepared(self.data)
        return layouts[self]

    @property
    def T(self) -> "Param":
        """The same weights, transposed, for a second layer to share."""
        return _Transposed(self)


_layouts: ContextVar[dict[Param, Factor] | None] = ContextVar("layouts", default=None)


@contextmanager
def frozen_weights() -> Iterator[None]:
    """Promise that no weight changes inside, which speeds up many small products."""
    token = _layouts.set({})
    try:
        yield
    finally:
        _layouts.reset(token)


class _Transposed(Param):
    def __init__(self, original: Param) -> None:
        self.original = original

    data = property(lambda self: self.original.data.T)
    grad = property(lambda self: self.original.grad.T)

    def __setattr__(self, name: str, value: Array) -> None:
        if name == "original":
            super().__setattr__(name, value)
        else:  # As at the end of `grad += ...`.
            getattr(self, name)[...] = value


class Layer:
    """`forward` returns the output and a cache. `backward` takes the output's gradient and that
    cache, adds to the gradients of the parameters, and returns the gradient of each input."""

    is_random = False  # Whether `forward` takes `rng`, a generator while training and else None.
    carries_state = False  # Whether it takes `state`, and has the next one as a second output.

    def __init__(self, xp: Namespace) -> None:
        self.xp = xp

    def forward(self, *inputs: Any, **options: Any) -> tuple[Any, Cache]:
        raise NotImplementedError

    def backward(self, dy: Any, cache: Cache, /) -> Any:
        raise NotImplementedError

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """The output alone."""
        return self.forward(*inputs, **options)[0]

    def options(self, rng: Rng | None) -> dict[str, Any]:
        """The keywords that pass `rng` on to this layer, if it takes one."""
        return {"rng": rng} if self.is_random else {}

    def param(self, values: HostArray) -> Param:
        if _is_sketching.get():
            return Param(values)
        return Param(self.xp.asarray(values.astype(np.float32, order="C")))

    def named_params(self) -> dict[str, Param]:
        """The parameters in this layer's attributes and below. A shared one has its first name."""
        names: dict[Param, str] = {}
        for name, param in _find_params(self, ()):
            names.setdefault(param.original if isinstance(param, _Transposed) else param, name)
        return {name: param for param, name in names.items()}

    def parameters(self) -> "Parameters":
        params = self.named_params()
        if not params:
            raise InputError(f"this {type(self).__name__} has no parameters")
        home = next(iter(params.values())).home
        if home and home.params == params and not home.is_outdated:
            return home
        return Parameters(params)


def _find_params(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Param]]:
    if isinstance(value, Param):
        yield ".".join(path), value
    elif isinstance(value, Layer | dict | list | tuple):
        value = vars(value) if isinstance(value, Layer) else value
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _find_params(part, (*path, str(name)))


class Parameters:
    """A model's parameters, moved into one flat `data` and one flat `grad`. Matrices come first."""

    def __init__(self, params: dict[str, Param]) -> None:
        self.params = params
        self.is_outdated = False
        self.places: dict[str, slice] = {}
        size = self.matrix_size = 0
        for name, param in sorted(params.items(), key=lambda item: item[1].data.ndim < 2):
            self.places[name] = slice(size, size + param.data.size)
            size += -(-param.data.size // _ALIGNMENT) * _ALIGNMENT
            self.matrix_size = size if param.data.ndim >= 2 else self.matrix_size
        like = next(iter(params.values())).data
        self.data, self.grad = untouched_zeros(size, like), untouched_zeros(size, like)
        for name, param in params.items():
            shape, place = param.data.shape, self.places[name]
            self.data[place] = param.data.reshape(-1)
            if "grad" in vars(param):  # A model that only predicts never touches its gradients.
                self.grad[place] = param.grad.reshape(-1)
            param.data, param.grad = (flat[place].reshape(shape) for flat in (self.data, self.grad))
            if param.home:
                param.home.is_outdated = True
            param.home = self

    @property
    def count(self) -> int:
        return sum(param.data.size for param in self.params.values())

    def by_name(self, flat: Array | None = None) -> dict[str, HostArray]:
        """The weights, or another array of their layout, as NumPy arrays that may be views."""
        flat = to_host(self.data if flat is None else flat)
        return {n: flat[self.places[n]].reshape(p.data.shape) for n, p in self.params.items()}

    def load(self, arrays: Mapping[str, HostArray]) -> None:
        found = {name: array.shape for name, array in arrays.items()}
        wanted = {name: param.data.shape for name, param in self.params.items()}
        for name in sorted(found | wanted):
            if found.get(name) != wanted.get(name):
                raise InputError(
                    f"the weights do not fit the model: {name} is {found.get(name, 'missing')}, "
                    f"where the model has {wanted.get(name, 'none')}"
                )
        for name, param in self.params.items():
            ops.copy_into(param.data, arrays[name])


def count_weights(build: Callable[[], Layer]) -> int:
    """How many weights a model would have, without the memory or the time to draw them."""
    token = _is_sketching.set(True)
    try:
        return sum(param.data.size for param in build().named_params().values())
    finally:
        _is_sketching.reset(token)


def normal(rng: Rng | int | None, shape: tuple[int, ...], scale: float | None = None) -> HostArray:
    """First weights, drawn on the host so that both backends get the same. As in the book, the
    default scale is one over the root of the number of inputs."""
    if _is_sketching.get():
        return np.broadcast_to(np.float32(0), shape)
    values = np.random.default_rng(rng).standard_normal(shape, dtype=np.float32)
    values *= shape[0] ** -0.5 if scale is None else scale
    return values
