import numpy as np
import pytest

from tests.helpers import assert_close, floats
from xpnlp import get_namespace, nn, optim
from xpnlp.backend import to_host
from xpnlp.errors import InputError
from xpnlp.nn import output
from xpnlp.nn.cells import CELLS
from xpnlp.testing import gradcheck

HOST = get_namespace("numpy")


def test_parameters_are_views_of_one_buffer_and_a_tied_weight_counts_once(xp):
    embedding = nn.Embedding(xp, 5, 3, 0)
    affine = nn.Affine(xp, 3, 5, weight=embedding.weight.T)
    model, before = nn.Sequential(xp, embedding, affine), to_host(embedding.weight.data).copy()
    parameters = model.parameters()
    assert (parameters.count, model.parameters()) == (20, parameters)
    parameters.data += 1
    assert_close(xp, affine.weight.data, before.T + 1)
    assert list(parameters.by_name()) == ["layers.0.weight", "layers.1.bias"]
    with pytest.raises(InputError, match=r"layers.1.bias is missing, where the model has \(5,\)"):
        parameters.load({"layers.0.weight": before})


def test_an_optimizer_notices_that_its_weights_have_moved():
    inner = nn.Affine(HOST, 2, 2)
    optimizer = optim.SGD(inner.parameters())
    nn.Sequential(HOST, inner, nn.Affine(HOST, 2, 2)).parameters()
    with pytest.raises(InputError, match="moved"):
        optimizer.step()


def test_ids_and_one_hot_rows_give_one_loss_and_ignored_rows_none(xp):
    scores, ids = floats(4, 5), np.array([2, nn.IGNORE, 0, 4])
    layer, rows = nn.SoftmaxWithLoss(xp), np.eye(5)[ids] * (ids >= 0)[:, None]
    log_p = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
    for targets in (ids, xp.asarray(ids), rows):
        loss, gradient = layer.forward(xp.asarray(scores), targets)
        assert float(loss) == pytest.approx(-log_p[[0, 2, 3], [2, 0, 4]].mean(), 1e-5)
        assert not to_host(gradient)[1].any()
    assert float(layer(xp.asarray(scores), np.full(4, nn.IGNORE))) == 0


@pytest.mark.parametrize("ids", [[5], [-2], [0.5]])
def test_bad_ids_are_refused(xp, ids):
    with pytest.raises(InputError, match="ids"):
        nn.Embedding(xp, 5, 3)(ids)
    with pytest.raises(InputError, match="ids"):
        nn.SoftmaxWithLoss(xp)(xp.asarray(floats(1, 5)), ids)


def test_the_output_layer_in_parts_equals_its_two_layers(monkeypatch):
    monkeypatch.setattr(output, "_CPU_SCORES", 1)
    x, targets = floats(700, 6), np.random.default_rng(0).integers(-1, 9, 700)
    apart, joined = (
        nn.Affine(HOST, 6, 9, 0),
        nn.AffineSoftmaxWithLoss(HOST, nn.Affine(HOST, 6, 9, 0)),
    )
    assert len(joined._parts(x)) == 3
    loss, dscores = nn.SoftmaxWithLoss(HOST).forward(apart(x), targets)
    joined_loss, cache = joined.forward(x, targets)
    assert joined_loss == pytest.approx(loss, 1e-5)
    assert joined.losses(x, targets).sum() / (targets >= 0).sum() == pytest.approx(loss, 1e-5)
    assert_close(HOST, joined.backward(1.0, cache), apart.backward(dscores, x))
    assert_close(HOST, joined.parameters().grad, apart.parameters().grad)


def test_dropout_keeps_the_mean_and_the_variational_kind_keeps_its_mask(xp):
    ones, rng = xp.ones((5, 8, 100), dtype=xp.float32), np.random.default_rng(0)
    plain, variational = (
        to_host(kind(xp, 0.25)(ones, rng)) for kind in (nn.Dropout, nn.VariationalDropout)
    )
    for y in (plain, variational):
        assert abs((y == 0).mean() - 0.25) < 0.05 and y.max() == pytest.approx(4 / 3)
    assert (variational == variational[0]).all() and (plain != plain[0]).any()
    assert nn.Dropout(xp, 0.25)(ones) is ones


def test_negatives_follow_the_counts_and_skip_the_target():
    layer = nn.NegativeSamplingLoss(HOST, [10_000, 16, 1, 0], 2, negative=4000, rng=0)
    loss, cache = layer.forward(0 * floats(1, 2), [0], np.random.default_rng(0))
    drawn = np.bincount(cache[0][2][0][0, 1:], minlength=4)
    assert (drawn[3], drawn[1] > drawn[2], drawn[0] > 3900) == (0, True, True)
    assert loss == pytest.approx(np.log(2) * (1 + drawn[1:].sum()), 1e-5)


@pytest.mark.parametrize("cell", CELLS)
def test_carried_state_steps_and_masks_agree_with_one_pass(xp, cell):
    stack = nn.Stack(xp, [CELLS[cell](xp, 4, 4, seed) for seed in range(3)], residual=True)
    xs = xp.asarray(floats(6, 2, 4))
    hs, last = stack(xs)
    assert_close(xp, stack(xs[2:], stack(xs[:2])[1])[0], to_host(hs)[2:])
    state = None
    for t in range(6):
        h, state = stack.step(xs[t], state)
        assert_close(xp, h, to_host(hs)[t])
    _, masked = stack(xs, mask=np.arange(6)[:, None] < [6, 3])
    assert_close(xp, masked[-1][0][0], to_host(last[-1][0])[0])
    assert_close(xp, masked[-1][0][1], to_host(stack(xs[:3])[1][-1][0])[1])


def test_a_residual_passes_its_generator_to_the_inner_layer():
    host = get_namespace("numpy")
    layer, x = nn.Residual(nn.Dropout(host, 0.5), 8, 0, True), floats(4, 8)
    assert (layer(x, rng=np.random.default_rng(0)) == x).any() and (layer(x) != x).all()


@pytest.mark.parametrize("cell", CELLS)
def test_skipping_the_masked_end_of_a_batch_keeps_the_gradients(xp, cell):
    mask = np.arange(5)[:, None] < np.array([5, 2, 1, 1])
    layer = CELLS[cell](xp, 3, 4, 0)
    gradcheck(layer, floats(5, 4, 3), tuple(floats(layer.states, 4, 4)), mask=mask)
