"""The public solvers: checking options, and going to the solvers' units and back.

Each takes `data` as `rankfill.fit` does, and neither centres nor scales it. P keeps the observed
cells. One that spends its `max_iterations` warns, and returns where it stands.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.checks import positive, whole_number
from rankfill.convex.checks import at_least_zero, positives
from rankfill.convex.method import MAX_ITERATIONS, method_for, solve
from rankfill.convex.problem import Factors, Outcome, Problem
from rankfill.convex.programs import Ball, Exact, Penalized
from rankfill.convex.solution import Solution
from rankfill.convex.thresholding import threshold_singular_values
from rankfill.cores import single_blas_thread
from rankfill.data.intake import take_in
from rankfill.errors import ConvergenceWarning, InputError

_PATH_SHARES = np.geomspace(1, 0.05, 10)


class _Call:
    """One call's data and stopping rule."""

    def __init__(self, name: str, data: Any, tol: float, max_iterations: int) -> None:
        self.name, self.tol = name, positive(tol, "tol")
        if self.tol >= 1:
            raise InputError(f"tol is a relative error, so it must be under 1; got {tol!r}.")
        self.max_iterations = whole_number("max_iterations", max_iterations, 1)
        observations, self._layout = take_in(data)
        self.problem = Problem(observations)

    def zero(self, objective: float = 0.0, gap: float | None = 0.0) -> Solution:
        return self.finish(Outcome(Factors.zero(self.problem.shape), objective, gap, 0, True))

    def finish(self, outcome: Outcome, degree: int = 2) -> Solution:
        """The solution in the caller's units, in which the objective is of this degree."""
        if not outcome.converged:
            gap = "" if outcome.gap is None else f", with a duality gap of {outcome.gap:.2g}"
            warnings.warn(
                f"convex.{self.name} did not converge to tol={self.tol:g} in "
                f"{outcome.iterations:,} iterations{gap}. Raise max_iterations or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
        factors = self.problem.restore(outcome.factors)
        return Solution(
            factors.u,
            factors.s,
            factors.v.T,
            outcome.objective * self.problem.scale**degree,
            outcome.gap,
            outcome.iterations,
            bool(outcome.converged),
            (self._layout.rows, self._layout.columns),
        )


@single_blas_thread()
def penalized(
    data: Any, penalty: float, tol: float = 1e-4, *, max_iterations: int = MAX_ITERATIONS
) -> Solution:
    """Minimise ½‖P(X − Y)‖² + penalty·‖X‖*, where P keeps the observed cells.

    Parameters
    ----------
    data
        Y, as `rankfill.fit` takes it. It is neither centred nor scaled.
    penalty
        From the largest singular value of P(Y) upward, the answer is the zero matrix.
    tol
        The relative duality gap to stop at.
    max_iterations
        After so many it warns, and returns with `converged` false.

    Returns
    -------
    Solution

    Examples
    --------
    >>> convex.penalized(holed, 3.0).rank
    """
    penalty = positive(penalty, "penalty (for a penalty of zero, use convex.exact)")
    call = _Call("penalized", data, tol, max_iterations)
    if call.problem.is_zero:
        return replace(call.zero(), penalty=penalty)
    program = Penalized(call.problem.scaled(penalty))
    outcome = solve(method_for(call.problem), program, call.tol, call.max_iterations)
    return replace(call.finish(outcome), penalty=penalty)


@single_blas_thread()
def path(
    data: Any, penalties: Any = None, tol: float = 1e-4, *, max_iterations: int = MAX_ITERATIONS
) -> list[Solution]:
    """`penalized` at each penalty, each started from the next larger one.

    Parameters
    ----------
    data, tol, max_iterations
        As for `penalized`.
    penalties
        By default ten, which fall geometrically from the largest singular value of P(Y) to a
        twentieth of it.

    Returns
    -------
    list of Solution
        In the order of the penalties.

    Examples
    --------
    >>> [point.rank for point in convex.path(holed, [20, 5, 1])]
    """
    chosen = None if penalties is None else positives(penalties, "penalties")
    call = _Call("path", data, tol, max_iterations)
    if call.problem.is_zero:
        return [
            replace(call.zero(), penalty=p) for p in (_PATH_SHARES if chosen is None else chosen)
        ]
    method = method_for(call.problem)
    if chosen is None:
        chosen = method.top * call.problem.scale * _PATH_SHARES
    solutions = {}
    for penalty in sorted(set(chosen.tolist()), reverse=True):
        outcome = solve(
            method, Penalized(call.problem.scaled(penalty)), call.tol, call.max_iterations
        )
        solutions[penalty] = replace(call.finish(outcome), penalty=penalty)
    return [solutions[penalty] for penalty in chosen.tolist()]


@single_blas_thread()
def ball(
    data: Any, radius: float, tol: float = 1e-4, *, max_iterations: int = MAX_ITERATIONS
) -> Solution:
    """Minimise ‖P(X − Y)‖² subject to ‖X‖* ≤ radius.

    Parameters
    ----------
    data, tol, max_iterations
        As for `penalized`.
    radius
        A ball that holds an exact fit holds many, and any of them may be returned.

    Returns
    -------
    Solution

    Examples
    --------
    >>> convex.ball(holed, 20.0).dense()
    """
    radius = at_least_zero(radius, "radius")
    call = _Call("ball", data, tol, max_iterations)
    problem = call.problem
    if problem.is_zero or call.problem.scaled(radius) <= 1e-15:
        return call.zero(0.0 if problem.is_zero else problem.energy)
    program = Ball(call.problem.scaled(radius), problem.energy)
    return call.finish(solve(method_for(problem), program, call.tol, call.max_iterations))


@single_blas_thread()
def exact(data: Any, tol: float = 1e-6, *, max_iterations: int = MAX_ITERATIONS) -> Solution:
    """Minimise ‖X‖* subject to P(X) = P(Y).

    Parameters
    ----------
    data, max_iterations
        As for `penalized`.
    tol
        The relative duality gap to stop at. The gap also bounds the residual:
        ‖P(X − Y)‖ ≤ gap·‖X‖* / √min(shape), to first order.

    Returns
    -------
    Solution

    Examples
    --------
    >>> convex.exact(holed).gap
    """
    call = _Call("exact", data, tol, max_iterations)
    if call.problem.is_zero:
        return call.zero()
    program = Exact(call.problem.shape[1])
    outcome = solve(method_for(call.problem), program, call.tol, call.max_iterations)
    return call.finish(outcome, degree=1)


@single_blas_thread()
def svt(
    data: Any,
    tau: float | None = None,
    step: Any = None,
    tol: float = 1e-4,
    *,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """Minimise tau·‖X‖* + ½‖X‖² subject to P(X) = P(Y), by Cai, Candès and Shen's iteration.

    Parameters
    ----------
    data, max_iterations
        As for `penalized`.
    tau
        By default 5·√(rows·columns) times the root mean square of the observed values. The limit is
        that of `exact` only as tau grows, so a small residual does not show recovery.
    step
        One size, or a sequence whose last repeats; by default 1.2 over the observed fraction. After
        a step that overshoots, or 2,000 that do not, the solver chooses its own and adds momentum.
        The limit is the same.
    tol
        The value of ‖P(X − Y)‖ / ‖P(Y)‖ to stop at.

    Returns
    -------
    Solution

    Examples
    --------
    >>> convex.svt(holed).iterations
    """
    tau = None if tau is None else positive(tau, "tau")
    steps: Array | None = None if step is None else positives(step, "step")
    call = _Call("svt", data, tol, max_iterations)
    problem = call.problem
    if problem.is_zero:
        return call.zero(gap=None)
    threshold = (
        5 * (problem.shape[0] * problem.shape[1]) ** 0.5
        if tau is None
        else call.problem.scaled(tau)
    )
    steps = np.array([1.2 / problem.density]) if steps is None else steps
    return call.finish(
        threshold_singular_values(problem, threshold, steps, call.tol, call.max_iterations)
    )


@single_blas_thread()
def als(data: Any, rank: int, tol: float = 1e-6, *, max_iterations: int = 500) -> Solution:
    """Minimise ‖P(X − Y)‖² subject to rank(X) ≤ rank.

    The problem is not convex, so there is no gap, and the end may be a local minimum. There is no
    ridge at the end, so on noisy data it overfits rows and columns that have few cells.

    Parameters
    ----------
    data, max_iterations
        As for `penalized`.
    rank
        The most factors.
    tol
        It has converged when the fit is exact, or a Gauss-Newton step gains less than this share of
        the objective.

    Returns
    -------
    Solution

    Examples
    --------
    >>> convex.als(holed, 2).objective
    """
    from rankfill.convex.fixed_rank import fit_rank

    rank = whole_number("rank", rank, 1)
    call = _Call("als", data, tol, max_iterations)
    if rank > (side := call.problem.shape[1]):
        raise InputError(f"rank is {rank}, above the data's shorter side. Give {side} or less.")
    if call.problem.is_zero:
        return call.zero(gap=None)
    return call.finish(fit_rank(call.problem, rank, call.tol, call.max_iterations))
