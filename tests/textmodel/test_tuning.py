from pathlib import Path

import pytest

from tests import tiny_gpt2
from tests.helpers import spelling_pairs, topic_text
from xpnlp import LanguageModel, Seq2Seq
from xpnlp.errors import InputError
from xpnlp.textmodel import tuning

DATA = Path(__file__).parent.parent / "data"
TOPICS = topic_text(count=60).splitlines()
RHYME = ["a0 b1 c2 d3 a4 b0 c1"] * 60
TINY = {"embedding_size": 16, "hidden_size": 16, "layers": 1, "epochs": 1, "time_steps": 8}
EXACT = {"dropout": 0, "precision": "float32", "optimizer": "sgd", "lr": 0.1, "epochs": 1}


@pytest.fixture(scope="module")
def start():
    return LanguageModel.train(TOPICS, preset="book", backend="numpy", **TINY)


@pytest.fixture(scope="module")
def translator():
    return Seq2Seq.load(DATA / "translator-transformer-v1.xpnlp", "numpy")


def test_a_copy_learns_the_text_and_reports_where_it_started(start):
    weights, settings = start.parameters.data.copy(), vars(start.settings).copy()
    tuned = start.fine_tune(RHYME, RHYME[:9])
    before, after = (model.evaluate(RHYME[:9]).loss for model in (start, tuned))
    assert tuned.history[0]["valid_loss"] == pytest.approx(before) and after < before
    assert (start.parameters.data == weights).all() and vars(start.settings) == settings


def test_a_translator_learns_new_pairs(translator):
    backwards = [(source, target[::-1]) for source, target in spelling_pairs(200)]
    first, *_, last = translator.fine_tune(backwards, epochs=2).history
    assert last["valid_loss"] < first["valid_loss"]


def test_the_result_is_never_worse_than_the_start(start, tmp_path):
    with pytest.warns(UserWarning, match="did not lower"):
        start.fine_tune(RHYME, TOPICS, lr=1, epochs=2, output=tmp_path / "m")
    assert (LanguageModel.load(tmp_path / "m").parameters.data == start.parameters.data).all()


@pytest.mark.parametrize(
    "option",
    [
        {"layers": 1},
        {"tokenizer": "chars"},
        {"context": 9},
        {"preset": "fast"},
        {"word_vectors": "v"},
    ],
)
def test_what_the_model_has_fixed_is_refused_by_name(start, option):
    with pytest.raises(InputError, match=f"{next(iter(option))} cannot be set in fine-tuning"):
        start.fine_tune("missing.txt", **option)


def test_a_transformer_keeps_its_context_on_shorter_stretches(tmp_path):
    ours = LanguageModel.train(TOPICS, preset="transformer", **TINY)
    tiny_gpt2.write(tmp_path / "gpt2")
    for model, context in (ours, 8), (LanguageModel.from_pretrained(tmp_path / "gpt2"), 32):
        model.fine_tune(RHYME, time_steps=4, epochs=1, output=tmp_path / "m")
        tuned = LanguageModel.load(tmp_path / "m")
        assert tuned.network.context == context
        assert tuned.evaluate(RHYME[:9]).loss < model.evaluate(RHYME[:9]).loss
        with pytest.raises(InputError, match=f"context is {context}"):
            tuned.fine_tune(RHYME, time_steps=context + 1)


def test_unknown_words_are_reported_and_a_text_of_them_is_refused(start):
    with pytest.warns(UserWarning, match=r"11\.\d%\) are unknown to the model"):
        start.fine_tune([f"{line} zebra" for line in RHYME], epochs=1)
    with pytest.raises(InputError, match="vocabulary is fixed"):
        start.fine_tune(["a0 zebra okapi tapir"] * 20)


def test_the_file_that_a_model_came_from_is_not_replaced(start, tmp_path):
    start.save(tmp_path / "m.unfinished.lm")
    for output in "m.unfinished.lm", "m.lm":  # The drafts of the second would go there.
        with pytest.raises(InputError, match="is an input"):
            start.fine_tune(RHYME, output=tmp_path / output, overwrite=True)


def test_a_run_resumes_only_from_the_same_model_and_ends_like_an_unbroken_one(start, tmp_path):
    options = {"epochs": 2, "batch_size": 2, "accumulate": 2}
    whole = start.fine_tune(RHYME, **options)
    options |= {"output": tmp_path / "m", "resume": True}
    assert not start.fine_tune(RHYME, max_minutes=1e-6, **options).is_finished
    with pytest.raises(InputError, match="the starting point was"):
        whole.fine_tune(RHYME, **options)
    resumed = start.fine_tune(RHYME, **options)
    assert (resumed.parameters.data == whole.parameters.data).all()
    assert [record["step"] for record in resumed.history] == [r["step"] for r in whole.history]


def test_a_short_budget_validates_on_less_and_a_resumed_run_on_the_same(
    start, tmp_path, monkeypatch
):
    monkeypatch.setattr(tuning, "_MIN_VALID_TOKENS", 80)
    options = {"output": tmp_path / "m", "resume": True, "epochs": 3}
    start.fine_tune(RHYME, RHYME[:10] + TOPICS, max_minutes=1e-6, **options)
    tuned = start.fine_tune(RHYME, RHYME[:10] + TOPICS, **options)
    assert tuned.history[-1]["valid_loss"] == pytest.approx(tuned.evaluate(RHYME[:10]).loss)


@pytest.mark.filterwarnings("ignore:fine-tuning did not")
def test_accumulated_batches_equal_the_larger_one(start, translator):
    for model, text in (start, TOPICS), (translator, spelling_pairs(50)):
        whole, parts = (
            model.fine_tune(text, batch_size=6 // count, accumulate=count, **EXACT).history[-1]
            for count in (1, 3)
        )
        assert parts | {"seconds": 0} == pytest.approx(whole | {"seconds": 0}, rel=1e-4)


@pytest.mark.filterwarnings("error:.*without graphs")
def test_each_accumulated_batch_has_its_own_state_and_dropout_in_a_replay(gpu, start):
    options = EXACT | {"dropout": 0.3, "lr": 2, "batch_size": 1, "accumulate": 2, "time_steps": 3}
    on_host, replayed = (
        start.fine_tune(RHYME[:4], RHYME[:1], backend=backend, **options).history[-1]
        for backend in ("numpy", "cupy")
    )
    assert replayed | {"seconds": 0} == pytest.approx(on_host | {"seconds": 0}, rel=1e-5)


def test_a_finished_run_is_left_alone_whatever_the_budget(start, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_VALID_WORK", 1)
    monkeypatch.setattr(tuning, "_MIN_VALID_TOKENS", 8)
    options = {"output": tmp_path / "m", "resume": True, "epochs": 1}
    assert start.fine_tune(RHYME, max_minutes=10, **options).settings.valid_tokens == 8
    finished = (tmp_path / "m").read_bytes()
    start.fine_tune(RHYME, **options)
    assert (tmp_path / "m").read_bytes() == finished
