import numpy as np
import pytest

from tests.helpers import make_vectors
from xpnlp.errors import InputError

KEYS = [f"w{n}" for n in range(50)]
VECTORS = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)


@pytest.mark.parametrize(
    "query",
    [
        {"positive": "w1"},
        {"positive": ["w1", "w2"], "negative": ["w3"], "topn": 3},
        {"negative": "w3", "topn": 100},
        {"positive": [("w1", 0.3), VECTORS[7]], "restrict_vocab": 20},
        {"positive": VECTORS[7]},
        {"positive": 4, "topn": 0},
        {"positive": [4], "topn": 2},
    ],
    ids=range(7),
)
def test_most_similar_agrees_with_gensim(query):
    theirs = pytest.importorskip("gensim.models").KeyedVectors(8)
    theirs.add_vectors(KEYS, VECTORS)
    ours = make_vectors(KEYS, VECTORS)
    found, expected = ours.most_similar(**query), theirs.most_similar(**query)
    assert [key for key, _ in found] == [key for key, _ in expected]
    assert dict(found) == pytest.approx(dict(expected), abs=1e-6)
    everything = {**query, "topn": None}
    np.testing.assert_allclose(
        ours.most_similar(**everything), theirs.most_similar(**everything), atol=1e-6
    )
    assert ours.similarity("w1", "w2") == pytest.approx(theirs.similarity("w1", "w2"), abs=1e-6)


def test_lookup():
    wv = make_vectors(KEYS, VECTORS)
    np.testing.assert_array_equal(wv[["w3", "w1"]], VECTORS[[3, 1]])
    assert (len(wv), "w3" in wv, "x" in wv) == (50, True, False)
    with pytest.raises(KeyError, match="'x' is not in the vocabulary"):
        wv["x"]
    with pytest.raises(ValueError, match="read-only"):
        wv["w3"][0] = 1
    with pytest.raises(InputError, match="needs a word"):
        wv.most_similar()


def test_a_zero_vector_has_similarity_zero():
    wv = make_vectors(["zero", "x", "y"], [[0, 0], [1, 0], [-1, 0]])
    assert wv.similarity("zero", "x") == 0
    assert wv.most_similar("x") == [("zero", 0), ("y", -1)]
    assert wv.most_similar("zero") == [("x", 0), ("y", 0)]
