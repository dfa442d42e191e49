"""The sorted values of each column, or of all columns as one, which frames and scales read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.data.units import thinned


@dataclass(frozen=True, eq=False)
class SortedColumns:
    """A group is a column or, with shared units, the whole matrix. Large data are sampled."""

    of_column: Array
    """(columns + 1,) the group of each column, and last of an unseen one."""
    values: Array
    """Ascending within each group."""
    counts: Array
    """(groups,)."""
    low: Array
    """(groups,) the least of all the values, sampled or not; NaN for an empty group."""
    high: Array

    @classmethod
    def of(cls, cells: Observations, shared: bool) -> SortedColumns:
        width, sample = cells.shape[1], thinned(cells)
        if shared:
            ends = (cells.values.min(keepdims=True), cells.values.max(keepdims=True))
            return cls(
                np.zeros(width + 1, int), np.sort(sample.values), np.array([sample.count]), *ends
            )
        low, high = np.full((2, width + 1), np.nan)
        np.fmin.at(low, cells.cols, cells.values)
        np.fmax.at(high, cells.cols, cells.values)
        order = np.argsort(sample.values)
        order = order[
            np.argsort(sample.cols[order].astype(np.min_scalar_type(width)), kind="stable")
        ]
        return cls(
            np.arange(width + 1),
            sample.values[order],
            np.append(sample.column_counts, 0),
            low,
            high,
        )

    @cached_property
    def groups(self) -> Array:
        """The group of each of `values`."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def at(self, ranks: Array) -> Array:
        """(groups, k) the values of the given ranks within each group, clipped to those it has."""
        starts = np.cumsum(self.counts) - self.counts
        ranks = np.clip(ranks, 0, self.counts[:, None] - 1).astype(np.int64)
        picked = self.values.take(starts[:, None] + ranks, mode="clip")
        return np.where(self.counts[:, None] > 0, picked, np.nan)

    def quantiles(self, shares: Array) -> Array:
        return self.at(self.counts[:, None] * shares)

    def total(self, terms: Array) -> Array:
        """(groups,) sums of an array like `values`."""
        return np.bincount(self.groups, terms, len(self.counts))

    def moments(self, values: Array, kept: Array) -> tuple[Array, Array]:
        """(groups,) means and standard deviations of the `kept` part of an array like `values`."""
        counts = np.maximum(self.total(kept), 1)
        means = self.total(values * kept) / counts
        squares = self.total(np.square((values - means[self.groups]) * kept))
        return means, np.sqrt(squares / np.maximum(counts - 1, 1))

    @cached_property
    def runs(self) -> tuple[Array, Array, Array]:
        """Each distinct value of each group: the group, the value and how often it occurs."""
        new = np.ones(len(self.values), bool)
        new[1:] = (np.diff(self.values) != 0) | (np.diff(self.groups) != 0)
        starts = np.flatnonzero(new)
        return self.groups[starts], self.values[starts], np.diff(starts, append=len(new))

    @cached_property
    def discrete(self) -> Array:
        """(groups,) whether the values repeat a few levels, so that a new one is unlikely."""
        groups, _, repeats = self.runs
        distinct = np.bincount(groups, minlength=len(self.counts))
        once = np.bincount(groups, repeats == 1, len(self.counts))
        few = (distinct >= 2) & (distinct <= MOST_LEVELS) & (self.counts >= 4 * distinct)
        return np.asarray(few & (once <= 1 + 0.02 * self.counts))

    @property
    def tied_share(self) -> float:
        """The share of cells that hold their group's commonest value, among groups that vary."""
        groups, _, repeats = self.runs
        most, varied = np.zeros(len(self.counts), int), self.high > self.low
        np.maximum.at(most, groups, repeats - 1)
        return float(most[varied].sum() / max(self.counts[varied].sum(), 1))

    @cached_property
    def resolution(self) -> Array:
        """(groups,) the step to which values were plainly rounded, or 0."""
        groups, values, _ = self.runs
        within = np.flatnonzero(np.diff(groups) == 0)
        gaps, groups = values[within + 1] - values[within], groups[within]
        least = np.full(len(self.counts), np.inf)
        np.minimum.at(least, groups, gaps)
        repeats = np.bincount(groups, gaps < 1.01 * least[groups], len(least))
        return np.where((repeats >= 20) | self.discrete, least, 0)


MOST_LEVELS = 24
