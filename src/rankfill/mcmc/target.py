"""The density that the samplers of a matrix share, their interface and their accept step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rankfill.arrays import Array


@dataclass(frozen=True, eq=False)
class Target:
    """exp(−rate·‖X‖* − precision·‖mask ∘ (X − values)‖² / 2) for each matrix of a stack.

    `rate` and `precision` are (stack,) NumPy arrays. `values` and `mask` are (stack, rows, columns)
    floats on the sampler's device, both zero in the holes. A mask of None means no holes, and
    values of None leave the prior alone. `holes` is 1 − mask, and `counts` the (stack,) numbers of
    observed cells.
    """

    rate: Array
    precision: Array
    values: Any = None
    mask: Any = None
    holes: Any = None
    counts: Any = 0

    @property
    def density(self) -> Array:
        """(stack,) the share of cells observed."""
        return np.asarray(self.counts / (self.values.shape[1] * self.values.shape[2]))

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


class Move(Protocol):
    """A Markov kernel for a `Target` on stacks of tall matrices.

    Its state has the `matrix`, and as (stack,) NumPy arrays its nuclear `norm` and its `misfit`,
    the sum of squared residuals. The target's rate and precision may change between calls.
    """

    def start(self, matrix: Any, target: Target) -> Any:
        """The state at `matrix`, with a first guess at the tuning."""

    def relocate(self, state: Any, matrix: Any, target: Target) -> Any:
        """The state at another matrix, or for other values, with the same tuning."""

    def step(self, state: Any, target: Target, rng: np.random.Generator) -> tuple[Any, Array]:
        """The next state, and the (stack,) acceptance probabilities."""

    def adapt(self, state: Any, target: Target, acceptance: Array, iteration: int) -> Any:
        """The same position, tuned on the outcome of a warm-up step."""


def metropolis(log_ratio: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Whether each proposal is accepted, and with what probability. NaN is a rejection."""
    probability = np.exp(np.minimum(np.fmax(log_ratio, -np.inf), 0.0))
    return rng.random(probability.shape) < probability, probability
