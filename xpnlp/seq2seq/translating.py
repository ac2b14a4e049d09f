"""From lines to their translations: each part is searched for alone, and the results are joined."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product
from math import nan
from typing import NamedTuple

from xpnlp.errors import InputError
from xpnlp.seq2seq.corpus import MAX_TOKENS
from xpnlp.seq2seq.documents import Part, parts_of
from xpnlp.seq2seq.settings import Settings
from xpnlp.text.lexicon import UNKNOWN, Lexicon, warn_of_unknowns
from xpnlp.text.sentences import join_sentences

CHUNK = 2000  # Lines that are read ahead, and sorted by length.


class Translation(NamedTuple):
    """One of an n-best list. Both numbers are sums over its sentences."""

    text: str
    score: float  # What the search ranks by: a log-probability over a power of the length.
    log_probability: float = nan  # As `Seq2Seq.score` gives it. Only n-best lists are given one.


class Found(NamedTuple):
    """What a search gave for some sentences."""

    lists: list[list[Translation]]  # For each sentence, best first.
    cut: int  # How many did not end.


class LongLineError(InputError):
    """Some lines are too long to translate. All the others have been translated."""

    # From `translate`: one for each line, which is blank or an empty list for those.
    translations: Sequence[str] | Sequence[list[Translation]] = ()


def translate_lines(
    lines: Iterable[str],
    find: Callable[[list[list[int]]], Found],
    lexicon: Lexicon,
    settings: Settings,
    chunk_size: int,
    n_best: int,
) -> Iterator[list[Translation]]:
    """Yield the best translations of each line, as soon as `chunk_size` lines have been read.

    A line that is too long has none, and gives an error after the last line.
    """
    numbered, tokens, unknown, cut = enumerate(lines, 1), 0, 0, 0
    too_long: dict[int, list[Part]] = {}
    while chunk := {
        number: parts_of(line, number, lexicon, settings)
        for number, line in islice(numbered, chunk_size)
    }:
        fitting = {
            number: parts for number, parts in chunk.items() if _longest(parts) <= MAX_TOKENS
        }
        too_long |= {number: parts for number, parts in chunk.items() if number not in fitting}
        sources = [part.ids for parts in fitting.values() for part in parts if part.ids]
        found = find(sources) if sources else Found([], 0)
        tokens += sum(map(len, sources))
        unknown += sum(ids.count(UNKNOWN) for ids in sources)
        cut += found.cut
        lists = iter(found.lists)
        for number in chunk:
            choices = [
                next(lists) if part.ids else [Translation(part.text, 0.0, 0.0)]
                for part in fitting.get(number, ())
            ]
            yield best_joined(choices, n_best, join_sentences) if choices else []
    warn_of_search(unknown, tokens, cut)
    if too_long:
        raise long_line_error(too_long)


def best_joined(
    choices: Sequence[list[Translation]], n_best: int, join: Callable[[str, str], str]
) -> list[Translation]:
    """Return the `n_best` distinct texts that take one translation from each list, best first."""
    if len(choices) == 1:
        return choices[0]
    middle = len(choices) // 2  # By halves, so that a long text is copied only a few times.
    halves = (best_joined(half, n_best, join) for half in (choices[:middle], choices[middle:]))
    best: dict[str, Translation] = {}
    for first, second in sorted(product(*halves), key=lambda two: -two[0].score - two[1].score):
        text, score = join(first.text, second.text), first.score + second.score
        best.setdefault(
            text, Translation(text, score, first.log_probability + second.log_probability)
        )
        if len(best) == n_best:
            break
    return list(best.values())


def warn_of_search(unknown: int, tokens: int, cut: int) -> None:
    """Warn of the source tokens that were unknown, and of the translations that were stopped."""
    warn_of_unknowns(unknown, tokens, "the text")
    if cut:
        warnings.warn(f"{cut:,} translations did not end, and were stopped", stacklevel=3)


def long_line_error(lines: dict[int, list[Part]]) -> LongLineError:
    """Return the error for the lines with these numbers."""
    (number, parts), *others = lines.items()
    what = f"line {number}" if len(parts) == 1 else f"a sentence of line {number}"
    left = f"that line and {len(others):,} more were" if others else "that line was"
    return LongLineError(
        f"{what} has {_longest(parts):,} tokens, and the limit is {MAX_TOKENS:,}, so {left} left "
        "blank; put one sentence on each line"
    )


def _longest(parts: Sequence[Part]) -> int:
    return max(len(part.ids) for part in parts)
