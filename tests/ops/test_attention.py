import numpy as np
import pytest

from tests.helpers import assert_close, floats
from xpnlp import get_namespace, nn
from xpnlp.errors import InputError
from xpnlp.ops import attention as op

HOST = get_namespace("numpy")


@pytest.mark.parametrize("arrange", [nn.end_to_end, nn.time_major])
@pytest.mark.parametrize(
    ("queries", "keys", "causal", "heads", "size"),
    [
        ([1], [1], False, 1, 1),
        ([3, 1, 5], [2, 17, 4], False, 2, 6),
        ([4, 18], [4, 18], True, 2, 32),
        ([1, 2], [5, 35], True, 1, 50),
    ],
)
def test_the_kernels_equal_the_definition(xp, arrange, queries, keys, causal, heads, size):
    def layout(xp):
        return nn.Layout(arrange(xp, queries), arrange(xp, keys), causal)

    width = heads * size
    q, dout = (floats(len(queries) * max(queries), width, seed=seed) for seed in (0, 1))
    kv = floats(len(keys) * max(keys), 2 * width, seed=2)
    inputs = q, kv[:, :width], kv[:, width:]
    both = xp.asarray(kv)
    moved = xp.asarray(q), both[:, :width], both[:, width:]
    out = op.attention(*moved, layout(xp), heads, 0.4)
    assert_close(xp, out, op.attention_xp(HOST, *inputs, layout(HOST), heads, 0.4))

    gradients = [xp.full(x.shape, np.nan, dtype=xp.float32) for x in inputs]
    op.attention_backward(xp.asarray(dout), moved, layout(xp), heads, 0.4, gradients)
    expected = op.attention_backward_xp(HOST, dout, inputs, layout(HOST), heads, 0.4)
    for gradient, wanted in zip(gradients, expected, strict=True):
        assert_close(xp, gradient, wanted, 1e-4)


def test_a_query_sees_neither_the_future_nor_another_sequence():
    rows = nn.end_to_end(HOST, [3, 2])
    values = np.eye(5, dtype=np.float32)
    out = op.attention(0 * values, values, values, nn.Layout(rows, rows, True), 1, 1.0)
    visible = np.tril(np.ones((5, 5)))
    visible[3:, :3] = 0
    np.testing.assert_allclose(out, visible / visible.sum(axis=1, keepdims=True), atol=1e-6)


def test_a_layout_that_does_not_fit_is_refused():
    x, rows = floats(4, 6), nn.end_to_end(HOST, [3, 2])
    with pytest.raises(InputError, match="row 4, but there are 4"):
        op.attention(x, x, x, nn.Layout(rows, rows), 2, 1.0)
    with pytest.raises(InputError, match="each must have a row"):
        nn.end_to_end(HOST, [3, 0])


def test_values_must_match_their_keys():
    x, rows = floats(5, 6), nn.end_to_end(HOST, [3, 2])
    with pytest.raises(InputError, match=r"\(4, 6\)"):
        op.attention(x, x, x[:4], nn.Layout(rows, rows), 2, 1.0)
