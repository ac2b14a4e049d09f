"""gensim's two helpers for turning text into token lists."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from xpnlp.text.sources import list_files, read_text, split_lines
from xpnlp.text.tokenizers import get_tokenizer

_LETTERS = re.compile(r"[^\W\d]+")


class LineSentence:
    """The token lists of a file's lines, as often as they are asked for.

    It takes an open file, or whatever `corpus_file` does, which a model then reads just as fast.
    """

    def __init__(
        self, source: Any, max_sentence_length: int | None = None, limit: int | None = None
    ) -> None:
        self.source, self.max_sentence_length, self.limit = source, max_sentence_length, limit

    @property
    def is_whole_files(self) -> bool:
        is_whole = self.max_sentence_length is None and self.limit is None
        return is_whole and not hasattr(self.source, "read")

    def __iter__(self) -> Iterator[list[str]]:
        for tokens in islice(self._lines(), self.limit):
            if step := self.max_sentence_length:
                yield from (tokens[start : start + step] for start in range(0, len(tokens), step))
            elif tokens:
                yield tokens

    def _lines(self) -> Iterator[list[str]]:
        tokenizer = get_tokenizer("whitespace")
        if hasattr(self.source, "read"):
            self.source.seek(0)
            for line in self.source:
                yield tokenizer.tokenize(line.decode() if isinstance(line, bytes) else line)
            return
        tokens: list[str] = []
        for file in list_files(self.source):
            for block in tokenizer.blocks(chain(read_text(file, "utf-8"), "\n")):
                *whole, rest = split_lines(tokenizer.spaced(block))
                for line in whole:
                    yield tokens + line.split() if tokens else line.split()
                    tokens = []
                tokens += rest.split()


def simple_preprocess(
    doc: str | bytes, deacc: bool = False, min_len: int = 2, max_len: int = 15
) -> list[str]:
    """Lower-case runs of letters, but for very short and long ones. `deacc` drops accents."""
    text = (doc.decode(errors="ignore") if isinstance(doc, bytes) else doc).lower()
    if deacc:
        bare = (c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn")
        text = unicodedata.normalize("NFC", "".join(bare))
    return [w for w in _LETTERS.findall(text) if min_len <= len(w) <= max_len and w[0] != "_"]
