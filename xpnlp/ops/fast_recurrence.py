"""What `recurrence.py` defines, with less work in the loop over time.

A step is one product and one kernel. All other products are taken once, for all the steps.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from xpnlp.backend import Array, namespace_of, on_host
from xpnlp.kernels.cpu.jit import launch
from xpnlp.kernels.formula import COLUMN, MATRIX
from xpnlp.ops.context import FLOAT32, empty, suit_kernels, zeros
from xpnlp.ops.elementwise import fused, where
from xpnlp.ops.products import (
    add_matmul,
    add_sum_of_rows,
    aligned_size,
    as_rows,
    matmul,
    prepared,
    unpacked,
    zero_padded,
)
from xpnlp.ops.recurrence import (
    Cell,
    State,
    TimeStep,
    Weights,
    gate_columns,
    recurrence_backward_xp,
    recurrence_xp,
)
from xpnlp.ops.scatter import gather_rows

_WORTH_GATHERING = 0.8  # With more of the rows in use, copying those costs more than it saves.


class History(NamedTuple):
    """What the backward needs of all the time steps."""

    xs: Array
    gates: Array  # (time, batch, gates * hidden), before their activations.
    states: Array  # (states, time + 1, batch, hidden), from the first state on.
    mask: Array | None  # (time, batch, 1)
    widths: list[int]  # For each step, how much of the batch comes before its masked end.


def recurrence(
    cell: Cell, weights: Weights, xs: Array, state: State, mask: Array | None
) -> tuple[Array, State, History | list[TimeStep]]:
    """Return h at every step, the last state, and a cache. The two matrices may be `prepared`."""
    xp, (steps, batch, _) = namespace_of(xs), xs.shape
    if not xs.dtype == weights.bias.dtype == FLOAT32:
        mask = xp.ones((steps, batch), dtype=xp.bool) if mask is None else xp.asarray(mask)
        return recurrence_xp(xp, cell, _unpacked(weights), xs, state, mask)

    size = state[0].shape[1]
    room = aligned_size(size, xs)
    allocate = empty if room == size else zeros
    padded_states = allocate((cell.states, steps + 1, len(state[0]), room), xs)
    states = padded_states[..., :size]
    for part, first in enumerate(state):
        states[part, 0] = first
    column = None if mask is None else xp.asarray(mask).astype(xs.dtype)[..., None]
    history = History(xs, _input_gates(weights, xs), states, column, _widths(mask, steps, batch))

    formula = cell.forward if mask is None else _masked_forward(cell)
    run_step = _step_kernel(formula, history, _cell_inputs(cell, history), list(states[:, 1:]))
    _, from_h = gate_columns(weights)
    hs, h_gates = padded_states[0], history.gates[..., from_h]
    Wh = prepared(zero_padded(weights.hidden, 0, room))
    for t, width in enumerate(history.widths):
        add_matmul(h_gates[t, :width], hs[t, :width], Wh)
        run_step(t)
    return xp.ascontiguousarray(states[0, 1:]), tuple(states[:, -1].copy()), history


def recurrence_backward(
    cell: Cell,
    weights: Weights,
    history: History | list[TimeStep],
    dhs: Array,
    dstate: State,
    gradients: Weights,
) -> tuple[Array, State]:
    """Add to the weights' `gradients`, and return those of xs and of the first state."""
    xp, weights = namespace_of(dhs), _unpacked(weights)
    if not isinstance(history, History):
        return recurrence_backward_xp(xp, cell, weights, history, dhs, dstate, gradients)

    xs, (from_x, from_h) = history.xs, gate_columns(weights)
    if dhs.dtype != FLOAT32 or dhs.strides[-1] != FLOAT32.itemsize:
        dhs = dhs.astype(FLOAT32, order="C")
    dgates = empty(history.gates.shape, xs)
    dstate = tuple(x.astype(FLOAT32, order="C") for x in dstate)  # Each step overwrites these.
    size = dhs.shape[-1]
    room = aligned_size(size, xs)
    dh = zero_padded(dstate[0], 1, room)
    dstate = dh[:, :size], *dstate[1:]

    formula = _backward(cell, is_masked=history.mask is not None)
    inputs = [dhs, *_cell_inputs(cell, history), *dstate]
    run_step = _step_kernel(formula, history, inputs, [*cell.split(dgates), *dstate])
    dh_gates, WhT = dgates[..., from_h], prepared(zero_padded(weights.hidden, 0, room).T)
    for t, width in reversed(list(enumerate(history.widths))):
        run_step(t)
        add_matmul(dh[:width], dh_gates[t, :width], WhT)

    dxs = matmul(as_rows(dgates)[:, from_x], weights.input.T).reshape(xs.shape)
    dgates, xs, hs = _rows_in_use(history.widths, dgates, xs, history.states[0, :-1])
    dWx, dWh, db = gradients
    add_sum_of_rows(db, dgates)
    add_matmul(dWx, xs.T, dgates[:, from_x])
    add_matmul(dWh, hs.T, dgates[:, from_h])
    return dxs, dstate


def recurrence_step(cell: Cell, weights: Weights, x: Array, state: State) -> State:
    """Return the state after one more x of (batch, size). There is no backward."""
    gates, (_, from_h) = _input_gates(weights, x), gate_columns(weights)
    add_matmul(gates[:, from_h], state[0], weights.hidden)
    inputs = *cell.split(gates), *state
    if not suit_kernels(gates, *state):
        return cell.forward.results(*inputs)
    following = tuple(empty((cell.states, *state[0].shape), gates))
    cell.forward.kernel((MATRIX,) * len(inputs), gates, cell.states)(inputs + following, (), ())
    return following


def _unpacked(weights: Weights) -> Weights:
    return Weights(unpacked(weights.input), unpacked(weights.hidden), weights.bias)


def _input_gates(weights: Weights, x: Array) -> Array:
    """x Wx + b, for one time step or for all."""
    bias, width = weights.bias, unpacked(weights.input).shape[1]
    if width == len(bias):
        return matmul(x, weights.input, bias)
    gates = empty((*x.shape[:-1], len(bias)), bias)
    matmul(as_rows(x), weights.input, bias[:width], out=as_rows(gates)[:, :width])
    launch(operator.setitem, gates[..., width:], ..., bias[width:])
    return gates


def _widths(mask: Array | None, steps: int, batch: int) -> list[int]:
    if mask is None or not on_host(mask):
        return [batch] * steps
    return (batch - np.argmax(mask[:, ::-1] > 0, axis=1)).tolist()


def _rows_in_use(widths: list[int], *arrays: Array) -> list[Array]:
    """Arrays of (time, batch, size) as rows, without the masked ends if those are many."""
    is_used = np.arange(arrays[0].shape[1]) < np.array(widths)[:, None]
    if is_used.mean() >= _WORTH_GATHERING:
        return [as_rows(x) for x in arrays]
    used = namespace_of(arrays[0]).asarray(np.flatnonzero(is_used).astype(np.int32))
    return [gather_rows(as_rows(x), used) for x in arrays]


def _cell_inputs(cell: Cell, history: History) -> list[Array]:
    inputs = [*cell.split(history.gates), *history.states]
    return inputs if history.mask is None else [history.mask, *inputs]


def _step_kernel(
    formula: fused, history: History, inputs: list[Array], outputs: list[Array]
) -> Callable[[int], None]:
    """A function that runs `formula` at one time. An array with no time axis serves every step."""
    kinds = tuple(COLUMN if x is history.mask else MATRIX for x in inputs)
    kernel, arrays = formula.kernel(kinds, history.xs, len(outputs)), inputs + outputs
    return lambda t: kernel(tuple([x[t] if x.ndim == 3 else x for x in arrays]), (), ())


@cache
def _masked_forward(cell: Cell) -> fused:
    def masked_cell(mask: Array, *inputs: Array) -> tuple[Array, ...]:
        pairs = zip(cell.forward.formula(*inputs), inputs[cell.gates :], strict=True)
        return tuple(where(mask > 0, new, old) for new, old in pairs)

    return fused(masked_cell)


@cache
def _backward(cell: Cell, is_masked: bool) -> fused:
    """The cell's backward, with the gradient from above and the mask folded in."""

    def cell_backward(from_above: Array, *inputs: Array) -> tuple[Array, ...]:
        gates_and_state, (dh, *others) = inputs[: -cell.states], inputs[-cell.states :]
        return cell.backward.formula(*gates_and_state, dh + from_above, *others)

    def masked_cell_backward(from_above: Array, mask: Array, *inputs: Array) -> tuple[Array, ...]:
        dh, *others = inputs[-cell.states :]
        at_padding = [0] * cell.gates + [dh + from_above, *others]
        pairs = zip(cell_backward(from_above, *inputs), at_padding, strict=True)
        return tuple(where(mask > 0, real, padding) for real, padding in pairs)

    return fused(masked_cell_backward if is_masked else cell_backward)
