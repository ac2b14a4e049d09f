"""What every layer is, and how it gets its first weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from inspect import signature
from typing import Any, Self, TypeAlias

import numpy as np

from xpnlp.backend import HostArray, Namespace
from xpnlp.errors import InputError
from xpnlp.io import storage
from xpnlp.io.files import PathLike
from xpnlp.nn.parameters import Param, Parameters, Transposed, copy_weights, set_weights
from xpnlp.ops.nests import Replayable
from xpnlp.runtime.forking import fork_safe_lock

Rng: TypeAlias = np.random.Generator
Cache: TypeAlias = Any

KIND = "layer"
_moving_params = fork_safe_lock()  # Threads that ask for the flat buffers get the same ones.
_is_blank: ContextVar[bool] = ContextVar("is_blank", default=False)


class Layer(Replayable):
    """A function with its gradient. It holds parameters, but no activations."""

    # Both follow from the signature of `forward`, unless a subclass sets them.
    is_random = False  # It takes `rng`: a generator while training, and else None.
    carries_state = False  # It takes `state`, and gives the next one as a second output.
    _edits = 0  # How often an attribute has been set. A graph holds the values that it saw.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _derive_flag(cls, "is_random", "rng")
        _derive_flag(cls, "carries_state", "state")

    def __init__(self, xp: Namespace) -> None:
        self.xp = xp

    def forward(self, *inputs: Any, **options: Any) -> tuple[Any, Cache]:
        """Return the output, and a cache of what `backward` needs."""
        raise NotImplementedError

    def backward(self, dy: Any, cache: Cache, /) -> Any:
        """Add to each parameter's gradient, and return the gradient of each input."""
        raise NotImplementedError

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Return the output of `forward` alone."""
        return self.forward(*inputs, **options)[0]

    def lay_out(self, *inputs: Any) -> tuple[Any, ...]:
        """Return a batch's inputs as `forward` takes them. It runs on the host before each step."""
        return inputs

    def options(self, rng: Rng | None) -> dict[str, Any]:
        """Return the keywords that pass `rng` on to this layer, if it takes one."""
        return {"rng": rng} if self.is_random else {}

    def param(self, values: HostArray) -> Param:
        """Return a float32 parameter on this layer's backend, which starts as `values`."""
        if _is_blank.get():
            zero = self.xp.zeros((), dtype=self.xp.float32)
            return Param(self.xp.broadcast_to(zero, values.shape))
        return Param(self.xp.asarray(values.astype(np.float32, order="C")))

    def named_params(self) -> dict[str, Param]:
        """Return the parameters in this layer's attributes and below, by paths such as `a.0.b`.

        A shared one has its first name. Saved files hold these names, and checkpoints their order.
        """
        names: dict[Param, str] = {}
        for name, param in _find_params(self):
            names.setdefault(param, name)
        return {name: param for param, name in names.items()}

    def parameters(self) -> Parameters:
        """Return all the parameters in flat buffers, for an optimizer. Call it on a whole model."""
        params = self.named_params()
        if not params:
            raise InputError(f"this {type(self).__name__} has no parameters")
        with _moving_params:
            home = next(iter(params.values())).home
            if home and home.params == params and not home.is_outdated:
                return home
            return Parameters(params)

    def save(self, path: PathLike) -> None:
        """Write the weights, by name, to a file in the native format."""
        storage.save(path, storage.Saved(KIND, {}, copy_weights(self.named_params())))

    def load(self, path: PathLike) -> Self:
        """Read the weights that a layer of the same build saved into this one, and return it."""
        params, arrays = self.named_params(), storage.load(path, [KIND]).tensors
        for name, param in params.items():
            if param.data.ndim == 0 and name in arrays:  # The file holds a number as a vector.
                arrays[name] = arrays[name].squeeze()
        set_weights(params, arrays)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        # An optimizer must not go on training weights that the model has dropped.
        if name in vars(self):
            kept = {param for _, param in _find_params(value)}
            for _, param in _find_params(vars(self)[name]):
                if param.home and param not in kept:
                    param.home.is_outdated = True
        super().__setattr__(name, value)
        vars(self)["_edits"] = self._edits + 1

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"xp": self.xp.__name__}  # A module cannot be pickled.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, xp=import_module(state["xp"]))


def _derive_flag(cls: type, flag: str, keyword: str) -> None:
    """Set `flag` to whether a new `forward` takes `keyword` after its input."""
    nearest = vars(next(base for base in cls.__mro__ if vars(base).keys() & {flag, "forward"}))
    if flag in nearest:
        return
    arguments = list(signature(nearest["forward"]).parameters.values())
    takes_keyword = keyword in [argument.name for argument in arguments[2:]]
    # With **options, it takes whatever the layer that it extends does.
    if takes_keyword or all(argument.kind != argument.VAR_KEYWORD for argument in arguments):
        setattr(cls, flag, takes_keyword)


def _find_params(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Param]]:
    if isinstance(value, Param):
        yield ".".join(path), value.original if isinstance(value, Transposed) else value
    elif isinstance(value, Layer):
        yield from _find_params(vars(value), path)
    elif isinstance(value, dict | list | tuple):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _find_params(part, (*path, str(name)))


def layers_in(value: Any) -> Iterator[Layer]:
    """Yield a layer and all those in its attributes and below."""
    if isinstance(value, Layer):
        yield value
        yield from layers_in(vars(value))
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from layers_in(part)


@contextmanager
def blank_weights() -> Iterator[None]:
    """Inside, new layers get read-only zeros, which take no time to draw and no memory.

    `parameters()` then gives them room, for weights that are about to be loaded.
    """
    token = _is_blank.set(True)
    try:
        yield
    finally:
        _is_blank.reset(token)


def count_weights(build: Callable[[], Layer]) -> int:
    """Return how many weights a model would have, without the memory or the time to draw them."""
    with blank_weights():
        return sum(param.data.size for param in build().named_params().values())


def normal(rng: Rng | int | None, shape: tuple[int, ...], scale: float | None = None) -> HostArray:
    """Return first weights, drawn on the host so that both backends get the same.

    As in the book, the default scale is one over the root of the number of inputs.
    """
    if _is_blank.get():
        return np.broadcast_to(np.float32(0), shape)
    values = np.random.default_rng(rng).standard_normal(shape, dtype=np.float32)
    values *= shape[0] ** -0.5 if scale is None else scale
    return values
