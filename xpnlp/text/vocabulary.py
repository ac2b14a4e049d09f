"""Choosing which of a corpus's words get a vector, and how often each is sampled."""

from collections.abc import Callable, Mapping
from itertools import repeat
from typing import TypeAlias

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.kernels.windows import SENTENCE_END
from xpnlp.text.corpus import Corpus, Key

# What a trim rule returns for (word, count, min_count). The numbers are gensim's.
RULE_DEFAULT, RULE_DISCARD, RULE_KEEP = 0, 1, 2
TrimRule: TypeAlias = Callable[[Key, int, int], int | None]

UNKNOWN = -1


def count_floor(counts: HostArray, min_count: int, max_words: int | None) -> int:
    """The lowest count, from min_count up, that at most `max_words` words reach."""
    if max_words is None or max_words >= len(counts):
        return min_count
    first_left_out = -np.partition(-counts, max_words)[max_words]
    return max(min_count, int(first_left_out) + 1)


def choose_ids(corpus: Corpus, floor: int, rule: TrimRule | None) -> HostArray:
    """The ids of the words that stay, in order of first appearance."""
    chosen = corpus.counts >= floor
    if rule is not None:
        for id_ in range(SENTENCE_END + 1, len(corpus.keys)):
            verdict = rule(corpus.keys[id_], int(corpus.counts[id_]), floor)
            if verdict in (RULE_DISCARD, RULE_KEEP):
                chosen[id_] = verdict == RULE_KEEP
    chosen[SENTENCE_END] = False
    return np.flatnonzero(chosen)


def rows_of(corpus: Corpus, key_to_index: Mapping[Key, int]) -> HostArray:
    """The vocabulary row of each of the corpus's ids, or UNKNOWN."""
    rows = np.fromiter(map(key_to_index.get, corpus.keys, repeat(UNKNOWN)), dtype=np.int32)
    rows[SENTENCE_END] = UNKNOWN
    return rows


def keep_probabilities(counts: HostArray, sample: float, total: int) -> HostArray:
    """Each word's chance to survive subsampling. As in gensim, a `sample` from 1 up is a count."""
    if not sample:
        return np.ones(len(counts))
    threshold = sample * total if sample < 1 else int(sample * (3 + 5**0.5) / 2)
    ratio = counts / threshold
    return np.minimum(1, (np.sqrt(ratio) + 1) / ratio)


def noise_probabilities(counts: HostArray, exponent: float) -> HostArray:
    """Each word's chance to be drawn as a negative: its count to the power `exponent`."""
    logs = exponent * np.log(counts)
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()
