"""The arrays that training changes, and the flat buffers that hold those of a whole model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from math import ceil
from typing import Any

from xpnlp import ops
from xpnlp.backend import Array, HostArray, to_host
from xpnlp.errors import InputError
from xpnlp.ops.context import own_copy, untouched_zeros
from xpnlp.ops.products import Factor, quantized

_ALIGNMENT = 16  # Floats. Each parameter starts on a cache line.


class Param:
    """An array that training changes, `data`, with the sum of its gradients, `grad`.

    Once it has a `home`, both are views of that one's flat buffers, and change only in place.
    """

    home: "Parameters | None" = None
    _edits = 0  # How often it has been given other arrays. A graph holds the addresses that it saw.

    def __init__(self, data: Array) -> None:
        self.data = data

    @cached_property
    def grad(self) -> Array:
        """The sum of the gradients since the optimizer's last step, in the shape of `data`."""
        return ops.zeros(self.data.shape, self.data)

    @property
    def factor(self) -> Factor:
        """`data` as the right factor of a product. It is packed once while weights are frozen."""
        factors = _frozen_factors.get()
        return self.data if factors is None else factors[self]

    @property
    def T(self) -> "Param":
        """The same weights, transposed, for a second layer to share."""
        return Transposed(self)

    def rebind(self, data: Array, grad: Array) -> None:
        """Use these arrays from now on, even if they lie outside the flat buffers."""
        vars(self).update(data=data, grad=grad, _edits=self._edits + 1)

    def __setattr__(self, name: str, value: Any) -> None:
        if self.home:
            _refuse_new_array(self, name, value)
        elif value is not vars(self).get(name, value):
            vars(self)["_edits"] = self._edits + 1
        vars(self)[name] = value

    def __getstate__(self) -> dict[str, Any]:
        # A copy has no home until a `Parameters` is made for it, or is copied with it.
        state = {name: value for name, value in vars(self).items() if name != "home"}
        if "grad" in state and not state["grad"].any():
            del state["grad"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        arrays = {name: own_copy(state[name]) for name in ("data", "grad") if name in state}
        vars(self).update(state | arrays)


class Transposed(Param):
    """Another parameter's weights and gradients, seen transposed."""

    original: Param

    def __init__(self, original: Param) -> None:
        vars(self)["original"] = original

    data = property(lambda self: self.original.data.T)
    grad = property(lambda self: self.original.grad.T)
    T = property(lambda self: self.original)

    def __setattr__(self, name: str, value: Array) -> None:
        ops.copy_into(getattr(self, name), value)  # `grad += ...` ends by assigning.


def _refuse_new_array(holder: Any, name: str, value: Any) -> None:
    # `data += ...` ends by assigning the same array, which passes.
    if name in ("data", "grad") and value is not vars(holder).get(name, value):
        raise InputError(
            f"`{name}` lies in the model's flat buffer, so training and saving would miss a new "
            f"array; write into it with `.{name}[...] = values`"
        )


class Factors(dict[Param, Factor]):
    """Each weight as a right factor, packed at its first use, and rounded if `int8`."""

    def __init__(self, int8: bool = False) -> None:
        self._prepare = quantized if int8 else ops.prepared

    def __missing__(self, param: Param) -> Factor:
        # If another thread came first, its copy stays.
        return self.setdefault(param, self._prepare(param.data))


_frozen_factors: ContextVar[Factors | None] = ContextVar("factors", default=None)


@contextmanager
def frozen_weights(factors: Factors | None = None) -> Iterator[None]:
    """Speed up many small products, by packing each weight once. No weight may change inside."""
    if factors is None:
        factors = _frozen_factors.get()
    token = _frozen_factors.set(Factors() if factors is None else factors)
    try:
        yield
    finally:
        _frozen_factors.reset(token)


class Parameters:
    """A model's parameters, moved into one flat `data` and one flat `grad`. Matrices come first."""

    def __init__(self, params: dict[str, Param]) -> None:
        self._allocate(params)
        self._move_in()

    def _allocate(self, params: dict[str, Param]) -> None:
        self.params = params
        self.is_outdated = False  # Whether the model now has a parameter that lies elsewhere.
        self.places: dict[str, slice] = {}
        size = self.matrix_size = 0
        for name, param in sorted(params.items(), key=lambda item: item[1].data.ndim < 2):
            self.places[name] = slice(size, size + param.data.size)
            size += ceil(param.data.size / _ALIGNMENT) * _ALIGNMENT
            if param.data.ndim >= 2:
                self.matrix_size = size
        like = next(iter(params.values())).data
        self.data, self.grad = untouched_zeros(size, like), untouched_zeros(size, like)

    def _move_in(self) -> None:
        for name, param in self.params.items():
            data, grad = self._view(self.data, name), self._view(self.grad, name)
            ops.copy_into(data, param.data)
            if "grad" in vars(param):  # A model that only predicts never touches its gradients.
                ops.copy_into(grad, param.grad)
            param.rebind(data, grad)
            if param.home:
                param.home.is_outdated = True
            param.home = self

    def _view(self, flat: Array, name: str) -> Array:
        return flat[self.places[name]].reshape(self.params[name].data.shape)

    @property
    def count(self) -> int:
        """The number of weights."""
        return sum(param.data.size for param in self.params.values())

    def by_name(self, flat: Array | None = None) -> dict[str, HostArray]:
        """Return NumPy copies of the weights, or of the parts of a flat array such as `grad`."""
        if flat is None:
            return copy_weights(self.params)
        return {name: to_host(self._view(flat, name)).copy() for name in self.params}

    def load(self, arrays: Mapping[str, HostArray]) -> None:
        """Set the weights from what `by_name` gave. Every name and shape must fit."""
        set_weights(self.params, arrays)

    def check_current(self) -> None:
        """Raise InputError unless the flat buffers still hold the model's weights."""
        if self.is_outdated:
            raise InputError(
                "some of these parameters have been replaced, or have moved to another model; "
                "call `parameters()` on the whole model again, and make a new optimizer"
            )

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse_new_array(self, name, value)
        vars(self)[name] = value

    def __getstate__(self) -> tuple[dict[str, Param], bool]:
        # A copied view is no longer a view, so the copy builds its buffers afresh.
        return self.params, self.is_outdated

    def __setstate__(self, state: tuple[dict[str, Param], bool]) -> None:
        params, is_outdated = state
        self._allocate(params)
        self.is_outdated = is_outdated
        if not is_outdated:
            self._move_in()


def copy_weights(params: Mapping[str, Param]) -> dict[str, HostArray]:
    """Return a NumPy copy of each parameter's weights."""
    return {name: to_host(param.data).copy() for name, param in params.items()}


def set_weights(params: Mapping[str, Param], arrays: Mapping[str, HostArray]) -> None:
    """Copy each array into the parameter of its name, after checking that all of them fit."""
    found = {name: array.shape for name, array in arrays.items()}
    wanted = {name: param.data.shape for name, param in params.items()}
    for name in sorted(found | wanted):
        if found.get(name) != wanted.get(name):
            raise InputError(
                f"the weights do not fit the model: {name} is {found.get(name, 'missing')}, "
                f"where the model has {wanted.get(name, 'none')}"
            )
    for name, param in params.items():
        ops.copy_into(param.data, arrays[name])
