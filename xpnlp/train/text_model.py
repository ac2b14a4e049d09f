"""What a language model and a translator share: their file, and how a training run is set up."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from xpnlp import memory, storage
from xpnlp.backend import HostArray, Namespace, get_namespace, resolve_backend
from xpnlp.checkpoint import Checkpoint, checksum, differences
from xpnlp.checks import checked_workers
from xpnlp.errors import InputError
from xpnlp.files import PathLike, check_writable
from xpnlp.nn.layer import Layer, Rng, count_weights
from xpnlp.progress import Progress, Watcher
from xpnlp.ranks import Ranks, ranks_for
from xpnlp.text import lexicon as lexicons
from xpnlp.text.running import paths_in
from xpnlp.text.shards import check_shareable
from xpnlp.text.sources import list_files
from xpnlp.train.batches import Batches, Split
from xpnlp.train.recipe import Recipe
from xpnlp.train.reports import Record, draw_curve
from xpnlp.train.trainer import Trainer

_WEIGHT = "weights."
_BLOCK = 1 << 24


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
    distributed: bool = False

    def __post_init__(self) -> None:
        self.checkpoint: Checkpoint | None = None

    @classmethod
    def take_from(cls, options: dict[str, Any], *inputs: Any) -> Self:
        """Remove its own from `options`, and check the paths before any work."""
        run = cls(**{name: options.pop(name) for name in cls.__annotations__ if name in options})
        run.workers, run.backend = run.ranks.workers(run.workers), run.ranks.backend(run.backend)
        if not run.ranks.is_first:
            run.progress = run.log = run.curve = None
        named = [path for text in inputs for path in paths_in(text) or ()]
        folders = {Path(path).resolve() for path in named}
        check_shareable(files := list_files(named), run.ranks)
        taken = {Path(file).resolve() for file in files}
        for path in filter(None, (run.output, run.log, run.curve)) if run.ranks.is_first else ():
            check_writable(path)
            if Path(path).resolve() in taken:
                raise InputError(f"{path} is an input or another output; write somewhere else")
            if folders & set(Path(path).resolve().parents):  # The next run would read it as text.
                raise InputError(f"{path} is inside the folder of the text; write somewhere else")
            taken.add(Path(path).resolve())
        run.checkpoint = Checkpoint.beside(run.output, run.resume, run.ranks)
        if run.curve:
            draw_curve(run.curve, [])
        return run

    @property
    def ranks(self) -> Ranks:
        return ranks_for(self.distributed)

    def watch(self, state: Progress) -> None:
        if self.progress:
            self.progress(state)


def fingerprint(*arrays: HostArray) -> str:
    return f"{sum(array.size for array in arrays):,} ids with checksum {checksum(*arrays)}"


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
        xp, rng = get_namespace(self.backend), np.random.default_rng(settings.seed)
        self.network: Any = self.build(xp, len(lexicon), settings, rng)
        self.parameters = self.network.parameters()
        self.history: list[Record] = []
        self.is_finished = False
        self._data: dict[str, str] = {}

    @staticmethod
    def build(xp: Namespace, words: int, settings: Any, rng: Rng) -> Layer:
        raise NotImplementedError

    @classmethod
    def _untrained(cls, settings: Any, lexicon: lexicons.Lexicon, run: Run, tokens: int) -> Self:
        """A model that there is room to train, with batches of so many tokens."""
        xp, rng = get_namespace("numpy"), np.random.default_rng(0)
        weights = count_weights(lambda: cls.build(xp, len(lexicon), settings, rng))
        what = f"training {weights:,} weights on batches of {tokens:,} tokens"
        remedy = "lower hidden_size, embedding_size, layers, max_vocab or the size of a batch"
        floats = settings.floats_to_train(weights, tokens // run.ranks.size)
        on_gpu = run.backend == "cupy"
        memory.require(4 * floats * on_gpu, what, remedy, on_gpu)
        memory.require(4 * (weights + floats * (not on_gpu)), what, remedy)  # With the best ones.
        settings = replace(settings, tokenizer=lexicon.tokenizer)
        return cls(settings, lexicon, run.backend, run.workers)

    def describe(self, *texts: HostArray) -> str:
        """With a warning if much of a training text is unknown, since its loss would look good."""
        for ids in texts:
            blocks = np.array_split(ids, 1 + len(ids) // _BLOCK)
            unknown = sum(int(np.count_nonzero(block == lexicons.UNKNOWN)) for block in blocks)
            if unknown > len(ids) / 10:
                lexicons.warn_of_unknowns(unknown, len(ids), "the training text")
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
        split: Split,
        measure: Callable[[], Record],
        data: dict[str, str],
        fit_to_time: bool,
    ) -> Self:
        """`data` tells the texts apart. The best model so far is always at `run.output`."""
        settings, self._data = self.settings, data
        identity = {**asdict(settings), **self._data}
        checkpoint = run.checkpoint
        has_output = run.resume and Path(str(run.output)).exists()
        run.ranks.check_agreement({"the output": "there" if has_output else "missing"})
        if has_output and checkpoint and not checkpoint.exists:
            saved = self.load(str(run.output), self.backend, self.workers)
            if changes := differences({**asdict(saved.settings), **saved._data}, identity):
                raise InputError(f"{run.output} is from another run: {changes}; leave out --resume")
            if saved.is_finished:
                run.watch(Progress("finished", 0, note=f"{run.output} is already fully trained"))
                return saved

        def keep() -> None:
            self.history, self.is_finished = trainer.history, trainer.is_finished
            if run.output and run.ranks.is_first:
                self.save(run.output)

        shared = "epochs", "seed", "patience", "validate_every", "average_last", "precision"
        of_run = "max_minutes", "checkpoint_minutes", "log", "curve", "workers", "progress"
        trainer = Trainer(
            self.network,
            settings.make_optimizer(self.parameters),
            schedule=settings.make_schedule(),
            fit_to_time=fit_to_time and settings.schedule == "cosine",
            checkpoint=checkpoint.path if checkpoint else None,
            distributed=run.distributed,
            split=split,
            identity=identity,
            unit="tokens",
            on_best=keep,
            **{name: getattr(settings, name) for name in shared},
            **{name: getattr(run, name) for name in of_run},
        )
        trainer.fit(batches, measure=measure, resume=run.resume)
        return self
