"""The factor variance that gives a normal product the mean norm of a nuclear norm distribution.

The law of the nonzero singular values of an n × k times a k × m Gaussian matrix is symmetric in
n, k and m, so the functions here take them sorted, as a ≤ b ≤ c.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from rankfill.checks import positive
from rankfill.stats import checks
from rankfill.stats.wishart import wishart_roots

# The expansion errs by about 0.2/b², which from here on is below the simulation's own error.
_LEAST_EXPANDED = 12


def matching_factor_variance(
    shape: tuple[int, int], rank: int | None = None, rate: float = 1.0
) -> float:
    """The variance σ² of the entries of U and V for which E‖UVᵀ‖* = nm/rate, as under NND(rate).

    Parameters
    ----------
    shape
        (n, m).
    rank
        The columns of U and V; min(n, m) if left out.
    rate
        Of the nuclear norm distribution.

    Returns
    -------
    float
        4/(3·rate) in the large square limit alone. Exact where n, m or the rank is 1, and otherwise
        within about 0.2%. The same arguments always give the same number.

    Examples
    --------
    >>> stats.matching_factor_variance((60, 60))
    """
    rows, cols = checks.matrix_shape(shape)
    sides = sorted((rows, cols, checks.inner_dimension(rank, (rows, cols))))
    return rows * cols / (positive(rate, "rate") * _mean_norm(*sides))


@lru_cache(maxsize=256)
def _mean_norm(a: int, b: int, c: int) -> float:
    """E‖G₁G₂‖* for factors of unit variance."""
    if a == 1:
        return _mean_chi(b) * _mean_chi(c)
    return _expanded_norm(a, b, c) if b >= _LEAST_EXPANDED else _simulated_norm(a, b, c)


def _mean_chi(freedom: int) -> float:
    return math.sqrt(2) * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))


def _expanded_norm(a: int, b: int, c: int) -> float:
    """The large-size limit and the first correction for real matrices:

    (1/2π) ∫₀ᵃ √((a−t)(b−t)(c−t)/t) · (4 + h′(t)/h(t)) dt,   h(t) = abc − (a+b+c)t² + 2t³.
    """
    # t = a sin²θ makes the integrand smooth and periodic, where the midpoint rule excels.
    angles = (np.arange(256) + 0.5) * (math.pi / 512)
    t = a * np.sin(angles) ** 2
    weight = 2 * a * np.cos(angles) ** 2 * np.sqrt((b - t) * (c - t))
    total = a + b + c
    correction = (6 * t - 2 * total) * t / (float(a * b * c) - total * t**2 + 2 * t**3)
    return float(np.mean(weight * (4 + correction)) / 4)


def _simulated_norm(a: int, b: int, c: int) -> float:
    """A seeded average. Each factor's length is independent of its direction, so it is exact."""
    rng = np.random.default_rng(0)
    left, right = (wishart_roots(2**16 // (a * b), a, freedom, rng) for freedom in (b, c))
    lengths = np.linalg.matrix_norm(left) * np.linalg.matrix_norm(right)
    directions = np.linalg.matrix_norm(left.mT @ right, ord="nuc") / lengths
    return float(directions.mean()) * _mean_chi(a * b) * _mean_chi(a * c)
