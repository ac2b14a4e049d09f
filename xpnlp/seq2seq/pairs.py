"""Reading parallel text: two aligned texts, one table, or pairs of strings."""

import os
import warnings
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, TypeAlias

from xpnlp.errors import InputError
from xpnlp.text import running
from xpnlp.text.columns import TextReader, for_each_side
from xpnlp.text.rows import PLAIN_LINES
from xpnlp.text.running import LONGEST_PART, Text, files_in, tidy
from xpnlp.text.tables import Column

SentencePair: TypeAlias = tuple[str, str]
Pairs: TypeAlias = Text | Iterable[SentencePair]


def read_lines(text: Text, encoding: str, column: Column | None = PLAIN_LINES) -> Iterator[str]:
    """One sentence for each line, or for each row of a table. Plain lines come as they arrive."""
    for number, part in enumerate(running.read_lines(text, encoding, column, LONGEST_PART), 1):
        if not part.endswith("\n"):
            raise InputError(
                f"{_name_of(text)}, line {number}: over {LONGEST_PART:,} characters; put one "
                "sentence on each line"
            )
        yield part


def _name_of(text: Pairs) -> str:
    return os.fspath(text) if isinstance(text, str | os.PathLike) else "the text"


def read_pairs(
    source: Any, target: Text | None, encoding: str, column: Column | None = None
) -> Iterator[SentencePair]:
    """Tidy pairs, of which a side may be blank. `column` names the source's, then the target's."""
    if target is not None:
        return _aligned(source, target, encoding, column)
    if (files := files_in(source)) is None:
        return _given(source)
    reader = TextReader(encoding, column)
    return ((tidy(left), tidy(right)) for file in files for left, right in reader.pairs(file))


def _aligned(
    source: Text, target: Text, encoding: str, column: Column | None
) -> Iterator[SentencePair]:
    """One side may go on past the other with blank lines, and with nothing else."""
    if all(isinstance(side, str) and side == "-" for side in (source, target)):
        raise InputError("only one side can come from standard input; join the two with `paste`")
    source_column, target_column = for_each_side(column)
    sources = read_lines(source, encoding, source_column)
    targets = read_lines(target, encoding, target_column)
    counts, is_uneven = [0, 0], False
    for lines in zip_longest(sources, targets):
        counts = [count + (line is not None) for count, line in zip(counts, lines, strict=True)]
        left, right = (tidy(line or "") for line in lines)
        is_uneven |= None in lines and bool(left or right)
        if None not in lines:
            yield left, right
    if is_uneven:
        raise InputError(
            f"the two sides are not aligned: {_name_of(source)} has {counts[0]:,} lines and "
            f"{_name_of(target)} has {counts[1]:,}"
        )


def _given(pairs: Iterable[object]) -> Iterator[SentencePair]:
    for number, pair in enumerate(pairs, 1):
        match pair:
            case [str(left), str(right)]:
                yield tidy(left), tidy(right)
            case _:
                raise InputError(f"pair {number} is {pair!r:.40}, not a source and a target string")


def paired(sources: Any, targets: Any) -> Iterable[SentencePair]:
    """The one pair of two strings, or the pairs of two lists of lines or of two `Path`s."""
    sides = sources, targets
    if all(isinstance(side, str) for side in sides):
        if all(map(os.path.isfile, sides)):
            raise InputError("a string is taken as a line; pass files as pathlib.Path objects")
        return [sides]
    if any(isinstance(side, str) or side is None for side in sides):
        raise InputError(
            "give the sources and the targets as two strings, or as two lists of lines"
        )
    return read_pairs(sources, targets, "utf-8")


def whole_pairs(pairs: Iterable[SentencePair], purpose: str) -> Iterator[SentencePair]:
    """The pairs with words on both sides. A warning counts those with one."""
    kept = halves = 0
    for source, target in pairs:
        if source and target:
            kept += 1
            yield source, target
        halves += bool(source) != bool(target)
    if not kept:
        raise InputError(f"the {purpose} text has no pair with words on both sides")
    if halves:
        warnings.warn(f"left out {halves:,} {purpose} pairs with one side blank", stacklevel=1)
