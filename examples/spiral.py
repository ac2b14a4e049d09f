"""Chapter 1: two layers learn three spirals.    python spiral.py [PICTURE]"""

import sys

import numpy as np
from matplotlib.figure import Figure

import xpnlp
from xpnlp import nn, optim
from xpnlp.backend import to_host
from xpnlp.train import Trainer, WithLoss, minibatches

xp, rng = xpnlp.get_namespace(), np.random.default_rng(0)
labels = np.arange(3).repeat(100)
radius = np.tile(np.arange(100) / 100, 3)
angle = 4 * (labels + radius) + 0.2 * rng.standard_normal(300)
points = radius[:, None] * np.stack([np.sin(angle), np.cos(angle)], axis=1)

network = nn.Sequential(xp, nn.Affine(xp, 2, 10, rng), nn.Sigmoid(xp), nn.Affine(xp, 10, 3, rng))
model = WithLoss(network, nn.SoftmaxWithLoss(xp))
trainer = Trainer(model, optim.SGD(model.parameters(), lr=1.0), epochs=300)
trainer.fit(minibatches(points, labels, size=30))


def predict(points):
    return to_host(network(xp.asarray(points.astype(np.float32)))).argmax(axis=-1)


print(f"accuracy {np.mean(predict(points) == labels):.1%}")

grid = np.stack(np.meshgrid(*[np.linspace(-1.1, 1.1, 300)] * 2), axis=-1)
figure = Figure(figsize=(5, 5))
axes = figure.subplots()
axes.contourf(grid[..., 0], grid[..., 1], predict(grid), alpha=0.25)
axes.scatter(*points.T, c=labels, s=15)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "spiral.png")
