from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import floats
from xpnlp.errors import InputError
from xpnlp.ops.draws import Draw
from xpnlp.textmodel.beam import beam_search
from xpnlp.textmodel.sampling import Sampler


class Table:
    """Scores depend on the sentence, the position and the last token. Token 0 ends."""

    def __init__(self, seed, words=4):
        scores = 2 * floats(3, 40, words, words, seed=seed)
        self.log_p = scores - np.log(np.exp(scores).sum(axis=-1, keepdims=True))

    def step(self, ids, state):
        sentences, position = state
        return self.log_p[sentences, position, ids], (sentences, position + 1)

    def select(self, state, parents):
        return state[0][parents.reshape(-1)], state[1]

    def search(self, sentences, limit, beam, penalty):
        return [best for [best] in self.lists(sentences, limit, beam, penalty)]

    def lists(self, sentences, limit, *options):
        return beam_search(self, (np.array(sentences), 0), np.full(len(sentences), limit), *options)

    def score(self, sentence, ids):
        return sum(self.log_p[sentence, t, a, b] for t, (a, b) in enumerate(zip([0, *ids], ids)))  # noqa: B905


@given(st.integers(0, 1000))
def test_a_beam_of_one_is_greedy(seed):
    table = Table(seed)
    for sentence, result in enumerate(table.search([0, 1, 2], 8, 1, 1.0)):
        ids = [1 + table.log_p[sentence, 0, 0, 1:].argmax()]
        while (token := table.log_p[sentence, len(ids), ids[-1]].argmax()) and len(ids) < 8:
            ids.append(token)
        assert (result.ids, result.is_cut) == (ids, token != 0)


@given(st.integers(0, 1000), st.sampled_from([0, 1, 2]))
def test_a_wide_beam_finds_the_best_and_a_batch_changes_nothing(seed, penalty):
    table = Table(seed, words=3)
    ended = [(*ids, 0) for n in (1, 2, 3) for ids in product((1, 2), repeat=n)]
    for sentence, result in enumerate(table.search([0, 1, 2], 3, 50, penalty)):
        best = max(table.score(sentence, ids) / len(ids) ** penalty for ids in ended)
        assert result.score == pytest.approx(best, abs=1e-4)
    alone = [table.search([sentence], 9, 3, penalty)[0] for sentence in range(3)]
    assert table.search([0, 1, 2], 9, 3, penalty) == alone


@given(st.integers(0, 1000), st.sampled_from([0, 1]), st.sampled_from([tuple, sum]))
def test_a_wide_beam_finds_the_n_best_with_distinct_keys(seed, penalty, key):
    table = Table(seed, words=3)
    texts = [ids for n in (1, 2, 3) for ids in product((1, 2), repeat=n)]
    for sentence, found in enumerate(table.lists([0, 1, 2], 3, 50, penalty, 4, key)):
        scores = {t: table.score(sentence, (*t, 0)) / (len(t) + 1) ** penalty for t in texts}
        best = {key(ids): scores[ids] for ids in sorted(texts, key=scores.get)}
        expected = sorted(best.values(), reverse=True)[:4]
        assert [each.score for each in found] == pytest.approx(expected, abs=1e-4)
        assert [scores[tuple(each.ids)] for each in found] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 0.5}, [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        ({"top_k": 2}, [0, 4 / 7, 0, 3 / 7]),
        ({"top_p": 0.75}, [0, 4 / 9, 2 / 9, 3 / 9]),
        ({"top_p": 0}, [0, 1, 0, 0]),
    ],
)
def test_draws_have_the_right_shares(options, expected):
    sampler, scores = Sampler(**options), np.log([[0.1, 0.4, 0.2, 0.3, 9]] * 3000)
    draws = [Draw(uniform, banned={4}) for uniform in np.random.default_rng(0).random(3000)]
    counts = np.bincount(sampler.draw(scores, draws), minlength=4)
    np.testing.assert_allclose(counts / 3000, expected, atol=0.03)
    assert ((counts == 0) == (np.array(expected) == 0)).all()
    with pytest.raises(InputError, match="every token"):
        sampler.draw(scores[:1], [Draw(0.5, banned=set(range(5)))])


def test_the_search_outlasts_a_beam_of_poor_endings():
    """The model is sure of nine 1s, and its second choice is always to end."""
    table = Table(0)
    table.log_p[:] = np.log([0.01, 0.988, 0.001, 0.001])
    table.log_p[:, 9] = np.log([0.988, 0.01, 0.001, 0.001])
    assert [table.search([0], 30, beam, 1.0)[0].ids for beam in (1, 2, 5)] == [[1] * 9] * 3
