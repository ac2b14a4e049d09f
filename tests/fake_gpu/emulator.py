"""Compiles CUDA C for the CPU and runs it under the checks of runtime.cpp."""

import ctypes
import os
import re
import subprocess
import tempfile
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
_FLAGS = ["-std=c++17", "-O1", "-fPIC", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", f"-I{HERE}"]
_SHARED = re.compile(r"__shared__ ([\w ]+?) (\w+)((?:\[[^\]]+\])+);")
_numbers = count()


class KernelFault(Exception):
    """The kernel did something that would be a fault, or a gamble, on a GPU."""


@cache
def _workshop():
    folder = tempfile.TemporaryDirectory(prefix="xpnlp-emulator-")
    _compiler("-O2", "-c", HERE / "runtime.cpp", "-o", Path(folder.name) / "runtime.o")
    return folder


def _compiler(*arguments):
    command = [os.environ.get("CXX", "c++"), *_FLAGS, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@cache
def _library(source, name, architecture):
    folder = Path(_workshop().name)
    stem = folder / f"{name}-{next(_numbers)}"
    # Each shared array gets an allocation of its own, so that an overrun cannot land in the next.
    source = _SHARED.sub(
        r"auto& \2 = *(\1(*)\3)emulator::shared_array(__COUNTER__, sizeof(\1\3));", source
    )
    entry = f'extern "C" void entry(void** arguments) {{ call_kernel({name}, arguments); }}'
    stem.with_suffix(".cpp").write_text(f'#include "cuda.h"\n{source}\n{entry}\n')
    instrumented = ["-fsanitize=thread,alignment", f"-D__CUDA_ARCH__={architecture}"]
    _compiler(*instrumented, "-c", stem.with_suffix(".cpp"), "-o", stem.with_suffix(".o"))
    _compiler("-shared", stem.with_suffix(".o"), folder / "runtime.o", "-o", f"{stem}.so")
    library = ctypes.CDLL(f"{stem}.so")
    library.launch.restype = ctypes.c_char_p
    return library


def _span(array):
    first, stop = np.lib.array_utils.byte_bounds(array)
    return stop - first


def launch(source, name, grid, block, arguments, architecture=900):
    """`arguments` are NumPy arrays, which are passed as pointers, and NumPy scalars."""
    library = _library(source, name, architecture)
    sizes = np.array([_span(a) if isinstance(a, np.ndarray) else 0 for a in arguments], np.uintp)
    values = [
        np.array(a.ctypes.data, np.uintp) if isinstance(a, np.ndarray) else np.array(a)
        for a in arguments
    ]
    addresses = np.array([value.ctypes.data for value in values], np.uintp)
    grid_x, grid_y = (*grid, 1)[:2]
    seed = grid_x  # Fixes the order in which warps take turns.
    fault = library.launch(
        library.entry,
        addresses.ctypes,
        sizes.ctypes,
        ctypes.c_size_t(len(values)),
        grid_x,
        grid_y,
        *block,
        seed,
    )
    if fault:
        raise KernelFault(f"{name}: {fault.decode()}")
