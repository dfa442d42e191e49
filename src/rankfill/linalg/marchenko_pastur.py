"""What the Marchenko-Pastur law says about a low-rank matrix in white noise.

Gavish and Donoho, "Optimal shrinkage of singular values" (2017). With β the shorter side over the
longer, pure noise of deviation σ has singular values up to σ √longer (1 + √β).
"""

from __future__ import annotations

from functools import cache

import numpy as np

from rankfill.arrays import Array

_PANELS = 8192


@cache
def law_median(aspect: float) -> float:
    """The median of the Marchenko-Pastur law with ratio 0 < β ≤ 1.

    Under x = 1 + β − 2√β cos t the density is proportional to sin²t / x on (0, π), which is smooth
    enough for the midpoint rule.
    """
    edges = np.linspace(0.0, np.pi, _PANELS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    mass = np.cumsum(np.sin(middles) ** 2 / (1 + aspect - 2 * np.sqrt(aspect) * np.cos(middles)))
    angle = np.interp(mass[-1] / 2, mass, edges[1:])
    return float(1 + aspect - 2 * np.sqrt(aspect) * np.cos(angle))


def median_noise(singular_values: Array, shape: tuple[int, int]) -> float:
    """The noise's standard deviation, from all min(shape) singular values of a complete matrix.

    It holds while the signal's rank is a small part of min(shape).
    """
    shorter, longer = sorted(shape)
    return float(np.median(singular_values) / np.sqrt(longer * law_median(shorter / longer)))


def optimal_shrinkage(singular_values: Array, shape: tuple[int, int], noise: float) -> Array:
    """The singular values that minimise the Frobenius error as the matrix grows.

    With y = s / (noise √longer): √((y² − β − 1)² − 4β) / y above the bulk edge 1 + √β, else zero.
    The radicand factors into (y² − (1 + √β)²)(y² − (1 − √β)²), and so is positive again under the
    bulk, where the answer is still zero.
    """
    shorter, longer = sorted(shape)
    upper = noise * (np.sqrt(longer) + np.sqrt(shorter))
    lower = noise * (np.sqrt(longer) - np.sqrt(shorter))
    shrunk = np.zeros(len(singular_values))
    signal = singular_values > upper
    kept = singular_values[signal]
    shrunk[signal] = kept * np.sqrt((1 - (upper / kept) ** 2) * (1 - (lower / kept) ** 2))
    return shrunk
