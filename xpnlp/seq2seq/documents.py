"""Which parts of a line a translator reads, and learning from its pairs whether that suits it."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import regex

from xpnlp.errors import InputError
from xpnlp.seq2seq.corpus import Parallel
from xpnlp.seq2seq.settings import Settings
from xpnlp.text.lexicon import Lexicon
from xpnlp.text.running import tidy
from xpnlp.text.sentences import ends_with_stop, learn_abbreviations, split_sentences
from xpnlp.textmodel.recipe import Options

_SAMPLE = 10_000  # Pairs that training decides from.
_MOST_PARAGRAPHS, _FEWEST_STOPS, _MOST_NOISE = 0.2, 0.25, 0.005  # Shares of the pairs.

_NOT_LANGUAGE = regex.compile(
    r"""
    </?[a-z][a-z0-9]{0,9}(?:\ [a-z-]{1,20}="[^"<>]*+")*+\ ?/?>           # An HTML tag.
    | (?<![A-Za-z0-9_.+@/~-])(?:
        (?:[A-Za-z]{2,10}://|www\.|mailto:|doi:)[!-.0-~]++             # A URL, whose path
        (?:/[^\ ，。！？；]*+(?![，。！？；])|/[!-~]*+)?                # is no Chinese clause.
      | [A-Za-z0-9_.+-]*+@[A-Za-z0-9_.-]++                               # An address or a handle.
      | (?:~|\.{0,2})/[A-Za-z0-9_.-]++/[!-~]*+ | [A-Z]:\\[!-~]*+         # A path.
      | [a-z0-9_-]{2,}+(?:\.[a-z0-9_-]{2,}+)++(?:/[!-~]*+)?              # A host or a file.
      | (?=[a-fx-]*+[0-9])(?:0x)?[0-9a-f-]{7,}+                          # A hash.
    )
    | (?<!\p{L})[A-Za-z](?=[0-9]) | (?<=[0-9])[A-Za-z](?!\p{L})          # As in v1.2 or 1e9.
    """,
    regex.VERBOSE,
)
_LETTER, _DIGIT = regex.compile(r"\p{L}"), regex.compile(r"\d")
_SIGNS = regex.compile(r"\W+")


class Part(NamedTuple):
    """A sentence of a line, or all of the line."""

    text: str
    ids: list[int]  # There are none if the text is to be copied.


def parts_of(line: str, number: int, lexicon: Lexicon, settings: Settings) -> list[Part]:
    """Return the one or more parts that the line with some number is translated in."""
    if not isinstance(line, str):
        raise InputError(f"line {number} is {line!r:.40}, not a string")
    if not (text := tidy(line)):
        return [Part("", [])]
    if settings.copy_untranslatable and is_untranslatable(text):
        return [Part(" ".join(line.strip().splitlines()), [])]
    sentences = sentences_of(text, settings)
    may_copy = settings.copy_untranslatable and len(sentences) > 1
    return [
        Part(sentence, [] if may_copy and is_untranslatable(sentence) else lexicon.encode(sentence))
        for sentence in sentences
    ]


def sentences_of(text: str, settings: Settings) -> list[str]:
    """Return a tidy text's sentences, or only the text if the model takes lines whole."""
    if not settings.split_sentences:
        return [text]
    return split_sentences(text, settings.abbreviations.split())


def is_untranslatable(text: str) -> bool:
    """Whether a tidy text has no letters, outside of URLs, e-mail addresses and the like."""
    if text.partition(" ")[0].isalpha():  # The usual case, and much faster.
        return False
    return not _LETTER.search(_NOT_LANGUAGE.sub("", text))


def suit_to_pairs(
    settings: Settings,
    given: Options,
    lexicon: Lexicon,
    pairs: Parallel,
    start: Settings | None = None,
) -> Settings:
    """Return the settings with splitting and copying as the pairs suggest, unless they are `given`.

    In fine-tuning, what the `start` does is kept, unless these pairs teach it otherwise.
    """
    count = len(pairs.sources.lengths)
    sample = np.arange(0, count, ceil(count / _SAMPLE))
    sources, targets = ([*map(lexicon.decode, side.take(sample).as_lists())] for side in pairs)
    known = {*settings.abbreviations.split(), *(start or settings).abbreviations.split()}
    abbreviations = known | learn_abbreviations(sources)
    paragraphs = _share(lambda line: len(split_sentences(line, abbreviations)) > 1, sources)
    has_paragraphs = paragraphs > _MOST_PARAGRAPHS
    if start:
        splits, copies = start.split_sentences, start.copy_untranslatable
    else:
        splits = all(_share(ends_with_stop, side) >= _FEWEST_STOPS for side in (sources, targets))
        copies = True
    decided = {
        "split_sentences": splits and not has_paragraphs,
        "copy_untranslatable": copies and not _rewrites_untranslatable(sources, targets),
    }
    return Settings.of(
        vars(settings),
        {name: value for name, value in decided.items() if given.get(name) is None},
        {"abbreviations": " ".join(known if has_paragraphs else abbreviations)},
    )


def _share(test: Callable[[str], bool], lines: Sequence[str]) -> float:
    return sum(map(test, lines)) / len(lines)


def _rewrites_untranslatable(sources: Sequence[str], targets: Sequence[str]) -> bool:
    """Whether the pairs change what would be copied, as sums do, or spell their numbers out."""
    pairs = list(zip(sources, targets, strict=True))
    copied = [_SIGNS.sub("", s) == _SIGNS.sub("", t) for s, t in pairs if is_untranslatable(s)]
    numbered = [bool(_DIGIT.search(t)) for s, t in pairs if _DIGIT.search(s)]
    noise = _MOST_NOISE * len(pairs)
    changes_lines = copied.count(False) > max(noise, copied.count(True))
    drops_digits = numbered.count(False) > max(10 * noise, 10 * numbered.count(True))
    return changes_lines or drops_digits
