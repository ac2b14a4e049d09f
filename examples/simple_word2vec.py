"""Chapter 3: CBOW and skip-gram from one-hot vectors and a full softmax."""

import numpy as np

import xpnlp
from xpnlp import nn, optim
from xpnlp.backend import to_host
from xpnlp.train import Trainer, WithLoss, minibatches

xp, rng = xpnlp.get_namespace(), np.random.default_rng(0)
text = ["the", "cat", "sat", "and", "the", "dog", "sat", "down"]
words, ids = np.unique(text, return_inverse=True)
one_hot = np.eye(len(words))[ids]
centres, contexts = one_hot[1:-1], np.stack([one_hot[:-2], one_hot[2:]], axis=1)


def train(name, middle, inputs, targets):
    w_in, w_out = nn.MatMul(xp, len(words), 5, rng), nn.MatMul(xp, 5, len(words), rng)
    model = WithLoss(nn.Sequential(xp, w_in, middle, w_out), nn.SoftmaxWithLoss(xp))
    trainer = Trainer(model, optim.Adam(model.parameters(), lr=0.02), epochs=200)
    history = trainer.fit(minibatches(inputs, targets, size=3))
    print(f"{name}: loss {history[0]['loss']:.2f} to {history[-1]['loss']:.2f}")
    for word, vector in zip(words, to_host(w_in.weight.data), strict=True):
        print(f"  {word:5}{vector.round(2)}")


# CBOW averages two contexts to predict the centre. Skip-gram is its mirror image.
train("CBOW", nn.Sum(xp, axis=1), contexts / 2, centres)
train("skip-gram", nn.Repeat(xp, 2, axis=1), centres, contexts)
