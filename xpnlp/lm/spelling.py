"""Turning tokens into text as they come, in pieces that no later token can take back."""

import regex

from xpnlp.errors import InputError
from xpnlp.text.lexicon import BROKEN, Lexicon

_SPACES = regex.compile(r"\s+")


def stop_pattern(stops: list[str]) -> regex.Pattern | None:
    """Return the pattern that finds any of some strings, or None if there are none."""
    if "" in stops:
        raise InputError("a stop string is empty, so nothing would be written")
    return regex.compile("|".join(map(regex.escape, stops))) if stops else None


class Speller:
    """Spells the text that follows one prompt, up to the first stop string.

    It holds back part of a character, and whatever may yet turn out to start a stop string.
    """

    def __init__(self, lexicon: Lexicon, prompt: str, stops: regex.Pattern | None) -> None:
        self.is_finished = False
        self._lexicon, self._stops = lexicon, stops
        self._pending: list[int] = []  # Tokens that end inside a character,
        self._spelled = 0  # and how many characters before that one they have given.
        self._held = ""
        self._is_exact = lexicon.is_verbatim or lexicon.keeps_spacing
        # Otherwise the prompt's own line is as its tokens spell it, and the later ones are tidy.
        self._tidies, self._gap = False, ""
        if lexicon.space_comes_last:  # The prompt is read with a space after it.
            self._is_exact, self._tidies, self._gap = False, True, " "
        # Whether the text so far already has the space that its next token will carry.
        last = prompt[-1:] or "\n"
        self._is_spaced = last in " \n" if self._is_exact else last.isspace()

    def add(self, token: int) -> str:
        """Return the text that one more token settles, which may be none."""
        if token != self._lexicon.end:
            return self._before_stop(self._spaced(self._whole_characters(token)))
        if self._lexicon.is_verbatim:
            return self.finish()
        self._pending, self._spelled = [], 0
        self._tidies, self._is_spaced, self._gap = True, True, ""
        return self._before_stop("\n")

    def finish(self) -> str:
        """Return what was held back for a stop string that has not come."""
        held, self._held, self.is_finished = self._held, "", True
        return held

    def _whole_characters(self, token: int) -> str:
        self._pending.append(token)
        text = self._lexicon.spell(self._pending)
        whole = text.rstrip(BROKEN) if self._lexicon.is_verbatim else text
        new, self._spelled = whole[self._spelled :], len(whole)
        if text and whole == text:
            self._pending, self._spelled = [], 0
        return new

    def _spaced(self, text: str) -> str:
        if not text:
            return text
        if self._is_exact:
            if self._is_spaced and self._lexicon.adds_space:
                text = text.removeprefix(" ")
            self._is_spaced = False
            return text
        if self._tidies:  # Single spaces, each of which waits for the word after it.
            text = self._gap + text
            self._gap = " " if text[-1].isspace() else ""
            text = _SPACES.sub(" ", text.rstrip())
        if self._is_spaced:
            text = text.lstrip()
            self._is_spaced = not text
        return text

    def _before_stop(self, text: str) -> str:
        if not self._stops:
            return text
        text = self._held + text
        match = self._stops.search(text, partial=True)  # A whole match wins over an earlier part.
        self._held = ""
        if not match:
            return text
        if match.partial:
            self._held = match[0]
        else:
            self.is_finished = True
        return text[: match.start()]
