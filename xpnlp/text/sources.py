"""Finding a corpus's files and decoding them."""

import codecs
import errno
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
import webencodings

from xpnlp.checks import check_encoding
from xpnlp.errors import InputError
from xpnlp.io.files import PathLike, read_blocks

Paths: TypeAlias = PathLike | Iterable[PathLike]

STANDARD_INPUT = "-"
BLOCK_BYTES = 1 << 20
_BYTES_FOR_NUMPY = 1 << 13  # It counts far faster, but takes microseconds to start.
_SYSTEM_FILES = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}


def list_files(paths: Paths) -> list[str]:
    """Each path, with a folder replaced by the visible files in and below it, in name order."""
    files: list[str] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"corpus_file takes paths, not {type(path).__name__}; pass token lists as sentences"
            )
        path = os.fspath(path)
        if path != STANDARD_INPUT and not Path(path).exists():
            raise FileNotFoundError(errno.ENOENT, "no such file or folder", path)
        is_folder = path != STANDARD_INPUT and Path(path).is_dir()
        files += _walk(Path(path), set()) if is_folder else [path]
    return files


def _walk(folder: Path, seen: set[Path]) -> Iterator[str]:
    seen.add(folder.resolve())
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in _SYSTEM_FILES:
            continue
        if not entry.is_dir():
            yield entry.path
        elif Path(entry).resolve() not in seen:  # A link may lead back up.
            yield from _walk(Path(entry), seen)


def split_lines(text: str) -> list[str]:
    """Cut at LF, CRLF or CR, and not at the other breaks that `str.splitlines` knows."""
    return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).split("\n")


def lines_of(pieces: Iterable[str], longest: int) -> Iterator[str]:
    """Each line with its "\\n". One of more than `longest` characters comes in several parts.

    Only LF ends a line, unless the text starts with CRs and no LF. U+2028 never does.
    """
    ending, rest = None, ""
    for piece in pieces:
        ending = ending or next((end for end in "\n\r" if end in piece), None)
        *lines, rest = (rest + piece).split(ending or "\n")
        yield from (line + "\n" for line in lines)
        if len(rest) > longest:
            cut = rest.rfind(" ", 1, -1) + 1 or len(rest) - 1
            yield rest[:cut]
            rest = rest[cut:]
    if rest:
        yield rest + "\n"


def display_name(path: str) -> str:
    """What a message calls a file."""
    return "standard input" if path == STANDARD_INPUT else path


def read_text(path: str, encoding: str) -> Iterator[str]:
    """Yield a file's text in pieces. A byte-order mark overrides `encoding`."""
    check_encoding(encoding)
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    decoder = webencodings.IncrementalDecoder(codec, errors="strict")
    name = display_name(path)
    remedy = "name the file's encoding, such as --encoding gbk or --encoding latin-1"
    line, offset = 1, 0
    for block in chain(read_blocks(path, BLOCK_BYTES), [b""]):
        offset += len(block)
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].count(b"\n")
            byte = offset - len(error.object) + error.start
            raise InputError(
                f"{name}, line {line} (byte {byte}): not valid {error.encoding}; {remedy}"
            ) from None
        except UnicodeError as error:
            raise InputError(f"{name}: {error}; {remedy}") from None
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{name}, line {line}: a NUL character, so this is not plain text; "
                "unpack an archive first, or name UTF-16 without a mark by --encoding utf-16-le"
            )
        line += _line_ends(block)
        yield text


def _line_ends(block: bytes) -> int:
    if len(block) < _BYTES_FOR_NUMPY:
        return block.count(b"\n")
    return int(np.count_nonzero(np.frombuffer(block, dtype=np.uint8) == ord("\n")))
