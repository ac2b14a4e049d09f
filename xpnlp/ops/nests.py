"""Nested tuples and lists, as the steps of a graph take and give them.

Their arrays, floats and generators are variables. Ints, strings, layers and None are constants.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from xpnlp.kernels.cpu.jit import launch

Nested: TypeAlias = Any


class Replayable:
    """A layer or an optimizer, which says whether a graph may replay its work.

    This package's own classes may be replayed. Any other must say so itself, whatever its base.
    """

    is_replayable = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.is_replayable = vars(cls).get("is_replayable", cls.__module__.startswith("xpnlp."))


_NESTS = (tuple, list)
_CONSTANTS = (int, str, type(None), Replayable)


def is_array(x: Any) -> bool:
    """Whether x is an array of either backend, or a NumPy number."""
    return hasattr(x, "dtype")


def signature(nested: Nested, found: list[Any] | None = None) -> Any:
    """Return all that a graph takes for granted about a nest. Its variables go to `found`."""
    if isinstance(nested, _NESTS):
        return tuple([signature(part, found) for part in nested])
    has_shape = hasattr(nested, "dtype")
    if not has_shape and isinstance(nested, _CONSTANTS):
        return id(nested) if isinstance(nested, Replayable) else nested
    if found is not None:
        found.append(nested)
    return (nested.shape, nested.dtype) if has_shape else type(nested)


def variables(nested: Nested) -> list[Any]:
    """Return the variables in order."""
    found: list[Any] = []
    signature(nested, found)
    return found


def size_of(nested: Nested) -> int:
    """Return the bytes of a nest of arrays."""
    return sum(x.nbytes for x in variables(nested))


def mapped(function: Callable[[Any], Any], nested: Nested) -> Nested:
    """Return the same nest, with `function` of each variable."""
    if not isinstance(nested, _NESTS):
        return nested if isinstance(nested, _CONSTANTS) else function(nested)
    parts = [mapped(function, part) for part in nested]
    return type(nested)(*parts) if hasattr(nested, "_fields") else type(nested)(parts)


def copied(nested: Nested) -> Nested:
    """Return the same nest, with a copy of each array."""
    return mapped(lambda x: x.copy(), nested)


def assign(targets: Nested, values: Nested) -> None:
    """Copy each array of `values` into its like among the `targets`."""
    for target, x in zip(variables(targets), variables(values), strict=True):
        if x is not target:
            launch(operator.setitem, target, ..., x)
