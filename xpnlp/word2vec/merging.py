"""Merging what several ranks have learned about the same rows.

Training pulls a row toward a resting point: fast along the few directions in which the other
table's rows are long, and slowly along the rest. After a pull of strength x, it has come
1 - exp(-x) of the way. Where the ranks have each come all the way, the sum of their moves
overshoots, and their mean is right. Where they have barely begun, the sum is right, and the mean
throws work away. So each direction of each row gets the weight that turns the sum into the move
that one rank would have made with all the pull.
"""

from typing import NamedTuple

import numpy as np

from xpnlp.backend import Array, HostArray, Namespace, namespace_of, to_host
from xpnlp.ops.windows import StepShape
from xpnlp.runtime.ranks import Ranks

SLOPE = 0.14  # Of the sigmoid, at a typical score.
_PUSH = 0.25  # Chosen on 8 ranks, whose quality is 0.01 lower with a third of it.
_DIRECTIONS = 16
_SAMPLE = 1024
_ITERATIONS = 4


class Landscape(NamedTuple):
    """How strongly training pulls a row back, by direction."""

    directions: Array  # (size, directions): orthonormal, the steepest first.
    curvatures: Array  # (directions + 1,): along each of those, and along any other.


class Drift(NamedTuple):
    """The way in which skip-gram's input rows all move together, when ranks merge them.

    Chaining pushes a window's inputs toward their mean. On one rank, the jitter of the output rows
    pulls them back as hard. A merge averages that jitter away, so it has to pull in its place.
    """

    directions: Array  # (size, 2): the outputs' steepest, and the rest of the inputs' mean.
    curvatures: Array  # (2,): along each.

    @classmethod
    def of(cls, xp: Namespace, inputs: HostArray, outputs: HostArray) -> "Drift":
        """Return the drift of tables with these typical rows."""
        steepest, mean = landscape_of(outputs).directions[:, 0], inputs.mean(axis=0)
        directions = np.linalg.qr(np.stack([steepest, mean], axis=1)).Q
        curvatures = SLOPE * np.square(outputs @ directions).mean(axis=0)
        return cls(xp.asarray(directions), xp.asarray(curvatures))

    def undone(self, rows: Array, effort: Array, push: Array) -> Array:
        """Return rows that are pulled back along both directions, by `push` for each effort."""
        pull = push + self.curvatures + 1e-12
        shares = push / pull * _way_come(pull * effort)
        return rows - (shares * (rows @ self.directions)) @ self.directions.T


def push_of(shape: StepShape, alpha: float) -> float:
    """Return how hard a merge pulls inputs back. Chaining's push grows with the rate and window."""
    return _PUSH * alpha * shape.part if shape.skip_gram else 0.0


def efforts_of(shape: StepShape, members: float, alpha: float) -> tuple[float, float]:
    """Return the sum of the learning rates that one use brings to an input row, and to a target."""
    # A mean of contexts is shorter than they are, and pulls on its targets that much less.
    is_mean = shape.cbow_mean and not shape.skip_gram
    as_target = alpha / members if is_mean else alpha * members
    return alpha * (shape.noise_targets + shape.depth / 2), as_target


def typical_rows(touches: HostArray) -> HostArray:
    """Return a sample of a table's rows, in which each is as common as it is in windows."""
    shares = np.cumsum(touches) / (touches.sum() or 1)
    return shares[:-1].searchsorted((np.arange(_SAMPLE) + 0.5) / _SAMPLE)


def landscape_of(rows: HostArray) -> Landscape:
    """Return what a table with these typical rows is to the other: their principal axes."""
    size = rows.shape[1]
    shape = size, min(_DIRECTIONS, size)
    directions = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    for _ in range(_ITERATIONS):  # Orthogonal iteration.
        directions = np.linalg.qr(rows.T @ (rows @ directions)).Q
    squares = np.square(rows @ directions).sum(axis=0)
    rest = max(np.vdot(rows, rows) - squares.sum(), 0) / max(size - len(squares), 1)
    return Landscape(directions, np.append(squares, rest).astype(np.float32) * (SLOPE / _SAMPLE))


def weighted_moves(landscape: Landscape, effort: Array, movers: Array, moves: Array) -> Array:
    """Return what to add to rows for these moves. So many movers shared each row's `effort`."""
    directions, curvatures = landscape
    weights = merge_weights(effort * curvatures + 1e-12, movers)
    along = ((moves @ directions) * (weights[:, :-1] - weights[:, -1:])) @ directions.T
    return along + moves * weights[:, -1:]


def merge_weights(pull: Array, movers: Array) -> Array:
    """Return the weight for the summed moves of so many ranks, which shared that much pull."""
    return _way_come(pull) / (movers * _way_come(pull / movers))


def _way_come(pull: Array) -> Array:
    """1 - exp(-pull). NumPy's tanh is several times as fast as its expm1."""
    half = namespace_of(pull).tanh(pull / 2)
    return 2 * half / (1 + half)


class SharedTable:
    """A table that this rank trains, beside its rows as all ranks last agreed on them."""

    def __init__(self, ranks: Ranks, table: Array, touches: HostArray, floats_at_once: int) -> None:
        """`touches` is how many windows of a round are expected to touch each row."""
        self.ranks, self.xp, self._floats_at_once = ranks, namespace_of(table), floats_at_once
        order = np.argsort(-touches, kind="stable")
        self.table, self.order = table, self.xp.asarray(order)
        self.agreed = self.table[self.order]  # The busiest first.
        # The sum of the learning rates of this rank's updates, since each row was last merged.
        self.effort = self.xp.zeros(len(order), dtype=np.float32)
        self._rising = touches[order[::-1]]
        self._sample = self.xp.asarray(typical_rows(touches[order]))

    def rows_touched(self, least: float) -> int:
        """Return how many rows a round is expected to touch at least so often."""
        return len(self._rising) - int(self._rising.searchsorted(least))

    def typical(self) -> HostArray:
        """Return a sample of the agreed rows, in which each is as common as it is in windows."""
        return to_host(self.agreed[self._sample])

    def landscape(self) -> Landscape:
        """Return what this table is to the other."""
        return Landscape(*map(self.xp.asarray, landscape_of(self.typical())))

    def merge(
        self, count: int, landscape: Landscape, drift: Drift | None = None, push: float = 0.0
    ) -> None:
        """Merge those of the `count` busiest rows that any rank has changed."""
        xp = self.xp
        effort = self.effort[self.order[:count]]
        self.effort[self.order[:count]] = 0
        sums = xp.stack([effort, effort * effort])
        self.ranks.add_up(sums)
        changed = xp.flatnonzero(sums[0])
        step = self._floats_at_once // len(landscape.directions)
        for start in range(0, len(changed), step):
            places = changed[start : start + step]
            rows, agreed = self.order[places], self.agreed[places]
            moved = self.table[rows]
            moved -= agreed
            self.ranks.add_up(moved)
            total, squares = sums[:, places, None]
            movers = (total * total + 1e-30) / (squares + 1e-30)  # 1 if only one rank had the word.
            agreed += weighted_moves(landscape, total, movers, moved)
            if drift and push:
                agreed = drift.undone(agreed, total, push * (1 - 1 / movers))
            self.table[rows] = self.agreed[places] = agreed
