"""A translator's settings, and the presets that choose them for a corpus."""

from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

from xpnlp.errors import InputError
from xpnlp.nn.attention import ATTENTIONS
from xpnlp.nn.dropout import MAX_RATE
from xpnlp.textmodel.fields import flag, one_of, real, whole
from xpnlp.textmodel.recipe import (
    ARCHITECTURES,
    MAX_SIZE,
    Options,
    Preset,
    Recipe,
    RecipeOptions,
    clamp,
    heads_for,
    multiple_of,
)

MAX_BEAM = 100


class TrainOptions(RecipeOptions, total=False):
    """The keywords of `Seq2Seq.train`."""

    smoothing: float | None
    batch_tokens: int | None
    batch_size: int | None
    beam: int | None
    length_penalty: float | None
    validate_exact: bool | None
    length_ratio: float | None
    split_sentences: bool | None
    copy_untranslatable: bool | None
    abbreviations: str | None
    attention: str | None
    reverse: bool | None
    peeky: bool | None
    bidirectional: bool | None


class SearchOptions(TypedDict, total=False):
    """The keywords of `translate`. None leaves one as the model has it."""

    beam: int | None
    length_penalty: float | None
    split_sentences: bool | None
    copy_untranslatable: bool | None
    batch_size: int | None  # Lines to read before answering.


def _checked_abbreviations(name: str, value: Any) -> str:
    """In order, in lower case, and without their last full stops."""
    if not isinstance(value, str):
        raise InputError(f"{name} is {value!r:.40}, but must be one string, such as 'Sra. Avda.'")
    return " ".join(sorted({word.rstrip(".") for word in value.lower().split()} - {""}))


@dataclass
class Settings(Recipe):
    """A translator's settings. docs/translation.md describes them."""

    architecture: str = one_of("transformer", ARCHITECTURES)
    embedding_size: int = whole(128, 1, MAX_SIZE)
    hidden_size: int = whole(256, 2, MAX_SIZE)
    smoothing: float = real(0.0, 0, MAX_RATE)
    batch_tokens: int = whole(4096, 1)
    batch_size: int | None = whole(None, 1, MAX_SIZE)
    beam: int = whole(5, 1, MAX_BEAM)
    length_penalty: float = real(1.0, 0, 10)
    validate_exact: bool = flag(False)
    # Training sets these, from the pairs:
    length_ratio: float = real(2.0, 0)
    split_sentences: bool = flag(False)
    copy_untranslatable: bool = flag(False)
    abbreviations: str = field(default="", metadata={"check": _checked_abbreviations})
    # Of a recurrent model:
    attention: str = one_of("none", ["none", *ATTENTIONS])
    reverse: bool = flag(False)
    peeky: bool = flag(False)
    bidirectional: bool = flag(False)

    def with_options(self, options: SearchOptions) -> Self:
        """Return the settings for one call of `translate`."""
        for name in options.keys() - SearchOptions.__optional_keys__:
            known = ", ".join(SearchOptions.__annotations__)
            raise InputError(f"there is no option {name}; the search takes {known}")
        changes = {n: x for n, x in options.items() if x is not None and n != "batch_size"}
        return self.of(vars(self), changes) if changes else self

    def unused(self) -> dict[str, str]:
        """Return each setting that means nothing here, with the setting that makes it so."""
        unused = super().unused()
        if self.batch_size:
            unused["batch_tokens"] = "batch_size"
        if self.architecture == "transformer":
            recurrent_only = "attention", "reverse", "peeky", "bidirectional", "tied"
            unused |= dict.fromkeys(recurrent_only, "architecture")
        return unused


_BOOK = {
    "architecture": "recurrent",
    "tokenizer": "chars",
    "embedding_size": 16,
    "hidden_size": 128,
    "batch_size": 128,
    "optimizer": "adam",
    "clip": 5,
    "epochs": 25,
    "beam": 1,
    "validate_exact": True,
}
_BOOK_ATTENTION = _BOOK | {"reverse": True, "attention": "dot", "hidden_size": 256, "epochs": 10}


def _transformer(tokens: int, chosen: Options) -> dict[str, Any]:
    """Tuned at 400,000 tokens a side. More text gets a wider model, fewer epochs and less noise."""
    scale = tokens / 4e5
    epochs = chosen.get("epochs") or round(clamp(100 / scale**0.7, 3, 150))
    size = chosen.get("embedding_size") or multiple_of(64, clamp(128 * scale**0.25, 128, 512))
    batch_tokens = multiple_of(64, clamp(4096 * scale**0.75, 256, 8192))
    steps = tokens / batch_tokens
    return {
        "tokenizer": "subwords",
        "layers": 4 if scale > 0.2 else 2,
        "embedding_size": size,
        "hidden_size": 2 * size,
        "heads": heads_for(size, 32),
        "dropout": round(clamp(0.3 * (epochs / 100) ** 0.5, 0.05, 0.3), 3),
        "smoothing": 0.1,
        "batch_tokens": batch_tokens,
        "epochs": epochs,
        "lr": round(0.005 * min(128 / size, 1) * min(batch_tokens / 4096, 1) ** 0.5, 6),
        "beta2": 0.98,
        "weight_decay": 0.02,
        "clip": 1,
        "schedule": "cosine",
        "warmup": round(min(1000, steps * epochs / 10)),
        "validate_every": 2000 if steps > 3000 else None,
        "precision": "bfloat16",
    }


def _lstm(tokens: int, chosen: Options) -> dict[str, Any]:
    epochs = chosen.get("epochs") or round(clamp(30 * (4e5 / tokens) ** 0.7, 3, 100))
    recipe = _transformer(tokens, {**chosen, "epochs": epochs})
    return recipe | {
        "architecture": "recurrent",
        "layers": 1,
        "embedding_scale": 0.1,
        "attention": "dot",
        "dropout": min(2 * recipe["dropout"], 0.3),
        "bidirectional": True,
        "residual": True,
        "tied": True,
    }


# A corpus counts by the tokens on its longer side.
PRESETS: dict[str, Preset] = {
    "transformer": _transformer,
    "lstm": _lstm,
    "book": lambda *_: _BOOK,
    "book-peeky": lambda *_: _BOOK | {"reverse": True, "peeky": True},
    "book-attention": lambda *_: _BOOK_ATTENTION,
}
