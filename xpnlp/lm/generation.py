"""Continuing prompts token by token, many in one batch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, TypedDict

from xpnlp.backend import Array
from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.lm.bans import Bans
from xpnlp.lm.reading import encode_prompt
from xpnlp.lm.spelling import Speller, stop_pattern
from xpnlp.nn.layer import Rng
from xpnlp.ops.draws import Draw
from xpnlp.ops.graphs import Graphs
from xpnlp.ops.scatter import take_rows
from xpnlp.text.lexicon import Lexicon, warn_of_unknowns
from xpnlp.textmodel.sampling import Sampler


class SamplingOptions(TypedDict, total=False):
    """The keywords of `generate` and `stream`."""

    temperature: float
    top_k: int | None
    top_p: float | None
    repetition_penalty: float
    ban: Iterable[str]
    stop: Iterable[str]
    seed: int | None


@dataclass
class Continuation:
    """One text that is being written."""

    number: int
    prompt: str
    prompt_ids: tuple[int, ...]
    speller: Speller
    rng: Rng
    line: list[int]  # Its tokens since the last `end`,
    seen: set[int]  # and all of them, with the prompt's.


class Writer:
    """Writes up to `length` tokens after prompts, by the options of one call."""

    def __init__(
        self,
        lexicon: Lexicon,
        length: int,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float = 1.0,
        ban: Iterable[str] | None = None,
        stop: Iterable[str] | None = None,
        seed: int | None = None,
    ) -> None:
        self._lexicon, self._length = lexicon, checked_number("length", length, int, 0, inf)
        self._sampler = Sampler(temperature, top_k, top_p, repetition_penalty, seed)
        self._bans = Bans(lexicon, _strings("ban", ban))
        self._stops = stop_pattern(_strings("stop", stop))
        self._never = set() if lexicon.unknown is None else {lexicon.unknown}
        self._read_prompts: list[tuple[int, ...]] = []
        self._after_prompts: tuple[Array, Any]

    def begin(self, prompts: Iterable[Any], samples: int) -> list[Continuation]:
        """Return so many empty continuations of each prompt, numbered in that order."""
        lexicon = self._lexicon
        texts: list[Continuation] = []
        for prompt in _strings("a prompt", prompts):
            ids = tuple(encode_prompt(lexicon, prompt))
            warn_of_unknowns(lexicon.count_unknown(ids), len(ids) - 1, "the prompt")
            last_end = max((at for at, id_ in enumerate(ids) if id_ == lexicon.end), default=-1)
            line = ids[last_end + 1 :]
            for number in range(len(texts), len(texts) + samples):
                speller = Speller(lexicon, prompt, self._stops)
                rng = self._sampler.generator(number)
                texts.append(Continuation(number, prompt, ids, speller, rng, [*line], set(ids)))
        return texts

    def pieces(
        self, network: Any, texts: Sequence[Continuation], graphs: Graphs
    ) -> Iterator[tuple[int, str]]:
        """Yield each new piece of text, after the number of the continuation that it belongs to."""
        texts, done = sorted(texts, key=lambda text: -len(text.prompt_ids)), 0
        while self._length and done < len(texts):
            size = network.texts_at_once(len(texts[done].prompt_ids) + self._length)
            yield from self._write(network, texts[done : done + size], graphs)
            done += size

    def _write(
        self, network: Any, texts: list[Continuation], graphs: Graphs
    ) -> Iterator[tuple[int, str]]:
        scores, state = self._start(network, texts, graphs)
        for left in reversed(range(self._length)):
            tokens = self._next_tokens(scores, texts)
            for text, token in zip(texts, tokens, strict=True):
                piece = self._add(text, token)
                if not left:
                    piece += text.speller.finish()
                if piece:
                    yield text.number, piece
            going_on = [row for row, text in enumerate(texts) if not text.speller.is_finished]
            if not going_on:
                return
            if len(going_on) < len(texts):
                texts, tokens = [texts[row] for row in going_on], [tokens[row] for row in going_on]
                state = network.select(state, going_on)
            scores, state = network.step(tokens, state)

    def _start(self, network: Any, texts: list[Continuation], graphs: Graphs) -> tuple[Array, Any]:
        """The first scores and state. Samples get copies of their prompt's, in any batch."""
        prompts = list(dict.fromkeys(text.prompt_ids for text in texts))
        if len(prompts) == len(texts):
            return network.start(prompts, self._length, graphs)
        if prompts != self._read_prompts:
            self._read_prompts = prompts
            self._after_prompts = network.start(prompts, self._length, graphs)
        scores, state = self._after_prompts
        parents = [prompts.index(text.prompt_ids) for text in texts]
        return take_rows(scores, parents), network.select(state, parents)

    def _next_tokens(self, scores: Array, texts: list[Continuation]) -> list[int]:
        """A token for each text. One that would complete a banned word is drawn again."""
        tokens = self._sampler.draw(scores, [self._draw_of(text, self._never) for text in texts])
        for row, text in enumerate(texts):
            refused = self._never
            while self._bans.forbid(text.line, tokens[row]):
                refused = refused | {tokens[row]}
                draw = self._draw_of(text, refused)
                [tokens[row]] = self._sampler.draw(scores[row : row + 1], [draw])
        return tokens

    def _draw_of(self, text: Continuation, banned: set[int]) -> Draw:
        return Draw(text.rng.random(), banned, set() if self._sampler.penalty == 1 else text.seen)

    def _add(self, text: Continuation, token: int) -> str:
        text.seen.add(token)
        if token == self._lexicon.end:
            text.line.clear()
        else:
            text.line.append(token)
        return text.speller.add(token)


def _strings(name: str, given: Any) -> list[str]:
    """The strings in an argument that takes one, or several, or None."""
    if given is None:
        return []
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    strings = list(given) if is_several else [given]
    for string in strings:
        if not isinstance(string, str):
            raise InputError(f"{name} is {string!r:.40}, not a string")
    return strings
