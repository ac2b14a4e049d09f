"""Training a language model, from nothing or from another."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from xpnlp.backend import HostArray
from xpnlp.checks import check_choice
from xpnlp.errors import InputError
from xpnlp.lm import scoring
from xpnlp.lm.reading import ids_to_score, keeps_spacing, learn_ids, read_ids
from xpnlp.lm.settings import PRESETS, Settings, TrainOptions
from xpnlp.lm.streams import split_columns, training_batches
from xpnlp.nn.graphs import ModelGraphs
from xpnlp.nn.layer import Rng
from xpnlp.runtime.progress import unwatched
from xpnlp.text.columns import if_table
from xpnlp.text.lexicon import Lexicon
from xpnlp.text.running import Text
from xpnlp.textmodel import fitting, tuning
from xpnlp.textmodel.job import Job, settings_among, start_job
from xpnlp.textmodel.model import Model, TextModel
from xpnlp.textmodel.recipe import Options, clamp
from xpnlp.train.batches import Batch
from xpnlp.train.reports import Record

_MIN_TOKENS = 20
_VALID_SHARE, _MAX_VALID = 0.05, 100_000
_ADJUSTABLE = {
    "batch_size",
    "time_steps",
    "same_order",
    "variational",
    "weight_drop",
    "word_dropout",
}


def train(
    cls: type[Model], text: Text, valid: Text | None, preset: str | None, options: TrainOptions
) -> Model:
    """Return a new model of a class, trained on a text."""
    if preset is None:
        preset = "transformer" if options.get("architecture") == "transformer" else "fast"
    check_choice("preset", preset, PRESETS)
    given = settings_among(options)
    asked = Settings.chosen(PRESETS[preset], 1, given)  # Checked before any reading.
    with start_job(options, cls.KIND, text, valid) as job:
        if (lexicon := job.lexicon) is None:
            lexicon, ids = learn_ids(text, asked, given, job)
        else:
            lexicon.keeps_spacing = keeps_spacing(asked, given, job)
            ids = read_ids(lexicon, text, job.encoding, job.column, job.watch)
        ids, held_out = _hold_out(ids, valid, lexicon, job)
        settings = Settings.chosen(PRESETS[preset], len(ids), given)
        settings.keep_spacing = lexicon.keeps_spacing
        model = fitting.untrained(cls, settings, lexicon, job, _batch_tokens(settings, ids))
        fitting.prepare_new(model, job, ids)
        task = _task(model, job, ids, held_out)
        return fitting.fit(model, job, task, fit_to_time=given.get("epochs") is None)


def fine_tune(start: Model, text: Text, valid: Text | None, options: TrainOptions) -> Model:
    """Return a copy of a model, trained further on a text."""
    given = tuning.changes_among(options, start, _ADJUSTABLE)
    preset = partial(_tuning_preset, start.settings)
    Settings.chosen(preset, 1, given)  # Checked before any reading.
    with tuning.start_tuning(start, options, text, valid) as job:
        ids = read_ids(start.lexicon, text, job.encoding, job.column, job.watch)
        ids, held_out = _hold_out(ids, valid, start.lexicon, job)
        tuning.check_known(start, ids)
        settings = Settings.chosen(preset, len(ids), given)
        model = tuning.copy_of(start, settings, job, _batch_tokens(settings, ids), len(held_out))
        return tuning.fit(model, job, _task(model, job, ids, held_out), "epochs" not in given)


def _tuning_preset(start: Settings, tokens: int, chosen: Options) -> dict[str, Any]:
    steps = chosen.get("time_steps") or start.time_steps
    batch_tokens = clamp(1.6 * tokens**0.5, 192, 3072)
    batch_size = chosen.get("batch_size") or max(round(batch_tokens / steps), 1)
    recipe = tuning.defaults(start, tokens, batch_size * steps, chosen)
    if start.architecture == "transformer":  # It stays, however short the stretches are.
        recipe["context"] = start.context or start.time_steps
    return recipe | {"batch_size": batch_size, "same_order": False}


def _batch_tokens(settings: Settings, ids: HostArray) -> int:
    return min(settings.batch_size * settings.time_steps, len(ids))


def _task(model: TextModel, job: Job, ids: HostArray, held_out: HostArray) -> fitting.Task:
    settings, graphs = model.settings, ModelGraphs(model.network)
    texts = fitting.fingerprints([ids], [held_out])
    held_out = held_out[: settings.valid_tokens]
    sizes = f"{len(ids):,} tokens to train on and {len(held_out):,} to validate"
    job.say("read", f"{sizes}; {fitting.describe(model)}")

    def batches(rng: Rng) -> Sequence[Batch]:
        # Each epoch cuts the text in new places.
        shift = int(rng.integers(settings.time_steps if settings.same_order else len(ids)))
        width = settings.batch_size * settings.accumulate
        return training_batches(ids, width, settings.time_steps, shift)

    def measure() -> Record:
        network, lexicon = model.network, model.lexicon
        loss = scoring.static_loss(network, lexicon, held_out, graphs, unwatched, job.ranks)
        return {"loss": loss, "perplexity": scoring.perplexity(loss)}

    return fitting.Task(batches, split_columns, measure, texts)


def _hold_out(
    ids: HostArray, valid: Text | None, lexicon: Lexicon, job: Job
) -> tuple[HostArray, HostArray]:
    """The ids to train on, and those to validate on."""
    if len(ids) < _MIN_TOKENS:
        raise InputError(f"the text has {len(ids)} tokens; training needs {_MIN_TOKENS} or more")
    if valid is not None:
        return ids, ids_to_score(lexicon, valid, job.encoding, if_table(job.column))
    cut = len(ids) - min(round(len(ids) * _VALID_SHARE), _MAX_VALID)
    return ids[:cut], ids[cut:]
