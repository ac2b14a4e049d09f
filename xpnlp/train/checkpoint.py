"""Everything that a run needs in order to go on, as a file in the native format."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from xpnlp import ops, storage
from xpnlp.backend import Array, HostArray, Namespace, to_host
from xpnlp.errors import InputError
from xpnlp.files import PathLike, check_writable

KIND = "checkpoint"


@dataclass
class Position:
    """How far a run has come."""

    epoch: int = 0
    batch: int = 0  # The next one of this epoch.
    step: int = 0
    seen: int = 0  # Targets, over all epochs.
    seconds: float = 0.0
    loss_sum: float = 0.0  # Since the last record.
    loss_size: int = 0
    averaged: int = 0
    fitted_seconds: float | None = None  # The time that the schedule was fitted to at the start.
    history: list[dict[str, float]] = field(default_factory=list)


def can_resume(path: PathLike, resume: bool) -> bool:
    """Whether there is a checkpoint. One that would be overwritten is refused."""
    check_writable(path)
    if Path(path).exists() and not resume:
        raise InputError(f"{path} holds an unfinished run; go on with --resume, or delete it")
    return Path(path).exists()


def save_checkpoint(
    path: PathLike, identity: Any, position: Position, arrays: dict[str, Array], state: Any
) -> None:
    tensors = {name: to_host(array) for name, array in arrays.items()}
    settings = {"identity": identity, "position": asdict(position), "state": _flat(state, tensors)}
    storage.save(path, storage.Saved(KIND, settings, tensors))


def load_checkpoint(
    path: PathLike, identity: dict[str, Any], arrays: dict[str, Array], xp: Namespace
) -> tuple[Position, Any]:
    """Fills `arrays`, and returns the position and the carried state."""
    kind, settings, tensors = storage.load(path)
    if kind != KIND:
        raise InputError(f"{path} is not a checkpoint")
    if changes := differences(settings["identity"], identity):
        raise InputError(f"{path} is from another run: {changes}; undo that, or delete the file")
    for name, array in arrays.items():
        ops.copy_into(array, tensors[name])
    return Position(**settings["position"]), _nested(settings["state"], tensors, xp)


def differences(before: dict[str, Any], now: dict[str, Any]) -> str:
    """A setting that `before` lacks is newer than the file, and so is not a difference."""
    now = json.loads(json.dumps(now))  # As `before` has been, which turns tuples into lists.
    changed = (name for name in before if before[name] != now.get(name))
    return ", ".join(f"{name} was {before[name]} and is {now.get(name)}" for name in changed)


def _flat(state: Any, tensors: dict[str, HostArray]) -> Any:
    """Nested tuples of arrays, as lists of the names under which those go into `tensors`."""
    if state is None or isinstance(state, tuple | list):
        return state and [_flat(part, tensors) for part in state]
    name = f"state.{len(tensors)}"
    tensors[name] = to_host(state)
    return name


def _nested(names: Any, tensors: dict[str, HostArray], xp: Namespace) -> Any:
    if isinstance(names, str):
        return xp.asarray(tensors[names])
    return names and tuple(_nested(part, tensors, xp) for part in names)
