"""What every likelihood offers: working targets for the sweep, and the law of its cells."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from rankfill.arrays import Array
from rankfill.factor.latent import Latents, Marginal, draw_latent, normal_density

PROBIT_VARIANCE = 0.5
"""The noise of a dichotomy, whose data fix no scale. It suits factors of the usual size."""


@dataclass(frozen=True, eq=False)
class Query:
    """Cells that share a likelihood. All arrays are (cells,)."""

    latents: Latents
    rows: Array
    cols: Array
    """The data's columns, each of which has the latent column of the same position."""
    extras: Array
    """The first of the further latent columns that the cell's column has."""
    types: Array

    @cached_property
    def marginal(self) -> Marginal:
        return self.latents.marginal(self.rows, self.cols)

    def take(self, cells: Array) -> Query:
        own = (each[cells] for each in (self.rows, self.cols, self.extras, self.types))
        return Query(self.latents, *own)

    def marginal_of(self, cells: Array) -> Marginal:
        """Of some of the cells, without paying for the others."""
        known = "marginal" in vars(self)
        return self.marginal.take(cells) if known else self.take(cells).marginal


class Encoded(NamedTuple):
    """The latent cells of some observed ones."""

    cells: Array
    """Which observed cell each comes from."""
    slots: Array
    """0 for the column's own latent column, and k for the k-th further one."""
    targets: Array
    """z, or a start for it."""
    bins: Array
    """z lies between this entry of the flattened `edges` and the next; −1 if it is known."""


class Likelihood(ABC):
    """Parameters are arrays by column type, in which the entries of other likelihoods are idle."""

    @property
    @abstractmethod
    def edges(self) -> Array:
        """Thresholds on the latent scale, in rows that run from −∞ to ∞."""

    @abstractmethod
    def latent_columns(self, types: Array, slots: Array) -> Array:
        """(4, len(types)) facts about latent columns, each given by its type and its slot.

        The number of cuts, or 0 if z is measured; the share of z's information that a cell has;
        dy/dz in the middle of the scale; and the step to which z is rounded.
        """

    @abstractmethod
    def encode(self, values: Array, types: Array) -> Encoded: ...

    @abstractmethod
    def moments(self, query: Query) -> Array:
        """(2, cells) the mean and the variance of the values."""

    @abstractmethod
    def quantile(self, query: Query, shares: Array) -> Array:
        """(len(shares), cells)."""

    @abstractmethod
    def sample(self, query: Query, picks: Array) -> Array:
        """(picks, cells) joint draws of the values."""

    @abstractmethod
    def signal(self, query: Query, picks: Array | None) -> Array:
        """(picks, cells) joint draws of the expected value given the latent signal."""

    def signal_quantile(self, query: Query, shares: Array) -> Array:
        return np.asarray(np.quantile(self.signal(query, None), shares, axis=0))

    def signal_std(self, query: Query) -> Array:
        return np.asarray(self.signal(query, None).std(axis=0))

    def probabilities(self, query: Query) -> Array:
        """(cells, most levels), where there are levels."""
        raise NotImplementedError

    def with_evidence(self, query: Query, weight: float) -> Self:
        """With its inferred bounds weighed against observed cells that count `weight` each."""
        return self


class Monotone(Likelihood):
    """value = link(z) with a link that never falls, so that quantiles pass straight through it."""

    @abstractmethod
    def link(self, z: Array, query: Query) -> Array:
        """(count, cells) values."""

    @abstractmethod
    def moments_under(self, law: Marginal, query: Query, cells: Array) -> Array:
        """(2, len(cells)) mean and variance of link(z) at `cells` of the query, if z ~ `law`."""

    def moments(self, query: Query) -> Array:
        return self.moments_under(query.marginal, query, np.arange(len(query.rows)))

    def quantile(self, query: Query, shares: Array) -> Array:
        return self.link(query.marginal.quantile(shares[:, None]), query)

    def sample(self, query: Query, picks: Array) -> Array:
        return self.link(draw_latent(query.latents, query.rows, query.cols, picks), query)

    def signal(self, query: Query, picks: Array | None) -> Array:
        return self.given(query.latents.signal(query.rows, query.cols, picks), query)

    def signal_quantile(self, query: Query, shares: Array) -> Array:
        law = query.marginal
        noiseless = Marginal(law.mean, law.variance, np.zeros((1, 1)), np.ones(1))
        return self.given(noiseless.quantile(shares[:, None]), query)

    def signal_std(self, query: Query) -> Array:
        law, (nodes, weights) = query.marginal, gauss_hermite(7)
        values = self.given(law.mean + nodes[:, None] * np.sqrt(law.variance), query)
        return np.asarray(np.sqrt(weighted_moments(values, weights)[1]))

    def given(self, signal: Array, query: Query) -> Array:
        """(count, cells) expected values at known signals."""
        law, cells = query.marginal, np.arange(len(query.rows))
        return np.array([self.moments_under(law.given(row), query, cells)[0] for row in signal])


@cache
def gauss_hermite(count: int) -> tuple[Array, Array]:
    """Nodes and weights for expectations under a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def probit_information(below: Array) -> Array:
    """Var E[z | bin] of a standard normal, from the (..., cuts) shares under the cuts."""
    drops = np.diff(normal_density(ndtri(below)), prepend=0, append=0)
    return np.asarray((drops**2 / np.diff(below, prepend=0, append=1).clip(1e-300)).sum(axis=-1))


def weighted_moments(values: Array, weights: Array) -> Array:
    """(2, cells) mean and variance of (count, cells) values; exact where these are equal."""
    weights = weights.reshape(len(weights), -1)
    mean = values[0] + (weights * (values - values[0])).sum(axis=0)
    return np.stack([mean, (weights * np.square(values - mean)).sum(axis=0)])
