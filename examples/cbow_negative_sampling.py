"""Chapter 4: CBOW from Embedding and negative sampling.    python cbow_negative_sampling.py [TEXT]

`xpnlp.Word2Vec` fuses these layers into one kernel.
"""

import sys
from pathlib import Path

import numpy as np

import xpnlp
from xpnlp import nn, optim
from xpnlp.backend import to_host
from xpnlp.train import Trainer, WithLoss, minibatches

WINDOW, SIZE = 5, 100
xp, rng = xpnlp.get_namespace(), np.random.default_rng(0)
path = Path(sys.argv[1]) if len(sys.argv) > 1 else xpnlp.datasets.ptb()
text = path.read_text(encoding="utf-8").split()
words, ids, counts = np.unique(text, return_inverse=True, return_counts=True)
windows = np.lib.stride_tricks.sliding_window_view(ids, 2 * WINDOW + 1)
contexts, centres = np.delete(windows, WINDOW, axis=1), windows[:, WINDOW]

embedding = nn.Embedding(xp, len(words), SIZE, rng)
network = nn.Sequential(xp, embedding, nn.Sum(xp, axis=1))
model = WithLoss(network, nn.NegativeSamplingLoss(xp, counts, SIZE, negative=5, rng=rng))
trainer = Trainer(model, optim.Adam(model.parameters(), lr=0.002), epochs=10)
trainer.fit(minibatches(contexts, centres, size=500))

wv = xpnlp.KeyedVectors(SIZE)
wv.add_vectors(words.tolist(), to_host(embedding.weight.data))
for word in ["you", "year", "car", "toyota"]:
    if word in wv:
        print(word, *(near for near, _ in wv.most_similar(word, topn=4)))
