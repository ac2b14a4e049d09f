"""Rows of float32 to and from decimal text, far faster than Python's `repr` and `float`."""

import math

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.kernels.cpu.jit import inlined, kernel
from xpnlp.kernels.cpu.memory import Pointer, pointer

MAX_NUMBER_BYTES = 16  # " -0.000123456789" and " -1.23456789e-45"

_SPACE, _TAB, _LF, _CR, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _E = b" \t\n\r+-.09e"
_POWERS = np.array([float(f"1e{n}") for n in range(309)])
_LOWER_CASE = 0x20


@inlined
def _scale(number: float, exponent: int) -> float:
    """number * 10 ** exponent. Positive powers of ten are exact up to 1e22, so it divides."""
    power = _POWERS[min(abs(exponent), len(_POWERS) - 1)]
    return number * power if exponent >= 0 else number / power


@inlined
def _write_digits(out: Pointer, place: int, digits: int, count: int, point: int) -> int:
    """Write `count` digits, with a point after the first `point` of them if more follow."""
    rest = np.uint64(digits)
    for k in range(count - 1, -1, -1):
        out[place + k + (k >= point)] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    if point >= count:
        return place + count
    out[place + point] = _POINT
    return place + count + 1


@inlined
def _write_number(out: Pointer, place: int, value: np.float32) -> int:
    """Write few digits that read back as `value`. Nine always do."""
    out[place] = _MINUS
    place += math.copysign(1, value) < 0
    size = abs(np.float64(value))
    if size == 0:
        return _write_digits(out, place, 0, 1, 1)
    exponent = math.floor(math.log10(size))
    for count in range(7, 10):
        digits = int(_scale(size, count - 1 - exponent) + 0.5)
        if np.float32(_scale(digits, exponent + 1 - count)) == abs(value):
            break
    if digits >= _POWERS[count]:  # Rounding carried into one more digit.
        count, exponent = count + 1, exponent + 1
    while digits % 10 == 0:
        digits, count = digits // 10, count - 1
    if -4 <= exponent < 0:
        return _write_digits(out, place, digits, count - exponent, 1)
    if 0 <= exponent < count:
        return _write_digits(out, place, digits, count, exponent + 1)
    place = _write_digits(out, place, digits, count, 1)
    out[place], out[place + 1] = _E, _MINUS if exponent < 0 else _PLUS
    return _write_digits(out, place + 2, abs(exponent), 2, 2)


@kernel
def write_rows(vectors: HostArray, out: HostArray, ends: HostArray) -> None:
    """Write each row as " 0.5 -1.25\\n", and note where it ends. The numbers must be finite."""
    place = 0
    for row in range(vectors.shape[0]):
        for column in range(vectors.shape[1]):
            out[place] = _SPACE
            place = _write_number(pointer(out), place + 1, vectors[row, column])
        out[place] = _LF
        place += 1
        ends[row] = place


@inlined
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | (byte == _CR)


@inlined
def _read_number(text: Pointer, place: int, end: int) -> float:
    """The decimal number in text[place:end], or NaN if it is anything else."""
    sign = -1.0 if text[place] == _MINUS else 1.0
    place += (text[place] == _MINUS) | (text[place] == _PLUS)
    digits = exponent = seen = after_point = 0
    while place < end:
        if _ZERO <= text[place] <= _NINE:
            if digits < 10**17:
                digits = digits * 10 + (text[place] - _ZERO)
                exponent -= after_point
            else:  # Further digits cannot change a float32.
                exponent += 1 - after_point
            seen += 1
        elif text[place] == _POINT and not after_point:
            after_point = 1
        else:
            break
        place += 1
    if place + 1 < end and text[place] | _LOWER_CASE == _E:
        direction = -1 if text[place + 1] == _MINUS else 1
        place += 1 + (place + 2 < end and (text[place + 1] == _MINUS or text[place + 1] == _PLUS))
        power = 0
        while place < end and _ZERO <= text[place] <= _NINE:
            power = min(power * 10 + (text[place] - _ZERO), 9999)
            place += 1
        exponent += direction * power
    return sign * _scale(digits, exponent) if seen and place == end else math.nan


@kernel
def read_rows(
    text: HostArray, starts: HostArray, ends: HostArray, vectors: HostArray, key_ends: HostArray
) -> int:
    """Fill a row of `vectors` from each line, right to left, and note where its key ends.

    Returns the number of lines read, which stops short at one without enough finite numbers.
    """
    data = pointer(text)
    for row in range(len(starts)):
        start, place = starts[row], ends[row]
        for column in range(vectors.shape[1] - 1, -1, -1):
            while place > start and _is_blank(data[place - 1]):
                place -= 1
            end = place
            while place > start and not _is_blank(data[place - 1]):
                place -= 1
            number = np.float32(_read_number(data, place, end))
            if place == start or not math.isfinite(number):
                return row
            vectors[row, column] = number
        key_ends[row] = place - 1
    return len(starts)
