"""Chapter 2 of the book: plain PPMI and an SVD on the Penn Treebank, step by step.

python examples/ppmi_svd_ptb.py [ptb.train.txt]
"""

import sys

from xpnlp import KeyedVectors, LineSentence, count, datasets

path = sys.argv[1] if len(sys.argv) > 1 else datasets.ptb()

# The book reads the corpus as one run of words, with <eos> where a line ends.
text = [word for line in LineSentence(path) for word in [*line, "<eos>"]]
matrix, words, _ = count.cooccurrence([text], window=2, weighting="flat", sample=0, min_count=1)
scores = count.ppmi(matrix, smoothing=1)
u, _, _ = count.svd(scores, rank=min(100, len(words)))

vectors = KeyedVectors(u.shape[1])
vectors.add_vectors(words, u)
for word in ("you", "year", "car", "toyota"):
    print(
        word,
        *(f"{key} {cosine:.2f}" for key, cosine in vectors.most_similar(word, topn=5)),
        sep=" | ",
    )
