"""The settings that every text model has, and the optimizer and schedule that they name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Self, TypeAlias

from xpnlp import optim
from xpnlp.errors import InputError
from xpnlp.nn import Parameters, Shape
from xpnlp.nn.cells import CELLS
from xpnlp.nn.dropout import MAX_RATE
from xpnlp.ops.context import PRECISIONS
from xpnlp.text import byte_pairs, sentence_piece
from xpnlp.text.lexicon import TOKENIZERS
from xpnlp.textmodel.fields import check_fields, flag, one_of, real, whole
from xpnlp.textmodel.job import RunOptions

Options: TypeAlias = Mapping[str, Any]  # None stands for no choice.
Preset: TypeAlias = Callable[[int, Options], dict[str, Any]]  # From a count of training tokens.

ARCHITECTURES = "recurrent", "transformer"
MAX_SIZE, MAX_LAYERS, MAX_VOCAB = 16_384, 64, 1_000_000

_SCHEDULES = {
    "constant": optim.Schedule,
    "cosine": optim.Cosine,
    "inverse-root": optim.InverseRoot,
    "plateau": optim.Plateau,
}


class RecipeOptions(RunOptions, total=False):
    """The keywords of `train` that both kinds of text model take. None leaves one to the preset."""

    architecture: str | None
    layers: int | None
    embedding_size: int | None
    hidden_size: int | None
    tied: bool | None
    dropout: float | None
    tokenizer: str | None
    max_vocab: int | None
    epochs: int | None
    accumulate: int | None
    optimizer: str | None
    lr: float | None
    beta2: float | None
    weight_decay: float | None
    clip: float | None
    schedule: str | None
    warmup: int | None
    average_last: float | None
    patience: int | None
    validate_every: int | None
    valid_tokens: int | None
    precision: str | None
    seed: int | None
    heads: int | None
    norm: str | None
    cell: str | None
    embedding_scale: float | None
    residual: bool | None


@dataclass
class Recipe:
    """The settings that every text model has.

    A saved model holds these, so a new field's default must mean what files without it did.
    """

    architecture: str = one_of("recurrent", ARCHITECTURES)
    layers: int = whole(1, 1, MAX_LAYERS)
    embedding_size: int = whole(100, 1, MAX_SIZE)
    hidden_size: int = whole(100, 1, MAX_SIZE)
    tied: bool = flag(False)
    dropout: float = real(0.0, 0, MAX_RATE)
    tokenizer: str = one_of("auto", [*TOKENIZERS, sentence_piece.NAME, byte_pairs.NAME])
    max_vocab: int | None = whole(None, 3, MAX_VOCAB)
    epochs: int = whole(1, 1)
    accumulate: int = whole(1, 1, MAX_SIZE)  # Batches in a step.
    optimizer: str = one_of("adamw", ["sgd", "adagrad", "adam", "adamw"])
    lr: float = real(0.001, 1e-12)
    beta2: float = real(0.999, 0, 0.999999)
    weight_decay: float = real(0.0, 0)
    clip: float = real(0.0, 0)
    schedule: str = one_of("constant", _SCHEDULES)
    warmup: int = whole(0, 0)
    average_last: float = real(0.0, 0, 1)
    patience: int | None = whole(None, 1)
    validate_every: int | None = whole(None, 1)
    valid_tokens: int | None = whole(None, 1)  # Validation reads no more of its text.
    precision: str = one_of("float32", PRECISIONS)
    seed: int = whole(1, 0)
    # Of a Transformer:
    heads: int = whole(4, 1, MAX_SIZE)
    norm: str = one_of("pre", ["pre", "post"])
    # Of a recurrent model:
    cell: str = one_of("lstm", CELLS)
    embedding_scale: float = real(0.01, 0)
    residual: bool = flag(False)

    def __post_init__(self) -> None:
        check_fields(self)

    @classmethod
    def of(cls, *choices: Options) -> Self:
        """Return the settings in some mappings. Later ones override earlier, except with None."""
        given = {name: x for options in choices for name, x in options.items() if x is not None}
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            guess = "".join(f"; did you mean {n}?" for n in get_close_matches(name, known, 1))
            raise InputError(f"there is no setting {name}{guess}")
        return cls(**given)

    @classmethod
    def chosen(cls, preset: Preset, tokens: int, options: Options) -> Self:
        """Return a preset's settings with the user's options, refusing any that has no effect."""
        cls.of(options)  # The preset may compute with them.
        recipe = preset(tokens, options)
        settings = cls.of(recipe, options)
        optimizers = {cls.of(recipe).optimizer, settings.optimizer}
        if len(optimizers) > 1 and optimizers != {"adam", "adamw"} and options.get("lr") is None:
            raise InputError(f"the preset's rate does not suit {settings.optimizer}; give lr too")
        for name, cause in settings.unused().items():
            if options.get(name) is not None:
                raise InputError(f"{name} has no effect when {cause} is {getattr(settings, cause)}")
        return settings

    def unused(self) -> dict[str, str]:
        """Return each setting that means nothing here, with the setting that makes it so."""
        unused = {}
        if self.optimizer != "adamw":
            unused["weight_decay"] = "optimizer"
        if self.optimizer not in ("adam", "adamw"):
            unused["beta2"] = "optimizer"
        if self.architecture == "recurrent":
            unused |= dict.fromkeys(["heads", "norm"], "architecture")
        else:
            unused |= dict.fromkeys(["cell", "embedding_scale", "residual"], "architecture")
        return unused

    def block_shape(self) -> Shape:
        """Return the shape of a Transformer's blocks."""
        norm_first = self.norm == "pre"
        return Shape(self.embedding_size, self.hidden_size, self.heads, self.dropout, norm_first)

    def floats_to_train(self, weights: int, tokens: int) -> int:
        """Return the least room for the weights, gradients, optimizer and a batch's caches."""
        copies = 2 + {"sgd": 0, "adagrad": 1, "adam": 2, "adamw": 2}[self.optimizer]
        if self.average_last:
            copies += 1
        return weights * copies + tokens * self.layers * 3 * self.hidden_size

    def make_optimizer(self, parameters: Parameters) -> optim.Optimizer:
        """Return the optimizer that these settings name."""
        betas = 0.9, self.beta2
        if self.optimizer == "adamw":
            decay = self.weight_decay
            return optim.AdamW(parameters, self.lr, betas, weight_decay=decay, clip=self.clip)
        if self.optimizer == "adam":
            return optim.Adam(parameters, self.lr, betas, clip=self.clip)
        kind = optim.SGD if self.optimizer == "sgd" else optim.AdaGrad
        return kind(parameters, self.lr, clip=self.clip)

    def make_schedule(self) -> optim.Schedule:
        """Return the learning-rate schedule that these settings name."""
        return _SCHEDULES[self.schedule](self.warmup)


def clamp(value: float, low: float, high: float) -> float:
    """Return the number from `low` to `high` that is nearest to `value`."""
    return min(max(value, low), high)


def multiple_of(step: int, value: float) -> int:
    """Return the positive multiple of `step` that is nearest to `value`."""
    return max(round(value / step), 1) * step


def heads_for(size: int, head_size: int) -> int:
    """Return the most heads of at least about that size that share `size` equally."""
    return max(heads for heads in range(1, max(size // head_size, 1) + 1) if size % heads == 0)
