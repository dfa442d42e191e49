"""Binary and ordinal columns, and counts with few values: the ordered probit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from rankfill.arrays import Array
from rankfill.factor.latent import Marginal, normal_density
from rankfill.factor.likelihoods.base import (
    PROBIT_VARIANCE,
    Encoded,
    Monotone,
    Query,
    probit_information,
    weighted_moments,
)
from rankfill.factor.likelihoods.bounds import SIDES, Bounds

_LEAST_GAP = 1e-3


@dataclass(frozen=True, eq=False)
class Ordinal(Monotone):
    """y = levels_k where cuts_{k−1} < z ≤ cuts_k (Albert and Chib, 1993).

    Where the end of a scale gives way, levels and cuts go on at their mean spacing.
    """

    levels: Array
    """(types, most levels) ascending, padded with the top one."""
    below: Array
    """(types, most levels − 1) the share of values under each cut, padded with 1."""
    cuts: Array
    """Likewise, padded with ∞."""
    log_odds: Array
    """(2, types) that the scale ends where the data do."""

    @classmethod
    def of(cls, levels: Array, counts: Array, log_odds: Array) -> Ordinal:
        """With cuts at the normal quantiles of the (types, most levels) counts."""
        totals = np.cumsum(counts, axis=1)
        below = totals[:, :-1] / np.maximum(totals[:, -1:], 1e-300)
        below[np.diff(levels, axis=1) == 0] = 1
        scales = np.where((below < 1).sum(axis=1) == 1, np.sqrt(PROBIT_VARIANCE), 1)
        return cls(levels, below, ndtri(below) * scales[:, None], log_odds)

    @cached_property
    def sizes(self) -> Array:
        """(types,) the number of cuts."""
        return np.asarray((self.below < 1).sum(axis=1))

    @cached_property
    def edges(self) -> Array:
        return np.pad(self.cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))

    @cached_property
    def _spacing(self) -> Array:
        """(2, types) the mean step between levels, and between cuts."""
        steps = (self.levels[:, -1] - self.levels[:, 0]) / np.maximum(self.sizes, 1)
        first, last = self.end_cuts
        return np.stack(
            [steps, np.where(self.sizes > 1, (last - first) / np.maximum(self.sizes - 1, 1), 1)]
        )

    @cached_property
    def end_cuts(self) -> Array:
        """(2, types) the first and the last."""
        ends = self.cuts[:, 0], self.cuts[np.arange(len(self.cuts)), self.sizes - 1]
        return np.where(self.sizes > 0, ends, 0)

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(self.end_cuts + SIDES[:, None] * self._spacing[1], self.log_odds)

    def latent_columns(self, types: Array, slots: Array) -> Array:
        shares = np.diff(self.below, axis=1, prepend=0, append=1)
        heights = self.levels - (shares * self.levels).sum(axis=1, keepdims=True)
        spreads = np.sqrt((shares * heights**2).sum(axis=1))
        facts = self.sizes, probit_information(self.below), spreads, 0 * spreads
        return np.array(facts)[:, types]

    def encode(self, values: Array, types: Array) -> Encoded:
        """A value off the scale counts as the nearest level."""
        level = np.zeros(len(values), np.int32)
        middles = np.where(self.below < 1, (self.levels[:, 1:] + self.levels[:, :-1]) / 2, np.inf)
        for middle in middles.T:
            level += values > middle[types]
        with np.errstate(invalid="ignore"):
            means = -np.diff(normal_density(self.edges)) / np.diff(ndtr(self.edges))
        bins = (types * self.edges.shape[1] + level).astype(np.int32)
        return Encoded(np.arange(len(values)), 0 * level, means[types, level], bins)

    def link(self, z: Array, query: Query) -> Array:
        types, level = query.types, np.zeros(z.shape, np.int16)
        for cuts in self.cuts.T[: self.sizes[types].max(initial=0)]:
            level += z > cuts[types]
        values: Array = self.levels[types, level]
        for side, sign in enumerate(SIDES):
            past = sign * (z - self.bounds.latent[side, types])
            at = np.flatnonzero((past > 0).any(axis=0))
            at = at[~self.bounds.hold(side, query, at)]
            step, gap = self._spacing[:, types[at]]
            values[:, at] += sign * step * np.ceil(past[:, at].clip(0) / gap)
        return values

    def moments_under(self, law: Marginal, query: Query, cells: Array) -> Array:
        types = query.types[cells]
        count = self.sizes[types].max(initial=0)
        heights = (self.levels - self.levels[:, :1]).T[: count + 1, types]
        above = 1 - law.cdf(self.cuts.T[:count, types])
        mean, square = ((np.diff(each, axis=0) * above).sum(0) for each in (heights, heights**2))
        for side, sign in enumerate(SIDES):
            at = np.flatnonzero(~self.bounds.hold(side, query, cells))
            step, gap = self._spacing[:, types[at]]
            # The number of further cuts passed is close to ½ + the distance past the first.
            spreads = law.spreads[:, at]
            score = sign * (law.mean[at] - self.bounds.latent[side, types[at]]) / spreads
            past, density, scale = ndtr(score), normal_density(score), spreads / gap
            first = scale * (score * past + density)
            second = scale**2 * ((score**2 + 1) * past + score * density)
            moved = sign * step * (law.shares @ (first + past / 2))
            mean[at] += moved
            square[at] += 2 * heights[-side, at] * moved
            square[at] += step**2 * (law.shares @ (second + first + past / 3))
        return np.stack([self.levels[types, 0] + mean, (square - mean**2).clip(0)])

    def probabilities(self, query: Query) -> Array:
        """What lies past the end of a scale counts toward its last level."""
        edges = self.edges[query.types, : self.sizes[query.types].max() + 2]
        return np.diff(query.marginal.cdf(edges.T), axis=0).T

    def with_evidence(self, query: Query, weight: float) -> Ordinal:
        return replace(self, log_odds=self.bounds.with_evidence(query, weight).log_odds)

    def refitted(self, replicates: Array, types: Array) -> Ordinal:
        """A step of stochastic EM toward cuts at which replicates of z have the data's shares.

        Only their spacing is learned. Their place and spread are the offset's and the noise's to
        fit, and would else drift with them.
        """
        counts = np.bincount(types, minlength=len(self.cuts))[:, None]
        ordered = replicates[np.lexsort((replicates, types))]
        places = np.cumsum(counts)[:, None] - counts + self.below * (counts - 1)
        found = np.interp(places, np.arange(len(ordered)), ordered)
        rarer = counts * np.minimum(self.below, 1 - self.below) * (self.sizes[:, None] > 1)
        trust = rarer / (rarer + 10)
        cuts, weights = np.where(trust > 0, self.cuts, 0), trust * normal_density(ndtri(self.below))
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-300)
        (centre, variance), (middle, spread) = (
            weighted_moments(each.T, weights.T)[..., None] for each in (cuts, found)
        )
        found = centre + (found - middle) * np.sqrt(variance / spread.clip(1e-300))
        # Damping by the rarer side's count could reorder neighbours.
        least = _LEAST_GAP * np.arange(self.cuts.shape[1])
        moved = np.maximum.accumulate((1 - trust) * self.cuts + trust * found - least, axis=1)
        return replace(self, cuts=moved + least)
