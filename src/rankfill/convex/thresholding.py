"""Singular value thresholding (Cai, Candès and Shen, 2010).

X = D_τ(Z), then Z ← Z + δ·P(Y − X): gradient ascent on the dual of minimising τ‖X‖* + ½‖X‖² under
P(X) = P(Y). Any δ in (0, 2) converges. The customary 1.2 / observed fraction is far larger, and
converges only while the matrix is well enough sampled. Where it overshoots, or has not finished
after thousands of iterations, safe steps alone would crawl, so the ascent goes on with Nesterov's
momentum and a step that halves when it must. The limit is the same.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, repeat

import numpy as np

from rankfill.arrays import Array
from rankfill.convex.problem import Factors, Outcome, Problem
from rankfill.linalg.factors import largest_singular_value
from rankfill.linalg.shrink import compose, soft_threshold

_PLAIN_ITERATIONS = 2000
_ACCURACY = 0.05
"""The error allowed in the singular vectors' residuals, as a share of the next change in Z."""


class _Dense:
    def __init__(self, problem: Problem) -> None:
        self.values, self._seen = problem.dense()
        self.top = largest_singular_value(self.values)

    def shrink(self, dual: Array, tau: float, accuracy: float) -> tuple[Factors, Array]:
        """D_τ(dual) and its residual."""
        u, s, vt = np.linalg.svd(dual, full_matrices=False)
        rank = np.count_nonzero(s > tau)
        u, s, vt = u[:, :rank], soft_threshold(s[:rank], tau), vt[:rank]
        return Factors(u, s, vt.T), (self.values - compose(u, s, vt)) * self._seen


class _Sparse:
    def __init__(self, problem: Problem) -> None:
        from rankfill.linalg.spectral_norm import SpectralNorm
        from rankfill.linalg.truncated import LeadingSubspace

        rng = np.random.default_rng(0)
        self._data, self.values = problem.sparse, problem.sparse.values
        for bounds in SpectralNorm(self._data, rng):
            self.top = bounds.lower
            if bounds.upper < 1.05 * bounds.lower:
                break
        self._subspace = LeadingSubspace(problem.shape[1], 1, rng)

    def shrink(self, dual: Array, tau: float, accuracy: float) -> tuple[Factors, Array]:
        u, s, v = self._subspace.above(self._data.with_values(dual), tau, accuracy)
        s = soft_threshold(s, tau)
        return Factors(u, s, v), self._data.minus(u * s, v).values


def threshold_singular_values(
    problem: Problem, tau: float, steps: Array, tol: float, max_iterations: int
) -> Outcome:
    """Iterate until ‖P(Y − X)‖ ≤ tol·‖P(Y)‖. The last of the (count,) `steps` repeats."""
    route = _Dense(problem) if problem.suits_dense else _Sparse(problem)
    travelled, remaining = _skip_idle_steps(steps, tau / route.top)
    dual, residual = travelled * route.values, route.values
    size = start = problem.energy**0.5
    step, iterations = 0.0, 0
    momentum: _Momentum | None = None
    while size > tol * start and iterations < max_iterations:
        move = step * residual if momentum is None else momentum.move(step * residual)
        trial, accuracy = dual + move, _ACCURACY * size / problem.density**0.5
        factors, following = route.shrink(trial, tau, accuracy)
        iterations += 1
        length = float(np.linalg.norm(following))
        if momentum is None:
            # A step under 2 never lengthens the residual. One that does, or that turns it right
            # round, has overshot along some direction and would go on doing so.
            reversed_ = np.vdot(following, residual) < -0.9 * size**2
            overshot = step > 2 and (length > 1.05 * size or reversed_)
        else:
            change = residual - following
            overshot = step > 1 and step * np.vdot(change, change) > 1.3 * np.vdot(change, move)
        if overshot:
            step, momentum = max(step / 2, 1.0), _Momentum()
            continue
        dual, residual, size, best = trial, following, length, factors
        if momentum is None:
            step = next(remaining)
            if iterations == _PLAIN_ITERATIONS:
                momentum = _Momentum()
    objective = tau * best.s.sum() + best.s @ best.s / 2
    return Outcome(best, float(objective), None, iterations, size <= tol * start)


class _Momentum:
    """Nesterov's extrapolation, restarted whenever it leads downhill."""

    def __init__(self) -> None:
        self._age = 0

    def move(self, ascent: Array) -> Array:
        """From the point where the plain step `ascent` was found to the next such point."""
        velocity = ascent + self._lead if self._age else ascent
        if np.vdot(velocity, ascent) < 0:
            self._age = 0
        self._lead: Array = velocity * (self._age / (self._age + 3))
        self._age += 1
        return np.asarray(ascent + self._lead)


def _skip_idle_steps(steps: Array, distance: float) -> tuple[float, Iterator[float]]:
    """X is zero until the steps add up to `distance`. Returns their sum, and the steps to come."""
    totals = np.cumsum(steps)
    taken = int(np.searchsorted(totals, distance)) + 1
    repeats = np.ceil(max(0.0, distance - totals[-1]) / steps[-1])
    travelled = float(totals[:taken][-1] + repeats * steps[-1])
    return travelled, chain(steps[taken:].tolist(), repeat(float(steps[-1])))
