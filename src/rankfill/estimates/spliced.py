"""Posteriors that answer for different cells of one matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.estimates.base import Target, TypedPosterior


class PartialPosterior(TypedPosterior, Protocol):
    def covers(self, rows: Array, cols: Array) -> Array:
        """(cells,) whether it answers for each cell."""


@dataclass(frozen=True, eq=False)
class SplicedPosterior:
    """`first` where it covers a cell, and `rest` elsewhere. Their draws are independent."""

    first: PartialPosterior
    rest: TypedPosterior

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.first.draw_shape

    def _ask(
        self, rows: Array, cols: Array, ask: Callable[[TypedPosterior, Array, Array], Array]
    ) -> Array:
        own = self.first.covers(rows, cols)
        if own.all() or not own.any():
            return ask(self.first if own.all() else self.rest, rows, cols)
        answers = ask(self.first, rows[own], cols[own])
        out = np.empty((*answers.shape[:-1], len(rows)))
        out[..., own], out[..., ~own] = answers, ask(self.rest, rows[~own], cols[~own])
        return out

    def mean(self, rows: Array, cols: Array) -> Array:
        return self._ask(rows, cols, lambda part, r, c: part.mean(r, c))

    def mean_rows(self, start: int, stop: int) -> Array:
        out = np.array(self.rest.mean_rows(start, stop))
        rows, cols = np.indices(out.shape).reshape(2, -1)
        own = self.first.covers(start + rows, cols)
        out[rows[own], cols[own]] = self.first.mean(start + rows[own], cols[own])
        return out

    def expected(self, rows: Array, cols: Array) -> Array:
        return self._ask(rows, cols, lambda part, r, c: part.expected(r, c))

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        return self._ask(rows, cols, lambda part, r, c: part.std(r, c, of))

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        return self._ask(rows, cols, lambda part, r, c: part.quantile(r, c, shares, of))

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        return self._ask(rows, cols, lambda part, r, c: part.sample(r, c, of, picks))

    def probabilities(self, rows: Array, column: int) -> Array:
        cols = np.full(len(rows), column)
        return self._ask(rows, cols, lambda part, r, _: part.probabilities(r, column).T).T


@dataclass(frozen=True, eq=False)
class KnownColumns:
    """Columns without holes, taken as they are. Of any other cell it says nothing."""

    types: ColumnTypes
    places: Array
    """(columns + 1,) in `values`, or −1."""
    values: Array
    """(rows + 1, known columns + 1), with NaN in the last row and column."""

    @classmethod
    def of(cls, types: ColumnTypes, columns: Array, values: Array) -> KnownColumns:
        places = np.full(len(types) + 1, -1)
        places[columns] = np.arange(len(columns))
        return cls(types, places, np.pad(values, (0, 1), constant_values=np.nan))

    @property
    def draw_shape(self) -> tuple[int, int]:
        return 1, 1

    def mean(self, rows: Array, cols: Array) -> Array:
        nominal = np.array([each.kind == "nominal" for each in self.types.distinct])
        return np.where(
            nominal[self.types.index[cols]], np.nan, self.values[rows, self.places[cols]]
        )

    def mean_rows(self, start: int, stop: int) -> Array:
        return self.mean(np.arange(start, stop)[:, None], np.arange(len(self.types)))

    def expected(self, rows: Array, cols: Array) -> Array:
        return self.mean(rows, cols)

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        return 0 * self.mean(rows, cols)

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        return np.tile(self.mean(rows, cols), (len(shares), 1))

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        known = self.values[rows, self.places[cols]] if of == "value" else self.mean(rows, cols)
        return np.tile(known, (len(picks), 1))

    def probabilities(self, rows: Array, column: int) -> Array:
        known = self.values[rows, self.places[column], None]
        return np.where(np.isnan(known), np.nan, known == np.array(self.types[column].levels))
