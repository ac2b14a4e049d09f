from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import PLAIN, random_windows, run_step, shape_of_step
from xpnlp import get_namespace, nn
from xpnlp.kernels.windows import NO_LISTS, HotRows, Lanes, Rate, RowLists, Windows, Wiring
from xpnlp.ops.negative_sampling import (
    sentence_losses,
    train_sentences,
    train_windows,
    train_windows_xp,
)


class Model(NamedTuple):
    skip_gram: bool
    mean: bool = True
    ngrams: int = 0  # The longest list of each kind.
    tags: int = 0
    depth: int = 0
    has_negatives: bool = True
    has_contexts: bool = True


MODELS = {
    "skip-gram": Model(True),
    "cbow": Model(False),
    "cbow-sum": Model(False, mean=False),
    "skip-gram subwords": Model(True, ngrams=9),
    "cbow subwords": Model(False, ngrams=9),
    "cbow-sum subwords hs": Model(False, mean=False, ngrams=4, depth=8, has_negatives=False),
    "skip-gram hs": Model(True, depth=14, has_negatives=False),
    "cbow hs and negatives": Model(False, depth=14),
    "dm": Model(False, tags=3),
    "dbow": Model(True, tags=1, has_contexts=False),
    "dbow_words hs and negatives": Model(True, tags=3, depth=5),
}


class Case(NamedTuple):
    tables: list
    windows: Windows
    shape: tuple
    wiring: Wiring

    def run(self, xp, train, steps, **options):
        arguments = self.tables, self.windows, self.shape, steps
        return run_step(xp, train, *arguments, wiring=self.wiring, **options)


def definition(xp=None):
    return partial(train_windows_xp, xp or get_namespace("numpy"))


def random_tables(rng, rows, size):
    return [(rng.normal(size=(rows, size)) / size**0.25).astype(np.float32) for _ in range(2)]


def random_case(rng, model, size, window, negative, rows=None, on_gpu=False, count=50):
    """With `rows`, all is drawn from so few that most windows repeat some. Else none does."""
    window, negative = window * model.has_contexts, negative * model.has_negatives
    words = rows or count + 7 * negative
    windows, unused = random_windows(rng, count, words, window, negative), words

    def lists(number, longest):
        nonlocal unused
        starts = np.cumsum([0, longest, *rng.integers(1, longest + 1, size=number - 1)])
        fresh, unused = np.arange(unused, unused + starts[-1]), unused + starts[-1]
        return RowLists(starts, np.int32(rng.integers(rows, size=starts[-1]) if rows else fresh))

    if not rows:
        own = np.arange(words, dtype=np.int32)
        windows = windows._replace(words=own[:count], negatives=own[count:].reshape(7, negative))
    lengths = (words, model.ngrams), (count, model.tags), (words, model.depth)
    ngrams, tags, nodes = (lists(*pair) if pair[1] else NO_LISTS for pair in lengths)
    labels = rng.integers(2, size=len(nodes.rows), dtype=np.int32)
    wiring = Wiring(ngrams, tags, nodes._replace(rows=2 * nodes.rows + labels))
    shape = shape_of_step(on_gpu, model.skip_gram, model.mean, size, window, negative, wiring)
    return Case(random_tables(rng, rows or unused, size), windows, shape, wiring)


def assert_same_step(actual, expected, before, share_of_move=0):
    for got, wanted, start in zip(actual[:2], expected[:2], before, strict=True):
        move = np.abs(wanted - start).max()
        assert move > 1e-4
        tolerance = 5e-6 + share_of_move * move
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=tolerance, equal_nan=False)
    assert actual[2] == pytest.approx(expected[2], rel=1e-4 + share_of_move)


def listed(lists, k):
    return lists.rows[lists.starts[k] : lists.starts[k + 1]].tolist() if len(lists.rows) else []


def bags_and_targets(case, i):
    """Window i, spelt out one row at a time."""
    (words, first, stop, noise_set, negatives, sentence), wiring = case.windows, case.wiring
    contexts = [words[place] for place in range(first[i], stop[i]) if place != i]
    bags = [[word, *listed(wiring.ngrams, word)] for word in contexts]
    bags += [[tag] for tag in listed(wiring.tags, sentence[i])]
    targets = [(turn // 2, turn % 2) for turn in listed(wiring.paths, words[i])]
    if case.shape.negative:
        targets += [
            (words[i], 1),
            *((row, 0) for row in negatives[noise_set[i]] if row != words[i]),
        ]
    return bags if case.shape.skip_gram else [[row for bag in bags for row in bag]], targets


def bag_loss(w_in, w_out, bag, targets, mean):
    x = w_in[bag].sum(axis=0) / (len(bag) if mean else 1)
    return sum(np.logaddexp(0, (1 - 2 * label) * (x @ w_out[row])) for row, label in targets)


def numerical_gradient(function, table):
    gradient = np.zeros_like(table)
    for place in np.ndindex(table.shape):
        value = table[place]
        table[place] = value + 1e-6
        above = function()
        table[place] = value - 1e-6
        gradient[place] = (above - function()) / 2e-6
        table[place] = value
    return gradient


@pytest.mark.parametrize("name", MODELS)
def test_the_definition_descends_the_numerical_gradient(name):
    case = random_case(np.random.default_rng(0), MODELS[name], 3, 2, 4, rows=6)
    tables, alpha = [table.astype(np.float64) for table in case.tables], 1e-7
    moved, lanes = [table.copy() for table in tables], Lanes(1, 50, np.ones(6))
    step = case.windows, case.wiring, case.shape, lanes, range(22, 23), Rate(alpha, 0.0)
    loss = definition()(*moved, *step)

    bags, targets = bags_and_targets(case, 22)
    losses = [partial(bag_loss, *tables, bag, targets, case.shape.cbow_mean) for bag in bags]
    assert loss == pytest.approx(sum(each() for each in losses))
    # As in gensim, a row gets the whole gradient of a mean, or its share of a sum's.
    scales = [len(bag) if case.shape.cbow_mean else 1 / len(bag) for bag in bags]
    for table, after, weights in zip(tables, moved, (scales, [1] * len(bags)), strict=True):
        pairs = zip(weights, losses, strict=True)
        gradient = sum(weight * numerical_gradient(each, table) for weight, each in pairs)
        np.testing.assert_allclose((table - after) / alpha, gradient, atol=1e-4)


def test_each_input_meets_the_targets_as_those_before_it_left_them():
    case = random_case(np.random.default_rng(0), MODELS["skip-gram"], 5, 5, 3)
    (w_in, w_out), (bags, targets) = map(np.copy, case.tables), bags_and_targets(case, 22)
    rows, labels = map(list, zip(*targets, strict=True))
    errors = labels - 1 / (1 + np.exp(-w_in[np.ravel(bags)] @ w_out[rows].T))
    for [row], error in zip(bags, 0.5 * errors, strict=True):
        change = error @ w_out[rows]
        w_out[rows] += np.outer(error, w_in[row])
        w_in[row] += change
    actual = case.run(np, definition(), range(22, 23), rate=Rate(0.5, 0))
    assert len(bags) > 1
    assert_same_step(actual, (w_in, w_out, actual[2]), case.tables)


SHAPES = [
    *((name, 100, 5, 5) for name in MODELS),
    ("cbow-sum", 7, 3, 2),
    ("skip-gram", 1, 1, 1),
    ("skip-gram", 300, 20, 15),  # Several panels, warps, parts and tiles.
    ("cbow", 300, 20, 9),
    ("skip-gram", 4096, 2, 3),
    ("skip-gram", 7, 4, 1024),
]


@pytest.mark.parametrize(("name", "size", "window", "negative"), SHAPES)
def test_the_kernel_gives_the_update_of_the_definition(backend, xp, name, size, window, negative):
    arguments = np.random.default_rng(1), MODELS[name], size, window, negative
    case = random_case(*arguments, on_gpu=backend == "cupy")
    for steps in (range(20, 21), range(10, 22)):
        rate = Rate(0.5 / (window + negative), -1e-6)
        expected = case.run(np, definition(), steps, rate=rate)
        assert_same_step(case.run(xp, train_windows, steps, rate=rate), expected, case.tables)

    # Where a row is repeated, they differ only by the square of the rate.
    case = random_case(*arguments, rows=12, on_gpu=backend == "cupy")
    rate = Rate((0.01 if case.shape.cbow_mean else 0.1) / (window + negative), 0)
    expected = case.run(np, definition(), range(20, 21), rate=rate)
    actual = case.run(xp, train_windows, range(20, 21), rate=rate)
    assert_same_step(actual, expected, case.tables, share_of_move=0.02)


@given(
    seed=st.integers(0, 2**32),
    name=st.sampled_from(["skip-gram subwords", "cbow subwords", "dbow_words hs and negatives"]),
    size=st.integers(97, 112),
    window=st.integers(1, 30),
    negative=st.sampled_from([5, 11, 35]),
)
def test_the_cpu_kernel_takes_any_window(seed, name, size, window, negative):
    case = random_case(np.random.default_rng(seed), MODELS[name], size, window, negative, count=70)
    results = [case.run(np, train, range(15, 35)) for train in (train_windows, definition())]
    assert_same_step(*results, case.tables)


def separate_runs(rng, lengths):
    """Runs of windows that share no rows, so the order in which they are trained cannot matter."""
    runs = [random_case(rng, Model(True), 1, 5, 5, count=length).windows for length in lengths]
    rows, start = max(lengths) + 35, np.cumsum([0, *lengths])
    shifts = [(rows * k, start[k], start[k], 7 * k, rows * k, 0) for k in range(len(runs))]
    shifted = [map(np.add, run, np.int32(shift)) for run, shift in zip(runs, shifts, strict=True)]
    return Windows(*map(np.concatenate, zip(*shifted, strict=True))), rows * len(runs)


@pytest.mark.parametrize("skip_gram", [True, False])
def test_lanes_and_rate_limits_follow_the_definition(gpu, skip_gram):
    rng = np.random.default_rng(2)
    windows, rows = separate_runs(rng, [9, 9, 9, 4])
    lanes = Lanes(4, 9, *rng.uniform(0.01, 0.08, size=(2, rows)).astype(np.float32))
    tables = random_tables(rng, rows, 100)
    arguments = tables, windows, shape_of_step(True, skip_gram, True, 100, 5, 5), range(2, 9), lanes
    expected = run_step(np, definition(), *arguments)
    assert_same_step(run_step(gpu, train_windows, *arguments), expected, tables)
    assert_same_step(run_step(gpu, definition(gpu), *arguments), expected, tables)


@pytest.mark.parametrize("name", ["skip-gram", "cbow hs and negatives"])
def test_summed_rows_follow_the_definition(gpu, name):
    """Inputs are written at step 32, as their words pass through the window, and at the end."""
    case = random_case(np.random.default_rng(2), MODELS[name], 100, 5, 5, on_gpu=True)
    plain = Lanes(1, 50, *np.ones((2, len(case.tables[0])), np.float32))
    lanes = plain._replace(summed_rows=(range(29, 36), range(50, 62)))
    expected = case.run(np, definition(), range(20, 45), lanes=lanes)
    assert_same_step(
        case.run(gpu, train_windows, range(20, 45), lanes=lanes), expected, case.tables
    )
    at_once = case.run(np, definition(), range(20, 45), lanes=plain)
    assert all(np.abs(at_once[k] - expected[k]).max() > 1e-4 for k in (0, 1))


@pytest.mark.parametrize("last", [4, 9])
def test_two_cpu_lanes_train_every_window_within_its_limits(last):
    rng = np.random.default_rng(4)
    windows, rows = separate_runs(rng, [9, 9, 9, 9, last])
    lanes = Lanes(2, 9, rng.choice(np.float32([0, 0.01, 1]), rows), np.ones(rows, np.float32))
    tables, shape = random_tables(rng, rows, 100), shape_of_step(False, False, True, 100, 5, 5)
    arguments = tables, windows, shape, range(lanes.steps_for(36 + last)), lanes
    actual = run_step(np, train_windows, *arguments)
    assert_same_step(actual, run_step(np, definition(), *arguments), tables)
    assert (actual[1] != tables[1])[windows.words].any(axis=1).all()
    frozen = lanes.input_limit == 0
    np.testing.assert_array_equal(actual[0][frozen], tables[0][frozen])


def test_hot_rows_get_their_share_of_a_call_and_the_others_all_of_it():
    case = random_case(np.random.default_rng(6), MODELS["skip-gram"], 100, 5, 5, rows=12)
    hot = [HotRows(rows, lambda moves: moves / 4) for rows in (range(3), range(8, 12))]
    expected = case.run(np, train_windows, range(50))
    for table, start, (rows, _) in zip(expected, case.tables, hot, strict=False):
        table[rows] = start[rows] + (table[rows] - start[rows]) / 4
    actual = case.run(np, partial(train_windows, hot=hot), range(50))
    assert_same_step(actual, expected, case.tables)


@pytest.mark.parametrize("name", ["dm", "dbow"])
def test_inference_moves_the_inputs_alone(name):
    case = random_case(np.random.default_rng(7), MODELS[name], 100, 5, 5)
    case = case._replace(shape=case.shape._replace(moves_targets=False))
    actual, expected = (case.run(np, train, range(50)) for train in (train_windows, definition()))
    np.testing.assert_array_equal(actual[1], case.tables[1])
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-5)
    assert np.abs(actual[0] - case.tables[0]).max() > 0.01


def test_each_sentence_can_have_its_own_rate():
    case = random_case(np.random.default_rng(9), MODELS["dbow"], 112, 5, 5)
    shape, rates = case.shape._replace(moves_targets=False), np.array([0.3, 0, 0.1, 0.2, 0.05])
    actual, expected = ([table.copy() for table in case.tables] for _ in range(2))
    lanes = Lanes(1, 50, np.ones(len(case.tables[0]), np.float32))
    train_sentences(*actual, case.windows, case.wiring, shape, lanes.input_limit, rates)
    for sentence, rate in enumerate(rates.tolist()):
        steps = range(10 * sentence, 10 * sentence + 10)
        definition()(*expected, case.windows, case.wiring, shape, lanes, steps, Rate(rate, 0))
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-5)
    assert np.abs(actual[0] - case.tables[0]).max() > 0.01


def test_each_sentence_gets_the_losses_of_its_own_windows():
    case = random_case(np.random.default_rng(8), MODELS["skip-gram hs"], 112, 5, 5, rows=12)
    expected = np.zeros(6)
    for i in range(50):
        bags, targets = bags_and_targets(case, i)
        expected[i // 10] += sum(bag_loss(*case.tables, bag, targets, True) for bag in bags)
    actual = sentence_losses(*case.tables, case.windows, case.wiring, case.shape, 6)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize("name", ["skip-gram", "cbow"])
def test_huge_scores_give_the_right_loss_and_nan_is_not_hidden(backend, xp, name):
    case = random_case(np.random.default_rng(3), MODELS[name], 100, 5, 5, 12, backend == "cupy")
    case = case._replace(tables=[30 * table for table in case.tables])
    expected = case.run(np, definition(), range(9, 10))[2]
    assert expected > 100
    assert case.run(xp, train_windows, range(9, 10))[2] == pytest.approx(expected, rel=1e-4)

    spoiled = xp.full((12, case.shape.width), np.nan, dtype=xp.float32)
    lanes = Lanes(1, 50, *[xp.ones(12, dtype=xp.float32)] * 2)
    step = Windows(*map(xp.asarray, case.windows)), PLAIN.on(xp), case.shape, lanes, range(1)
    assert np.isnan(train_windows(spoiled, spoiled.copy(), *step, Rate(0.1, 0)))


@pytest.mark.parametrize("skip_gram", [True, False])
def test_the_kernel_takes_the_step_that_the_books_layers_do(backend, xp, skip_gram):
    """All negatives are word 5, since it alone has a count."""
    contexts, centre, alpha = np.array([0, 1, 3, 1]), 2, 0.002
    tables, host = random_tables(np.random.default_rng(5), 6, 100), get_namespace("numpy")
    embedding = nn.Embedding(host, 6, 100)
    criterion = nn.NegativeSamplingLoss(host, np.eye(6)[5], 100, negative=3)
    weights = embedding.weight, *criterion.named_params().values()
    for weight, table in zip(weights, tables, strict=True):
        weight.data[...] = table
    rows, lookup = embedding.forward(contexts)
    inputs = rows if skip_gram else rows.mean(axis=0, keepdims=True)
    loss, cache = criterion.forward(inputs, [centre] * len(inputs))
    # word2vec sums over a window, and gives each of CBOW's contexts the gradient of their mean.
    dinputs = criterion.backward(float(len(inputs)), cache)
    embedding.backward(np.broadcast_to(dinputs, rows.shape).copy(), lookup)
    expected = *(weight.data - alpha * weight.grad for weight in weights), float(loss) * len(inputs)

    fields = [0, 1, centre, 3, 1], [0] * 5, [5] * 5, [0] * 5, [[5, 5, 5]], [0] * 5
    shape = shape_of_step(backend == "cupy", skip_gram, True, 100, 2, 3)
    arguments = tables, Windows(*map(np.int32, fields)), shape, range(2, 3)
    actual = run_step(xp, train_windows, *arguments, rate=Rate(alpha, 0))
    assert_same_step(actual, expected, tables, share_of_move=0.02)
