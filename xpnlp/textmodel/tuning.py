"""Fine-tuning: which settings may change, their defaults, and the copy that is trained."""

import warnings
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from typing import Any

from xpnlp.backend import HostArray
from xpnlp.errors import InputError
from xpnlp.runtime.checkpoint import checksum
from xpnlp.textmodel import fitting
from xpnlp.textmodel.job import Job, RunOptions, settings_among, start_job
from xpnlp.textmodel.model import Model, TextModel
from xpnlp.textmodel.recipe import Options, Recipe, clamp

# The others fix the architecture or the tokenizer. Each kind of model adds its own.
_ADJUSTABLE = (
    {"epochs", "accumulate", "dropout", "precision", "seed", "average_last", "patience"}
    | {"optimizer", "lr", "beta2", "weight_decay", "clip", "schedule", "warmup"}
    | {"validate_every", "valid_tokens"}
)
_ONLY_FOR_NEW = "preset", "word_vectors", "sentencepiece"
# Tokens times weights that a validation may take for each minute of a budget: a second on a CPU.
_VALID_WORK, _MIN_VALID_TOKENS = 4e10, 2048


def defaults(start: Recipe, tokens: int, batch_tokens: float, chosen: Options) -> dict[str, Any]:
    """Return the settings to fine-tune a model with, on a text and batches of so many tokens."""
    lr = 0.001
    if start.architecture == "transformer":  # A wider one needs smaller steps: 1e-4 for GPT-2.
        lr *= min(128 / start.embedding_size, 1) ** 1.3
    epochs = chosen.get("epochs") or round(clamp(4e6 / tokens, 1, 4))
    steps = tokens / (batch_tokens * (chosen.get("accumulate") or 1))
    return asdict(start) | {
        "epochs": epochs,
        "accumulate": 1,
        "dropout": max(start.dropout, 0.1),
        "optimizer": "adamw",
        "lr": float(f"{lr:.2g}"),
        "beta2": 0.99,
        "weight_decay": 0.0,  # It would wear away the words and positions that this text lacks.
        "clip": 1,
        "schedule": "cosine",
        "warmup": round(min(100, steps * epochs / 10)),
        "average_last": 0.0,
        "patience": None,
        "validate_every": 2000 if steps > 3000 else None,
        "valid_tokens": None,
        "precision": "bfloat16",
    }


def changes_among(options: RunOptions, start: TextModel, adjustable: Collection[str]) -> Options:
    """Return the settings that are given, refusing any that a trained model has fixed."""
    for name, value in options.items():
        is_fixed = hasattr(start.settings, name) and name not in {*_ADJUSTABLE, *adjustable}
        if value is not None and (is_fixed or name in _ONLY_FOR_NEW):
            raise InputError(
                f"{name} cannot be set in fine-tuning, which keeps the model's architecture, "
                "tokenizer and weights; leave it out, or train a new model"
            )
    return {name: x for name, x in settings_among(options).items() if x is not None}


def start_tuning(start: TextModel, options: RunOptions, *texts: Any) -> AbstractContextManager[Job]:
    """`start_job`, by default on a model's backend and threads, and never over its file."""
    options = options.copy()
    options["backend"] = options.get("backend") or start.backend
    if options.get("workers") is None and not options.get("distributed"):
        options["workers"] = start.workers
    return start_job(options, start.KIND, *texts, kept=start.paths)


def check_known(start: TextModel, *texts: HostArray) -> None:
    """Warn of tokens that a model lacks in each text, and refuse a text that is mostly those."""
    if start._fingerprints.get(fitting.TEXT) == fitting.fingerprint(texts):
        return  # Its vocabulary was chosen for this very text.
    for ids in texts:
        unknown = fitting.count_unknown(start.lexicon, ids)
        message = (
            f"{unknown:,} of the {len(ids):,} tokens of the training text "
            f"({unknown / len(ids):.1%}) are unknown to the model, whose vocabulary is fixed: it "
            "cannot learn to read or write them, and they make its loss look better than it is. A "
            "model with subwords can spell any text"
        )
        if unknown > len(ids) / 2:
            raise InputError(message)
        if unknown:
            warnings.warn(message, stacklevel=4)


def copy_of(start: Model, settings: Any, job: Job, batch_tokens: int, valid_tokens: int) -> Model:
    """Return a model with another's weights and new settings, if there is room to train it."""
    count = start.parameters.count
    remedy = "use a smaller model, or smaller batches with accumulate"
    fitting.require_room(settings, count, batch_tokens, job, remedy)
    weights = start.parameters.by_name()
    origin, earlier = f"a model with checksum {checksum(*weights.values())}", job.earlier_identity()
    if settings.valid_tokens is None:
        if earlier.get(fitting.ORIGIN) == origin:  # With another budget, it is still the same run.
            settings = replace(settings, valid_tokens=earlier["valid_tokens"])
        else:
            settings = replace(settings, valid_tokens=_affordable(valid_tokens, count, job))
    model = start._with_weights(settings, start.lexicon, weights, job.backend, job.workers)
    model._fingerprints[fitting.ORIGIN] = origin
    return model


def fit(model: Model, job: Job, task: fitting.Task, fit_to_time: bool) -> Model:
    """Train a copy as `fitting.fit` does. Its first weights stay unless others validate better."""
    model = fitting.fit(model, job, task, fit_to_time, validate_first=True)
    first, *others = (record["valid_loss"] for record in model.history)
    if model.is_finished and min(others) >= first and job.ranks.is_first:
        warnings.warn(
            "fine-tuning did not lower the validation loss, so the result has the starting "
            "model's weights; try a lower lr or more text",
            stacklevel=4,
        )
    return model


def _affordable(tokens: int, weights: int, job: Job) -> int | None:
    """How many of the tokens a run's time leaves room to validate on. None is all."""
    if job.max_minutes is None:
        return None
    most = max(job.max_minutes * _VALID_WORK / weights, _MIN_VALID_TOKENS)
    return round(most) if most < tokens else None
