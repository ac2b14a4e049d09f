"""The training step of the word2vec family.

An input is the mean or the sum of a bag of rows. It is scored against targets, each a row with a
label, and both sides move. The members of a window are its context words, each with its n-grams,
and then its document's tags. In skip-gram each member is a bag; in CBOW all are one bag.

In negative sampling the targets are the centre word, labelled 1, and a few random words, labelled
0. In hierarchical softmax they are the nodes of the centre's Huffman path, labelled by its code.
"""

from typing import NamedTuple

import numpy as np

from xpnlp.backend import Array, Namespace, on_host
from xpnlp.kernels.cpu import negative_sampling as cpu
from xpnlp.kernels.cpu.negative_sampling import sentence_losses, train_sentences
from xpnlp.kernels.cuda import negative_sampling as cuda
from xpnlp.kernels.windows import (
    NO_HOT_ROWS,
    SUMMED_STEPS,
    HotRows,
    Lanes,
    Rate,
    StepShape,
    Windows,
    Wiring,
    first_window_of,
)
from xpnlp.ops.row_lists import entries_of, padded_lists, sizes_of
from xpnlp.ops.scatter import scatter_add

__all__ = [
    "sentence_losses",
    "step_shape",
    "train_sentences",
    "train_windows",
    "train_windows_xp",
]

# Inputs that share targets are all scored before any moves them, so a wide window is trained in
# parts. The rows of a part also have to fit a CPU's L1 cache and a CUDA block's shared memory.
_MAX_PART = 16
_PART_FLOATS = 8192


class _Bags(NamedTuple):
    """The inputs of some windows. Entry k puts the table's row rows[k] in the bag bags[k]."""

    rows: Array
    bags: Array  # Counted through all the windows.
    per_window: int


class _SummedRows:
    """A view of rows whose changes no window sees until they are written."""

    def __init__(self, xp: Namespace, rows: Array) -> None:
        self._rows, self._written, self._sums = rows, rows.copy(), xp.zeros_like(rows)

    def hold_back(self) -> None:
        self._sums += self._rows - self._written
        self._rows[...] = self._written

    def write(self) -> None:
        self._written += self._sums
        self._rows[...], self._sums[...] = self._written, 0


def step_shape(
    skip_gram: bool,
    cbow_mean: bool,
    vector_size: int,
    width: int,
    radius: int,
    negative: int,
    wiring: Wiring,
) -> StepShape:
    """Return what a kernel is compiled for. A padded row has `width` floats."""
    ngrams, tags, depth = (int(np.diff(lists.starts).max(initial=0)) for lists in wiring)
    fitting = _PART_FLOATS // (vector_size + 2 * (1 + negative + depth))
    part = max(min(2 * radius + tags, _MAX_PART, fitting), 1)
    is_mean = cbow_mean or skip_gram
    return StepShape(skip_gram, is_mean, width, negative, part, ngrams > 0, tags, depth)


def train_windows(
    w_in: Array,
    w_out: Array,
    windows: Windows,
    wiring: Wiring,
    shape: StepShape,
    lanes: Lanes,
    steps: range,
    rate: Rate,
    hot: tuple[HotRows, ...] = NO_HOT_ROWS,
) -> float:
    """Take some steps of gradient descent in place, and return the sum of the losses.

    Where a row occurs twice in a step, a kernel's second use of it may see the first one's change.
    """
    if on_host(w_in):
        return cpu.train_windows(w_in, w_out, windows, wiring, shape, lanes, steps, rate, hot)
    return cuda.train_windows(w_in, w_out, windows, wiring, shape, lanes, steps, rate)


def train_windows_xp(
    xp: Namespace,
    w_in: Array,
    w_out: Array,
    windows: Windows,
    wiring: Wiring,
    shape: StepShape,
    lanes: Lanes,
    steps: range,
    rate: Rate,
) -> float:
    """The definition. As on a GPU, the windows of a step all read, and then all add."""
    loss = xp.zeros((), dtype=xp.float64)
    tables = zip((w_in, w_out), lanes.summed_rows, strict=True)
    summed = [_SummedRows(xp, table[rows.start : rows.stop]) for table, rows in tables if rows]
    for step in steps:
        i = first_window_of(step, lanes.count, lanes.length) + lanes.length * xp.arange(lanes.count)
        i = i[i < windows.words.shape[0]]
        alpha = rate.start + step * rate.slope
        members, is_word, present = _members(xp, windows, wiring, i)
        size = shape.part if shape.skip_gram else max(members.shape[1], 1)
        for number, start in enumerate(range(0, members.shape[1], size)):
            part = (grid[:, start : start + size] for grid in (members, is_word, present))
            bags = _bags(xp, wiring, shape, *part)
            targets, signs = _targets(xp, windows, wiring, shape, i, number)
            loss += _step(xp, w_in, w_out, bags, targets, signs, shape, lanes, alpha)
            for rows in summed:
                rows.hold_back()
        if (step + 1) % SUMMED_STEPS == 0 or step == steps[-1]:
            for rows in summed:
                rows.write()
    return float(loss)


def _members(xp: Namespace, windows: Windows, wiring: Wiring, i: Array) -> tuple[Array, ...]:
    """Three grids of (windows, members): each one's row, if it is a word, and if it is there."""
    contexts = (windows.stop[i] - windows.first[i] - 1)[:, None]
    has_tags = wiring.tags.rows.shape[0] > 0
    sizes = contexts + sizes_of(wiring.tags, windows.sentence[i])[:, None] if has_tags else contexts
    member = xp.arange(int(xp.max(sizes)))
    is_word, present = member < contexts, member < sizes
    places = windows.first[i][:, None] + member
    places = places + (places >= i[:, None])  # Step over the centre.
    rows = windows.words[xp.where(is_word, places, 0)]
    if has_tags:
        places = wiring.tags.starts[windows.sentence[i]][:, None] + member - contexts
        rows = xp.where(is_word, rows, wiring.tags.rows[xp.where(present & ~is_word, places, 0)])
    return rows, is_word, present


def _bags(
    xp: Namespace, wiring: Wiring, shape: StepShape, members: Array, is_word: Array, present: Array
) -> _Bags:
    window, member = xp.nonzero(present)
    per_window = members.shape[1] if shape.skip_gram else 1
    rows, bags = members[present], window * per_window + (member if shape.skip_gram else 0)
    if shape.has_ngrams:
        words = is_word[present]
        owners, ngrams = entries_of(xp, wiring.ngrams, rows[words])
        rows, bags = xp.concat([rows, ngrams]), xp.concat([bags, bags[words][owners]])
    return _Bags(rows, bags, per_window)


def _targets(
    xp: Namespace, windows: Windows, wiring: Wiring, shape: StepShape, i: Array, part: int
) -> tuple[Array, Array]:
    """The rows, (windows, targets), and their signs: 1 for the label 1, -1 for 0, and 0 to skip."""
    rows, signs, centres = [], [], windows.words[i][:, None]
    if shape.negative:
        noise = windows.negatives[(windows.noise_set[i] + part) % windows.negatives.shape[0]]
        rows += [centres, noise]
        signs += [xp.ones_like(centres), xp.where(noise == centres, 0, -1)]
    if shape.depth:
        path, present = padded_lists(xp, wiring.paths, windows.words[i])
        rows.append(path >> 1)
        signs.append(present * (2 * (path & 1) - 1))
    return xp.concat(rows, axis=1), xp.concat(signs, axis=1)


def _step(
    xp: Namespace,
    w_in: Array,
    w_out: Array,
    entries: _Bags,
    targets: Array,
    signs: Array,
    shape: StepShape,
    lanes: Lanes,
    alpha: float,
) -> Array:
    rows, bags, per_window = entries
    grid = targets.shape[0], per_window, -1
    sums = xp.zeros((targets.shape[0] * per_window, w_in.shape[1]), dtype=w_in.dtype)
    sizes = xp.zeros_like(sums[:, :1])
    scatter_add(sums, bags, w_in[rows])
    xp.add.at(sizes[:, 0], bags, 1)
    inputs = xp.reshape(sums / xp.maximum(sizes, 1) if shape.cbow_mean else sums, grid)
    outputs = w_out[targets]

    signs = xp.astype(signs, w_in.dtype)[:, None, :] * xp.reshape(sizes > 0, grid)
    margins = signs * (inputs @ xp.matrix_transpose(outputs))  # (windows, inputs, targets)
    losses = xp.logaddexp(xp.zeros_like(margins), -margins)
    errors = signs * -xp.expm1(-losses)  # label - sigmoid(score)

    def rates(limit: Array | None, rows: Array) -> Array:
        return alpha if limit is None else xp.minimum(limit[rows], alpha)[..., None]

    gradients = errors @ outputs
    if shape.moves_targets:
        pulls = xp.matrix_transpose(errors) * rates(lanes.output_limit, targets)
        scatter_add(w_out, targets, pulls @ inputs)
        # Each input meets the targets as those before it have left them. That draws the inputs of
        # a window together, which is most of what baskets and other wide windows can teach.
        gradients = gradients + xp.tril(errors @ pulls, k=-1) @ inputs
    gradients = xp.reshape(gradients, sums.shape)
    # As in gensim, each row gets the whole gradient of a mean, or its share of a sum's.
    if not shape.cbow_mean:
        gradients = gradients / xp.maximum(sizes, 1)
    scatter_add(w_in, rows, gradients[bags] * rates(lanes.input_limit, rows))
    return xp.sum(signs * signs * losses)
