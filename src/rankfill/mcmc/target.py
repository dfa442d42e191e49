"""The density that the samplers of a matrix share, and their Metropolis decision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.arrays import Array


@dataclass(frozen=True, eq=False)
class Target:
    """exp(−rate·‖X‖* − precision·‖mask ∘ (X − values)‖² / 2) for each matrix of a stack.

    `rate` and `precision` are (stack,) NumPy arrays. `values` and `mask` are (stack, rows, columns)
    floats on the sampler's device, both zero in the holes. A mask of None means no holes, and
    values of None leave the prior alone.
    """

    rate: Array
    precision: Array
    values: Any = None
    mask: Any = None

    def residual(self, matrix: Any) -> Any:
        """mask ∘ (matrix − values)."""
        residual = matrix - self.values
        if self.mask is not None:
            residual *= self.mask
        return residual

    def energy(self, norm: Array, misfit: Array) -> Array:
        """(stack,) −log density, from the nuclear norms and the sums of squared residuals."""
        energy: Array = self.rate * norm + 0.5 * self.precision * misfit
        return energy


def metropolis(log_ratio: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Whether each proposal is accepted, and with what probability. NaN is a rejection."""
    probability = np.exp(np.minimum(np.fmax(log_ratio, -np.inf), 0.0))
    return rng.random(probability.shape) < probability, probability
