"""A text model's training run: its first weights, its trainer, and where its drafts go."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.runtime import memory
from xpnlp.runtime.checkpoint import Identity, checksum, differences
from xpnlp.text.lexicon import Lexicon, warn_of_unknowns
from xpnlp.textmodel.job import Job
from xpnlp.textmodel.model import Model, TextModel
from xpnlp.textmodel.word_vectors import start_embeddings
from xpnlp.train.batches import Batches, Split
from xpnlp.train.reports import Record
from xpnlp.train.trainer import Trainer

TEXT, ORIGIN = "the text", "the starting point"  # Names of a model's fingerprints.
_BLOCK = 1 << 24


class Task(NamedTuple):
    """What a text model trains and validates on."""

    batches: Batches  # Each is a whole step's: `accumulate` times the size of a batch.
    split: Split
    measure: Callable[[], Record]
    fingerprints: dict[str, str]  # Of each text, so that a run resumes only on the same.


def fingerprint(arrays: Sequence[HostArray]) -> str:
    """Return a short description of some ids, which differs for any other text."""
    return f"{sum(array.size for array in arrays):,} ids with checksum {checksum(*arrays)}"


def fingerprints(training: Sequence[HostArray], held_out: Sequence[HostArray]) -> dict[str, str]:
    """Return a task's fingerprints, from the ids on each side of its texts."""
    return {TEXT: fingerprint(training), "the validation text": fingerprint(held_out)}


def require_room(settings: Any, weights: int, tokens: int, job: Job, remedy: str) -> None:
    """Refuse to train so many weights on batches of so many tokens, if that cannot fit."""
    what = f"training {weights:,} weights on batches of {tokens:,} tokens"
    floats = settings.floats_to_train(weights, tokens // job.ranks.size)
    # The best weights so far stay on the host.
    memory.require_to_train(4 * weights, 4 * floats, what, remedy, job.backend)


def untrained(cls: type[Model], settings: Any, lexicon: Lexicon, job: Job, tokens: int) -> Model:
    """Return a new model that there is room to train, with batches of so many tokens."""
    remedy = "lower hidden_size, embedding_size, layers, max_vocab or the size of a batch"
    require_room(settings, cls._count_weights(settings, lexicon), tokens, job, remedy)
    model = cls(replace(settings, tokenizer=lexicon.tokenizer), lexicon, job.backend, job.workers)
    model._fingerprints[ORIGIN] = "random weights"
    return model


def count_unknown(lexicon: Lexicon, ids: HostArray) -> int:
    """`Lexicon.count_unknown` for a text that may not fit in memory."""
    return sum(map(lexicon.count_unknown, np.array_split(ids, 1 + len(ids) // _BLOCK)))


def prepare_new(model: TextModel, job: Job, *texts: HostArray) -> None:
    """Give a new model the job's word vectors, and warn if much of a text is unknown to it."""
    for ids in texts:
        if (unknown := count_unknown(model.lexicon, ids)) > len(ids) / 10:
            warn_of_unknowns(unknown, len(ids), "the training text")  # Its loss would look good.
    if job.word_vectors is not None:
        started = start_embeddings(model.network, model.lexicon, job.word_vectors, texts)
        model._fingerprints[ORIGIN] = f"word vectors with checksum {started.checksum}"
        job.say("read", started.note)


def describe(model: TextModel) -> str:
    """Return a model's vocabulary, size and backend, as part of a line."""
    vocabulary = f"a vocabulary of {len(model.lexicon):,} by {model.lexicon.tokenizer}"
    return f"{vocabulary}; {model.parameters.count:,} weights; on {model.backend}"


def fit(
    model: Model, job: Job, task: Task, fit_to_time: bool, validate_first: bool = False
) -> Model:
    """Train, keeping the best model so far in a file. Returns the trained model."""
    settings, files, output = model.settings, job.files, job.files.output
    model._fingerprints |= task.fingerprints
    was_finished = _state_of_own_output(model, job)
    if was_finished and not files.resumes:
        job.say("finished", f"{job.output} is already fully trained; {_more_epochs(job)}")
        return model.load(str(job.output), model.backend, model.workers)
    draft = output.draft_path(holds_own_draft=was_finished is False) if output else None
    if output and draft != output.path:
        job.say("read", f"{output.path} stays until this run ends; {draft} has its best so far")

    def keep() -> None:
        model.history, model.is_finished = trainer.history, trainer.is_finished
        if output and draft and not output.is_stream:
            model.saved_at = output.path if model.is_finished else draft
            model.save(model.saved_at)
            if model.is_finished:
                output.remove_draft()

    trainer = Trainer(
        model.network,
        settings.make_optimizer(model.parameters),
        epochs=settings.epochs,
        schedule=settings.make_schedule(),
        seed=settings.seed,
        patience=settings.patience,
        validate_every=settings.validate_every,
        validate_first=validate_first,
        micro_batches=settings.accumulate,
        average_last=settings.average_last,
        max_minutes=job.max_minutes,
        fit_to_time=fit_to_time and settings.schedule == "cosine",
        identity=_identity(model),
        workers=job.workers,
        precision=settings.precision,
        progress=job.watch,
        unit="tokens",
        on_best=keep,
        distributed=job.distributed,
        split=task.split,
    )
    trainer.fit_into(files, task.batches, task.measure)
    if output and output.is_stream:  # It can take only one model.
        model.save(output.path)
    return model


def _identity(model: TextModel) -> Identity:
    return asdict(model.settings) | model._fingerprints


def _state_of_own_output(model: TextModel, job: Job) -> bool | None:
    """Whether the output is finished, if this run resumes the one that wrote it; else None."""
    if (earlier := job.earlier_output) is None:
        return None
    if not differences(earlier.identity, _identity(model)):
        return earlier.is_finished
    if not job.files.resumes:
        note = f"{job.output} is from another run, so this starts afresh; {_more_epochs(job)}"
        job.say("read", note)
    return None


def _more_epochs(job: Job) -> str:
    return f"to train it further, use fine_tune or --from {job.output}"
