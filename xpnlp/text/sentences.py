"""Cutting a line into sentences and joining them again, without being told the language.

Each rule looks only a few words to either side of a stop, so the time is linear.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import regex

from xpnlp.text.scripts import SPACED_LETTER


def _pattern(source: str) -> regex.Pattern:
    return regex.compile(source, regex.V1)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Abbreviations of English and German. Training learns those of other languages.
_NEVER_LAST = _words(
    "mr mrs messrs dr prof lt sgt capt gov vs cf e.g i.e viz hrn bzw z.b d.h vgl sog ggf evtl zzgl"
)
_SOMETIMES_LAST = _words(
    "ms rev hon gen col sen rep pres mt etc inc ltd co corp bros jr sr st ave blvd rd dept univ "
    "approx al feb aug sep sept oct nov dec hr fr usw ca bspw inkl mio mrd geb chr jh str dipl ing"
)
_BEFORE_NUMBERS = _words("no nos nr fig figs vol pp ch sec eq art abs abb tel jan mar apr jun jul")
# After an abbreviation, a capital shows a new sentence only in a word that is no name.
_STARTERS = _words(
    "A An The This That These Those There I You He She It We They My Your His Her Its Our Their "
    "What Who Where When Why How And But So Then However If In On At As After Do Is Are Please "
    "Der Die Das Ein Eine Ich Du Er Sie Es Wir Und Aber Dann Danach"
)
# German writes an ordinal with a full stop, and the noun after it with a capital.
_ARTICLE_AND_NUMERAL = _pattern(
    r"(?i)\b(?:(?<!\bI )am|im|ins|ans|vom|beim|zu[mr]|ab|bis|seit|d(?:e[mnrs]|ie|as)|"
    r"(?:[dkms]?ein|ihr|unser|jed|dies)(?:e[mnrs]?)?) \S+$"
)
_AFTER_ORDINALS = _words(
    "Januar Februar März April Mai Juni Juli August September Oktober November Dezember "
    "Jahrhundert Jahrhunderts Geburtstag Platz Stock Klasse Auflage"
)

_REACH = 40  # Characters that a rule sees on each side.
_STOP, _WIDE_STOP = r"[\p{Sentence_Terminal}…]", "[。｡！？]"
_CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
_BRACKET = "[()（）《》]"
_ASIDE = rf"[(（《][^{_BRACKET}]{{0,80}}+(?<![.。])[)）》]"
_URL_TO_QUERY = rf"://[^ ，{_WIDE_STOP}]{{0,200}}[?!](?=\w)"
_STOPS = _pattern(rf"(?:{_ASIDE}|{_URL_TO_QUERY})(*SKIP)(*FAIL)|{_STOP}(?: ?{_STOP})*+")

# Some marks always close. Others do if they touch the stop, or stand alone in tokenized text.
_CLOSERS = r"""(?:[”’」』）】)\]]|(?:["'“‘«»*_]++| [”’」』）】)\]»])(?= |$))*+"""
_STRAIGHT_QUOTE = _pattern('"|&quot;')
_CLOSING = _pattern(_CLOSERS)
_CLOSING_A_QUOTE = _pattern(f'{_CLOSERS}(?:"| ?(?:"|&quot;)(?= |$))?{_CLOSERS}')
_FINAL_STOP = _pattern(rf"{_STOP}(?:\W|&quot;)*$")
_UNSPACED_END = _pattern(rf"(?:[^ ]{_WIDE_STOP}|{_CJK}[.!?])[^\w ]*$")

_GOES_ON = _pattern(rf" ?(?:[,;:，、；：]|{_STOP})")
_SPEECH_TAG = _pattern(
    r"と|って|\w{1,12}[说說问問道答喊叫][。，]| \w+ (?:said|asked|replied|shouted|cried)\b"
)
_CJK_QUESTION = _pattern(f"{_CJK}[!?]")
_CJK_AROUND_DOT = _pattern(rf"{_CJK}\.{_CJK}")
_HAS_WIDE_STOP = _pattern(_WIDE_STOP)
_LAST_WORD = _pattern(rf"(?r)([{SPACED_LETTER}.'’]*) ?$")
_NEXT_WORD = _pattern(r"\w+(?:\.|://)?")
_INITIALS = _pattern(r"\p{LC}|\p{LC}{1,2}(?:\.\p{LC}{1,2})+")
_NUMERAL = _pattern(r"\d{1,3}(?:\.\d{1,2})*|[IVX]{2,}")
_DOTTED_WORD = _pattern(r"(\p{L}++)(\. (?=\w))?")
_LONGEST_ABBREVIATION = 6


class _Style(NamedTuple):
    """What holds for a whole line."""

    has_capitals: bool
    is_tokenized: bool  # Its full stops stand alone, so one that touches a word is part of it.
    has_wide_full_stop: bool
    abbreviations: Collection[str]


def split_sentences(line: str, abbreviations: Collection[str] = ()) -> list[str]:
    """Return the sentences of a line that has single spaces and none at its ends.

    `abbreviations` adds to the usual ones. They are in lower case, without their last full stop.
    """
    is_tokenized = " . " in line or line.endswith(" .")
    style = _Style(line != line.lower(), is_tokenized, "。" in line, abbreviations)
    sentences, start, quotes, counted = [], 0, 0, 0
    for stop in _STOPS.finditer(line):
        quotes += len(_STRAIGHT_QUOTE.findall(line, counted, stop.end()))
        counted = stop.end()
        end = (_CLOSING_A_QUOTE if quotes % 2 else _CLOSING).match(line, stop.end()).end()
        if start < stop.start() and end < len(line):
            before = line[max(start, stop.start() - _REACH) : stop.start()].lstrip()
            after, is_closed = line[end : end + _REACH], end > stop.end()
            if before and _is_end(before, stop[0], is_closed, after, style):
                sentences.append(line[start:end].lstrip())
                start = end
    return [*sentences, line[start:].lstrip()] if line else []


def _is_end(before: str, stop: str, is_closed: bool, after: str, style: _Style) -> bool:
    """Whether a stop ends its sentence. `is_closed` says that quotes or brackets follow it."""
    if _GOES_ON.match(after) or (is_closed and stop != "." and _SPEECH_TAG.match(after)):
        return False
    if _HAS_WIDE_STOP.search(stop) or _CJK_QUESTION.match(before[-1] + stop):
        return True
    if _CJK_AROUND_DOT.match(before[-1] + stop + after):
        return not style.has_wide_full_stop  # Where there are those, a dot parts a foreign name.
    if not after.startswith(" "):  # As in a decimal or an address.
        return False
    word = _LAST_WORD.search(before)[1]
    following = next_word[0] if (next_word := _NEXT_WORD.search(after)) else ""
    if stop == "." and before.endswith(" "):
        return not _leads_to(word.lower(), following)
    if following[:1].islower() and not following.endswith("://"):
        is_pause = ".." in stop.replace(" ", "") or "…" in stop
        is_doubtful = style.is_tokenized if stop == "." else (is_closed or is_pause)
        if style.has_capitals or is_doubtful:
            return False
    if stop != "." or is_closed:
        return True
    if _NUMERAL.fullmatch(word):
        return word != before and not _is_ordinal(before, following)
    return not _is_abbreviation(word.lower(), following, style.abbreviations)


def _is_ordinal(before: str, following: str) -> bool:
    """Whether a full stop makes an ordinal of the numeral at the end of the text before it."""
    if following.rstrip(".") in _AFTER_ORDINALS or _ARTICLE_AND_NUMERAL.search(before):
        return following not in _STARTERS
    return following[:1].isdigit() or following[:1].islower()


def _leads_to(word: str, following: str) -> bool:
    """Whether a word is a title or the like, which belongs with the word after its full stop."""
    is_before_numbers = word in _BEFORE_NUMBERS or word.endswith("str")
    return word in _NEVER_LAST or (is_before_numbers and following[:1].isdigit())


def _is_abbreviation(word: str, following: str, others: Collection[str]) -> bool:
    """Whether the full stop after a word only shortens it."""
    is_short = word in _SOMETIMES_LAST or word in others or bool(_INITIALS.fullmatch(word))
    return _leads_to(word, following) or (is_short and following not in _STARTERS)


def join_sentences(first: str, second: str) -> str:
    """Return two texts as one: with a space, except after a sentence of Chinese or Japanese."""
    return first + second if _UNSPACED_END.search(first[-_REACH:]) else f"{first} {second}"


def ends_with_stop(line: str) -> bool:
    """Whether a line ends as a sentence does, in any script."""
    return bool(_FINAL_STOP.search(line[-_REACH:]))


def learn_abbreviations(lines: Iterable[str]) -> set[str]:
    """Return the short words that nearly always have a full stop, with more of the line after it.

    The lines should be single sentences.
    """
    seen: Counter[str] = Counter()
    dotted: Counter[str] = Counter()
    for word, stop in _DOTTED_WORD.findall("\n".join(lines).lower()):
        seen[word] += 1
        dotted[word] += bool(stop)
    return {
        word
        for word, count in dotted.items()
        if count >= max(0.8 * seen[word], 2) and len(word) <= _LONGEST_ABBREVIATION
    }
