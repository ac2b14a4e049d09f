"""Products with a sparse matrix, on either backend."""

from collections.abc import Callable
from typing import Any

from xpnlp.backend import Array
from xpnlp.kernels.cpu import sparse as cpu


def multiplier(matrix: Any, backend: str, workers: int) -> Callable[[Array], Array]:
    """The function dense -> matrix @ dense, for a float32 CSR array on the host."""
    if backend == "numpy":
        return lambda dense: cpu.multiply(matrix, dense, workers)
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    matrix = matrix.sorted_indices()  # CuPy would sort it on the device, in several copies.
    parts = tuple(map(cupy.asarray, (matrix.data, matrix.indices, matrix.indptr)))
    return csr_matrix(parts, shape=matrix.shape).__matmul__
