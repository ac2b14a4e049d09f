"""Reading files that may be compressed, and writing files that appear whole or not at all."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from xopen import xopen

from xpnlp.errors import InputError
from xpnlp.io.scratch import scratch_folder
from xpnlp.io.streams import is_stream, open_stream

PathLike: TypeAlias = str | os.PathLike[str]

_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_SECONDS_FOR_READERS = 1.0


def is_compressed(path: PathLike) -> bool:
    """Whether a file's suffix names a compression."""
    return Path(path).suffix.lower() in _COMPRESSED_SUFFIXES


def format_suffix(path: PathLike) -> str:
    """The suffix that names the format: ".vec" for both a.vec and a.VEC.gz."""
    # pathlib would take longer than reading a small file does.
    stem, suffix = os.path.splitext(os.fspath(path).lower())  # noqa: PTH122
    return os.path.splitext(stem)[1] if suffix in _COMPRESSED_SUFFIXES else suffix  # noqa: PTH122


def read_blocks(path: PathLike, size: int) -> Iterator[bytes]:
    """Yield the bytes of a plain or compressed file, or of standard input for "-"."""
    with xopen(path, "rb", threads=0) as file:
        try:
            # A pipe's reader must not wait for a full block: the writer may be waiting for it.
            read = file.read1 if path == "-" else file.read  # type: ignore[attr-defined]
            while block := read(size):
                yield block
        except Exception as error:  # Each decompressor has error types of its own.
            raise InputError(f"{path}: the file is cut short or damaged ({error})") from error


def open_shared(path: PathLike) -> IO[bytes]:
    """Open a file to read or map it, in a way that lets a writer replace it meanwhile."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        share_all, read = 7, _winapi.GENERIC_READ  # Python's `open` does not share deleting.
        handle = _winapi.CreateFile(
            os.fspath(path), read, share_all, 0, _winapi.OPEN_EXISTING, 0, 0
        )
        return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb")
    return Path(path).open("rb")


def check_writable(path: PathLike) -> None:
    """Fail now if `replacing(path)` would fail later, before hours go into its content."""
    with _temporary_for(path):
        pass


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path. If the block succeeds, that takes the place of the file at `path`, or
    is sent to the stream there."""
    with _temporary_for(path) as temporary:
        if is_stream(path):
            yield temporary
            with temporary.open("rb") as content, open_stream(path) as stream:
                shutil.copyfileobj(content, stream)
            return
        target = Path(path).resolve()  # Write through a link, not over it.
        mode = (target if target.exists() else temporary).stat().st_mode
        yield temporary
        flush_to_disk(temporary)
        with suppress(OSError):  # CIFS and WSL's drives may have no modes.
            temporary.chmod(mode)  # A writer may have put a private file of its own in its place.
        _put_in_place(temporary, target)


@contextmanager
def open_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file for `replacing`, compressed if its suffix says so."""
    with replacing(path) as temporary, xopen(temporary, "wb", threads=0) as file:
        yield file


@contextmanager
def _temporary_for(path: PathLike) -> Iterator[Path]:
    folder = None
    if not is_stream(path):
        target = Path(path).resolve()
        if os.fspath(path).endswith(("/", os.sep)) or (target.exists() and not target.is_file()):
            raise InputError(f"cannot write {path}: it is a folder or a disk; name a file")
        if target.exists() and not os.access(target, os.W_OK):
            problem = "cannot write: the file is read-only"
            raise PermissionError(errno.EACCES, problem, os.fspath(path))
        folder = target.parent
    try:
        with scratch_folder(folder) as scratch:
            temporary = scratch / f"output{Path(path).suffix.lower()}"  # It names the compression.
            temporary.touch()
            yield temporary
    except OSError as error:
        raise OSError(error.errno, f"cannot write: {error.strerror}", os.fspath(path)) from error


def flush_to_disk(path: Path) -> None:
    """Wait until a file's content is on the disk, so that a power cut cannot empty it."""
    with path.open("r+b") as file:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # The file system has no fsync.
                raise


def _put_in_place(temporary: Path, target: Path) -> None:
    """Rename `temporary` to `target`. If that cannot be done, it is kept under another name."""
    try:
        if sys.platform == "win32":
            _replace_despite_readers(temporary, target)
        else:
            temporary.replace(target)
    except OSError as error:
        spare = target.with_name(f"new-{os.getpid()}-{target.name}")
        temporary.replace(spare)
        raise OSError(error.errno, f"{error.strerror}; the result is in {spare}") from error


def _replace_despite_readers(temporary: Path, target: Path) -> None:
    """Windows renames nothing over a file that is open."""
    deadline = time.monotonic() + _SECONDS_FOR_READERS
    while time.monotonic() < deadline:  # A virus scanner soon lets go.
        with suppress(PermissionError):
            temporary.replace(target)
            return
        with suppress(PermissionError):  # A reader from `open_shared` goes on with the old file.
            target.replace(temporary.with_name("old"))
        time.sleep(0.01)
    shutil.copyfile(temporary, target)  # The only way past any other reader.
