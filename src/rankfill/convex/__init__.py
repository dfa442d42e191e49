"""Low-rank completion by optimisation: nuclear-norm programs with certificates, and fixed rank."""

from rankfill.convex.operators import nuclear_norm, project, shrink
from rankfill.convex.solution import Solution
from rankfill.convex.solvers import als, ball, exact, path, penalized, svt

__all__ = [
    "Solution",
    "als",
    "ball",
    "exact",
    "nuclear_norm",
    "path",
    "penalized",
    "project",
    "shrink",
    "svt",
]
