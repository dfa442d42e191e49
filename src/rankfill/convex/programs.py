"""The three convex programs, each as its objective and its relative duality gap.

X is a candidate, E = P(Y − X) its residual on the observed cells, and Z a dual point on them.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import sqrt
from typing import TypeAlias

NEGLIGIBLE_MISFIT = 1e-9
"""A ball that holds an exact fit has optimum zero, so its gap is relative to at least this·‖Y‖²."""


@dataclass(frozen=True)
class Evidence:
    """All that a gap needs besides ‖Z‖₂, which is the costly part."""

    nuclear: float
    """‖X‖*."""
    misfit: float
    """‖E‖²."""
    alignment: float
    """⟨Z, Y⟩, where Z is E except in the exact program."""


@dataclass(frozen=True)
class Penalized:
    """Minimise ½‖E‖² + penalty·‖X‖*."""

    penalty: float

    def objective(self, evidence: Evidence) -> float:
        return evidence.misfit / 2 + self.penalty * evidence.nuclear

    def gap(self, evidence: Evidence, spectral: float) -> float:
        """The dual is ⟨Z, Y⟩ − ½‖Z‖² over ‖Z‖₂ ≤ penalty, which E meets once scaled down."""
        share = self.penalty / max(spectral, self.penalty)
        dual = share * evidence.alignment - share**2 * evidence.misfit / 2
        return max(0.0, 1 - dual / self.objective(evidence))


@dataclass(frozen=True)
class Ball:
    """Minimise ‖E‖² subject to ‖X‖* ≤ radius."""

    radius: float
    energy: float
    """‖Y‖²."""

    def objective(self, evidence: Evidence) -> float:
        return evidence.misfit

    def gap(self, evidence: Evidence, spectral: float) -> float:
        """2 (radius·‖E‖₂ − ⟨E, X⟩), or the objective itself, since the optimum is not negative.

        An iterate outside the ball is charged for its excess, so that it never looks finished.
        """
        reach = self.radius + 2 * max(0.0, evidence.nuclear - self.radius)
        gap = 2 * (reach * spectral - evidence.alignment + evidence.misfit)
        floor = NEGLIGIBLE_MISFIT * self.energy
        return min(max(0.0, gap), evidence.misfit) / max(evidence.misfit, floor)


@dataclass(frozen=True)
class Exact:
    """Minimise ‖X‖* subject to E = 0."""

    shorter_side: int

    def objective(self, evidence: Evidence) -> float:
        return evidence.nuclear

    def gap(self, evidence: Evidence, spectral: float) -> float:
        """X + E is feasible, with ‖X + E‖* ≤ ‖X‖* + √n ‖E‖; the dual is ⟨Z, Y⟩ / ‖Z‖₂.

        Holding the lower end at or below ‖X‖* makes a small gap mean a small residual too.
        """
        upper = evidence.nuclear + sqrt(self.shorter_side * evidence.misfit)
        dual = evidence.alignment / spectral if spectral > 0 else 0.0
        return 1 - min(dual, evidence.nuclear) / upper


Program: TypeAlias = Penalized | Ball | Exact
