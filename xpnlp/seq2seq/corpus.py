"""From parallel text to a lexicon, and to the ids to train and to validate on."""

import warnings
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.errors import InputError
from xpnlp.seq2seq.pairs import SentencePair, whole_pairs
from xpnlp.seq2seq.ragged import RaggedIds
from xpnlp.text.lexicon import Lexicon, check_segmented, learn_lexicon
from xpnlp.text.running import Spool

MAX_TOKENS = 1024
_VALID_SHARE, _MAX_VALID = 0.05, 1000
_SOURCES, _TARGETS = 0, 1  # The even and the odd lines of a spool.


class Parallel(NamedTuple):
    """The ids of sentence pairs."""

    sources: RaggedIds
    targets: RaggedIds

    def where(self, chosen: HostArray) -> "Parallel":
        """The pairs for which `chosen` is true."""
        return Parallel(*(side.take(np.flatnonzero(chosen)) for side in self))


def prepare(
    pairs: Iterable[SentencePair],
    valid: Iterable[SentencePair] | None,
    tokenizer: str | Lexicon,
    max_vocab: int | None,
) -> tuple[Lexicon, Parallel, Parallel]:
    """The lexicon, the pairs to train on, and those to validate on: `valid`, or some held out."""
    with Spool(_as_lines(pairs, "training")) as spool:
        if isinstance(tokenizer, Lexicon):
            lexicon = tokenizer
        else:
            for side in (_SOURCES, _TARGETS):
                check_segmented(islice(spool, side, None, 2), tokenizer)
            lexicon = learn_lexicon(spool, spool.characters, tokenizer, max_vocab)
        training, fits = _encode(lexicon, spool, "training")
        if valid is None:
            sources = islice(spool, _SOURCES, None, 2)
            keys = np.fromiter((source_key(source.rstrip()) for source in sources), np.int64)
            held_out = choose_held_out(keys[fits])
            return lexicon, training.where(~held_out), training.where(held_out)
    validation, _ = _encode(lexicon, list(_as_lines(valid, "validation")), "validation")
    return lexicon, training, validation


def source_key(source: str) -> int:
    """A hash of a sentence that ignores case, spaces and closing punctuation."""
    return zlib.crc32(source.casefold().replace(" ", "").rstrip(".!?。！？").encode())


def choose_held_out(keys: HostArray) -> HostArray:
    """Marks about 5% of the pairs, and at most about 1,000. No source is on both sides."""
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) < 2:
        raise InputError("training needs two or more different source sentences")
    wanted = min(len(keys) * _VALID_SHARE, _MAX_VALID)
    count = int(np.searchsorted(np.cumsum(counts), wanted, side="right"))
    return keys < distinct[min(max(count, 1), len(distinct) - 1)]


def _as_lines(pairs: Iterable[SentencePair], purpose: str) -> Iterator[str]:
    """Sources and targets in turn."""
    return (side + "\n" for pair in whole_pairs(pairs, purpose) for side in pair)


def _encode(lexicon: Lexicon, lines: Iterable[str], purpose: str) -> tuple[Parallel, HostArray]:
    """The pairs that are not too long, and which those are."""
    both = RaggedIds.of(lexicon.encode(line.rstrip()) for line in lines)
    fits = both.lengths.reshape(-1, 2).max(axis=1) <= MAX_TOKENS + 1
    too_long = f"{purpose} pairs with a side of over {MAX_TOKENS:,} tokens"
    if not fits.any():
        raise InputError(f"there are only {too_long}; put one sentence on each line")
    if not fits.all():
        warnings.warn(f"left out {np.count_nonzero(~fits):,} {too_long}", stacklevel=1)
    firsts = 2 * np.flatnonzero(fits)
    return Parallel(both.take(firsts), both.take(firsts + 1)), fits
