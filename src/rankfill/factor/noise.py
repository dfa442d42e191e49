"""Noise whose precision is a product of weights for the row, the column and the cell."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.factor import hierarchy
from rankfill.factor.backends.base import Backend, Residuals
from rankfill.factor.specification import Specification
from rankfill.factor.tails import Tails
from rankfill.kernels.cells import scale_cells
from rankfill.kernels.rows import Pattern
from rankfill.threads import Threads

MIN_SHAPES = (2.0, 1.0)
"""These bound how far a line's noise can stray, and keep the variance of an empty one finite."""


@dataclass
class Noise:
    """rows_i ~ Gamma(α₀, α₀) and cols_j ~ level × Gamma(α₁, α₁), with α and the level learned."""

    rows: Array
    """(rows,) float64."""
    cols: Array
    level: float
    prior_rate: float
    """Of the level's Gamma prior."""
    shapes: tuple[float, float] = (np.inf, np.inf)
    min_variance: float = 1e-15
    """Added to every squared residual, so that ties and exact data leave precisions bounded."""
    tails: Tails | None = None
    held: bool = False
    """Whether empirical Bayes has fixed `rows` and `cols`."""

    @classmethod
    def even(cls, shape: tuple[int, int], variance: float) -> Noise:
        level = 1 / variance
        return cls(np.ones(shape[0]), np.full(shape[1], level), level, variance / 100)

    @property
    def cells(self) -> Array | None:
        """(cells,) weights, if they differ."""
        return None if self.tails is None else self.tails.weights

    def weights(self, like: Array) -> tuple[Array, Array, Array]:
        """By row, column and cell, as the kernels take them beside the residuals `like`."""
        return self.rows, self.cols, like[:0] if self.tails is None else self.tails.weights

    def precisions(self, pattern: Pattern, dtype: np.dtype[np.floating]) -> Array:
        """(cells,) each cell's precision."""
        out = (
            np.ones(len(pattern.others), dtype) if self.cells is None else self.cells.astype(dtype)
        )
        scale_cells(pattern.starts, pattern.others, self.rows, self.cols, out)
        return out

    def update(
        self,
        data: Backend,
        residuals: Residuals,
        spec: Specification,
        rng: np.random.Generator,
        threads: Threads,
        *,
        shapes_too: bool,
    ) -> None:
        """Draw all that is not known, given the residuals."""
        if self.tails is not None and not self.tails.held:
            self.tails.update(residuals.classes(), rng)
        if self.held:
            return
        (row_shape, column_shape), shapes_too = self.shapes, shapes_too and spec.uneven_noise
        if shapes_too or row_shape < np.inf:
            counts, sums = data.counts[0], residuals.squares(0)
            if shapes_too:
                row_shape = hierarchy.draw_shape(counts, sums, MIN_SHAPES[0], rng, threads)
            self.rows = hierarchy.draw_weights(counts, sums, row_shape, rng)
        self.shapes = (row_shape, column_shape)

        free = np.isnan(data.known_noise)
        if not free.any():
            return
        counts = data.cells.column_counts[free]
        sums = residuals.squares(1)[free]
        rate = self.prior_rate + self.cols[free] @ sums / self.level / 2
        level = float(rng.gamma(spec.prior_shape + counts.sum() / 2) / rate)
        if shapes_too and spec.shared_units:
            column_shape = hierarchy.draw_shape(counts, level * sums, MIN_SHAPES[1], rng, threads)
        self.cols[free] = level * hierarchy.draw_weights(counts, level * sums, column_shape, rng)
        self.shapes, self.level = (row_shape, column_shape), level
        if column_shape < np.inf:
            # Well-observed columns pin their own precisions, so draw the level given those too.
            # The proposal is their likelihood, and only the prior enters the Metropolis ratio.
            proposal = column_shape * self.cols[free].sum() / rng.gamma(column_shape * len(sums))
            ratio = spec.prior_shape * np.log(proposal / level) - self.prior_rate * (
                proposal - level
            )
            self.level = float(proposal if -rng.exponential() < ratio else level)
        if row_shape < np.inf and free.all():
            self._rebalance(spec, rng)

    def _rebalance(self, spec: Specification, rng: np.random.Generator) -> None:
        """Move a common factor between the rows and the columns, of which the data say nothing.

        It is proposed from the rows' prior, and the level's enters the Metropolis ratio.
        """
        gain = rng.gamma(self.shapes[0] * len(self.rows)) / (self.shapes[0] * self.rows.sum())
        ratio = -spec.prior_shape * np.log(gain) - self.prior_rate * self.level * (1 / gain - 1)
        if -rng.exponential() < ratio:
            self.rows, self.cols, self.level = self.rows * gain, self.cols / gain, self.level / gain
