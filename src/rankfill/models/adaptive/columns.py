"""The sorted values of each column, or of several as one, from which types are found."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.data.units import thinned

MOST_LEVELS = 24


@dataclass(frozen=True, eq=False)
class SortedColumns:
    """A group is a column or, with shared units, several. Large data are sampled."""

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
    def of(cls, cells: Observations, of_column: Array) -> SortedColumns:
        count, sample = int(of_column.max()) + 1, thinned(cells)
        if count == 1:
            ends = (cells.values.min(keepdims=True), cells.values.max(keepdims=True))
            return cls(of_column, np.sort(sample.values), np.array([sample.count]), *ends)
        (low, high), (least, most) = (
            np.full((2, count), np.nan),
            np.full((2, len(of_column)), np.nan),
        )
        for end, by_column, by_group in ((np.fmin, least, low), (np.fmax, most, high)):
            end.at(by_column, cells.cols, cells.values)
            end.at(by_group, of_column, by_column)
        groups = of_column.astype(np.min_scalar_type(count))[sample.cols]
        order = np.argsort(sample.values)
        order = order[np.argsort(groups[order], kind="stable")]
        return cls(of_column, sample.values[order], np.bincount(groups, minlength=count), low, high)

    def without(self, atoms: Array) -> SortedColumns:
        """Less the values that equal their group's entry of `atoms`."""
        kept = self.values != atoms[self.groups]
        rest = replace(self, values=self.values[kept], counts=self.total(kept).astype(np.int64))
        ends = rest.at(rest.counts[:, None] * np.arange(2)).T
        low, high = np.where([self.low, self.high] == atoms, ends, [self.low, self.high])
        return replace(rest, low=low, high=high)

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

    @cached_property
    def inner(self) -> Array:
        """(2, groups) the least and the greatest value that is no outlier.

        An outlier is one of the last few at its end, and three times as far from the median as
        the value before those.
        """
        few = np.maximum(2, self.counts // 200)
        low, middle, high = self.at(
            np.column_stack([few, self.counts // 2, self.counts - 1 - few])
        ).T
        spread = (high - low) / 20
        fences = (
            low - 2 * np.maximum(middle - low, spread),
            high + 2 * np.maximum(high - middle, spread),
        )
        under, over = self.values < fences[0][self.groups], self.values > fences[1][self.groups]
        return self.at(np.column_stack([self.total(under), self.counts - 1 - self.total(over)])).T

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
