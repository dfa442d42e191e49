"""The data as the solvers see it: at least as tall as wide, with values of root mean square one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations

if TYPE_CHECKING:
    from rankfill.linalg.sparse import SparseMatrix

_SMALL_CELLS = 120 * 120
_DENSE_CELLS = 10_000_000
_DENSE_SIDE = 256
_DENSE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Factors:
    """X = u·diag(s)·vᵀ: (rows, rank), (rank,) positive and descending, and (columns, rank)."""

    u: Array
    s: Array
    v: Array

    @classmethod
    def zero(cls, shape: tuple[int, int]) -> Factors:
        return cls(np.zeros((shape[0], 0)), np.zeros(0), np.zeros((shape[1], 0)))


@dataclass(frozen=True, eq=False)
class Outcome:
    """A `Solution` in the solvers' units and orientation."""

    factors: Factors
    objective: float
    gap: float | None
    iterations: int
    converged: bool


class Problem:
    """Observations in the solvers' units and orientation, and the way back."""

    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        self.flipped = observations.shape[0] < observations.shape[1]
        self.shape = (max(observations.shape), min(observations.shape))
        peak = float(np.abs(observations.values).max())
        self.is_zero = peak == 0
        # Dividing by the peak first keeps the squares of tiny values from vanishing.
        self._values = observations.values / (peak or 1.0)
        spread = float(np.sqrt(self._values @ self._values / observations.count)) or 1.0
        self._values /= spread
        self.scale = (peak or 1.0) * spread
        self.energy = float(observations.count)
        """‖Y‖²."""
        self.density = observations.density

    @property
    def suits_dense(self) -> bool:
        """Whether whole decompositions are cheap, and the whole matrix is little more to hold."""
        cells = self.shape[0] * self.shape[1]
        narrow = self.shape[1] <= _DENSE_SIDE and self.density >= _DENSE_SHARE
        return cells <= _SMALL_CELLS or (narrow and cells <= _DENSE_CELLS)

    def scaled(self, size: float) -> float:
        """A penalty, radius or threshold in these units, kept where its square is finite."""
        return min(max(size / self.scale, 1e-100), 1e100)

    def places(self, rows: Array, cols: Array) -> tuple[Array, Array]:
        """The caller's positions in this orientation."""
        return (cols, rows) if self.flipped else (rows, cols)

    def dense(self) -> tuple[Array, Array]:
        """The values with zeros in the holes, and the mask of observed cells."""
        rows, cols = self.places(self._observations.rows, self._observations.cols)
        flat = rows.astype(np.intp) * self.shape[1] + cols
        values, seen = np.zeros(self.shape), np.zeros(self.shape, bool)
        values.reshape(-1)[flat], seen.reshape(-1)[flat] = self._values, True
        return values, seen

    @cached_property
    def sparse(self) -> SparseMatrix:
        from rankfill.kernels.rows import Pattern
        from rankfill.linalg.sparse import SparseMatrix

        cols = np.require(self._observations.cols, np.int32, ["C", "W"])
        pattern = Pattern(self._observations.row_starts, cols)
        if not self.flipped:
            return SparseMatrix(self.shape, pattern, self._values)
        pattern, order = pattern.transposed(self.shape[0])
        return SparseMatrix(self.shape, pattern, self._values[order])

    def restore(self, factors: Factors) -> Factors:
        """The same matrix in the caller's units and orientation."""
        u, v = self.places(factors.u, factors.v)
        return Factors(u, factors.s * self.scale, v)
