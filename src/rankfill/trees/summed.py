"""A posterior in whose fills and draws the data's exact sums hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.estimates.base import Target
from rankfill.kernels.sums import enforce
from rankfill.trees.rows import Revised, dense_rows
from rankfill.trees.sums import Sums


@dataclass(frozen=True, eq=False)
class SummedPosterior(Revised):
    """A hole's law is the inner one, clipped to the room that its row's observed cells leave it.

    The inner law has learned the sums too, as close correlations, so its draws move little.
    """

    types: ColumnTypes
    sums: Sums

    def mean(self, rows: Array, cols: Array) -> Array:
        return np.asarray(self._enforced(lambda r, c: self.inner.mean(r, c)[None], rows, cols)[0])

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        if of == "signal":
            return self.inner.sample(rows, cols, of, picks)
        return self._enforced(lambda r, c: self.inner.sample(r, c, of, picks), rows, cols)

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        out = self.inner.quantile(rows, cols, shares, of)
        return out if of == "signal" else np.asarray(out.clip(*self._rooms(rows, cols)))

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        out = self.inner.std(rows, cols, of)
        if of == "signal":
            return out
        low, high = self._rooms(rows, cols)
        return np.asarray(np.minimum(out, (high - low) / 2))

    def probabilities(self, rows: Array, column: int) -> Array:
        out, levels = self.inner.probabilities(rows, column), np.array(self.types[column].levels)
        if column not in self.sums.columns:
            return out
        rooms = self._rooms(rows, np.full(len(rows), column))[..., None]
        moved = ((levels[1:] + levels[:-1]) / 2).searchsorted(levels.clip(*rooms))
        moved += len(levels) * np.arange(len(rows))[:, None]
        return np.bincount(moved.ravel(), out.ravel(), out.size).reshape(out.shape)

    def _tied(self, rows: Array, cols: Array) -> tuple[Array, Array, Array, tuple[Array, Array]]:
        """The holes in sums: their indices, their distinct rows, those rows' cells in the sums'
        columns, and the holes' places there."""
        columns, at = self.sums.columns, self.holes(rows, cols)
        places = np.full(self.cells.shape[1], -1)
        places[columns] = np.arange(len(columns))
        at = at[places[cols[at]] >= 0]
        lines, own = np.unique(rows[at], return_inverse=True)
        table = np.ascontiguousarray(dense_rows(self.cells, lines)[:, columns])
        return at, lines, table, (own, places[cols[at]])

    def _rooms(self, rows: Array, cols: Array) -> Array:
        """(2, cells) the least and the greatest value that each cell can have."""
        at, _, table, places = self._tied(rows, cols)
        out = np.repeat([[-np.inf], [np.inf]], len(rows), axis=1)
        rooms = enforce(self.sums.relations, self.sums.limits, table, np.zeros((0, *table.shape)))
        out[:, at] = rooms[:, *places]
        return out

    def _enforced(self, answer: Callable[[Array, Array], Array], rows: Array, cols: Array) -> Array:
        """(any, cells) the inner answers, for which all the holes in a row's sums are needed."""
        at, lines, table, places = self._tied(rows, cols)
        holes, free = np.argwhere(np.isnan(table)).T, np.ones(len(rows), bool)
        free[at] = False
        answers = answer(
            np.r_[lines[holes[0]], rows[free]], np.r_[self.sums.columns[holes[1]], cols[free]]
        )
        values, out = np.zeros((len(answers), *table.shape)), np.empty((len(answers), len(rows)))
        values[:, holes[0], holes[1]], out[:, free] = np.split(answers, [len(holes[0])], axis=1)
        enforce(self.sums.relations, self.sums.limits, table, values)
        out[:, at] = values[:, *places]
        return out
