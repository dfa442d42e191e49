"""Passes over the residuals of the observed cells, a span of rows at a time."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import kernel
from rankfill.kernels.noise import Stream, cell_bits, unit


@kernel
def line_squares(
    starts: Array,
    others: Array,
    residuals: Array,
    cell_weights: Array,
    weights: Array,
    span: tuple[int, int],
    axis: int,
    least: float,
    out: Array,
) -> None:
    """Sum (residual² + least) × the weights of cell and crossing line, by row or by column."""
    index = np.uint64
    for row in range(span[0], span[1]):
        total = 0.0
        for cell in range(starts[row], starts[row + 1]):
            square = np.float64(residuals[index(cell)]) ** 2 + least
            if len(cell_weights):
                square *= cell_weights[index(cell)]
            if axis:
                out[index(others[index(cell)])] += weights[row] * square
            else:
                total += weights[index(others[index(cell)])] * square
        if not axis:
            out[row - span[0]] = total


@kernel
def draw_classes(
    starts: Array,
    others: Array,
    residuals: Array,
    row_weights: Array,
    column_weights: Array,
    least: float,
    span: tuple[int, int],
    heights: Array,
    precisions: Array,
    stream: Stream,
    out: Array,
) -> Array:
    """Draw class k with chance ∝ heights_k·exp(−precisions_k·z²/2); count and write the precision.

    The first class has precision 1 and the others less. Cells of weight 0, and NaN, are skipped.
    """
    index = np.uint64
    counts, chances = np.zeros(len(heights), np.int64), np.empty(len(heights))
    others_at_most, ordinary = 0.0, 0
    for kind in range(1, len(heights)):
        others_at_most += heights[kind]
    for row in range(span[0], span[1]):
        for cell in range(starts[row], starts[row + 1]):
            column = others[index(cell)]
            weight = row_weights[row] * column_weights[index(column)]
            half = 0.5 * weight * (np.float64(residuals[index(cell)]) ** 2 + least)
            if weight == 0 or half != half:
                continue
            u = unit(cell_bits(stream, row, column))
            # Most cells are settled by bounds, here exp(−x) ≥ (1 − x/4)⁴, without an exponential.
            first_at_least = heights[0] * max(0.0, 1 - half / 4) ** 4
            if u * (first_at_least + others_at_most) < first_at_least:
                out[index(cell)] = 1
                ordinary += 1
                continue
            total = 0.0
            for kind in range(len(heights)):
                x = half * (precisions[kind] - precisions[-1])
                total += heights[kind] * (1 - x if x < 1e-4 else np.exp(-x))
                chances[kind] = total
            kind = 0
            while kind < len(heights) - 1 and chances[kind] < u * total:
                kind += 1
            out[index(cell)] = precisions[kind]
            counts[kind] += 1
    counts[0] += ordinary
    return counts


@kernel
def scale_cells(
    starts: Array, others: Array, by_row: Array, by_column: Array, values: Array
) -> None:
    """values_ij *= by_row_i × by_column_j, without the index arrays that NumPy would build."""
    index = np.uint64
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            values[index(cell)] *= by_row[row] * by_column[index(others[index(cell)])]


@kernel
def flip_signs(starts: Array, others: Array, stream: Stream, values: Array) -> None:
    """At random, by the one bit of each cell's number that no draw uses."""
    index = np.uint64
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            bit = np.int64(cell_bits(stream, row, others[index(cell)]) & index(1))
            values[index(cell)] *= 1 - 2 * bit


@kernel
def group_sums(
    starts: Array,
    others: Array,
    codes: Array,
    residuals: Array,
    row_weights: Array,
    cell_weights: Array,
    out: Array,
) -> None:
    """Add each cell's weight, and its weighted residual, to out[group of its row, column]."""
    index = np.uint64
    for row in range(len(starts) - 1):
        sums = out[codes[row]]
        for cell in range(starts[row], starts[row + 1]):
            weight = row_weights[row] * (cell_weights[index(cell)] if len(cell_weights) else 1)
            sums[index(others[index(cell)]), 0] += weight
            sums[index(others[index(cell)]), 1] += weight * residuals[index(cell)]


@kernel
def subtract_groups(starts: Array, others: Array, codes: Array, effects: Array, out: Array) -> None:
    """out_ij −= effects[group of row i, j]."""
    index = np.uint64
    for row in range(len(starts) - 1):
        own = effects[codes[row]]
        for cell in range(starts[row], starts[row + 1]):
            out[index(cell)] -= own[index(others[index(cell)])]
