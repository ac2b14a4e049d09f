"""Keeps compiled kernels on disk, each in a file whose name says all that it was compiled from.

Numba's own cache numbers a function's files in an index that has no lock, so one process can be
handed another's kernel. It also trusts a damaged file, and watches only the function's own source,
though a kernel takes in code from others.
"""

import hashlib
import pickle
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize, sigutils
from numba.core.runtime import rtsys

_CHECKSUM_BYTES = 32
_IMPORT = re.compile(rb"(?:from|import) xpnlp\.kernels[^(\n]*(?:\([^)]*\))?")
# Read now, since the files may be replaced while this process runs the code that it imported.
_SOURCES = {path: path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))}


def digest(*values: object) -> str:
    """Return 16 hexadecimal digits that stand for the `repr` of the values."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def cache_on_disk(dispatcher: Any) -> None:
    """Make a Numba function keep what it compiles. Warns if there is nowhere to keep it."""
    try:
        dispatcher._cache = _DiskCache(dispatcher.py_func)
    except RuntimeError:  # Numba has tried each of its folders.
        folder = numba.config.CACHE_DIR or Path(__file__).with_name("__pycache__")
        _warn_of_folder(str(folder), "not writable")


class _DiskCache(caching.FunctionCache):
    """Numba's folder and its form of compiled code, with our own files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        self.function = function
        self.module_prefix = f"{source.stem}.{sys.implementation.cache_tag}."
        self.current_prefix = f"{self.module_prefix}{fingerprint(source)}."

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the kernel for these argument types, or None if it must be compiled."""
        # Numba's own cache would import all of its compiler here, and SciPy's BLAS with it.
        rtsys.initialize(context)
        path = self._path(signature, context.codegen())
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(path, code):
            return None
        return self._impl.rebuild(context, pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write the kernel's file. If that fails or meets another writer, its checksum shows it."""
        if not self._impl.check_cachable(compiled):
            return
        path = self._path(signature, compiled.codegen)
        code = serialize.dumps(self._impl.reduce(compiled))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._remove_stale_files()
            path.write_bytes(_checksum(path, code) + code)
        except OSError as error:
            _warn_of_folder(self.cache_path, error.strerror)

    def _path(self, signature: Any, codegen: Any) -> Path:
        """The qualified name holds the kernel's constants, and `magic_tuple` the processor."""
        argument_types, _ = sigutils.normalize_signature(signature)
        identity = self.function.__qualname__, self.function.__code__.co_firstlineno
        variant = digest(identity, [str(each) for each in argument_types], codegen.magic_tuple())
        name = f"{self.current_prefix}{self.function.__name__}.{variant}.kernel"
        return Path(self.cache_path, name)

    def _remove_stale_files(self) -> None:
        for path in Path(self.cache_path).glob(f"{self.module_prefix}*.kernel"):
            if not path.name.startswith(self.current_prefix):
                with suppress(OSError):  # Another process was first, or on Windows has it open.
                    path.unlink()


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


@cache
def fingerprint(source: Path) -> str:
    """Return a digest of Numba's version, a file, and the kernel sources that it imports."""
    texts = [_SOURCES.get(source) or source.read_bytes()]
    for text in texts:  # The list grows as imports are found.
        names = re.findall(r"\w+", b" ".join(_IMPORT.findall(text)).decode())
        texts += [new for path, new in _SOURCES.items() if path.stem in names and new not in texts]
    return digest(numba.__version__, hashlib.sha256(b"".join(texts)).digest())


@cache  # Once. Python's own record of warnings is cleared whenever Numba compiles.
def _warn_of_folder(folder: str, reason: str | None) -> None:
    warnings.warn(
        f"cannot keep compiled kernels in {folder} ({reason}), so each run compiles them again; "
        "set NUMBA_CACHE_DIR to a writable folder with room",
        stacklevel=1,
    )
