"""Stand-ins for `min`, `max`, `int`, `np.empty` and `np.zeros`, each a few instructions in place.

Numba writes these in Python, and compiles them as functions for each combination of types.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, typing
from numba.extending import intrinsic

_ALIGNMENT = 64
"""In bytes: a cache line, so that no vector load straddles two."""


def _extreme(beats: Callable[[Any, Any], Any]) -> Any:
    def extreme(typer: Any, *numbers: Any) -> Any:
        kind = typer.unify_types(*map(types.unliteral, numbers))

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = context.get_function(beats, typing.signature(types.boolean, kind, kind))
            pairs = zip(cgutils.unpack_tuple(builder, args[0]), numbers, strict=True)
            values = (context.cast(builder, value, own, kind) for value, own in pairs)
            return reduce(lambda a, b: builder.select(compare(builder, (b, a)), b, a), values)

        return kind(types.StarArgTuple.from_types(numbers)), generate

    return intrinsic(extreme)


@intrinsic  # type: ignore[untyped-decorator]
def _int(_: Any, number: Any) -> Any:
    kind = number if isinstance(number, types.Integer) else types.intp
    return kind(kind), lambda context, builder, signature, args: args[0]


def _allocator(*, zeroed: bool) -> Any:
    def allocate(_: Any, shape: Any, dtype: Any = None) -> Any:
        sizes = types.UniTuple(types.intp, len(shape)) if hasattr(shape, "count") else types.intp
        element = getattr(dtype, "dtype", types.float64)
        kind = types.Array(element, getattr(sizes, "count", 1), "C")

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            from numba.np.arrayobj import populate_array  # A run from the cache does without it.

            lengths = args[:1] if sizes == types.intp else cgutils.unpack_tuple(builder, args[0])
            array = context.make_array(kind)(context, builder)
            stored = context.get_data_type(element)
            steps = [cgutils.intp_t(context.get_abi_sizeof(stored))]
            for length in reversed(lengths):
                steps.append(builder.mul(steps[-1], length))
            meminfo = context.nrt.meminfo_alloc_aligned(builder, steps[-1], _ALIGNMENT)
            data = context.nrt.meminfo_data(builder, meminfo)
            if zeroed:
                cgutils.memset(builder, data, steps[-1], 0)
            data = builder.bitcast(data, stored.as_pointer())
            populate_array(array, data, lengths, steps[-2::-1], steps[0], meminfo)
            return array._getvalue()

        return kind(sizes, dtype or types.none), generate

    return intrinsic(allocate)


STAND_INS = {
    min: _extreme(operator.lt),
    max: _extreme(operator.gt),
    int: _int,
    np.empty: _allocator(zeroed=False),
    np.zeros: _allocator(zeroed=True),
}
