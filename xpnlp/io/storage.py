"""The native format: one safetensors file. docs/formats.md describes it."""

import json
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from xpnlp.backend import HostArray, all_finite
from xpnlp.checks import check_choice
from xpnlp.errors import InputError
from xpnlp.io.archives import read_unpacked
from xpnlp.io.files import PathLike, is_compressed, open_output, open_shared, read_blocks, replacing
from xpnlp.io.scratch import scratch_folder

FORMAT_VERSION = 2

# A tensor's dtype and shape, such as ("float32", (None, 100)). None stands for any.
Layout: TypeAlias = tuple[str | None, tuple[int | None, ...]]

_BLOCK_BYTES = 1 << 20
_MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit.
_HEADER_TYPES = {"version": int, "kind": str, "settings": dict, "checksums": dict}
_CLASS_OF_KIND = {
    "vectors": "KeyedVectors",
    "subword vectors": "KeyedVectors",
    "word2vec": "Word2Vec",
    "fasttext": "FastText",
    "doc2vec": "Doc2Vec",
}


class Saved(NamedTuple):
    """What `save` writes."""

    kind: str
    settings: dict[str, Any]
    tensors: dict[str, HostArray]


class Entries(dict[str, Any]):
    """A file's settings or tensors. Asking for one that it lacks refuses the file as damaged."""

    def __init__(self, path: PathLike, entries: Mapping[str, Any]) -> None:
        super().__init__(entries)
        self.path = path

    def __missing__(self, name: str) -> Any:
        raise damaged(self.path, f"it lacks {name!r}")


class Loaded(NamedTuple):
    """What `load` read. It takes no more memory than the file holds, whatever its settings say."""

    kind: str
    settings: Entries
    tensors: Entries

    def check_tensors(self, expected: Mapping[str, Layout]) -> None:
        """Refuse the file unless it has these tensors. Call it before allocating by a setting."""
        for name, (dtype, shape) in expected.items():
            tensor = self.tensors[name]
            fits = tensor.ndim == len(shape) and all(
                size in (None, found) for size, found in zip(shape, tensor.shape, strict=True)
            )
            if dtype not in (None, tensor.dtype.name) or not fits:
                sizes = ", ".join("any" if size is None else str(size) for size in shape)
                problem = f"its {name} is {_layout_of(tensor)}, not {dtype or ''}[{sizes}]"
                raise damaged(self.tensors.path, problem)


def part_of(saved: Loaded, prefix: str) -> Loaded:
    """The tensors of a file's second table of keys, without the prefix of their names."""
    own = {
        name.removeprefix(prefix): x for name, x in saved.tensors.items() if name.startswith(prefix)
    }
    part = saved._replace(tensors=Entries(saved.tensors.path, own))
    _check_keys(part)
    return part


def damaged(path: PathLike, problem: str) -> InputError:
    """The error for a native file whose content is wrong."""
    return InputError(f"{path} is damaged: {problem}; copy or save it again")


def save(path: PathLike, saved: Saved) -> None:
    """Write a native file, compressed if its suffix says so."""
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in saved.tensors.items()}
    for name, tensor in tensors.items():
        check_finite(path, tensor, name)
    header = {
        "version": FORMAT_VERSION,
        "kind": saved.kind,
        "settings": saved.settings,
        "checksums": {name: _checksum(tensor) for name, tensor in tensors.items()},
    }
    # One entry, since safetensors writes several in an order that changes from run to run.
    metadata = {"xpnlp": json.dumps({**header, "checksum": _header_checksum(header)})}

    def write(plain: Path) -> None:
        try:
            save_file(tensors, plain, metadata)
        except SafetensorError as error:
            raise InputError(f"cannot write {path}: {error}") from error

    if not is_compressed(path):
        with replacing(path) as temporary:
            write(temporary)
        return
    with _scratch_file() as plain, open_output(path) as output:
        write(plain)
        with plain.open("rb") as source:
            shutil.copyfileobj(source, output)


def check_finite(path: PathLike, array: HostArray, name: str) -> None:
    """Refuse to write `array` to `path` if it holds NaN or infinity."""
    if not all_finite(array):
        raise InputError(f"{path} was not written: there is NaN or infinity in the {name}")


def load(
    path: PathLike,
    kinds: Sequence[str],
    names: Sequence[str] | None = None,
    mmap: str | None = None,
) -> Loaded:
    """Read and verify a file of one of `kinds`: its settings, and its tensors or those in `names`.

    With `mmap="r"`, float32 matrices are read-only, and mapped unless the file is compressed.
    """
    if mmap is not None:
        check_choice("mmap", mmap, ["r"])
    try:
        with _unpacked(path) as plain, safe_open(plain, framework="numpy") as file:
            header = _checked_header(path, file.metadata() or {})
            _check_kind(path, header["kind"], kinds)
            checksums = header["checksums"]
            wanted = [name for name in checksums if names is None or name in names]
            # Windows cannot remove an unpacked copy while it is mapped.
            matrices = _read_matrices(plain, wanted, mapped=bool(mmap) and plain == path)
            tensors = {n: matrices[n] if n in matrices else file.get_tensor(n) for n in wanted}
    except (SafetensorError, json.JSONDecodeError, TypeError) as error:  # NumPy lacks some dtypes.
        raise InputError(f"{path} is damaged, or is not an xpnlp file ({error})") from None
    for name, tensor in tensors.items():
        if _checksum(tensor) != checksums[name]:
            raise damaged(path, f"the checksum of its {name} is wrong")
        if mmap and name in matrices:
            tensor.setflags(write=False)
    loaded = Loaded(header["kind"], Entries(path, header["settings"]), Entries(path, tensors))
    if "key_bytes" in tensors:
        _check_keys(loaded)
    return loaded


def kind_of(path: PathLike) -> str | None:
    """The kind of a native file, plain or compressed, from its header. None for any other path."""
    if not Path(path).is_file():  # Reading a pipe would use it up.
        return None
    with suppress(OSError, ValueError, LookupError, TypeError):
        head = next(read_blocks(path, 16), b"")
        size = int.from_bytes(head[:8], "little")
        if is_native(head) and size <= _MAX_HEADER_BYTES:
            table = json.loads(next(read_blocks(path, 8 + size))[8:])
            return str(json.loads(table["__metadata__"]["xpnlp"])["kind"])
    return None


def _check_kind(path: PathLike, kind: str, kinds: Sequence[str]) -> None:
    if kind not in kinds:
        remedy = f"; use {_CLASS_OF_KIND[kind]}.load" if kind in _CLASS_OF_KIND else ""
        raise InputError(f"{path} is of the kind {kind!r}, not {kinds[0]!r}{remedy}")


def _read_matrices(path: PathLike, names: Sequence[str], mapped: bool) -> dict[str, HostArray]:
    """The float32 matrices among `names`, of a file whose layout safetensors has checked.

    Its own reader cannot map them, and is slower: NumPy's arrays take huge pages.
    """

    def read(file: IO[bytes], offset: int, shape: tuple[int, int]) -> HostArray:
        if mapped and 0 not in shape:
            return np.asarray(np.memmap(file, "<f4", "r", offset, shape))
        matrix = np.empty(shape, dtype="<f4")
        file.seek(offset)
        file.readinto(matrix)  # type: ignore[attr-defined]
        return matrix

    with open_shared(path) as file:
        size = int.from_bytes(file.read(8), "little")
        return {
            name: read(file, 8 + size + entry["data_offsets"][0], tuple(entry["shape"]))
            for name, entry in json.loads(file.read(size)).items()
            if name in names and entry.get("dtype") == "F32" and len(entry["shape"]) == 2
        }


def is_native(head: bytes) -> bool:
    """Whether a file's first bytes are safetensors': a 64-bit length and a JSON object."""
    return head[4:10] == b'\0\0\0\0{"'


def pack_keys(keys: Sequence[str | int]) -> dict[str, HostArray]:
    """A vocabulary as tensors, since a safetensors header is capped at 100 MB."""
    is_integer = np.zeros(len(keys), dtype=np.uint8)
    words: Any = keys
    if set(map(type, keys)) - {str}:
        is_integer[:] = [not isinstance(key, str) for key in keys]
        words = list(map(str, keys))
    text = "".join(words)
    spellings = words if text.isascii() else (w.encode("utf-8", "surrogatepass") for w in words)
    offsets = np.zeros(len(keys) + 1, dtype=np.int64)
    np.cumsum(np.fromiter(map(len, spellings), dtype=np.int64), out=offsets[1:])
    data = np.frombuffer(text.encode("utf-8", "surrogatepass"), dtype=np.uint8)
    return {"key_bytes": data, "key_offsets": offsets, "key_is_integer": is_integer}


def unpack_keys(tensors: Mapping[str, HostArray]) -> list[str | int]:
    """The keys that `pack_keys` packed."""
    try:
        return _decode_keys(tensors)
    except ValueError as error:
        path = tensors.path if isinstance(tensors, Entries) else "the file"
        raise damaged(path, f"a key cannot be read ({error})") from None


def _decode_keys(tensors: Mapping[str, HostArray]) -> list[str | int]:
    data, offsets = tensors["key_bytes"], tensors["key_offsets"]
    keys: list[Any] = []
    if data.all():  # No key holds a NUL, so one can separate them, which is far faster.
        text = np.insert(data, offsets[1:], 0).tobytes().decode("utf-8", "surrogatepass")
        keys += text.split("\0")[:-1]
    else:
        spellings = (data[a:b].tobytes() for a, b in pairwise(offsets.tolist()))
        keys += (spelling.decode("utf-8", "surrogatepass") for spelling in spellings)
    for row in np.flatnonzero(tensors["key_is_integer"]).tolist():
        keys[row] = int(keys[row])
    return keys


def _check_keys(loaded: Loaded) -> None:
    """Refuse a file whose `key_` tensors do not fit together."""
    tensors = loaded.tensors
    count = tensors["key_is_integer"].size
    loaded.check_tensors(
        {
            "key_bytes": ("uint8", (None,)),
            "key_offsets": ("int64", (count + 1,)),
            "key_is_integer": ("uint8", (count,)),
        }
    )
    offsets = tensors["key_offsets"]
    if offsets[0] != 0 or offsets[-1] != len(tensors["key_bytes"]) or (np.diff(offsets) < 0).any():
        raise damaged(tensors.path, "its key_offsets do not divide its key_bytes")


def _checked_header(path: PathLike, metadata: Mapping[str, str]) -> Entries:
    if "xpnlp" not in metadata:
        raise InputError(f"{path} is a safetensors file, but xpnlp did not write it")
    header = Entries(path, json.loads(metadata["xpnlp"]))
    if header["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {header['version']}, and this xpnlp reads up to "
            f"{FORMAT_VERSION}; upgrade xpnlp"
        )
    if header.pop("checksum", None) != _header_checksum(header):
        raise damaged(path, "the checksum of its settings is wrong")
    for name, expected in _HEADER_TYPES.items():
        if not isinstance(header[name], expected):
            raise damaged(path, f"its {name} is {header[name]!r:.40}")
    return header


def crc_of(arrays: Iterable[Any]) -> int:
    """The CRC-32 of their bytes, end to end."""
    crc = 0
    for array in arrays:
        crc = zlib.crc32(np.ascontiguousarray(array).data, crc)
    return crc


def _layout_of(tensor: HostArray) -> str:
    return f"{tensor.dtype.name}{list(tensor.shape)}"


def _checksum(tensor: HostArray) -> int:
    layout = zlib.crc32(_layout_of(tensor).encode())
    return zlib.crc32(tensor.reshape(-1).view(np.uint8).data, layout)


def _header_checksum(header: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(header, sort_keys=True).encode())


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with scratch_folder() as folder:
        yield folder / "plain"


@contextmanager
def _unpacked(path: PathLike) -> Iterator[PathLike]:
    """Yield `path`, or a plain copy if it is compressed, which safetensors cannot read."""
    with Path(path).open("rb") as file:
        head = file.read(16)
    if is_native(head):
        yield path
        return
    with _scratch_file() as plain:
        with plain.open("wb") as output:
            for block in read_unpacked(path, _BLOCK_BYTES):
                if output.tell() == 0 and not is_native(block):
                    raise InputError(
                        f"{path} is not in xpnlp's native format; name a model that xpnlp saved, "
                        "or open other vectors with KeyedVectors.load"
                    )
                output.write(block)
        yield plain
