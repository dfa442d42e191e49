"""Averages of observed less untreated outcomes, and the checks on them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from rankfill.arrays import Array
from rankfill.panels.counterfactuals import Counterfactuals
from rankfill.panels.panel import Panel

_ERRATIC = 1.5
_FEWEST_BEFORE = 2


@dataclass(frozen=True)
class Average:
    """A mean effect. Its error over `standard_error` is a Student t."""

    estimate: float
    standard_error: float
    degrees: int

    def interval(self, level: float) -> tuple[float, float]:
        reach = float(stdtrit(self.degrees, (1 + level) / 2)) * self.standard_error
        return self.estimate - reach, self.estimate + reach

    @property
    def p_value(self) -> float:
        """Two-sided, against no effect."""
        return float(2 * stdtr(self.degrees, -abs(self.estimate) / (self.standard_error + 1e-300)))


@dataclass(frozen=True, eq=False)
class Study:
    panel: Panel

    @cached_property
    def model(self) -> Counterfactuals:
        return Counterfactuals.of(self.panel)

    @cached_property
    def untreated(self) -> Array:
        """(units, periods) of the units that are ever treated, and NaN for the others.

        An untreated period is predicted from those before it. The first has none, and is as seen.
        """
        out, seen = self.model.outcomes, self.panel.seen
        first = seen & (seen.cumsum(axis=1) == 1) & ~np.isnan(out)
        return np.where(first, self.panel.outcomes, out)

    @cached_property
    def since(self) -> Array:
        """(units, periods) periods since the spell of treatment began, negative before the first.

        NaN where no effect is estimated: in holes, after a reversal, and in a unit's first period.
        """
        treated, seen, steps = self.panel.treated, self.panel.seen, np.arange(len(self.panel.times))
        began = np.maximum.accumulate(np.where(treated, 0, steps + 1), axis=1)
        ahead = np.where(treated.any(axis=1), treated.argmax(axis=1), -1)[:, None]
        before = (steps < ahead) & (seen.cumsum(axis=1) > 1)
        since = np.where(treated, steps - began, np.where(before, steps - ahead, np.nan))
        return np.where(np.isnan(self.panel.outcomes), np.nan, since)

    def average(self, cells: Array) -> Average:
        """Over a (units, periods) mask of cells."""
        effect = float(np.mean((self.panel.outcomes - self.untreated)[cells]))
        return Average(effect, self.model.standard_error(cells / cells.sum()), self.model.degrees)

    @cached_property
    def overall(self) -> Average:
        return self.average(self.since >= 0)

    @cached_property
    def earlier(self) -> tuple[int, Average] | None:
        """A placebo in time: by how many periods the treatment is brought forward, and its effect.

        That is as long as it lasted, and at most a third of the periods before it.
        """
        panel, since = self.panel, self.since
        counts = [np.sum(side, axis=1) for side in (since >= 0, since < 0)]
        lasted, before = (np.median(each[counts[0] > 0]) for each in counts)
        shift = int(min(lasted, (before + 1) // 3))
        moved = (since < 0) & (since >= -shift) & (panel.seen.cumsum(axis=1) > _FEWEST_BEFORE)
        moved &= (panel.seen & ~moved).any(axis=0)
        if not moved.any():
            return None
        # All from the real treatment on is hidden, or an end to it would pin the placebo down.
        later = np.maximum.accumulate(panel.treated, axis=1) & moved.any(axis=1, keepdims=True)
        outcomes = np.where(later | panel.treated, np.nan, panel.outcomes)
        placebo = Study(replace(panel, outcomes=outcomes, treated=moved | later | panel.treated))
        return shift, placebo.average(moved)

    @cached_property
    def erratic(self) -> Array:
        """The treated units that are predicted much worse than nearly any donor."""
        scales, ever = self.model.unit_scales, self.panel.treated.any(axis=1)
        others = scales[~ever] if (~ever).any() else scales
        return np.flatnonzero(ever & (scales > _ERRATIC * np.quantile(others, 0.95)))
