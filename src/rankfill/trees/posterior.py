"""The law of a table's holes: a mixture of the factor model's and the nonlinear stage's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.estimates.base import Target
from rankfill.kernels.noise import cell_uniforms
from rankfill.trees.groups import group_codes
from rankfill.trees.rows import Revised, dense_rows
from rankfill.trees.stage import Stage

_CHUNK_NUMBERS = 2**21
_KEPT_NUMBERS = 2**22
_EDGES = np.r_[0, ndtr(np.linspace(-3.3, 3.3, 31)), 1]
"""In a mixture's quantiles, the factor model's law is one value between each two of these."""
_NOTHING = np.zeros(0)


class _Summaries(NamedTuple):
    """Of some cells of one column."""

    at: Array
    """Their indices."""
    weights: Array
    means: Array
    """Those two are the factor model's."""
    own: Array
    """`kernels.donors.summarise` of the stage's laws."""


@dataclass(frozen=True, eq=False)
class StackedPosterior(Revised):
    """Only the values of holes are revised. The signal is the factor model's."""

    types: ColumnTypes
    stage: Stage
    fewest: int
    """A row with fewer observed cells is the factor model's, which may know its neighbours."""

    def mean(self, rows: Array, cols: Array) -> Array:
        out, theirs = np.empty(len(rows)), np.ones(len(rows), bool)
        for at, weights, means, own in self._summaries(rows, self._numeric(cols)):
            out[at], theirs[at] = weights * means + (1 - weights) * own[:, 0], False
        out[theirs] = self.inner.mean(rows[theirs], cols[theirs])
        return out

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        out = self.inner.std(rows, cols, of)
        if of == "value":
            for at, weights, means, own in self._summaries(rows, self._numeric(cols)):
                between = weights * (own[:, 0] - means) ** 2
                out[at] = np.sqrt(weights * out[at] ** 2 + (1 - weights) * (own[:, 1] + between))
        return out

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        if of == "signal":
            return self.inner.quantile(rows, cols, shares, of)
        out, theirs = np.empty((len(shares), len(rows))), np.ones(len(rows), bool)
        for at, _, _, own in self._laws(rows, self._numeric(cols), shares=np.array(shares, float)):
            out[:, at], theirs[at] = self._on_steps(own[:, 2:].T, cols[at[0]]), False
        if theirs.any():
            out[:, theirs] = self.inner.quantile(rows[theirs], cols[theirs], shares, of)
        return out

    def probabilities(self, rows: Array, column: int) -> Array:
        out, shares = np.zeros((len(rows), len(self.types[column].levels))), np.ones(len(rows))
        for at, weights, _, own in self._summaries(rows, np.full(len(rows), column)):
            out[at], shares[at] = (1 - weights[:, None]) * own[:, 2:], weights
        if (theirs := shares > 0).any():
            out[theirs] += shares[theirs, None] * self.inner.probabilities(rows[theirs], column)
        return out

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        if of == "signal":
            return self.inner.sample(rows, cols, of, picks)
        out, theirs = np.empty((len(picks), len(rows))), np.ones(len(rows), bool)
        for at, lines, places in self._by_rows(rows, cols, len(picks)):
            own = self.stage.columns.searchsorted(cols[at])
            out[:, at], theirs[at] = self._draw(lines, places, own, picks)[:, places, own], False
        if theirs.any():
            out[:, theirs] = self.inner.sample(rows[theirs], cols[theirs], of, picks)
        return out

    def _draw(self, lines: Array, rows: Array, cols: Array, picks: Array) -> Array:
        """(picks, lines, the stage's columns) draws of the cells asked for and those before them.

        One uniform for each row and pick says which of its holes the factor model draws. Those with
        the most weight come first, so that the stage's draws are given all of the factor model's.
        """
        stage, table = self.stage, self.stage.table(self.cells, lines)
        order = np.argsort(-stage.weights[stage.columns], kind="stable")
        ranks, last = np.argsort(order), np.full(len(lines), -1)
        np.maximum.at(last, rows, ranks[cols])
        wanted = np.isnan(table[:, : len(order)]) & (ranks <= last[:, None])
        rows, cols = np.nonzero(wanted)
        weights = self._weights(lines[rows], stage.columns[cols])[0]
        mixed, out = weights > 0, np.full((len(picks), *wanted.shape), np.nan)
        if mixed.any():
            rows, cols, weights = rows[mixed], cols[mixed], weights[mixed]
            draws = self.inner.sample(lines[rows], stage.columns[cols], "value", picks)
            uniforms = cell_uniforms(stage.model.seed + 4, lines[rows], 0 * cols, picks)
            out[:, rows, cols] = np.where(uniforms < weights, draws, np.nan)
        drawn = np.isnan(out) & wanted
        stage.model.draw(table, group_codes(self.cells, lines), wanted, order, lines, picks, out)
        for place in np.flatnonzero(drawn.any(axis=(0, 1))):
            values = out[..., place]
            rounded = self._on_steps(values, stage.columns[place])
            out[..., place] = np.where(drawn[..., place], rounded, values)
        return out

    def _summaries(self, rows: Array, cols: Array) -> Iterator[_Summaries]:
        """As `_laws`, with each level's chance and no quantiles.

        Most of the work is for a whole row, and `Fit` asks column by column. So a table that is not
        too large keeps the summaries of all the holes in the rows that it was asked about.
        """
        if self._kept is None:
            yield from self._laws(rows, cols)
            return
        (done, (weights, means), kept), at = self._kept, self._revised(rows, cols)
        lines = np.unique(rows[at][~done[rows[at]]])
        places, columns = np.nonzero(np.isnan(dense_rows(self.cells, lines)))
        for found in self._laws(lines[places], columns):
            cells = lines[places[found.at]], columns[found.at[0]]
            weights[cells], means[cells], kept[cells[1]][cells[0]] = found[1:]
        done[lines] = True
        at = at[weights[rows[at], cols[at]] < 1]
        for column in np.unique(cols[at]):
            own = at[cols[at] == column]
            cells = rows[own], column
            yield _Summaries(own, weights[cells], means[cells], kept[column][rows[own]])

    @cached_property
    def _kept(self) -> tuple[Array, Array, list[Array]] | None:
        height, width = self.cells.shape
        sizes = [2 + len(self.types[column].levels) for column in range(width)]
        if height * sum(sizes) > _KEPT_NUMBERS:
            return None
        summaries = [np.empty((height, size)) for size in sizes]
        return np.zeros(height, bool), np.ones((2, height, width)), summaries

    def _revised(self, rows: Array, cols: Array) -> Array:
        """The indices of the holes that the stage may answer for."""
        at, starts = self.holes(rows, cols), self.cells.row_starts
        counts = starts[rows[at] + 1] - starts[rows[at]]
        return np.asarray(at[(self.stage.weights[cols[at]] < 1) & (counts >= self.fewest)])

    def _laws(self, rows: Array, cols: Array, shares: Array = _NOTHING) -> Iterator[_Summaries]:
        """With each level's chance, or else the quantiles of the whole mixture at `shares`."""
        stage = self.stage
        for at, lines, places in self._by_rows(rows, cols, 8):
            weights, means = self._weights(rows[at], cols[at])
            at, places, weights, means = (x[weights < 1] for x in (at, places, weights, means))
            table, own = stage.table(self.cells, lines), stage.columns.searchsorted(cols[at])
            wanted = np.zeros(table.shape, bool)
            wanted[places, own] = True
            for place, found, moments, filled in stage.model.predictors(table, wanted):
                column, asked = stage.columns[place], own == place
                share, others = stage.weights[column], np.zeros((2, len(found), 0))
                if len(shares) and share > 0:
                    cells = lines[found], np.full(len(found), column)
                    values = self.inner.quantile(*cells, (_EDGES[1:] + _EDGES[:-1]) / 2, "value")
                    others = np.array(np.broadcast_arrays(values.T, share * np.diff(_EDGES)))
                levels = np.array(() if len(shares) else self.types[column].levels, float)
                questions = levels, shares, *np.ascontiguousarray(np.nan_to_num(others))
                summary = stage.model.conditionals[place].summarise(
                    moments, filled, group_codes(self.cells, lines[found]), *questions
                )
                summary = summary[found.searchsorted(places[asked])]
                yield _Summaries(at[asked], weights[asked], means[asked], summary)

    def _by_rows(
        self, rows: Array, cols: Array, depth: int
    ) -> Iterator[tuple[Array, Array, Array]]:
        """The holes that the stage may answer for, some rows at a time: their indices, the distinct
        rows, and each hole's place among those."""
        at = self._revised(rows, cols)
        at = at[np.argsort(rows[at], kind="stable")]
        lines, places = np.unique(rows[at], return_inverse=True)
        step = max(1, _CHUNK_NUMBERS // (depth * self.cells.shape[1]))
        for first in range(0, len(lines), step):
            part = slice(*places.searchsorted([first, first + step]))
            yield at[part], lines[first : first + step], places[part] - first

    def _numeric(self, cols: Array) -> Array:
        """With −1 for nominal columns, which have no mean and no quantiles."""
        nominal = np.array([kind.kind == "nominal" for kind in self.types.distinct])
        return np.where(nominal[self.types.index[cols]], -1, cols)

    def _weights(self, rows: Array, cols: Array) -> tuple[Array, Array]:
        """The factor model's weights, and its means.

        Donors cannot follow a trend past the observed range, so it takes the holes that both it
        and the stage's regression put there.
        """
        stage, means = self.stage, self.inner.mean(rows, cols)
        (low, high), weights = stage.ranges[:, cols], stage.weights[cols]
        sides = (means > high) * 1 - (means < low)
        at = np.flatnonzero(sides * (weights < 1))
        if len(at):
            places = stage.columns.searchsorted(cols[at])
            given = stage.table(self.cells, rows[at]), group_codes(self.cells, rows[at])
            centres = stage.model.centres(*given, places)
            weights[at[np.where(sides[at] > 0, centres > high[at], centres < low[at])]] = 1
        return weights, means

    def _on_steps(self, values: Array, column: int) -> Array:
        """Values between those of a smooth grid, rounded to the spacing that the column has."""
        step, origin = self.types[column].step, self.stage.ranges[0, column]
        if not step or not self.stage.model.codings[self.stage.columns.searchsorted(column)].smooth:
            return values
        return np.asarray(origin + step * np.rint((values - origin) / step))
