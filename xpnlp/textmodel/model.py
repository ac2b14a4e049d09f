"""What a language model and a translator share: their file, and the start of their training."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn, Self, TypeVar

import numpy as np

from xpnlp.backend import HostArray, Namespace, get_namespace, resolve_backend
from xpnlp.errors import InputError
from xpnlp.io import storage
from xpnlp.io.files import PathLike
from xpnlp.nn import Parameters
from xpnlp.nn.layer import Layer, Rng, count_weights
from xpnlp.runtime import memory
from xpnlp.runtime.checkpoint import Identity, checksum, differences
from xpnlp.runtime.threads import checked_workers
from xpnlp.text import lexicon as lexicons
from xpnlp.textmodel.job import Job
from xpnlp.textmodel.recipe import Recipe
from xpnlp.train.batches import Batches, Split
from xpnlp.train.reports import Record
from xpnlp.train.trainer import Trainer

_WEIGHT = "weights."
_BLOCK = 1 << 24


class Task(NamedTuple):
    """What a text model trains and validates on."""

    batches: Batches
    split: Split
    measure: Callable[[], Record]
    fingerprints: dict[str, str]  # Of each text, so that a run resumes only on the same.


def fingerprint(*arrays: HostArray) -> str:
    """Return a short description of some ids, which differs for any other text."""
    return f"{sum(array.size for array in arrays):,} ids with checksum {checksum(*arrays)}"


class TextModel:
    """A network with the lexicon and the settings that it was trained with."""

    KIND: ClassVar[str]
    SETTINGS: ClassVar[type[Recipe]]

    def __init__(
        self,
        settings: Any,
        lexicon: lexicons.Lexicon,
        backend: str | None = None,
        workers: int | None = None,
    ) -> None:
        self.settings, self.lexicon = settings, lexicon
        self.backend, self.workers = resolve_backend(backend), checked_workers(workers)
        xp, rng = get_namespace(self.backend), np.random.default_rng(settings.seed)
        self.network: Any = self.build(xp, len(lexicon), settings, rng)
        self.network.parameters()  # They move now, before any thread reads them.
        self.history: list[Record] = []
        self.is_finished = False
        self.saved_at: PathLike | None = None  # Where training last wrote it.
        self._fingerprints: dict[str, str] = {}
        vars(self)["train"] = _refuse_to_train  # Python would let a model call its class's method.

    @property
    def parameters(self) -> Parameters:
        """All the network's weights, in flat buffers."""
        return self.network.parameters()

    @staticmethod
    def build(xp: Namespace, words: int, settings: Any, rng: Rng) -> Layer:
        """Return an untrained network for a lexicon of so many tokens."""
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write the model in the native format."""
        weights = {_WEIGHT + name: array for name, array in self.parameters.by_name().items()}
        # Without the times, a seed fixes every byte of the file.
        history = [{k: x for k, x in record.items() if k != "seconds"} for record in self.history]
        facts = {"history": history, "is_finished": self.is_finished, "data": self._fingerprints}
        settings = {"model": asdict(self.settings), **facts}
        storage.save(path, storage.Saved(self.KIND, settings, weights | self.lexicon.to_tensors()))

    @classmethod
    def load(cls, path: PathLike, backend: str | None = None, workers: int | None = None) -> Self:
        """Read a model that `save` or `train` wrote, on either backend."""
        _, saved, tensors = storage.load(path, [cls.KIND])
        settings_in_file = saved["model"]
        try:
            settings = cls.SETTINGS.of(settings_in_file)
        except InputError as error:
            raise InputError(f"{path} is damaged, or from a newer xpnlp: {error}") from None
        lexicon = lexicons.from_tensors(settings.tokenizer, tensors)
        weights = {n.removeprefix(_WEIGHT): t for n, t in tensors.items() if n.startswith(_WEIGHT)}
        held, wanted = sum(t.size for t in weights.values()), cls._count_weights(settings, lexicon)
        if held != wanted:
            raise storage.damaged(path, f"it has {held:,} weights, but settings for {wanted:,}")
        model = cls(settings, lexicon, backend, workers)
        model.parameters.load(weights)
        model.history, model.is_finished = saved["history"], saved["is_finished"]
        model._fingerprints = saved["data"]
        return model

    @classmethod
    def _count_weights(cls, settings: Any, lexicon: lexicons.Lexicon) -> int:
        xp, rng = get_namespace("numpy"), np.random.default_rng(0)
        return count_weights(lambda: cls.build(xp, len(lexicon), settings, rng))

    @classmethod
    def _untrained(cls, settings: Any, lexicon: lexicons.Lexicon, job: Job, tokens: int) -> Self:
        """A model that there is room to train, with batches of so many tokens."""
        weights = cls._count_weights(settings, lexicon)
        what = f"training {weights:,} weights on batches of {tokens:,} tokens"
        remedy = "lower hidden_size, embedding_size, layers, max_vocab or the size of a batch"
        floats = settings.floats_to_train(weights, tokens // job.ranks.size)
        # The best weights so far stay on the host.
        memory.require_to_train(4 * weights, 4 * floats, what, remedy, job.backend)
        settings = replace(settings, tokenizer=lexicon.tokenizer)
        return cls(settings, lexicon, job.backend, job.workers)

    def _describe(self, *texts: HostArray) -> str:
        """With a warning if much of a training text is unknown, since its loss would look good."""
        for ids in texts:
            blocks = np.array_split(ids, 1 + len(ids) // _BLOCK)
            unknown = sum(int(np.count_nonzero(block == lexicons.UNKNOWN)) for block in blocks)
            if unknown > len(ids) / 10:
                lexicons.warn_of_unknowns(unknown, len(ids), "the training text")
        vocabulary = f"a vocabulary of {len(self.lexicon):,} by {self.lexicon.tokenizer}"
        return f"{vocabulary}; {self.parameters.count:,} weights; on {self.backend}"

    def _identity(self) -> Identity:
        return asdict(self.settings) | self._fingerprints

    def _fit(self, job: Job, task: Task, fit_to_time: bool) -> Self:
        """Train, keeping the best model so far in a file. Returns the trained model."""
        settings, files, output = self.settings, job.files, job.files.output
        self._fingerprints = task.fingerprints
        was_finished = self._state_of_own_output(job)
        if was_finished and not files.resumes:
            job.say("finished", f"{job.output} is already fully trained")
            return self.load(str(job.output), self.backend, self.workers)
        draft = output.draft_path(holds_own_draft=was_finished is False) if output else None
        if output and draft != output.path:
            job.say("read", f"{output.path} stays until this run ends; {draft} has its best so far")

        def keep() -> None:
            self.history, self.is_finished = trainer.history, trainer.is_finished
            if output and draft and not output.is_stream:
                self.saved_at = output.path if self.is_finished else draft
                self.save(self.saved_at)
                if self.is_finished:
                    output.remove_draft()

        trainer = Trainer(
            self.network,
            settings.make_optimizer(self.parameters),
            epochs=settings.epochs,
            schedule=settings.make_schedule(),
            seed=settings.seed,
            patience=settings.patience,
            validate_every=settings.validate_every,
            average_last=settings.average_last,
            max_minutes=job.max_minutes,
            fit_to_time=fit_to_time and settings.schedule == "cosine",
            identity=self._identity(),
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
            self.save(output.path)
        return self

    def _state_of_own_output(self, job: Job) -> bool | None:
        """Whether the output is finished, if this run resumes the one that wrote it; else None."""
        path = Path(job.output or "")
        has_model = job.files.resume and storage.kind_of(path) == self.KIND
        job.ranks.check_agreement({"the output": "there" if has_model else "missing"})
        if not has_model:
            return None
        saved = storage.load(path, [self.KIND], names=[]).settings
        is_own = not differences(saved["model"] | saved["data"], self._identity())
        return saved["is_finished"] if is_own else None


Model = TypeVar("Model", bound=TextModel)


def _refuse_to_train(*_: object, **__: object) -> NoReturn:
    raise InputError(
        "train starts a new model and would ignore this one; call it on the class, as in "
        "LanguageModel.train(...) or Seq2Seq.train(...)"
    )
