"""What training derives from the counts of a whole vocabulary."""

from functools import cached_property

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.errors import InputError
from xpnlp.ops.sampling import noise_probabilities
from xpnlp.text.vocabulary import NO_ROW


class Unigrams:
    """A model keeps this between calls, so that a few sentences cost only a few rows' work."""

    def __init__(self, counts: HostArray, exponent: float) -> None:
        if counts.min() < 1:
            raise InputError("wv.counts must hold a count of 1 or more for each word")
        self.counts, self.exponent, self.total = counts, exponent, int(counts.sum())
        self.noise = noise_probabilities(counts, exponent)
        self.likeliest_noise = float(self.noise.max())

    @cached_property
    def _cumulative(self) -> HostArray:
        return np.cumsum(self.noise)[:-1]

    def within_reach(
        self, rows: HostArray, draws: int, generator: np.random.Generator
    ) -> tuple[HostArray, HostArray, HostArray]:
        """A few sentences can touch only a few rows of a large model, so only those need copying.

        Returns the corpus's rows and a pool of negatives, and `rows` and `noise` in terms of those.
        """
        pool = np.searchsorted(self._cumulative, np.sort(generator.random(draws)))
        active = np.sort(np.concatenate([rows[rows != NO_ROW], pool]))
        active = active[np.diff(active, prepend=NO_ROW) > 0]
        places = np.where(rows == NO_ROW, NO_ROW, np.searchsorted(active, rows)).astype(np.int32)
        noise = np.bincount(np.searchsorted(active, pool), minlength=len(active)) / draws
        return active, places, noise
