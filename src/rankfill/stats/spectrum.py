"""Independent draws of the singular values of the nuclear norm distribution, for n ≤ m at rate 1.

Their sum is Gamma(nm) and independent of their proportions, so only the proportions are hard.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rankfill.arrays import Array
from rankfill.stats.wishart import wishart_eigenvalues

_PATH_LENGTH = 1.7
_BATCH_NUMBERS = 2**18


def rejection_is_affordable(n: int, m: int) -> bool:
    """Acceptance is about exp(−n²(n − 2)/8m) or better, so this keeps it above 2%."""
    return n * n * (n - 2) <= 32 * m


def draw_singular_values(count: int, n: int, m: int, rng: np.random.Generator) -> Array:
    """(count, n), each row descending."""
    draw = by_rejection if rejection_is_affordable(n, m) else by_chains
    values: Array = draw(count, n, m, rng)[:, ::-1] * rng.gamma(n * m, size=(count, 1))
    return values


def by_rejection(count: int, n: int, m: int, rng: np.random.Generator) -> Array:
    """(count, n) exact ascending proportions.

    The eigenvalues w of a Wishart matrix with 2m − n + 1 degrees of freedom have every factor of
    the target but ∏_{i<j} (wᵢ + wⱼ), which on the simplex is largest where all are equal.
    """
    proportions = np.empty((count, n))
    first, second = np.triu_indices(n, 1)
    expected_tries = math.exp(n * n * max(n - 2, 0) / (10 * m))
    filled = 0
    while filled < count:
        tries = min(math.ceil((count - filled) * expected_tries), 1 + _BATCH_NUMBERS // n**2)
        proposals = wishart_eigenvalues(tries, n, 2 * m - n + 1, rng)
        proposals /= proposals.sum(axis=1, keepdims=True)
        chance = np.prod(n / 2 * (proposals[:, first] + proposals[:, second]), axis=1)
        accepted = proposals[rng.random(tries) < chance][: count - filled]
        proportions[filled : filled + len(accepted)] = accepted
        filled += len(accepted)
    return proportions


def by_chains(count: int, n: int, m: int, rng: np.random.Generator) -> Array:
    """(count, n) ascending proportions, each the end of a Markov chain of its own.

    The chains share no randomness, so the draws are exactly independent. Each starts from a
    Gaussian matrix's singular values, stretched to the target's shape. Those repel one another just
    as the target's do, so the rare small gaps, which a chain is slow to find, are there already.
    """
    from rankfill.kernels.spectrum_chain import run_chains

    geometry = _geometry(n, m - n)
    # Small matrices have the least faithful starts, and the cheapest trajectories.
    trajectories = 8 + 240 // n
    steps = math.ceil(_PATH_LENGTH / (0.5 * n**-0.25))
    proportions = np.empty((count, n))
    batch = 1 + _BATCH_NUMBERS // (n * (trajectories + 1))
    for start in range(0, count, batch):
        chains = min(batch, count - start)
        values = geometry.stretch(np.sqrt(wishart_eigenvalues(chains, n, m, rng)))
        positions = np.log(np.diff(values, prepend=0))
        momenta = rng.standard_normal((chains, trajectories, n)) @ geometry.precision_root.T
        step_sizes = rng.uniform(0.7, 1.3, (chains, trajectories)) * (_PATH_LENGTH / steps)
        log_uniforms = -rng.standard_exponential((chains, trajectories))
        run_chains(
            positions, momenta, step_sizes, log_uniforms, geometry.covariance, float(m - n), steps
        )
        values = np.cumsum(np.exp(positions), axis=1)
        proportions[start : start + chains] = values / values.sum(axis=1, keepdims=True)
    return proportions


@dataclass(frozen=True)
class _Geometry:
    """What the chains of one shape share, all found at the mode of the log gaps."""

    gaussian_logs: Array
    """The knots of `stretch`: log singular values at the mode for a Gaussian matrix."""
    target_logs: Array
    covariance: Array
    """(n, n) the inverse of the negative Hessian in the log gaps."""
    precision_root: Array

    def stretch(self, gaussian_values: Array) -> Array:
        """The increasing map, piecewise linear in logs, that takes one mode to the other."""
        logs = np.log(gaussian_values)
        piece = np.searchsorted(self.gaussian_logs[1:-1], logs)
        slopes = np.diff(self.target_logs) / np.diff(self.gaussian_logs)
        past_knot = slopes[piece] * (logs - self.gaussian_logs[piece])
        values: Array = np.exp(self.target_logs[piece] + past_knot)
        return values


@lru_cache(maxsize=8)
def _geometry(n: int, excess: int) -> _Geometry:
    edge = math.sqrt(n + excess) - math.sqrt(n)
    gaussian, _ = _mode(edge + 2 * math.sqrt(n) * (np.arange(n) + 0.5) / n, excess, power=2)
    # Both modes have Σ s^power equal to the number of cells, which fixes the first guess's scale.
    values, curvature = _mode(gaussian * n * (n + excess) / gaussian.sum(), excess, power=1)
    gaps = np.diff(values, prepend=0)
    from_above = curvature[::-1, ::-1].cumsum(axis=0).cumsum(axis=1)[::-1, ::-1]
    precision = from_above * np.outer(gaps, gaps)
    covariance = np.linalg.inv(precision)
    symmetric = (covariance + covariance.T) / 2
    if excess == 0:
        # At a square matrix's hard edge the stretch must become proportional: one more knot.
        gaussian, values = np.append(gaussian[0] / 2, gaussian), np.append(values[0] / 2, values)
    return _Geometry(np.log(gaussian), np.log(values), symmetric, np.linalg.cholesky(precision))


def _mode(values: Array, excess: int, power: int) -> tuple[Array, Array]:
    """The singular values at the mode of their log gaps, and the negative Hessian there.

    The matrix has density exp(−Σ s^power / power). Newton's method runs in the singular values,
    where the objective is concave; the Metropolis step would make up for an inexact answer.
    """
    for _ in range(100):
        gradient, curvature = _derivatives(values, excess, power)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1e-4:
            break
        # No gap may lose more than 70% of its width, which also keeps the values in order.
        shrinkage = np.max(-np.diff(step, prepend=0) / np.diff(values, prepend=0))
        values = values + step / max(1.0, shrinkage / 0.7)
    return values, curvature


def _derivatives(values: Array, excess: int, power: int) -> tuple[Array, Array]:
    n = len(values)
    differences, sums = values[:, None] - values, values[:, None] + values
    np.fill_diagonal(differences, np.inf)
    np.fill_diagonal(sums, np.inf)
    # The Jacobian ∏ gaps counts each neighbouring pair twice, and the smallest value once more.
    repeats = 1 + np.eye(n, k=1) + np.eye(n, k=-1)
    exponents = excess + np.eye(1, n)[0]
    pairs = (repeats / differences + 1 / sums).sum(axis=1)
    gradient = exponents / values - values ** (power - 1) + pairs
    repelling, mirrored = repeats / differences**2, 1 / sums**2
    diagonal = exponents / values**2 + (power - 1) + (repelling + mirrored).sum(axis=1)
    return gradient, mirrored - repelling + np.diag(diagonal)
