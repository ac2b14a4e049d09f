"""A hash table from UTF-8 words to ids, which makes no Python object for a token."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from xpnlp.backend import HostArray
from xpnlp.kernels.cpu.atomics import atomic_load
from xpnlp.kernels.cpu.jit import inlined, kernel
from xpnlp.kernels.cpu.memory import Pointer, advance, load_uint64, pointer
from xpnlp.kernels.windows import SENTENCE_END

_SPACE, _LF, _CR = 0x20, 0x0A, 0x0D
_WORDS_AT_ONCE = 1 << 16
_COMMON_IDS = 1 << 16  # The first words to appear make up most of any text.
_PADDING = b" " * 8  # Words are read eight bytes at a time.
_EACH_BYTE = np.uint64(0x0101010101010101)


class Scanned(NamedTuple):
    """A block of text after `WordTable.scan`. An id below zero is ~(the place of a new word)."""

    text: HostArray
    ids: HostArray


class Tallied(NamedTuple):
    """A scanned block, of which only the rare and the new words are left to count."""

    block: Scanned
    common_counts: HostArray  # Of the first ids.
    rest: HostArray  # The places of all other ids in the block.


@dataclass(frozen=True)
class Spellings:
    """The word of each id, with "" for SENTENCE_END. Most are too rare to be kept as strings."""

    text: HostArray
    cuts: list[int]  # Between words.

    def __iter__(self) -> Iterator[str]:
        words = (_words_in(self.text[start:stop]) for start, stop in pairwise(self.cuts))
        return chain([""], chain.from_iterable(words))


class WordTable:
    """Ids count up from 1 in order of first appearance. Any byte up to 0x20 ends a word.

    Many threads may `scan` and `tally`, while one other calls `add` for each block in turn.
    """

    def __init__(self, check_room: Callable[[int, int], None]) -> None:
        """`check_room` gets the number of words and the bytes that it is about to allocate."""
        self._check_room = check_room
        self.size = 1  # SENTENCE_END has the first id.
        self._slots = np.zeros((2048, 2), dtype=np.int64)  # hash, length << 32 | id; 3/8 empty
        self._spelling = np.zeros(1024, dtype=np.uint8)  # Each word, followed by LF.
        self._starts = np.zeros(1280, dtype=np.int64)  # Where each id begins in _spelling.
        self._counts = np.zeros(1280, dtype=np.int64)

    def scan(self, *parts: bytes | memoryview, keeps_lines: bool = False) -> Scanned:
        """Join parts to a block of under 2 GB, split it into words and line ends, and look them up.

        With `keeps_lines`, each LF ends a sentence, even an empty one, and no CR does.
        """
        text = np.concatenate([np.frombuffer(part, np.uint8) for part in (*parts, _PADDING)])
        ids = np.empty(len(text) - len(_PADDING), dtype=np.int32)
        known = self.size  # Read first, since the arrays may be replaced by larger ones.
        tables = self._slots, self._spelling, self._starts, known
        return Scanned(text, ids[: _scan(text, len(ids), *tables, ids, keeps_lines)])

    def tally(self, block: Scanned) -> Tallied:
        """Count a block's common words, which leaves `add` little to do."""
        counts = np.zeros(min(self.size, _COMMON_IDS, len(block.ids)) + 1, dtype=np.int32)
        rest = np.empty_like(block.ids)
        size = _tally(block.ids, counts, rest)
        return Tallied(block, counts[:-1], rest[:size])

    def complete(self, block: Scanned) -> HostArray:
        """`tally` and `add` a block."""
        return self.add(self.tally(block))

    def add(self, tallied: Tallied) -> HostArray:
        """Give ids to the block's new words, count its words, and return its ids."""
        block, common_counts, rest = tallied
        self._counts[: len(common_counts)] += common_counts
        if (spelled := int(self._starts[self.size]) + len(block.text)) > len(self._spelling):
            self._check_room(self.size, 2 * spelled)
            self._spelling = _grown(self._spelling, spelled)
        while True:
            tables = self._slots, self._spelling, self._starts, self._counts
            done, self.size = _add(*block, rest, *tables, self.size)
            rest = rest[done:]
            if not len(rest):
                return block.ids
            self._check_room(self.size, 2 * self._slots.nbytes + 2 * self._starts.nbytes)
            self._starts = _grown(self._starts, 2 * len(self._starts))
            self._counts = _grown(self._counts, len(self._starts))
            larger = np.zeros((2 * len(self._slots), 2), dtype=np.int64)
            _move_slots(self._slots, larger)
            self._slots = larger

    def words_from(self, first: int) -> list[str]:
        """The words of the ids from `first` up."""
        return _words_in(self._spelling[self._starts[first] : self._starts[self.size]])

    def finish(self) -> tuple[Spellings, HostArray]:
        """The words and their counts. The table is of no use afterwards."""
        del self._slots
        cuts = [
            *self._starts[1 : self.size : _WORDS_AT_ONCE].tolist(),
            int(self._starts[self.size]),
        ]
        return Spellings(self._spelling, cuts), self._counts[: self.size].copy()


def new_words_beyond_ascii(block: Scanned) -> tuple[bytes, HostArray]:
    """Return each such word of a block, followed by LF, and its place among the block's ids."""
    lines, places = np.empty_like(block.text), np.empty_like(block.ids)
    size, count = _gather_beyond_ascii(*block, lines, places)
    return lines[:size].tobytes(), places[:count]


def _words_in(spelling: HostArray) -> list[str]:
    return spelling.tobytes().decode("utf-8", "surrogatepass").split("\n")[:-1]


def _grown(array: HostArray, size: int) -> HostArray:
    larger = np.zeros(max(size, 2 * len(array)), dtype=array.dtype)
    larger[: len(array)] = array
    return larger


@inlined
def _measure(word: Pointer) -> tuple[Any, Any]:
    """The length and hash of a word. Two words of under 8 bytes never have the same hash."""
    length, code = 0, np.uint64(0)
    while True:
        chunk = load_uint64(word, length)
        # The lowest bit set here is the top bit of the first byte that is below 0x21.
        ends = (chunk - _EACH_BYTE * np.uint64(_SPACE + 1)) & ~chunk & (_EACH_BYTE << np.uint64(7))
        if ends:
            chunk &= ((ends & -ends) >> np.uint64(7)) - np.uint64(1)
        code = (code ^ chunk) * np.uint64(0x9E3779B97F4A7C15)
        code ^= code >> np.uint64(32)
        if ends:
            return length + (np.int64(trailing_zeros(ends)) >> 3), np.int64(code)
        length += 8


@inlined
def _home(code: int, capacity: int) -> np.int64:
    mixed = np.uint64(code) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(mixed >> np.uint64(32)) & (capacity - 1)


@inlined
def _same(word: Pointer, other: Pointer, length: int) -> bool:
    """For words of 8 bytes or more. The last load overlaps the one before it."""
    difference = load_uint64(word, length - 8) ^ load_uint64(other, length - 8)
    for start in range(0, length - 8, 8):
        difference |= load_uint64(word, start) ^ load_uint64(other, start)
    return difference == 0


@inlined
def _find(word: Pointer, length: int, code: int, table: Any, size: int) -> tuple[Pointer, int]:
    """The word's slot and id, or a free slot and 0.

    Ids from `size` up count as free slots, since another thread may still be writing their words.
    """
    slots, capacity, spelling, starts = table
    index = _home(code, capacity)
    while True:
        slot = advance(slots, 2 * index)
        entry = atomic_load(slot, 1)
        found = entry & 0xFFFFFFFF
        if not 0 < found < size:
            return slot, 0
        may_match = slot[0] == code and entry >> 32 == length
        if may_match and (length < 8 or _same(word, advance(spelling, starts[found]), length)):
            return slot, found
        index = (index + 1) & (capacity - 1)


@kernel
def _scan(
    text: HostArray,
    end: int,
    slots: HostArray,
    spelling: HostArray,
    starts: HostArray,
    known: int,
    ids: HostArray,
    keeps_lines: bool,
) -> int:
    table = pointer(slots), len(slots), pointer(spelling), pointer(starts)
    size = place = 0
    while place < end:
        word = advance(pointer(text), place)
        if word[0] > _SPACE:
            length, code = _measure(word)
            _, found = _find(word, length, code, table, known)
            pointer(ids)[size] = found or ~place
            size += 1
            place += length + (word[length] == _SPACE)
        else:
            is_open = size == 0 or ids[size - 1] != SENTENCE_END
            if word[0] == _LF if keeps_lines else is_open and word[0] in (_LF, _CR):
                ids[size] = SENTENCE_END
                size += 1
            place += 1
    return size


@kernel
def _tally(ids: HostArray, counts: HostArray, rest: HostArray) -> int:
    """Returns the size of `rest`, whose ids all go to the last count."""
    size, last = 0, len(counts) - 1
    for i in range(len(ids)):
        unsigned = np.int64(np.uint32(ids[i]))  # A new word's is huge.
        pointer(counts)[min(unsigned, last)] += 1
        pointer(rest)[size] = i
        size += int(unsigned >= last)
    return size


@kernel
def _gather_beyond_ascii(
    text: HostArray, ids: HostArray, lines: HostArray, places: HostArray
) -> tuple[int, int]:
    size = count = 0
    for i in range(len(ids)):
        if ids[i] < 0:
            word, length, bits = advance(pointer(text), ~ids[i]), 0, 0
            while word[length] > _SPACE:
                lines[size + length] = word[length]
                bits |= word[length]
                length += 1
            if bits >= 0x80:
                lines[size + length], places[count] = _LF, i
                size, count = size + length + 1, count + 1
    return size, count


@kernel
def _add(
    text: HostArray,
    ids: HostArray,
    rest: HostArray,
    slots: HostArray,
    spelling: HostArray,
    starts: HostArray,
    counts: HostArray,
    size: int,
) -> tuple[int, int]:
    """Returns how much of `rest` is done, which is not all if the table is full, and its size."""
    table = pointer(slots), len(slots), pointer(spelling), pointer(starts)
    for done, i in enumerate(rest):
        if ids[i] < 0:
            if size + 1 == len(starts):
                return done, size
            word = advance(pointer(text), ~ids[i])
            length, code = _measure(word)
            slot, found = _find(word, length, code, table, size)
            if not found:
                slot[0], slot[1] = code, length << 32 | size
                for k in range(length):
                    spelling[starts[size] + k] = word[k]
                spelling[starts[size] + length] = _LF
                starts[size + 1] = starts[size] + length + 1
                size += 1
            ids[i] = slot[1] & 0xFFFFFFFF
        pointer(counts)[ids[i]] += 1
    return len(rest), size


@kernel
def _move_slots(old: HostArray, new: HostArray) -> None:
    for i in range(len(old)):
        if old[i, 1]:
            index = _home(old[i, 0], len(new))
            while new[index, 1]:
                index = (index + 1) & (len(new) - 1)
            new[index, 0], new[index, 1] = old[i, 0], old[i, 1]
