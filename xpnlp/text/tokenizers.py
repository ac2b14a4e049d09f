"""The tokenizers: what each name means, for word vectors and for models that write text."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

import numpy as np
import regex

from xpnlp.backend import HostArray
from xpnlp.checks import check_choice
from xpnlp.errors import InputError, import_extra
from xpnlp.text.scripts import INVISIBLE, JOINER, LETTER, MARK, SPACED_LETTER, word_pattern

RULES = 2  # The revision of the tokenizers' rules. A saved model keeps the one that it began with.
BLOCK_CHARACTERS = 1 << 20  # Also the limit on a run of text with no break in it.

# What str.split() takes for a space beyond ASCII, and the mark that `cat` leaves between files.
_WIDE_SPACES = (
    "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
)
_SPACES = "\n \t\r" + _WIDE_SPACES
_LINE_END, _LONG_LINE = re.compile("[\r\n]"), 50_000
_COMPOSED_AT_ONCE = 8192

# Where punctuation is kept, an underscore counts as a letter.
_WORD_OR_SIGN = regex.compile(f" ?(?:{word_pattern(f'[{LETTER}_]')}|[^ ]{MARK}*)", regex.V1)
_CHARACTER = regex.compile(f"(?s).{MARK}*", regex.V1)
_MARK = regex.compile(MARK, regex.V1)
_UNCUT_BY_JIEBA = regex.compile(rf"{word_pattern(SPACED_LETTER)}|\S{MARK}+", regex.V1)
# Common Han and full-width signs. Passing over these first leaves little for the slower patterns.
_CHINESE = "\u4e00-\u9fff\uff01-\uff5e、。《》“”—…"
_ALL_CHINESE, _NOT_CHINESE = re.compile(f"[{_CHINESE}]*+"), re.compile(f"[^{_CHINESE}]+")

# The kinds of character. The letters come last, so that one comparison finds both kinds.
_OTHER, _JOINER, _LINE_BREAK, _COMBINING, _INVISIBLE, _LETTER, _UNSPACED_LETTER = range(7)
Kinds: TypeAlias = Callable[[int], HostArray]  # The kind of each code point of so many bits.
Split: TypeAlias = Callable[[str], list[str]]


@dataclass(frozen=True)
class Splitter:
    """One way to cut text, in the two forms that models need."""

    # For models that write text: a tidy line as tokens from which it can be put together again.
    split: Split
    # For word vectors: a block of lines, rewritten so that whitespace separates its tokens.
    separate: Callable[[str], str]
    breaks: str | None  # A block may end after one of these. None: after any whole character.
    only_cuts_at_spaces: bool = False  # And leaves ASCII as it is.

    def spaced(self, text: str) -> str:
        """Text in which only characters up to U+0020 separate the tokens."""
        text = self.separate(text)
        if not text.isascii():
            for space in _WIDE_SPACES:
                text = text.replace(space, " ")
        return text

    def tokenize(self, text: str) -> list[str]:
        """The tokens that word vectors take from a text."""
        return self.spaced(text).split()

    def blocks(self, pieces: Iterable[str]) -> Iterator[str]:
        """Regroup pieces of text into blocks of about BLOCK_CHARACTERS that split no token."""
        waiting: list[str] = []
        size = 0
        for piece in pieces:
            waiting.append(piece)
            size += len(piece)
            if size >= BLOCK_CHARACTERS:
                text, start = "".join(waiting), 0
                while len(text) - start >= BLOCK_CHARACTERS:
                    end = self._last_break(text, start, start + BLOCK_CHARACTERS)
                    yield text[start:end]
                    start = end
                waiting, size = [text[start:]], len(text) - start
        yield "".join(waiting)

    def break_near(self, text: str, place: int) -> int:
        """The end of the line at `place` or, if that is far off, of its token."""
        if place in (0, len(text)):
            return place
        if line_end := _LINE_END.search(text, place, place + _LONG_LINE):
            return line_end.end()
        if self.breaks is None:
            return _character_start(text, place)
        token_end = re.compile(f"[{self.breaks}]").search(text, place)
        return token_end.end() if token_end else len(text)

    def _last_break(self, text: str, start: int, end: int) -> int:
        if self.breaks is None:
            return max(_character_start(text, end - 1), start + 1)
        for character in self.breaks:
            if (place := text.rfind(character, start, end)) >= 0:
                return place + 1
        raise InputError(
            f"over {BLOCK_CHARACTERS:,} characters without a break follow "
            f"{text[start : start + 20]!r}; for Chinese, use --tokenizer jieba or --tokenizer chars"
        )


def get_tokenizer(name: str | None, rules: int = RULES) -> Splitter:
    """The tokenizer of a name, as it was at a revision of the rules. None is `whitespace`."""
    name = name or "whitespace"
    check_choice("tokenizer", name, TOKENIZERS)
    if rules not in _REVISIONS:
        raise InputError(f"tokenizer rules {rules!r} are from a newer xpnlp; upgrade")
    return _REVISIONS[rules][name]


def _character_start(text: str, place: int) -> int:
    while place > 0 and _MARK.match(text, place):
        place -= 1
    return place


def _composed(text: str) -> str:
    """The text in NFC, a few lines at a time: one loose accent makes Python rebuild them all."""
    if text.isascii():
        return text
    parts, start, is_changed = [], 0, False
    while start < len(text):
        end = text.find("\n", start + _COMPOSED_AT_ONCE) + 1 or len(text)
        part = text[start:end]
        parts.append(part if _is_latin_1(part) else unicodedata.normalize("NFC", part))
        start, is_changed = end, is_changed or parts[-1] is not part
    return "".join(parts) if is_changed else text


def _is_latin_1(text: str) -> bool:
    """Such text has no loose accents, and this tells much sooner than normalizing does."""
    try:
        text.encode("latin-1")
    except UnicodeEncodeError:
        return False
    return True


@cache
def _kinds(bits: int) -> HostArray:
    kinds = np.full(min(1 << bits, sys.maxunicode + 1), _OTHER, dtype=np.uint8)
    sets = {  # A later set overrides an earlier one.
        _UNSPACED_LETTER: LETTER,
        _LETTER: SPACED_LETTER,
        _JOINER: JOINER,
        _LINE_BREAK: "[\r\n]",
        _COMBINING: MARK,
        _INVISIBLE: INVISIBLE,
    }
    characters = _text_of(np.arange(len(kinds), dtype=np.uint32))
    for kind, members in sets.items():
        for run in regex.finditer(members + "+", characters, regex.V1):
            kinds[run.start() : run.end()] = kind
    return kinds


def _classify(text: str, kinds: Kinds) -> tuple[HostArray, HostArray]:
    """The code point and the kind of each character."""
    if text.isascii():
        data = text.encode()
        translated = data.translate(kinds(8).tobytes())  # Faster than `take`.
        return np.frombuffer(data, dtype=np.uint8), np.frombuffer(translated, dtype=np.uint8)
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
    return codes, kinds(int(codes.max()).bit_length()).take(codes)


def _text_of(codes: HostArray) -> str:
    return codes.tobytes().decode("ascii" if codes.itemsize == 1 else "utf-32-le", "surrogatepass")


def _blank_all_but_words(codes: HostArray, kinds: HostArray) -> str:
    """`word_pattern` on arrays, which is many times faster. Line breaks stay too."""
    in_word = kinds >= _LETTER
    marks = np.flatnonzero(kinds == _COMBINING)
    follows_a_mark = np.diff(marks, prepend=-1) == 1
    bases = np.maximum.accumulate(np.where(follows_a_mark, 0, marks - 1))
    in_word[marks] = in_word[bases]
    kept = in_word | (kinds == _LINE_BREAK)
    joiners = 1 + np.flatnonzero(kinds[1:-1] == _JOINER)
    before, after = joiners - 1, joiners + 1
    kept[joiners] = (
        in_word[before] & (kinds[before] != _UNSPACED_LETTER) & (kinds[after] == _LETTER)
    )
    space = codes.dtype.type(ord(" "))
    return _text_of(codes * kept + space * ~kept)  # Faster than np.where.


def _separate_words(text: str) -> str:
    codes, kinds = _classify(_composed(text.lower()).replace("’", "'"), _kinds)
    if _INVISIBLE in kinds:
        codes, kinds = codes[kinds != _INVISIBLE], kinds[kinds != _INVISIBLE]
    return _blank_all_but_words(codes, kinds)


def _split_words(line: str, pattern: re.Pattern[str] = _WORD_OR_SIGN) -> list[str]:
    """A token carries the space before it, so that decoding only has to join."""
    tokens = []
    for run in line.split(" "):
        if run.isalnum():  # The usual case, and twice as fast.
            tokens.append(" " + run)
        else:
            tokens += pattern.findall(" " + run)
    return tokens


def _separate_characters(text: str) -> str:
    codes, kinds = _classify(_composed(text), _kinds)
    spaced = np.full(2 * len(codes), ord(" "), dtype=codes.dtype)
    spaced[1::2] = codes
    marks = np.flatnonzero((kinds == _COMBINING) | (kinds == _INVISIBLE))
    return _text_of(np.delete(spaced, 2 * marks))


def _split_characters(line: str) -> list[str]:
    """Each character with its marks, such as a Hindi consonant with its vowel sign."""
    if line.isascii() or _ALL_CHINESE.fullmatch(line):
        return list(line)
    has_marks = _MARK.search("".join(_NOT_CHINESE.findall(line)))
    return _CHARACTER.findall(line) if has_marks else list(line)


@cache
def _jieba() -> Split:
    return import_extra("rjieba", "chinese").cut


def split_chinese(line: str, cut: Split | None = None) -> list[str]:
    """jieba's words. It would cut "für" or "don't" into pieces, so it never sees those."""
    cut, tokens, done = cut or _jieba(), [], 0
    if _ALL_CHINESE.fullmatch(line):
        return cut(line)
    for stretch in _NOT_CHINESE.finditer(line):
        if stretch[0].isascii() and "'" not in stretch[0]:
            continue
        for word in _UNCUT_BY_JIEBA.finditer(line, *stretch.span()):
            if not (word[0].isascii() and word[0].isalnum()):
                tokens += [*cut(line[done : word.start()]), word[0]]
                done = word.end()
    return tokens + cut(line[done:])


def _separate_lines(split: Split, text: str) -> str:
    return "\n".join([" ".join(split(line)) for line in text.split("\n")])


def separate_chinese(text: str, split: Split = split_chinese) -> str:
    """The lines of a text, with a space between their words."""
    return _separate_lines(split, _composed(text))


TOKENIZERS = {
    "whitespace": Splitter(str.split, _composed, _SPACES, only_cuts_at_spaces=True),
    "words": Splitter(_split_words, _separate_words, _SPACES + ",。，"),
    "jieba": Splitter(split_chinese, separate_chinese, _SPACES + "。，！？；"),
    "chars": Splitter(_split_characters, _separate_characters, None),
}


# Revision 1, for the files that were saved with it. It cut words at marks, and left text as it
# was composed, but for `words`.


@cache
def _kinds_1(bits: int) -> HostArray:
    signs = {"'": _JOINER, "\n": _LINE_BREAK, "\r": _LINE_BREAK}
    characters = map(chr, range(min(1 << bits, sys.maxunicode + 1)))
    kinds = [
        _LETTER if unicodedata.category(c)[0] in "LMN" else signs.get(c, _OTHER) for c in characters
    ]
    return np.array(kinds, dtype=np.uint8)


def _separate_words_1(text: str) -> str:
    text = _composed(text).lower().replace("’", "'").replace("\xad", "")
    return _blank_all_but_words(*_classify(text, _kinds_1))


def _split_chinese_1(line: str) -> list[str]:
    return _jieba()(line)


_split_words_1 = partial(_split_words, pattern=re.compile(r" ?(?:\w+(?:['’]\w+)*|[^\w ])"))
_TOKENIZERS_1 = {
    "whitespace": replace(TOKENIZERS["whitespace"], separate=str),
    "words": replace(TOKENIZERS["words"], split=_split_words_1, separate=_separate_words_1),
    "jieba": replace(
        TOKENIZERS["jieba"],
        split=_split_chinese_1,
        separate=partial(_separate_lines, _split_chinese_1),
    ),
    "chars": replace(TOKENIZERS["chars"], split=list, separate=" ".join),
}
_REVISIONS = {1: _TOKENIZERS_1, RULES: TOKENIZERS}
