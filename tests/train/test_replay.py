"""What a GPU may replay, and what becomes of a step that it cannot."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

from xpnlp import nn, ops, optim
from xpnlp.backend import get_namespace
from xpnlp.errors import InputError
from xpnlp.ops import graphs
from xpnlp.runtime.ranks import Ranks
from xpnlp.train import Batch, Trainer, WithLoss
from xpnlp.train.batches import split_rows
from xpnlp.train.steps import Steps

pytestmark = pytest.mark.filterwarnings("error:.*without graphs")

IDS = np.random.default_rng(0).integers(6, size=(8, 4))
BATCHES = [Batch((ids, ids % 3), 4) for ids in IDS]


class Scale(nn.Layer):
    is_replayable = True
    factor = 2.0

    def forward(self, x):
        factor = self.next_factor(x)
        return x * factor, factor

    def backward(self, dy, factor):
        return dy * factor

    def next_factor(self, x):
        return self.factor


class Undeclared(Scale):
    """Its factor grows at each step, which a graph would freeze."""

    def __init__(self, xp):
        super().__init__(xp)
        self.calls = count(1)

    def next_factor(self, x):
        return float(next(self.calls))


class Branching(Scale):
    is_replayable = True

    def next_factor(self, x):
        return 2.0 if x[0, 0].item() > 0 else 1.0


class Uploading(Scale):
    is_replayable = True

    def next_factor(self, x):
        return self.xp.asarray(np.arange(4, dtype=np.float32))


class Halving(optim.Adam):
    def update(self, arrays, scale, lr):
        super().update(arrays, scale, lr / self.steps)


def make(xp, middle=Scale, optimizer=optim.Adam, **options):
    layers = nn.Embedding(xp, 6, 4, 0, scale=1), middle(xp), nn.Dropout(xp, 0.2)
    model = WithLoss(nn.Sequential(xp, *layers, nn.Affine(xp, 4, 3, 1)), nn.SoftmaxWithLoss(xp))
    return Trainer(model, optimizer(model.parameters(), 0.05, clip=1.0), epochs=2, **options)


def losses(trainer, batches=BATCHES):
    history = trainer.fit(batches, batches)
    return [record[name] for record in history for name in ("loss", "valid_loss")]


def assert_as_on_numpy(xp, train):
    np.testing.assert_allclose(train(xp), train(get_namespace("numpy")), rtol=1e-4)


@pytest.mark.parametrize(
    ("middle", "optimizer", "replays"),
    [(Scale, optim.Adam, 45), (Scale, Halving, 30), (Undeclared, optim.Adam, 0)],
)
def test_only_what_declares_itself_is_replayed(simulator, middle, optimizer, replays):
    with simulator.counting() as counts:
        assert_as_on_numpy(get_namespace("cupy"), lambda xp: losses(make(xp, middle, optimizer)))
    assert counts["replays"] == replays  # All but the first of 16 steps, updates and validations.


def test_a_subclass_must_declare_itself_again():
    class Own(nn.Affine):
        pass

    assert nn.Affine.is_replayable and not Own.is_replayable


@pytest.mark.parametrize("middle", [Branching, Uploading])
def test_a_step_that_cannot_be_captured_goes_on_plainly(gpu, middle):
    with pytest.warns(UserWarning, match="could not be captured"):
        assert_as_on_numpy(gpu, lambda xp: losses(make(xp, middle)))


def test_a_layer_that_is_wrong_about_itself_is_found_out(gpu, monkeypatch):
    monkeypatch.setattr(Undeclared, "is_replayable", True)
    with pytest.warns(UserWarning, match="a replayed step differed"):
        make(gpu, Undeclared).fit(BATCHES)


def test_graphs_make_way_when_memory_is_short(gpu, monkeypatch):
    monkeypatch.setattr(graphs, "free_gpu_bytes", lambda: 0)
    with pytest.warns(UserWarning, match="too little room"):
        assert_as_on_numpy(gpu, lambda xp: losses(make(xp)))


def test_shapes_past_the_last_graph_run_plainly(simulator, monkeypatch):
    monkeypatch.setattr(graphs, "MAX_GRAPHS", 2)
    batches = [*BATCHES[:2], *[Batch((IDS[0, :3], IDS[0, :3] % 3), 3)] * 2]
    with simulator.counting() as counts:
        assert_as_on_numpy(get_namespace("cupy"), lambda xp: [make(xp).fit(batches)[1]["loss"]])
    assert counts["replays"] == 3 + 7


def test_settings_that_change_during_a_run_take_effect(gpu):
    def train(xp):
        def change():
            _, scale, dropout, _ = trainer.model.network.layers
            scale.factor, dropout.rate = 0.5, 0.6
            trainer.optimizer.clip, trainer.optimizer.betas = 0.01, [0.5, 0.9]

        trainer = make(xp, on_best=change)
        return losses(trainer)

    assert_as_on_numpy(gpu, train)


def test_a_replay_follows_untrained_weights_that_move(gpu):
    def train(xp):
        model = make(xp).model
        embedding, *_, affine = model.network.layers
        embedding.weight = nn.Param(embedding.weight.data.copy())  # Outside any flat buffer.

        def move():
            embedding.parameters().data[:] *= 2

        return losses(Trainer(model, optim.SGD(affine.parameters()), epochs=2, on_best=move))

    assert_as_on_numpy(gpu, train)


@pytest.mark.parametrize("bad", [6, -1, 2**32])
def test_a_replay_refuses_an_id_outside_its_table(gpu, bad):
    batches = [*BATCHES, Batch((np.array([0, 1, bad, 2]), IDS[0] % 3), 4)]
    with pytest.raises(InputError, match="outside 0 to 5"):
        make(gpu).fit(batches)


def test_batches_may_be_on_the_device_already(gpu):
    def train(xp):
        return losses(make(xp), [Batch(tuple(map(xp.asarray, b.inputs)), b.size) for b in BATCHES])

    assert_as_on_numpy(gpu, train)


def test_the_sum_over_ranks_and_a_changing_share_reach_a_replay(gpu):
    class FirstOfTwo(Ranks):
        def add_up(self, array):
            array += array  # As if the other rank had found the same.

    def train(xp):
        trainer, ranks = make(xp, optimizer=optim.SGD), FirstOfTwo()
        trainer.optimizer.clip, ranks.size = None, 2
        steps = Steps(trainer.model, trainer.optimizer, ranks, split_rows)
        for number, ids in enumerate(IDS):
            ids = ids[: 3 + number % 2]  # This rank has two of either three or four.
            steps.take(Batch((ids, ids % 3), len(ids)), np.random.default_rng(number), 1.0)
        return steps.read_losses()

    assert_as_on_numpy(gpu, train)


def test_negatives_are_drawn_afresh_at_each_replay(gpu):
    def train(xp):
        loss = nn.NegativeSamplingLoss(xp, np.arange(1, 7), 4, negative=2, rng=0)
        model = WithLoss(nn.Embedding(xp, 6, 4, 0, scale=1), loss)
        return losses(Trainer(model, optim.AdaGrad(model.parameters(), 0.5)))

    assert_as_on_numpy(gpu, train)


def test_a_trainer_pickles_without_its_graphs(gpu):
    trainer = make(gpu)
    steps = trainer._steps
    for number, batch in enumerate(BATCHES[:3]):
        steps.take(batch, np.random.default_rng(number), 1.0)
    twin = pickle.loads(pickle.dumps(trainer))._steps
    for each in steps, twin:
        for number, batch in enumerate(BATCHES[3:]):
            each.take(batch, np.random.default_rng(number), 1.0)
    np.testing.assert_allclose(twin.read_losses(), steps.read_losses(), rtol=1e-5)


def test_threads_score_one_model_at_once(gpu, hasty_threads):
    trainer = make(gpu)
    parts = [BATCHES[start:] for start in range(4)]
    with ops.computing(1), ThreadPoolExecutor(4) as pool:
        together = list(pool.map(trainer.mean_loss, parts))
    np.testing.assert_allclose(together, list(map(make(np).mean_loss, parts)), rtol=1e-5)
