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

_DEPTH = 5
_RETUNE_AT = frozenset({4, 9, 15, 25, 40, 60, 90, 140, 200, 300, 450, 700, 1000, 1500, 2500, 4000})
"""Iterations at which θ may change. They run out, so the method's convergence is kept."""
_GAP_PER_STEP = 0.4
"""A first guess, in units of 1/(θ √columns), before any certificate has shown the ratio."""


class Splitting:
    on_target = True

    def __init__(self, problem: Problem) -> None:
        cells = problem.shape[0] * problem.shape[1]
        memory.require(8 * cells * (2 * _DEPTH + 10), "the dense solver")
        self._values, self._seen = problem.dense()
        self._density = problem.density
        self._point = self._following = self._values
        self._shift = np.empty((0, 0), np.float16)
        """W − X, in the precision of the iterations."""
        self._spectrum, self._vectors = _gram_spectrum(self._values)
        self.top = float(self._spectrum[0])
        self.iterations = 0
        self._threshold = self._weight = 0.0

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
            self._gap_per_step = _GAP_PER_STEP / (threshold * len(self._spectrum) ** 0.5)

    def advance(self) -> None:
        if self.iterations in _RETUNE_AT:
            self._retune()
        fresh, self._point = self._fresh, self._following.astype(self._shift.dtype, copy=False)
        known = (self._spectrum, self._vectors) if fresh else None
        self._spectrum, self._vectors, self._threshold = self._split(
            self._point, self._shift, known
        )
        step = self._anderson.slot()
        np.subtract(self._targets, self._point, out=step)
        step *= self._pull
        step += self._push * self._shift
        self._following = self._anderson.mix(self._point)
        self.iterations += 1

    def predict(self, rows: Array, cols: Array) -> Array:
        return np.asarray(self._point[rows, cols] - self._shift[rows, cols])

    def promising(self) -> bool:
        """The gap falls in step with the fixed-point residual, at a ratio learned on the way."""
        overdue = self.iterations >= 2 * self._checked + 20
        return overdue or self._gap_per_step * self._anderson.size <= self._tol

    def certify(self, final: bool) -> Outcome:
        """Judge the next iterate, formed in double precision whatever the iterations use."""
        point = self._following.astype(np.float64, copy=False)
        shift = np.empty_like(point)
        spectrum, vectors, threshold = self._split(point, shift)
        kept = soft_threshold(spectrum, threshold)
        kept = kept[kept > np.finfo(np.float64).eps * len(point) * spectrum[0]]
        if isinstance(self._program, Penalized) and self._program.penalty >= (1 - 1e-12) * self.top:
            kept = kept[:0]  # Rounding could leave a trace of the leading component.
        exact = isinstance(self._program, Exact)
        dual = shift * self._seen if exact else shift
        residual = np.subtract(shift, point, out=shift) if len(kept) else np.zeros_like(shift)
        residual += self._values
        residual *= self._seen
        dual = dual if exact else residual
        misfit, alignment = np.vdot(residual, residual), np.vdot(dual, self._values)
        evidence = Evidence(float(kept.sum()), float(misfit), float(alignment))
        gap = self._program.gap(evidence, largest_singular_value(dual))
        self._gap_per_step = gap / max(self._anderson.size, 1e-300)
        self._checked, converged = self.iterations, gap <= self._tol
        # The factors of a candidate that fails are never read.
        rank = len(kept) if final or converged else 0
        factors = _factors(point, spectrum[:rank], vectors[:, :rank], kept[:rank])
        return Outcome(factors, self._program.objective(evidence), gap, self.iterations, converged)

    @property
    def _fresh(self) -> bool:
        return self._following is self._values

    def _split(
        self, point: Array, shift: Array, known: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array, float]:
        """W's spectrum, its right vectors and θ, with W − X written to `shift`."""
        spectrum, vectors = known or _gram_spectrum(point)
        threshold = self._threshold_for(spectrum)
        if point.dtype == np.float64 and not self._gram_suffices(np.float64, threshold):
            _, spectrum, vt = np.linalg.svd(point, full_matrices=False)
            vectors, threshold = vt.T, self._threshold_for(spectrum)
        removed = threshold / np.maximum(spectrum, max(threshold, 1e-300))
        half = (vectors * np.sqrt(removed)).astype(point.dtype)
        np.matmul(point, half @ half.T, out=shift)
        return spectrum, vectors, threshold

    def _gram_suffices(self, dtype: type, threshold: float) -> bool:
        """Whether WᵀW in this precision resolves singular values near θ as finely as is needed."""
        allowed = 0.1 * self._tol * (self._weight or 1.0)
        return bool(float(np.finfo(dtype).eps) * self._spectrum[0] ** 2 <= allowed * threshold**2)

    def _threshold_for(self, spectrum: Array) -> float:
        if isinstance(self._program, Ball):
            return float(ball_threshold(spectrum, self._program.radius))
        return self._threshold

    def _typical(self) -> float:
        """About the best θ: the geometric mean of X's singular values.

        In a well-observed matrix the large ones are pinned down at once, so the tail decides.
        """
        kept = self._spectrum[self._spectrum > self._threshold] - self._threshold
        if not len(kept):
            return 0.0
        tail = kept[-1] + self._spectrum[len(self._spectrum) // 2]
        return float(min(np.exp(np.log(kept).mean()), 0.6 * tail / self._density**2))

    def _retune(self) -> None:
        if isinstance(self._program, Exact):
            # A faint component of size s takes θ/s iterations to appear. Meanwhile the holes stand
            # still and the residual does not fall, and a smaller θ is what helps.
            residual = (self._values - self._point + self._shift)[self._seen]
            drift = self._shift[~self._seen]
            if 100 * (drift @ drift) / max(len(drift), 1) < residual @ residual / len(residual):
                self._tune(self._threshold / 4, 0.0)
            return
        if self._threshold == 0:
            return
        penalty = self._weight * self._threshold
        threshold = max(penalty, self._typical())
        if isinstance(self._program, Ball):
            threshold = min(threshold, 10 * self._threshold)
        if not 0.6 < threshold / self._threshold < 1.6:
            self._tune(threshold, penalty / threshold)

    def _tune(self, threshold: float, weight: float) -> None:
        """Set θ and g, keeping X. The step is `pull` (Y − W) + `push` (W − X), cell by cell."""
        if self._threshold > 0 and not self._fresh:
            self._following = self._point + (threshold / self._threshold - 1) * self._shift
        self._threshold, self._weight = threshold, weight
        single = isinstance(self._program, Penalized) and self._gram_suffices(np.float32, threshold)
        dtype = np.float32 if single else np.float64
        if self._shift.dtype != dtype:
            self._shift, self._pull, self._push = np.empty((3, *self._values.shape), dtype)
            self._targets = self._values.astype(dtype, copy=False)
            self._anderson = Anderson(self._shift, _DEPTH)
        # Near proximal gradient the map contracts well, and bears nearly a full reflection.
        relaxation = 1.5 + 0.4 * weight**2
        np.multiply(self._seen, dtype(relaxation / (1 + weight)), out=self._pull)
        np.subtract(self._pull + self._pull, relaxation, out=self._push)
        self._anderson.forget()


def _gram_spectrum(point: Array) -> tuple[Array, Array]:
    """Descending singular values and right vectors, several times sooner than by an SVD."""
    squares, vectors = np.linalg.eigh((point.T @ point).astype(np.float64, copy=False))
    return np.sqrt(np.maximum(squares[::-1], 0.0)), vectors[:, ::-1]


def _factors(point: Array, spectrum: Array, v: Array, kept: Array) -> Factors:
    u = point @ (v / spectrum)
    if len(kept) and spectrum[-1] < 1e-2 * spectrum[0]:  # Then u is not quite orthogonal.
        return Factors(*product_svd(u * kept, v))
    return Factors(u, kept, v)
