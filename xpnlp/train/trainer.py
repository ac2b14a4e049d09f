"""The one training loop."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from math import inf, isfinite
from typing import TypeAlias

import numpy as np

from xpnlp import ops
from xpnlp.backend import Array, to_host
from xpnlp.errors import DivergenceError, InputError
from xpnlp.nn import Layer
from xpnlp.nn.graphs import ModelGraphs
from xpnlp.nn.layer import Rng
from xpnlp.optim import Average, Optimizer
from xpnlp.runtime.checkpoint import Identity, Position
from xpnlp.runtime.display import watching
from xpnlp.runtime.progress import Progress
from xpnlp.runtime.ranks import ranks_for
from xpnlp.runtime.run_files import RunFiles
from xpnlp.train.batches import Batch, Batches
from xpnlp.train.options import TrainerOptions
from xpnlp.train.reports import Record, Reports, describe
from xpnlp.train.steps import Steps

Measure: TypeAlias = Callable[[], Record]  # Returns figures of the model that include "loss".

_REPORT_SECONDS = 1.0
_MAX_WARMUP = 0.15  # Of a fitted run.
_AVERAGE_EVERY = 8  # Steps. Closer weights are too alike to be worth a pass over them.
_BATCH_ORDER, _FIRST_RANK_NOISE = 0, 1  # What a stream of random numbers is for.


@dataclass
class Trainer(TrainerOptions):
    """Trains a layer whose output is its loss. docs/training.md describes the arguments."""

    model: Layer
    optimizer: Optimizer

    def __post_init__(self) -> None:
        super().__post_init__()
        self.parameters = self.optimizer.parameters
        self.ranks = ranks_for(self.distributed)
        self.workers = self.ranks.workers(self.workers)
        self._reset()

    @property
    def history(self) -> list[Record]:
        """A record of each validation so far."""
        return self.at.history

    def fit(
        self,
        batches: Batches | Sequence[Batch],
        validation: Batches | Sequence[Batch] | None = None,
        measure: Measure | None = None,
        resume: bool = False,
    ) -> list[Record]:
        """Train, and leave the model with the weights that validated best. Returns the history.

        In place of `validation` batches, `measure` may return any figures that include "loss".
        """
        if validation is not None:
            if measure is not None:
                raise InputError("give validation or measure, and not both")
            measure = self._measure_on(validation)
        files = RunFiles(
            self.ranks,
            checkpoint=self.checkpoint,
            log=self.log,
            curve=self.curve,
            resume=resume,
            overwrite=self.overwrite,
            checkpoint_minutes=self.checkpoint_minutes,
        )
        with files:
            return self.fit_into(files, batches, measure)

    def fit_into(
        self, files: RunFiles, batches: Batches | Sequence[Batch], measure: Measure | None
    ) -> list[Record]:
        """`fit`, for a caller that has claimed the run's files itself."""
        if self.validate_first and not measure:
            raise InputError("validate_first needs validation or measure")
        self._measure = measure
        self._start(files)
        with (
            self._supervisor,
            watching(self.progress, self.ranks) as self._watch,
            ops.computing(self.workers, self.precision),
        ):
            if self.validate_first and not self.history:
                self._validate()
                self._supervisor.set_clock(0.0)  # It may have compiled kernels.
            while self._may_go_on():
                rng = self._rng(_BATCH_ORDER, self.at.epoch)
                self._run_epoch(batches(rng) if callable(batches) else batches)
            self._finish()
        self._steps.graphs.clear()
        self._measure = None  # It has graphs too.
        return self.history

    def mean_loss(self, batches: Sequence[Batch]) -> float:
        """Return the model's mean loss over some batches."""
        return self._steps.mean_loss(batches, ModelGraphs(self.model))

    def _measure_on(self, validation: Batches | Sequence[Batch]) -> Measure:
        held_out = validation(self._rng(_BATCH_ORDER, 0)) if callable(validation) else validation
        graphs = ModelGraphs(self.model)
        return lambda: {"loss": self._steps.mean_loss(held_out, graphs)}

    def _reset(self, fitted_seconds: float | None = None) -> None:
        self.at, self.is_finished = Position(fitted_seconds=fitted_seconds), False
        self._steps = Steps(self.model, self.optimizer, self.ranks, self.split, self.micro_batches)

    def _start(self, files: RunFiles) -> None:
        budget = 60 * self.max_minutes if self.max_minutes else None
        self._reset(budget if self.fit_to_time else None)
        self._best = np.zeros(self.parameters.data.shape, self.parameters.data.dtype)
        self._average = Average(self.parameters) if self.average_last else None
        self._supervisor = files.supervisor(self._identity())
        self.ranks.copy_first(self.parameters.data)
        if resumed := self._supervisor.resume(self._arrays(), self.model.xp):
            self.at, self._steps.state = resumed
            self.optimizer.steps = self.at.step
            if self._average:
                self._average.count = self.at.averaged
        at = self.at
        self._valid_losses = [r["valid_loss"] for r in at.history if "valid_loss" in r]
        self._first_step, self._epoch_steps, self._lr_scale = at.step, 1, 1.0
        self._expected_total, self._reported = 0, at.seconds
        self._deadline = min(at.seconds + (budget or inf), at.fitted_seconds or inf)
        self._reports = Reports(files)
        self._reports.write(self.history)

    def _run_epoch(self, batches: Sequence[Batch]) -> None:
        at, supervisor, self._epoch_steps = self.at, self._supervisor, len(batches)
        if at.batch >= len(batches):
            raise InputError(f"the epoch has {len(batches)} batches, and no batch {at.batch + 1}")
        is_last = False
        while not is_last and self._may_go_on():
            self._step(batches[at.batch])
            if at.step == self._first_step + 1:  # That one may have compiled kernels.
                supervisor.set_clock(at.seconds)
            supervisor.poll()
            is_last = at.batch == len(batches)
            if is_last or supervisor.seconds - self._reported >= _REPORT_SECONDS:
                self._report()
            if is_last:
                at.epoch, at.batch, self._steps.state = at.epoch + 1, 0, None
            if is_last or (self.validate_every and at.batch % self.validate_every == 0):
                self._validate()
            if supervisor.must_save:
                self._save()

    def _step(self, batch: Batch) -> None:
        at, done = self.at, self._share_done()
        rng = self._rng(_FIRST_RANK_NOISE + self.ranks.rank, at.step)
        schedule_step = at.step + 1
        if at.fitted_seconds:  # A time budget may leave fewer steps than the warm-up was meant for.
            hurried = int(self.schedule.warmup * min(done / _MAX_WARMUP, 1))
            schedule_step = max(schedule_step, hurried)
        self._lr_scale = self.schedule(schedule_step, done, self._valid_losses)
        self._steps.take(batch, rng, self._lr_scale)
        at.step, at.batch = at.step + 1, at.batch + 1
        at.seen, at.loss_size = at.seen + batch.size, at.loss_size + batch.size
        if self._average and done >= 1 - self.average_last and at.step % _AVERAGE_EVERY == 0:
            self._average.update()

    def _rng(self, purpose: int, number: int) -> Rng:
        """No draw depends on an earlier one, so a resumed run makes the same ones."""
        return np.random.default_rng([self.seed, purpose, number])

    def _epochs_done(self) -> float:
        return self.at.epoch + self.at.batch / self._epoch_steps

    def _share_done(self) -> float:
        of_time = self._supervisor.seconds / (self.at.fitted_seconds or inf)
        return min(max(self._epochs_done() / self.epochs, of_time), 1)

    def _may_go_on(self) -> bool:
        is_out_of_time = self._supervisor.seconds >= self._deadline
        return not self._is_over() and not (is_out_of_time and self.at.step > self._first_step)

    def _is_over(self) -> bool:
        losses = self._valid_losses
        since_best = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
        return (
            self.at.epoch >= self.epochs
            or (self.patience is not None and since_best >= self.patience)
            or (self._supervisor.seconds >= (self.at.fitted_seconds or inf) and self.at.step > 0)
        )

    def _read_loss(self) -> None:
        # Step by step, so that the sum does not depend on when reports came.
        for loss in self._steps.read_losses():
            self.at.loss_sum += loss
        self._check_finite(self.at.loss_sum)

    def _check_finite(self, loss: float) -> None:
        if not isfinite(loss):
            raise DivergenceError(
                f"the loss became {loss} by step {self.at.step:,}; lower the learning rate, or "
                "clip the gradients harder"
            )

    def _report(self) -> None:
        at, self._reported = self.at, self._supervisor.seconds
        self._read_loss()
        if not self._expected_total:  # Only once: a display takes a new total for a new job.
            self._expected_total = round(at.seen * self.epochs / self._epochs_done())
        state = Progress(
            stage=f"epoch {at.epoch + 1}/{self.epochs}",
            words=at.seen,
            total_words=max(self._expected_total, at.seen),
            loss=at.loss_sum / at.loss_size,
            unit=self.unit,
            seconds_left=max(self._deadline - self._supervisor.seconds, 1e-3),
        )
        self._watch(state)

    def _validate(self) -> None:
        at = self.at
        self._read_loss()
        record = {
            "epoch": self._epochs_done(),
            "step": at.step,
            "seconds": self._supervisor.seconds,
            self.unit: at.seen,
        }
        if at.step:
            record |= {"lr": self.optimizer.lr * self._lr_scale, "loss": at.loss_sum / at.loss_size}
        at.loss_sum, at.loss_size = 0.0, 0
        with self._average.applied() if self._average else nullcontext():
            is_best = True
            if self._measure:
                with ops.computing(self.workers):  # Always in float32.
                    figures = {f"valid_{name}": float(x) for name, x in self._measure().items()}
                record |= self.ranks.gather(figures)[0]
                self._check_finite(record["valid_loss"])
                is_best = record["valid_loss"] < min(self._valid_losses, default=inf)
                self._valid_losses.append(record["valid_loss"])
            self.history.append(record)
            if is_best:
                self._best[:] = to_host(self.parameters.data)
                if self.on_best and at.step:
                    self.on_best()
        self._watch(Progress("validated", at.seen, loss=record.get("loss"), note=describe(record)))
        self._reports.write_log(self.history)
        self._supervisor.poll()

    def _arrays(self) -> dict[str, Array]:
        arrays = {"weights": self.parameters.data, "best": self._best, **self.optimizer.slots}
        if self._average:
            arrays["average"] = self._average.mean
        return arrays

    def _identity(self) -> Identity:
        # One entry for both, since a checkpoint is not held to an entry that it lacks.
        ranks: int | str = self.ranks.size
        if self.micro_batches > 1:
            ranks = f"{ranks} with {self.micro_batches} micro-batches"
        return {
            **self.identity,
            "epochs": self.epochs,
            "seed": self.seed,
            "validate_every": self.validate_every,
            "average_last": self.average_last,
            "optimizer": type(self.optimizer).__name__.lower(),
            "the schedule": repr(self.schedule),
            "lr": self.optimizer.lr,
            "the number of weights": self.parameters.count,
            "the number of ranks": ranks,
        }

    def _save(self) -> None:
        self._read_loss()
        self.at.averaged = self._average.count if self._average else 0
        self._supervisor.save(self.at, self._arrays(), self._steps.state)
        self._reports.write(self.history)

    def _finish(self) -> None:
        is_over = self._is_over()
        if not is_over:
            self._save()  # Before the extra validation, which an unbroken run does not have.
        if self.at.loss_size:
            self._validate()
        ops.copy_into(self.parameters.data, self._best)
        self.is_finished = is_over
        if self.on_best:
            self.on_best()
        if is_over:
            self._reports.finish(self.history)
            self._supervisor.finish()
        else:
            self._reports.write(self.history)
