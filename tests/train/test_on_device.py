"""On a GPU, the text models replay their steps, and learn and write what they do on NumPy."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from bench import launches
from xpnlp import LanguageModel, Seq2Seq
from xpnlp.ops import graphs
from xpnlp.optim import Optimizer
from xpnlp.runtime import supervisor
from xpnlp.train import Trainer
from xpnlp.train.steps import Steps

pytestmark = [
    pytest.mark.filterwarnings("error:.*without graphs"),
    pytest.mark.filterwarnings("ignore:.*did not end"),
]

_rng = np.random.default_rng(0)
LINES = [" ".join(_rng.choice(list("abcdef"), _rng.integers(1, 10))) for _ in range(48)]
PAIRS = [(line, line[::-1][:11]) for line in LINES]
SMALL = {"embedding_size": 8, "hidden_size": 8, "layers": 1, "tokenizer": "whitespace"}
SMALL |= {"dropout": 0.2, "lr": 0.01, "precision": "float32", "progress": False}
SCHEDULED = {"schedule": "cosine", "warmup": 10, "validate_every": 7}
TEXT = {"time_steps": 6, "batch_size": 4, "epochs": 10} | SCHEDULED
NOISY = {"weight_drop": 0.1, "word_dropout": 0.1, "embedding_scale": 1}
MODELS = {
    "lstm": (LanguageModel, TEXT | NOISY),
    "transformer": (LanguageModel, TEXT | {"preset": "transformer", "heads": 2}),
    "translator": (Seq2Seq, SCHEDULED | {"heads": 2, "batch_tokens": 24, "epochs": 9}),
    # Nine columns are padded to ten, which must not move any dropout mask.
    "lstm translator": (Seq2Seq, SCHEDULED | {"preset": "lstm", "batch_size": 9, "epochs": 20}),
}


def train(name, backend, **changes):
    """Return a model, and the summed loss of each of its steps."""
    (kind, options), losses, read = MODELS[name], [], Steps.read_losses

    def record(steps):
        losses.extend(new := read(steps))
        return new

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Steps, "read_losses", record)
        text = LINES if kind is LanguageModel else PAIRS
        return kind.train(text, backend=backend, **SMALL | options | changes), losses


def assert_same_losses(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-4)


def uses(model):
    if isinstance(model, Seq2Seq):
        alignment = model.attention(LINES[0])
        return model.translate(LINES[:9], beam=3), alignment.weights
    scores = model.evaluate(LINES[:12], dynamic=True)
    return model.generate("a b", 20, seed=0), [scores.perplexity, scores.dynamic_perplexity]


@pytest.mark.parametrize("name", MODELS)
def test_a_hundred_steps_and_a_resume_match_numpy(gpu, monkeypatch, tmp_path, name):
    on_cpu, expected = train(name, "numpy")
    ticks = count()
    monkeypatch.setattr(supervisor, "perf_counter", lambda: next(ticks))  # About one a step.
    stopped, first = train(name, "cupy", output=tmp_path / "model", max_minutes=1.05)
    model, rest = train(name, "cupy", output=tmp_path / "model", resume=True)
    assert not stopped.is_finished and min(len(first), len(rest)) > 30 and len(expected) >= 100
    assert_same_losses(first + rest, expected)
    assert_same_losses(*([record["valid_loss"] for record in m.history] for m in (model, on_cpu)))
    (text, numbers), (cpu_text, cpu_numbers) = uses(model), uses(on_cpu)
    assert text == cpu_text
    np.testing.assert_allclose(numbers, cpu_numbers, rtol=2e-3)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("lstm", {"cell": "gru", "layers": 2, "variational": False, "optimizer": "sgd"}),
        ("lstm translator", {"attention": "mlp", "peeky": True}),
        ("lstm translator", {"attention": "cosine", "reverse": True}),
    ],
)
def test_the_other_layers_match_numpy(gpu, name, changes):
    found, expected = (train(name, b, epochs=2, **changes) for b in ("cupy", "numpy"))
    assert_same_losses(found[1], expected[1])
    assert uses(found[0])[0] == uses(expected[0])[0]


@pytest.mark.parametrize("name", MODELS)
def test_a_step_takes_five_calls_and_a_token_one_wait(simulator, monkeypatch, name):
    step, steps = Trainer._step, []

    def counted(*arguments):
        with simulator.counting() as counts:
            step(*arguments)
        steps.append(counts)

    is_translator = MODELS[name][0] is Seq2Seq
    repeating = {"epochs": 3, "batch_size": 50, "batch_tokens": None} if is_translator else {}
    with monkeypatch.context() as patch, simulator.launches() as launched:
        patch.setattr(Trainer, "_step", counted)
        model, _ = train(name, "cupy", **{"epochs": 1, "validate_every": None} | repeating)
    assert not any(launch.fills_float64 for launch in launched)
    # The two copies are the uploads, and the kernel copies the loss out.
    del steps[-1]["allocations"]
    assert steps[-1] == {"copies": 2, "uploads": 2, "replays": 2, "kernels": 1}

    def write(tokens):
        with simulator.counting() as counts:
            if is_translator:
                monkeypatch.setattr("xpnlp.seq2seq.model._SPARE_TOKENS", tokens)
                model.translate(" ".join("abcdef" * 2), beam=2)
            else:
                model.generate("a", tokens, seed=0)
        return counts

    if is_translator:
        model.settings.length_ratio = 0
        model.network.output.affine.bias.data[0] = -100  # No hypothesis ends.
    for _ in range(2):  # A graph is captured in one call, and checked by the next at the latest.
        write(20)
    more = write(20) - write(15)
    assert (more["waits"], more["replays"]) == (5, 5)


def test_a_time_step_of_an_lstm_takes_two_launches_each_way(simulator):
    short, long = (
        launches.count_step(LanguageModel, {"preset": "book", "time_steps": steps})
        for steps in (5, 6)
    )
    assert long - short == {"kernels": 2, "products": 2}


@pytest.fixture
def frozen_rate(monkeypatch):
    """The optimizer's numbers go into its graph by value."""
    numbers, apply = {}, Optimizer._clip_and_apply

    def by_value(optimizer, state, clip, given):
        if isinstance(given[-1], float):
            numbers["last"] = given
        return apply(optimizer, state, clip, numbers["last"])

    monkeypatch.setattr(Optimizer, "_clip_and_apply", by_value)


@pytest.fixture
def shared_pool(simulator, monkeypatch):
    """What a graph has freed goes back to the pool that all else draws on."""
    import cupy

    def allocate(size):
        with cupy.cuda.Stream.null:
            return cupy.get_default_memory_pool().malloc(size)

    monkeypatch.setattr(cupy.cuda, "MemoryPool", lambda _: SimpleNamespace(malloc=allocate))


@pytest.mark.parametrize("fault", ["frozen_rate", "shared_pool"])
def test_a_planted_fault_changes_the_losses(simulator, request, monkeypatch, fault):
    request.getfixturevalue(fault)
    monkeypatch.setattr(graphs, "_agrees", lambda *_: True)
    monkeypatch.setattr(Trainer, "_check_finite", lambda *_: None)
    found, expected = (train("lstm", backend, epochs=2)[1] for backend in ("cupy", "numpy"))
    with pytest.raises(AssertionError, match="Not equal"):
        assert_same_losses(found, expected)


def test_the_comparison_catches_a_frozen_rate(gpu, frozen_rate):
    with pytest.warns(UserWarning, match="a replayed step differed"):
        found, expected = (train("lstm", backend, epochs=2)[1] for backend in ("cupy", "numpy"))
    assert_same_losses(found, expected)
