"""Compiles a `.cu` file through CuPy and launches its kernel.

`cupy.RawKernel` passes whatever it is given, so a wrong dtype would be read as garbage. This
launcher reads the kernel's signature from the source and holds every launch to it.
"""

import operator
import re
from functools import cached_property
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import numpy as np

from xpnlp.backend import on_host

WARP = 32

_FOLDER = Path(__file__).parent
_DTYPES: dict[str, np.dtype[Any]] = {
    "double": np.dtype(np.float64),
    "float": np.dtype(np.float32),
    "float4": np.dtype(np.float32),
    "int": np.dtype(np.int32),
    "long long": np.dtype(np.int64),
    "unsigned long long": np.dtype(np.uint64),
    "Strided": np.dtype(np.float32),  # A matrix whose kernel is also given its row stride.
}


class Parameter(NamedTuple):
    """One parameter of a kernel, as its source declares it."""

    name: str
    dtype: np.dtype[Any]
    alignment: int  # In bytes for a pointer, and 0 for a scalar.
    is_strided: bool


class Kernel:
    """The kernel `name` of a file, with `parts` filled in and `constants` defined as macros."""

    def __init__(
        self, file: str, name: str, parts: dict[str, str] | None = None, **constants: int | str
    ) -> None:
        self.name = name
        macros = "".join(f"#define {macro} {value}\n" for macro, value in constants.items())
        self.source = macros + Template(read_source(file)).substitute(parts or {})
        signature = re.search(rf"__global__ void [^{{;]*?\b{name}\(([^)]*)\)", self.source)
        assert signature, f"{file} has no kernel {name}"
        self.parameters = [_parse(text, constants) for text in signature[1].split(",")]

    @cached_property
    def _compiled(self) -> Any:
        import cupy

        return cupy.RawKernel(self.source, self.name, options=("--std=c++17",))

    def resident_blocks(self, threads: int, shared_bytes: int = 0) -> int:
        """Return how many blocks the GPU runs at the same time, with that dynamic shared memory."""
        import cupy

        if shared_bytes > self._compiled.max_dynamic_shared_size_bytes:
            return 0
        occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        each = occupancy(self._compiled.kernel.ptr, threads, shared_bytes)
        return each * cupy.cuda.Device().attributes["MultiProcessorCount"]

    def launch(
        self, grid: tuple[int, ...], threads: int, *arguments: Any, shared_bytes: int = 0
    ) -> None:
        """Queue the kernel. Raises TypeError for arguments that do not fit its signature."""
        if len(arguments) != len(self.parameters):
            raise TypeError(
                f"{self.name} takes {len(self.parameters)} arguments, not {len(arguments)}"
            )
        checked = tuple(map(self._check, self.parameters, arguments))
        if 0 not in grid:
            self._compiled(grid, (threads,), checked, shared_mem=shared_bytes)

    def _check(self, parameter: Parameter, value: Any) -> Any:
        name, dtype, alignment, is_strided = parameter
        if not alignment:
            # NumPy raises OverflowError for a Python int that does not fit.
            return dtype.type(value if dtype.kind == "f" else operator.index(value))
        if on_host(value) or getattr(value, "dtype", None) != dtype:
            raise TypeError(f"{self.name}: {name} must be a CuPy array of {dtype}")
        if not (is_strided or value.flags.c_contiguous) or value.data.ptr % alignment:
            raise TypeError(f"{self.name}: {name} must be contiguous and {alignment}-byte aligned")
        return value


def read_source(file: str) -> str:
    """Return a file with its headers pasted in, since CuPy's cache looks only at this text."""
    text = (_FOLDER / file).read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda include: read_source(include[1]), text)


def _parse(declaration: str, constants: dict[str, int | str]) -> Parameter:
    *words, name = re.sub(r"\bconst\b|__restrict__|\*", " ", declaration).split()
    c_type = " ".join(words)
    c_type = str(constants.get(c_type, c_type))
    dtype = _DTYPES[c_type]
    alignment = dtype.itemsize * (4 if c_type == "float4" else 1)
    return Parameter(name, dtype, alignment if "*" in declaration else 0, c_type == "Strided")
