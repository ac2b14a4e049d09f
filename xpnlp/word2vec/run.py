"""One call of `Word2Vec.train`: its epochs, reports, callbacks and checkpoints."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.errors import DivergenceError, InputError
from xpnlp.io.files import PathLike
from xpnlp.ops.scheduling import scheduler_for
from xpnlp.runtime.checkpoint import Identity, Position, checksum
from xpnlp.runtime.compiling import timing_compilation
from xpnlp.runtime.progress import Progress, Watcher, logger
from xpnlp.runtime.run_files import RunFiles
from xpnlp.text.corpus import Corpus
from xpnlp.text.preprocessing import as_tokenizer
from xpnlp.text.vocabulary import rows_of
from xpnlp.vectors.keyed_vectors import is_native_name
from xpnlp.vectors.word2vec_writer import spell_keys
from xpnlp.word2vec.callbacks import CallbackAny2Vec
from xpnlp.word2vec.distributed import RankTrainer
from xpnlp.word2vec.epochs import Epoch, Tally, epoch_rates
from xpnlp.word2vec.keeper import Keeper
from xpnlp.word2vec.reach import least_reach, whole_model
from xpnlp.word2vec.settings import Settings
from xpnlp.word2vec.training import TableTrainer
from xpnlp.word2vec.weights import Weights

_SECONDS_PER_REPORT = 0.1
# A resumed run may change these. The corpus's checksum covers how it was read, and the
# vocabulary's covers its size.
_FREE_SETTINGS = (
    *("workers", "comment", "encoding", "column", "tokenizer_rules", "preset", "unset"),
    "max_vocab_size",
)


class Trainee(Protocol):
    """What a run reads and changes of its model."""

    settings: Settings
    _keeper: Keeper
    backend: str
    epoch_losses: list[float]
    train_count: int
    total_train_time: float


class Run:
    """Trains a model on a corpus for its epochs, and writes the result if there is an output."""

    def __init__(
        self,
        model: Trainee,
        corpus: Corpus,
        files: RunFiles,
        callbacks: Sequence[CallbackAny2Vec],
        watch: Watcher,
        seconds_per_log: float,
    ) -> None:
        self._model, self._corpus, self._files, self._ranks = model, corpus, files, files.ranks
        self._keeper = model._keeper
        self._callbacks, self._watch, self._seconds_per_log = callbacks, watch, seconds_per_log
        self._first_settings, self._earlier_losses = model.settings, list(model.epoch_losses)
        self._losses: list[float] = []  # Of this run's finished epochs.
        self._stored_losses = self._earlier_losses  # Of the epochs that the weights have had.
        self._tally, self._windows, self._pieces = Tally(), 0, 0
        self._prepared_for: tuple[Settings, int] | None = None  # And the number of words.
        self._rows: HostArray  # The model's row for each id of the corpus.
        self._saved_changes: dict[str, Any] = {}  # Of settings, by a resumed run's callbacks.

    def go(self, save: Callable[[PathLike], None]) -> tuple[int, int]:
        """Train, and `save` to any output. Returns the words trained, and those read just now."""
        model, output = self._model, self._files.output
        if output and not is_native_name(output.path):  # A key is refused before the training.
            spell_keys(output.path, self._keeper.current().result.index_to_key)
        self._prepare_trainer()
        identity = self._identity() if self._files.checkpoint or self._ranks.size > 1 else {}
        name = checksum(np.frombuffer(json.dumps(identity).encode(), np.uint8)) if output else None
        self._refuse_if_finished(name)
        self._supervisor = self._files.supervisor(identity)
        self._resume()
        self._started = self._reported = self._logged = perf_counter()
        self._first_word = self._words_done()

        self._call("on_train_begin")
        self._restore_settings()
        with self._supervisor:
            with timing_compilation() as compiling, self._ending_up_to_date():
                self._run_epochs()
            self._supervisor.poll()
            model.train_count += 1
            model.total_train_time += self._supervisor.seconds - sum(compiling)
            self._call("on_train_end")
            if output:
                save(output.path)
                output.finished_run = name
            self._supervisor.finish()
        return self._windows, model.settings.epochs * self._corpus.census.words - self._first_word

    @contextmanager
    def _ending_up_to_date(self) -> Iterator[None]:
        """However the epochs end, as by a callback's exception, no update is left waiting."""
        try:
            yield
        except DivergenceError:
            self._drop_update()
            raise
        finally:
            try:
                self._keeper.current()
            finally:
                self._drop_update()  # If that failed.

    def _drop_update(self) -> None:
        if self._keeper.is_behind:
            self._keeper.drop_update()
            self._model.epoch_losses = self._stored_losses

    def _run_epochs(self) -> None:
        model, is_loaded = self._model, False
        while len(self._losses) < model.settings.epochs:
            self._call("on_epoch_begin")
            if (
                self._tally.position
            ):  # The resumed epoch's callbacks had already made their changes.
                self._restore_settings()
            if not is_loaded or (self._callbacks and self._may_have_changed()):
                self._prepare_trainer()
                self._trainer.load(self._keeper.current())
                is_loaded = True
            if not self._train_epoch():
                return
            if self._callbacks or len(self._losses) >= model.settings.epochs:
                self._keep()
            self._call("on_epoch_end")
            if len(self._losses) < model.settings.epochs:
                self._save_if_due(is_kept=bool(self._callbacks))

    def _may_have_changed(self) -> bool:
        """Whether a callback on any rank has had the weights, or has changed a setting."""
        is_prepared = self._prepared_for == (self._model.settings, self._keeper.words)
        return not all(self._ranks.gather(self._keeper.is_behind and is_prepared))

    def _prepare_trainer(self) -> None:
        """Make a trainer, unless the last one still suits the settings and the vocabulary."""
        model, ranks, ids = self._model, self._ranks, self._corpus.ids
        weights, settings = self._keeper.current(), model.settings
        if self._prepared_for == (settings, len(weights.wv)):
            weights.check(self._trainer.settings, self._rows)
            return
        self._prepared_for, settings = (settings, len(weights.wv)), settings.checked_to_train()
        self._rows = rows = rows_of(self._corpus.keys, weights.wv.key_to_index)
        weights.check(settings, rows)
        unigrams = weights.unigrams(settings.ns_exponent, self._corpus.census.words)
        wiring = weights.wiring(settings, self._corpus)
        if ranks.size > 1:
            reach = whole_model(rows, unigrams, wiring, settings.negative)
        else:
            reach = least_reach(rows, unigrams, wiring, settings, len(ids), model.train_count)
        vars(self).pop("_trainer", None)  # Free its tables first.
        scheduler = scheduler_for(model.backend, settings.workers, settings.batch_words)
        own = TableTrainer(settings, scheduler, self._corpus, rows, unigrams, reach, ranks)
        self._trainer: TableTrainer | RankTrainer = (
            RankTrainer(own, unigrams, ranks) if ranks.size > 1 else own
        )
        self._trainer.cut(self._pieces)

    def _train_epoch(self) -> bool:
        """Returns whether there was anything to train on."""
        settings, done = self._trainer.settings, len(self._losses)
        first_alpha, last_alpha = epoch_rates(settings, done)
        # In a corpus of a few words, subsampling can leave no two together.
        for keeps_all in (False, True):
            epoch = Epoch(len(self._earlier_losses) + done, first_alpha, last_alpha, keeps_all)
            try:
                while not self._trainer.advance(epoch, self._tally, self._report, self._supervisor):
                    self._save_if_due(is_kept=False)
                self._report(always=True)
            except KeyboardInterrupt:
                self._keep()
                raise
            tally, self._tally = self._tally, Tally()
            if tally.mean_loss is not None:
                self._windows += tally.windows
                self._losses.append(tally.mean_loss)
                self._log("epoch %d/%d: loss %.4f", done + 1, settings.epochs, tally.mean_loss)
                return True
        problem = "no sentence has two words of the vocabulary, so there is nothing to train on"
        if not self._model.epoch_losses:
            raise InputError(f"{problem}; put a sentence on each line, or lower min_count")
        warnings.warn(problem, stacklevel=1)  # One batch of a stream may well be like this.
        return False

    def _keep(self) -> None:
        """Give the model what has been learned so far. The tables follow when they are needed."""
        self._keeper.update(self._store)
        self._model.epoch_losses = self._earlier_losses + self._losses

    def _store(self, weights: Weights) -> None:
        self._trainer.tables.store(weights.tables(self._trainer.settings))
        weights.note_changes()
        self._stored_losses = self._earlier_losses + self._losses

    def _call(self, event: str) -> None:
        for callback in self._callbacks:
            getattr(callback, event)(self._model)

    def _words_done(self) -> int:
        return round((len(self._losses) + self._tally.share) * self._corpus.census.words)

    def _report(self, always: bool = False) -> None:
        now, epochs = perf_counter(), self._trainer.settings.epochs
        if now - self._reported < _SECONDS_PER_REPORT and not always:
            return
        self._reported = now
        stage, done = f"epoch {len(self._losses) + 1}/{epochs}", self._words_done()
        total = epochs * self._corpus.census.words
        self._watch(Progress(stage, done, total, loss=self._tally.mean_loss))
        if now - self._logged >= self._seconds_per_log:
            self._logged = now
            self._log("%s: %.0f words/s", stage, (done - self._first_word) / (now - self._started))

    def _log(self, *message: Any) -> None:
        if self._ranks.is_first:
            logger.info(*message)

    def _identity(self) -> Identity:
        ids, words = self._corpus.ids, self._corpus.census.words
        settings = sorted(vars(self._first_settings).items())
        tokenizer = self._first_settings.tokenizer
        shards = self._ranks.gather((len(ids), ids.checksum()))
        return {
            **{name: value for name, value in settings if name not in _FREE_SETTINGS},
            "tokenizer": repr(as_tokenizer(tokenizer)) if callable(tokenizer) else tokenizer,
            "the backend": self._model.backend,
            "the number of ranks": self._ranks.size,
            "the corpus": f"{words:,} words with checksum {checksum(shards)}",
            **self._keeper.current().identity(self._corpus),
            "the number of earlier epochs": len(self._earlier_losses),
        }

    def _refuse_if_finished(self, name: str | None) -> None:
        files, output = self._files, self._files.output
        if files.resume and not files.resumes and output and output.finished_run == name:
            raise InputError(
                f"{output.path} has no checkpoint, since its run is finished; to train it afresh, "
                "leave out --resume"
            )

    def _tables(self) -> dict[str, Any]:
        return self._keeper.current().tables(self._trainer.settings)

    def _save_if_due(self, is_kept: bool) -> None:
        self._supervisor.poll()
        if not self._supervisor.must_save:
            return
        if not is_kept:
            self._keep()
        now, first = vars(self._model.settings.checked()), vars(self._first_settings)
        position = Position(
            epoch=len(self._losses),
            batch=self._tally.position,
            step=self._windows,
            seen=self._tally.windows,
            loss_sum=self._tally.loss,
            loss_size=self._tally.predictions,
            pieces=self._trainer.pieces,
            history=[{"loss": loss} for loss in self._losses],
            changed_settings={name: now[name] for name in now if now[name] != first[name]},
        )
        self._supervisor.save(position, self._tables())

    def _resume(self) -> None:
        if not (resumed := self._supervisor.resume(self._tables(), np)):
            return
        at, _ = resumed
        self._keeper.current().note_changes()
        self._losses, self._windows = [record["loss"] for record in at.history], at.step
        self._model.epoch_losses = self._stored_losses = self._earlier_losses + self._losses
        self._tally = Tally(at.batch / at.pieces, at.seen, at.loss_size, at.loss_sum, at.batch)
        self._saved_changes = at.changed_settings
        self._pieces = at.pieces  # As they were, though the number of threads may differ.
        self._trainer.cut(at.pieces)

    def _restore_settings(self) -> None:
        if self._files.resumes:
            self._model.settings = replace(self._first_settings, **self._saved_changes)
