"""Moving latent values that are known only by their bin, under their truncated normals.

The normal's tail and its inverse are polynomials here, since the math library takes no vectors.
They are good to about 10⁻⁵ of a standard deviation.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import erfcx, ndtri_exp

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import helper, in_place, kernel
from rankfill.kernels.noise import Stream, cell_bits
from rankfill.kernels.simd import absolute, lanes, load, maximum, minimum, store, where_less

_BATCH = 512
_FAR, _FARTHEST = 11.0, 12.5
"""In standard deviations. Beyond these, single precision runs out of exponent."""
_LEAST_SHARE, _TINY, _HUGE = 2.0**-24, 1e-37, 1e15
_BITS, _SCALE = 1 / (2 * np.log(2)), (2 * np.log(2)) ** 0.5


def _fitted(function: Callable[[Array], Array], low: float, high: float, degree: int) -> Any:
    """The polynomial through the function's values at Chebyshev's nodes."""
    middle = (low + high) / 2
    nodes = (high - middle) * np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))
    vandermonde = np.vander(nodes, increasing=True)
    return simd.polynomial(np.linalg.solve(vandermonde, function(middle + nodes)), middle)


_half_power = _fitted(lambda x: 2**-x, 0, 1, 5)
_log2 = _fitted(np.log2, 1, 2, 7)
_mills = _fitted(lambda t: erfcx((4 / t - 4) / 2**0.5) / (2 * t), 0.24, 1, 7)
_shortfall = _fitted(lambda s: _SCALE / s + ndtri_exp(-np.log(2) / s**2), 0.09, 1, 10)


def room() -> Array:
    return simd.aligned_zeros((6, _BATCH), np.float32)


@in_place
@helper
def _to_upper_tails(room: Array, count: int) -> None:
    """z → Q(z) = 1 − Φ(z) in the first three rows, as exp(−z²/2) times Mills' ratio."""
    for start in range(0, 3 * _BATCH, _BATCH):
        for at in range(start, start + count, lanes(room)):
            z = load(room, at)
            size = minimum(absolute(z), _FARTHEST)
            bits, t = size * size * _BITS, 4 / (4 + size)
            whole = simd.floor(bits)
            tail = simd.power_of_two(0 - whole) * _half_power(bits - whole) * t * _mills(t)
            store(room, at, where_less(z, 0, 1 - tail, tail))


@in_place
@helper
def _move_batch(room: Array, count: int, jitter: float) -> None:
    """From rows of lower ends, upper ends, residuals, precisions and 24 random bits, to the first.

    Several short loops keep more vectors in flight than one long one.
    """
    highs, nows, scales, bits, origins = _BATCH, 2 * _BATCH, 3 * _BATCH, 4 * _BATCH, 5 * _BATCH
    for at in range(0, count, lanes(room)):
        root = simd.sqrt(load(room, scales + at))
        low, high = maximum(load(room, at), -_HUGE), minimum(load(room, highs + at), _HUGE)
        root = where_less(low + high, 0, 0 - root, root)  # The upper tail keeps its digits.
        low, high = minimum(root * low, root * high), maximum(root * low, root * high)
        # Far out, the law is exponential from the near end, and so can be had nearer in.
        near, gain = minimum(low, _FAR), maximum(low * (1 / _FAR), 1)
        origin, scale = where_less(low, _FAR, 0, gain * low - near), root * gain
        store(room, at, near)
        store(room, highs + at, gain * high - origin)
        store(room, nows + at, scale * load(room, nows + at) - origin)
        store(room, scales + at, scale)
        store(room, origins + at, origin)
    _to_upper_tails(room, count)
    for at in range(0, count, lanes(room)):
        top, bottom = load(room, at), load(room, highs + at)
        share = minimum(maximum((top - load(room, nows + at)) / maximum(top - bottom, _TINY), 0), 1)
        share += jitter * ((load(room, bits + at) + 0.5) * (2 * _LEAST_SHARE) - 1)
        share = 1 - absolute(1 - absolute(share))  # Folded back at both ends.
        share = minimum(maximum(share, _LEAST_SHARE), 1 - _LEAST_SHARE)
        store(room, at, bottom + share * (top - bottom))
    for at in range(0, count, lanes(room)):  # Q⁻¹(p) is √(−2 log p) less a smooth remainder.
        share = load(room, at)
        tail = maximum(minimum(share, 1 - share), _TINY)
        whole = 0 - simd.exponent(tail)
        root = simd.sqrt(whole - _log2(tail * simd.power_of_two(whole)))
        size = root * _SCALE - _shortfall(1 / root)
        z = where_less(share, 0.5, size, 0 - size)
        store(room, at, (z + load(room, origins + at)) / load(room, scales + at))


@in_place
@kernel
def move_binned(
    starts: Array,
    others: Array,
    bins: Array,
    edges: Array,
    row_weights: Array,
    column_weights: Array,
    cell_weights: Array,
    span: tuple[int, int],
    stream: Stream,
    jitter: float,
    latent: Array,
    residuals: Array,
    room: Array,
) -> None:
    """Reflect each binned z's quantile in ½, and move it by up to `jitter`.

    That is symmetric under the uniform law, and so over-relaxes z (Neal, 1998). A jitter of 1 gives
    an independent draw.
    """
    index, row, stop = np.uint64, span[0], starts[span[1]]
    for first in range(starts[row], stop, _BATCH):
        count, done = min(_BATCH, stop - first), 0
        while done < count:
            end, weight = min(count, starts[row + 1] - first), row_weights[row]
            for slot in range(done, end):
                at, cell = index(slot), index(first + slot)
                own, other = index(max(bins[cell], 0)), others[cell]
                signal = latent[cell] - residuals[cell]
                room[0, at], room[1, at] = edges[own] - signal, edges[own + index(1)] - signal
                room[2, at], room[3, at] = residuals[cell], weight * column_weights[index(other)]
                room[4, at] = np.int32(cell_bits(stream, row, other) >> index(40))
            row, done = row + (end < count), end
        for slot in range(count if len(cell_weights) else 0):
            room[3, index(slot)] *= cell_weights[index(first + slot)]
        _move_batch(room, count, jitter)
        for slot in range(count):
            moved, cell = room[0, index(slot)], index(first + slot)
            if bins[cell] >= 0:
                latent[cell] += moved - residuals[cell]
                residuals[cell] = moved
