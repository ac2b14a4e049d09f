"""Running text, line by line, for the models that write text of their own."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, repeat
from typing import Any, TypeAlias

from xpnlp.errors import InputError
from xpnlp.io.files import PathLike
from xpnlp.io.scratch import scratch_folder
from xpnlp.text.columns import TextReader
from xpnlp.text.sources import lines_of, list_files
from xpnlp.text.spill import naming_full_disk
from xpnlp.text.tables import Column

# A file or a folder, a list of those as Path objects, or the lines themselves.
Text: TypeAlias = PathLike | Iterable[os.PathLike[str]] | Iterable[str]

LONGEST_PART = 1 << 20
_SAMPLE_CHARACTERS = 1 << 23
_GOES_ON = "\r\n"  # In a spool, this follows a part that does not end its line.
_BREAKS = re.compile("[\n-\r\x1c-\x1f\x85\u2028\u2029]")  # The spaces that have no width.


def tidy(line: str) -> str:
    """A line with composed characters and single spaces, however its file was saved."""
    return " ".join(_composed(line).split())


def spaced(line: str) -> str:
    """A line with composed characters, and with its spaces and tabs as they are."""
    return _BREAKS.sub(" ", _composed(line))


def verbatim(text: str) -> str:
    """A text as it is, but for what saving it may have added: CRs and a byte-order mark."""
    text = text.encode("utf-8", "replace").decode()  # No lone surrogates.
    return text.replace("\ufeff", "").replace("\r\n", "\n")


def _composed(line: str) -> str:
    return line if line.isascii() else unicodedata.normalize("NFC", verbatim(line))


def files_in(text: Text) -> list[str] | None:
    """The files that a text names, with those in its folders, or None if it is lines."""
    paths = paths_in(text)
    return None if paths is None else list_files(paths)


def paths_in(text: Any) -> list[PathLike] | None:
    """The files and folders that a text names, or None if it is lines."""
    if isinstance(text, str | os.PathLike):
        if isinstance(text, str) and ("\n" in text or len(text) > 1024):
            raise InputError("a string is taken as a path; pass text itself as a list of lines")
        return [text]
    if not (isinstance(text, list | tuple) and text):
        return None
    if all(isinstance(item, os.PathLike) for item in text):
        return list(text)
    if all(isinstance(item, str) and os.path.isfile(item) for item in text):  # noqa: PTH113
        raise InputError("a list of strings is taken as lines; pass files as pathlib.Path objects")
    return None


def read_parts(text: Text, encoding: str, column: Column | None = None) -> Iterator[str]:
    """Each line with its "\\n". One of more than LONGEST_PART characters comes in several parts."""
    files = files_in(text)
    if files is None:
        return _given_lines(text)
    reader = TextReader(encoding, column)
    return chain.from_iterable(lines_of(reader.pieces(file), LONGEST_PART) for file in files)


def read_lines(
    text: Text, encoding: str, column: Column | None = None, longest: int = sys.maxsize
) -> Iterator[str]:
    """Each line, item or table row, with its "\\n". A file's comes in parts if over `longest`."""
    files = files_in(text)
    if files is None:
        return _given_lines(text)
    reader = TextReader(encoding, column)
    pieces = (reader.pieces(file, line_for_row=True) for file in files)
    return chain.from_iterable(lines_of(each, longest) for each in pieces)


def _given_lines(lines: Text) -> Iterator[str]:
    if not isinstance(lines, Iterable):
        raise InputError(f"the text must be a path or lines, not {type(lines).__name__}")
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            raise InputError(f"line {number} is {line!r:.40}, not a string")
        yield line.removesuffix("\n") + "\n"


def tidy_parts(text: Text, encoding: str, column: Column | None = None) -> Iterator[str]:
    """`read_parts`, tidied, without the blank lines."""
    is_open = False  # Whether the last part left its line unfinished.
    for part in read_parts(text, encoding, column):
        words = tidy(part)
        end = part[-1] if part[-1] in "\n " else ""
        if words or (is_open and end == "\n"):
            is_open = end != "\n"
            yield words + end


def spaced_parts(text: Text, encoding: str, column: Column | None = None) -> Iterator[str]:
    """`read_parts` with indentation and blank lines, but with none at the end of a line or text."""
    is_open, blank_lines = False, 0
    for part in read_parts(text, encoding, column):
        ends_line = part.endswith("\n")
        for line in map(spaced, part.removesuffix("\n").split("\n")):  # An item may hold several.
            if line.strip() or is_open:
                yield from repeat("\n", blank_lines)
                yield line.rstrip() + "\n" if ends_line else line
                is_open, blank_lines = not ends_line, 0
            elif ends_line:
                blank_lines += 1


class Spool:
    """Parts in a temporary file, so that a pipe or a generator can be read many times."""

    def __init__(self, parts: Iterable[str]) -> None:
        self.characters = 0
        with naming_full_disk(), ExitStack() as stack:
            self.path = stack.enter_context(scratch_folder()) / "text"
            with self.path.open("w", encoding="utf-8", newline="\n") as file:
                for part in parts:
                    self.characters += len(part)
                    file.write(part if part.endswith("\n") else part + _GOES_ON)
            self._removal = stack.pop_all()

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *_: object) -> None:
        self._removal.close()

    def __iter__(self) -> Iterator[str]:
        with self.path.open(encoding="utf-8", newline="\n") as file:
            yield from (line.removesuffix(_GOES_ON) for line in file)


def sample_of(parts: Iterable[str], characters: int) -> list[str]:
    """Parts from all over a text of so many characters, which come to a few million of them."""
    sample, share, owed = [], _SAMPLE_CHARACTERS / max(characters, 1), 1.0
    for part in parts:
        if owed > 0:
            sample.append(part.rstrip())
            owed -= len(part)
        owed += share * len(part)
    return sample
