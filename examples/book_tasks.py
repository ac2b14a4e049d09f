"""The book's two toy tasks as pairs. Its files have a padded question, `_` and an answer a line."""

import numpy as np
from xopen import xopen


def read_task(path):
    """Pairs to train on, and a tenth to test on."""
    with xopen(path, encoding="utf-8") as file:
        pairs = [tuple(map(str.strip, line.split("_"))) for line in file]
    pairs = [pairs[number] for number in np.random.default_rng(0).permutation(len(pairs))]
    cut = len(pairs) - len(pairs) // 10
    return pairs[:cut], pairs[cut:]
