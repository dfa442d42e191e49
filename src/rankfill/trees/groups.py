"""Random intercepts for a column's score: each subject or school shifts it by e ~ N(0, τ²)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.trees.matches import group_correlation


class Groups(NamedTuple):
    codes: Array
    """(labellings, rows), with −1 where a label is missing."""
    whole: bool
    """Whether these are all the table's rows. A sample knows too little of each group."""


def group_codes(cells: Observations, rows: Array) -> Array:
    """(labellings, len(rows))."""
    codes = np.array([group.codes[rows] for group in cells.groups], np.int64)
    return codes.reshape(len(cells.groups), len(rows))


class Shifts(NamedTuple):
    """What their groups say of some cells."""

    means: Array
    kept: Array
    """The share of the variance that is left."""


@dataclass(frozen=True, eq=False)
class Intercepts:
    which: int
    """The labelling's place among the table's."""
    sums: Array
    """(2, groups + 1) each one's count and sum of residuals. The last is a group never seen."""
    correlation: float
    variance: float
    """τ² plus that of the noise."""

    def shifts(self, sums: Array, normals: Array | None = None) -> Shifts:
        """For cells whose groups have (2, cells) `sums`: the posterior, or a draw from it."""
        noise = 1 - self.correlation
        doubts = self.correlation * noise / (noise + sums[0] * self.correlation)
        means = sums[1] * doubts / noise
        if normals is None:
            return Shifts(means, noise + doubts)
        return Shifts(means + normals * np.sqrt(doubts * self.variance), noise + 0 * doubts)


def group_shifts(
    intercepts: tuple[Intercepts, ...], codes: Array, normals: Array | None = None
) -> Shifts:
    """From (labellings, cells) `codes`, and `normals` of that shape for a draw."""
    means, kept = np.zeros(codes.shape[1]), np.ones(codes.shape[1])
    for own in intercepts:
        sums = own.sums[:, np.minimum(codes[own.which], own.sums.shape[1] - 1)]
        part = own.shifts(sums, None if normals is None else normals[own.which])
        means, kept = means + part.means, kept * part.kept
    return Shifts(means, kept)


def fit_intercepts(
    residuals: Array, codes: Array, folds: Array
) -> tuple[tuple[Intercepts, ...], Shifts]:
    """From the first rows, one labelling after another. The shifts are cross-fitted."""
    count, found = len(residuals), []
    means, kept = np.zeros(len(folds)), np.ones(len(folds))
    for which, own in enumerate(codes):
        left = residuals - means[:count]
        correlation = min(group_correlation(left, own[:count]), 0.9999)
        if correlation > 0:
            sums = np.zeros((2, folds.max() + 1, own.max() + 2))
            for line, values in zip(sums, (np.ones(count), left), strict=True):
                np.add.at(line, (folds[:count], own[:count]), values)
            sums[..., -1] = 0
            found.append(Intercepts(which, sums.sum(axis=1), correlation, float(left.var())))
            part = found[-1].shifts(found[-1].sums[:, own] - sums[:, folds, own])
            means, kept = means + part.means, kept * part.kept
    return tuple(found), Shifts(means, kept)
