"""Fast forms of the definitions in `xpnlp.ops`: Numba in `cpu`, CUDA C in `cuda`."""

if __name__ != "xpnlp.kernels":
    # Numba's cache records module names, so one import under another name would spoil it.
    raise ImportError("import this folder as xpnlp.kernels")
