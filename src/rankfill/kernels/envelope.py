"""Cholesky factors in envelope storage (George and Liu, 1981), for the holes of a set of series.

Row i of a lower triangle is held from column `first[i]` to the diagonal, at
`values[ends[i]:ends[i + 1]]`. `first` never falls, so factoring fills nothing outside the envelope.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import kernel


@kernel
def factor_precision(
    hole_steps: Array,
    hole_series: Array,
    starts: Array,
    first: Array,
    ends: Array,
    weights: Array,
    regular: Array,
    irregular_row: Array,
    filters: Array,
    precisions: Array,
    kinds: Array,
) -> Array:
    """The factor of Σ_t weights[t]·B_tᵀ Ω_t B_t at the holes, with its diagonal inverted.

    Step t owns holes starts[t]:starts[t + 1]. Where irregular_row[t] is −1, BᵀΩB is `regular`,
    indexed by lag·series + series. Elsewhere B is diagonal in each lag, with the entries
    filters[irregular_row[t]] of shape (lags, series), and Ω is precisions[kinds[t]].
    """
    values = np.zeros(ends[-1])
    lags, width = filters.shape[1], filters.shape[2]
    places = np.empty(lags * width, np.int64)
    gains = np.empty(lags * width)
    for t in range(len(weights)):
        low, high, at = starts[max(t - lags + 1, 0)], starts[t + 1], irregular_row[t]
        for i in range(high - low):
            lag, series = t - hole_steps[low + i], hole_series[low + i]
            out = values[ends[low + i] + low - first[low + i] : ends[low + i + 1]]
            if at < 0:
                places[i] = lag * width + series
                row = regular[places[i]]
                for k in range(i + 1):
                    out[k] += weights[t] * row[places[k]]
            else:
                places[i], gains[i] = series, filters[at, lag, series]
                row = precisions[kinds[t], series]
                for k in range(i + 1):
                    out[k] += weights[t] * gains[i] * gains[k] * row[places[k]]

    for i in range(len(first)):
        own = values[ends[i] : ends[i + 1]]
        for k in range(first[i], i + 1):
            other = values[ends[k] + first[i] - first[k] : ends[k + 1]]
            count, total = len(other) - 1, 0.0
            for q in range(count):
                total += own[q] * other[q]
            if k < i:
                own[count] = (own[count] - total) * other[count]
            else:
                own[count] = 1 / np.sqrt(max(own[count] - total, 1e-13 * own[count], 1e-30))
    return values


@kernel
def solve_lower(values: Array, first: Array, ends: Array, side: Array) -> Array:
    """Overwrite `side` with L⁻¹·side."""
    for i in range(len(first)):
        row, earlier, total = values[ends[i] : ends[i + 1]], side[first[i] : i], 0.0
        for q in range(len(earlier)):
            total += row[q] * earlier[q]
        side[i] = (side[i] - total) * row[-1]
    return side


@kernel
def solve_upper(values: Array, first: Array, ends: Array, side: Array) -> Array:
    """Overwrite `side` with L⁻ᵀ·side, which turns standard normals into a draw."""
    for i in range(len(first) - 1, -1, -1):
        row, earlier = values[ends[i] : ends[i + 1]], side[first[i] : i]
        solved = side[i] = side[i] * row[-1]
        for q in range(len(earlier)):
            earlier[q] -= row[q] * solved
    return side
