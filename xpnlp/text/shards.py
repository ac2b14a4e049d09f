"""Dealing a corpus out among the ranks of a job, so that each word goes to exactly one."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from xpnlp.errors import InputError
from xpnlp.runtime.ranks import Ranks
from xpnlp.text.columns import TextReader
from xpnlp.text.sources import STANDARD_INPUT
from xpnlp.text.tokenizers import Splitter
from xpnlp.text.undecoded import Undecoded, can_stay_undecoded, undecoded_blocks

_FILES_PER_RANK = 8  # A file too large to be one of this many is split.


def check_shareable(files: Iterable[str], ranks: Ranks) -> None:
    """Refuse a pipe, if there are several ranks."""
    if ranks.size == 1:
        return
    for file in files:
        if file == STANDARD_INPUT or not Path(file).is_file():
            raise InputError(f"{file} is a pipe, which only one rank could read; name a file")


def own_sentences(sentences: Iterable[Any], ranks: Ranks) -> Iterator[Any]:
    """This rank's turns of the sentences. Ranks that were given different ones are refused."""
    count = checksum = 0
    for count, sentence in enumerate(sentences, 1):
        if isinstance(sentence, Sequence | np.ndarray):
            checksum = zlib.crc32(ascii((len(sentence), *sentence[:1])).encode(), checksum)
        if count % ranks.size == ranks.rank:
            yield sentence
    whole = "the corpus (give each rank all of it, in one order)"
    ranks.check_agreement({whole: f"{count:,} sentences with checksum {checksum:08x}"})


def own_blocks(
    files: Sequence[str], reader: TextReader, tokenizer: Splitter, ranks: Ranks
) -> Iterator[str | Undecoded]:
    """This rank's text, in blocks.

    Small files go whole to one rank each. Of the others, every rank decodes all and keeps a part
    of each block, which works for any compression, encoding and table.
    """
    whole, split = _deal(files, ranks) if ranks.size > 1 else (files, [])

    def blocks(names: Iterable[str]) -> Iterator[str]:
        texts = (chain(reader.pieces(name), "\n") for name in names)
        return tokenizer.blocks(chain.from_iterable(texts))

    for stay, names in groupby(whole, lambda name: can_stay_undecoded(name, reader, tokenizer)):
        if stay:
            for name in names:
                yield from undecoded_blocks(name, tokenizer)
        else:
            yield from blocks(names)
    if not split:
        return
    reader.is_quiet = ranks.rank > 0  # Every rank would say the same of these.
    for block in blocks(split):
        start, stop = (
            tokenizer.break_near(block, len(block) * part // ranks.size)
            for part in (ranks.rank, ranks.rank + 1)
        )
        yield block[start:stop] + "\n"


def _deal(files: Sequence[str], ranks: Ranks) -> tuple[list[str], list[str]]:
    """The files that this rank reads whole, and those that all ranks split."""
    check_shareable(files, ranks)
    sizes = [Path(file).stat().st_size for file in files]
    ranks.check_agreement({"the corpus": f"{sum(sizes):,} bytes in {len(files)} files"})
    largest = sum(sizes) / (_FILES_PER_RANK * ranks.size)
    loads, whole, split = [0] * ranks.size, [], []
    for file, size in zip(files, sizes, strict=True):
        if size > largest:
            split.append(file)
            continue
        taker = loads.index(min(loads))
        loads[taker] += size
        if taker == ranks.rank:
            whole.append(file)
    return whole, split
