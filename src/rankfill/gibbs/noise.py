"""Noise whose precision is a product of one weight for the row and one for the column."""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import hierarchy, tails
from rankfill.gibbs.state import Noise
from rankfill.kernels.cells import line_squares, scale_cells
from rankfill.kernels.rows import Pattern
from rankfill.threads import Threads

_LEAST_SHAPES = (2, 1)
"""These bound how far a line's noise can stray, and keep the variance of an empty one finite."""


def squares(noise: Noise, pattern: Pattern, residuals: Array, axis: int, threads: Threads) -> Array:
    """For each line of `axis`, the sum of its squared residuals times their other weights."""
    cells = residuals[:0] if noise.cells is None else noise.cells
    weights = noise.rows if axis else noise.cols

    def work(rows: range) -> Array:
        out = np.zeros(len(noise.cols) if axis else len(rows))
        span = (rows.start, rows.stop)
        line_squares(
            pattern.starts, pattern.others, residuals, cells, weights, span, axis, noise.least, out
        )
        return out

    parts = threads.map(work, pattern.blocks)
    return np.asarray(sum(parts[1:], parts[0])) if axis else np.concatenate(parts)


def update(
    noise: Noise,
    pattern: Pattern,
    column_counts: Array,
    residuals: Array,
    prior_shape: float,
    rng: np.random.Generator,
    threads: Threads,
    shapes_too: bool,
    rows_too: bool = True,
) -> None:
    """Draw `noise`, given the (cells,) residuals."""
    if noise.shares is not None and not noise.cells_held:
        tails.update(noise, pattern, residuals, rng, threads)
    if noise.held:
        return
    row_shape, column_shape = noise.shapes
    if rows_too and (shapes_too or row_shape < np.inf):
        sums = squares(noise, pattern, residuals, 0, threads)
        if shapes_too:
            row_shape = hierarchy.draw_shape(pattern.counts, sums, _LEAST_SHAPES[0], rng, threads)
        noise.rows = hierarchy.draw_weights(pattern.counts, sums, row_shape, rng)

    sums = squares(noise, pattern, residuals, 1, threads)
    relative = noise.cols / noise.level
    level = rng.gamma(prior_shape + len(residuals) / 2) / float(noise.floor + relative @ sums / 2)
    if shapes_too:
        column_shape = hierarchy.draw_shape(
            column_counts, level * sums, _LEAST_SHAPES[1], rng, threads
        )
    noise.cols = level * hierarchy.draw_weights(column_counts, level * sums, column_shape, rng)
    noise.shapes = (row_shape, column_shape)
    noise.level = level if column_shape == np.inf else _recentred(noise, level, prior_shape, rng)


def _recentred(noise: Noise, level: float, prior_shape: float, rng: np.random.Generator) -> float:
    """The level given the columns' own precisions, which well-observed columns pin down.

    The proposal is their likelihood, so only the prior enters the Metropolis ratio.
    """
    shape = noise.shapes[1]
    proposal = shape * noise.cols.sum() / rng.gamma(shape * len(noise.cols))
    log_ratio = prior_shape * np.log(proposal / level) - noise.floor * (proposal - level)
    return float(proposal if -rng.exponential() < log_ratio else level)


def precisions(noise: Noise, pattern: Pattern, dtype: np.dtype[np.floating]) -> Array:
    """(cells,) each cell's precision."""
    out = np.ones(len(pattern.others), dtype) if noise.cells is None else noise.cells.astype(dtype)
    scale_cells(pattern.starts, pattern.others, noise.rows, noise.cols, out)
    return out


def typical_variance(noise: Noise) -> float:
    """The geometric mean over columns."""
    return float(np.exp(-np.log(noise.cols).mean()) / noise.rows.mean())
