"""A comparator: the Gibbs sampler of Yuchi, Mak and Xie (Bayesian Analysis 18(2), 2023).

Y = U diag(d) Vᵀ + noise, with uniform orthonormal U and V of a fixed rank, d half-normal with
variance σ², and σ² inverse gamma. The authors' published program (github.com/henry-gatech/BayeSMG)
gives the steps and the defaults, which include leaving out the repulsion between the d.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from rankfill import convex

PRIOR_SHAPE = PRIOR_RATE = 0.01


def sample(
    data: np.ndarray, rank: int, noise: float, iterations: int, rng: np.random.Generator
) -> np.ndarray:
    """(draws, rows, columns) signals, after the first fifth of the iterations. NaN marks holes."""
    holes = np.isnan(data)
    filled = data.copy()
    if holes.any():
        penalty = noise * np.sqrt(np.multiply(data.shape, 1 - holes.mean())).sum()
        filled[holes] = convex.penalized(data, penalty).predict(*np.nonzero(holes))
    u, values, vt = np.linalg.svd(filled)
    left, right, values = u.T[:rank].copy(), vt[:rank].copy(), values[:rank]
    variance = 1.0
    draws = np.empty((iterations, *data.shape), np.float32)
    for draw in draws:
        draw[:] = signal = (left.T * values) @ right
        filled[holes] = signal[holes] + noise * rng.standard_normal(holes.sum())
        weights = values[:, None] / noise**2
        _update_frame(left, weights * (right @ filled.T), rng)
        _update_frame(right, weights * (projected := left @ filled), rng)
        shrinkage = variance / (variance + noise**2)
        centres, spread = shrinkage * np.vecdot(projected, right), noise * math.sqrt(shrinkage)
        # Normal draws, truncated at zero by inverting the upper tail.
        values = centres - spread * ndtri_exp(
            log_ndtr(centres / spread) - rng.exponential(size=rank)
        )
        variance = (PRIOR_RATE + values @ values / 2) / rng.gamma(PRIOR_SHAPE + rank / 2)
    return draws[iterations // 5 :]


def _update_frame(frame: np.ndarray, pulls: np.ndarray, rng: np.random.Generator) -> None:
    """One Gibbs scan, in place, of orthonormal rows with density exp Σ pullᵢ·rowᵢ (Hoff 2009)."""
    rank, length = frame.shape
    for row, pull, sideways in zip(frame, pulls, rng.standard_normal(frame.shape), strict=True):
        row[:] = 0
        free = pull - (frame @ pull) @ frame
        free -= (frame @ free) @ frame  # Twice, or rounding errors grow from scan to scan.
        strength = math.sqrt(free @ free)
        row[:] = free / strength
        sideways -= (frame @ sideways) @ frame
        cosine = _von_mises_cosine(strength, length - rank, rng)
        row[:] = cosine * row + math.sqrt((1 - cosine**2) / (sideways @ sideways)) * sideways


def _von_mises_cosine(strength: float, sphere: int, rng: np.random.Generator) -> float:
    """w with density ∝ exp(strength·w)·(1 − w²)^(sphere/2 − 1), by Wood's rejection sampler."""
    b = sphere / (2 * strength + math.hypot(2 * strength, sphere))
    peak = (1 - b) / (1 + b)
    while True:
        z = rng.beta(sphere / 2, sphere / 2)
        w = (1 - (1 + b) * z) / (1 - (1 - b) * z)
        log_ratio = strength * (w - peak) + sphere * math.log((1 - peak * w) / (1 - peak**2))
        if -rng.exponential() < log_ratio:
            return w
