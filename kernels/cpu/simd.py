"""Vectors of float32 as values in Numba code.

LLVM keeps such a value in as many registers as it takes, on any processor. So a kernel can hold
a whole row of a table in a variable and write `row + weight * other`.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Floats: TypeAlias = Any

LANES = 16  # One cache line, and one AVX-512 register.
_INT32 = ir.IntType(32)
_INTEGERS = ir.VectorType(_INT32, LANES)
_PIECE = ir.VectorType(ir.FloatType(), LANES)
_FUSE = ("contract",)  # a * b + c may become one instruction. NaN stays NaN.


class FloatsType(types.Type):
    """An array of pieces of LANES floats. LLVM would take one <112 x float> apart into scalars."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.llvm = ir.ArrayType(_PIECE, size // LANES)
        super().__init__(f"Floats{size}")


@register_model(FloatsType)
class _FloatsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: FloatsType) -> None:
        super().__init__(manager, kind, kind.llvm)


def _shuffle(builder: Any, left: Any, right: Any, lanes: Iterable[int]) -> Any:
    return builder.shuffle_vector(left, right, _INTEGERS(list(lanes)))


def _addresses(builder: Any, start: Any, offset: Any, count: int) -> list[Any]:
    first = builder.bitcast(builder.gep(start, [offset]), _PIECE.as_pointer())
    return [builder.gep(first, [_INT32(piece)]) for piece in range(count)]


def _lane_by_lane(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The intrinsic that applies `emit` to each piece. A scalar argument is repeated."""
    result = next(kind for kind in kinds if isinstance(kind, FloatsType))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pieces(value: Any, kind: Any) -> list[Any]:
            if isinstance(kind, FloatsType):
                return cgutils.unpack_tuple(builder, value)
            scalar = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_PIECE(None), scalar, _INT32(0))
            return [_shuffle(builder, first, first, [0] * LANES)] * result.llvm.count

        operands = zip(*map(pieces, args, kinds), strict=True)
        return cgutils.pack_array(builder, [emit(builder, *each) for each in operands])

    return result(*kinds), build


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, piece: Any) -> Any:
        kind, full_name = ir.FunctionType(_PIECE, [_PIECE]), f"llvm.{name}.v{LANES}f32"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, full_name), [piece]
        )

    return emit


def _define_operator(instruction: str, *operators: Callable[..., Any]) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=_FUSE)

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _lane_by_lane(emit, left, right)

    def choose(left, right):  # type: ignore[no-untyped-def]  # Must match the lambda's signature.
        if isinstance(left, FloatsType) or isinstance(right, FloatsType):
            return lambda left, right: apply(left, right)
        return None

    for python_operator in operators:
        overload(python_operator, inline="always")(choose)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)


@intrinsic(prefer_literal=True)
def zeros(_: Any, size: Any) -> Any:
    """`size` must be a constant multiple of LANES."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = FloatsType(size.literal_value)
    return kind(size), lambda *_: kind.llvm(None)


@intrinsic
def size_of(_: Any, vector: Any) -> Any:
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.size)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ..., LANES - 1."""
    kind = FloatsType(LANES)
    return kind(), lambda *_: kind.llvm([_PIECE([float(lane) for lane in range(LANES)])])


@intrinsic
def load(_: Any, start: Any, offset: Any, like: Any) -> Any:
    """As many floats as `like` holds, from start[offset] on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _addresses(builder, args[0], args[1], like.llvm.count)
        return cgutils.pack_array(builder, [builder.load(at, align=4) for at in addresses])

    return like(start, types.intp, like), build


@intrinsic
def store(_: Any, start: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for piece, address in enumerate(_addresses(builder, args[0], args[1], vector.llvm.count)):
            builder.store(builder.extract_value(args[2], piece), address, align=4)

    return types.void(start, types.intp, vector), build


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left < right, and `otherwise` in the rest."""

    def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _lane_by_lane(emit, left, right, then, otherwise)


@intrinsic
def absolute(_: Any, vector: Any) -> Any:
    return _lane_by_lane(_llvm_function("fabs"), vector)


@intrinsic
def nearest_integer(_: Any, vector: Any) -> Any:
    return _lane_by_lane(_llvm_function("rint"), vector)


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """2 ** exponent for whole numbers from -126 to 127, built from the bits of a float."""

    def emit(builder: Any, piece: Any) -> Any:
        biased = builder.add(builder.fptosi(piece, _INTEGERS), _INTEGERS([127] * LANES))
        return builder.bitcast(builder.shl(biased, _INTEGERS([23] * LANES)), _PIECE)

    return _lane_by_lane(emit, exponent)


@intrinsic
def add_products(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """Add left * right into the LANES lanes of `sums`: a dot product, short of its last sum."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [total], lefts, rights = (cgutils.unpack_tuple(builder, value) for value in args)
        for a, b in zip(lefts, rights, strict=True):
            total = builder.fadd(total, builder.fmul(a, b, flags=_FUSE), flags=_FUSE)
        return cgutils.pack_array(builder, [total])

    return sums(sums, left, right), build


@intrinsic
def row_sums(_: Any, start: Any, offset: Any) -> Any:
    """The row sums of the LANES x LANES matrix at start[offset], far cheaper than one by one."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [builder.load(at, align=4) for at in _addresses(builder, args[0], args[1], LANES)]
        bit = 1
        while len(rows) > 1:
            # Two rows become one: lanes with `bit` clear sum the first, the others the second.
            own = [lane + LANES * bool(lane & bit) for lane in range(LANES)]
            partner = [lane ^ bit for lane in own]
            rows = [
                builder.fadd(_shuffle(builder, a, b, own), _shuffle(builder, a, b, partner))
                for a, b in zip(rows[::2], rows[1::2], strict=True)
            ]
            bit *= 2
        return cgutils.pack_array(builder, rows)

    return FloatsType(LANES)(start, types.intp), build


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of a vector of LANES floats."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [total], bit = cgutils.unpack_tuple(builder, args[0]), LANES
        while bit := bit // 2:
            partners = _shuffle(builder, total, total, (lane ^ bit for lane in range(LANES)))
            total = builder.fadd(total, partners)
        return builder.extract_element(total, _INT32(0))

    return types.float32(vector), build
