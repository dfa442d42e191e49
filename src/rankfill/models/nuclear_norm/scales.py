"""The penalty λ and the noise γ given the matrix (sections 4.3 and H.1 of the paper).

The matrix enters through its nuclear norm and its misfit alone. All arrays are (stack,).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammainc, gammaincinv, ndtr, ndtri

from rankfill.arrays import Array
from rankfill.mcmc.target import metropolis
from rankfill.models.priors import GammaPrior, Penalty, log_prior

_EDGE = 1e-15


@dataclass(frozen=True, eq=False)
class Scales:
    """The joint law of λ, γ and a matrix of `size` cells, of which `counts` are observed.

    γ and the matrix are measured in `unit`s, so that no scale of data overflows. The priors are
    stated in the data's own units.
    """

    penalty: Penalty
    conditional: bool
    noise_prior: GammaPrior | None
    size: int
    counts: Array
    unit: Array

    @property
    def learns_penalty(self) -> bool:
        return not isinstance(self.penalty, float)

    def rate(self, penalty: Array, noise: Array) -> Array:
        """The rate of the nuclear norm distribution."""
        rate: Array = penalty / noise if self.conditional else penalty * self.unit
        return rate

    def log_density(self, penalty: Array, noise: Array, norm: Array, misfit: Array) -> Array:
        """The log posterior of (X, log λ, log γ), up to a constant."""
        rate = self.rate(penalty, noise)
        density = self.size * np.log(rate) - rate * norm
        density -= self.counts * np.log(noise) + 0.5 * misfit / noise**2
        if not isinstance(self.penalty, float):
            density += log_prior(self.penalty, penalty) + np.log(penalty)
        if self.noise_prior is not None:
            density -= 2 * self.noise_prior.shape * np.log(noise)
            density -= self.noise_prior.rate / (noise * self.unit) / (noise * self.unit)
        return np.asarray(density)

    def first_penalty(self, noise: Array, norm: Array) -> Array:
        if isinstance(self.penalty, float):
            return np.full(len(noise), self.penalty)
        shape, rate = self._gamma(noise, norm)
        return np.asarray(shape / rate)

    def draw_penalty(
        self, penalty: Array, noise: Array, norm: Array, rng: np.random.Generator
    ) -> Array:
        """λ given the rest, overrelaxed (Adler 1981) to cut its random walk against the norm.

        The proposal is reversible for the conjugate Gamma law. Other priors enter by Metropolis.
        """
        if isinstance(self.penalty, float):
            return penalty
        shape, rate = self._gamma(noise, norm)
        score = ndtri(np.minimum(np.maximum(gammainc(shape, rate * penalty), _EDGE), 1 - _EDGE))
        score = (
            rng.normal(0, (1 - self._reflection**2) ** 0.5, len(score)) - self._reflection * score
        )
        proposal: Array = gammaincinv(shape, np.minimum(ndtr(score), 1 - _EDGE)) / rate
        if isinstance(self.penalty, GammaPrior):
            return proposal
        log_ratio = log_prior(self.penalty, proposal) - log_prior(self.penalty, penalty)
        accepted, _ = metropolis(log_ratio + np.log(proposal / penalty), rng)
        return np.where(accepted, proposal, penalty)

    def draw_noise(
        self,
        penalty: Array,
        noise: Array,
        norm: Array,
        misfit: Array,
        step: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array, Array]:
        """λ, γ and the acceptance probability after a random-walk step on log γ.

        A learned λ is redrawn with it. Under a Gamma prior the ratio is then that of the paper's
        equation 107, in which λ is integrated out.
        """
        new_noise, new_penalty = noise * np.exp(step * rng.standard_normal(len(step))), penalty
        log_ratio = -self.log_density(penalty, noise, norm, misfit)
        if self.learns_penalty:
            shape, rate = self._gamma(noise, norm)
            drawn = rng.standard_gamma(shape, len(step))
            new_penalty = drawn / self._gamma(new_noise, norm)[1]
            log_ratio += shape * np.log(rate * penalty / drawn) - (rate * penalty - drawn)
        log_ratio += self.log_density(new_penalty, new_noise, norm, misfit)
        accepted, probability = metropolis(log_ratio, rng)
        penalty = np.where(accepted, new_penalty, penalty)
        return penalty, np.where(accepted, new_noise, noise), probability

    @cached_property
    def _reflection(self) -> float:
        """About what makes successive λ uncorrelated: holes tie λ more closely to the norm."""
        return min(0.9, 1.5 - 1.2 * float(self.counts.mean()) / self.size)

    def _gamma(self, noise: Array, norm: Array) -> tuple[float, Array]:
        """Shape and rate of λ's conditional under its Gamma prior, or else under 1/λ."""
        rate = self.rate(norm, noise)
        if isinstance(self.penalty, GammaPrior):
            return self.size + self.penalty.shape, rate + self.penalty.rate
        return self.size, rate
