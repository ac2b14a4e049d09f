"""Files of version 2, as first saved for each kind of content. Never write these samples again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests import tiny_gpt2
from xpnlp import Doc2Vec, FastText, LanguageModel, Seq2Seq, Word2Vec, nn

DATA = Path(__file__).parent.parent / "data"


def test_a_word2vec_model():
    model = Word2Vec.load(DATA / "word2vec-v2.xpnlp")
    assert (model.sg, model.window, model.tokenizer, model.column) == (1, 2, "words", "body")
    assert (model.wv.index_to_key, model.wv.counts.tolist()) == (["cat", "für", "हिन्दी"], [3, 2, 1])
    np.testing.assert_array_equal(model.wv.vectors, np.arange(6).reshape(3, 2))
    np.testing.assert_array_equal(model.syn1neg, -model.wv.vectors)
    assert model.train(["Cat, fu\u0308r हिन्दी"], epochs=1) == (3, 3)


def test_a_fasttext_model_with_a_grafted_tree():
    model = FastText.load(DATA / "fasttext-v2.xpnlp")
    wv = model.wv
    assert (model.hs, model.negative, wv.min_n, wv.max_n, wv.bucket) == (1, 0, 3, 3, 1000)
    assert (wv.index_to_key, wv.counts.tolist()) == (["cat", "für", "猫"], [3, 2, 1])
    np.testing.assert_array_equal(wv.vectors_vocab, np.arange(6).reshape(3, 2))
    np.testing.assert_array_equal(wv.vectors_ngrams, np.arange(14).reshape(7, 2))
    assert wv[["cat", "猫", "cats"]].tolist() == [[1.5, 2.5], [8, 9], [0.5, 1]]
    assert model.weights.tree.children.tolist() == [[1, 0], [2, ~0]]
    assert model.syn1.tolist() == [[1, 2], [3, 4]]


def test_a_doc2vec_model():
    model = Doc2Vec.load(DATA / "doc2vec-v2.xpnlp")
    assert (model.dbow, model.dbow_words, model.wv.index_to_key) == (True, 1, ["cat", "猫"])
    assert (model.dv.index_to_key, model.dv.vectors_lockf.tolist()) == ([0, 1, "für"], [1, 0, 1])
    np.testing.assert_array_equal(model.dv.vectors, np.arange(6).reshape(3, 2))
    assert (model.wv.vectors.tolist(), model.syn1neg.tolist()) == ([[1, 2]] * 2, [[3, 4]] * 2)


def test_a_language_model():
    model = LanguageModel.load(DATA / "lm-v2.xpnlp")
    assert model.generate("हिन्दी", 5, temperature=0) == "हिन्दी भारत की भाषा है।"


def test_a_translator():
    model = Seq2Seq.load(DATA / "translator-v2.xpnlp")
    assert model.translate(["one two", "two one"]) == ["一 二", "二 <eos>"]


def test_a_gpt2():
    pytest.importorskip("tokenizers")
    model = LanguageModel.load(DATA / "lm-gpt2-v2.xpnlp")
    [tokens] = model.score(["in the  hat<|endoftext|>"], per_token=True)
    assert [token for token, _ in tokens] == ["in", " the", *"  hat", "<|endoftext|>"]
    ids = np.array([model.lexicon.end, *model.lexicon.encode("in the")])
    loss = tiny_gpt2.loss(tiny_gpt2.random_weights(tiny_gpt2.CONFIG), ids)
    assert model.score("in the") == pytest.approx(-2 * loss, abs=1e-3)


def test_a_language_model_that_keeps_spacing():
    model = LanguageModel.load(DATA / "lm-spacing-v2.xpnlp")
    text = model.generate("if x:\n", 20, temperature=0, stop="x")
    assert text == "if x:\n    if y:\n\tgo  on\n\nif "


def test_a_language_model_with_a_users_sentencepiece_model():
    model = LanguageModel.load(DATA / "lm-sentencepiece-v2.xpnlp")
    assert [token for token, _ in model.score("cat", per_token=True)] == [" ", "c", "at", "<eos>"]
    assert model.generate("the cat", 20, temperature=0, stop="\n") == "the cat sat on the mat"


def test_a_translator_that_splits_and_copies():
    model = Seq2Seq.load(DATA / "translator-splitting-v2.xpnlp")
    assert model.translate(["One two. Sra. one. Six.", "1,234"]) == ["一二。一。六。", "1,234"]


def test_a_layer(xp):
    layer = nn.Sequential(xp, nn.Embedding(xp, 3, 2), nn.Affine(xp, 2, 1))
    assert layer.load(DATA / "layer-v2.xpnlp")(np.array([2, 0])).tolist() == [[54.5], [10.5]]


def test_a_checkpoint(tmp_path):
    lines = ["a b c d", "b a d c"] * 20
    options = {"preset": "book", "embedding_size": 2, "hidden_size": 2, "batch_size": 2, "lr": 0.1}
    shutil.copy(DATA / "lm-checkpoint-v2.xpnlp", tmp_path / "out.checkpoint")
    resumed = LanguageModel.train(lines, output=tmp_path / "out", resume=True, **options)
    whole = LanguageModel.train(lines, **options)
    assert resumed.parameters.data == pytest.approx(whole.parameters.data, abs=1e-4)
    assert not (tmp_path / "out.checkpoint").exists()
