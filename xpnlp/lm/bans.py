"""Words that a language model may not write."""

from collections.abc import Iterable, Sequence

import regex

from xpnlp.text.lexicon import BROKEN, Lexicon
from xpnlp.text.running import tidy
from xpnlp.text.scripts import MARK, SPACED_LETTER, UNSPACED

# In a script without spaces, a word may start or end anywhere.
_TWO_OF_A_WORD = regex.compile(f"[[{SPACED_LETTER}{MARK}_]--{UNSPACED}]{{2}}", regex.V1)


class Bans:
    """Words that may not be written. They are matched in the text, however tokens spell them."""

    def __init__(self, lexicon: Lexicon, words: Iterable[str]) -> None:
        self.lexicon = lexicon
        self.words = {word for word in map(tidy, words) if word}
        self.lengths = set(map(len, self.words))
        self.reach = 4 * max(self.lengths, default=0) + 8  # Tokens, which may be single bytes.

    def forbid(self, line: Sequence[int], token: int) -> bool:
        """Whether `token` would complete a banned word at the end of `line`."""
        if not self.words or token == self.lexicon.end:
            return False
        before = self.lexicon.spell(line[-self.reach :]).rstrip(BROKEN)
        text = self.lexicon.spell([*line[-self.reach :], token])
        return any(
            self._is_banned(text, end - length, end)
            for end in range(len(before) + 1, len(text) + 1)
            for length in self.lengths
            if length <= end
        )

    def _is_banned(self, text: str, start: int, end: int) -> bool:
        return text[start:end] in self.words and _is_edge(text, start) and _is_edge(text, end)


def _is_edge(text: str, place: int) -> bool:
    """Whether a word may start or end just before this place."""
    return place == 0 or not _TWO_OF_A_WORD.match(text[place - 1 : place + 1])
