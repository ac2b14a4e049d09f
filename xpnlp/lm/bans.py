"""Words that a language model may not write."""

from collections.abc import Iterable, Sequence

import regex

from xpnlp.text.lexicon import BROKEN, Lexicon
from xpnlp.text.running import tidy
from xpnlp.text.scripts import MARK, SPACED_LETTER, UNSPACED

_IN_WORD = f"[[{SPACED_LETTER}{MARK}_]--{UNSPACED}]"


class Bans:
    """Words that may not be written. They are matched in the text, however tokens spell them."""

    def __init__(self, lexicon: Lexicon, words: Iterable[str]) -> None:
        words = [word for word in map(tidy, words) if word]
        self.lexicon = lexicon
        self.reach = 4 * max(map(len, words), default=0) + 8  # Tokens, which may be single bytes.
        self.pattern = regex.compile("|".join(map(_whole, words)), regex.V1) if words else None

    def forbid(self, line: Sequence[int], token: int) -> bool:
        """Whether `token` would complete a banned word at the end of `line`."""
        if not self.pattern or token == self.lexicon.end:
            return False
        before = self.lexicon.spell(line[-self.reach :]).rstrip(BROKEN)
        text = self.lexicon.spell([*line[-self.reach :], token])
        return any(match.end() > len(before) for match in self.pattern.finditer(text))


def _whole(word: str) -> str:
    """The pattern of a whole word. In a script without spaces, that is wherever it stands."""
    pattern = regex.escape(word)
    if regex.match(_IN_WORD, word[0], regex.V1):
        pattern = f"(?<!{_IN_WORD}){pattern}"
    if regex.match(_IN_WORD, word[-1], regex.V1):
        pattern = f"{pattern}(?!{_IN_WORD})"
    return pattern
