"""Products with int8 weights, and the stamp that says when packed weights are outdated."""

import array_api_compat.numpy as xp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from xpnlp import ops
from xpnlp.ops.products import quantized, quantized_xp, stamp_of

seeded = settings(max_examples=40, deadline=None, derandomize=True)


def normal(rng, *shape):
    return rng.standard_normal(shape, dtype=np.float32)


@seeded
@given(st.integers(1, 110), st.integers(1, 70), st.integers(2, 200), st.booleans())
def test_the_product_is_that_of_the_rounded_matrix(rows, depth, columns, is_transposed):
    rng = np.random.default_rng(rows)
    a, bias = normal(rng, rows, depth), normal(rng, columns)
    b = normal(rng, columns, depth).T if is_transposed else normal(rng, depth, columns)
    factor = quantized(b)
    rounded = ops.matmul(np.eye(depth, dtype=np.float32), factor)
    # A weight that lies midway between two levels may go to either.
    assert np.mean(np.abs(rounded - quantized_xp(xp, b)) > 1e-4) < 0.01
    assert np.abs(rounded - b).max() < 0.04

    product = ops.matmul(a, factor, bias)
    np.testing.assert_allclose(product, a @ rounded + bias, atol=1e-4)
    assert np.array_equal(ops.matmul(a[-1:], factor, bias), product[-1:])
    ops.add_matmul(product, a, factor)
    np.testing.assert_allclose(product, 2 * a @ rounded + bias, atol=2e-4)


def test_a_nearly_constant_row_may_meet_a_huge_input():
    rng = np.random.default_rng(0)
    a, b = normal(rng, 1, 64), normal(rng, 64, 300) / 8
    a[0, 5], b[5] = 200, normal(rng, 300) / 1000 - 0.2  # As in GPT-2's output layer.
    assert np.abs(ops.matmul(a, quantized(b)) - a @ b).max() < 0.03


def test_constant_rows_and_columns_are_exact():
    for b in np.zeros((5, 70), np.float32), np.full((5, 1), 3, np.float32):
        assert np.array_equal(ops.matmul(np.eye(5, dtype=np.float32), quantized(b)), b)


@seeded
@given(st.integers(0, 99_999), st.integers(0, 31))
def test_any_changed_bit_changes_the_stamp(place, bit):
    weights = normal(np.random.default_rng(0), 100_000)
    stamp = stamp_of(weights)
    assert stamp_of(weights.copy()) == stamp
    weights.view(np.uint32)[place] ^= np.uint32(1 << bit)
    assert stamp_of(weights) != stamp
