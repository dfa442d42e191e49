"""A validated panel, and who can stand in for whom."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfill.arrays import Array


@dataclass(frozen=True, eq=False)
class Cohort:
    """Units that are treated in the same periods."""

    treated: Array
    """(periods,) bool."""
    units: Array
    donors: Array
    """The units that are observed untreated in any of those periods."""


@dataclass(frozen=True, eq=False)
class Panel:
    outcomes: Array
    """(units, periods) with NaN in the holes. Every unit has an untreated value."""
    treated: Array
    """(units, periods) bool."""
    covariates: Array
    """(covariates, units, periods), finite wherever the outcome is."""
    times: Array
    """(periods,) ascending."""

    @cached_property
    def seen(self) -> Array:
        """(units, periods) the cells that show an untreated outcome."""
        return np.asarray(~self.treated & ~np.isnan(self.outcomes))

    @cached_property
    def cohorts(self) -> list[Cohort]:
        """The least treated first, since those are the donors of the others."""
        patterns, of_unit = np.unique(self.treated, axis=0, return_inverse=True)
        return [
            Cohort(
                own, np.flatnonzero(of_unit == at), np.flatnonzero(self.seen[:, own].any(axis=1))
            )
            for at in np.argsort(patterns.sum(axis=1), kind="stable")
            if (own := patterns[at]).any()
        ]
