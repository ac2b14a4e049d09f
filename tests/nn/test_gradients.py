"""Every layer's backward against numerical gradients, and its kernels against float64."""

import numpy as np
import pytest

from tests.helpers import floats
from xpnlp import nn, testing
from xpnlp.backend import to_host
from xpnlp.testing import gradcheck

IDS = np.array([[0, 3, 3], [4, 1, 0]])
TARGETS = np.array([[0, nn.IGNORE, 3], [4, 1, nn.IGNORE]])
MASK = np.array([[1, 1], [1, 0], [0, 1]])
X, XS, ROWS = floats(2, 4), floats(3, 2, 4), floats(5, 4, seed=3)
H = floats(2, 3, seed=1)


def own(xp, causal=False):
    return nn.Layout(nn.end_to_end(xp, [3, 2]), nn.end_to_end(xp, [3, 2]), causal)


def cross(xp):
    return nn.Layout(nn.end_to_end(xp, [3, 2]), nn.time_major(xp, [3, 2]))


def tied(xp):
    embedding = nn.Embedding(xp, 5, 4, 0, scale=1)
    return nn.Sequential(xp, embedding, nn.Affine(xp, 4, 5, weight=embedding.weight.T))


def stack(xp):
    layers = [nn.GRU(xp, 4, 3, 0), nn.LSTM(xp, 3, 3, 1, weight_drop=0.3), nn.RNN(xp, 3, 3, 2)]
    return nn.Stack(xp, layers, nn.VariationalDropout(xp, 0.3), residual=True)


def blocks(xp, norm_first, **options):
    return nn.Blocks(xp, 2, nn.Shape(4, 6, 2, 0.2, norm_first), 0, **options)


# A layer, its inputs, and the options of its forward.
CASES = {
    "Repeat": lambda xp: (nn.Repeat(xp, 3, axis=1), [X], {}),
    "Sum": lambda xp: (nn.Sum(xp, axis=-2), [XS], {}),
    "SwapAxes": lambda xp: (nn.SwapAxes(xp), [XS], {}),
    "Multiply": lambda xp: (nn.Multiply(xp), [X, 1 - X], {}),
    "MatMul": lambda xp: (nn.MatMul(xp, 4, 3, 0), [X], {}),
    "Affine": lambda xp: (nn.Affine(xp, 4, 3, 0), [XS], {}),
    "Sigmoid": lambda xp: (nn.Sigmoid(xp), [XS], {}),
    "Tanh": lambda xp: (nn.Tanh(xp), [X], {}),
    "ReLU": lambda xp: (nn.ReLU(xp), [X], {}),
    "GELU": lambda xp: (nn.GELU(xp), [3 * X], {}),
    "Softmax": lambda xp: (nn.Softmax(xp), [XS], {}),
    "SoftmaxWithLoss": lambda xp: (nn.SoftmaxWithLoss(xp, 0.1), [floats(2, 3, 5), TARGETS], {}),
    "one-hot": lambda xp: (nn.SoftmaxWithLoss(xp, 0.1), [X], {"targets": np.eye(4)[[1, 3]]}),
    "SigmoidWithLoss": lambda xp: (nn.SigmoidWithLoss(xp), [H, IDS % 2], {}),
    "without a bias": lambda xp: (
        nn.AffineSoftmaxWithLoss(xp, nn.MatMul(xp, 4, 5, 0)),
        [XS, TARGETS.T],
        {},
    ),
    "AffineSoftmaxWithLoss": lambda xp: (
        nn.AffineSoftmaxWithLoss(xp, nn.Affine(xp, 4, 5, 0), 0.1),
        [XS, TARGETS.T],
        {},
    ),
    "Embedding": lambda xp: (nn.Embedding(xp, 5, 4, 0, word_dropout=0.4), [IDS], {}),
    "EmbeddingDot": lambda xp: (nn.EmbeddingDot(xp, 5, 4, 0), [X, IDS[:, 1]], {}),
    "NegativeSamplingLoss": lambda xp: (
        nn.NegativeSamplingLoss(xp, [5, 4, 3, 2, 1], 4, rng=0),
        [X, IDS[:, 0]],
        {},
    ),
    "Dropout": lambda xp: (nn.Dropout(xp, 0.5), [XS], {}),
    "VariationalDropout": lambda xp: (nn.VariationalDropout(xp, 0.5), [XS], {}),
    "Sequential": lambda xp: (tied(xp), [IDS], {}),
    "recurrent Sequential": lambda xp: (
        nn.Sequential(xp, nn.Sequential(xp, nn.LSTM(xp, 4, 4, 0)), stack(xp), nn.Tanh(xp)),
        [XS],
        {},
    ),
    "RNN": lambda xp: (nn.RNN(xp, 4, 3, 0), [XS, (H,)], {}),
    "ReluRNN": lambda xp: (nn.ReluRNN(xp, 4, 3, 0), [XS, (H,)], {}),
    "GRU": lambda xp: (nn.GRU(xp, 4, 3, 0), [XS, (H,)], {"mask": MASK}),
    "LSTM": lambda xp: (nn.LSTM(xp, 4, 3, 0), [XS, (H, -H)], {"mask": MASK}),
    "Stack": lambda xp: (stack(xp), [XS, ((H,), (H, -H), (H,))], {}),
    "Bidirectional": lambda xp: (
        nn.Bidirectional(nn.LSTM(xp, 4, 3, 0), nn.LSTM(xp, 4, 2, 1)),
        [XS],
        {"mask": MASK},
    ),
    **{
        kind.__name__: lambda xp, kind=kind: (
            kind(xp, 4, 0),
            [ROWS, floats(6, 4)],
            {"layout": cross(xp)},
        )
        for kind in (nn.Attention, nn.CosineAttention, nn.MLPAttention)
    },
    "LayerNorm": lambda xp: (nn.LayerNorm(xp, 4), [XS], {}),
    "PositionalEmbedding": lambda xp: (nn.PositionalEmbedding(xp, 5, 4, 0, 0.2), [IDS, IDS], {}),
    "LearnedPositionalEmbedding": lambda xp: (
        nn.LearnedPositionalEmbedding(xp, 5, 4, 3, 0, 0.2),
        [IDS, IDS % 3],
        {},
    ),
    "FeedForward": lambda xp: (nn.FeedForward(xp, 4, 6, 0), [ROWS], {}),
    "SelfAttention": lambda xp: (nn.SelfAttention(xp, 4, 2, 0), [ROWS, own(xp, True)], {}),
    "CrossAttention": lambda xp: (
        nn.CrossAttention(xp, 4, 2, 0),
        [ROWS, floats(6, 4), cross(xp)],
        {},
    ),
    "Residual": lambda xp: (nn.Residual(nn.Tanh(xp), 4, 0.3, False), [ROWS], {}),
    "Block": lambda xp: (nn.Block(xp, nn.Shape(4, 6, 2), 0), [ROWS, own(xp)], {}),
    "Blocks": lambda xp: (
        blocks(xp, True, cross=True),
        [ROWS, own(xp), floats(6, 4), cross(xp)],
        {},
    ),
    "post-norm": lambda xp: (blocks(xp, False), [ROWS, own(xp, True)], {}),
}


def test_no_public_layer_is_left_out():
    layers = {n for n in nn.__all__ if isinstance(getattr(nn, n), type)}
    layers = {n for n in layers if issubclass(getattr(nn, n), nn.Layer)}
    assert layers - CASES.keys() == {"Layer", "Recurrent"}


@pytest.mark.parametrize("name", CASES)
def test_gradcheck(xp, name):
    layer, inputs, options = CASES[name](xp)
    gradcheck(layer, *inputs, samples=4, **options)


@pytest.mark.parametrize("name", CASES)
def test_float32_kernels_agree_with_float64(xp, name):
    layer, inputs, options = CASES[name](xp)

    def results(dtype):
        arrays = testing._map(lambda x: xp.asarray(x.astype(dtype)), inputs)
        y, cache = layer.forward(*arrays, **layer.options(np.random.default_rng(1)), **options)
        dy = testing._map(lambda x: xp.asarray(floats(*x.shape, seed=5).astype(dtype)), y)
        gradients = layer.backward(dy, cache), [p.grad for p in layer.named_params().values()]
        return [to_host(x) for x in testing._floats((y, gradients))]

    with testing._in_float64(layer):
        expected = results(np.float64)
    for result, wanted in zip(results(np.float32), expected, strict=True):
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, wanted, rtol=1e-3, atol=1e-4)


class Faulty(nn.Affine):
    def backward(self, dy, x):
        dx = super().backward(dy, x)
        if self.fault == "overwrites":
            self.bias.grad[...] = dy.sum(axis=0)
        return {"scaled": 1.001 * dx, "nan": dx * np.nan, "missing": None}.get(self.fault, dx)


@pytest.mark.parametrize("fault", ["scaled", "nan", "missing", "overwrites"])
def test_gradcheck_catches_a_fault_and_restores_the_layer(xp, fault):
    layer = Faulty(xp, 4, 3, 0)
    layer.fault, weight = fault, layer.weight.data
    with pytest.raises(AssertionError, match="bias" if fault == "overwrites" else "input"):
        gradcheck(layer, X)
    assert layer.weight.data is weight and not to_host(layer.weight.grad).any()
