"""Continuous and count columns: a normal on a monotone scale, bounded, and rounded if need be."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.latent import Marginal
from rankfill.factor.likelihoods.base import (
    Encoded,
    Monotone,
    Query,
    gauss_hermite,
    weighted_moments,
)
from rankfill.factor.likelihoods.bounds import SIDES, Bounds
from rankfill.factor.likelihoods.transform import Transform

_FARTHEST = 1e5
"""Cells further out than this many spreads tell no more, and their squares would swamp the sums."""
_NODES = 12


@dataclass(frozen=True, eq=False)
class Numeric(Monotone):
    """y = round(squash(transform⁻¹(z))). Arrays of two rows are for the lower and the upper end.

    Between the knees, where all observed values lie, squash is the identity. At a distance d past
    a knee that is δ inside its limit, it gives δd / (δ + d), and so never reaches the limit. Where
    values pile up at a limit, δ = 0 and they count as censored (Tobin, 1958).
    """

    transform: Transform
    limits: Array
    """(2, types) the bounds in the data's units."""
    knees: Array
    piled: Array
    """(2, types) whether a value at the limit stands for any z beyond it."""
    step: Array
    """(types,) to which values are rounded, or 0."""
    resolution: Array
    """(types,) to which the observed values were, whether or not the column is so by nature."""
    bounds: Bounds

    @cached_property
    def edges(self) -> Array:
        """Inside a limit where values pile up lies the last z that is rounded to it."""
        ends = np.where(self.piled, self.limits, 0) - SIDES[:, None] * self.step / 2
        inner = (self.transform.forward(end, np.arange(len(end))) for end in ends)
        return np.column_stack(np.broadcast_arrays(-np.inf, *inner, np.inf))

    def latent_columns(self, types: Array, slots: Array) -> Array:
        slopes = self.transform.slope[types]
        steps = self.resolution[types] / np.where(slopes > 0, slopes, np.inf)
        return np.array(np.broadcast_arrays(0, 1, slopes, steps))

    def encode(self, values: Array, types: Array) -> Encoded:
        targets = self.transform.forward(values, types).clip(-_FARTHEST, _FARTHEST)
        bins = np.full(len(values), -1, np.int32)
        for side in np.flatnonzero(self.piled.any(axis=1)):
            at = np.flatnonzero(self.piled[side, types] & (values == self.limits[side, types]))
            bins[at] = 4 * types[at] + 2 * side
        return Encoded(np.arange(len(values)), np.zeros(len(values), np.int32), targets, bins)

    def link(self, z: Array, query: Query) -> Array:
        values = self._unrounded(z, query, np.arange(len(query.types)))
        whole = np.flatnonzero(self.step[query.types])
        step = self.step[query.types[whole]]
        values[:, whole] = np.round(values[:, whole] / step) * step + 0.0
        return values

    def _unrounded(self, z: Array, query: Query, cells: Array) -> Array:
        types = query.types[cells]
        values = self.transform.back(z, types)
        for side, sign in enumerate(SIDES):
            knees = self.knees[side, types]
            at = np.flatnonzero((sign * values > sign * knees).any(axis=0))
            at = at[self.bounds.hold(side, query, cells[at])]
            own, knees, limits = values[:, at], knees[at], self.limits[side, types[at]]
            past, room = np.maximum(sign * (own - knees), 1e-300), sign * (limits - knees)
            squashed = limits - sign * room * (room / (room + past))
            values[:, at] = np.where(sign * own > sign * knees, squashed, own)
        return values

    def moments_under(self, law: Marginal, query: Query, cells: Array) -> Array:
        """In closed form where the link is straight, and else by Gauss-Hermite quadrature."""
        types, (nodes, weights) = query.types[cells], gauss_hermite(_NODES)
        span = self.transform.span[types]
        mean = self.transform.origin[types] + span * law.mean
        out = np.stack([mean, span**2 * (law.shares @ law.spreads**2)])
        reach = nodes[-1] * span * law.spreads[-1]
        near = (mean - reach < self.knees[0, types]) | (mean + reach > self.knees[1, types])
        at = np.flatnonzero(near | (self.transform.curvature[types] > 0))
        if len(at):
            z = law.mean[at] + nodes[:, None, None] * law.spreads[:, at]
            values = self._unrounded(z.reshape(-1, len(at)), query, cells[at])
            out[:, at] = weighted_moments(values, np.outer(weights, law.shares).ravel())
        return out

    def with_evidence(self, query: Query, weight: float) -> Numeric:
        return replace(self, bounds=self.bounds.with_evidence(query, weight))
