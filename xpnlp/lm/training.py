"""Training a language model, from nothing or from another."""

from collections.abc import Sequence

from xpnlp.backend import HostArray
from xpnlp.checks import check_choice
from xpnlp.errors import InputError
from xpnlp.lm import scoring
from xpnlp.lm.reading import ids_to_score, learn_ids, read_ids
from xpnlp.lm.settings import PRESETS, Settings, TrainOptions
from xpnlp.lm.streams import split_columns, training_batches
from xpnlp.nn.graphs import ModelGraphs
from xpnlp.nn.layer import Rng
from xpnlp.runtime.progress import unwatched
from xpnlp.text.columns import if_table
from xpnlp.text.lexicon import Lexicon
from xpnlp.text.running import Text
from xpnlp.textmodel.job import Job, settings_among, start_job
from xpnlp.textmodel.model import Model, Task, TextModel, fingerprint
from xpnlp.train.batches import Batch
from xpnlp.train.reports import Record

_MIN_TOKENS = 20
_VALID_SHARE, _MAX_VALID = 0.05, 100_000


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
        lexicon, ids = learn_ids(text, asked, given, job)
        ids, held_out = _hold_out(ids, valid, lexicon, job)

        settings = Settings.chosen(PRESETS[preset], len(ids), given)
        settings.keep_spacing = lexicon.keeps_spacing
        tokens = min(settings.batch_size * settings.time_steps, len(ids))
        model = cls._untrained(settings, lexicon, job, tokens)
        task = _task(model, job, ids, held_out)
        return model._fit(job, task, fit_to_time=given.get("epochs") is None)


def fine_tune(start: Model, text: Text, valid: Text | None, options: TrainOptions) -> Model:
    """Return a copy of a model, trained further on a text."""
    given = settings_among(options)
    settings = Settings.of(vars(start.settings), given)
    with start_job(options, start.KIND, text, valid) as job:
        ids = read_ids(start.lexicon, text, job.encoding, job.column, job.watch)
        ids, held_out = _hold_out(ids, valid, start.lexicon, job)
        model = start._untrained(
            settings, start.lexicon, job, settings.batch_size * settings.time_steps
        )
        model.parameters.load(start.parameters.by_name())
        return model._fit(job, _task(model, job, ids, held_out), given.get("epochs") is None)


def _task(model: TextModel, job: Job, ids: HostArray, held_out: HostArray) -> Task:
    settings, graphs = model.settings, ModelGraphs(model.network)
    sizes = f"{len(ids):,} tokens to train on and {len(held_out):,} to validate"
    job.say("read", f"{sizes}; {model._describe(ids)}")

    def batches(rng: Rng) -> Sequence[Batch]:
        # Each epoch cuts the text in new places.
        shift = int(rng.integers(settings.time_steps if settings.same_order else len(ids)))
        return training_batches(ids, settings.batch_size, settings.time_steps, shift)

    def measure() -> Record:
        network, lexicon = model.network, model.lexicon
        loss = scoring.static_loss(network, lexicon, held_out, graphs, unwatched, job.ranks)
        return {"loss": loss, "perplexity": scoring.perplexity(loss)}

    texts = {"the text": fingerprint(ids), "the validation text": fingerprint(held_out)}
    return Task(batches, split_columns, measure, texts)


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
