"""How likely a translator finds given translations."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from math import nan
from typing import Any, TypeAlias

import numpy as np

from xpnlp import nn
from xpnlp.backend import to_host
from xpnlp.seq2seq.corpus import MAX_TOKENS
from xpnlp.seq2seq.documents import parts_of, sentences_of
from xpnlp.seq2seq.pairs import SentencePair
from xpnlp.seq2seq.ragged import RaggedIds, like_lengths
from xpnlp.seq2seq.settings import Settings
from xpnlp.seq2seq.translating import CHUNK, Translation
from xpnlp.text.lexicon import END, UNKNOWN, Lexicon, warn_of_unknowns
from xpnlp.text.running import tidy
from xpnlp.textmodel.scores import TokenScores

IdPair: TypeAlias = tuple[list[int], list[int]]
Scorer: TypeAlias = Callable[[Sequence[IdPair]], list[list[float]]]  # As `log_probabilities`.

_BATCH_TOKENS = 2048


def log_probabilities(network: Any, pairs: Sequence[IdPair]) -> list[list[float]]:
    """Return for each pair the log-probability of each of its target's ids, and then of END."""
    if not pairs:
        return []
    sources, targets = (RaggedIds.of(side) for side in zip(*pairs, strict=True))
    scores: dict[int, list[float]] = {}
    for group in like_lengths(np.maximum(sources.lengths, targets.lengths), _BATCH_TOKENS):
        batch = targets.take(group)
        *inputs, wanted = network.lay_out(sources.take(group), batch)
        losses = to_host(network.output.losses(network.features(*inputs)[0], wanted))
        in_order = losses.T[wanted.T != nn.IGNORE]  # A recurrent model's are (time, batch).
        rows = np.split(-in_order, batch.starts[1:])
        scores.update(zip(group.tolist(), (row.tolist() for row in rows), strict=True))
    return [scores[number] for number in range(len(pairs))]


def rescored(
    score: Scorer,
    lexicon: Lexicon,
    sources: Sequence[list[int]],
    lists: Sequence[list[Translation]],
) -> list[list[Translation]]:
    """Return each source's translations with the log-probabilities of their texts.

    The search's own would not do: it may spell a text in other subwords than the tokenizer does.
    """
    pairs = [
        (source, lexicon.encode(each.text))
        for source, best in zip(sources, lists, strict=True)
        for each in best
    ]
    totals = map(sum, score(pairs))
    return [[each._replace(log_probability=next(totals)) for each in best] for best in lists]


def score_pairs(
    pairs: Iterable[SentencePair], score: Scorer, lexicon: Lexicon, settings: Settings
) -> Iterator[TokenScores]:
    """Yield the scores of each target's tokens. A pair that is too long has one NaN."""
    numbered, tokens, unknown, too_long = enumerate(pairs, 1), 0, 0, []
    while chunk := {
        number: _id_pairs(*pair, number, lexicon, settings)
        for number, pair in islice(numbered, CHUNK)
    }:
        fitting = {number: own for number, own in chunk.items() if all(map(_fits, own))}
        id_pairs = [pair for own in fitting.values() for pair in own]
        tokens += sum(len(side) for pair in id_pairs for side in pair)
        unknown += sum(side.count(UNKNOWN) for pair in id_pairs for side in pair)
        scores = iter(score(id_pairs))
        for number, own in chunk.items():
            if number in fitting:
                labels = (lexicon.labels([*target, END]) for _, target in own)
                yield [token for each in labels for token in zip(each, next(scores), strict=True)]
            else:
                too_long.append(number)
                yield [("", nan)]
    warn_of_unknowns(unknown, tokens, "the text")
    if too_long:
        warnings.warn(
            f"{len(too_long):,} pairs, the first on line {too_long[0]}, have a side of over "
            f"{MAX_TOKENS:,} tokens and get no score",
            stacklevel=2,
        )


def _fits(pair: IdPair) -> bool:
    return max(map(len, pair)) <= MAX_TOKENS


def _id_pairs(
    source: str, target: str, number: int, lexicon: Lexicon, settings: Settings
) -> list[IdPair]:
    """What the network is asked about a pair: nothing for a part that is rightly copied."""
    parts, target = parts_of(source, number, lexicon, settings), tidy(target)
    sentences = sentences_of(target, settings) if len(parts) > 1 else [target]
    if len(sentences) != len(parts):
        return [(lexicon.encode(tidy(source)), lexicon.encode(target))]
    return [
        (part.ids or lexicon.encode(tidy(part.text)), lexicon.encode(sentence))
        for part, sentence in zip(parts, sentences, strict=True)
        if part.ids or tidy(part.text) != sentence
    ]
