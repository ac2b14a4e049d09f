"""Sentences of ids, end to end in one array, and the batches that pairs of them make."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.nn.layer import Rng
from xpnlp.text.lexicon import END
from xpnlp.train.batches import Batch, OnDemand

_POOL_BATCHES = 4  # Batches that are sorted by length together, where padding is free.


class RaggedIds(NamedTuple):
    """Sentences of ids, end to end. Each ends with END."""

    ids: HostArray
    lengths: HostArray

    @classmethod
    def of(cls, sentences: Iterable[Sequence[int]]) -> Self:
        """Join lists of ids that lack their ENDs."""
        ids = np.fromiter(chain.from_iterable(chain(s, [-1]) for s in sentences), dtype=np.int32)
        ends = np.flatnonzero(ids < 0)
        ids[ends] = END
        return cls(ids, np.diff(ends, prepend=-1))

    @property
    def starts(self) -> HostArray:
        """Where each sentence starts in `ids`."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def positions(self) -> HostArray:
        """Each id's place in its sentence."""
        return np.arange(len(self.ids)) - np.repeat(self.starts, self.lengths)

    def take(self, numbers: HostArray, starts: HostArray | None = None) -> "RaggedIds":
        """Return the sentences with these numbers. Passing `starts` saves finding them again."""
        lengths = self.lengths[numbers]
        starts = self.starts if starts is None else starts
        shifts = np.repeat(starts[numbers] - (np.cumsum(lengths) - lengths), lengths)
        return RaggedIds(self.ids[np.arange(len(shifts)) + shifts], lengths)

    def as_lists(self) -> list[list[int]]:
        """Return each sentence's ids, without its END."""
        return [ids[:-1].tolist() for ids in np.split(self.ids, self.starts[1:])]

    def shifted(self) -> "RaggedIds":
        """Return a decoder's input: each sentence with its END moved to the front."""
        return RaggedIds(np.roll(self.ids, 1), self.lengths)

    def flipped(self) -> "RaggedIds":
        """Return each sentence backwards, with its END still last."""
        lengths, positions = np.repeat(self.lengths, self.lengths), self.positions
        moves = np.where(positions < lengths - 1, lengths - 2 - 2 * positions, 0)
        return RaggedIds(self.ids[np.arange(len(self.ids)) + moves], self.lengths)

    def padded(self, fill: int) -> HostArray:
        """Return the ids as (time, batch), with `fill` after each sentence's end."""
        table = np.full((self.lengths.max(), len(self.lengths)), fill, dtype=np.int32)
        table.T[np.arange(len(table)) < self.lengths[:, None]] = self.ids
        return table


def cut_by_tokens(order: HostArray, lengths: HostArray, tokens: int) -> list[HostArray]:
    """Return runs of `order` of about equal size, none of which is much over `tokens`."""
    totals = np.cumsum(lengths[order])
    count = ceil(totals[-1] / tokens)
    cuts = np.unique(np.searchsorted(totals, totals[-1] * np.arange(count + 1) / count, "right"))
    return [order[start:stop] for start, stop in pairwise(cuts)]


def _split_for_padding(cells: int, group: HostArray, lengths: HostArray) -> Iterator[HostArray]:
    """Splits a sorted group, so that one very long pair does not pad many short ones."""
    while len(group):
        count = max(cells // int(lengths[group[-1]]), 1)
        yield group[-count:]
        group = group[:-count]


def like_lengths(lengths: HostArray, tokens: int) -> Iterator[HostArray]:
    """Yield the numbers of sentences of like length, in groups of about so many tokens."""
    for group in cut_by_tokens(np.argsort(lengths, kind="stable"), lengths, tokens):
        yield from _split_for_padding(2 * tokens, group, lengths)


def split_pairs(batch: Batch, rank: int, ranks: int) -> Batch:
    """Return a rank's pairs: every so many, so that each rank gets a like mix of lengths."""
    own = np.arange(rank, len(batch.inputs[0].lengths), ranks)
    sources, targets = (side.take(own) for side in batch.inputs)
    return Batch((sources, targets), len(targets.ids))


def pair_batches(
    sources: RaggedIds,
    targets: RaggedIds,
    rng: Rng,
    tokens: int,
    size: int | None = None,
    pads: bool = True,
) -> Sequence[Batch]:
    """Shuffled batches of `size` pairs, with the longest sources first, or else of about `tokens`
    tokens on the longer side.

    Those are of like length. A model that `pads` gets them as alike as can be; another learns
    better from batches that are more of a mixture.
    """
    order = rng.permutation(len(sources.lengths))
    if size:
        groups = [order[start : start + size] for start in range(0, len(order), size)]
        groups = [group[np.argsort(-sources.lengths[group], kind="stable")] for group in groups]
    else:
        lengths = np.maximum(sources.lengths, targets.lengths)
        pools = [order] if pads else cut_by_tokens(order, lengths, tokens * _POOL_BATCHES)
        order = np.concatenate([pool[np.argsort(lengths[pool], kind="stable")] for pool in pools])
        groups = cut_by_tokens(order, lengths, tokens)
        if pads:
            groups = [
                part for group in groups for part in _split_for_padding(2 * tokens, group, lengths)
            ]
        groups = [groups[number] for number in rng.permutation(len(groups))]
    source_starts, target_starts = sources.starts, targets.starts

    def make(number: int) -> Batch:
        source = sources.take(groups[number], source_starts)
        target = targets.take(groups[number], target_starts)
        return Batch((source, target), len(target.ids))

    return OnDemand(len(groups), make)
