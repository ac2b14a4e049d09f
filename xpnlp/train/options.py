"""The keywords of `Trainer`, and their checks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Any

from xpnlp.checks import checked_number
from xpnlp.io.files import PathLike
from xpnlp.optim import Schedule
from xpnlp.runtime.progress import Watcher
from xpnlp.train.batches import Split, split_rows


@dataclass(kw_only=True)
class TrainerOptions:
    """How a trainer runs. docs/training.md describes each."""

    epochs: int = 1
    schedule: Schedule = field(default_factory=Schedule)
    seed: int = 1
    patience: int | None = None
    validate_every: int | None = None
    validate_first: bool = False
    micro_batches: int = 1
    average_last: float = 0.0
    max_minutes: float | None = None
    fit_to_time: bool = False
    checkpoint: PathLike | None = None
    checkpoint_minutes: float = 1.0
    identity: dict[str, Any] = field(default_factory=dict)
    log: PathLike | None = None
    curve: PathLike | None = None
    overwrite: bool = False
    workers: int | None = None
    precision: str = "float32"
    progress: Watcher | bool | None = None
    unit: str = "samples"
    on_best: Callable[[], None] | None = None
    distributed: bool = False
    split: Split = split_rows

    def __post_init__(self) -> None:
        self.epochs = checked_number("epochs", self.epochs, int, 1, inf)
        self.seed = checked_number("seed", self.seed, int, 0, inf)
        self.micro_batches = checked_number("micro_batches", self.micro_batches, int, 1, inf)
        checked_number("average_last", self.average_last, float, 0, 1)
        for name, low in {"patience": 1, "validate_every": 1, "max_minutes": 1e-6}.items():
            if getattr(self, name) is not None:
                checked_number(name, getattr(self, name), type(low), low, inf)
