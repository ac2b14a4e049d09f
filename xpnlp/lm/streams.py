"""A stream of ids as batches that carry on from one another."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.nn import IGNORE
from xpnlp.train.batches import Batch, OnDemand


def as_columns(texts: Sequence[Sequence[int]], width: int, fill: int) -> HostArray:
    """Return (longest, width): the ids of each text in a column, and `fill` in all other places."""
    columns = np.full((max(map(len, texts)), width), fill, dtype=np.int32)
    for place, ids in enumerate(texts):
        columns[: len(ids), place] = ids
    return columns


def training_batches(ids: HostArray, width: int, steps: int, shift: int) -> Sequence[Batch]:
    """Return an epoch's batches of (steps, width), which start `shift` ids into the text.

    As in the book, each column reads on from its own place, and wraps around at the end.
    """
    width = max(min(width, len(ids) // steps), 1)
    steps = min(steps, len(ids))
    places = shift + np.arange(steps + 1)[:, None] + np.arange(width) * (len(ids) // width)

    def make(number: int) -> Batch:
        window = ids[(places + number * steps) % len(ids)]
        return Batch((window[:-1], window[1:]), steps * width)

    return OnDemand(len(ids) // (steps * width), make)


def split_columns(batch: Batch, rank: int, ranks: int) -> Batch:
    """Return a rank's columns. They are the same in each batch, so its state carries on."""
    ids, targets = (x[:, rank::ranks] for x in batch.inputs)
    return Batch((ids, targets), int(np.count_nonzero(targets != IGNORE)))


def scoring_batches(ids: HostArray, end: int, width: int, steps: int, lead: int) -> Sequence[Batch]:
    """Return batches in which every id is a target exactly once, the first after an `end`.

    Each column but the first starts by reading, unscored, the `lead` ids before its own.
    """
    lead = lead if width > 1 else 0
    length = lead + ceil((len(ids) - lead) / width)
    starts = np.arange(width) * (length - lead)

    def make(number: int) -> Batch:
        offsets = np.arange(number * steps, min((number + 1) * steps, length))[:, None]
        places = starts + offsets
        counts = (places < len(ids)) & ((offsets >= lead) | (starts == 0))
        inputs = np.where(places > 0, ids.take(places - 1, mode="clip"), end)
        targets = np.where(counts, ids.take(places, mode="clip"), IGNORE)
        return Batch((inputs, targets), int(counts.sum()))

    return OnDemand(ceil(length / steps), make)
