"""`LanguageModel`: text in, text and perplexity out."""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple, Self, TypedDict, Unpack, overload

import numpy as np

from xpnlp import nn, ops
from xpnlp.backend import Namespace
from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.lm import scoring, training
from xpnlp.lm.generation import Bans, continue_ids
from xpnlp.lm.reading import ids_to_score
from xpnlp.lm.recurrent import RecurrentModel
from xpnlp.lm.settings import Settings, TrainOptions
from xpnlp.lm.transformer import TransformerModel
from xpnlp.nn.graphs import ModelGraphs
from xpnlp.nn.layer import Rng
from xpnlp.ops.graphs import Graphs
from xpnlp.runtime.display import watching
from xpnlp.runtime.progress import Watcher
from xpnlp.text.lexicon import END, UNKNOWN, Lexicon, warn_of_unknowns
from xpnlp.text.running import Text, tidy
from xpnlp.text.tables import Column
from xpnlp.textmodel.model import TextModel
from xpnlp.textmodel.sampling import Sampler


class Evaluation(NamedTuple):
    """How well a language model predicts a text."""

    perplexity: float  # With the weights as they were trained.
    loss: float
    tokens: int  # With one for the end of each line.
    unknown_share: float
    dynamic_perplexity: float | None = None


class SamplingOptions(TypedDict, total=False):
    """The keywords of `generate`."""

    temperature: float
    top_k: int | None
    top_p: float | None
    ban: Iterable[str]
    seed: int | None


class LanguageModel(TextModel):
    """Scores text and writes it. `train` or `load` makes one; see docs/language-models.md."""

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
        ids, adapted = ids_to_score(self.lexicon, text, encoding, column), None
        with watching(progress) as watch, ops.computing(self.workers):
            loss = scoring.static_loss(
                self.network, self.lexicon, ids, ModelGraphs(self.network), watch
            )
            if dynamic:
                adapted = scoring.perplexity(
                    scoring.dynamic_loss(self.network, self.lexicon, ids, dynamic_lr, watch)
                )
        unknown = int(np.count_nonzero(ids == UNKNOWN)) / len(ids)
        return Evaluation(scoring.perplexity(loss), loss, len(ids), unknown, adapted)

    @overload
    def generate(
        self, prompt: str = "", length: int = 100, **options: Unpack[SamplingOptions]
    ) -> str: ...

    @overload
    def generate(
        self,
        prompt: list[str] | tuple[str, ...],
        length: int = 100,
        **options: Unpack[SamplingOptions],
    ) -> list[str]: ...

    def generate(
        self,
        prompt: str | Iterable[str] = "",
        length: int = 100,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        ban: Iterable[str] = (),
        seed: int | None = None,
    ) -> str | list[str]:
        """Return the prompt as it was given and `length` more tokens, or a list for a list.

        The unknown token and the words in `ban` are never written.
        """
        length = checked_number("length", length, int, 0, inf)
        sampler = Sampler(temperature, top_k, top_p, seed)
        bans = Bans(self.lexicon, [ban] if isinstance(ban, str) else ban)
        graphs = ModelGraphs(self.network)
        with ops.computing(self.workers), nn.frozen_weights():
            if isinstance(prompt, Iterable) and not isinstance(prompt, str):
                return [self._continue(each, length, sampler, bans, graphs) for each in prompt]
            return self._continue(prompt, length, sampler, bans, graphs)

    def _continue(
        self, prompt: str, length: int, sampler: Sampler, bans: Bans, graphs: Graphs
    ) -> str:
        if not isinstance(prompt, str):
            raise InputError(f"a prompt is {prompt!r:.40}, not a string")
        *whole_lines, last_line = map(tidy, prompt.split("\n"))
        if last_line and prompt[-1].isspace() and self.lexicon.tokenizer in ("chars", "jieba"):
            last_line += " "  # Here a space is a token of its own.
        ids = [END]
        for line in filter(None, whole_lines):
            ids += [*self.lexicon.encode(line), END]
        ids += self.lexicon.encode(last_line)
        warn_of_unknowns(ids.count(UNKNOWN), len(ids) - 1, "the prompt")
        first, *others = continue_ids(self.network, ids, length, sampler, bans, graphs)
        going_on = self.lexicon.spell(first)
        if not prompt or prompt[-1].isspace():
            going_on = going_on.lstrip()
        return "\n".join([prompt + going_on, *map(self.lexicon.decode, others)])
