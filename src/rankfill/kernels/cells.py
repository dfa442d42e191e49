"""Passes over the residuals of the observed cells, a span of rows at a time."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import kernel
from rankfill.kernels.noise import hashed, uniform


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
    key: np.uint64,
    out: Array,
) -> Array:
    """Draw class k with chance ∝ heights_k·exp(−precisions_k·z²/2); count and write the precision.

    The first class has precision 1 and the others less. Cells of weight 0 are passed over.
    """
    index = np.uint64
    counts, chances = np.zeros(len(heights), np.int64), np.empty(len(heights))
    others_at_most, ordinary = 0.0, 0
    for kind in range(1, len(heights)):
        others_at_most += heights[kind]
    for row in range(span[0], span[1]):
        for cell in range(starts[row], starts[row + 1]):
            weight = row_weights[row] * column_weights[index(others[index(cell)])]
            if weight == 0:
                continue
            half = 0.5 * weight * (np.float64(residuals[index(cell)]) ** 2 + least)
            u = uniform(key, cell)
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
def slice_bins(
    starts: Array,
    others: Array,
    bins: Array,
    edges: Array,
    row_weights: Array,
    column_weights: Array,
    cell_weights: Array,
    span: tuple[int, int],
    key: np.uint64,
    jitter: float,
    latent: Array,
    residuals: Array,
) -> None:
    """Move each binned z under its truncated normal, by over-relaxed slice sampling (Neal, 2003).

    The slice is an interval in closed form. z is reflected in its middle and jittered, which is
    a symmetric move under the uniform law there, and takes no normal integral.
    """
    index = np.uint64
    for row in range(span[0], span[1]):
        for cell in range(starts[row], starts[row + 1]):
            own = bins[index(cell)]
            if own < 0:
                continue
            weight = row_weights[row] * column_weights[index(others[index(cell)])]
            if len(cell_weights):
                weight *= cell_weights[index(cell)]
            signal = np.float64(latent[index(cell)]) - residuals[index(cell)]
            low, high = edges[index(own)] - signal, edges[index(own + 1)] - signal
            now, bits = min(max(residuals[index(cell)], low), high), hashed(key, cell)
            height = (np.float32(np.int64(bits >> index(40))) + np.float32(1)) * np.float32(2**-24)
            reach = np.sqrt(now * now - 2 * np.log(height) / weight)
            low, high = max(low, -reach), min(high, reach)
            shift = np.int64(bits & index(2**32 - 1)) * 2.0**-31 - 1
            moved = low + high - now + jitter * shift * (high - low)
            moved = high - abs(high - low - abs(moved - low))  # Folds it back at either end.
            residuals[index(cell)], latent[index(cell)] = moved, signal + moved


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
