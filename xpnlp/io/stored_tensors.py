"""The tensors in another program's safetensors file, each read only when it is wanted."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from xpnlp.backend import HostArray
from xpnlp.errors import InputError

# NumPy has no bfloat16, so safetensors' own reader cannot give it. Nor can it map a file.
_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class StoredTensor(NamedTuple):
    """Where a tensor lies in a file."""

    path: Path
    offset: int
    dtype: str  # By safetensors' name.
    shape: tuple[int, ...]

    def read(self) -> HostArray:
        """Return its floats, mapped from the file without a copy unless they are bfloat16."""
        if self.dtype not in _FLOATS:
            raise InputError(
                f"{self.path} has weights of the type {self.dtype}; save the model in float32, "
                "float16 or bfloat16"
            )
        values = np.asarray(np.memmap(self.path, _FLOATS[self.dtype], "r", self.offset, self.shape))
        if self.dtype == "BF16":  # The upper half of a float32.
            return np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return values


def stored_tensors(path: Path) -> dict[str, StoredTensor]:
    """Return the tensors in a safetensors file by name, after checking its layout."""
    try:
        with safe_open(path, framework="numpy"), path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(size))
    except SafetensorError as error:
        raise InputError(
            f"{path} is cut short or damaged ({error}); download it again, and after `git clone` "
            "run `git lfs pull`"
        ) from None
    header.pop("__metadata__", None)
    return {
        name: StoredTensor(path, 8 + size + x["data_offsets"][0], x["dtype"], tuple(x["shape"]))
        for name, x in header.items()
    }
