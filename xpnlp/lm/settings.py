"""A language model's settings, and the presets that choose them for a corpus."""

from dataclasses import dataclass
from math import log
from typing import Any

from xpnlp.errors import InputError
from xpnlp.nn import Shape
from xpnlp.nn.activations import ACTIVATIONS
from xpnlp.nn.dropout import MAX_RATE
from xpnlp.textmodel.fields import flag, one_of, real, whole
from xpnlp.textmodel.recipe import (
    MAX_SIZE,
    Options,
    Preset,
    Recipe,
    RecipeOptions,
    clamp,
    heads_for,
    multiple_of,
)


class TrainOptions(RecipeOptions, total=False):
    """The keywords of `LanguageModel.train`."""

    batch_size: int | None
    time_steps: int | None
    same_order: bool | None
    keep_spacing: bool | None
    activation: str | None
    positions: str | None
    context: int | None
    output_bias: bool | None
    variational: bool | None
    weight_drop: float | None
    word_dropout: float | None


@dataclass
class Settings(Recipe):
    """A language model's settings. docs/language-models.md describes them."""

    batch_size: int = whole(20, 1, MAX_SIZE)
    time_steps: int = whole(35, 1, MAX_SIZE)
    same_order: bool = flag(False)  # Each epoch starts near the top of the text, as in the book.
    keep_spacing: bool = flag(False)  # Indentation, tabs, runs of spaces and blank lines.
    # Of a Transformer:
    activation: str = one_of("relu", ACTIVATIONS)
    positions: str = one_of("sinusoidal", ["sinusoidal", "learned"])
    context: int | None = whole(None, 1, MAX_SIZE)  # The most tokens seen. None is `time_steps`.
    output_bias: bool = flag(True)
    # Of a recurrent model:
    variational: bool = flag(False)
    weight_drop: float = real(0.0, 0, MAX_RATE)
    word_dropout: float = real(0.0, 0, MAX_RATE)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.architecture == "transformer" and self.context and self.time_steps > self.context:
            raise InputError(
                f"time_steps is {self.time_steps}, but the model's context is {self.context} "
                "tokens; lower time_steps"
            )

    def unused(self) -> dict[str, str]:
        """Return each setting that means nothing here, with the setting that makes it so."""
        unused = super().unused()
        if self.architecture == "transformer":
            unused |= dict.fromkeys(["variational", "weight_drop", "word_dropout"], "architecture")
        else:
            names = ["activation", "positions", "context", "output_bias"]
            unused |= dict.fromkeys(names, "architecture")
        return unused

    def block_shape(self) -> Shape:
        """Return the shape of a Transformer's blocks."""
        return super().block_shape()._replace(activation=self.activation)


_BOOK = {
    "tokenizer": "whitespace",
    "optimizer": "sgd",
    "lr": 20,
    "clip": 0.25,
    "epochs": 4,
    "same_order": True,
}
_BOOK_BETTER = _BOOK | {
    "layers": 2,
    "embedding_size": 650,
    "hidden_size": 650,
    "tied": True,
    "dropout": 0.5,
    "epochs": 40,
    "schedule": "plateau",
}


def _fast(tokens: int, chosen: Options) -> dict[str, Any]:
    """Tuned on the Penn Treebank. A larger text gets a wider model, fewer epochs and less noise."""
    scale = tokens / 930_000
    epochs = chosen.get("epochs") or round(clamp(36 / scale, 1, 36))
    noise = clamp(log(1 + epochs) / log(37), 0, 1) ** 2 * min(scale**-0.3, 1)
    batch_size = round(clamp(32 * scale**0.5, 4, 64))
    steps = tokens / (batch_size * 48)
    return {
        "keep_spacing": True,
        "embedding_size": multiple_of(64, clamp(320 * scale**0.3, 64, 512)),
        "hidden_size": multiple_of(64, clamp(768 * scale**0.3, 128, 1024)),
        "embedding_scale": 0.05,
        "tied": True,
        "variational": True,
        "dropout": round(0.4 * noise, 3),
        "weight_drop": round(0.4 * noise, 3),
        "word_dropout": round(0.1 * noise, 3),
        "batch_size": batch_size,
        "time_steps": 48,
        "epochs": epochs,
        "lr": round(min(0.004 * scale**-0.15, 0.01), 5),
        "beta2": 0.99,
        "weight_decay": 0.12,
        "clip": 0.25,
        "schedule": "cosine",
        "warmup": round(min(200, steps * epochs / 20)),
        "validate_every": 4000 if steps > 6000 else None,
        "precision": "bfloat16",
    }


def _transformer(tokens: int, chosen: Options) -> dict[str, Any]:
    recipe = _fast(tokens, chosen)
    size = chosen.get("embedding_size") or multiple_of(64, recipe["embedding_size"] * 0.8)
    return recipe | {
        "architecture": "transformer",
        "layers": 4,
        "embedding_size": size,
        "hidden_size": 4 * size,
        "heads": heads_for(size, 64),
        "dropout": round(recipe["dropout"] * 0.6, 3),
        "batch_size": max(recipe["batch_size"] // 2, 1),
        "time_steps": min(128, chosen.get("context") or 128),
        "lr": 0.002,
        "beta2": 0.98,
    }


PRESETS: dict[str, Preset] = {
    "fast": _fast,
    "transformer": _transformer,
    "book": lambda *_: _BOOK,
    "book-better": lambda *_: _BOOK_BETTER,
}
