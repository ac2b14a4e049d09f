"""Drawing a token from each row of scores, where they are, so that a GPU sends back only ids."""

from collections.abc import Sequence, Set
from math import inf
from typing import NamedTuple

import numpy as np

from xpnlp.backend import Array, HostArray, on_host, to_host
from xpnlp.kernels.cuda import draw_token as cuda
from xpnlp.ops.context import suit_kernels

NO_TOKEN = -1
_STRETCH = 256


class Odds(NamedTuple):
    """How scores become probabilities. Each field applies to what the one before it leaves."""

    repetition_penalty: float  # It divides a positive score, and multiplies a negative one.
    temperature: float  # At 0, the best token is certain.
    top_k: int  # A tie with the last of them stays too.
    top_p: float


class Draw(NamedTuple):
    """What one row's draw has of its own."""

    uniform: float  # From [0, 1).
    banned: Set[int] = frozenset()
    repeated: Set[int] = frozenset()  # The ids that get the penalty.


def draw_tokens(scores: Array, odds: Odds, draws: Sequence[Draw]) -> list[int]:
    """Return an id for each row of (rows, classes), or NO_TOKEN where all are banned."""
    if on_host(scores) or not suit_kernels(scores):
        rows = zip(to_host(scores), draws, strict=True)
        return [draw_token_on_host(row, odds, draw) for row, draw in rows]
    return cuda.draw_tokens(scores, draws, *odds)


def draw_token_on_host(scores: HostArray, odds: Odds, draw: Draw) -> int:
    """The definition of `draw_tokens`, for one row."""
    penalty, temperature, top_k, top_p = odds
    scores = scores.copy()
    if draw.repeated:
        repeated = np.fromiter(draw.repeated, np.intp)
        before = scores[repeated]
        scores[repeated] = np.where(before < 0, before * penalty, before / penalty)
    scores[list(draw.banned)] = -inf
    best = int(scores.argmax())
    if (highest := float(scores[best])) == -inf:
        return NO_TOKEN
    if temperature == 0:
        return best
    ids = None
    if top_k < len(scores):
        ids = np.flatnonzero(scores >= np.partition(scores, -top_k)[-top_k])
        scores = scores[ids]
    weights = np.subtract(scores, highest, dtype=np.float64)
    weights /= temperature
    np.exp(weights, out=weights)
    if top_p < 1:
        nucleus = _nucleus(weights, top_p)
        ids = nucleus if ids is None else ids[nucleus]
        weights = weights[nucleus]
    place = _place_of(draw.uniform, weights)
    return place if ids is None else int(ids[place])


def _place_of(share: float, weights: HostArray) -> int:
    """Where the running sum passes a share of the total. Plain sums of stretches find it sooner."""
    ends = np.add.reduceat(weights, np.arange(0, len(weights), _STRETCH)).cumsum()
    wanted = share * ends[-1]
    stretch = int(ends.searchsorted(wanted, side="right"))
    start, before = stretch * _STRETCH, ends[stretch - 1] if stretch else 0.0
    totals = weights[start : start + _STRETCH].cumsum()
    # If rounding leaves some over, the last one with any weight takes it.
    return start + int(min(totals.searchsorted(wanted - before, side="right"), totals.argmax()))


def _nucleus(weights: HostArray, share: float) -> HostArray:
    """The places of the fewest heaviest weights that make up a share of the total, in order."""
    total = weights.sum()
    # Those under this bound cannot together outweigh what is left out, so they need no sorting.
    places = np.flatnonzero(weights >= (1 - share) * total / (len(weights) + 1))
    heavy = weights[places]
    ranked = np.sort(heavy)[::-1]
    last = min(int(np.cumsum(ranked).searchsorted(share * total)), len(ranked) - 1)
    return places[heavy >= ranked[last]]
