import numpy as np
import pytest

from tests.helpers import assert_close, floats
from xpnlp import nn, optim
from xpnlp.backend import to_host


def textbook(name, w, gradients, is_matrix):
    m = v = 0
    for t, g in enumerate(gradients, 1):
        if name in ("sgd", "momentum"):
            m = (0.9 if name == "momentum" else 0) * m + g
            w = w - 0.1 * m
        elif name == "adagrad":
            v = v + g * g
            w = w - 0.1 * g / (np.sqrt(v) + 1e-7)
        else:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            step = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
            w = w - 0.1 * (step + 0.5 * w * (name == "adamw" and is_matrix))
    return w


OPTIMIZERS = {
    "sgd": optim.SGD,
    "momentum": lambda *a, **k: optim.SGD(*a, momentum=0.9, **k),
    "adagrad": optim.AdaGrad,
    "adam": optim.Adam,
    "adamw": lambda *a, **k: optim.AdamW(*a, weight_decay=0.5, **k),
}


@pytest.mark.parametrize("clip", [None, 2.0])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_steps_follow_the_formula_and_clear_the_gradient(xp, name, clip):
    layer = nn.Affine(xp, 4, 5, 0)
    layer.bias.data += 1
    optimizer = OPTIMIZERS[name](layer.parameters(), 0.2, clip=clip)
    weight = to_host(layer.weight.data).copy()
    gradients = floats(6, 5, 5) * np.float32([[[1]], [[0.01]]] * 3)
    for gradient in gradients:
        layer.weight.grad += xp.asarray(gradient[:4])
        layer.bias.grad += xp.asarray(gradient[4])
        optimizer.step(lr_scale=0.5)
    if clip:
        gradients *= np.minimum(clip / np.linalg.norm(gradients, axis=(1, 2), keepdims=True), 1)
    assert_close(xp, layer.weight.data, textbook(name, weight, gradients[:, :4], True), 1e-4)
    assert_close(xp, layer.bias.data, textbook(name, 1, gradients[:, 4], False), 1e-4)
    assert not to_host(layer.parameters().grad).any()


def test_schedules():
    assert [optim.Schedule(warmup=4)(step, 0) for step in (1, 4, 9)] == [0.25, 1, 1]
    assert [optim.Cosine(floor=0.2)(1, x) for x in (0, 0.5, 1)] == pytest.approx([1, 0.6, 0.2])
    assert [optim.InverseRoot(warmup=4)(step, 0) for step in (2, 4, 16)] == [0.5, 1, 0.5]
    assert optim.Plateau()(1, 0, [3, 2, 2.5, 1, 1]) == 1 / 16
    assert optim.Plateau(patience=1)(1, 0, [3, 2, 2.5, 1, 1, 1]) == 1 / 4


@pytest.mark.parametrize(("decay", "expected"), [(1, 3), (0.5, 3.75)])
def test_an_average_is_applied_only_inside_its_block(xp, decay, expected):
    layer = nn.Affine(xp, 2, 2)
    average = optim.Average(layer.parameters(), decay)
    for value in (1, 2, 6):
        layer.bias.data[...] = value
        average.update()
    with average.applied():
        assert float(layer.bias.data[0]) == pytest.approx(expected)
    assert float(layer.bias.data[0]) == 6
