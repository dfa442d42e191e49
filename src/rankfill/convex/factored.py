"""The sparse method: over-relaxed alternating ridge regressions on X = A·Bᵀ.

‖X‖* is the least ½(‖A‖² + ‖B‖²), so with enough columns the factored problem has the convex one's
optimum. A few spare columns are always carried. They shrink to nothing, and meanwhile run a power
iteration on the residual; when none is left, or a certificate fails, the factors are widened.

Every program is reached through penalised ones: by continuation from large penalties, by a secant
search for the penalty that meets a radius, or by the method of multipliers for an exact fit.
"""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array
from rankfill.convex.problem import Factors, Outcome, Problem
from rankfill.convex.programs import Ball, Evidence, Exact, Penalized, Program
from rankfill.convex.workspace import Workspace
from rankfill.linalg.shrink import ball_threshold, soft_threshold
from rankfill.linalg.sparse import SparseMatrix
from rankfill.linalg.spectral_norm import SpectralNorm, rough_norm

_SWEEPS = 2
"""Between rebalancings, which cost about as much as one."""
_DESCENT = 0.5
"""The most that the penalty falls at once. Spurious components decay slowly under a small one."""
_SETTLED = 0.1
_PATIENCE = 25
"""Runs of sweeps after which a stage ends, or a certificate is tried, whatever the estimates."""
_EXACT_PENALTY = 0.03
"""As a share of ‖P(Y)‖₂."""
_EXACT_STRIDE = 1.25
"""Longer strides resonate with the multiplier's updates."""
_STRIDES = (1.5, 1.8)


class Factored:
    def __init__(self, problem: Problem) -> None:
        self._data = problem.sparse
        self._rng = np.random.default_rng(0)
        self._work = Workspace(self._data, self._rng)
        self.top = self._penalty = rough_norm(self._data, self._rng)
        self.iterations = 0
        self._multiplier = np.zeros(0)
        self._stride, self._last_step = _STRIDES[0], 0.0

    @property
    def on_target(self) -> bool:
        return not isinstance(self._program, Penalized) or self._program.penalty == self._penalty

    def aim(self, program: Program, tol: float) -> None:
        self._program, self._tol, self.iterations = program, tol, 0
        self._trigger, self._estimate = 0.7 * tol, np.inf
        self._runs = self._checked = 0
        self._unrest, self._wanted_unrest = 0.0, _SETTLED
        self._last_stage: tuple[float, float] | None = None
        self._infeasibility = np.inf
        self._hint: Array | None = None

    def advance(self) -> None:
        work, program = self._work, self._program
        if isinstance(program, Penalized) and program.penalty >= self.top and not work.width:
            self.iterations += 1
            self._estimate = 0.0
            if self._hint is None:
                return
        crowded = work.is_crowded(self._penalty) or self._hint is not None
        if not work.width or not crowded or self._runs >= _PATIENCE:
            self._steer()
        # Rounding in the residual must stay well under the accuracy that the gap asks of ‖E‖₂.
        single = self._tol * self._penalty > 2e-6 * self.top and not isinstance(program, Exact)
        work.prepare(self._penalty, self._tol, np.float32 if single else np.float64, self._hint)
        self._hint = None
        stride = _EXACT_STRIDE if len(self._multiplier) else self._stride
        *_, last = (work.sweep(self._penalty, stride) for _ in range(_SWEEPS))
        self.iterations += _SWEEPS
        self._runs += 1
        if self._runs > 1 and not crowded and 0 < last < self._last_step:
            self._adapt_stride((last / self._last_step) ** (0.5 / _SWEEPS))
        self._last_step = last
        work.measure()
        self._unrest = work.unrest(self._penalty)
        self._estimate = program.gap(self._rough_evidence(), work.spectral)

    def predict(self, rows: Array, cols: Array) -> Array:
        return self._work.predict(rows, cols)

    def promising(self) -> bool:
        overdue = self.iterations >= 2 * self._checked + _PATIENCE * _SWEEPS
        return overdue or self._estimate <= self._trigger

    def certify(self, final: bool) -> Outcome:
        program, factors = self._program, self._work.factors(self._penalty, self._tol)
        if isinstance(program, Ball):
            s = soft_threshold(factors.s, ball_threshold(factors.s, program.radius))
            factors = Factors(factors.u[:, s > 0], s[s > 0], factors.v[:, s > 0])
        residual = dual = self._data.minus(factors.u * factors.s, factors.v)
        if len(self._multiplier):
            dual = residual.with_values(residual.values + self._multiplier)
        misfit, alignment = residual.values @ residual.values, dual.values @ self._data.values
        evidence = Evidence(float(factors.s.sum()), float(misfit), float(alignment))
        gap = self._bounded_gap(evidence, dual, final)
        self._checked = self.iterations
        self._trigger = min(self._trigger, self._estimate / 2)
        return Outcome(factors, program.objective(evidence), gap, self.iterations, gap <= self._tol)

    def _bounded_gap(self, evidence: Evidence, dual: SparseMatrix, final: bool) -> float:
        """The gap under an upper bound on ‖Z‖₂, refined until it passes or plainly cannot."""
        gap, lanczos = self._program.gap, SpectralNorm(dual, self._rng)
        for bounds in lanczos:
            least, most = gap(evidence, bounds.lower), gap(evidence, bounds.upper)
            if most <= self._tol:
                return most
            if most <= 1.1 * least or (least > self._tol and not final):
                break
        if not final and bounds.lower - self._penalty > 2 * self._unrest * self._penalty:
            self._hint = lanczos.leading_vector()
        return most

    def _rough_evidence(self) -> Evidence:
        work = self._work
        if not len(self._multiplier):
            return Evidence(work.nuclear, work.misfit, work.misfit + work.overlap)
        self._dual = work.residual().values
        residual = self._dual - self._multiplier
        misfit, alignment = float(residual @ residual), float(self._dual @ self._data.values)
        return Evidence(work.nuclear, misfit, alignment)

    def _adapt_stride(self, rate: float) -> None:
        """Young's best over-relaxation for the rate seen, if that is slower than it need be."""
        stride = self._stride
        if rate > (stride - 1) ** 0.65:
            jacobi_squared = (rate + stride - 1) ** 2 / (rate * stride**2)
            best = 2 / (1 + max(0.0, 1 - jacobi_squared) ** 0.5)
            self._stride = min(best, stride + 0.1, _STRIDES[1])

    def _steer(self) -> None:
        """Choose the next penalised problem, once the present one is near enough to solved."""
        program = self._program
        if len(self._multiplier):
            self._update_multiplier()
        elif self._unrest <= self._wanted_unrest or self._runs >= _PATIENCE:
            if isinstance(program, Penalized):
                self._move_to(program.penalty)
            elif isinstance(program, Ball):
                self._move_to(self._penalty_for_radius(program.radius))
            elif self._penalty > _EXACT_PENALTY * self.top:
                self._move_to(_EXACT_PENALTY * self.top)
            else:
                self._multiplier = np.zeros_like(self._data.values)
                self._rough_evidence()
                self._update_multiplier()

    def _move_to(self, penalty: float) -> None:
        penalty = max(penalty, min(_DESCENT * self._penalty, self.top / 8), 1e-14 * self.top)
        if penalty != self._penalty:
            if penalty < 0.9 * self._penalty:
                self._stride = _STRIDES[0]
            self._penalty, self._runs = penalty, 0

    def _penalty_for_radius(self, radius: float) -> float:
        work = self._work
        if not work.width:
            return 0.0
        slope = least = work.compliance(self._penalty)
        if self._last_stage is not None and self._last_stage[0] != self._penalty:
            secant = (self._last_stage[1] - work.nuclear) / (self._penalty - self._last_stage[0])
            slope = min(max(secant, least), 30 * least)
        self._last_stage = (self._penalty, work.nuclear)
        penalty = min(self._penalty + (work.nuclear - radius) / slope, self._penalty / _DESCENT)
        self._wanted_unrest = min(_SETTLED, 0.1 * abs(penalty / self._penalty - 1))
        return penalty

    def _update_multiplier(self) -> None:
        """Add the residual to the multiplier, and so to the values that the sweeps fit."""
        residual = float(np.linalg.norm(self._dual - self._multiplier))
        change = residual / float(np.linalg.norm(self._dual))
        self._multiplier, self._runs = self._dual, 0
        # A faint component appears only once 1/change residuals have piled up. While that is all
        # that is happening, a smaller penalty brings it sooner.
        stalled = residual > 0.9 * self._infeasibility and 50 * self._unrest < change < 0.05
        if stalled and residual * self._data.shape[1] ** 0.5 > self._tol * self._work.nuclear / 2:
            self._multiplier = self._multiplier * _DESCENT
            self._move_to(0.0)
            residual = np.inf
        self._infeasibility = residual
        self._work.retarget(self._data.values + self._multiplier)
