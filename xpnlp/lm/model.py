"""`LanguageModel`: text in, and scores or more text out."""

import os
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any, NamedTuple, Self, Unpack, overload

from xpnlp import nn, ops
from xpnlp.backend import Namespace
from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.io.files import PathLike
from xpnlp.lm import gpt2, hub, scoring, training
from xpnlp.lm.generation import Continuation, SamplingOptions, Writer
from xpnlp.lm.line_scores import blocks_of, score_block
from xpnlp.lm.reading import ids_to_score
from xpnlp.lm.recurrent import RecurrentModel
from xpnlp.lm.settings import Settings, TrainOptions
from xpnlp.lm.transformer import TransformerModel
from xpnlp.nn.layer import Rng
from xpnlp.runtime.display import watching
from xpnlp.runtime.progress import Watcher
from xpnlp.text.lexicon import Lexicon, warn_of_unknowns
from xpnlp.text.running import Text, read_lines
from xpnlp.text.tables import Column
from xpnlp.textmodel.model import TextModel
from xpnlp.textmodel.recipe import MAX_SIZE
from xpnlp.textmodel.scores import TokenScores, total_of


class Evaluation(NamedTuple):
    """How well a language model predicts a text."""

    perplexity: float  # With the weights as they were trained.
    loss: float
    tokens: int  # Line ends count too.
    unknown_share: float
    dynamic_perplexity: float | None = None


class LanguageModel(TextModel):
    """Scores text and writes it. `train`, `load` or `from_pretrained` makes one.

    See docs/language-models.md.
    """

    KIND, SETTINGS = "language model", Settings
    settings: Settings

    def __init__(
        self,
        settings: Settings,
        lexicon: Lexicon,
        backend: str | None = None,
        workers: int | None = None,
    ) -> None:
        super().__init__(settings, lexicon, backend, workers)
        lexicon.keeps_spacing = settings.keep_spacing

    @staticmethod
    def build(xp: Namespace, words: int, settings: Settings, rng: Rng) -> nn.Layer:
        """Return an untrained network for a lexicon of so many tokens."""
        kind = RecurrentModel if settings.architecture == "recurrent" else TransformerModel
        return kind(xp, words, settings, rng)

    @classmethod
    def from_pretrained(
        cls,
        source: PathLike,
        backend: str | None = None,
        workers: int | None = None,
        *,
        int8: bool = False,
    ) -> Self:
        """Return the GPT-2 model of a Hugging Face hub name or a folder. See docs/pretrained.md."""
        return cls._with_weights(*gpt2.read(source), backend, workers, int8)

    @classmethod
    def open(
        cls,
        name: str,
        backend: str | None = None,
        workers: int | None = None,
        *,
        int8: bool = False,
    ) -> Self:
        """Return the model in a file, in a GPT-2 folder, or of a hub name, as the commands do."""
        read = cls.from_pretrained if hub.is_pretrained(name) else cls.load
        return read(name, backend, workers, int8=int8)

    def export(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a GPT-2 model as a folder that transformers loads."""
        gpt2.write(self, folder, overwrite)

    @classmethod
    def train(
        cls,
        text: Text,
        valid: Text | None = None,
        *,
        preset: str | None = None,
        **options: Unpack[TrainOptions],
    ) -> Self:
        """Return a new model, trained on a path, a list of `Path`s, or an iterable of lines.

        Without `valid`, the end of the text is held out. The preset chooses what is not given.
        """
        return training.train(cls, text, valid, preset, options)

    def fine_tune(
        self, text: Text, valid: Text | None = None, **options: Unpack[TrainOptions]
    ) -> Self:
        """Return a new model: this one, trained further on a text. See docs/fine-tuning.md."""
        return training.fine_tune(self, text, valid, options)

    def evaluate(
        self,
        text: Text,
        *,
        dynamic: bool = False,
        dynamic_lr: float | None = None,
        encoding: str = "utf-8",
        column: Column | None = None,
        progress: Watcher | bool | None = None,
    ) -> Evaluation:
        """Return the perplexity of a text. `dynamic` adds a second figure, for which a copy of the
        model learns from what it has scored."""
        if dynamic_lr is not None and not dynamic:
            raise InputError("dynamic_lr has no effect without dynamic")
        dynamic_lr = scoring.DYNAMIC_LR if dynamic_lr is None else dynamic_lr
        dynamic_lr = checked_number("dynamic_lr", dynamic_lr, float, 0, inf)
        network, lexicon, adapted = self.network, self.lexicon, None
        ids = ids_to_score(lexicon, text, encoding, column)
        with watching(progress) as watch:
            with self._predictor() as predictor, predictor.running():
                loss = scoring.static_loss(network, lexicon, ids, predictor.graphs, watch)
            if dynamic:
                with ops.computing(self.workers):
                    dynamic_loss = scoring.dynamic_loss(network, lexicon, ids, dynamic_lr, watch)
                adapted = scoring.perplexity(dynamic_loss)
        unknown = lexicon.count_unknown(ids)
        return Evaluation(scoring.perplexity(loss), loss, len(ids), unknown / len(ids), adapted)

    def score(
        self,
        lines: Text,
        *,
        per_token: bool = False,
        encoding: str = "utf-8",
        column: Column | None = None,
    ) -> Any:
        """Return the natural log-probability of each line on its own, or of one string.

        With `per_token`, each is a list of (token, log-probability). A line's end counts as a
        token, except for GPT-2. Give a file as a `Path`.
        """
        results = [
            tokens if per_token else total_of(tokens)
            for tokens in self.iter_scores(lines, encoding=encoding, column=column)
        ]
        return results[0] if isinstance(lines, str) else results

    def iter_scores(
        self, lines: Text, *, encoding: str = "utf-8", column: Column | None = None
    ) -> Iterator[TokenScores]:
        """Yield each line's list of (token, log-probability), reading only a block at a time."""
        if isinstance(lines, str):
            if os.path.isfile(lines):  # noqa: PTH113
                raise InputError(
                    f"a string is scored as a line; for the file, pass Path({lines!r})"
                )
            lines = [lines]
        return self._scores(read_lines(lines, encoding, column))

    def _scores(self, lines: Iterable[str]) -> Iterator[TokenScores]:
        unknown = total = 0
        with self._predictor() as predictor:
            for block in blocks_of(self.lexicon, lines):
                unknown += sum(map(self.lexicon.count_unknown, block))
                total += sum(map(len, block))
                with predictor.running():
                    scores = score_block(self.network, self.lexicon, block, predictor.graphs)
                yield from scores
        warn_of_unknowns(unknown, total, "the lines")

    @overload
    def generate(
        self, prompt: str = "", length: int = 100, **options: Unpack[SamplingOptions]
    ) -> str: ...

    @overload
    def generate(
        self,
        prompt: str = "",
        length: int = 100,
        *,
        samples: int,
        **options: Unpack[SamplingOptions],
    ) -> list[str]: ...

    @overload
    def generate(
        self,
        prompt: list[str] | tuple[str, ...],
        length: int = 100,
        *,
        samples: int | None = None,
        **options: Unpack[SamplingOptions],
    ) -> list[str]: ...

    def generate(
        self,
        prompt: str | Iterable[str] = "",
        length: int = 100,
        *,
        samples: int | None = None,
        **options: Unpack[SamplingOptions],
    ) -> str | list[str]:
        """Return the prompt as it was given and up to `length` more tokens, before any `stop`.

        Several prompts, or `samples` of each, are written as a batch and give one list.
        """
        is_one_prompt = isinstance(prompt, str | bytes) or not isinstance(prompt, Iterable)
        count = 1 if samples is None else checked_number("samples", samples, int, 1, MAX_SIZE)
        writer = Writer(self.lexicon, length, **options)
        texts = writer.begin([prompt] if is_one_prompt else prompt, count)
        pieces = [[text.prompt] for text in texts]
        with self._predictor() as predictor, predictor.running():
            for number, piece in writer.pieces(self.network, texts, predictor.graphs):
                pieces[number].append(piece)
        written = list(map("".join, pieces))
        return written[0] if is_one_prompt and samples is None else written

    def stream(
        self, prompt: str = "", length: int = 100, **options: Unpack[SamplingOptions]
    ) -> Iterator[str]:
        """Yield the text that `generate` would add to one prompt, in pieces as it is written."""
        writer = Writer(self.lexicon, length, **options)
        return self._stream(writer, writer.begin([prompt], samples=1))

    def _stream(self, writer: Writer, texts: list[Continuation]) -> Iterator[str]:
        with self._predictor() as predictor:
            pieces = writer.pieces(self.network, texts, predictor.graphs)
            while True:
                with predictor.running():  # The caller's own code must not run inside this.
                    try:
                        _, piece = next(pieces)
                    except StopIteration:
                        return
                yield piece
