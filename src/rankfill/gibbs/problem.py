"""The data as the sweep reads it, and what the caller has fixed."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.estimates.frame import Frame
from rankfill.gibbs.mask import mask_features
from rankfill.kernels.rows import Pattern

_CHUNK_CELLS = 2**20
_WILDEST = 1e5
"""Cells further out than this many spreads tell no more, and their squares would swamp the sums."""
_SMALL_GRID = 1_000_000


@dataclass(frozen=True, eq=False)
class Problem:
    cells: Observations
    """In the data's units. A censored cell is among them, with its limit as its value."""
    frame: Frame
    censored: Array = field(default_factory=lambda: np.arange(0))
    """Which of the cells are censored, as indices."""
    noise: Array | None = None
    """(columns,) known standard deviations, on the model's scale."""
    rank: int | None = None
    ordered: tuple[bool | None, bool | None] = (None, None)
    """For the rows and the columns; None leaves it to the data."""
    heavy_tails: bool = True
    uneven_rows: bool = True
    """Whether rows may have weights of their own, in the noise and in the prior."""
    least_variance: float = 1e-15
    """Of the noise, on the model's scale."""
    prior_shape: float = 1.0
    """Of the Gamma priors on precisions."""
    _values: dict[tuple[str, int], Array] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    @cached_property
    def by_row(self) -> Pattern:
        return Pattern(self.cells.row_starts, self.cells.cols)

    @cached_property
    def _transposed(self) -> tuple[Pattern, Array]:
        return self.by_row.transposed(self.shape[1])

    def pattern(self, axis: int) -> Pattern:
        return self._transposed[0] if axis else self.by_row

    def along(self, axis: int, by_row: Array) -> Array:
        """A (cells,) array in the order of `pattern(axis)`."""
        if axis == 0:
            return by_row
        order, out = self._transposed[1], np.empty_like(by_row)
        for start in range(0, len(out), _CHUNK_CELLS):  # NumPy widens the indices it is given.
            chunk = slice(start, start + _CHUNK_CELLS)
            by_row.take(order[chunk], out=out[chunk], mode="clip")
        return out

    def values(self, dtype: np.dtype[np.floating], axis: int = 0) -> Array:
        """(cells,) on the model's scale, in the order of `pattern(axis)`."""
        key = (dtype.char, axis)
        if key not in self._values:
            self._values[key] = self.along(1, self.values(dtype)) if axis else self._scaled(dtype)
        return self._values[key]

    def _scaled(self, dtype: np.dtype[np.floating]) -> Array:
        out = np.empty(self.cells.count, dtype)
        for start in range(0, len(out), _CHUNK_CELLS):
            chunk = slice(start, start + _CHUNK_CELLS)
            out[chunk] = self.frame.forward(self.cells.values[chunk], self.cells.cols[chunk]).clip(
                -_WILDEST, _WILDEST
            )
        return out

    @property
    def affords_grid(self) -> bool:
        """Whether whole-matrix arrays cost little more than the cells do."""
        return self.shape[0] * self.shape[1] <= max(5 * self.cells.count, _SMALL_GRID)

    @cached_property
    def places(self) -> Array:
        """(cells,) flat positions in the whole matrix."""
        return self.cells.rows.astype(np.int64) * self.shape[1] + self.cells.cols

    def on_grid(self, by_row: Array) -> Array:
        """A (cells,) array as the whole matrix, zero in the holes."""
        grid = np.zeros(self.shape, by_row.dtype)
        grid.ravel()[self.places] = by_row
        return grid

    def holes(self) -> Array:
        """(rows, columns) true where there is no cell."""
        return ~self.on_grid(np.ones(self.cells.count, bool))

    @cached_property
    def full_pattern(self) -> Pattern:
        """Every cell of the matrix."""
        height, width = self.shape
        others = np.tile(np.arange(width, dtype=np.int32), height)
        return Pattern(np.arange(height + 1) * width, others)

    @cached_property
    def features(self) -> tuple[Array, Array]:
        """For each side, (lines, features) orthonormal summaries of which cells it has."""
        return mask_features(self.by_row, self.pattern(1))
