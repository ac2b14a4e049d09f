"""softmax(scale * q k^T) v for each head of each sequence, and its backward.

Queries, keys and values are matrices of rows, whose columns the heads share out. A `Layout` says
which rows make up each sequence. A row that is in none, or a query with no keys, gets zeros.
"""

import operator
from collections.abc import Sequence

from xpnlp.backend import Array, Namespace, namespace_of, on_host
from xpnlp.errors import InputError
from xpnlp.kernels.cpu import attention as cpu
from xpnlp.kernels.cpu.jit import launch
from xpnlp.kernels.cuda import attention as cuda
from xpnlp.kernels.cuda import batched_attention
from xpnlp.ops.context import FLOAT32, empty, in_tf32, zeros
from xpnlp.ops.cross_entropy import log_softmax
from xpnlp.ops.products import batched_matmul
from xpnlp.ops.sequences import CheckedSequences, Layout, Sequences, checked_layout


def attention(q: Array, k: Array, v: Array, layout: Layout, heads: int, scale: float) -> Array:
    """Return a row of output for each row of q."""
    layout = checked_layout(namespace_of(q), layout, len(q), len(k))
    if not _suit_kernel(heads, (q,), (k, v)):
        return attention_xp(namespace_of(q), q, k, v, layout, heads, scale)
    out = empty(q.shape, q)
    _clear_unless_covered(out, layout.queries)
    if on_host(q) or cuda.suits(layout, q.shape[1] // heads):
        (cpu if on_host(q) else cuda).attention(q, k, v, layout, heads, scale, out)
    else:
        batched_attention.attention(q, k, v, layout, heads, scale, out, in_tf32())
    return out


def attention_backward(
    dout: Array,
    inputs: Sequence[Array],
    layout: Layout,
    heads: int,
    scale: float,
    gradients: Sequence[Array],
) -> None:
    """Write the three `gradients` of the `inputs` q, k and v."""
    (q, k, v), (dq, dk, dv) = inputs, gradients
    layout = checked_layout(namespace_of(q), layout, len(q), len(k), for_backward=True)
    if _suit_kernel(heads, (q, dout, dq), (k, v, dk, dv)):
        _clear_unless_covered(dq, layout.queries)
        _clear_unless_covered(dk, layout.keys)
        _clear_unless_covered(dv, layout.keys)
        arguments = dout, inputs, layout, heads, scale, gradients
        if on_host(q) or cuda.suits(layout, q.shape[1] // heads):
            (cpu if on_host(q) else cuda).attention_backward(*arguments)
        else:
            batched_attention.attention_backward(*arguments, in_tf32())
        return
    results = attention_backward_xp(namespace_of(dout), dout, inputs, layout, heads, scale)
    for gradient, result in zip(gradients, results, strict=True):
        gradient[...] = result


def _clear_unless_covered(result: Array, sequences: Sequences) -> None:
    """The kernels write only the rows of the sequences. In a graph, those change unseen."""
    is_covered = isinstance(sequences, CheckedSequences) and sequences.rows_used == len(result)
    if not (on_host(result) and is_covered):
        launch(operator.setitem, result, ..., 0)


def _suit_kernel(heads: int, of_queries: Sequence[Array], of_keys: Sequence[Array]) -> bool:
    """Whether a kernel can take these matrices. Those that do not fit each other are refused."""
    q = of_queries[0]
    if q.ndim != 2 or q.shape[1] % heads:
        raise InputError(f"attention takes rows whose size {heads} heads can share, not {q.shape}")
    for matrices in of_queries, of_keys:
        shape = len(matrices[0]), q.shape[1]
        if any(x.shape != shape for x in matrices):
            raise InputError(f"attention got {[x.shape for x in matrices]}, for {shape} each")
    return all(x.dtype == FLOAT32 and x.strides[1] == 4 for x in (*of_queries, *of_keys))


def attention_xp(
    xp: Namespace, q: Array, k: Array, v: Array, layout: Layout, heads: int, scale: float
) -> Array:
    """The definition of `attention`."""
    weights = attention_weights(xp, q, k, layout, heads, scale)
    out = batched_matmul(weights, padded(v, layout.keys, heads))
    return unpadded(xp, out, layout.queries, len(q))


def attention_backward_xp(
    xp: Namespace, dout: Array, inputs: Sequence[Array], layout: Layout, heads: int, scale: float
) -> tuple[Array, Array, Array]:
    """The definition of `attention_backward`, which returns the three gradients."""
    (q, k, v), (queries, keys, _) = inputs, layout
    weights, dout = attention_weights(xp, q, k, layout, heads, scale), padded(dout, queries, heads)
    dweights = batched_matmul(dout, padded(v, keys, heads).swapaxes(2, 3))
    dscores = weights * (dweights - xp.sum(weights * dweights, axis=3, keepdims=True))
    dq = batched_matmul(scale * dscores, padded(k, keys, heads))
    dk = batched_matmul(scale * dscores.swapaxes(2, 3), padded(q, queries, heads))
    dv = batched_matmul(weights.swapaxes(2, 3), dout)
    dk, dv = unpadded(xp, dk, keys, len(k)), unpadded(xp, dv, keys, len(v))
    return unpadded(xp, dq, queries, len(q)), dk, dv


def attention_weights(
    xp: Namespace, q: Array, k: Array, layout: Layout, heads: int, scale: float
) -> Array:
    """Return softmax(scale * q k^T), of shape (sequences, heads, queries, keys)."""
    q, k = padded(q, layout.queries, heads), padded(k, layout.keys, heads)
    return softmax_over_keys(xp, batched_matmul(scale * q, k.swapaxes(2, 3)), layout)


def softmax_over_keys(xp: Namespace, scores: Array, layout: Layout) -> Array:
    """Return the softmax of (sequences, heads, queries, keys), with zeros for all padding."""
    query, key = xp.arange(scores.shape[2])[:, None], xp.arange(scores.shape[3])
    query_counts = layout.queries.counts[:, None, None, None]
    visible = layout.keys.counts[:, None, None, None]
    if layout.causal:  # Each later query hides one more key from this one.
        visible = visible - xp.maximum(query_counts - 1 - query, 0)
    is_scored = key < xp.maximum(visible, 1)  # The softmax of no keys would be NaN.
    weights = xp.exp(log_softmax(xp, xp.where(is_scored, scores, -xp.inf)))
    return xp.where((query < query_counts) & (visible > 0), weights, 0)


def padded(x: Array, sequences: Sequences, heads: int = 1) -> Array:
    """Return rows as (sequences, heads, longest, head size)."""
    return x[sequences.rows].reshape(*sequences.rows.shape, heads, -1).swapaxes(1, 2)


def unpadded(xp: Namespace, x: Array, sequences: Sequences, rows: int) -> Array:
    """Return a matrix of so many rows, from what `padded` gives."""
    is_real = xp.arange(x.shape[2]) < sequences.counts[:, None]
    out = zeros((rows + 1, x.shape[1] * x.shape[3]), x)  # Padding goes to the spare row.
    out[xp.where(is_real, sequences.rows, rows)] = x.swapaxes(1, 2).reshape(*is_real.shape, -1)
    return out[:rows]
