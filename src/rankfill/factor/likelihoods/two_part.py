"""Semicontinuous columns: the two-part model of Olsen and Schafer (2001)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from rankfill.arrays import Array
from rankfill.factor.latent import Marginal, draw_latent
from rankfill.factor.likelihoods.base import Encoded, Likelihood, Query, weighted_moments
from rankfill.factor.likelihoods.nominal import dichotomy_columns, dichotomy_starts
from rankfill.factor.likelihoods.numeric import Numeric


@dataclass(frozen=True, eq=False)
class TwoPart(Likelihood):
    """y is the atom if a further latent column lies under its cut, and else follows `amount`.

    The amount is unobserved wherever the value is the atom.
    """

    amount: Numeric
    """It has no piled limits: the atom is the column's one point mass."""
    atoms: Array
    """(types,), as are `cuts`."""
    cuts: Array

    @cached_property
    def edges(self) -> Array:
        return np.pad(self.cuts[:, None], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))

    def latent_columns(self, types: Array, slots: Array) -> Array:
        amounts = self.amount.latent_columns(types, slots)
        return np.where(slots, dichotomy_columns(self.cuts[types]), amounts)

    def encode(self, values: Array, types: Array) -> Encoded:
        present = values != self.atoms[types]
        starts = dichotomy_starts(self.cuts[types], present)
        switch = (np.arange(len(values)), np.ones(len(values), int), starts, 3 * types + present)
        at = np.flatnonzero(present & (self.amount.transform.span[types] != 0))
        amount = self.amount.encode(values[at], types[at])._replace(cells=at)
        return Encoded(*(np.concatenate(each) for each in zip(switch, amount, strict=True)))

    def _presence(self, query: Query, picks: Array | None) -> Array:
        """(picks, cells) the probability of an amount, given each draw's signal."""
        noise = query.latents.noise(query.rows, query.extras)[0]
        signal = query.latents.signal(query.rows, query.extras, picks)
        return np.asarray(ndtr((signal - self.cuts[query.types]) / np.sqrt(noise)))

    def _parts(self, query: Query) -> tuple[Array, Marginal]:
        """The probability of an amount, and its latent law given that there is one."""
        presence, law = self._presence(query, None) + 1e-300, query.marginal
        signal = query.latents.signal(query.rows, query.cols)
        plain = weighted_moments(signal, np.full(len(signal), 1 / len(signal)))
        tilted = weighted_moments(signal, presence / presence.sum(axis=0))
        variance = law.variance * (tilted[1] + 1e-300) / (plain[1] + 1e-300)
        return presence.mean(0), replace(
            law, mean=law.mean + tilted[0] - plain[0], variance=variance
        )

    def moments(self, query: Query) -> Array:
        (share, law), atoms = self._parts(query), self.atoms[query.types]
        mean, variance = self.amount.moments_under(law, query, np.arange(len(share)))
        gap = mean - atoms
        return np.stack([atoms + share * gap, share * (variance + (1 - share) * gap**2)])

    def quantile(self, query: Query, shares: Array) -> Array:
        """The amount's own quantile, unless the atom lies between where it would fall."""
        share, law = self._parts(query)
        inner = np.stack([shares[:, None] - (1 - share), shares[:, None] + 0 * share]) / share
        over, under = (self.amount.link(law.quantile(each), query) for each in inner)
        over, under = np.where(inner[0] > 0, over, -np.inf), np.where(inner[1] < 1, under, np.inf)
        return np.asarray(np.clip(self.atoms[query.types], over, under))

    def sample(self, query: Query, picks: Array) -> Array:
        z = draw_latent(query.latents, query.rows, query.extras, picks)
        amounts = self.amount.sample(query, picks)
        return np.where(z > self.cuts[query.types], amounts, self.atoms[query.types])

    def signal(self, query: Query, picks: Array | None) -> Array:
        atoms = self.atoms[query.types]
        amounts = self.amount.signal(query, picks)
        return np.asarray(atoms + self._presence(query, picks) * (amounts - atoms))

    def with_evidence(self, query: Query, weight: float) -> TwoPart:
        return replace(self, amount=self.amount.with_evidence(query, weight))
