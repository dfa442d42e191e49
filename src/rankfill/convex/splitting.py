"""The dense method: Douglas-Rachford splitting between the nuclear norm and the observed cells.

The state is one matrix W. The iterate is X = D_θ(W), and at the optimum W = X + E/g on the observed
cells and X elsewhere, where g = penalty/θ. Proximal gradient is the case θ = penalty, and crawls
when the penalty is small. Here θ follows the singular values of X instead, so a penalty of zero,
the exact program, is no harder than any other.
"""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array
from rankfill.convex.anderson import Anderson
from rankfill.convex.problem import Factors, Outcome, Problem
from rankfill.convex.programs import Ball, Evidence, Exact, Penalized, Program
from rankfill.data import memory
from rankfill.linalg.factors import largest_singular_value, product_svd
from rankfill.linalg.shrink import ball_threshold, soft_threshold

_RELAXATION = 1.5
_DEPTH = 5
_EPSILON = float(np.finfo(np.float64).eps)
_RETUNE_AT = frozenset({4, 9, 15, 25, 40, 60, 90, 140, 200, 300, 500, 800})
"""Iterations at which θ may change. They run out, so the method's convergence is kept."""


class Splitting:
    on_target = True

    def __init__(self, problem: Problem) -> None:
        cells = problem.shape[0] * problem.shape[1]
        memory.require(8 * cells * (2 * _DEPTH + 9), "the dense solver")
        self._values, self._seen = problem.dense()
        self._point = self._values.copy()
        self._shift = np.zeros_like(self._point)
        """W − X."""
        self._following = self._point
        squares, self._vectors = np.linalg.eigh(self._point.T @ self._point)
        self._vectors = self._vectors[:, ::-1]
        self._spectrum = np.sqrt(np.maximum(squares[::-1], 0.0))
        self._fresh = True
        self.top = float(self._spectrum[0])
        self.iterations = 0
        self._threshold = self._weight = 0.0
        self._anderson = Anderson(problem.shape, _DEPTH)

    def aim(self, program: Program, tol: float) -> None:
        self._program, self._tol, self.iterations = program, tol, 0
        self._gap_per_step, self._checked = 0.0, 0
        if isinstance(program, Exact):
            self._tune(2 * float(self._spectrum.mean()), 0.0)
        elif isinstance(program, Ball):
            self._tune(0.0, 1.0)
        else:
            middle = float(self._spectrum[len(self._spectrum) // 2])
            threshold = max(program.penalty, middle / 2 if self._fresh else self._typical())
            self._tune(threshold, program.penalty / threshold)

    def advance(self) -> None:
        if self.iterations in _RETUNE_AT:
            self._retune()
        self._point = self._following
        self._decompose()
        step = self._anderson.slot()
        np.subtract(self._values, self._point, out=step)
        step *= self._pull
        step += self._push * self._shift
        self._following = self._anderson.mix(self._point)
        self.iterations += 1

    def predict(self, rows: Array, cols: Array) -> Array:
        return np.asarray(self._point[rows, cols] - self._shift[rows, cols])

    def promising(self) -> bool:
        """The gap falls in step with the fixed-point residual, at a ratio learned on the way."""
        overdue = self.iterations >= 2 * self._checked + 10
        expected = self._gap_per_step * self._anderson.size
        return self.iterations > 2 and (overdue or expected <= self._tol)

    def certify(self, final: bool) -> Outcome:
        kept = soft_threshold(self._spectrum, self._threshold)
        rank = np.count_nonzero(kept > _EPSILON * len(self._point) * self._spectrum[0])
        fitted = self._point - self._shift if rank else 0.0
        residual = (self._values - fitted) * self._seen
        dual = self._shift * self._seen if isinstance(self._program, Exact) else residual
        misfit, alignment = np.vdot(residual, residual), np.vdot(dual, self._values)
        evidence = Evidence(float(kept[:rank].sum()), float(misfit), float(alignment))
        gap = self._program.gap(evidence, largest_singular_value(dual))
        self._gap_per_step = gap / max(self._anderson.size, 1e-300)
        self._checked = self.iterations
        # The factors of a candidate that fails are never read.
        factors = self._factors(kept[: rank if final or gap <= self._tol else 0])
        return Outcome(
            factors, self._program.objective(evidence), gap, self.iterations, gap <= self._tol
        )

    def _factors(self, kept: Array) -> Factors:
        v, spectrum = self._vectors[:, : len(kept)], self._spectrum[: len(kept)]
        u = self._point @ (v / spectrum)
        if len(kept) and spectrum[-1] < 1e-2 * spectrum[0]:  # Then u is not quite orthogonal.
            return Factors(*product_svd(u * kept, v))
        return Factors(u, kept, v)

    def _decompose(self) -> None:
        """Find W's spectrum, θ and W − X: from WᵀW where that is accurate enough, else by SVD."""
        if not self._fresh:
            squares, vectors = np.linalg.eigh(self._point.T @ self._point)
            self._spectrum = np.sqrt(np.maximum(squares[::-1], 0.0))
            self._vectors = vectors[:, ::-1]
        self._fresh = False
        self._choose_threshold()
        allowed = 0.1 * self._tol * (self._weight or 1.0)
        if _EPSILON * self._spectrum[0] ** 2 > allowed * self._threshold**2:
            _, self._spectrum, vt = np.linalg.svd(self._point, full_matrices=False)
            self._vectors = vt.T
            self._choose_threshold()
        removed = self._threshold / np.maximum(self._spectrum, max(self._threshold, 1e-300))
        np.matmul(self._point, (self._vectors * removed) @ self._vectors.T, out=self._shift)

    def _choose_threshold(self) -> None:
        if isinstance(self._program, Ball):
            self._threshold = float(ball_threshold(self._spectrum, self._program.radius))

    def _typical(self) -> float:
        """About the best θ: the geometric mean of X's singular values.

        Where a few large ones stand over a low rank's tail, the tail sets the pace instead.
        """
        kept = self._spectrum[self._spectrum > self._threshold] - self._threshold
        if not len(kept):
            return 0.0
        tail = kept[-1] + self._spectrum[len(self._spectrum) // 2]
        return float(min(np.exp(np.log(kept).mean()), tail))

    def _retune(self) -> None:
        if isinstance(self._program, Exact) or self._threshold == 0:
            return
        penalty = self._weight * self._threshold
        threshold = max(penalty, self._typical())
        if not isinstance(self._program, Penalized):
            threshold = min(threshold, 10 * self._threshold)
        if not 0.6 < threshold / self._threshold < 1.6:
            self._tune(threshold, penalty / threshold)

    def _tune(self, threshold: float, weight: float) -> None:
        """Set θ and g, keeping X. The step is `pull` (Y − W) + `push` (W − X), cell by cell."""
        if self._threshold > 0 and not self._fresh:
            self._following = self._point + (threshold / self._threshold - 1) * self._shift
        self._threshold, self._weight = threshold, weight
        self._pull = self._seen * (_RELAXATION / (1 + weight))
        self._push = self._pull * 2 - _RELAXATION
        self._anderson.forget()
