"""`Seq2Seq`: text in, text out."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import inf
from typing import Self, TypedDict, Unpack, overload

import numpy as np

from xpnlp import nn, ops
from xpnlp.backend import Namespace, to_host
from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.nn.graphs import ModelGraphs
from xpnlp.nn.layer import Rng
from xpnlp.runtime.display import watching
from xpnlp.runtime.progress import Progress, Watcher
from xpnlp.seq2seq import metrics, training
from xpnlp.seq2seq.corpus import MAX_TOKENS
from xpnlp.seq2seq.heat_map import Alignment
from xpnlp.seq2seq.pairs import Pairs, read_pairs, whole_pairs
from xpnlp.seq2seq.ragged import RaggedIds, cut_by_tokens
from xpnlp.seq2seq.recurrent import EncoderDecoder
from xpnlp.seq2seq.settings import Settings, TrainOptions
from xpnlp.seq2seq.transformer import Transformer
from xpnlp.text.lexicon import END, UNKNOWN, warn_of_unknowns
from xpnlp.text.running import Text, tidy
from xpnlp.text.tables import Column
from xpnlp.textmodel.beam import Hypothesis, beam_search
from xpnlp.textmodel.model import TextModel

_CHUNK = 2000  # Lines that are read ahead, and sorted by length.
_SEARCH_TOKENS = 6000  # Source tokens times the beam, in one batch.
_SPARE_TOKENS = 10


class SearchOptions(TypedDict, total=False):
    """The keywords of `translate`. None leaves one as the model has it."""

    beam: int | None
    length_penalty: float | None
    batch_size: int | None


class LongLineError(InputError):
    """Some lines are too long to translate. All the others have been translated."""

    translations: Sequence[str] = ()  # From `translate`: one for each line, blank for those.


class Seq2Seq(TextModel):
    """Translates text. `train` or `load` makes one; see docs/translation.md."""

    KIND, SETTINGS = "translator", Settings
    settings: Settings

    @staticmethod
    def build(xp: Namespace, words: int, settings: Settings, rng: Rng) -> nn.Layer:
        """Return an untrained network for a lexicon of so many tokens."""
        kind = Transformer if settings.architecture == "transformer" else EncoderDecoder
        return kind(xp, words, settings, rng)

    @classmethod
    def train(
        cls,
        source: Pairs,
        target: Text | None = None,
        *,
        valid: Pairs | None = None,
        valid_target: Text | None = None,
        preset: str | None = None,
        **options: Unpack[TrainOptions],
    ) -> Self:
        """Return a new model, trained on two aligned texts, or on one table or iterable of pairs.

        `valid` is given likewise, or else split off. The preset chooses what is not given.
        """
        return training.train(cls, source, target, valid, valid_target, preset, options)

    def fine_tune(
        self,
        source: Pairs,
        target: Text | None = None,
        *,
        valid: Pairs | None = None,
        valid_target: Text | None = None,
        **options: Unpack[TrainOptions],
    ) -> Self:
        """Return a new model: this one, trained further on pairs. See docs/fine-tuning.md."""
        return training.fine_tune(self, source, target, valid, valid_target, options)

    @overload
    def translate(self, text: str, **options: Unpack[SearchOptions]) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(self, text: Iterable[str], **options: Unpack[SearchOptions]) -> list[str]: ...

    def translate(
        self,
        text: str | Iterable[str],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
    ) -> str | list[str]:
        """Return a string for a string, line by line, and a list for lines."""
        lines = text.split("\n") if isinstance(text, str) else text
        translations: list[str] = []
        try:
            translations.extend(self.translate_lines(lines, beam, length_penalty, batch_size))
        except LongLineError as error:
            error.translations = translations
            raise
        return "\n".join(translations) if isinstance(text, str) else translations

    def translate_lines(
        self,
        lines: Iterable[str],
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
    ) -> Iterator[str]:
        """Yield one line for each line, as soon as `batch_size` lines have been read.

        A line that is too long gives a blank one, and an error after the last line.
        """
        settings = self._search_settings(beam, length_penalty)
        size = (
            _CHUNK if batch_size is None else checked_number("batch_size", batch_size, int, 1, inf)
        )
        numbered, tokens, unknown, cut = enumerate(lines, 1), 0, 0, 0
        too_long: dict[int, int] = {}  # The tokens of each such line.
        while chunk := {
            number: self._encode(number, line) for number, line in islice(numbered, size)
        }:
            too_long |= {number: len(ids) for number, ids in chunk.items() if len(ids) > MAX_TOKENS}
            sources = {n: ids for n, ids in chunk.items() if ids and n not in too_long}
            with ops.computing(self.workers):
                found = dict(zip(sources, self._search([*sources.values()], settings), strict=True))
            tokens += sum(map(len, sources.values()))
            unknown += sum(ids.count(UNKNOWN) for ids in sources.values())
            cut += sum(hypothesis.is_cut for hypothesis in found.values())
            yield from (self.lexicon.decode(found[n].ids) if n in found else "" for n in chunk)
        _warn(unknown, tokens, cut)
        if too_long:
            raise _long_line_error(too_long)

    def evaluate(
        self,
        source: Pairs,
        reference: Text | None = None,
        *,
        bleu_tokenizer: str = "auto",
        encoding: str = "utf-8",
        column: Column | None = None,
        progress: Watcher | bool | None = None,
        **options: Unpack[SearchOptions],
    ) -> metrics.Evaluation:
        """Return BLEU, chrF and exact match against references.

        A pair with a blank side is left out. A source that is too long counts as a miss.
        """
        pairs = whole_pairs(read_pairs(source, reference, encoding, column), "test")
        sources, references = zip(*pairs, strict=True)
        scorers, translations = metrics.scorers(references, bleu_tokenizer), []
        with watching(progress) as watch:
            try:
                for done, line in enumerate(self.translate_lines(sources, **options), 1):
                    translations.append(line)
                    if done % _CHUNK == 0:
                        watch(Progress("translating", done, len(sources), unit="lines"))
            except LongLineError as error:
                warnings.warn(str(error), stacklevel=2)
        ids = [id_ for line in sources for id_ in self.lexicon.encode(line)]
        return metrics.score(translations, references, scorers, ids.count(UNKNOWN) / len(ids))

    def attention(
        self, text: str, *, beam: int | None = None, length_penalty: float | None = None
    ) -> Alignment:
        """Translate one sentence, and return where each token of that looked."""
        if self.settings.architecture == "recurrent" and self.settings.attention == "none":
            raise InputError("this model has no attention; train one with --attention dot")
        if not (source := self._encode(1, text)):
            raise InputError("there is no text to translate")
        if len(source) > MAX_TOKENS:
            raise _long_line_error({1: len(source)})
        with ops.computing(self.workers):
            [best] = self._search([source], self._search_settings(beam, length_penalty))
            weights = self.network.alignment(RaggedIds.of([source]), RaggedIds.of([best.ids]))
        _warn(source.count(UNKNOWN), len(source), best.is_cut)
        return Alignment(
            source=self.lexicon.labels([*source, END]),
            target=self.lexicon.labels([*best.ids, END]),
            weights=to_host(weights),
            translation=self.lexicon.decode(best.ids),
        )

    def _search_settings(self, beam: int | None, length_penalty: float | None) -> Settings:
        return Settings.of(vars(self.settings), {"beam": beam, "length_penalty": length_penalty})

    def _encode(self, number: int, line: str) -> list[int]:
        if not isinstance(line, str):
            raise InputError(f"line {number} is {line!r:.40}, not a string")
        return self.lexicon.encode(tidy(line))

    def _search(self, lines: Sequence[Sequence[int]], settings: Settings) -> list[Hypothesis]:
        if not lines:
            return []
        sources, graphs = RaggedIds.of(lines), ModelGraphs(self.network)
        best: dict[int, Hypothesis] = {}
        order = np.argsort(sources.lengths, kind="stable")
        with nn.frozen_weights():
            for group in cut_by_tokens(order, sources.lengths, _SEARCH_TOKENS // settings.beam):
                batch = sources.take(group)
                expected = np.minimum(batch.lengths * settings.length_ratio, 2 * MAX_TOKENS)
                found = beam_search(
                    self.network,
                    self.network.start(batch, settings.beam, graphs),
                    expected + _SPARE_TOKENS,
                    settings.beam,
                    settings.length_penalty,
                )
                best.update(zip(group.tolist(), (first for [first] in found), strict=True))
        return [best[number] for number in range(len(lines))]

    def _greedy_ids(self, lines: Sequence[Sequence[int]]) -> list[list[int]]:
        """For validation by exact match."""
        return [best.ids for best in self._search(lines, replace(self.settings, beam=1))]


def _warn(unknown: int, tokens: int, cut: int) -> None:
    warn_of_unknowns(unknown, tokens, "the text")
    if cut:
        warnings.warn(f"{cut:,} translations did not end, and were stopped", stacklevel=3)


def _long_line_error(tokens_of_lines: dict[int, int]) -> LongLineError:
    (number, tokens), *others = tokens_of_lines.items()
    left = f"it and {len(others):,} more such lines were" if others else "it was"
    return LongLineError(
        f"line {number} has {tokens:,} tokens, and the limit is {MAX_TOKENS:,}, so {left} left "
        "blank; put one sentence on each line"
    )
