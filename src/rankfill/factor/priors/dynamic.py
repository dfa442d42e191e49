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
from rankfill.factor.spacing import EVEN, Spacing

RHOS = np.tanh(np.arange(-6, 42) / 10)
"""The values that ρ may take, all equally likely beforehand."""
RUNS_AT_ONCE = 16
_LONGEST_RUN = 192


@dataclass
class DynamicPrior(NormalPrior):
    """With d = x − centre, the innovations are d_0k and (d_ik − r d_{i−1,k}) / √(1 − r²).

    After an interval of Δ usual steps r is ρ_k^Δ, as in an Ornstein-Uhlenbeck process.
    """

    rho: Array
    """(1 + rank,)."""
    spacing: Spacing = EVEN

    @classmethod
    def of(cls, prior: NormalPrior, spacing: Spacing, *, heavy: bool) -> DynamicPrior:
        basics: dict[str, Any] = prior.basics() | {"heavy": heavy}
        return cls(**basics, rho=np.zeros(len(prior.centre)), spacing=spacing)

    def _by_class(self, rho: Array) -> Array:
        """(classes, len(rho)) r. A negative ρ has a meaning only for the usual step."""
        lengths = self.spacing.lengths[:, None]
        return np.where(lengths == 1, rho, rho.clip(0) ** lengths)

    def _by_line(self, values: Array) -> Array:
        return self.spacing.spread(values.astype(self.weights.dtype), len(self.weights))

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
        r, weights = self._by_class(self.rho), self.weights[:, None]
        diagonal = weights * self.precision.astype(weights.dtype)
        diagonal[1:] *= self._by_line(1 / (1 - r**2))
        below, r = np.zeros_like(diagonal), self._by_line(r)
        below[:-1] = diagonal[1:] * -r
        diagonal[:-1] -= below[:-1] * r
        return diagonal, below

    def _innovation_forms(self, deviations: Array) -> tuple[Array, Array]:
        """Each class of intervals has three, S, which make its Gram matrix S₀ − 2rS₁ + r²S₂."""
        deviations = deviations.astype(np.float64)
        grams = [self.weights[0] * np.outer(deviations[0], deviations[0])]
        multipliers = [np.ones(len(self.rho))]
        for own, r in zip(self.spacing.selections, self._by_class(self.rho), strict=True):
            now, before, weights = deviations[1:][own], deviations[:-1][own], self.weights[1:][own]
            cross = (now.T * weights) @ before
            grams += [(now.T * weights) @ now, (cross + cross.T) / 2, (before.T * weights) @ before]
            multipliers += [each / (1 - r**2) for each in (1, -2 * r, r**2)]
        return np.array(grams), np.array(multipliers).T

    def resize(self, added: Array, kept: int) -> None:
        super().resize(added, kept)
        self.rho = np.append(self.rho[:kept], 0 * added)

    def _centre_sums(self, factors: Array) -> tuple[Any, Array]:
        count, total = self.weights[0], self.weights[0] * factors[0]
        for own, r in zip(self.spacing.selections, self._by_class(self.rho), strict=True):
            weights = self.weights[1:][own]
            count = count + weights.sum() * (1 - r) / (1 + r)
            steps = weights @ factors[1:][own] - r * (weights @ factors[:-1][own])
            total = total + steps / (1 + r)
        return count, total

    def _squared_innovations(
        self,
        deviations: Array,
        shape: Array,
        rates: Array,
        learned: Array,
        rng: np.random.Generator,
    ) -> Array:
        """Draws ρ first, with the learned precisions, Gamma(shape, rates + …), integrated out."""
        energy, logs = rates + self.weights[0] * deviations[0] ** 2 / 2, np.zeros((len(RHOS), 1))
        for own, r in zip(self.spacing.selections, self._by_class(RHOS)[..., None], strict=True):
            weights, before = self.weights[1:][own].astype(np.float64), deviations[:-1][own]
            # In terms of differences, which lose no digits as r nears 1.
            change, gap = deviations[1:][own] - before, 1 - r
            steps = weights @ change**2 + gap * (
                2 * weights @ (change * before) + gap * (weights @ before**2)
            )
            energy = energy + steps / (1 - r**2) / 2
            logs += len(weights) / 2 * np.log(1 - r**2)
        energy = np.where(learned, shape * np.log(energy), self.precision * energy)
        self.rho = RHOS[pick(-energy - logs, rng)]
        r, now = self._by_class(self.rho), deviations[1:]
        now -= self._by_line(r) * deviations[:-1]
        now /= self._by_line(np.sqrt(1 - r**2))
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
