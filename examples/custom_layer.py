"""A layer of your own: check its backward, and train with it."""

import numpy as np

import xpnlp
from xpnlp import nn, ops, optim
from xpnlp.testing import gradcheck
from xpnlp.train import Trainer, WithLoss, minibatches


@ops.fused  # One kernel, on a CPU or a GPU. It also works without this line.
def swish_backward(dy, x, beta):
    gate = ops.sigmoid(beta * x)
    slope = dy * x * gate * (1 - gate)
    return dy * gate + slope * beta, slope * x


class Swish(nn.Layer):
    """y = x sigmoid(beta x), with a learned beta for each column."""

    def __init__(self, xp, size):
        super().__init__(xp)
        self.beta = self.param(np.ones(size))

    def forward(self, x):
        return x * ops.sigmoid(self.beta.data * x), x

    def backward(self, dy, x):
        dx, dbeta = swish_backward(dy, x, self.beta.data)
        self.beta.grad += ops.sum_rows(dbeta)
        return dx


xp, rng = xpnlp.get_namespace(), np.random.default_rng(0)
gradcheck(Swish(xp, 4), rng.standard_normal((3, 4)))

points = rng.standard_normal((400, 2))
signs_differ = (points[:, 0] * points[:, 1] < 0).astype(int)
network = nn.Sequential(xp, nn.Affine(xp, 2, 16, rng), Swish(xp, 16), nn.Affine(xp, 16, 2, rng))
model = WithLoss(network, nn.SoftmaxWithLoss(xp))
trainer = Trainer(model, optim.Adam(model.parameters(), lr=0.03), epochs=20)
history = trainer.fit(minibatches(points, signs_differ, size=40))
print(f"loss {history[0]['loss']:.2f} to {history[-1]['loss']:.2f}")
