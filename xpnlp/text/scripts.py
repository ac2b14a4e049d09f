"""What a word is in any script, and which scripts put no spaces between their words."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Protocol, TypeVar

import regex

from xpnlp.errors import InputError

# Sets of characters, for patterns with the flag regex.V1. They follow Unicode's word boundaries
# (UAX #29), except that a full stop, a colon or an underscore ends a word.
LETTER = r"[\p{L}\p{N}\p{Word_Break=ALetter}]"
INVISIBLE = r"[\p{Word_Break=Format}--\ufeff]"  # Such as a soft hyphen or a direction mark.
MARK = rf"[\p{{Word_Break=Extend}}\u200d{INVISIBLE}]"  # It belongs to the character before it.
JOINER = r"['’·\u055f\u05f4\u2027]"  # Inside a word between letters of a script with spaces.

_HAN = r"[\u3400-\u9fff\U00020000-\U0003134f]"
_KANA = r"[\p{Hiragana}\p{Katakana}ー]"
# Line_Break=SA is Thai, Lao, Khmer, Burmese and their kin.
_UNSPACED_ALPHABETS = r"[\p{Line_Break=SA}\p{Tibetan}\p{Javanese}\p{Balinese}]"
UNSPACED = rf"[\p{{Han}}\p{{Bopomofo}}\p{{Yi}}{_KANA}{_UNSPACED_ALPHABETS}]"
SPACED_LETTER = f"[{LETTER}--{UNSPACED}]"

# How much of a syllable or a pause each character stands for. Few words come to more than five.
_WEIGHTS = {
    r"[\p{Han}\p{Yi}]": 1.0,
    r"\p{Hiragana}": 0.75,
    r"\p{Katakana}": 0.4,
    _UNSPACED_ALPHABETS: 0.3,
    "[。，、！？]": 2.0,
}
_HEAVIEST_WORD = 5
_SAMPLES, _SAMPLE_LENGTH = 8, 512
_ENOUGH_TO_TELL = 1 << 22


class _Sampled(Protocol):
    def sample(self) -> tuple[str, float]:
        """Return some of a text, and the length of it all."""


Block = TypeVar("Block", bound=str | _Sampled)


def word_pattern(letter: str = LETTER) -> str:
    """The pattern of one word: letters with their marks, and joiners between them."""
    run = f"{letter}[{letter}{MARK}]*+"
    return f"{run}(?:(?<!{UNSPACED}){JOINER}(?!{UNSPACED}){run})*+"


def count_of(characters: str, text: str) -> int:
    """How many of a text's characters are in a set."""
    return sum(map(len, _runs_of(characters).findall(text)))


@cache
def _runs_of(characters: str) -> regex.Pattern:
    return regex.compile(characters + "+", regex.V1)


def is_unspaced(text: str) -> bool:
    """Whether over a quarter of a text is in scripts that put no spaces between words."""
    return not text.isascii() and count_of(UNSPACED, text) > len(text) / 4


def is_mostly_han(text: str) -> bool:
    """Whether over a quarter of a text is Chinese characters, as Japanese may be too."""
    return not text.isascii() and count_of(_HAN, text) > len(text) / 4


def is_chinese(text: str) -> bool:
    """Whether a text is mostly Han, without the kana of Japanese."""
    return is_mostly_han(text) and count_of(_KANA, text) < len(text) / 20


def unsegmented_share(text: str, tokenizer: str = "whitespace") -> float:
    """About how much of a text `whitespace` or `words` would leave as whole clauses."""
    if text.isascii():
        return 0.0
    starts = range(0, len(text), max(_SAMPLE_LENGTH, len(text) // _SAMPLES))
    sample = " ".join(text[start : start + _SAMPLE_LENGTH] for start in starts)
    uncut = r"[\w。，、！？]{4,}" if tokenizer == "words" else r"\S{4,}"
    runs = regex.findall(uncut, sample) if _runs_of(UNSPACED).search(sample) else []
    return sum(len(run) for run in runs if _weight(run) > _HEAVIEST_WORD) / len(sample)


def _weight(run: str) -> float:
    return round(sum(map(_weight_of_character, run)), 2)


@cache
def _weight_of_character(character: str) -> float:
    return sum(weight * count_of(kind, character) for kind, weight in _WEIGHTS.items())


def refuse_unsegmented(blocks: Iterable[Block], tokenizer: str = "whitespace") -> Iterator[Block]:
    """Pass blocks on, but stop if a tokenizer would take a quarter of the text as clauses."""
    unsegmented = total = 0.0

    def check() -> None:
        if unsegmented > total / 4:
            raise InputError(
                "the text has no spaces between its words, so whole clauses would become words; "
                "use --tokenizer jieba or --tokenizer chars for Chinese, chars for other scripts, "
                "or --tokenizer whitespace to take it as it is"
            )

    for block in blocks:
        text, length = (block, len(block)) if isinstance(block, str) else block.sample()
        total += length
        unsegmented += length * unsegmented_share(text, tokenizer)
        if total > _ENOUGH_TO_TELL:  # So a large corpus is refused early.
            check()
        yield block
    check()
