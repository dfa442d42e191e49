"""A likelihood for each column type, with its parameters set from the observed values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnType, ColumnTypes
from rankfill.data.observations import Observations
from rankfill.factor.likelihoods.base import Likelihood
from rankfill.factor.likelihoods.bounds import SIDES, Bounds
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.likelihoods.nominal import Nominal, Tree, dichotomy_cuts
from rankfill.factor.likelihoods.numeric import Numeric
from rankfill.factor.likelihoods.ordinal import Ordinal
from rankfill.factor.likelihoods.transform import Transform
from rankfill.factor.likelihoods.two_part import TwoPart
from rankfill.models.adaptive import transforms
from rankfill.models.adaptive.columns import MOST_LEVELS, SortedColumns
from rankfill.models.adaptive.types import piled

_NUMERIC, _ORDINAL, _NOMINAL, _TWO_PART = range(4)
_LOG_ODDS = 3.0
"""Before the fit, that a floor of zero, a pile of ties or the last level is a real bound."""
_UNSEEN_COUNT = 0.25
"""Stands for the count of a level that no observed cell holds."""
_MOST_PREDICTORS = 24
"""Each costs a pass over the cells. Further labels inform the others through the factors."""
_KNEE = 0.01
"""Values are squashed no further than this share of their spread from a bound."""
_FEWEST_FOR_ROUNDING = 200


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """Arrays are by type, or (2, types) for the lower and the upper end."""

    cells: Observations
    columns: SortedColumns
    types: ColumnTypes
    censored_counts: Array
    noise: Array | None

    @cached_property
    def linear(self) -> Transform:
        return transforms.linear_transform(self._amounts, self.noise, self.censored_counts > 0)

    @cached_property
    def warped(self) -> Transform | None:
        numeric = np.isin(self._family, (_NUMERIC, _TWO_PART))
        return transforms.warped_transform(
            self._amounts, self.linear, numeric, self.censored_counts
        )

    def encoding(self, transform: Transform) -> Encoding:
        builders = (
            lambda: self._numeric(transform),
            self._ordinal,
            self._nominal,
            lambda: self._two_part(transform),
        )
        used, family = np.unique(self._family, return_inverse=True)
        likelihoods: tuple[Likelihood, ...] = tuple(builders[at]() for at in used)
        nodes = np.array([len(own.levels) - 2 for own in self.types.distinct])
        extra = np.where(self._family == _NOMINAL, nodes, self._family == _TWO_PART)
        varied = (self._family != _NUMERIC) | (np.abs(transform.span) > 0)
        cells, types = self.cells, self.types
        alone = np.bincount(types.index)[types.index] == 1
        complete = np.flatnonzero(alone & (cells.column_counts == cells.shape[0])).tolist()
        predictors = tuple(
            at
            for at in complete
            if types[at].kind == "binary" or (types[at].kind == "nominal" and types[at].labelled)
        )[:_MOST_PREDICTORS]
        counts = (
            *(each.count for each in cells.groups),
            *(len(types[at].levels) for at in predictors),
        )
        return Encoding(
            likelihoods, self.columns.of_column, family, extra, varied, predictors, counts
        )

    @cached_property
    def _family(self) -> Array:
        def family(own: ColumnType, group: int) -> int:
            if len(self._levels(own, group)) > 1:
                return _NOMINAL if own.kind == "nominal" else _ORDINAL
            return _NUMERIC if own.atom is None else _TWO_PART

        return np.array([family(own, group) for group, own in enumerate(self.types.distinct)])

    def _levels(self, own: ColumnType, group: int) -> Array:
        """Counts that stay low are few enough to have a cut each."""
        high, exact = (
            self.columns.high[group],
            self.noise is not None or self.censored_counts[group],
        )
        if (
            own.kind == "count"
            and not exact
            and self.columns.discrete[group]
            and high < 2 * MOST_LEVELS
        ):
            return np.arange(own.bounds[0], high + 1)
        return np.array(own.levels)

    def _runs(self, columns: SortedColumns, group: int) -> tuple[Array, Array]:
        groups, values, repeats = columns.runs
        own = slice(*groups.searchsorted([group, group + 1]))
        return values[own], repeats[own]

    def _counted_levels(self, family: int) -> dict[int, tuple[Array, Array]]:
        found = {}
        for group in np.flatnonzero(self._family == family).tolist():
            levels = self._levels(self.types.distinct[group], group)
            values, repeats = self._runs(self.columns, group)
            counts = np.bincount(levels.searchsorted(values), repeats, len(levels))
            found[group] = levels, np.maximum(counts, _UNSEEN_COUNT)
        return found

    @cached_property
    def _atoms(self) -> Array:
        return np.array([np.nan if own.atom is None else own.atom for own in self.types.distinct])

    @cached_property
    def _amounts(self) -> SortedColumns:
        return self.columns if np.isnan(self._atoms).all() else self.columns.without(self._atoms)

    @cached_property
    def _limits(self) -> Array:
        return np.array([own.bounds for own in self.types.distinct]).T

    @cached_property
    def _log_odds(self) -> Array:
        certain = np.array([own.certain for own in self.types.distinct]).T | np.isinf(self._limits)
        # A round ceiling that no value has reached is as likely as not.
        guessed = (self._limits > self.columns.high) & (SIDES[:, None] > 0)
        return np.where(certain, np.inf, np.where(guessed, 0, _LOG_ODDS))

    def _numeric(self, transform: Transform) -> Numeric:
        amounts, groups = self._amounts, np.arange(len(self._family))
        step = np.array([own.step for own in self.types.distinct]) * (self.censored_counts == 0)
        limits = self._limits - SIDES[:, None] * step * (self._limits == self._atoms)
        knees, piles = np.stack([amounts.low, amounts.high]), np.zeros(limits.shape, bool)
        censorable = np.array([own.kind != "continuous" for own in self.types.distinct])
        censorable &= (self._family == _NUMERIC) & (self.noise is None)
        for side, group in np.argwhere(knees == limits):
            values, repeats = self._runs(amounts, group)
            piles[side, group] = piled(repeats, side) and censorable[group]
            if len(values) > 1 and not piles[side, group] and not step[group]:
                knees[side, group] = values[-2 if side else 1]
        # Nothing was seen under a detection limit, so a tie there is no floor.
        hidden = (self.censored_counts > 0) & np.isfinite(self._log_odds[0])
        limits[0, hidden], piles[0, self.censored_counts > 0] = (
            np.where(knees[0] > 0, 0, -np.inf)[hidden],
            False,
        )
        finite = np.isfinite(limits)
        latent = [transform.forward(end, groups) for end in np.where(finite, limits, 0)]
        bounds = Bounds(np.where(finite, latent, limits), np.where(finite, self._log_odds, np.inf))
        # In a small table, what looks like rounding may be exact arithmetic.
        rounded = np.median(self.cells.column_counts) >= _FEWEST_FOR_ROUNDING
        room = np.fmin(np.abs(np.where(finite, limits, 0) - knees), _KNEE * transform.slope)
        knees = limits - SIDES[:, None] * np.nan_to_num(room)
        return Numeric(transform, limits, knees, piles, step, amounts.resolution * rounded, bounds)

    def _ordinal(self) -> Ordinal:
        found = self._counted_levels(_ORDINAL)
        levels, counts = np.zeros(
            (2, len(self._family), max(len(own) for own, _ in found.values()))
        )
        for group, (own, repeats) in found.items():
            levels[group], levels[group, : len(own)], counts[group, : len(own)] = (
                own[-1],
                own,
                repeats,
            )
        # A count without a bound goes on past its greatest value.
        return Ordinal.of(levels, counts, np.where(np.isinf(self._limits), -np.inf, self._log_odds))

    def _nominal(self) -> Nominal:
        return Nominal({at: Tree.of(*own) for at, own in self._counted_levels(_NOMINAL).items()})

    def _two_part(self, transform: Transform) -> TwoPart:
        shares = 1 - (self._amounts.counts + 0.5) / (self.columns.counts + 1)
        return TwoPart(self._numeric(transform), self._atoms, dichotomy_cuts(shares))
