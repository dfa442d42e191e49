"""Donors that share a rare value with a row, as the samples of one batch or product do.

Neither a mixture nor a tree finds that an exact value is a key. As in record linkage (Fellegi and
Sunter, 1969), agreeing on a value that f of n rows hold multiplies a donor's odds by 1 + ρ·n/f.
ρ is the intraclass correlation of the column's residuals among rows that agree on that key.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.matches import best_matches

_RARE = 60
"""The most rows that may share a value."""
_MOST_KEYS = 8
_SIGNIFICANT = 3.0
_EVEN_ODDS = np.array([0.03, 0.5, 20.0])
"""The total odds at which matches get half of their weight. Cross-validation weighs each."""


@dataclass(frozen=True, eq=False)
class Matches:
    """For each key, `starts[k]:starts[k + 1]` of the sorted `values` and their `donors`."""

    entries: Array
    correlations: Array
    starts: Array
    values: Array
    donors: Array

    def find(self, filled: Array, count: int, folds: Array | None = None) -> tuple[Array, ...]:
        """(rows, few) of the `count` donors, their shares, and (rows, 3) how far to trust them.

        With `folds`, the rows begin with the donors, and none is matched within its fold.
        """
        index = self.entries, self.correlations, self.starts, self.values, self.donors
        folds = np.zeros(0, np.int64) if folds is None else folds
        donors, shares, odds = best_matches(*index, filled, count, folds)
        return donors, shares, odds[:, None] / (odds[:, None] + _EVEN_ODDS)


@dataclass(frozen=True, eq=False)
class RareValues:
    """The cells of a table whose value few rows share, sorted by entry and value."""

    rows: Array
    entries: Array
    values: Array
    classes: Array
    """Counts the distinct pairs of entry and value."""

    @classmethod
    def of(cls, table: Array) -> RareValues:
        order = np.argsort(table.T, axis=1, kind="stable")
        values = np.take_along_axis(table.T, order, axis=1)
        classes = np.cumsum(np.diff(values, axis=1, prepend=np.nan) != 0).reshape(values.shape)
        sizes = np.bincount(classes.ravel())[classes]
        rare = (sizes <= min(_RARE, len(table) / 10)) & ~np.isnan(values)
        rare &= (rare & (sizes > 1)).any(axis=1, keepdims=True)
        return cls(order[rare], np.nonzero(rare)[0], values[rare], classes[rare])

    def among(self, rows: Array, without: slice) -> RareValues:
        """Those in the given rows, which are renumbered, and outside some entries."""
        places = np.full(1 + max(rows.max(), self.rows.max(initial=0)), -1)
        places[rows] = np.arange(len(rows))
        places = places[self.rows]
        kept = (places >= 0) & ((self.entries < without.start) | (self.entries >= without.stop))
        return RareValues(places[kept], self.entries[kept], self.values[kept], self.classes[kept])

    def matches(self, residuals: Array) -> Matches | None:
        """On the keys within whose values the (rows,) `residuals` plainly agree, if any."""
        if not len(self.rows):
            return None
        correlations, scores = _intraclass(residuals[self.rows], self.classes, self.entries)
        keys = np.sort(np.argsort(-scores)[: min(_MOST_KEYS, (scores > _SIGNIFICANT).sum())])
        if not len(keys):
            return None
        kept = np.isin(self.entries, keys)
        starts = np.r_[self.entries[kept].searchsorted(keys), kept.sum()]
        donors = self.rows[kept].astype(np.int16)
        return Matches(keys, correlations[keys], starts, self.values[kept], donors)


def group_correlation(residuals: Array, groups: Array) -> float:
    """That of the residuals within `groups`, where −1 is none; 0 unless it is plainly positive."""
    rows = np.argsort(groups)[(groups < 0).sum() :]
    if not len(rows):
        return 0.0
    (correlation,), (score,) = _intraclass(residuals[rows], groups[rows], 0 * rows)
    return float(correlation * (score > _SIGNIFICANT - 1))


def _intraclass(residuals: Array, classes: Array, keys: Array) -> tuple[Array, Array]:
    """(keys,) the correlation within each key's sorted `classes`, and its z score."""
    firsts = np.flatnonzero(np.diff(classes, prepend=-1))
    sizes, keys = np.diff(firsts, append=len(classes)), keys[firsts]
    powers = [residuals, residuals**2, np.square(residuals**2)]
    sums, squares, fourths = np.add.reduceat(powers, firsts, axis=1)
    # Sums over pairs of rows, in which a row counts once however many pairs it has.
    weights = 1 / np.maximum(sizes - 1, 1)
    products = np.bincount(keys, weights * (sums**2 - squares))
    noise = np.bincount(keys, 2 * weights**2 * (squares**2 - fourths)).clip(0)
    correlations = products / (np.bincount(keys, squares * (sizes > 1)) + 1e-300)
    return correlations, np.where(noise > 0, products, 0) / np.sqrt(noise + 1e-300)
