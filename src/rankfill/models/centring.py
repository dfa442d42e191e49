"""The offsets and column scales that `SoftImpute` removes before it solves."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.data.units import column_moments

_THIN = 0.25
"""Above this observed share a factor learns the rows' levels better than offsets taken first."""
_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Centring:
    """value = row_offsets[i] + column_offsets[j] + scales[j] · what is left."""

    row_offsets: Array
    column_offsets: Array
    scales: Array
    """(columns,) zero for a constant column."""
    typical: float
    """The offset of an unseen column; NaN unless the columns share units."""

    def remove(self, cells: Observations) -> Observations:
        left = cells.values - self.column_offsets[cells.cols]
        if self.row_offsets.any():
            left -= self.row_offsets[cells.rows]
        if np.isnan(self.typical):
            left /= np.where(self.scales > 0, self.scales, np.inf)[cells.cols]
        return replace(cells, values=left)


def by_column(cells: Observations, scales: Array | None = None) -> Centring:
    """Each column's mean, and its standard deviation unless (columns,) `scales` are given."""
    _, means, spreads = column_moments(cells)
    return Centring(np.zeros(cells.shape[0]), means, spreads if scales is None else scales, np.nan)


def shared(cells: Observations) -> Centring:
    """A grand mean with shrunken column offsets, and row offsets too if cells are few."""
    height, width = cells.shape
    grand = float(cells.values[0] + (cells.values - cells.values[0]).mean())
    left, rows = cells.values - grand, np.zeros(height)
    columns = _shrunken_means(cells.cols, left, cells.column_counts)
    for _ in range(_ROUNDS if cells.density < _THIN else 0):
        rows = _shrunken_means(cells.rows, left - columns[cells.cols], cells.row_counts)
        columns = _shrunken_means(cells.cols, left - rows[cells.rows], cells.column_counts)
    return Centring(rows, grand + columns, np.ones(width), grand)


def _shrunken_means(groups: Array, values: Array, counts: Array) -> Array:
    """Each group's posterior mean, with the variances within and between groups by moments."""
    sums = np.bincount(groups, values, len(counts))
    means, used = sums / np.maximum(counts, 1), int(np.count_nonzero(counts))
    explained = float(sums @ means)
    within = max(float(values @ values) - explained, 0.0) / max(len(values) - used, 1)
    between = (explained - used * within) / len(values)
    if between <= 0:
        return np.zeros(len(counts))
    return np.asarray(sums / np.maximum(counts + within / between, 1))
