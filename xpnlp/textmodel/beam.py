"""Beam search over a batch of sentences, for any architecture. A beam of 1 is greedy search."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np

from xpnlp.backend import Array, HostArray
from xpnlp.ops.top_scores import top_scores
from xpnlp.text.lexicon import END

# Once a whole beam has ended, a hypothesis is given this many more tokens at no cost. Giving it all
# up to the limit changed none of Multi30k's validation set, and took 40% longer.
_FREE_TOKENS = 4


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
        return _Continuations(*(np.take_along_axis(x[sentences], columns, axis=1) for x in self))


def beam_search(
    decoder: Decoder,
    state: Any,
    limits: HostArray,
    beam: int,
    length_penalty: float,
    n_best: int = 1,
    key: Callable[[list[int]], Hashable] = tuple,
) -> list[list[Hypothesis]]:
    """Return from one to `n_best` hypotheses for each sentence, best first. None is empty.

    `state` has one row for each sentence, and `limits` the most tokens that each may get. A
    hypothesis ends when it takes END among the `beam` best continuations of a step. The search goes
    on while one that has not ended could still be among the `n_best` that have. Of those whose ids
    have the same `key`, such as two spellings of one text, only the best counts.
    """
    best: list[dict[Hashable, Hypothesis]] = [{} for _ in limits]
    to_beat = np.full(len(limits), -np.inf)  # The score of the last of a full list.
    longest = np.floor(limits) + 1  # With END.
    sentences = np.arange(len(limits))  # Those that are not done.
    log_p = np.zeros((len(limits), 1), dtype=np.float32)
    prefixes = np.full((len(limits), 1), END, dtype=np.int32)
    ended = np.zeros(len(limits), dtype=np.int64)
    while True:
        scores, state = decoder.step(prefixes[:, -1], state)
        length = prefixes.shape[1]
        found = _best_continuations(log_p, scores, beam, may_end=length > 1)
        ends = (found.tokens == END) & (found.log_p > -np.inf)
        for row, rank in zip(*np.nonzero(ends[:, :beam]), strict=True):
            sentence, score = sentences[row], float(found.log_p[row, rank]) / length**length_penalty
            ended[sentence] += 1
            if score > to_beat[sentence]:
                ids = prefixes[found.parents[row, rank], 1:].tolist()
                hypothesis = Hypothesis(ids, score, False)
                to_beat[sentence] = _keep(best[sentence], key(ids), hypothesis, n_best)

        at_limit = length >= longest[sentences]
        for row in np.flatnonzero(at_limit & (ended[sentences] == 0)):
            ids = prefixes[found.parents[row, 0], 1:].tolist()
            score = float(found.log_p[row, 0]) / length**length_penalty
            best[sentences[row]][key(ids)] = Hypothesis(ids, score, True)

        # A log-probability only falls, so at best it stays as it is while the length grows.
        found.log_p[found.tokens == END] = -np.inf
        reach = longest[sentences]
        reach = np.where(ended[sentences] < beam, reach, np.minimum(reach, length + _FREE_TOKENS))
        can_win = found.log_p.max(axis=1) / reach**length_penalty > to_beat[sentences]
        goes_on = can_win & ~at_limit
        if beam == 1:
            goes_on &= ~ends[:, 0]
        if not goes_on.any():
            return [sorted(kept.values(), key=lambda each: -each.score) for kept in best]
        live_first = np.argsort(found.tokens[goes_on] == END, axis=1, kind="stable")
        log_p, tokens, parents = found.pick(goes_on, live_first[:, :beam])
        prefixes = np.concatenate([prefixes[parents.reshape(-1)], tokens.reshape(-1, 1)], axis=1)
        sentences, state = sentences[goes_on], decoder.select(state, parents)


def _keep(kept: dict[Hashable, Hypothesis], key: Hashable, new: Hypothesis, n_best: int) -> float:
    """Put `new` among the `n_best` that are `kept`, and return the score that another must beat."""
    if key not in kept or new.score > kept[key].score:
        kept[key] = new
    if len(kept) > n_best:
        del kept[min(kept, key=lambda other: kept[other].score)]
    return min(each.score for each in kept.values()) if len(kept) == n_best else -np.inf


def _best_continuations(
    log_p: HostArray, scores: Array, beam: int, may_end: bool
) -> _Continuations:
    """Twice the beam for each sentence, so that a beam is left if every hypothesis ends."""
    count, width = log_p.shape
    token_log_p, tokens = top_scores(scores, beam + 1)  # At most one of a row's is END.
    if not may_end:
        token_log_p[tokens == END] = -np.inf
    sums = (log_p.reshape(-1, 1) + token_log_p).reshape(count, -1)
    order = np.argsort(-sums, axis=1, kind="stable")[:, : 2 * beam]
    return _Continuations(
        log_p=np.take_along_axis(sums, order, axis=1),
        tokens=np.take_along_axis(tokens.reshape(count, -1), order, axis=1),
        parents=order // tokens.shape[1] + width * np.arange(count)[:, None],
    )
