"""`Seq2Seq`: text in, text out."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Self, Unpack, overload

import numpy as np

from xpnlp import nn, ops
from xpnlp.backend import Namespace, to_host
from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.io.files import PathLike
from xpnlp.nn.layer import Rng
from xpnlp.runtime.display import watching
from xpnlp.runtime.progress import Progress, Watcher
from xpnlp.seq2seq import metrics, scoring, training, translating
from xpnlp.seq2seq.corpus import MAX_TOKENS
from xpnlp.seq2seq.documents import parts_of
from xpnlp.seq2seq.export import export_ctranslate2
from xpnlp.seq2seq.heat_map import Alignment
from xpnlp.seq2seq.pairs import Pairs, paired, read_lines, read_pairs, whole_pairs
from xpnlp.seq2seq.ragged import RaggedIds, cut_by_tokens
from xpnlp.seq2seq.recurrent import EncoderDecoder
from xpnlp.seq2seq.settings import MAX_BEAM, SearchOptions, Settings, TrainOptions
from xpnlp.seq2seq.transformer import Transformer
from xpnlp.seq2seq.translating import CHUNK, Found, LongLineError, Translation
from xpnlp.text.lexicon import END, UNKNOWN
from xpnlp.text.running import Text
from xpnlp.text.tables import Column
from xpnlp.textmodel.beam import Hypothesis, beam_search
from xpnlp.textmodel.model import TextModel
from xpnlp.textmodel.scores import TokenScores, total_of

_SEARCH_TOKENS = 12_000  # Source tokens times the beam, in one batch.
_LEAST_TOKENS = 8  # A shorter source counts as this, since its scores take as much room.
_SPARE_TOKENS = 10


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
    def translate(
        self, text: Iterable[str] | Path, **options: Unpack[SearchOptions]
    ) -> list[str]: ...

    @overload
    def translate(  # type: ignore[overload-overlap]
        self, text: str, *, n_best: int, **options: Unpack[SearchOptions]
    ) -> list[Translation]: ...

    @overload
    def translate(
        self, text: Iterable[str] | Path, *, n_best: int, **options: Unpack[SearchOptions]
    ) -> list[list[Translation]]: ...

    def translate(
        self,
        text: str | Iterable[str] | Path,
        *,
        n_best: int | None = None,
        **options: Unpack[SearchOptions],
    ) -> Any:
        """Return a string for a string, line by line, and a list for lines or a file's `Path`.

        With `n_best`, a list of up to so many `Translation`s, best first, replaces each string.
        """
        if isinstance(text, Path):
            text = read_lines(text, "utf-8")
        lines = text.split("\n") if isinstance(text, str) else text
        results: list[Any] = []
        try:
            results.extend(self.translate_lines(lines, n_best=n_best, **options))
        except LongLineError as error:
            error.translations = results
            raise
        if not isinstance(text, str):
            return results
        if n_best is None:
            return "\n".join(results)
        return translating.best_joined(results, n_best, lambda upper, lower: f"{upper}\n{lower}")

    def translate_lines(
        self, lines: Iterable[str], *, n_best: int | None = None, **options: Unpack[SearchOptions]
    ) -> Iterator[Any]:
        """Yield what `translate` gives for each line, as soon as `batch_size` lines have been read.

        A line that is too long gives a blank one, and an error after the last line.
        """
        size, settings = options.get("batch_size"), self.settings.with_options(options)
        size = CHUNK if size is None else checked_number("batch_size", size, int, 1, inf)
        if n_best is not None:
            n_best = checked_number("n_best", n_best, int, 1, MAX_BEAM)
            settings = replace(settings, beam=max(settings.beam, n_best))
        find = partial(self._find, settings=settings, n_best=n_best)
        lists = translating.translate_lines(lines, find, self.lexicon, settings, size, n_best or 1)
        if n_best:
            return lists
        return (best[0].text if best else "" for best in lists)

    @overload
    def score(self, sources: str, targets: str) -> float: ...  # type: ignore[overload-overlap]

    @overload
    def score(self, sources: Text, targets: Text) -> list[float]: ...

    @overload
    def score(self, sources: Any, targets: Any, *, per_token: bool) -> list[Any]: ...

    def score(self, sources: Any, targets: Any, *, per_token: bool = False) -> Any:
        """Return each target's log-probability, given its source; for two strings, one number.

        With `per_token`, a list of (token, log-probability) replaces each number. Give files as
        `Path`s.
        """
        scores = [
            tokens if per_token else total_of(tokens)
            for tokens in self.iter_scores(paired(sources, targets))
        ]
        return scores[0] if isinstance(sources, str) else scores

    def iter_scores(self, pairs: Iterable[tuple[str, str]]) -> Iterator[TokenScores]:
        """Yield each target's (token, log-probability) list, reading the pairs as it goes."""
        return scoring.score_pairs(pairs, self._score_ids, self.lexicon, self.settings)

    def export(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a Transformer for CTranslate2. `overwrite` allows a folder with other files."""
        weights = self.parameters.by_name()
        export_ctranslate2(folder, self.settings, self.lexicon, weights, overwrite)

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
                    if done % CHUNK == 0:
                        watch(Progress("translating", done, len(sources), unit="lines"))
            except LongLineError as error:
                warnings.warn(str(error), stacklevel=2)
        settings = self.settings.with_options(options)
        parts = (part for line in sources for part in parts_of(line, 0, self.lexicon, settings))
        ids = [id_ for part in parts for id_ in part.ids]
        return metrics.score(
            translations, references, scorers, ids.count(UNKNOWN) / max(len(ids), 1)
        )

    def attention(
        self, text: str, *, beam: int | None = None, length_penalty: float | None = None
    ) -> Alignment:
        """Translate one sentence, and return where each token of that looked."""
        if self.settings.architecture == "recurrent" and self.settings.attention == "none":
            raise InputError("this model has no attention; train one with --attention dot")
        settings = self.settings.with_options({"beam": beam, "length_penalty": length_penalty})
        whole = replace(settings, split_sentences=False, copy_untranslatable=False)
        [part] = parts_of(text, 1, self.lexicon, whole)
        if not (source := part.ids):
            raise InputError("there is no text to translate")
        if len(source) > MAX_TOKENS:
            raise translating.long_line_error({1: [part]})
        [[best]] = self._search([source], settings)
        with ops.computing(self.workers):
            weights = self.network.alignment(RaggedIds.of([source]), RaggedIds.of([best.ids]))
        translating.warn_of_search(source.count(UNKNOWN), len(source), best.is_cut)
        return Alignment(
            source=self.lexicon.labels([*source, END]),
            target=self.lexicon.labels([*best.ids, END]),
            weights=to_host(weights),
            translation=self.lexicon.decode(best.ids),
        )

    def _find(self, sources: list[list[int]], settings: Settings, n_best: int | None) -> Found:
        lexicon, found = self.lexicon, self._search(sources, settings, n_best or 1)
        lists = [[Translation(lexicon.decode(h.ids), h.score) for h in best] for best in found]
        if n_best:
            lists = scoring.rescored(self._score_ids, lexicon, sources, lists)
        return Found(lists, cut=sum(best[0].is_cut for best in found))

    def _score_ids(self, pairs: Sequence[scoring.IdPair]) -> list[list[float]]:
        with self._predictor() as predictor, predictor.running():
            return scoring.log_probabilities(self.network, pairs)

    def _search(
        self, lines: Sequence[Sequence[int]], settings: Settings, n_best: int = 1
    ) -> list[list[Hypothesis]]:
        sources = RaggedIds.of(lines)
        best: dict[int, list[Hypothesis]] = {}
        order = np.argsort(sources.lengths, kind="stable")
        sizes = np.maximum(sources.lengths, _LEAST_TOKENS)
        with self._predictor() as predictor, predictor.running():
            for group in cut_by_tokens(order, sizes, _SEARCH_TOKENS // settings.beam):
                batch = sources.take(group)
                expected = np.minimum(batch.lengths * settings.length_ratio, 2 * MAX_TOKENS)
                found = beam_search(
                    self.network,
                    self.network.start(batch, settings.beam, predictor.graphs),
                    expected + _SPARE_TOKENS,
                    settings.beam,
                    settings.length_penalty,
                    n_best,
                    key=self.lexicon.decode if n_best > 1 else tuple,
                )
                best.update(zip(group.tolist(), found, strict=True))
        return [best[number] for number in range(len(lines))]

    def _greedy_ids(self, lines: Sequence[Sequence[int]]) -> list[list[int]]:
        """For validation by exact match."""
        return [best.ids for [best] in self._search(lines, replace(self.settings, beam=1))]
