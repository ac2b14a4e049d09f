"""The settings of a word2vec model and their limits."""

from dataclasses import dataclass
from math import inf, isfinite
from numbers import Real
from typing import Any

from xpnlp.errors import InputError
from xpnlp.text.tokenizers import get_tokenizer
from xpnlp.threads import available_cores

MAX_VECTOR_SIZE = 4096  # Four columns for each of a CUDA block's 1,024 threads.
MAX_NEGATIVE = 1024
MAX_WORKERS = 4096

# The type, lowest and highest value of each number.
_RANGES: dict[str, tuple[type, float, float]] = {
    "vector_size": (int, 1, MAX_VECTOR_SIZE),
    "alpha": (float, 0, inf),
    "window": (int, 1, inf),
    "min_count": (int, 0, inf),
    "sample": (float, 0, inf),
    "seed": (int, 0, inf),
    "workers": (int, 1, MAX_WORKERS),
    "min_alpha": (float, 0, inf),
    "sg": (int, 0, 1),
    "negative": (int, 1, MAX_NEGATIVE),
    "ns_exponent": (float, -inf, inf),
    "cbow_mean": (int, 0, 1),
    "epochs": (int, 1, inf),
    "sorted_vocab": (int, 0, 1),
    "batch_words": (int, 1, inf),
    "max_final_vocab": (int, 1, inf),
}


@dataclass(eq=False, repr=False)
class Settings:
    """As in gensim, these are plain attributes of the model, which a script may change."""

    vector_size: int
    alpha: float
    window: int
    min_count: int
    sample: float
    seed: int
    workers: int
    min_alpha: float
    sg: int
    negative: int
    ns_exponent: float
    cbow_mean: int
    epochs: int
    sorted_vocab: int
    batch_words: int
    comment: str | None
    max_final_vocab: int | None
    shrink_windows: bool
    tokenizer: str | None
    hs: int

    def check_settings(self) -> None:
        """Turn each setting into a plain Python value, or refuse it by name."""
        refuse_unsupported(hs=(self.hs, 0, "xpnlp trains with negative sampling only"))
        self.hs = 0
        if self.workers in (None, -1):
            self.workers = available_cores()
        self.sample = self.sample or 0
        self.shrink_windows = bool(self.shrink_windows)
        self.comment = None if self.comment is None else str(self.comment)
        for name, (kind, low, high) in _RANGES.items():
            if name != "max_final_vocab" or self.max_final_vocab is not None:
                setattr(self, name, checked_number(name, getattr(self, name), kind, low, high))
        if self.alpha == 0:
            raise InputError("alpha is 0, so nothing would be learned; the default is 0.025")
        get_tokenizer(self.tokenizer)


def checked_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    is_finite = isinstance(value, Real) and isfinite(value)
    if is_finite and kind(value) == value and low <= kind(value) <= high:
        return kind(value)
    number = "a whole number" if kind is int else "a number"
    span = f" from {low} to {high}" if high < inf else f" from {low} up" if low > -inf else ""
    raise InputError(f"{name} is {value!r}, but must be {number}{span}")


def refuse_unsupported(**arguments: tuple[Any, Any, str]) -> None:
    """Each of these gensim arguments comes as (its value, its default, what to do instead)."""
    for name, (value, default, remedy) in arguments.items():
        if value != default:
            raise InputError(f"{name}={value!r} is not supported; {remedy}")
