"""Factors informed by which cells are observed: their prior mean is a ridge regression on that."""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs.state import Exposure, Side

_GROUP_STARTS = np.array([0, 1, 2, 4, 8, 16, 32, 56])
"""Features come most telling first, and those of one group share a ridge."""
RIDGE_PRIOR = (1.0, 0.02)


def is_informative(side: Side, features: Array) -> bool:
    """Whether the features explain far more of the factors than they would by chance."""
    lines, count = features.shape
    if count == 0:
        return False
    centred = side.factors - side.factors.mean(axis=0)
    explained = np.square(features.T @ centred).sum(axis=0) / np.square(centred).sum(axis=0)
    excess = explained.mean() - count / lines
    return bool(excess > 0.01 + 6 * np.sqrt(2 * count / len(explained)) / lines)


def switch_on(side: Side, features: Array) -> None:
    count = features.shape[1]
    side.exposure = Exposure(np.zeros((count, len(side.centre))), np.full(count, 0.05))
    side.weights, side.shape = np.ones_like(side.weights), np.inf


def update(side: Side, features: Array, rng: np.random.Generator) -> None:
    """Draw the slopes, which orthonormal features make independent, then the ridges."""
    assert side.exposure is not None
    shrunk = 1 / (1 + side.exposure.ridge[:, None])
    slopes = shrunk * (features.T @ side.factors)
    slopes += rng.standard_normal(slopes.shape) * np.sqrt(shrunk / side.precision)
    starts = _GROUP_STARTS[len(slopes) > _GROUP_STARTS]
    sizes = np.diff(starts, append=len(slopes))
    energies = np.add.reduceat(np.square(slopes) @ side.precision, starts)
    shapes = RIDGE_PRIOR[0] + sizes * slopes.shape[1] / 2
    ridges = rng.standard_gamma(shapes) / (RIDGE_PRIOR[1] + energies / 2)
    side.exposure = Exposure(slopes, np.repeat(ridges, sizes))
