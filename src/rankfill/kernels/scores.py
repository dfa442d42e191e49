"""The gradient and the curvature of the likelihood of rows whose factors are integrated out.

A column's parameters enter only through Z = P(cell | the rest of its row), a function of the
cavity's mean and variance. With α = Z′/Z and γ = Z″/Z in that mean, the slopes of log Z are α in
the column's mean, γ/2 in its noise variance, and α·m + γ·V·v in its loadings, at the cavity's m, V.
"""

from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import in_place, kernel
from rankfill.kernels.condition import (
    RowCells,
    RowModel,
    add_row,
    cavity,
    centre_cells,
    interval_slopes,
    project,
)
from rankfill.kernels.simd import lanes, load, splat, store


class Scores(NamedTuple):
    """Sums over rows."""

    columns: Array
    """(columns, 3) slopes in the mean and in the noise variance, and squares of the latter."""
    loadings: Array
    """(columns, padded factors) slopes."""
    effects: Array
    """(groups, columns) slopes."""
    bins: Array
    """(edges, 5) slopes in each bin's lower and upper end, their squares, and their product."""
    products: Array
    """(2, columns, padded columns) lower triangles: the means' information, Σ ααᵀ. Or empty."""


@in_place
@kernel
def add_scores(
    cells: RowCells,
    model: RowModel,
    rows: Array,
    states: Array,
    sites: Array,
    across: Array,
    room: tuple[Array, Array, Array],
    dense: Array,
    out: Scores,
) -> None:
    """From what `condition_rows` gave without tails.

    `across` is the (factors, padded columns) loadings, and `dense` room for two such rows.
    """
    (own, gain, _), size, width, done = room, states.shape[1] - 1, states.shape[2], 0
    span = dense.shape[1]
    for place in range(len(rows)):
        first, state = cells.starts[rows[place]], states[place]
        cols = cells.cols[first : cells.starts[rows[place] + 1]]
        found, done = sites[done:], done + len(cols)
        centre_cells(cells, model, rows[place], own)
        for at in range(0, dense.size, lanes(dense)):
            store(dense, at, splat(dense, 0.0))
        for cell in range(len(cols)):
            dense[0, np.uint64(cols[cell])] = found[cell, 0]
        for cell in range(len(cols)):
            column, precision, pull = np.uint64(cols[cell]), found[cell, 0], found[cell, 1]
            if precision == 0:
                continue
            signal = project(state, model.loadings, cols[cell], size, gain)
            mean, variance = cavity(signal, precision, pull)
            low, high, noise = own[cell, 0] - mean, own[cell, 1] - mean, own[cell, 2]
            if own[cell, 0] < own[cell, 1]:
                lower, upper, curvature = interval_slopes(low, high, variance + noise)
                slope = -lower - upper
                own_bin = cells.bins[first + cell]
                if own_bin >= 0:
                    out.bins[own_bin, 0] += lower
                    out.bins[own_bin, 1] += upper
                    out.bins[own_bin, 2] += lower * lower
                    out.bins[own_bin, 3] += upper * upper
                    out.bins[own_bin, 4] += lower * upper
            else:
                curvature = 1 / (variance + noise)
                slope = low * curvature
            dense[1, column], bend = slope, slope * slope - curvature
            by_noise = bend / cells.weights[first + cell] if len(cells.weights) else bend
            out.columns[column, 0] += slope
            out.columns[column, 1] += by_noise / 2
            out.columns[column, 2] += by_noise * by_noise / 4
            for labelling in range(cells.groups.shape[1]):
                out.effects[np.uint64(cells.groups[rows[place], labelling]), column] += slope
            # The cavity's V·v is `gain` widened, and its m lies along that from the posterior's.
            along = (bend - slope * (pull - precision * signal[0])) * (1 + precision * variance)
            start = cols[cell] * width
            add_row(out.loadings, start, state, size * width, width, slope)
            add_row(out.loadings, start, gain, 0, width, along)
            if len(out.products):
                out.products[0, column, column] += precision
                for at in range(0, cols[cell] + 1, lanes(dense)):
                    total, to = splat(dense, 0.0), cols[cell] * span + at
                    for k in range(size):
                        total += load(across, k * span + at) * splat(dense, gain[np.uint64(k)])
                    total *= load(dense, at) * splat(dense, precision)
                    store(out.products, to, load(out.products, to) - total)
                start = (len(model.mean) + cols[cell]) * span
                add_row(out.products, start, dense, span, cols[cell] + 1, slope)
