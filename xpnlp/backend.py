"""The choice between NumPy and CuPy, and the way from one to the other."""

import os
import sys
from functools import cache
from importlib import import_module
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from xpnlp.checks import check_choice
from xpnlp.errors import BackendError, install_command

Array: TypeAlias = Any  # A NumPy or a CuPy array.
HostArray: TypeAlias = NDArray[Any]
Namespace: TypeAlias = Any

BACKENDS = ("auto", "numpy", "cupy")
_HOST_TYPES = (np.ndarray, np.generic)
_PROBE = 'extern "C" __global__ void probe(int* flag) { *flag = 1; }'
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # Values of cudaError_t.


def resolve_backend(backend: str | None = None) -> str:
    """Return "numpy" or "cupy", from the argument or else from XPNLP_BACKEND."""
    name = backend or os.environ.get("XPNLP_BACKEND") or "auto"
    check_choice("backend" if backend else "XPNLP_BACKEND", name, BACKENDS)
    if name == "numpy":
        return name
    problem = cupy_problem()
    if problem and name == "cupy":
        raise BackendError(f"the cupy backend cannot run: {problem}")
    return "numpy" if problem else "cupy"


def cpu_backend(backend: str | None, feature: str) -> str:
    """Return "numpy", for a feature that only the CPU has, unless the GPU is asked for by name."""
    check_choice("backend", backend or "auto", BACKENDS)
    if backend == "cupy":
        raise BackendError(f"{feature} runs only on the CPU; leave it out, or use backend numpy")
    return "numpy"


def get_namespace(backend: str | None = None) -> Namespace:
    """Return the array-api-compat namespace that array code takes as `xp`."""
    return import_module(f"array_api_compat.{resolve_backend(backend)}")


@cache
def cupy_problem() -> str | None:
    """Say why CuPy cannot run a kernel and cuBLAS here and how to fix it, or None if it can."""
    install = (
        f"{install_command('cuda13')} (or cuda12, for a driver older than 580, or for a GPU older "
        "than Turing, such as a P100, V100 or GTX 10xx)"
    )
    try:
        import cupy
    except ImportError as error:
        state = "is not installed" if error.name == "cupy" else f"fails to import ({_gist(error)})"
        return f"CuPy {state}; {install}"
    try:
        flag = cupy.empty(1, dtype=np.int32)
        cupy.RawKernel(_PROBE, "probe")((1,), (1,), (flag,))
        flag.get()
        cublas = import_module("nvmath.bindings.cublas")
        cublas.destroy(cublas.create())
    except Exception as error:  # CuPy's errors share no base class.
        if isinstance(error, ImportError) and (error.name or "").startswith("nvmath"):
            return f"nvmath-python, through which cuBLAS is called, is not installed; {install}"
        status = getattr(error, "status", None)
        if status == _INSUFFICIENT_DRIVER:
            return "there is no NVIDIA driver, or it is too old for this CuPy; install a newer one"
        if status == _NO_DEVICE:
            return "the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES"
        if "--gpu-architecture" in str(error):  # NVRTC 13 compiles for Turing and later.
            return (
                "this GPU is too old for this CUDA; run `pip uninstall cupy-cuda13x`, and then "
                + install_command("cuda12")
            )
        first_line = str(error).lower().partition("\n")[0]  # The rest lists libraries that exist.
        for name, role in ("NVRTC", "the kernel compiler"), ("cuBLAS", "the matrix library"):
            if name.lower() in first_line:
                return f"{name}, {role}, is missing or broken ({_gist(error)}); {install}"
        return f"a test kernel failed ({_gist(error)}); check the GPU with nvidia-smi"
    return None


def _gist(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


def gpu_name() -> str:
    """Return the name of the current GPU."""
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()


def free_gpu_bytes() -> int:
    """Return the current GPU's free bytes, with those that CuPy's pool keeps for reuse."""
    import cupy

    free, _ = cupy.cuda.Device().mem_info
    return free + cupy.get_default_memory_pool().free_bytes()


def on_host(array: Array) -> bool:
    """Return whether the array is NumPy's."""
    return isinstance(array, _HOST_TYPES)


def is_host(xp: Namespace) -> bool:
    """Return whether the namespace is NumPy's."""
    return xp.__name__.endswith("numpy")


def namespace_of(array: Array) -> Namespace:
    """Return the `xp` that the array belongs to."""
    name = "array_api_compat.numpy" if on_host(array) else "array_api_compat.cupy"
    return sys.modules.get(name) or import_module(name)


def to_host(array: Array) -> HostArray:
    """Return a NumPy array as it is, and a NumPy copy of a CuPy array."""
    return array if on_host(array) else array.get()


def all_finite(array: Array) -> bool:
    """Return whether the array holds neither NaN nor infinity."""
    # Both reach the minimum or the maximum, so no second array is needed.
    return array.size == 0 or (isfinite(float(array.min())) and isfinite(float(array.max())))
