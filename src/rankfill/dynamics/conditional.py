"""The normal law of a block's holes given its observed cells, and the update of its parameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics import autoregression, shocks
from rankfill.dynamics.autoregression import Slopes
from rankfill.dynamics.design import EVEN, FIRST, UNEVEN, Design
from rankfill.kernels.envelope import factor_precision, solve_lower, solve_upper
from rankfill.kernels.noise import standard_normals


@dataclass
class Parameters:
    slopes: Slopes
    covariances: Array
    """(3, series, series) Σ of each kind of step."""
    weights: Array
    """(steps,) w."""

    @classmethod
    def start(cls, design: Design) -> Parameters:
        steps, width = design.block.values.shape
        return cls(Slopes.start(design), np.tile(np.eye(width), (3, 1, 1)), np.ones(steps))


@dataclass
class Conditional:
    """N(mean, (LLᵀ)⁻¹) over the holes."""

    mean: Array
    factor: Array
    """L in envelope storage."""

    def deviation(self, design: Design, rng: np.random.Generator) -> Array:
        """(holes,) a draw less the mean."""
        normals = standard_normals(rng, self.mean.shape, np.float64)
        return solve_upper(self.factor, *design.block.envelope[1:], normals)


class Whitening:
    """The map B from series to shocks. The series' precision is Q = Bᵀ diag(w_t Σ⁻¹) B."""

    def __init__(self, design: Design, parameters: Parameters) -> None:
        self.design, self.block, self.parameters = design, design.block, parameters
        self.lags = range(min(self.block.lags + 1, len(self.block.values)))
        self.has_even = len(self.block.regression_steps) > 0
        self.matrices = parameters.slopes.lag_matrices() if self.has_even else np.zeros((0, 0, 0))

    def shocks(self, residuals: Array) -> Array:
        """(steps, series) e."""
        block, out = self.block, residuals.copy()
        if self.has_even:
            out -= self.parameters.slopes.offsets(self.design)
            for lag, matrix in enumerate(self.matrices, 1):
                out[lag:] -= residuals[:-lag] @ matrix.T
        steps, filters = block.uneven_steps, self.design.filters.slopes
        out[steps] = sum(filters[:, lag] * residuals[steps - lag] for lag in self.lags)
        return out

    def whitened(self, errors: Array) -> Array:
        """(steps, series) Σ⁻¹e."""
        precisions = np.linalg.inv(self.parameters.covariances)
        out: Array = errors @ precisions[EVEN]
        for kind in (UNEVEN, FIRST):
            steps = np.flatnonzero(self.block.kinds == kind)
            out[steps] = errors[steps] @ precisions[kind]
        return out

    def gradient(self, whitened: Array) -> Array:
        """(steps, series) Bᵀ(w·Σ⁻¹e), the slope of the energy. `whitened` is used up."""
        whitened *= self.parameters.weights[:, None]
        steps = self.block.uneven_steps
        uneven, whitened[steps] = whitened[steps], 0
        out = whitened.copy()
        for lag, matrix in enumerate(self.matrices, 1):
            out[:-lag] -= whitened[lag:] @ matrix
        for lag in self.lags:
            out[steps - lag] += self.design.filters.slopes[:, lag] * uneven
        return out

    def even_precision(self) -> Array:
        """BᵀΣ⁻¹B of one even step, indexed by lag·series + series."""
        stacked = np.hstack([np.eye(self.block.values.shape[1]), *-self.matrices])
        return np.asarray(stacked.T @ np.linalg.solve(self.parameters.covariances[EVEN], stacked))

    def diagonal(self) -> Array:
        """(steps, series) the diagonal of Q."""
        block, weights, steps = self.block, self.parameters.weights, self.block.uneven_steps
        out: Array = np.zeros(block.values.shape)
        even = weights * (block.kinds == EVEN)
        for lag, entries in enumerate(np.diag(self.even_precision()).reshape(-1, out.shape[1])):
            out[: len(out) - lag] += np.outer(even[lag:], entries)
        precisions = np.diagonal(np.linalg.inv(self.parameters.covariances), axis1=1, axis2=2)
        uneven = weights[steps, None] * precisions[block.kinds[steps]]
        for lag in self.lags:
            out[steps - lag] += self.design.filters.slopes[:, lag] ** 2 * uneven
        return out

    def law(self, fill: Array, whitened: Array, factor: Array | None = None) -> Conditional:
        """Of the holes, from any (holes,) `fill` and its `whitened` shocks, which are used up."""
        side = -self.gradient(whitened)[self.block.holes]
        factor = self._factor() if factor is None else factor
        for solve in (solve_lower, solve_upper):
            solve(factor, *self.block.envelope[1:], side)
        return Conditional(fill + side, factor)

    def _factor(self) -> Array:
        block = self.block
        uneven_row = np.full(len(block.kinds), -1)
        uneven_row[block.uneven_steps] = np.arange(len(block.uneven_steps))
        return factor_precision(
            *block.hole_cells,
            *block.envelope,
            self.parameters.weights,
            self.even_precision(),
            uneven_row,
            self.design.filters.slopes,
            np.linalg.inv(self.parameters.covariances),
            block.kinds,
        )


def update(
    design: Design, parameters: Parameters, fill: Array, rng: np.random.Generator | None
) -> Conditional:
    """Refit the parameters with (holes,) `fill` in the holes, and give the holes' new law.

    With `rng`, the steps get the weights of a Bayesian bootstrap (Rubin, 1981), which makes the fit
    a draw. Steps count by their observed share: that leaves the estimating equations unbiased, and
    keeps drawn stretches from confirming the parameters that drew them.
    """
    block = design.block
    residuals = block.values.copy()
    residuals[block.holes] = fill
    residuals -= design.seasonal
    shares = block.observed_share * (1 if rng is None else rng.exponential(size=len(residuals)))
    if len(steps := block.regression_steps):
        weights, covariance = (parameters.weights * shares)[steps], parameters.covariances[EVEN]
        autoregression.update(parameters.slopes, design, residuals, weights, covariance)

    whitening = Whitening(design, parameters)
    errors = whitening.shocks(residuals)
    del residuals
    if len(steps):  # Shrinking an explosive root moves the mean.
        drift = np.average(errors[steps], axis=0, weights=(parameters.weights * shares)[steps])
        parameters.slopes.own[:, -1] += drift
        np.subtract(errors, drift, out=errors, where=block.kinds[:, None] == EVEN)
    parameters.covariances = _covariances(design, errors, parameters.weights, shares)
    whitened = whitening.whitened(errors)
    parameters.weights = shocks.step_weights(np.einsum("tj,tj->t", errors, whitened), block)
    del errors
    return whitening.law(fill, whitened)


def _covariances(design: Design, errors: Array, weights: Array, shares: Array) -> Array:
    """A kind with few steps leans on the correlations of the commonest, and on unit variance."""
    block, width = design.block, errors.shape[1]
    groups = [block.regression_steps, *(np.flatnonzero(block.kinds == k) for k in (UNEVEN, FIRST))]
    out = np.array([shocks.covariance(errors[at], weights[at], shares[at]) for at in groups])
    main = EVEN if len(groups[EVEN]) else UNEVEN
    scales = np.sqrt(np.diag(out[main]))
    correlation = out[main] / np.outer(scales, scales)
    for kind in {EVEN, UNEVEN, FIRST} - {main}:
        count, prior = shares[groups[kind]].sum(), 10 + 2 * width
        out[kind] = (count * out[kind] + prior * correlation) / (count + prior)
    return out
