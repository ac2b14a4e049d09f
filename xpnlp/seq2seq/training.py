"""Training a translator, from nothing or from another."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from xpnlp.backend import Array
from xpnlp.checks import check_choice
from xpnlp.errors import InputError
from xpnlp.nn.graphs import ModelGraphs
from xpnlp.nn.layer import Rng
from xpnlp.ops.graphs import Graphs
from xpnlp.runtime.ranks import Ranks
from xpnlp.seq2seq.corpus import Parallel, prepare
from xpnlp.seq2seq.documents import suit_to_pairs
from xpnlp.seq2seq.pairs import Pairs, SentencePair, read_pairs
from xpnlp.seq2seq.ragged import pair_batches, split_pairs
from xpnlp.seq2seq.settings import PRESETS, Settings, TrainOptions
from xpnlp.text.columns import if_table
from xpnlp.text.running import Text
from xpnlp.textmodel import fitting, tuning
from xpnlp.textmodel.job import Job, settings_among, start_job
from xpnlp.textmodel.model import Model, TextModel
from xpnlp.textmodel.recipe import Options, clamp, multiple_of
from xpnlp.train.batches import Batch
from xpnlp.train.reports import Record

_ADJUSTABLE = {"smoothing", "batch_tokens", "batch_size", "validate_exact"}
_ADJUSTABLE |= {"beam", "length_penalty", "length_ratio"}
_ADJUSTABLE |= {"split_sentences", "copy_untranslatable", "abbreviations"}


def train(
    cls: type[Model],
    source: Pairs,
    target: Text | None,
    valid: Pairs | None,
    valid_target: Text | None,
    preset: str | None,
    options: TrainOptions,
) -> Model:
    """Return a new model of a class, trained on pairs."""
    if preset is None:
        preset = "lstm" if options.get("architecture") == "recurrent" else "transformer"
    check_choice("preset", preset, PRESETS)
    given = settings_among(options)
    asked = Settings.chosen(PRESETS[preset], 1, given)  # Checked before any reading.
    with start_job(options, cls.KIND, source, target, valid, valid_target) as job:
        pairs, valid_pairs = _read(job, source, target, valid, valid_target)
        tokenizer = job.lexicon or asked.tokenizer
        lexicon, training, held_out = prepare(pairs, valid_pairs, tokenizer, asked.max_vocab)
        settings = Settings.chosen(PRESETS[preset], _longer_side(training), given)
        if not given.get("length_ratio"):
            settings.length_ratio = _length_ratio(training)
        settings = suit_to_pairs(settings, given, lexicon, training)
        model = fitting.untrained(cls, settings, lexicon, job, _batch_tokens(settings, training))
        fitting.prepare_new(model, job, training.sources.ids, training.targets.ids)
        task = _task(model, job, training, held_out)
        return fitting.fit(model, job, task, fit_to_time=given.get("epochs") is None)


def fine_tune(
    start: Model,
    source: Pairs,
    target: Text | None,
    valid: Pairs | None,
    valid_target: Text | None,
    options: TrainOptions,
) -> Model:
    """Return a copy of a model, trained further on pairs."""
    given = tuning.changes_among(options, start, _ADJUSTABLE)
    preset = partial(_tuning_preset, start.settings)
    Settings.chosen(preset, 1, given)  # Checked before any reading.
    with tuning.start_tuning(start, options, source, target, valid, valid_target) as job:
        pairs, valid_pairs = _read(job, source, target, valid, valid_target)
        _, training, held_out = prepare(pairs, valid_pairs, start.lexicon, None)
        tuning.check_known(start, training.sources.ids, training.targets.ids)
        settings = Settings.chosen(preset, _longer_side(training), given)
        if "length_ratio" not in given:
            settings.length_ratio = max(settings.length_ratio, _length_ratio(training))
        settings = suit_to_pairs(settings, given, start.lexicon, training, start.settings)
        tokens = _batch_tokens(settings, training)
        model = tuning.copy_of(start, settings, job, tokens, len(held_out.targets.ids))
        return tuning.fit(model, job, _task(model, job, training, held_out), "epochs" not in given)


def _tuning_preset(start: Settings, tokens: int, chosen: Options) -> dict[str, Any]:
    batch_tokens = chosen.get("batch_tokens") or multiple_of(64, clamp(3 * tokens**0.5, 256, 8192))
    recipe = tuning.defaults(start, tokens, batch_tokens, chosen)
    return recipe | {"batch_tokens": batch_tokens, "batch_size": None}


def _read(
    job: Job, source: Pairs, target: Text | None, valid: Pairs | None, valid_target: Text | None
) -> tuple[Iterable[SentencePair], Iterable[SentencePair] | None]:
    """The pairs to train on, and any that are given to validate on."""
    if valid is None and valid_target is not None:
        raise InputError("valid_target needs valid, its source side")
    pairs = read_pairs(source, target, job.encoding, job.column)
    if valid is None:
        return pairs, None
    return pairs, read_pairs(valid, valid_target, job.encoding, if_table(job.column))


def _longer_side(pairs: Parallel) -> int:
    return max(len(pairs.sources.ids), len(pairs.targets.ids))


def _length_ratio(pairs: Parallel) -> float:
    return max(float(np.quantile(pairs.targets.lengths / pairs.sources.lengths, 0.999)), 2)


def _batch_tokens(settings: Settings, pairs: Parallel) -> int:
    tokens = settings.batch_tokens
    if settings.batch_size:
        tokens = int(settings.batch_size * pairs.targets.lengths.mean())
    return min(tokens, len(pairs.targets.ids))


def _task(model: TextModel, job: Job, training: Parallel, held_out: Parallel) -> fitting.Task:
    (sources, targets), settings = training, model.settings
    texts = fitting.fingerprints([side.ids for side in training], [side.ids for side in held_out])
    if settings.valid_tokens:
        held_out = held_out.where(held_out.targets.starts < settings.valid_tokens)
    sizes = f"{len(sources.lengths):,} pairs to train on and {len(held_out.sources.lengths):,}"
    job.say("read", f"{sizes} to validate; {fitting.describe(model)}")

    def batches(rng: Rng) -> Sequence[Batch]:
        tokens = settings.batch_tokens * settings.accumulate
        size = settings.batch_size * settings.accumulate if settings.batch_size else None
        return pair_batches(sources, targets, rng, tokens, size, model.network.pads)

    measure = partial(_validate, model, held_out, job.ranks, ModelGraphs(model.network))
    return fitting.Task(batches, split_pairs, measure, texts)


def _validate(model: Any, held_out: Parallel, ranks: Ranks, graphs: Graphs) -> Record:
    """The loss is the training loss, with its smoothing."""
    total, matches, count = 0.0, 0, len(held_out.sources.lengths)
    own = held_out.where(np.arange(count) % ranks.size == ranks.rank)
    if ranks.rank < count:
        for batch in pair_batches(*own, np.random.default_rng(0), model.settings.batch_tokens):
            inputs = model.network.lay_out(*batch.inputs)
            loss, _ = graphs.run(_summed_loss, None, model.network, *inputs)
            total += loss
        if model.settings.validate_exact:
            found = model._greedy_ids(own.sources.as_lists())
            pairs = zip(found, own.targets.as_lists(), strict=True)
            matches = sum(ids == wanted for ids, wanted in pairs)
    loss, exact = ranks.sums(float(total), matches)
    record = {"loss": loss / len(held_out.targets.ids)}
    if model.settings.validate_exact:
        record["exact_match"] = exact / count
    return record


def _summed_loss(
    _: None, network: Any, sources: Any, targets: Any, wanted: Array
) -> tuple[Array, None]:
    (features, _cache), output = network.features(sources, targets), network.output
    return output.losses(features, wanted, output.loss.smoothing).sum(), None
