"""Beam search over a batch of sentences, for any architecture. A beam of 1 is greedy search."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from xpnlp.backend import Array, HostArray
from xpnlp.ops.top_scores import top_scores
from xpnlp.text.lexicon import END

# Once a whole beam has ended, a hypothesis is given this many more tokens at no cost. Giving it all
# up to the limit changed none of Multi30k's validation set, and took 40% longer.
_FREE_TOKENS = 4

Key: TypeAlias = Callable[[list[int]], Hashable]


class Decoder(Protocol):
    """A network that writes a token at a time.

    Rows are hypotheses. Those of a sentence are neighbours, and each sentence has as many.
    """

    def step(self, ids: HostArray, state: Any) -> tuple[Array, Any]:
        """Return the scores of the token after each row's last one, and the next state."""

    def select(self, state: Any, parents: HostArray) -> Any:
        """Return the state of the rows that continue `parents`, which is (sentences, width)."""


class Hypothesis(NamedTuple):
    """A whole translation."""

    ids: list[int]  # Without END.
    score: float  # The log-probability, over the length to the power of the penalty.
    is_cut: bool  # It reached its limit without ending.


class _Continuations(NamedTuple):
    """Hypotheses with one more token, best first. Each array is (sentences, continuations)."""

    log_p: HostArray
    tokens: HostArray
    parents: HostArray

    def pick(self, sentences: HostArray, columns: HostArray) -> "_Continuations":
        """Return some `columns` of each of the `sentences`, which are numbers."""
        places = sentences[:, None] * self.tokens.shape[1] + columns
        return _Continuations(*(x.take(places) for x in self))


def beam_search(
    decoder: Decoder,
    state: Any,
    limits: HostArray,
    beam: int,
    length_penalty: float,
    n_best: int = 1,
    key: Key = tuple,
) -> list[list[Hypothesis]]:
    """Return from one to `n_best` hypotheses for each sentence, best first. None is empty.

    `state` has one row for each sentence, and `limits` the most tokens that each may get. A
    hypothesis ends when it takes END among the `beam` best continuations of a step. The search goes
    on while one that has not ended could still be among the `n_best` that have. Of those whose ids
    have the same `key`, such as two spellings of one text, only the best counts.
    """
    results = _Results(limits, beam, length_penalty, n_best, key)
    sentences = np.arange(len(limits))  # Those that are not done.
    log_p = np.zeros((len(limits), 1), dtype=np.float32)
    prefixes = np.full((len(limits), 1), END, dtype=np.int32)
    while True:
        scores, state = decoder.step(prefixes[:, -1], state)
        length = prefixes.shape[1]
        found = _best_continuations(log_p, scores, beam, may_end=length > 1)
        ahead = _Continuations(*(x[:, :beam] for x in found))
        if END in ahead.tokens or results.may_stop(length):
            results.take(sentences, ahead, prefixes)
            found.log_p[found.tokens == END] = -np.inf
            goes_on = results.can_improve(sentences, found.log_p.max(axis=1), length)
            if beam == 1:
                goes_on &= ahead.tokens[:, 0] != END
            if not goes_on.any():
                return results.lists()
            live_first = np.argsort(found.tokens[goes_on] == END, axis=1, kind="stable")
            ahead = found.pick(np.flatnonzero(goes_on), live_first[:, :beam])
            sentences = sentences[goes_on]
        log_p, tokens, parents = ahead
        prefixes = prefixes.take(parents.reshape(-1), axis=0)
        prefixes = np.concatenate([prefixes, tokens.reshape(-1, 1)], axis=1)
        state = decoder.select(state, parents)


class _Results:
    """Each sentence's hypotheses that have ended, and what another would have to beat."""

    def __init__(
        self, limits: HostArray, beam: int, length_penalty: float, n_best: int, key: Key
    ) -> None:
        self.beam, self.length_penalty, self.n_best, self.key = beam, length_penalty, n_best, key
        self.best: list[dict[Hashable, Hypothesis]] = [{} for _ in limits]
        self.to_beat = np.full(len(limits), -np.inf)  # The score of the last of a full list.
        self.ended = np.zeros(len(limits), dtype=np.int64)
        self.longest = np.floor(limits) + 1  # With END.
        self.first_stop = float(self.longest.min())

    def may_stop(self, length: int) -> bool:
        """Whether any sentence could be done at this length, with no END among its best."""
        return length >= self.first_stop

    def take(self, sentences: HostArray, found: _Continuations, prefixes: HostArray) -> None:
        """Keep the continuations that end, and the best one of a sentence that is out of time."""
        length = prefixes.shape[1]

        def hypothesis(row: int, rank: int, is_cut: bool) -> Hypothesis:
            score = float(found.log_p[row, rank]) / length**self.length_penalty
            return Hypothesis(prefixes[found.parents[row, rank], 1:].tolist(), score, is_cut)

        ends = (found.tokens == END) & (found.log_p > -np.inf)
        for row, rank in zip(*ends.nonzero(), strict=True):
            self.ended[sentences[row]] += 1
            self._keep(sentences[row], hypothesis(row, rank, is_cut=False))
            self.first_stop = length
        is_cut = (length >= self.longest[sentences]) & (self.ended[sentences] == 0)
        for row in is_cut.nonzero()[0]:
            self._keep(sentences[row], hypothesis(row, 0, is_cut=True))

    def _keep(self, sentence: int, new: Hypothesis) -> None:
        kept = self.best[sentence]
        if kept and new.score <= self.to_beat[sentence]:
            return
        key = self.key(new.ids)
        if key not in kept or new.score > kept[key].score:
            kept[key] = new
        if len(kept) > self.n_best:
            del kept[min(kept, key=lambda other: kept[other].score)]
        if len(kept) == self.n_best:
            self.to_beat[sentence] = min(each.score for each in kept.values())

    def can_improve(self, sentences: HostArray, log_p: HostArray, length: int) -> HostArray:
        """Whether each sentence's best live hypothesis, of this log-probability, could be kept."""
        # A log-probability only falls, so at best it stays as it is while the length grows.
        longest = self.longest[sentences]
        is_beam_done = self.ended[sentences] >= self.beam
        reach = np.where(is_beam_done, np.minimum(longest, length + _FREE_TOKENS), longest)
        return (log_p / reach**self.length_penalty > self.to_beat[sentences]) & (length < longest)

    def lists(self) -> list[list[Hypothesis]]:
        """Return each sentence's hypotheses, best first."""
        return [sorted(kept.values(), key=lambda each: -each.score) for kept in self.best]


def _best_continuations(
    log_p: HostArray, scores: Array, beam: int, may_end: bool
) -> _Continuations:
    """Twice the beam for each sentence, so that a beam is left if every hypothesis ends."""
    token_log_p, tokens = top_scores(scores, beam + 1)  # At most one of a row's is END.
    if not may_end:
        token_log_p[tokens == END] = -np.inf
    sums = (log_p.reshape(-1, 1) + token_log_p).reshape(len(log_p), -1)
    order = (-sums).argsort(axis=1, kind="stable")[:, : 2 * beam]
    places = order + np.arange(0, sums.size, sums.shape[1])[:, None]
    return _Continuations(sums.take(places), tokens.take(places), parents=places // tokens.shape[1])
