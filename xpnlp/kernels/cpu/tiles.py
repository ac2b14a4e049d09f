"""The register tile of a matrix product, and the moves that lay out its operands."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from xpnlp.kernels.cpu.simd import (
    FEATURES,
    FUSE,
    HAS_AVX512,
    INT32,
    INTEGERS,
    LANES,
    PIECE,
    FloatsType,
    addresses,
    lane_by_lane,
    repeated,
    shuffle,
)

# Intel has the bfloat16 instruction too, but at no more than float32's rate. Only AMD has SSE4a.
HAS_FAST_BFLOAT16 = "+avx512bf16" in FEATURES and "+sse4a" in FEATURES
# The sums take 24 of the 32 registers of AVX-512 or NEON, and 12 of the 16 of AVX2.
TILE_ROWS = 6
TILE_COLUMNS = 4 * LANES if HAS_AVX512 else LANES


def _outer_product(add_product: Any) -> Any:
    """A function that returns sums[i, :] + column[i * stride] * row, for each row i of `sums`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, row = cgutils.unpack_tuple(builder, args[0]), cgutils.unpack_tuple(builder, args[3])
        results: list[Any] = []
        for i in range(len(sums) // len(row)):
            place = builder.gep(args[1], [builder.mul(args[2], args[2].type(i))])
            factor = repeated(builder, builder.load(place))
            for piece in row:
                results.append(add_product(builder, sums[len(results)], factor, piece))
        return cgutils.pack_array(builder, results)

    return intrinsic(
        lambda _, sums, column, stride, row: (sums(sums, column, types.intp, row), build)
    )


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, b, flags=FUSE), flags=FUSE)


def _add_two_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    kind = ir.FunctionType(PIECE, [PIECE, INTEGERS, INTEGERS])
    name = "llvm.x86.avx512bf16.dpbf16ps.512"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [total, *(builder.bitcast(x, INTEGERS) for x in (b, a))])


add_outer = _outer_product(_add_product)
# Each word of the column and the row holds two bfloat16 numbers, and both products are added.
add_outer_bfloat16 = _outer_product(_add_two_products) if HAS_FAST_BFLOAT16 else add_outer


@intrinsic
def to_bfloat16_pairs(_: Any, low: Any, high: Any) -> Any:
    """Round two vectors to bfloat16, the upper half of a float32, and put both in one."""

    def emit(builder: Any, *pieces: Any) -> Any:
        half = INTEGERS([0x8000] * LANES)
        a, b = (builder.add(builder.bitcast(piece, INTEGERS), half) for piece in pieces)
        a = builder.lshr(a, INTEGERS([16] * LANES))
        b = builder.and_(b, INTEGERS([-0x10000] * LANES))
        return builder.bitcast(builder.or_(a, b), PIECE)

    return lane_by_lane(emit, low, high)


@intrinsic
def load_int8(_: Any, start: Any, offset: Any, like: Any) -> Any:
    """As many int8 as `like` holds floats, from start[offset] on, as floats."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), LANES).as_pointer()
        first = builder.bitcast(builder.gep(args[0], [args[1]]), kind)
        places = (builder.gep(first, [INT32(piece)]) for piece in range(like.llvm.count))
        pieces = [builder.sitofp(builder.load(at, align=1), PIECE) for at in places]
        return cgutils.pack_array(builder, pieces)

    return like(start, types.intp, like), build


@intrinsic
def store_transposed(_: Any, target: Any, stride: Any, square: Any) -> Any:
    """Write the LANES x LANES floats at `square`, transposed, to rows `stride` apart."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = [builder.load(at, align=4) for at in addresses(builder, args[2], INT32(0), LANES)]
        half = LANES // 2
        zipped = [lane // 2 + LANES * (lane % 2) for lane in range(LANES)]
        for _ in range(half.bit_length()):  # Each round of zipping moves one bit of the index.
            rows = [
                shuffle(builder, a, b, (lane + shift for lane in zipped))
                for a, b in zip(rows[:half], rows[half:], strict=True)
                for shift in (0, half)
            ]
        for i, row in enumerate(rows):
            [at] = addresses(builder, args[0], builder.mul(args[1], args[1].type(i)), 1)
            builder.store(row, at, align=4)

    return types.void(target, types.intp, square), build


@intrinsic(prefer_literal=True)
def zero_tile(_: Any, rows: Any) -> Any:
    """Return the zeros of a tile with a constant number of rows."""
    if not isinstance(rows, types.IntegerLiteral):
        return None
    kind = FloatsType(rows.literal_value * TILE_COLUMNS)
    return kind(rows), lambda *_: kind.llvm(None)
