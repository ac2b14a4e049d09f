"""Softmax with cross-entropy: the loss and its gradient from one pass over the scores."""

import numpy as np

from xpnlp.backend import Array, Namespace, namespace_of, on_host
from xpnlp.kernels.cpu import cross_entropy as cpu
from xpnlp.kernels.cuda import cross_entropy as cuda
from xpnlp.ops.context import empty, suit_kernels


def log_softmax(xp: Namespace, scores: Array) -> Array:
    shifted = scores - xp.max(scores, axis=-1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=-1, keepdims=True))


def cross_entropy(
    scores: Array, targets: Array, weights: Array, smoothing: float, gradient: Array | None
) -> Array:
    """The weighted loss of each row. Writes the gradient of their sum, if there is a place for it.

    `scores` is (rows, classes), and `gradient` may be the same array. `targets` are checked int32.
    """
    if not suit_kernels(scores, weights, scores if gradient is None else gradient):
        return cross_entropy_xp(namespace_of(scores), scores, targets, weights, smoothing, gradient)
    losses = empty(targets.shape, scores)
    kernels = cpu if on_host(scores) else cuda
    kernels.cross_entropy(scores, targets, weights, float(smoothing), losses, gradient)
    return losses


def cross_entropy_xp(
    xp: Namespace,
    scores: Array,
    targets: Array,
    weights: Array,
    smoothing: float,
    gradient: Array | None,
) -> Array:
    classes = scores.shape[1]
    one_hot = xp.astype(targets[:, None] == xp.arange(classes, dtype=np.int32), scores.dtype)
    wanted = (1 - smoothing) * one_hot + smoothing / classes
    log_p = log_softmax(xp, scores)
    if gradient is not None:
        gradient[...] = weights[:, None] * (xp.exp(log_p) - wanted)
    counts = (wanted > 0) & (weights[:, None] != 0)  # A score of -inf is harmless elsewhere.
    return -weights * xp.sum(wanted * xp.where(counts, log_p, 0), axis=1)
