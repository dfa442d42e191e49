"""A point estimate held as two factors and offsets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.linalg.factors import product_at


@dataclass(frozen=True, eq=False)
class LowRankEstimate:
    """signal[i, j] = row_offsets[i] + column_offsets[j] + left[i] · right[j], in data units."""

    left: Array
    """(rows, rank)."""
    right: Array
    """(columns, rank), with any column scale folded in."""
    row_offsets: Array
    """(rows,) zero for a typical row, so that an unseen row has none."""
    column_offsets: Array
    """(columns,) NaN for a column about which nothing can be said."""
    unseen_offset: float = float("nan")
    """The offset of a column that the fit never saw; NaN unless the columns share units."""

    def mean(self, rows: Array, cols: Array) -> Array:
        seen_row, seen_column = rows >= 0, cols >= 0
        products = product_at(self.left, self.right, rows, cols)
        return np.asarray(
            np.where(seen_row & seen_column, products, 0.0)
            + np.where(seen_row, self.row_offsets[rows], 0.0)
            + np.where(seen_column, self.column_offsets[cols], self.unseen_offset)
        )

    def mean_rows(self, start: int, stop: int) -> Array:
        block: Array = self.left[start:stop] @ self.right.T
        block += self.row_offsets[start:stop, None]
        block += self.column_offsets
        return block


@dataclass(frozen=True, eq=False)
class ClippedEstimate:
    """A low-rank estimate held to the range of what it estimates, such as a rate."""

    unclipped: LowRankEstimate
    low: float
    high: float

    def mean(self, rows: Array, cols: Array) -> Array:
        return self.unclipped.mean(rows, cols).clip(self.low, self.high)

    def mean_rows(self, start: int, stop: int) -> Array:
        return self.unclipped.mean_rows(start, stop).clip(self.low, self.high)
