import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import topic_text
from xpnlp import LanguageModel, get_namespace
from xpnlp.errors import InputError
from xpnlp.lm.recurrent import RecurrentModel
from xpnlp.lm.settings import PRESETS, Settings
from xpnlp.lm.streams import scoring_batches, training_batches
from xpnlp.lm.transformer import TransformerModel
from xpnlp.testing import gradcheck

LINES = ["The cat sat, and slept.", "A dog ran home!", "Who said so?"] * 60
SMALL = {"embedding_size": 16, "hidden_size": 32, "time_steps": 16, "lr": 0.02, "epochs": 12}


@pytest.fixture(scope="module", params=["fast", "transformer"])
def model(request):
    options = {"preset": request.param, "tokenizer": "words", "dropout": 0, "backend": "numpy"}
    return LanguageModel.train(iter(LINES), **SMALL, **options)


@pytest.mark.parametrize("kind", [RecurrentModel, TransformerModel])
def test_the_whole_backward(kind):
    settings = Settings(layers=2, embedding_size=4, hidden_size=6, tied=True, dropout=0.2, heads=2)
    network = kind(get_namespace(), 7, settings, np.random.default_rng(0))
    ids = np.random.default_rng(0).integers(7, size=(4, 2))
    gradcheck(network, ids[:-1], ids[1:], state=network.features(ids)[0][1], samples=3)


@given(st.integers(1, 300), st.integers(1, 5), st.integers(1, 40))
def test_every_token_is_scored_once_after_the_one_before(size, width, steps):
    ids = np.arange(1, size + 1)
    batches = list(scoring_batches(ids, 0, width, steps, size // 10))
    inputs, targets = (np.concatenate(x) for x in zip(*(b.inputs for b in batches), strict=True))
    assert sorted(targets[targets >= 0]) == list(ids) and sum(b.size for b in batches) == size
    assert (inputs + 1 == targets)[targets >= 0].all()


def test_training_columns_carry_on_from_batch_to_batch():
    batches = training_batches(np.arange(100), 3, 8, shift=90)
    inputs, targets = (np.concatenate(x) for x in zip(*(b.inputs for b in batches), strict=True))
    assert (inputs[1:] == targets[:-1]).all() and len(np.unique(targets)) == 96


def test_it_writes_on_with_case_and_punctuation(model):
    text = model.generate("The cat", 13, temperature=0)
    assert text == "The cat sat, and slept.\nA dog ran home!\nWho"
    assert model.generate("The cat ", 1, temperature=0) == "The cat sat"
    assert model.generate("Who said so?\n", 2, temperature=0) == "Who said so?\nThe cat"
    assert model.generate("\n".join(LINES[:30]), 3, temperature=0).endswith("so?\nThe cat")


def test_a_seed_repeats_and_banned_words_never_come(model):
    def write(seed):
        return model.generate(length=200, temperature=3, seed=seed, ban=["dog", "said so"])

    assert write(1) == write(1) != write(2)
    assert "cat" in write(1) and not any(word in write(1) for word in ("dog", "said so", "<unk>"))


@pytest.mark.parametrize(("line", "word"), [("a cat can scatter", "cat"), ("我们去公园玩", "公园")])
def test_a_ban_holds_however_the_word_is_spelled(line, word):
    model = LanguageModel.train([line] * 50, tokenizer="chars", dropout=0, **SMALL)
    assert word in model.generate(length=60, seed=0)
    text = model.generate(length=300, seed=0, ban=word)
    assert word not in (text.split() if word.isascii() else text)
    assert "scatter" in text or not word.isascii()


def test_a_ban_holds_where_the_word_overlaps_itself_in_the_prompt():
    model = LanguageModel.train(["哈哈哈哈好"] * 50, tokenizer="chars", dropout=0, **SMALL)
    texts = model.generate("哈哈", 1, samples=20, seed=0, ban="哈哈")
    assert "哈哈哈" in model.generate("哈哈", 1, samples=20, seed=0) and "哈哈哈" not in texts


def test_unknown_words_are_counted(model):
    result = model.evaluate(["The emu sat"])
    assert (result.tokens, result.unknown_share, result.dynamic_perplexity) == (4, 0.25, None)
    with pytest.warns(UserWarning, match=r"1 of the 2 tokens of the prompt \(50.0%\)"):
        assert model.generate("The emu", 0) == "The emu"


def test_perplexity_is_the_product_of_each_next_token(model):
    ids = [*model.lexicon.encode(LINES[0]), 0]
    (scores, state), total = model.network.start([[0]], len(ids)), 0.0
    for token in ids:
        total += np.log(np.exp(scores.astype(float)).sum()) - scores[0, token]
        scores, state = model.network.step([token], state)
    assert model.evaluate(LINES[:1]).perplexity == pytest.approx(np.exp(total / len(ids)), 1e-4)
    assert model.score(LINES[0]) == pytest.approx(-total, 1e-4)


def test_dynamic_evaluation_learns_a_new_habit_and_then_forgets_it(model):
    before, text = model.parameters.data.copy(), ["Who ran, and said the cat?"] * 100
    result = model.evaluate(text, dynamic=True, dynamic_lr=0.003)
    assert result.dynamic_perplexity < result.perplexity / 2
    assert (model.parameters.data == before).all()
    # With one segment, nothing is learned before it is scored.
    short = model.evaluate(["Who ran"], dynamic=True, dynamic_lr=1)
    assert short.dynamic_perplexity == pytest.approx(short.perplexity, 1e-4)


def test_a_saved_model_is_the_same_on_either_backend(model, backend, tmp_path):
    model.save(tmp_path / "model")
    loaded = LanguageModel.load(tmp_path / "model", backend)
    assert loaded.generate("A", 5, seed=3) == model.generate("A", 5, seed=3)
    assert loaded.evaluate(LINES[:2]).loss == pytest.approx(model.evaluate(LINES[:2]).loss, 1e-3)


@pytest.mark.parametrize("name", ["lm-lstm-v1", "lm-transformer-v1"])
def test_a_file_of_version_1_opens(name):
    model = LanguageModel.load(Path(__file__).parent.parent / "data" / f"{name}.xpnlp")
    assert model.generate("A dog", 3, temperature=0) == "A dog ran home!"


@given(st.sampled_from(list(PRESETS)), st.floats(1.3, 10), st.none() | st.integers(1, 999))
def test_every_preset_suits_any_size_of_text(preset, digits, size):
    settings = Settings.chosen(PRESETS[preset], round(10**digits), {"embedding_size": size})
    assert settings.architecture == "recurrent" or settings.embedding_size % settings.heads == 0


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ([], {}, "is empty"),
        (["a b"], {}, "training needs 20"),
        ([["a", "b"]], {}, "not a string"),
        (LINES, {"valid": [" "]}, "is empty"),
        (LINES, {"epochs": 0}, "epochs is 0"),
        (LINES, {"hidden": 5}, "did you mean hidden_size"),
        (LINES, {"heads": 2}, "no effect when architecture is recurrent"),
        (LINES, {"optimizer": "sgd"}, "give lr too"),
        (["今天天气很好，我们去公园。"] * 30, {"preset": "book"}, "--tokenizer chars"),
        (LINES, {"preset": "best"}, "choose one of fast"),
        (LINES, {"resume": True}, "needs the output"),
    ],
)
def test_mistakes_are_named(text, options, message):
    with pytest.raises(InputError, match=message):
        LanguageModel.train(text, **options)


def test_a_run_killed_at_random_moments_ends_with_the_same_file(tmp_path):
    (tmp_path / "text").write_text(topic_text(count=600))
    options = {"epochs": 6, "hidden_size": 24, "embedding_size": 16, "time_steps": 10}
    options |= {"dropout": 0.2, "weight_drop": 0.2, "average_last": 0.5}
    LanguageModel.train(tmp_path / "text", output=tmp_path / "whole", **options)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "xpnlp", "lm", "train", "text", "-o", "broken", *flags]
    command += ["--resume", "--checkpoint-minutes=0"]
    checkpoint, rng = tmp_path / "broken.checkpoint", random.Random(0)

    def stamp():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None

    for _ in range(4):
        before = stamp()
        with subprocess.Popen(command, cwd=tmp_path) as child:
            while stamp() == before and child.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.1))
            child.kill()
        assert checkpoint.exists()
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "broken").read_bytes() == (tmp_path / "whole").read_bytes()
    assert not checkpoint.exists()
