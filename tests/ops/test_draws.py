import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xpnlp.ops.draws import NO_TOKEN, Draw, Odds, draw_tokens

ODDS = st.builds(
    Odds,
    st.sampled_from([0.5, 1.0, 3.0]),
    st.sampled_from([0.0, 1e-20, 0.5, 1.0, 30.0]),
    st.sampled_from([1, 2, 7, 10_000]),
    st.sampled_from([0.0, 0.3, 0.9, 1.0]),
)


@given(st.sampled_from([1, 3, 64, 200, 1100]), ODDS, st.integers(0, 100))
def test_the_kernel_draws_what_the_definition_does(gpu, classes, odds, seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(2, classes)).astype(np.float32)
    banned, repeated = set([int(scores[0].argmax()), 0][: seed % 3]), set(range(0, classes, 3))
    draws = [Draw(rng.random(), banned, {0}), Draw(rng.random(), set(), repeated)]
    assert draw_tokens(gpu.asarray(scores), odds, draws) == draw_tokens(scores, odds, draws)


def test_the_ends_of_the_range_give_allowed_tokens(xp):
    scores = xp.asarray(np.array([[5, 1, 1, -np.inf, 5]] * 3, np.float32))
    draws = [Draw(0.0, {0, 4}), Draw(1 - 2**-53, {0, 4}), Draw(0.5, {0, 1, 2, 4})]
    assert draw_tokens(scores, Odds(1.0, 1.0, 5, 1.0), draws) == [1, 2, NO_TOKEN]
    assert draw_tokens(scores[:1], Odds(1.0, 0.0, 5, 1.0), [Draw(0.9)]) == [0]


def test_a_penalty_lowers_a_score_of_either_sign(xp):
    scores = xp.asarray(np.array([[3, 2], [-2, -3], [5, 2]], np.float32))
    assert draw_tokens(scores, Odds(2.0, 0.0, 2, 1.0), [Draw(0.0, repeated={0})] * 3) == [1, 1, 0]


@given(st.integers(1, 300), st.floats(0, 0.999), st.floats(0.1, 5), st.integers(0, 100))
def test_top_p_reaches_as_far_as_a_full_sort(classes, top_p, spread, seed):
    scores = -np.sort(np.random.default_rng(seed).normal(0, spread, (1, classes)))
    last = np.searchsorted(np.cumsum(np.exp(scores)), top_p * np.exp(scores).sum())
    assert draw_tokens(scores, Odds(1.0, 1.0, classes, top_p), [Draw(1 - 1e-12)]) == [last]
