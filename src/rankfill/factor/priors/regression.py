"""A prior whose mean is a ridge regression on features of the lines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.priors.normal import NormalPrior

_GROUP_STARTS = np.array([0, 1, 2, 4, 8, 16, 32, 56])
"""Features come most telling first, and those of one group share a ridge."""
RIDGE_PRIOR = (1.0, 0.02)


@dataclass
class RegressionPrior(NormalPrior):
    """x_ik ~ N(centre_k + features_i·slopes_k, 1 / precision_k), with unit weights."""

    features: Array
    """(lines, features) centred and orthonormal, which makes centre and slopes independent."""
    slopes: Array
    """(features, 1 + rank)."""
    ridge: Array
    """(features,) each slope's prior precision, relative to its factor's."""

    @classmethod
    def of(cls, prior: NormalPrior, features: Array) -> RegressionPrior:
        count = features.shape[1]
        even: dict[str, Any] = {
            "weights": np.ones_like(prior.weights),
            "shape": np.inf,
            "heavy": False,
        }
        slopes, ridge = np.zeros((count, len(prior.centre))), np.full(count, 0.05)
        return cls(**prior.basics() | even, features=features, slopes=slopes, ridge=ridge)

    def means(self) -> Array:
        return np.asarray(super().means() + self.features @ self.slopes.astype(self.weights.dtype))

    @property
    def terms(self) -> int:
        return super().terms + len(self.ridge)

    def slope_form(self) -> Array:
        return np.asarray((self.slopes.T * self.ridge) @ self.slopes)

    def transform(self, matrix: Array) -> None:
        super().transform(matrix)
        self.slopes = self.slopes @ matrix[:-1]

    def update_means(self, factors: Array, rng: np.random.Generator) -> None:
        """Draw the centre, the slopes, then the ridges."""
        super().update_means(factors, rng)
        shrunk = 1 / (1 + self.ridge[:, None])
        slopes = shrunk * (self.features.T @ factors)
        slopes += rng.standard_normal(slopes.shape) * np.sqrt(shrunk / self.precision)
        starts = _GROUP_STARTS[len(slopes) > _GROUP_STARTS]
        sizes = np.diff(starts, append=len(slopes))
        energies = np.add.reduceat(np.square(slopes) @ self.precision, starts)
        shapes = RIDGE_PRIOR[0] + sizes * slopes.shape[1] / 2
        ridges = rng.standard_gamma(shapes) / (RIDGE_PRIOR[1] + energies / 2)
        self.slopes, self.ridge = slopes, np.repeat(ridges, sizes)
