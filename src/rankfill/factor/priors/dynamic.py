"""The prior on an ordered axis: each factor is an AR(1) series with a correlation of its own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.backends.base import Job
from rankfill.factor.hierarchy import pick
from rankfill.factor.priors.normal import NormalPrior

RHOS = np.tanh(np.arange(-6, 42) / 10)
"""The values that ρ may take, all equally likely beforehand."""
RUNS_AT_ONCE = 16
_LONGEST_RUN = 192


@dataclass
class DynamicPrior(NormalPrior):
    """With d = x − centre, the innovations are d_0k and (d_ik − ρ_k d_{i−1,k}) / √(1 − ρ_k²)."""

    rho: Array
    """(1 + rank,)."""

    @classmethod
    def of(cls, prior: NormalPrior, *, heavy: bool) -> DynamicPrior:
        basics: dict[str, Any] = prior.basics() | {"heavy": heavy}
        return cls(**basics, rho=np.zeros(len(prior.centre)))

    def jobs(self, factors: Array, blocks: list[range], rng: np.random.Generator) -> list[Job]:
        """Runs of lines, each drawn as one block-tridiagonal system given the lines between."""
        runs, (diagonal, below) = segments(len(factors), rng), self.tridiagonal()
        means = np.broadcast_to(self.means(), diagonal.shape)
        pull = diagonal * means
        pull[:-1] += below[:-1] * means[1:]
        pull[1:] += below[:-1] * means[:-1]
        after, before = runs[runs[:, 0] > 0, 0], runs[runs[:, 1] < len(pull), 1] - 1
        pull[after] -= below[after - 1] * factors[after - 1]
        pull[before] -= below[before] * factors[before + 1]
        chain = {"precision": diagonal, "mean": pull / diagonal, "coupling": below}

        def job(own: Array) -> tuple[range, dict[str, Any]]:
            first, stop = own[0, 0], own[-1, 1]
            prior = {name: each[first:stop] for name, each in chain.items()}
            return range(first, stop), prior | {"segments": own - first}

        starts = range(0, len(runs), RUNS_AT_ONCE)
        return [partial(job, runs[start : start + RUNS_AT_ONCE]) for start in starts]

    def tridiagonal(self) -> tuple[Array, Array]:
        rho = self.rho.astype(self.weights.dtype)
        steps = self.weights[:, None] * (self.precision / (1 - self.rho**2)).astype(rho.dtype)
        below = np.zeros_like(steps)
        below[:-1] = steps[1:] * -rho
        steps[0] = self.weights[0] * self.precision
        return steps - below * rho, below

    def _innovation_forms(self, deviations: Array) -> tuple[Array, Array]:
        """The last three, S, make the weighted Gram matrix of the steps as S₀ − 2ρS₁ + ρ²S₂."""
        deviations, rho = deviations.astype(np.float64), self.rho
        now, before, weights = deviations[1:], deviations[:-1], self.weights[1:]
        first, cross = (
            self.weights[0] * np.outer(deviations[0], deviations[0]),
            (now.T * weights) @ before,
        )
        grams = [
            first,
            (now.T * weights) @ now,
            (cross + cross.T) / 2,
            (before.T * weights) @ before,
        ]
        return np.array(grams), (np.stack([1 - rho**2, rho**0, -2 * rho, rho**2]) / (1 - rho**2)).T

    def resize(self, added: Array, kept: int) -> None:
        super().resize(added, kept)
        self.rho = np.append(self.rho[:kept], 0 * added)

    def _centre_sums(self, factors: Array) -> tuple[Any, Array]:
        weights, rho = self.weights, self.rho
        steps = weights[1:] @ factors[1:] - rho * (weights[1:] @ factors[:-1])
        count = weights[0] + weights[1:].sum() * (1 - rho) / (1 + rho)
        return count, weights[0] * factors[0] + steps / (1 + rho)

    def _squared_innovations(
        self,
        deviations: Array,
        shape: Array,
        rates: Array,
        learned: Array,
        rng: np.random.Generator,
    ) -> Array:
        """Draws ρ first, with the learned precisions, Gamma(shape, rates + …), integrated out."""
        weights, now, before = self.weights[1:].astype(np.float64), deviations[1:], deviations[:-1]
        # In terms of differences, which lose no digits as ρ nears 1.
        change, gap, kept = now - before, 1 - RHOS[:, None], 1 - RHOS[:, None] ** 2
        steps = weights @ change**2 + gap * (
            2 * weights @ (change * before) + gap * (weights @ before**2)
        )
        energy = rates + (self.weights[0] * deviations[0] ** 2 + steps / kept) / 2
        energy = np.where(learned, shape * np.log(energy), self.precision * energy)
        self.rho = RHOS[pick(-energy - len(now) / 2 * np.log(kept), rng)]
        now -= self.rho.astype(now.dtype) * before
        now /= np.sqrt(1 - self.rho**2).astype(now.dtype)
        return np.asarray(np.square(deviations))


def segments(lines: int, rng: np.random.Generator) -> Array:
    """(count, 2) runs of lines to draw jointly, each given the single lines left between them.

    Drawing a run at once crosses a gap in one sweep, where line-by-line updates would take the
    square of its length. The runs are independent, so they fill the lanes and the threads. They
    shift from sweep to sweep.
    """
    if lines <= _LONGEST_RUN:
        return np.array([[0, lines]])
    count = -(-lines // (_LONGEST_RUN * RUNS_AT_ONCE)) * RUNS_AT_ONCE
    period = max(_LONGEST_RUN // 3, -(-lines // (count - 1)))
    between = np.arange(rng.integers(period) - period, lines + period, period)
    runs = np.column_stack([between[:-1] + 1, between[1:]]).clip(0, lines)
    return np.asarray(runs[runs[:, 0] < runs[:, 1]])
