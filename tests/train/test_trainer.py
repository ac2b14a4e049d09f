import json
from itertools import count

import numpy as np
import pytest

from tests.helpers import floats
from xpnlp import get_namespace, nn, optim
from xpnlp.errors import DivergenceError, InputError
from xpnlp.runtime import supervisor
from xpnlp.train import Trainer, WithLoss, minibatches

X = floats(50, 4)
BATCHES = minibatches(X, (X[:, 0] > 0).astype(int), size=8)


def make(lr=0.05, backend="numpy", **options):
    xp = get_namespace(backend)
    layers = nn.Affine(xp, 4, 8, 0), nn.Tanh(xp), nn.Dropout(xp, 0.2), nn.Affine(xp, 8, 2, 1)
    model = WithLoss(nn.Sequential(xp, *layers), nn.SoftmaxWithLoss(xp))
    return Trainer(model, optim.Adam(model.parameters(), lr), **{"epochs": 6} | options)


@pytest.fixture
def ticking(monkeypatch):
    """A clock that moves 0.4 s whenever it is read."""
    ticks = count()
    monkeypatch.setattr(supervisor, "perf_counter", lambda: next(ticks) * 0.4)


def test_it_learns_and_reports(backend, tmp_path):
    seen, log, curve = [], tmp_path / "log.jsonl", tmp_path / "curve.png"
    trainer = make(backend=backend, log=log, curve=curve, progress=seen.append)
    history = trainer.fit(BATCHES, BATCHES)
    assert history[-1]["valid_loss"] < 0.5 * history[0]["loss"]
    assert [(r["epoch"], r["step"], r["samples"]) for r in history[:2]] == [
        (1, 7, 50),
        (2, 14, 100),
    ]
    assert list(map(json.loads, log.read_text().splitlines())) == history
    assert curve.read_bytes().startswith(b"\x89PNG")
    assert (seen[-2].words, seen[-2].total_words, seen[-1].note[:7]) == (300, 300, "epoch 6")


def test_early_stopping_keeps_the_best_weights():
    trainer, losses, weights = make(epochs=20, patience=2), iter([3, 1, 2, 1.5, 0]), []

    def measure():
        weights.append(trainer.parameters.data.copy())
        return {"loss": next(losses)}

    assert len(trainer.fit(BATCHES, measure=measure)) == 4
    assert (trainer.parameters.data == weights[1]).all() and trainer.is_finished


@pytest.mark.parametrize("schedule", [optim.Cosine(3), optim.Plateau()])
def test_a_run_stopped_again_and_again_ends_like_an_unbroken_one(tmp_path, ticking, schedule):
    options = {"schedule": schedule, "average_last": 0.6, "validate_every": 5, "lr": 0.5}
    whole = make(**options)
    whole.fit(BATCHES, BATCHES)
    for stops in count():  # noqa: B007
        part = make(**options, checkpoint=tmp_path / "run", max_minutes=0.02)
        part.fit(BATCHES, BATCHES, resume=True)
        if part.is_finished:
            break
    assert stops > 5 and not (tmp_path / "run").exists()
    assert (part.parameters.data == whole.parameters.data).all()
    assert [r | {"seconds": 0} for r in part.history] == [r | {"seconds": 0} for r in whole.history]


def test_a_checkpoint_is_neither_overwritten_nor_used_for_another_run(tmp_path, ticking):
    make(checkpoint=tmp_path / "run", max_minutes=0.02).fit(BATCHES)
    with pytest.raises(InputError, match="--resume, or start afresh"):
        make(checkpoint=tmp_path / "run").fit(BATCHES)
    with pytest.raises(InputError, match=r"lr was 0\.05 and is 0\.1"):
        make(0.1, checkpoint=tmp_path / "run").fit(BATCHES, resume=True)


def test_a_schedule_fitted_to_the_time_has_fallen_when_that_is_up(ticking):
    trainer = make(epochs=1000, schedule=optim.Cosine(), max_minutes=0.5, fit_to_time=True)
    history = trainer.fit(BATCHES)
    assert trainer.is_finished and len(history) < 20
    assert history[-1]["lr"] < 0.01 * history[0]["lr"]


def test_a_new_budget_on_resuming_only_stops_the_run(tmp_path, ticking):
    options = {"checkpoint": tmp_path / "run", "schedule": optim.Cosine(), "epochs": 50}
    make(**options, max_minutes=0.2).fit(BATCHES)
    resumed = make(**options, max_minutes=0.05, fit_to_time=True)
    resumed.fit(BATCHES, resume=True)
    assert not resumed.is_finished and (tmp_path / "run").exists()


def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    trainer = make(checkpoint=tmp_path / "run", checkpoint_minutes=0)

    def batches(rng):
        return (minibatches(X * np.nan, [0] * 50, size=8) if trainer.history else BATCHES)(rng)

    with pytest.raises(DivergenceError, match="lower the learning rate"):
        trainer.fit(batches)
    assert len(make(checkpoint=tmp_path / "run").fit(BATCHES, resume=True)) == 6


@pytest.mark.parametrize("option", [{"log": "no/log"}, {"curve": "a.txt"}, {"checkpoint": "no/a"}])
def test_a_bad_path_fails_before_training(option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trainer = make(**option)
    with pytest.raises((InputError, OSError)):
        trainer.fit(BATCHES)
    assert trainer.optimizer.steps == 0


def test_validation_and_measure_together_are_refused():
    with pytest.raises(InputError, match="not both"):
        make().fit(BATCHES, BATCHES, measure=lambda: {"loss": 0})


@pytest.mark.parametrize("micro_batches", [3, 11])  # Uneven parts, and more parts than samples.
def test_micro_batches_add_up_to_the_whole_batch(micro_batches):
    results = []
    for parts in 1, micro_batches:
        trainer = make(micro_batches=parts, epochs=2)
        trainer.model.network.layers[2].rate = 0
        record = trainer.fit(BATCHES, BATCHES)[-1]
        results.append([*trainer.parameters.data, record["loss"], record["valid_loss"]])
    np.testing.assert_allclose(*results, atol=1e-5)


def test_first_weights_that_validate_best_are_kept():
    trainer, losses = make(epochs=2, validate_first=True), iter([1, 3, 2])
    first = trainer.parameters.data.copy()
    history = trainer.fit(BATCHES, measure=lambda: {"loss": next(losses)})
    assert [(r["step"], "loss" in r) for r in history] == [(0, False), (7, True), (14, True)]
    assert (trainer.parameters.data == first).all()
