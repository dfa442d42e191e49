"""Whole rows of a table, taken from its observed cells."""

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.estimates.base import TypedPosterior
from rankfill.trees.forest import MOST_ROWS

_MOST_COLUMNS = 200
_LEAST_DENSITY = 0.25
_TRAINING_CELLS = 300_000


def is_table(cells: Observations) -> bool:
    """Whether rows are short and full enough to be modelled as wholes."""
    height, width = cells.shape
    return 2 <= width <= min(_MOST_COLUMNS, height) and cells.density >= _LEAST_DENSITY


def dense_rows(cells: Observations, rows: Array) -> Array:
    """(len(rows), columns) with NaN in the holes."""
    starts = cells.row_starts[rows]
    counts = cells.row_starts[rows + 1] - starts
    places = np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)
    table = np.full((len(rows), cells.shape[1]), np.nan)
    table[np.repeat(np.arange(len(rows)), counts), cells.cols[places]] = cells.values[places]
    return table


def training_rows(cells: Observations, seed: int) -> Array:
    """As many rows as are worth learning from, at random, whatever their order in the table."""
    rng, filled = np.random.default_rng([seed, 2]), np.flatnonzero(cells.row_counts)
    factors = rng.integers(2**63, size=cells.shape[1]).astype(np.uint64) * 2 + 1

    def hashed(rows: Array) -> Array:
        own = slice(cells.row_starts[rows[0]], cells.row_starts[rows[-1] + 1])
        bits = cells.values[own].view(np.uint64)
        bits = ((bits ^ (bits >> 31)) + 1) * factors.take(cells.cols[own])
        return np.add.reduceat(bits, cells.row_starts[rows] - own.start)

    hashes = np.concatenate(list(map(hashed, np.array_split(filled, 1 + len(filled) // 2048))))
    count = min(MOST_ROWS, max(_TRAINING_CELLS // cells.shape[1], 3000), len(filled))
    return np.asarray(filled[np.argsort(hashes)[rng.choice(len(filled), count, replace=False)]])


@dataclass(frozen=True, eq=False)
class Revised:
    """The base of a posterior that revises what another says of some holes."""

    inner: TypedPosterior
    cells: Observations

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.inner.draw_shape

    def mean(self, rows: Array, cols: Array) -> Array:
        raise NotImplementedError

    def expected(self, rows: Array, cols: Array) -> Array:
        """The same as `mean`, since a table with censored cells is never revised."""
        return self.mean(rows, cols)

    def mean_rows(self, start: int, stop: int) -> Array:
        out = self.inner.mean_rows(start, stop)
        rows, cols = np.nonzero(np.isnan(dense_rows(self.cells, np.arange(start, stop))))
        if len(rows):
            out[rows, cols] = self.mean(start + rows, cols)
        return out

    def holes(self, rows: Array, cols: Array) -> Array:
        """The indices of the cells that are in the table and not observed."""
        return np.flatnonzero((rows >= 0) & (cols >= 0) & (self.cells.locate(rows, cols) < 0))
