"""What every solver returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.axis import Axis
from rankfill.errors import InputError
from rankfill.linalg.factors import product_at
from rankfill.linalg.shrink import compose


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The matrix u·diag(s)·vt, and how near it is to the optimum.

    Examples
    --------
    >>> solution = convex.penalized(holed, 3.0)
    """

    u: Array
    """(rows, rank), orthonormal columns."""
    s: Array
    """(rank,) positive and descending."""
    vt: Array
    """(rank, columns), orthonormal rows."""
    objective: float
    """The value of what was minimised."""
    gap: float | None
    """A bound on (objective − optimum) / objective; None for `svt` and `als`, which have none."""
    iterations: int
    """How many the solver made."""
    converged: bool
    """False, with a `ConvergenceWarning`, if the solver spent its `max_iterations`."""
    axes: tuple[Axis, Axis]
    """The rows' and the columns' `.labels`, in the order of `u` and `vt`."""
    penalty: float | None = None
    """For `penalized` and `path`."""

    @property
    def rank(self) -> int:
        """The length of `s`. The convex solvers find it themselves."""
        return len(self.s)

    def predict(self, rows: Any, cols: Any) -> Any:
        """Some cells, without forming the matrix.

        Parameters
        ----------
        rows, cols
            Paired, with broadcasting: labels on an axis that has labels, and else positions.

        Returns
        -------
        ndarray or float

        Examples
        --------
        >>> solution.predict([0, 1], [2, 5])
        """
        rows, cols = self.axes[0].positions(rows), self.axes[1].positions(cols)
        try:
            rows, cols = np.broadcast_arrays(rows, cols)
        except ValueError:
            raise InputError(
                f"rows and cols are paired, so the shapes {rows.shape} and {cols.shape} must "
                "broadcast. For the whole matrix, use dense()."
            ) from None
        values = product_at(self.u, self.vt.T * self.s, rows.ravel(), cols.ravel())
        return values.reshape(rows.shape)[()]

    def dense(self) -> Array:
        """The whole matrix.

        Returns
        -------
        ndarray
            (rows, columns).

        Examples
        --------
        >>> solution.dense()
        """
        memory.require(8 * len(self.u) * self.vt.shape[1], "the whole matrix", "Use predict().")
        return compose(self.u, self.s, self.vt)

    def __repr__(self) -> str:
        gap = "" if self.gap is None else f", gap={self.gap:.2g}"
        return (
            f"Solution(shape={len(self.u), self.vt.shape[1]}, rank={self.rank}, objective="
            f"{self.objective:.8g}{gap}, iterations={self.iterations}, converged={self.converged})"
        )
