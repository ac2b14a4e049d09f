"""What a model keeps between calls, packed weights and the CPU's graphs, never changes a result."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest

from xpnlp import LanguageModel, Seq2Seq, lm, nn, seq2seq
from xpnlp.errors import BackendError, InputError
from xpnlp.kernels.cpu.graphs import Graph
from xpnlp.ops import graphs
from xpnlp.text.lexicon import SPECIALS, Lexicon

pytestmark = pytest.mark.filterwarnings("error:.*without graphs", "ignore:.*did not end")

WORDS = [f"w{number}" for number in range(70)]
LINES = [" ".join(WORDS[(7 * k * n) % 70] for k in range(n)) for n in (1, 3, 9, 20, 35, 4, 3)]
SMALL = {"tokenizer": "whitespace", "embedding_size": 24, "hidden_size": 40, "layers": 2}
LANGUAGE_MODELS = [
    {"architecture": "transformer", "time_steps": 16},
    {"architecture": "transformer", "norm": "post", "positions": "learned", "activation": "gelu"},
    {"cell": "lstm", "tied": True},
    {"cell": "gru", "residual": True},
]


def language_model(**options):
    settings = lm.settings.Settings(**SMALL | options)
    return LanguageModel(settings, Lexicon("whitespace", SPECIALS + WORDS), "numpy")


def translator(**options):
    settings = seq2seq.settings.Settings(**SMALL | {"architecture": "transformer"} | options)
    return Seq2Seq(settings, Lexicon("whitespace", SPECIALS + WORDS), "numpy")


def write(model):
    return model.generate("w1 w2", 30, seed=1)


@pytest.fixture
def replays(monkeypatch):
    seen, launch = [], Graph.launch
    monkeypatch.setattr(Graph, "launch", lambda graph: seen.append(launch(graph)))
    return seen


@pytest.mark.parametrize("options", LANGUAGE_MODELS)
def test_replayed_generation_is_the_plain_one(options, replays, monkeypatch):
    def texts(model):
        return [model.generate(LINES[:n], 30, seed=n, stop=["w33"]) for n in (1, 3, 1, 7, 3)]

    replayed = texts(language_model(**options))
    assert len(replays) > 30
    replays.clear()
    monkeypatch.setattr(graphs, "_MAX_CPU_ROWS", 0)
    assert texts(language_model(**options)) == replayed and not replays


@pytest.mark.parametrize("options", [{"beam": 3}, {"beam": 1, "norm": "post"}])
def test_replayed_translation_is_the_plain_one(options, replays, monkeypatch):
    def lists(model):
        batches = [*([line] for line in LINES), LINES[:2], LINES[:4], LINES[1:2]]
        return [model.translate(lines, n_best=options["beam"]) for lines in batches]

    replayed = lists(translator(**options))
    assert len(replays) > 100
    monkeypatch.setattr(graphs, "_MAX_CPU_ROWS", 0)
    assert lists(translator(**options)) == replayed  # The scores too, to the last bit.


def negate_a_matrix(model):
    model.network.blocks.blocks[0].feed.inner.layers[0].weight.data *= -1


def swap_two_rows(model):
    weight = model.network.output.affine.weight.data
    weight[[0, 1]] = weight[[1, 0]]


def drop_a_block(model):
    model.network.blocks.blocks = model.network.blocks.blocks[:1]


def replace_the_network(model):
    model.network = language_model(architecture="transformer", seed=2).network


@pytest.mark.parametrize(
    "edit", [negate_a_matrix, swap_two_rows, drop_a_block, replace_the_network]
)
def test_a_change_between_calls_is_seen(edit):
    used, fresh = (language_model(architecture="transformer") for _ in range(2))
    before = write(used)
    edit(used), edit(fresh)
    assert write(used) == write(fresh) != before


def test_a_second_call_packs_nothing(monkeypatch):
    model = language_model()
    first = write(model)
    monkeypatch.setattr("xpnlp.kernels.cpu.matmul.packed", None)
    assert write(model) == first


def test_work_that_a_replay_misses_is_caught():
    class Doubling(nn.Layer):
        is_replayable = True  # True on a GPU, but the CPU's graphs do not see NumPy's arithmetic.

        def forward(self, x):
            return 2 * x, None

    class PlainDoubling(Doubling):
        pass

    model, plain = language_model(), language_model()
    model.network.head.layers += (Doubling(np),)
    plain.network.head.layers += (PlainDoubling(np),)
    with pytest.warns(UserWarning, match="differed from the plain one"):
        assert write(model) == write(plain)


def test_a_replay_checks_its_ids():
    model = language_model()
    with model._predictor() as predictor, predictor.running():
        _, state = model.network.start([[0]], 10, predictor.graphs)
        for _ in range(8):
            _, state = model.network.step([5], state)
        with pytest.raises(InputError, match="outside 0 to 71"):
            model.network.step([72], state)


def test_threads_and_streams_share_a_model():
    model = language_model(architecture="transformer")
    expected = [model.generate(line, 20, seed=1) for line in LINES]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda line: model.generate(line, 20, seed=1), LINES)) == expected
    texts, streams = LINES[:2], [model.stream(line, 20, seed=1) for line in LINES[:2]]
    for _ in range(20):
        texts = [text + next(stream, "") for text, stream in zip(texts, streams, strict=True)]
    assert texts == expected[:2]


def test_a_copy_leaves_what_is_kept_behind():
    model = language_model()
    size, text = len(pickle.dumps(model)), write(model)
    assert len(pickle.dumps(model)) == size
    assert write(deepcopy(model)) == text
    del model._predictors, model._int8  # As in an earlier release's pickle.
    assert write(pickle.loads(pickle.dumps(model))) == text


@pytest.mark.parametrize("options", LANGUAGE_MODELS[::2])
def test_int8_scores_nearly_as_float32_and_saves_float32(options, tmp_path):
    model = language_model(embedding_scale=0.3, **options)
    model.save(tmp_path / "first")
    rounded = LanguageModel.load(tmp_path / "first", int8=True)
    for measure in lambda m: m.score(LINES), lambda m: m.evaluate(LINES).loss:
        assert measure(rounded) != measure(model)
        assert measure(rounded) == pytest.approx(measure(model), rel=0.01)
    assert rounded.generate(LINES[:3], 12, temperature=0)[2] == rounded.generate(
        LINES[2], 12, temperature=0
    )
    rounded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize("architecture", ["transformer", "recurrent"])
def test_int8_translates_and_scores(architecture, tmp_path):
    model = translator(architecture=architecture)
    model.save(tmp_path / "model")
    rounded = Seq2Seq.load(tmp_path / "model", int8=True)
    assert rounded.translate(LINES[:3]) == [rounded.translate(line) for line in LINES[:3]]
    assert rounded.score(LINES, LINES) != model.score(LINES, LINES)
    assert rounded.score(LINES, LINES) == pytest.approx(model.score(LINES, LINES), rel=0.01)
    with pytest.raises(BackendError, match="only on the CPU"):
        Seq2Seq.load(tmp_path / "model", "cupy", int8=True)
