from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import PLAIN, random_windows, shape_of_step
from tests.ops.test_negative_sampling import MODELS, bags_and_targets, random_case
from xpnlp import get_namespace
from xpnlp.backend import to_host
from xpnlp.kernels.windows import SUMMED_STEPS, Windows
from xpnlp.ops import lanes

ROWS = 12


@given(st.integers(1, 30_000), st.integers(1, 64))
def test_lanes_cover_every_window_and_a_short_text_still_takes_many_steps(size, capacity):
    windows = random_windows(np.random.default_rng(0), size, 9, 5, 5)
    shape, noise = shape_of_step(True, True, True, 8, 5, 5), np.full(9, 1 / 9, np.float32)
    load = lanes.StretchLoad(noise, 5.0, 5.0, np.ones(9, np.float32), 9)
    plan = lanes.plan_lanes(
        get_namespace(), windows, PLAIN, shape, load, lanes.Capacity(capacity, 0)
    )
    assert (plan.count - 1) * plan.length < size <= plan.count * plan.length
    assert plan.count <= capacity and plan.length >= min(size, lanes.MIN_STEPS)
    assert plan.count >= capacity - 1 or plan.length < 2 * lanes.MIN_STEPS


@pytest.fixture
def plan(monkeypatch):
    """Returns a case's counts, and 100 lanes' limits and summed rows. Input row 0 is frozen."""
    monkeypatch.setattr(lanes, "MIN_STEPS", 1)

    def counts_and_limits(xp, case, room=0):
        windows, wiring = Windows(*map(xp.asarray, case.windows)), case.wiring.on(xp)
        counts, size = lanes.count_members(windows, wiring.tags), len(windows.words)
        drawn = case.windows.negatives[case.windows.noise_set].ravel()
        noise = np.bincount(drawn, minlength=ROWS).astype(np.float32) / max(len(drawn), 1)
        input_limit = xp.asarray(np.float32([0, *[np.inf] * (ROWS - 1)]))
        means = counts[0] / size, counts[1] / size
        load = lanes.StretchLoad(xp.asarray(noise), *means, input_limit, ROWS)
        planned = lanes.plan_lanes(xp, windows, wiring, case.shape, load, lanes.Capacity(100, room))
        return (
            counts,
            to_host(planned.input_limit),
            to_host(planned.output_limit),
            planned.summed_rows,
        )

    return counts_and_limits


@pytest.mark.parametrize("name", MODELS)
def test_the_rates_that_meet_on_a_row_add_up_to_the_budget(plan, name):
    """An input counts the most targets that a window can have, and a mean counts as one input."""
    case = random_case(np.random.default_rng(0), MODELS[name], 8, 5, 1, ROWS, count=1000)
    shape, input_pairs, target_pairs = case.shape, np.zeros(ROWS), np.zeros(ROWS)
    for i in range(1000):
        bags, targets = bags_and_targets(case, i)
        np.add.at(input_pairs, np.concatenate(bags), shape.noise_targets + shape.depth)
        inputs = len(bags) if shape.cbow_mean else case.windows.stop[i] - case.windows.first[i] - 1
        np.add.at(target_pairs, [row for row, _ in targets], inputs)
    _, input_limit, output_limit, _ = plan(get_namespace("numpy"), case)
    assert input_limit[0] == 0
    for limit, pairs in (input_limit[1:], input_pairs[1:]), (output_limit, target_pairs):
        np.testing.assert_allclose(limit * pairs * 99 / 1000, lanes.RATE_BUDGET, rtol=0.15)


def test_the_busiest_rows_are_summed_and_their_limits_count_the_delay(plan):
    case = random_case(np.random.default_rng(0), MODELS["skip-gram"], 8, 5, 1, ROWS, count=4000)
    case.windows.words[:] = np.resize([1, 0, 1, 0, 0, 2], 4000)
    case.windows.negatives[:] = 1
    (_, *at_once, _), (_, *limits, summed) = (
        plan(get_namespace("numpy"), case, room) for room in (0, 3)
    )
    assert summed == (range(3), range(0))
    for limit, plain, rows in zip(limits, at_once, summed, strict=True):
        plain[rows] *= 99 / (100 * SUMMED_STEPS)
        np.testing.assert_allclose(limit, plain, rtol=1e-5)


def test_the_top_of_a_tree_is_summed_and_no_row_of_a_flat_vocabulary():
    size, rows, shape = 1 << 16, 2000, shape_of_step(True, True, True, 8, 5, 5)
    flat, root_last = np.full(rows, size / 100), np.geomspace(1e-300, size, rows)
    choose = partial(lanes._rows_to_sum, pairs=(1, 1), size=size, room=4)
    assert choose((flat, flat), shape=shape) == (range(0), range(0))
    assert choose((flat, root_last), shape=shape._replace(depth=9))[1] == range(rows - 4, rows)


@pytest.mark.parametrize("name", MODELS)
def test_a_gpu_plans_the_lanes_of_the_definition(gpu, plan, name, monkeypatch):
    monkeypatch.setattr(lanes.cuda, "_SUMMING_THREADS", 256)
    case = random_case(np.random.default_rng(1), MODELS[name], 8, 20, 5, ROWS, count=300)
    case.windows.first[7], case.windows.stop[7] = 7, 8  # A window without contexts.
    (counts, *limits, summed), (expected_counts, *expected, expected_summed) = (
        plan(xp, case, room=5) for xp in (gpu, get_namespace("numpy"))
    )
    assert (counts, summed) == (expected_counts, expected_summed)
    assert any(summed)
    np.testing.assert_allclose(limits, expected, rtol=1e-5)
