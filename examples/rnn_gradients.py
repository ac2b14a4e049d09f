"""Chapter 6: how much of a gradient at the last step reaches the state 40 steps earlier."""

import numpy as np

import xpnlp
from xpnlp import nn, optim

STEPS, SIZE = 40, 50
xp = xpnlp.get_namespace()
xs = xp.asarray(np.random.default_rng(0).normal(0, 0.1, (STEPS, 8, SIZE)).astype(np.float32))


def norm(array):
    return float(xp.sqrt(xp.sum(array * array)))


def report(name, layer, weight_scale, clip=None):
    layer.hidden_weight.data *= weight_scale
    parameters = layer.parameters()
    (hs, _), cache = layer.forward(xs)
    dhs = xp.zeros_like(hs)
    dhs[-1] = 1
    _, dstart = layer.backward((dhs, None), cache)
    if clip:
        optim.clip_grad_norm(parameters, clip)
    reached, total = sum(map(norm, dstart)) / norm(dhs), norm(parameters.grad)
    print(f"{name:22}reaches the start: {reached:8.1e}   weights' gradient: {total:8.1e}")


report("RNN, small weights", nn.RNN(xp, SIZE, SIZE, rng=1), 0.5)
report("RNN, large weights", nn.RNN(xp, SIZE, SIZE, rng=1), 4)
report("the same, clipped", nn.RNN(xp, SIZE, SIZE, rng=1), 4, clip=5)
lstm = nn.LSTM(xp, SIZE, SIZE, rng=1)
lstm.bias.data[:SIZE] = 4  # An open forget gate lets the cell carry the gradient back.
report("LSTM, small weights", lstm, 0.5)
