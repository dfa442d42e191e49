"""Bounds that hold only as far as the data support them.

An inferred bound is a hypothesis. Its log odds rise by −log P(z within it) for each observed cell,
since each could have crossed it and did not. At a hole they fall by the same expression, and where
they end below zero the bound gives way.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.latent import Marginal
from rankfill.factor.likelihoods.base import Query

SIDES = np.array([-1.0, 1.0])
"""The direction in which the lower bound, and the upper, is crossed."""


@dataclass(frozen=True, eq=False)
class Bounds:
    """Arrays are (2, types): the lower bound, then the upper."""

    latent: Array
    """Where they lie on the latent scale; infinite where there is none."""
    log_odds: Array
    """That each is real; infinite where it is certain."""

    def log_within(self, side: int, law: Marginal, types: Array) -> Array:
        """(cells,) log P(z does not cross the bound). The law is symmetric about its mean."""
        bound = self.latent[side, types]
        return np.asarray(np.log(law.cdf(bound if side else 2 * law.mean - bound) + 1e-300))

    def hold(self, side: int, query: Query, cells: Array) -> Array:
        """(len(cells),) whether the bound stands at those cells of the query."""
        types = query.types[cells]
        odds = self.log_odds[side, types]
        doubtful = np.flatnonzero(np.abs(odds) < 700)
        if len(doubtful):
            law = query.marginal_of(cells[doubtful])
            odds[doubtful] += self.log_within(side, law, types[doubtful])
        return np.asarray(odds > 0)

    def with_evidence(self, query: Query, weight: float) -> Bounds:
        count = self.latent.shape[1]
        logs = (self.log_within(side, query.marginal, query.types) for side in (0, 1))
        evidence = np.array([np.bincount(query.types, -each, count) for each in logs])
        return replace(self, log_odds=self.log_odds + weight * evidence)

    def with_censored(self, query: Query) -> Bounds:
        """Without the inferred lower bounds that most of the query's censored cells lie beyond.

        Under a detection limit, that no lower value was seen is no evidence of a floor.
        """
        within = np.exp(self.log_within(0, query.marginal, query.types))
        votes = np.bincount(query.types, within - 0.5, self.latent.shape[1])
        lower = np.where(votes < 0, -np.inf, np.where(votes > 0, np.inf, self.log_odds[0]))
        lower[self.log_odds[0] == np.inf] = np.inf
        return replace(self, log_odds=np.stack([lower, self.log_odds[1]]))
