"""Reading text once into int32 ids. They spill to disk, so memory follows the vocabulary."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, compress, count, islice, pairwise, repeat
from math import inf
from operator import length_hint
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.checks import Key, as_key, checked_number
from xpnlp.errors import InputError, UntrainedError
from xpnlp.io.files import PathLike
from xpnlp.ops.words import SENTENCE_END, Tallied, WordTable
from xpnlp.runtime import memory
from xpnlp.runtime.progress import Watcher
from xpnlp.runtime.ranks import ALONE, Ranks
from xpnlp.runtime.threads import map_ahead
from xpnlp.text.cleaning import cleaned, without_empty_sentences
from xpnlp.text.columns import TextReader
from xpnlp.text.frames import items_of
from xpnlp.text.lines import reads_whole_files
from xpnlp.text.preprocessing import Tokenizer, TokenizerLike, as_tokenizer
from xpnlp.text.scripts import is_chinese, is_unspaced, refuse_unsegmented
from xpnlp.text.shards import check_shareable, own_blocks, own_sentences
from xpnlp.text.sources import Paths, lines_of, list_files
from xpnlp.text.spill import SpilledIds
from xpnlp.text.tables import Column
from xpnlp.text.token_lists import as_text, batches
from xpnlp.text.tokenizers import BLOCK_CHARACTERS, RULES, Splitter
from xpnlp.text.undecoded import Undecoded

Sentences: TypeAlias = Iterable[Iterable[Key]] | Iterable[str]
Blocks: TypeAlias = Iterator[str | Undecoded]

LONGEST_UNCUT_SENTENCE = 10_000
_MAX_READERS = 16  # Past this, the threads that read the file and add new words are the limit.
_BLOCK_TOKENS = 1 << 18
MAX_DISTINCT_WORDS = 1_000_000_000  # Ids are int32, and this is checked as the table doubles.
_BYTES_PER_KEY = 100  # Of a dict that grows.


@dataclass(frozen=True)
class Census:
    """The distinct tokens of a corpus, and their counts."""

    keys: Iterable[Key]  # The token of each id.
    counts: HostArray  # How often each id occurs; 0 for SENTENCE_END.
    sentences: int

    @classmethod
    def of(cls, counts: Mapping[Key, int], sentences: int) -> Self:
        """Return the census of a text with these counts. Its ids follow their order."""
        checked = [checked_number("a word's count", n, int, 0, inf) for n in counts.values()]
        return cls(["", *map(as_key, counts)], np.array([0, *checked], dtype=np.int64), sentences)

    @property
    def words(self) -> int:
        """The length of the corpus in tokens."""
        return int(self.counts.sum())

    def keys_of(self, ids: HostArray) -> list[Key]:
        """The token of each of some distinct ids."""
        is_wanted = np.zeros(len(self.counts), dtype=bool)
        is_wanted[ids] = True
        keys = list(compress(self.keys, is_wanted.tobytes()))
        places = np.cumsum(is_wanted)[ids] - 1
        return [keys[place] for place in places.tolist()]


@dataclass(frozen=True)
class Corpus:
    """A text as ids. On one of several ranks it is a shard, but its census covers them all."""

    is_shard: ClassVar[bool] = True

    ids: SpilledIds
    keys: Iterable[Key]  # The token of each of these ids.
    census: Census


def cut_stretches(ids: SpilledIds | HostArray, pieces: int) -> list[slice]:
    """That many stretches of about equal size. Only a huge sentence is cut in two."""
    cuts = [0]
    for piece in range(1, pieces):
        cut = len(ids) * piece // pieces
        if cut > cuts[-1]:
            cut += int((ids[cut - 1 : cut + LONGEST_UNCUT_SENTENCE] == SENTENCE_END).argmax())
        cuts.append(max(cut, cuts[-1]))
    return [slice(*ends) for ends in pairwise([*cuts, len(ids)])]


def paths_of(sentences: Sentences | None, corpus_file: Paths | None) -> list[PathLike] | None:
    """The files and folders that a pair of corpus arguments names, or None for an iterable."""
    if (sentences is None) == (corpus_file is None):
        raise InputError("give either sentences or corpus_file, and not both")
    if reads_whole_files(sentences):
        corpus_file = sentences.source
    if corpus_file is None:
        return None
    return [corpus_file] if isinstance(corpus_file, str | os.PathLike) else list(corpus_file)


def read_corpus(
    sentences: Sentences | None,
    corpus_file: Paths | None,
    tokenizer: TokenizerLike,
    encoding: str,
    workers: int,
    watch: Watcher,
    ranks: Ranks = ALONE,
    *,
    column: Column | None = None,
    rules: int = RULES,
    numbered: bool = False,
    checks_spaces: bool = True,
) -> Corpus:
    """Read and count a corpus, or this rank's share of it.

    A sentence is a line of a file, a list of tokens or, if there is a tokenizer, a string.
    With `numbered`, sentence n is line, table row or item n, even if that is empty.
    """
    takes_strings, tokenizer = tokenizer is not None, as_tokenizer(tokenizer, rules)
    splitter, name = tokenizer.splitter, tokenizer.name

    def read_blocks(blocks: Blocks) -> Corpus:
        assert splitter is not None
        if checks_spaces and name in (None, "words"):  # Naming `whitespace` takes any text.
            blocks = refuse_unsegmented(blocks, name or "whitespace")
        return _read_text(blocks, splitter, workers, watch, numbered)

    if (paths := paths_of(sentences, corpus_file)) is not None:
        files, reader = list_files(paths), TextReader(encoding, column)
        longest = BLOCK_CHARACTERS if splitter else sys.maxsize
        texts = (reader.pieces(file, line_for_row=numbered) for file in files)
        lines = chain.from_iterable(lines_of(text, longest) for text in texts)
        if splitter is None:
            check_shareable(files, ranks)
            _, own = _own_items((line.rstrip("\r\n") for line in lines), ranks)
            corpus = _read_tokens(map(tokenizer.split, own), watch, numbered)
        elif numbered:
            corpus = read_blocks(splitter.blocks(lines))
        else:
            corpus = read_blocks(own_blocks(files, reader, splitter, ranks))
        where = files[0] if len(files) == 1 else f"any of {len(files)} files"
        cause = f"there are no words in {where}"
    else:
        first, items = _own_items(sentences, ranks)
        if not (takes_strings and isinstance(first, str)):
            corpus = _read_tokens(items, watch, numbered)
        elif splitter is None:
            corpus = _read_tokens(map(tokenizer.split, _checked_texts(items)), watch, numbered)
        else:
            corpus = read_blocks(splitter.blocks(_as_lines(items, numbered)))
        cause = "it has no words, or it is a used-up iterator"
    if tokenizer.cleans:
        counts = corpus.census.counts
        corpus = _corpus(*cleaned(corpus.ids, corpus.keys, counts, tokenizer.clean, numbered))
    corpus = with_phrases(corpus, tokenizer, ranks)
    if corpus.census.sentences == 0:
        raise UntrainedError(f"the corpus is empty: {cause}")
    return corpus


def with_phrases(corpus: Corpus, tokenizer: Tokenizer, ranks: Ranks) -> Corpus:
    """Return a rank's corpus with a tokenizer's phrases joined, and the census of all ranks."""
    for joiner in tokenizer.joiners:
        ids, keys, counts = joiner.join_ids(corpus.ids, corpus.keys)
        corpus = replace(corpus, ids=ids, keys=keys, census=Census(keys, counts, ids.sentences))
    return replace(corpus, census=ranks.combine(corpus.census, _joined))


def _joined(first: Census, second: Census) -> Census:
    """The census of two shards. Words that only the second has get the next ids."""
    new_ids, first_ids = count(len(first.counts)), zip(islice(first.keys, 1, None), count(1))
    id_of = defaultdict(new_ids.__next__, first_ids)
    places = np.fromiter(map(id_of.__getitem__, islice(second.keys, 1, None)), dtype=np.int64)
    counts = np.pad(first.counts, (0, 1 + len(id_of) - len(first.counts)))
    counts[places] += second.counts[1:]
    return Census(["", *id_of], counts, first.sentences + second.sentences)


def _own_items(sentences: Any, ranks: Ranks) -> tuple[Any, Iterator[Any]]:
    """The first of this rank's sentences, or None, and all of them."""
    if isinstance(sentences, str | bytes | os.PathLike):
        raise InputError("sentences takes lists of tokens; for a file, use corpus_file=PATH")
    sentences = items_of(sentences)
    items: Iterator[Any] = own_sentences(sentences, ranks) if ranks.size > 1 else iter(sentences)
    head = list(islice(items, 1))
    return (head[0] if head else None), chain(head, items)


def _checked_texts(texts: Iterable[Any]) -> Iterator[str]:
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise InputError(f"sentence {number} is {text!r:.40}, but the first was a string")
        yield text


def _as_lines(texts: Iterable[Any], numbered: bool) -> Iterator[str]:
    for text in _checked_texts(texts):
        yield (text.replace("\n", " ") if numbered else text) + "\n"


def _read_text(
    blocks: Blocks, splitter: Splitter, workers: int, watch: Watcher, numbered: bool
) -> Corpus:
    table = WordTable(_check_room)

    def look_up(block: str | Undecoded) -> Tallied:
        if isinstance(block, Undecoded):
            return table.tally(block.scan(table, splitter))
        data = splitter.spaced(block).encode("utf-8", "surrogatepass")
        return table.tally(table.scan(data, keeps_lines=numbered))

    # Threads look words up, and one adds the new words in the order of the text. So the ids do not
    # depend on the number of threads. The first block goes alone, since all its words are new.
    first = map(table.add, map(look_up, islice(blocks, 1)))
    others = map_ahead(table.add, map_ahead(look_up, blocks, workers, _MAX_READERS), workers=1)
    ids = SpilledIds(chain(first, others), watch, numbered)
    return _corpus(ids, *table.finish())


def _read_tokens(sentences: Iterable[Any], watch: Watcher, numbered: bool) -> Corpus:
    """A table of spellings gives the ids, and from the first token that it cannot hold, a dict."""
    table, end = WordTable(_check_room), object()
    id_of: dict[Any, int] = {}
    counts = np.zeros(1, dtype=np.int64)
    checked = (x if type(x) is list else _check_sentence(x, n) for n, x in enumerate(sentences, 1))

    def encode() -> Iterator[HostArray]:
        nonlocal id_of, counts
        for batch in (rest := batches(checked, tuple)):
            if (text := as_text(batch)) is None:
                break
            yield table.complete(table.scan(text, keeps_lines=numbered))
        else:
            return
        words, counts = table.finish()
        known = zip(chain([end], islice(words, 1, None)), count(SENTENCE_END))
        id_of = defaultdict(count(len(counts)).__next__, known)
        runs = zip(chain(batch, chain.from_iterable(rest)), repeat((end,)))
        stream = map(id_of.__getitem__, chain.from_iterable(chain.from_iterable(runs)))
        while len(ids := _take(stream)):
            if len(id_of) > len(counts):
                _check_room(len(id_of), len(id_of) * _BYTES_PER_KEY)
                counts = np.pad(counts, (0, len(id_of)))
            np.add.at(counts, ids, 1)
            yield ids if numbered else without_empty_sentences(ids)

    ids = SpilledIds(encode(), watch, numbered)
    if not id_of:
        return _corpus(ids, *table.finish())
    keys = ["", *map(as_key, islice(id_of, 1, None))]
    if (longest := max(map(length_hint, keys))) >= BLOCK_CHARACTERS:
        raise InputError(
            f"a token has {longest:,} characters, and the limit is {BLOCK_CHARACTERS - 1:,}; "
            "split the text into words"
        )
    return _corpus(ids, keys, counts[: len(keys)])


def _check_sentence(sentence: Any, number: int) -> Iterable[Any]:
    if isinstance(sentence, str | bytes):
        raise InputError(
            f"sentence {number} is the string {sentence!r:.40}, not a list of tokens; "
            "split each sentence first, or name a tokenizer, such as "
            f'tokenizer="{_tokenizer_for(str(sentence))}"'
        )
    if not isinstance(sentence, Iterable):
        raise InputError(f"sentence {number} is {sentence!r:.40}, not a list of tokens")
    return sentence.tolist() if isinstance(sentence, np.ndarray) else sentence


def _tokenizer_for(text: str) -> str:
    if is_chinese(text):
        return "jieba"
    return "chars" if is_unspaced(text) else "words"


def _take(stream: Iterator[int]) -> HostArray:
    try:
        return np.fromiter(islice(stream, _BLOCK_TOKENS), dtype=np.int32)
    except TypeError as error:
        if "unhashable" not in str(error):
            raise
        raise InputError(f"tokens must be strings or integers ({error})") from error


def _check_room(words: int, size: int) -> None:
    remedy = "if many are numbers, links or noise, clean the text or use --tokenizer words"
    if words > MAX_DISTINCT_WORDS:
        raise InputError(f"there are over {MAX_DISTINCT_WORDS:,} distinct words; {remedy}")
    what = f"counting the corpus's {words:,} or more distinct words"
    memory.require(size, what, remedy)


def _corpus(ids: SpilledIds, keys: Iterable[Key], counts: HostArray) -> Corpus:
    counts[SENTENCE_END] = 0
    return Corpus(ids, keys, Census(keys, counts, ids.sentences))
