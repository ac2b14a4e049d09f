"""Reading text once into int32 ids. They spill to disk, so memory follows the vocabulary."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice, pairwise
from typing import Any, TypeAlias

import numpy as np

from xpnlp.backend import Array, HostArray
from xpnlp.checks import Key, as_key
from xpnlp.errors import InputError
from xpnlp.kernels.cpu.word_table import Scanned, WordTable
from xpnlp.kernels.windows import SENTENCE_END
from xpnlp.progress import Progress, Watcher
from xpnlp.text.lines import LineSentence
from xpnlp.text.sources import Paths, list_files, read_text
from xpnlp.text.tokenizers import get_tokenizer, refuse_unsegmented
from xpnlp.threads import thread_pool

Sentences: TypeAlias = Iterable[Iterable[Key]] | Iterable[str]

LONGEST_UNCUT_SENTENCE = 10_000
_MAX_READERS = 8  # Past this, the one thread that decodes and counts is the limit.
_BLOCK_TOKENS = 1 << 18


@dataclass(frozen=True)
class Corpus:
    ids: HostArray  # int32, with one SENTENCE_END after each sentence. A map of a nameless file.
    keys: Sequence[Key]  # The token of each id.
    counts: HostArray  # How often each id occurs; 0 for SENTENCE_END.

    @property
    def words(self) -> int:
        return int(self.counts.sum())

    @property
    def sentences(self) -> int:
        return len(self.ids) - self.words


def cut_stretches(ids: HostArray, size: int) -> list[tuple[int, Array]]:
    """Stretches of about `size` ids, with their starts. Only a huge sentence is cut in two."""
    pieces = -(-len(ids) // size)
    cuts = {0, len(ids)}
    for piece in range(1, pieces):
        cut = len(ids) * piece // pieces
        ends = ids[cut - 1 : cut + LONGEST_UNCUT_SENTENCE] == SENTENCE_END
        cuts.add(cut + int(ends.argmax()))
    return [(start, ids[start:stop]) for start, stop in pairwise(sorted(cuts))]


def files_of(sentences: Sentences | None, corpus_file: Paths | None) -> list[str] | None:
    """The files that a pair of corpus arguments comes to, or None if it is an iterable."""
    if (sentences is None) == (corpus_file is None):
        raise InputError("give either sentences or corpus_file, and not both")
    if type(sentences) is LineSentence and sentences.is_whole_files:
        corpus_file = sentences.source
    return None if corpus_file is None else list_files(corpus_file)


def read_corpus(
    sentences: Sentences | None,
    corpus_file: Paths | None,
    tokenizer: str | None,
    encoding: str,
    workers: int,
    watch: Watcher,
) -> Corpus:
    files = files_of(sentences, corpus_file)
    if files is not None:
        return read_files(files, tokenizer, encoding, workers, watch)
    assert sentences is not None
    return read_sentences(sentences, tokenizer, workers, watch)


def read_files(
    files: Sequence[str], tokenizer: str | None, encoding: str, workers: int, watch: Watcher
) -> Corpus:
    """Each line is a sentence."""
    pieces = chain.from_iterable(chain(read_text(file, encoding), "\n") for file in files)
    where = files[0] if len(files) == 1 else f"any of {len(files)} files"
    return _not_empty(
        _read_text(pieces, tokenizer, workers, watch), f"there are no words in {where}"
    )


def read_sentences(
    sentences: Sentences, tokenizer: str | None, workers: int, watch: Watcher
) -> Corpus:
    """Each item is a list of tokens or, if a tokenizer is named, a string."""
    if isinstance(sentences, str | bytes | os.PathLike):
        raise InputError("sentences takes lists of tokens; for a file, use corpus_file=PATH")
    items: Iterator[Any] = iter(sentences)
    head = list(islice(items, 1))
    items = chain(head, items)
    if tokenizer is not None and head and isinstance(head[0], str):
        corpus = _read_text(_as_lines(items), tokenizer, workers, watch)
    else:
        corpus = _read_tokens(items, watch)
    return _not_empty(corpus, "it has no words, or it is a used-up iterator")


def _not_empty(corpus: Corpus, cause: str) -> Corpus:
    if len(corpus.ids) == 0:
        raise InputError(f"the corpus is empty: {cause}")
    return corpus


def _as_lines(texts: Iterable[Any]) -> Iterator[str]:
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise InputError(f"sentence {number} is {text!r:.40}, but the first was a string")
        yield text + "\n"


def _read_text(
    pieces: Iterable[str], tokenizer_name: str | None, workers: int, watch: Watcher
) -> Corpus:
    tokenizer = get_tokenizer(tokenizer_name)
    blocks = tokenizer.blocks(pieces)
    if tokenizer_name is None:
        blocks = refuse_unsegmented(blocks)
    table = WordTable()
    readers = min(workers, _MAX_READERS)

    def scan(block: str) -> Scanned:
        return table.scan(tokenizer.to_bytes(block))

    def encode() -> Iterator[HostArray]:
        # Threads look words up, and then this one adds the new words in the order of the text.
        # So the ids do not depend on the number of threads.
        with thread_pool(readers) as pool:
            batch = list(islice(blocks, 1))
            while batch:
                scanning = pool.map(scan, batch)
                batch = list(islice(blocks, 2 * readers))
                yield from map(table.complete, list(scanning))

    ids = spill(encode(), watch)
    return _corpus(ids, table.words(), table.counts())


def _read_tokens(sentences: Iterable[Any], watch: Watcher) -> Corpus:
    end = object()
    id_of: dict[Any, int] = defaultdict(count().__next__)
    assert id_of[end] == SENTENCE_END
    counts = np.zeros(1, dtype=np.int64)

    def runs() -> Iterator[Iterable[Any]]:
        for number, sentence in enumerate(sentences, 1):
            if type(sentence) is not list:
                sentence = _check_sentence(sentence, number)
            yield sentence
            yield (end,)

    def encode() -> Iterator[HostArray]:
        nonlocal counts
        stream = map(id_of.__getitem__, chain.from_iterable(runs()))
        while len(ids := _take(stream)):
            if len(id_of) > len(counts):
                counts = np.pad(counts, (0, len(id_of)))
            np.add.at(counts, ids, 1)
            ends = ids == SENTENCE_END
            yield np.delete(ids, np.flatnonzero(ends[1:] & ends[:-1]))  # Drop empty sentences.

    ids = spill(encode(), watch)
    keys = ["", *map(as_key, islice(id_of, 1, None))]
    return _corpus(ids, keys, counts[: len(keys)])


def _check_sentence(sentence: Any, number: int) -> Iterable[Any]:
    if isinstance(sentence, str | bytes):
        raise InputError(
            f"sentence {number} is the string {sentence!r:.40}, not a list of tokens; "
            'split each sentence first, or name a tokenizer, such as tokenizer="words"'
        )
    if not isinstance(sentence, Iterable):
        raise InputError(f"sentence {number} is {sentence!r:.40}, not a list of tokens")
    return sentence.tolist() if isinstance(sentence, np.ndarray) else sentence


def _take(stream: Iterator[int]) -> HostArray:
    try:
        return np.fromiter(islice(stream, _BLOCK_TOKENS), dtype=np.int32)
    except TypeError as error:
        if "unhashable" not in str(error):
            raise
        raise InputError(f"tokens must be strings or integers ({error})") from error


def spill(blocks: Iterable[HostArray], watch: Watcher) -> HostArray:
    size = sentences = 0
    last = SENTENCE_END
    with tempfile.TemporaryFile(prefix="xpnlp-") as file:
        for ids in blocks:
            if len(ids) and ids[0] == last == SENTENCE_END:
                ids = ids[1:]
            if not len(ids):
                continue
            try:
                file.write(ids.data)
                file.flush()
            except OSError as error:
                problem = f"cannot spill the corpus: {error.strerror}; set TMPDIR to a larger disk"
                raise OSError(error.errno, problem, tempfile.gettempdir()) from error
            size, last = size + len(ids), ids[-1]
            sentences += len(ids) - int(np.count_nonzero(ids))
            watch(Progress("reading", size - sentences, sentences=sentences))
        if size == 0:  # An empty file cannot be mapped.
            return np.empty(0, dtype=np.int32)
        return np.asarray(np.memmap(file, dtype=np.int32, mode="r"))


def _corpus(ids: HostArray, keys: Sequence[Key], counts: HostArray) -> Corpus:
    counts[SENTENCE_END] = 0
    return Corpus(ids, keys, counts)
