"""How a text model's training is run: its files, its time and its processes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple, TypedDict

from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.io import storage
from xpnlp.io.files import PathLike
from xpnlp.io.pictures import check_drawable
from xpnlp.runtime.checkpoint import Identity
from xpnlp.runtime.display import watching
from xpnlp.runtime.progress import Progress, Watcher
from xpnlp.runtime.ranks import Ranks, ranks_for
from xpnlp.runtime.run_files import RunFiles
from xpnlp.text.inputs import inputs_behind
from xpnlp.text.lexicon import Lexicon
from xpnlp.text.running import files_in
from xpnlp.text.sentence_piece import SentencePieces
from xpnlp.text.shards import check_shareable
from xpnlp.text.tables import Column
from xpnlp.textmodel.word_vectors import load_vectors
from xpnlp.vectors.keyed_vectors import KeyedVectors


class RunOptions(TypedDict, total=False):
    """The arguments of `train` that are not settings of the model. See docs/training.md."""

    output: PathLike | None
    overwrite: bool
    resume: bool
    max_minutes: float | None
    checkpoint_minutes: float
    log: PathLike | None
    curve: PathLike | None
    encoding: str
    column: Column | None
    workers: int | None
    backend: str | None
    progress: Watcher | bool | None
    distributed: bool
    word_vectors: KeyedVectors | PathLike | None
    sentencepiece: PathLike | None


class EarlierOutput(NamedTuple):
    """The model that is already at a run's output."""

    identity: Identity  # Its settings and fingerprints.
    is_finished: bool


@dataclass(frozen=True)
class Job:
    """One call of `train`, with its options checked and its files claimed."""

    files: RunFiles
    output: PathLike | None
    max_minutes: float | None
    encoding: str
    column: Column | None
    workers: int
    backend: str
    watch: Watcher
    distributed: bool
    word_vectors: KeyedVectors | None
    lexicon: Lexicon | None  # Of the user's SentencePiece model.
    earlier_output: EarlierOutput | None  # Only with `resume`.

    @property
    def ranks(self) -> Ranks:
        """The processes that share the work."""
        return self.files.ranks

    def earlier_identity(self) -> Identity:
        """Return the identity of the run that `resume` finds, finished or not. It may be empty."""
        if self.files.checkpoint and self.files.resumes:
            return self.files.checkpoint.identity()
        return self.earlier_output.identity if self.earlier_output else {}

    def say(self, stage: str, note: str) -> None:
        """Tell whoever is watching something to keep in sight."""
        self.watch(Progress(stage, 0, note=note))


def settings_among(options: RunOptions) -> dict[str, Any]:
    """Return those of the arguments of `train` that are not run options."""
    return {
        name: value for name, value in options.items() if name not in RunOptions.__annotations__
    }


@contextmanager
def start_job(
    options: RunOptions, kind: str, *texts: Any, kept: Iterable[PathLike] = ()
) -> Iterator[Job]:
    """Check the options and claim the files, before any work, to train a model of some kind.

    No output may replace a text, or one of the files in `kept`.
    """
    vectors, pieces = options.get("word_vectors"), options.get("sentencepiece")
    for name in "tokenizer", "max_vocab":
        if pieces is not None and options.get(name) is not None:
            raise InputError(f"{name} has no effect with sentencepiece, which has its own tokens")
    if (minutes := options.get("max_minutes")) is not None:
        minutes = checked_number("max_minutes", minutes, float, 1e-6, inf)
    distributed = options.get("distributed", False)
    ranks = ranks_for(distributed)
    workers, backend = ranks.workers(options.get("workers")), ranks.backend(options.get("backend"))
    check_shareable([file for text in texts for file in files_in(text) or ()], ranks)
    if curve := options.get("curve"):
        check_drawable(curve)
    files = RunFiles(
        ranks,
        output=options.get("output"),
        output_kinds=[kind],
        log=options.get("log"),
        curve=curve,
        inputs=[*inputs_behind(*texts, vectors, pieces), *kept],
        resume=options.get("resume", False),
        overwrite=options.get("overwrite", False),
        checkpoint_minutes=options.get("checkpoint_minutes", 1.0),
    )
    with files, watching(options.get("progress"), ranks) as watch:
        yield Job(
            files=files,
            output=options.get("output"),
            max_minutes=minutes,
            encoding=options.get("encoding", "utf-8"),
            column=options.get("column"),
            workers=workers,
            backend=backend,
            watch=watch,
            distributed=distributed,
            word_vectors=None if vectors is None else load_vectors(vectors),
            lexicon=None if pieces is None else SentencePieces.read(pieces),
            earlier_output=_earlier_output(options, kind, ranks),
        )


def _earlier_output(options: RunOptions, kind: str, ranks: Ranks) -> EarlierOutput | None:
    path = options.get("output") or ""
    has_model = options.get("resume") and storage.kind_of(path) == kind
    ranks.check_agreement({"the output": "there" if has_model else "missing"})
    if not has_model:
        return None
    saved = storage.load(path, [kind], names=[]).settings
    return EarlierOutput(saved["model"] | saved["data"], saved["is_finished"])
