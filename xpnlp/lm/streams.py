"""A text as one stream of ids, and that stream as batches that carry on from one another."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.errors import InputError
from xpnlp.nn import IGNORE
from xpnlp.runtime.progress import Watcher, unwatched
from xpnlp.text.lexicon import END, Lexicon
from xpnlp.text.running import Text, tidy_parts
from xpnlp.text.spill import SpilledIds
from xpnlp.text.tables import Column
from xpnlp.train.batches import Batch, OnDemand

_BLOCK = 1 << 18


def encode_stream(lexicon: Lexicon, parts: Iterable[str], watch: Watcher) -> HostArray:
    """Return the ids of tidy parts, with END after each line."""

    def blocks() -> Iterator[HostArray]:
        ids: list[int] = []
        for part in parts:
            ids += lexicon.encode(part.rstrip("\n"))
            if part.endswith("\n"):
                ids.append(END)
            if len(ids) >= _BLOCK:
                yield np.array(ids, dtype=np.int32)
                ids = []
        yield np.array(ids, dtype=np.int32)

    return SpilledIds(blocks(), watch).mapped()


def read_ids(lexicon: Lexicon, text: Text, encoding: str, column: Column | None) -> HostArray:
    """Return the ids of a text to score."""
    ids = encode_stream(lexicon, tidy_parts(text, encoding, column), unwatched)
    if not len(ids):
        raise InputError("the text to score is empty")
    return ids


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


def scoring_batches(ids: HostArray, width: int, steps: int, lead: int) -> Sequence[Batch]:
    """Return batches in which every id is a target exactly once, the first after an END.

    Each column but the first starts by reading, unscored, the `lead` ids before its own.
    """
    lead = lead if width > 1 else 0
    length = lead + ceil((len(ids) - lead) / width)
    starts = np.arange(width) * (length - lead)

    def make(number: int) -> Batch:
        offsets = np.arange(number * steps, min((number + 1) * steps, length))[:, None]
        places = starts + offsets
        counts = (places < len(ids)) & ((offsets >= lead) | (starts == 0))
        inputs = np.where(places > 0, ids.take(places - 1, mode="clip"), END)
        targets = np.where(counts, ids.take(places, mode="clip"), IGNORE)
        return Batch((inputs, targets), int(counts.sum()))

    return OnDemand(ceil(length / steps), make)
