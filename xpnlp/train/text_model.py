"""What a language model and a translator share: their file, and how a training run is set up."""

import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from xpnlp import storage
from xpnlp.backend import HostArray, Namespace, get_namespace, resolve_backend
from xpnlp.checks import checked_workers
from xpnlp.errors import InputError
from xpnlp.files import PathLike, check_writable
from xpnlp.nn.layer import Rng
from xpnlp.progress import Progress, Watcher
from xpnlp.text import lexicon as lexicons
from xpnlp.text.running import paths_in
from xpnlp.text.sources import list_files
from xpnlp.train.batches import Batches
from xpnlp.train.checkpoint import can_resume, differences
from xpnlp.train.recipe import Recipe
from xpnlp.train.reports import Record, draw_curve
from xpnlp.train.trainer import Trainer

_WEIGHT = "weights."


@dataclass
class Run:
    """The arguments of `train` that do not change what is learned, short of a time budget."""

    output: PathLike | None = None
    resume: bool = False
    max_minutes: float | None = None
    checkpoint_minutes: float = 1.0
    log: PathLike | None = None
    curve: PathLike | None = None
    encoding: str = "utf-8"
    workers: int | None = None
    backend: str | None = None
    progress: Watcher | None = None

    @classmethod
    def take_from(cls, options: dict[str, Any], *inputs: Any) -> Self:
        """Remove its own from `options`, and check the paths before any work."""
        run = cls(**{name: options.pop(name) for name in cls.__annotations__ if name in options})
        if run.resume and run.output is None:
            raise InputError("resume needs the output that the run was started with")
        run.workers, run.backend = checked_workers(run.workers), resolve_backend(run.backend)
        named = [path for text in inputs for path in paths_in(text) or ()]
        folders = {Path(path).resolve() for path in named}
        taken = {Path(file).resolve() for file in list_files(named)}
        for path in filter(None, (run.output, run.log, run.curve)):
            check_writable(path)
            if Path(path).resolve() in taken:
                raise InputError(f"{path} is an input or another output; write somewhere else")
            if folders & set(Path(path).resolve().parents):  # The next run would read it as text.
                raise InputError(f"{path} is inside the folder of the text; write somewhere else")
            taken.add(Path(path).resolve())
        if run.checkpoint:
            can_resume(run.checkpoint, run.resume)
        if run.curve:
            draw_curve(run.curve, [])
        return run

    @property
    def checkpoint(self) -> Path | None:
        return Path(f"{self.output}.checkpoint") if self.output else None

    def watch(self, state: Progress) -> None:
        if self.progress:
            self.progress(state)


def fingerprint(*arrays: HostArray) -> str:
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return f"{sum(array.size for array in arrays):,} ids with checksum {checksum:08x}"


class TextModel:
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
        self.network = self.build(get_namespace(self.backend), np.random.default_rng(settings.seed))
        self.parameters = self.network.parameters()
        self.history: list[Record] = []
        self.is_finished = False
        self._data: dict[str, str] = {}

    def build(self, xp: Namespace, rng: Rng) -> Any:
        raise NotImplementedError

    def describe(self, *texts: HostArray) -> str:
        """With a warning if much of a training text is unknown, since its loss would look good."""
        for ids in texts:
            if (unknown := np.count_nonzero(ids == lexicons.UNKNOWN)) > len(ids) / 10:
                lexicons.warn_of_unknowns(int(unknown), len(ids), "the training text")
        vocabulary = f"a vocabulary of {len(self.lexicon):,} by {self.lexicon.tokenizer}"
        return f"{vocabulary}; {self.parameters.count:,} weights; on {self.backend}"

    def save(self, path: PathLike) -> None:
        weights = {_WEIGHT + name: array for name, array in self.parameters.by_name().items()}
        # Without the times, a seed fixes every byte of the file.
        history = [{k: x for k, x in record.items() if k != "seconds"} for record in self.history]
        facts = {"history": history, "is_finished": self.is_finished, "data": self._data}
        settings = {"model": asdict(self.settings), **facts}
        storage.save(path, storage.Saved(self.KIND, settings, weights | self.lexicon.to_tensors()))

    @classmethod
    def load(cls, path: PathLike, backend: str | None = None, workers: int | None = None) -> Self:
        kind, saved, tensors = storage.load(path)
        if kind != cls.KIND:
            raise InputError(f"{path} is of the kind {kind!r}, not {cls.KIND!r}")
        try:
            settings = cls.SETTINGS.of(saved["model"])
        except InputError as error:
            raise InputError(f"{path} is from a newer xpnlp ({error}); upgrade") from None
        model = cls(settings, lexicons.from_tensors(settings.tokenizer, tensors), backend, workers)
        weights = {n.removeprefix(_WEIGHT): t for n, t in tensors.items() if n.startswith(_WEIGHT)}
        model.parameters.load(weights)
        model.history, model.is_finished = saved["history"], saved["is_finished"]
        model._data = saved["data"]
        return model

    def _fit(
        self,
        run: Run,
        batches: Batches,
        measure: Callable[[], Record],
        data: dict[str, str],
        fit_to_time: bool,
    ) -> Self:
        """`data` tells the texts apart. The best model so far is always at `run.output`."""
        settings, self._data = self.settings, data
        identity = {**asdict(settings), **self._data}
        checkpoint = run.checkpoint
        if run.resume and checkpoint and not checkpoint.exists() and Path(str(run.output)).exists():
            saved = self.load(str(run.output), self.backend, self.workers)
            if changes := differences({**asdict(saved.settings), **saved._data}, identity):
                raise InputError(f"{run.output} is from another run: {changes}; leave out --resume")
            if saved.is_finished:
                run.watch(Progress("finished", 0, note=f"{run.output} is already fully trained"))
                return saved

        def keep() -> None:
            self.history, self.is_finished = trainer.history, trainer.is_finished
            if run.output:
                self.save(run.output)

        shared = "epochs", "seed", "patience", "validate_every", "average_last", "precision"
        of_run = "max_minutes", "checkpoint_minutes", "log", "curve", "workers", "progress"
        trainer = Trainer(
            self.network,
            settings.make_optimizer(self.parameters),
            schedule=settings.make_schedule(),
            fit_to_time=fit_to_time and settings.schedule == "cosine",
            checkpoint=checkpoint,
            identity=identity,
            unit="tokens",
            on_best=keep,
            **{name: getattr(settings, name) for name in shared},
            **{name: getattr(run, name) for name in of_run},
        )
        trainer.fit(batches, measure=measure, resume=run.resume)
        return self
