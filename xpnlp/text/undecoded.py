"""Reading a large UTF-8 file without decoding it, since decoding holds the GIL.

A word that the table knows is already valid and in the tokenizer's form, and so is any in ASCII.
Only the few others are decoded. That takes a tokenizer that only cuts at spaces.
"""

import codecs
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.errors import InputError
from xpnlp.io.files import read_blocks
from xpnlp.ops.words import SENTENCE_END, Scanned, WordTable, new_words_beyond_ascii
from xpnlp.text.cleaning import without_empty_sentences
from xpnlp.text.columns import TextReader
from xpnlp.text.sources import STANDARD_INPUT, read_text
from xpnlp.text.tokenizers import BLOCK_CHARACTERS, Splitter

_LEAST_BYTES = 1 << 22  # A file's start is decoded anyway, to see whether it is a table.
_BLOCK_BYTES = BLOCK_CHARACTERS
_SAMPLES, _SAMPLE_BYTES = 4, 1024


@dataclass(frozen=True)
class Undecoded:
    """A block of a file that splits no word."""

    path: str
    start: bytes  # Of its first word, from the read before.
    rest: memoryview
    check_file: Callable[[], None]  # Raises the error that names a fault's line and remedy.

    def sample(self) -> tuple[str, float]:
        """Return some text from all over the block, and about how many characters the block has."""
        starts = range(0, len(self.rest), max(_SAMPLE_BYTES, len(self.rest) // _SAMPLES + 1))
        data = b" ".join(self.rest[start : start + _SAMPLE_BYTES] for start in starts)
        text = data.decode(errors="ignore")
        return text, (len(self.start) + len(self.rest)) * len(text) / len(data)

    def scan(self, table: WordTable, splitter: Splitter) -> Scanned:
        """Return the block with the words that its decoded text would have."""
        block = table.scan(self.start, self.rest)
        has_nul = block.text.min() == 0
        if block.text.max() < 0x80 and not has_nul:
            return block
        lines, places = new_words_beyond_ascii(block)
        words = lines.decode(errors="ignore")
        if has_nul or words.encode() != lines:
            self.check_file()
            raise InputError(f"{self.path} changed while it was read; read a copy of it")
        if (spaced := splitter.spaced(words)) == words:
            return block
        return _replaced(block, places, table.scan(spaced.encode(), keeps_lines=True))


def can_stay_undecoded(path: str, reader: TextReader, splitter: Splitter) -> bool:
    """Whether a file is large, can be read again, and is prose in UTF-8 that is cut at spaces."""
    # pathlib would take longer than reading a small file does.
    is_large = path != STANDARD_INPUT and os.path.getsize(path) >= _LEAST_BYTES  # noqa: PTH202
    if not (is_large and splitter.only_cuts_at_spaces and reader.holds_prose(path)):
        return False
    is_utf16 = next(read_blocks(path, 2), b"") in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return codecs.lookup(reader.encoding).name == "utf-8" and not is_utf16


def undecoded_blocks(path: str, splitter: Splitter) -> Iterator[Undecoded]:
    """Yield a file's bytes, and then a line end."""

    lock = threading.Lock()  # Many threads may meet a fault, but only one need look for its line.

    @cache
    def first_fault() -> InputError | None:
        try:
            deque(splitter.blocks(read_text(path, "utf-8")), maxlen=0)
        except InputError as error:
            return error
        return None

    def check_file() -> None:
        with lock:
            if fault := first_fault():
                raise fault

    any_break = "|".join(splitter.breaks or "").encode()
    first_break, last_break = re.compile(any_break), re.compile(b"(?s).*(?:%s)" % any_break)
    start = b""
    for data in read_blocks(path, _BLOCK_BYTES):
        first = first_break.search(data)
        if len(start) + (first.end() if first else len(data)) >= BLOCK_CHARACTERS:
            check_file()
        if last := last_break.match(data):
            yield Undecoded(path, start, memoryview(data)[: last.end()], check_file)
            start = data[last.end() :]
        else:
            start += data
    yield Undecoded(path, start, memoryview(b"\n"), check_file)


def _replaced(block: Scanned, places: HostArray, lines: Scanned) -> Scanned:
    """Return a block with the words of line k, which may be none, in place of id places[k]."""
    is_end = lines.ids == SENTENCE_END
    words, line_of_word = lines.ids[~is_end], np.cumsum(is_end)[~is_end]
    words[words < 0] -= len(block.text)  # Their text comes after the block's.
    ids = np.insert(np.delete(block.ids, places), places[line_of_word] - line_of_word, words)
    return Scanned(np.concatenate([block.text, lines.text]), without_empty_sentences(ids))
