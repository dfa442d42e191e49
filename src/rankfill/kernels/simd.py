"""Explicit vectors for kernels, where LLVM's own vectoriser will not keep sums in registers.

A vector holds `lanes(array)` numbers of an array's float type. Arrays are C-contiguous, positions
count elements from their start whatever their shape, and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from rankfill.arrays import Array

LINE_BYTES = 64
PREFETCH_AHEAD = 24
"""In cells."""
# Without AVX-512, 64-byte vectors would take two registers each and the tiles below would spill.
_VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32
_INT = ir.IntType(32)
# AMD's cores multiply two bfloat16 in the time of one float32. Intel's gain nothing.
PAIRS_ARE_QUICKER = bool(
    binding.get_host_cpu_features().get("avx512bf16")
    and binding.get_host_cpu_name().startswith("znver")
    and config.CPU_NAME is None
    and config.CPU_FEATURES is None
)

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba_intrinsic


def padded(count: int, dtype: DTypeLike) -> int:
    """`count` elements, rounded up to whole cache lines and so to whole vectors."""
    per_line = LINE_BYTES // np.dtype(dtype).itemsize
    return -(-count // per_line) * per_line


def aligned_empty(shape: tuple[int, int], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    raw = np.empty(size + LINE_BYTES, np.uint8)
    start = -raw.__array_interface__["data"][0] % LINE_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, int], dtype: DTypeLike) -> Array:
    zeros = aligned_empty(shape, dtype)
    zeros.fill(0)
    return zeros


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = _VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}x{self.lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(_Vector)(_VectorModel)


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    data = context.data_model_manager[array_type].get_field_position("data")
    return builder.gep(builder.extract_value(array, data), [position])


def _load(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=4, typ=vector)


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)


def _splat(builder: Any, scalar: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, vector.count)(None))


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    vector = vectors[0].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(vector, [vector] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, vectors)


def _as_vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The arguments, with each number among them put in every lane."""
    vector = signature.return_type
    return [
        value
        if kind == vector
        else _splat(
            builder,
            context.cast(builder, value, kind, vector.dtype),
            context.get_value_type(vector),
        )
        for value, kind in zip(args, signature.args, strict=True)
    ]


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """The numbers in one vector of the array's type, as a compile-time constant."""
    count = _Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The vector that starts at `position`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return _load(builder, _address(context, builder, array, *args), vector)

    return _Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, position: Any, value: Any) -> Any:
    """Write a vector from `position` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _store(builder, _address(context, builder, array, *args[:2]), args[2])

    return types.none(array, types.intp, value), generate


@intrinsic
def splat(_: Any, array: Any, scalar: Any) -> Any:
    """A vector of the array's type with `scalar` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(builder, args[1], context.get_value_type(signature.return_type))

    return _Vector(array.dtype)(array, array.dtype), generate


@intrinsic
def broadcast(_: Any, array: Any, position: Any) -> Any:
    """A vector with the element at `position` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = builder.load(_address(context, builder, array, *args))
        return _splat(builder, element, context.get_value_type(signature.return_type))

    return _Vector(array.dtype)(array, types.intp), generate


@intrinsic
def less(_: Any, vector: Any, other: Any) -> Any:
    """An integer whose bit i is set where lane i of `vector` is less than that of `other`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(vector.lanes))
        return builder.zext(bits, context.get_value_type(types.intp))

    return types.intp(vector, vector), generate


@intrinsic
def popcount(_: Any, bits: Any) -> Any:
    """The number of set bits."""
    return types.intp(types.intp), lambda context, builder, signature, args: builder.ctpop(*args)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) > 0:
            index = ir.VectorType(_INT, half)
            low, high = (index(list(range(start, start + half))) for start in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, at) for at in (low, high)))
        return builder.extract_element(value, _INT(0))

    return vector.dtype(vector), generate


def _unary(name: str) -> Callable[[Any], Any]:
    def apply(_: Any, vector: Any) -> Any:
        return vector(vector), lambda context, builder, signature, args: _call(builder, name, *args)

    return intrinsic(apply)


def _binary(name: str) -> Callable[[Any, Any], Any]:
    def apply(_: Any, vector: Any, other: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _call(builder, name, *_as_vectors(context, builder, signature, args))

        return vector(vector, other), generate

    return intrinsic(apply)


sqrt, floor, absolute = map(_unary, ("sqrt", "floor", "fabs"))
minimum, maximum = map(_binary, ("minnum", "maxnum"))


@intrinsic
def where_less(_: Any, vector: Any, other: Any, if_so: Any, if_not: Any) -> Any:
    """Lane by lane, `if_so` where `vector` < `other`. All but the first may be numbers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right, *choices = _as_vectors(context, builder, signature, args)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return vector(vector, other, if_so, if_not), generate


@intrinsic
def power_of_two(_: Any, vector: Any) -> Any:
    """2ⁿ for whole n from −126 to 127, in single precision."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(_INT, vector.lanes)
        biased = builder.add(builder.fptosi(args[0], integers), integers(127))
        return builder.bitcast(builder.shl(biased, integers(23)), args[0].type)

    return vector(vector), generate


@intrinsic
def exponent(_: Any, vector: Any) -> Any:
    """⌊log₂ x⌋ for positive x, in single precision."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(_INT, vector.lanes)
        biased = builder.lshr(builder.bitcast(args[0], integers), integers(23))
        return builder.sitofp(builder.sub(biased, integers(127)), args[0].type)

    return vector(vector), generate


@intrinsic
def pair(_: Any, vector: Any, other: Any) -> Any:
    """Two float32 vectors rounded to bfloat16, side by side in each lane of one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(_INT, vector.lanes)
        high, low = (builder.add(builder.bitcast(x, integers), integers(2**15)) for x in args)
        bits = builder.or_(builder.and_(high, integers(-(2**16))), builder.lshr(low, integers(16)))
        return builder.bitcast(bits, args[0].type)

    return vector(vector, vector), generate


def _add_pair_products(builder: Any, left: Any, right: Any, total: Any) -> Any:
    integers = ir.VectorType(_INT, total.type.count)
    kind = ir.FunctionType(total.type, [total.type, integers, integers])
    name = "llvm.x86.avx512bf16.dpbf16ps.512"
    pairs = (builder.bitcast(each, integers) for each in (left, right))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [total, *pairs])


def polynomial(coefficients: Array, origin: float) -> Callable[[Any], Any]:
    """An intrinsic for Σ coefficients_k·(x − origin)^k, by Horner's rule."""

    def evaluate(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            total, *rest = (args[0].type(float(each)) for each in coefficients[::-1])
            x = builder.fsub(args[0], args[0].type(origin))
            for coefficient in rest:
                total = _call(builder, "fmuladd", total, x, coefficient)
            return total

        return vector(vector), generate

    return intrinsic(evaluate)


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to bring the cache line at `position` in."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.none(array, types.intp), generate


@intrinsic
def transpose(_: Any, target: Any, to: Any, source: Any, start: Any, stride: Any) -> Any:
    """Load one vector a lane, `stride` apart from `start`, and store their transpose at `to`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = context.get_value_type(_Vector(source.dtype))
        count, index = vector.count, args[1].type
        places = (builder.add(args[3], builder.mul(args[4], index(lane))) for lane in range(count))
        rows = [
            _load(builder, _address(context, builder, source, args[2], at), vector) for at in places
        ]
        half = count // 2
        zips = [[first + at // 2 + at % 2 * count for at in range(count)] for first in (0, half)]
        # Interleaving the two halves of the rows, log₂(lanes) times over, is a transposition.
        for _ in range(count.bit_length() - 1):
            rows = [
                builder.shuffle_vector(
                    rows[row], rows[row + half], ir.VectorType(_INT, count)(picks)
                )
                for row in range(half)
                for picks in zips
            ]
        for row, value in enumerate(rows):
            at = builder.add(args[1], index(row * count))
            _store(builder, _address(context, builder, target, args[0], at), value)

    return types.none(target, types.intp, source, types.intp, types.intp), generate


def _define(symbol: Any, instruction: str) -> None:
    """Give vectors an operator. One side may be a number."""

    def result(left, right):  # type: ignore[no-untyped-def]
        vectors = {each for each in (left, right) if not isinstance(each, types.Number)}
        return next(iter(vectors)) if list(map(type, vectors)) == [_Vector] else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _as_vectors(context, builder, signature, args)
        return getattr(builder, instruction)(*operands, flags=("contract",))

    type_callable(symbol)(lambda context: result)
    for pair in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(symbol, *pair)(generate)


for _symbols, _instruction in (
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv,), "fdiv"),
):
    for _symbol in _symbols:
        _define(_symbol, _instruction)


def gram_tile(height: int, vectors: int) -> Callable[..., None]:
    """An intrinsic `(gram, rows, count, width, top, left, paired)` that adds a tile of rowsᵀ·rows.

    Both arrays have rows of `width` elements. The tile has `height` rows from `top` and `vectors`
    vectors from `left`, and stays in registers while the first `count` of `rows` go by. Unless
    `paired` is None, each of those is a `pair` of rows.
    """

    def tile(
        _: Any, gram: Any, rows: Any, count: Any, width: Any, top: Any, left: Any, paired: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            vector = context.get_value_type(_Vector(gram.dtype))
            count, width, top, left = args[2:6]
            index = count.type
            down = [builder.add(top, index(step)) for step in range(height)]
            across = [builder.add(left, index(step * vector.count)) for step in range(vectors)]
            places = [
                _address(context, builder, gram, args[0], builder.add(builder.mul(row, width), at))
                for row in down
                for at in across
            ]
            sums = [cgutils.alloca_once_value(builder, _load(builder, at, vector)) for at in places]
            with cgutils.for_range(builder, count) as loop:
                start = _address(context, builder, rows, args[1], builder.mul(loop.index, width))
                parts = [_load(builder, builder.gep(start, [at]), vector) for at in across]
                running = iter(sums)
                for row in down:
                    factor = _splat(builder, builder.load(builder.gep(start, [row])), vector)
                    for part, slot in zip(parts, running, strict=False):
                        terms = factor, part, builder.load(slot)
                        if paired == types.none:
                            added = _call(builder, "fmuladd", *terms)
                        else:
                            added = _add_pair_products(builder, *terms)
                        builder.store(added, slot)
            for place, slot in zip(places, sums, strict=True):
                _store(builder, place, builder.load(slot))

        return types.none(gram, rows, *[types.intp] * 4, paired), generate

    return intrinsic(tile)
