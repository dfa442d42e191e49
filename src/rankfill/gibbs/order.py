"""Ordered axes: each factor is an AR(1) series along the axis, with a correlation of its own."""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs.hierarchy import pick
from rankfill.gibbs.state import Side

RHOS = np.tanh(np.arange(-6, 46) / 10)
"""The values that ρ may take, all equally likely beforehand."""


def is_ordered(side: Side) -> bool:
    """Whether some factor follows its neighbour far more than shuffled lines would allow."""
    lines, size = side.factors.shape
    if lines < 8:
        return False
    # Ranks, so that two wild lines side by side are no evidence.
    ranks = np.argsort(np.argsort(side.factors[:, :12], axis=0), axis=0) - (lines - 1) / 2
    rho = np.einsum("ik,ik->k", ranks[1:], ranks[:-1]) / np.square(ranks).sum(axis=0)
    scores = np.arctanh(rho.clip(0, 0.999)) * np.sqrt(lines)
    together = np.square(scores).sum() > min(size, 12) + 22
    return bool(rho.max() > 0.5 and together)


def innovations(deviations: Array, rho: Array) -> Array:
    """(lines, 1 + rank) steps, scaled to the variance of the series itself."""
    steps = deviations.copy()
    steps[1:] -= rho.astype(steps.dtype) * deviations[:-1]
    steps[1:] /= np.sqrt(1 - rho**2).astype(steps.dtype)
    return steps


def tridiagonal(side: Side) -> tuple[Array, Array]:
    """Each column's prior precision matrix: (lines, 1 + rank) diagonals, and the entries below."""
    assert side.rho is not None
    dtype = side.factors.dtype
    steps = side.weights[:, None] * (side.precision / (1 - side.rho**2)).astype(dtype)
    below = np.zeros_like(steps)
    below[:-1] = steps[1:] * -side.rho.astype(dtype)
    steps[0] = side.weights[0] * side.precision
    return steps - below * side.rho.astype(dtype), below


def conditional(side: Side, lines: range) -> tuple[Array, Array]:
    """The prior precisions and means of `lines`, given their neighbours."""
    assert side.rho is not None
    dtype, rho = side.factors.dtype, side.rho.astype(side.factors.dtype)
    centre, last = side.centre.astype(dtype), len(side.factors) - 1
    at = np.arange(lines.start, lines.stop, lines.step)
    before, after = np.maximum(at - 1, 0), np.minimum(at + 1, last)
    back = (side.weights[at] * (at > 0))[:, None]
    ahead = (side.weights[after] * (at < last))[:, None]
    total = back + ahead * rho**2
    if lines.start == 0:
        total[0] += side.weights[0] * (1 - side.rho**2)
    pull = back * (side.factors[before] - centre) + ahead * (side.factors[after] - centre)
    return total * (side.precision / (1 - side.rho**2)).astype(dtype), centre + pull * rho / total


def lag_forms(deviations: Array, weights: Array) -> Array:
    """(3, size, size) S such that S₀ − 2ρS₁ + ρ²S₂ is the weighted Gram matrix of the steps."""
    now, before = deviations[1:].astype(np.float64), deviations[:-1].astype(np.float64)
    weighted = weights[1:, None] * before
    cross = now.T @ weighted
    return np.stack([(now.T * weights[1:]) @ now, (cross + cross.T) / 2, before.T @ weighted])


def draw_rho(
    side: Side, deviations: Array, shape: float, rates: Array, learned: int, rng: np.random.Generator
) -> None:
    """Draw ρ, with the first `learned` precisions, which are Gamma(shape, rates + …), left out."""
    weights, now, before = side.weights[1:].astype(np.float64), deviations[1:], deviations[:-1]
    # In terms of differences, which lose no digits as ρ nears 1.
    change, gap = now - before, 1 - RHOS[:, None]
    steps = weights @ change**2 + gap * (2 * weights @ (change * before) + gap * (weights @ before**2))
    energy = rates + (side.weights[0] * deviations[0] ** 2 + steps / (1 - RHOS[:, None] ** 2)) / 2
    energy[:, :learned] = shape * np.log(energy[:, :learned])
    side.rho = RHOS[pick(-energy - len(now) / 2 * np.log(1 - RHOS[:, None] ** 2), rng)]
