"""A block of series with all that stays fixed while its holes are drawn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics import seasonal
from rankfill.dynamics.timeline import Timeline
from rankfill.dynamics.uneven import Filters, fit_filters

EVEN_LAGS = 3
_UNEVEN_LAGS = 6
"""Where no step follows evenly there is no slow level, so the filters reach further."""
_FEWEST_EVEN_STEPS = 16
_MOST_REGRESSION_STEPS = 12_000
EVEN, UNEVEN, FIRST = range(3)


@dataclass(frozen=True, eq=False)
class Block:
    """Series that are modelled jointly."""

    values: Array
    """(steps, series) standardised, with NaN in the holes."""
    timeline: Timeline
    periods: tuple[float, ...]
    inputs: Array
    """(steps, inputs) complete columns that inform the series and are not filled."""

    @cached_property
    def holes(self) -> Array:
        return np.asarray(np.isnan(self.values))

    @cached_property
    def hole_cells(self) -> tuple[Array, Array]:
        """(holes,) their steps and their series, in the order of the linear system."""
        steps, series = np.nonzero(self.holes)
        return steps.astype(np.int32), series.astype(np.int32)

    @cached_property
    def observed_share(self) -> Array:
        """(steps,)."""
        return np.asarray(1 - self.holes.mean(axis=1))

    @cached_property
    def keeps_utc(self) -> Array:
        """(series,) whether its shortest cycle repeats better in UTC than by the local clock."""
        if self.timeline.offsets is None or not self.periods:
            return np.zeros(self.values.shape[1], bool)
        clocks = self.timeline.clocks
        local, utc = (seasonal.misfits(self.values, each, self.periods[0]) for each in clocks)
        return np.asarray(utc < local)

    def by_clock(self, find: Callable[[Timeline], Array]) -> Array:
        """(…, series) what `find` gives each series on the clock that it keeps."""
        local, utc = self.timeline, self.timeline.clocks[-1]
        if self.keeps_utc.all() or not self.keeps_utc.any():
            return find(utc if self.keeps_utc.any() else local)
        return np.where(self.keeps_utc, find(utc), find(local))

    def first_fill(self) -> Array:
        """(steps, series)."""
        return self.by_clock(lambda clock: seasonal.first_fill(self.values, clock, self.periods))

    @cached_property
    def kinds(self) -> Array:
        """(steps,) `EVEN` where the vector autoregression applies, else `UNEVEN` or `FIRST`."""
        even = self.timeline.follows_evenly(EVEN_LAGS)
        if even.mean() < 0.5 or (even & (self.observed_share > 0)).sum() < _FEWEST_EVEN_STEPS:
            even[:] = False
        return np.where(even, EVEN, np.where(np.isinf(self.timeline.elapsed), FIRST, UNEVEN))

    @cached_property
    def lags(self) -> int:
        return EVEN_LAGS if (self.kinds == EVEN).any() else _UNEVEN_LAGS

    @cached_property
    def uneven_steps(self) -> Array:
        return np.flatnonzero(self.kinds != EVEN)

    @cached_property
    def regression_steps(self) -> Array:
        """Even steps with something observed: all, or enough of them spread over every phase."""
        steps = np.flatnonzero((self.kinds == EVEN) & (self.observed_share > 0))
        if len(steps) <= _MOST_REGRESSION_STEPS:
            return steps
        return np.sort(np.random.default_rng(0).choice(steps, _MOST_REGRESSION_STEPS, False))

    @cached_property
    def envelope(self) -> tuple[Array, Array, Array]:
        """Each step's first hole; each hole's first neighbour; and where its row is stored."""
        steps = self.hole_cells[0]
        starts = np.searchsorted(steps, np.arange(len(self.values) + 1))
        first = starts[np.maximum(steps - self.lags, 0)]
        return starts, first, np.append(0, np.cumsum(np.arange(len(steps)) - first + 1))


@dataclass(frozen=True, eq=False)
class Design:
    """A block's regressors, worked out from one fill of its holes."""

    block: Block
    seasonal: Array
    """(steps, series) m, which the autoregression's series leave out."""
    features: Array
    """(features, steps, series) each series' own regressors."""
    filters: Filters
    has_level: Array
    """(series,) whether a slow level is among the features."""
    blackouts: bool
    """Whether the features allow for those."""

    @classmethod
    def of(cls, block: Block, filled: Array, *, level: bool, like: Design | None) -> Design:
        """With the filters and the kinds of features of `like`, so that its slopes still apply."""
        timeline, weights = block.timeline, seasonal.step_weights(block.holes)
        periods = block.periods
        blackouts = like.blackouts if like else seasonal.has_blackouts(weights, timeline, periods)
        mean, *features = block.by_clock(
            lambda clock: seasonal.profiles(filled, weights, clock, periods, blackouts=blackouts)
        )
        residuals = filled - mean
        has_level = np.zeros(filled.shape[1], bool)
        for part in seasonal.with_departures(residuals):
            slow = seasonal.has_long_memory(part, timeline, EVEN_LAGS) & level
            features.append(np.zeros(filled.shape, np.float32))
            if slow.any():
                features[-1][:] = seasonal.slow_level(part, weights, timeline) * slow
            has_level |= slow
        steps, lags = block.uneven_steps, block.lags
        filters = like.filters if like else fit_filters(block.values - mean, timeline, steps, lags)
        return cls(block, mean.copy(), np.stack(features), filters, has_level, blackouts)
