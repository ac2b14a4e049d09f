"""Training a translator, from nothing or from another."""

from collections.abc import Sequence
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
from xpnlp.seq2seq.pairs import Pairs, read_pairs
from xpnlp.seq2seq.ragged import pair_batches, split_pairs
from xpnlp.seq2seq.settings import PRESETS, Settings, TrainOptions
from xpnlp.text.columns import if_table
from xpnlp.text.running import Text
from xpnlp.textmodel.job import Job, settings_among, start_job
from xpnlp.textmodel.model import Model, Task, TextModel, fingerprint
from xpnlp.train.batches import Batch
from xpnlp.train.reports import Record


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
    if valid is None and valid_target is not None:
        raise InputError("valid_target needs valid, its source side")
    given = settings_among(options)
    asked = Settings.chosen(PRESETS[preset], 1, given)  # Checked before any reading.
    with start_job(options, cls.KIND, source, target, valid, valid_target) as job:
        read = partial(read_pairs, encoding=job.encoding, column=job.column)
        lexicon, training, held_out = prepare(
            read(source, target),
            None if valid is None else read(valid, valid_target, column=if_table(job.column)),
            asked.tokenizer,
            asked.max_vocab,
        )
        sources, targets = training
        longer_side = max(len(sources.ids), len(targets.ids))
        settings = Settings.chosen(PRESETS[preset], longer_side, given)
        if not given.get("length_ratio"):
            ratios = targets.lengths / sources.lengths
            settings.length_ratio = max(float(np.quantile(ratios, 0.999)), 2)
        tokens = settings.batch_tokens
        if settings.batch_size:
            tokens = int(settings.batch_size * targets.lengths.mean())
        model = cls._untrained(settings, lexicon, job, min(tokens, len(targets.ids)))
        task = _task(model, job, training, held_out)
        return model._fit(job, task, fit_to_time=given.get("epochs") is None)


def fine_tune(
    start: Model,
    source: Pairs,
    target: Text | None,
    valid: Pairs | None,
    valid_target: Text | None,
    options: TrainOptions,
) -> Model:
    """Return a copy of a model, trained further on pairs."""
    given = settings_among(options)
    settings = Settings.of(vars(start.settings), given)
    with start_job(options, start.KIND, source, target, valid, valid_target) as job:
        read = partial(read_pairs, encoding=job.encoding, column=job.column)
        lexicon, training, held_out = prepare(
            read(source, target),
            None if valid is None else read(valid, valid_target, column=if_table(job.column)),
            start.lexicon,
            None,
        )
        model = start._untrained(settings, lexicon, job, settings.batch_tokens)
        model.parameters.load(start.parameters.by_name())
        return model._fit(job, _task(model, job, training, held_out), given.get("epochs") is None)


def _task(model: TextModel, job: Job, training: Parallel, held_out: Parallel) -> Task:
    (sources, targets), settings = training, model.settings
    sizes = f"{len(sources.lengths):,} pairs to train on and {len(held_out.sources.lengths):,}"
    job.say("read", f"{sizes} to validate; {model._describe(sources.ids, targets.ids)}")

    def batches(rng: Rng) -> Sequence[Batch]:
        tokens, size = settings.batch_tokens, settings.batch_size
        return pair_batches(sources, targets, rng, tokens, size, model.network.pads)

    texts = {
        "the text": fingerprint(sources.ids, targets.ids),
        "the validation text": fingerprint(held_out.sources.ids, held_out.targets.ids),
    }
    measure = partial(_validate, model, held_out, job.ranks, ModelGraphs(model.network))
    return Task(batches, split_pairs, measure, texts)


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
