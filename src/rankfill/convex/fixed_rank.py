"""Least squares at a fixed rank, by variable projection.

The rows' factors A are solved exactly for the columns' factors B, and B takes Gauss-Newton steps on
what remains, which follow the curved valleys where plain alternation stalls.

With few cells there are also false minima, in which a faint component fits the errors of a thin
row. So the ridge starts large and fades. It is level² / (level + c·s) on a component of size s:
those that have not yet emerged are held back in full, while the strong ones are left almost
unbiased and so leave no errors to fit.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.convex.problem import Factors, Outcome, Problem
from rankfill.data import memory
from rankfill.linalg.factors import product_svd
from rankfill.linalg.sparse import SparseMatrix
from rankfill.linalg.truncated import LeadingSubspace

_FADE = 0.7
_RELEASE = 0.3
_STAGE_GAIN = 0.02
"""The ridge fades once a step gains less than this share of the misfit."""
_STAGE_STEPS = 10
_LAST_LEVEL = 1e-7
_MOST_CG_STEPS = 40
_EXACT = 1e-22
_SPIKE = 0.5
"""A component with this share of its energy in one row or column marks a false minimum."""
_MOST_RESTARTS = 3


@dataclass(frozen=True, eq=False)
class _Rows:
    """The best A for one B."""

    left: Array
    inverses: Array
    """(rows, rank, rank) of each row's normal matrix."""
    residual: SparseMatrix
    misfit: float
    cost: float


def fit_rank(problem: Problem, rank: int, tol: float, max_iterations: int) -> Outcome:
    """The best of a descent from nothing, and of those from it with its spikes taken out."""
    memory.require(32 * sum(problem.shape) * rank**2, f"rank {rank:,}", "Use a smaller rank.")
    best = _descend(problem, Factors.zero(problem.shape), rank, tol, max_iterations)
    spent = best.iterations
    for _ in range(_MOST_RESTARTS):
        u, s, v = best.factors.u, best.factors.s, best.factors.v
        spread = np.maximum((u**2).max(axis=0), (v**2).max(axis=0)) < _SPIKE
        if spread.all() or best.objective <= _EXACT * problem.energy or spent >= max_iterations:
            break
        start = Factors(u[:, spread], s[spread], v[:, spread])
        again = _descend(problem, start, rank, tol, max_iterations - spent)
        spent += again.iterations
        if again.objective > (1 - tol) * best.objective:
            break
        best = again
    return replace(best, iterations=spent)


def _descend(problem: Problem, start: Factors, rank: int, tol: float, most: int) -> Outcome:
    """Iterate until the ridge is gone and a step gains less than `tol` of the misfit."""
    data = problem.sparse
    mask = data.with_values(np.ones_like(data.values))
    unexplained, missing = data, rank - len(start.s)
    if len(start.s):
        ridge = np.full(len(start.s), _LAST_LEVEL)
        unexplained = _solve_rows(data, mask, start.v * np.sqrt(start.s), ridge).residual
    subspace = LeadingSubspace(problem.shape[1], missing, np.random.default_rng(0))
    *_, (_, s, v, _) = (subspace.refine(unexplained) for _ in range(8))
    last_level = _LAST_LEVEL * max(s[0], problem.density * start.s.max(initial=0))
    level = max(s[0] / 2, last_level)
    s, v = np.append(start.s, s[:missing]), np.hstack([start.v, v[:, :missing]])
    floor, misfit, converged, iterations = 3 * level, np.inf, False, 0
    stage_end = _STAGE_STEPS
    while not converged and iterations < most:
        # A component that the last ridge crushed is given the size to compete again.
        s = np.maximum(s, floor)
        ridge = level**2 / (level + _RELEASE * problem.density * s)
        right = v * np.sqrt(s)
        before = _solve_rows(data, mask, right, ridge)
        step = _gauss_newton(mask, before, right, ridge)
        for _ in range(12):
            after = _solve_rows(data, mask, right + step, ridge)
            if after.cost <= before.cost:
                right = right + step
                break
            step /= 2
        else:
            after = before
        u, s, v = product_svd(after.left, right)
        iterations += 1
        gain, floor = before.cost - after.cost, 1e-3 * level**2 / s[0]
        exact = after.misfit <= _EXACT * problem.energy
        converged = exact or (level <= last_level and gain <= tol * after.misfit)
        if (gain < _STAGE_GAIN * after.misfit or iterations >= stage_end) and level > last_level:
            # Once the misfit is all noise, the ridge has nothing left to guard.
            idle = abs(misfit - after.misfit) < 1e-3 * after.misfit and s[-1] > 30 * level
            level, misfit = max(level * (0.1 if idle else _FADE), last_level), after.misfit
            floor, stage_end = 3 * level, iterations + _STAGE_STEPS
    kept = s > 1e-12 * s[0]
    factors = Factors(*product_svd(u[:, kept] * s[kept], v[:, kept]))
    return Outcome(factors, after.misfit, None, iterations, converged)


def _inverse_normals(mask: SparseMatrix, other: Array, ridge: Array, transposed: bool) -> Array:
    """(lines, rank, rank) inverses of diag(ridge) + Σ b bᵀ over each line's cells.

    Each step applies them dozens of times, which is why they are formed rather than solved with.
    """
    upper, lower = np.triu_indices(len(ridge))
    sums = mask.times(other[:, upper] * other[:, lower], transposed=transposed)
    normals = np.empty((len(sums), len(ridge), len(ridge)))
    normals[:, upper, lower] = normals[:, lower, upper] = sums
    diagonal = np.einsum("nkk->nk", normals)
    diagonal += np.maximum(ridge, 1e-13 * diagonal)
    return np.linalg.inv(normals)


def _apply(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("nij,nj->ni", matrices, vectors))


def _solve_rows(data: SparseMatrix, mask: SparseMatrix, right: Array, ridge: Array) -> _Rows:
    inverses = _inverse_normals(mask, right, ridge, transposed=False)
    left = _apply(inverses, data.times(right))
    # One refinement wins back what an explicit inverse loses on rows with barely enough cells.
    left += _apply(inverses, data.minus(left, right).times(right) - ridge * left)
    residual = data.minus(left, right)
    misfit = float(residual.values @ residual.values)
    sizes = (left**2).sum(axis=0) + (right**2).sum(axis=0)
    return _Rows(left, inverses, residual, misfit, misfit + float(ridge @ sizes))


def _gauss_newton(mask: SparseMatrix, rows: _Rows, right: Array, ridge: Array) -> Array:
    """The step in B, by conjugate gradients under each column's own normal matrix."""
    left, zero = rows.left, mask.with_values(np.zeros_like(mask.values))
    preconditioner = _inverse_normals(mask, left, ridge, transposed=True)
    gradient = rows.residual.times(left, transposed=True) - ridge * right
    step, direction = np.zeros_like(right), _apply(preconditioner, gradient)
    slope = first = np.vdot(gradient, direction)
    for _ in range(_MOST_CG_STEPS):
        # Moving B changes the residual, less the part that the rows' factors take up again.
        change = zero.minus(left, direction)
        change = change.minus(_apply(rows.inverses, change.times(right)), right)
        image = ridge * direction - change.times(left, transposed=True)
        curvature = np.vdot(direction, image)
        if not (curvature > 0 and slope > 0.01 * first):
            break
        step += slope / curvature * direction
        gradient -= slope / curvature * image
        scaled = _apply(preconditioner, gradient)
        slope, previous = np.vdot(gradient, scaled), slope
        direction = scaled + slope / previous * direction
    return step
