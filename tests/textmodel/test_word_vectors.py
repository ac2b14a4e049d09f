import numpy as np
import pytest

from tests.helpers import floats, make_vectors, spelling_pairs, topic_text
from xpnlp import LanguageModel, Seq2Seq
from xpnlp.errors import InputError
from xpnlp.vectors.table import unit

LINES = topic_text(count=60).upper().splitlines()
WORDS = [f"{topic}{word}" for topic in "abc" for word in range(5)]
FROZEN = {"embedding_size": 8, "hidden_size": 8, "layers": 1, "epochs": 1, "lr": 1e-12}


@pytest.mark.parametrize("size", [6, 8, 40])
@pytest.mark.parametrize("options", [{}, {"architecture": "transformer", "positions": "learned"}])
def test_rows_keep_the_vectors_neighbours_at_the_models_own_scale(tmp_path, size, options):
    vectors = 100 * np.repeat(floats(3, size), 5, axis=0) + floats(15, size, seed=1)
    make_vectors(WORDS, vectors).save_word2vec_format(tmp_path / "v.txt")
    seen, options = [], {"tokenizer": "whitespace", **FROZEN, **options}
    plain = LanguageModel.train(LINES, **options)
    model = LanguageModel.train(
        LINES, word_vectors=tmp_path / "v.txt", progress=seen.append, **options
    )
    name = next(name for name, x in model.parameters.by_name().items() if x.shape == (22, 8))
    table, random = (each.parameters.by_name()[name] for each in (model, plain))
    ids = [model.lexicon.ids[word.upper()] for word in WORDS]
    rows = unit(table[ids, :size])
    np.testing.assert_array_equal(rows @ rows.T > 0.9, np.kron(np.eye(3), np.ones((5, 5))))
    assert table[ids, :size].std() == pytest.approx(random.std(), rel=1e-3)
    np.testing.assert_allclose(np.delete(table, ids, 0), np.delete(random, ids, 0), atol=1e-8)
    assert any("for 15 of 22 tokens cover" in (state.note or "") for state in seen)


def test_both_sides_of_a_translator_take_them():
    wv = make_vectors(["one", "two", "一"], [[1, 0], [0, 1], [1, 0]])
    model = Seq2Seq.train(
        spelling_pairs(30), preset="lstm", tokenizer="whitespace", word_vectors=wv, **FROZEN
    )
    tables = [x for name, x in model.parameters.by_name().items() if "embedding" in name]
    one, its_chinese = model.lexicon.encode("one 一")
    assert len(tables) == 2
    for table in tables:
        np.testing.assert_allclose(table[one, :2], table[its_chinese, :2], atol=1e-8)


def test_vectors_of_other_words_are_refused():
    with pytest.raises(InputError, match="have 0 of the model's"):
        LanguageModel.train(LINES, word_vectors=make_vectors(["猫", "狗"], floats(2, 4)), **FROZEN)
