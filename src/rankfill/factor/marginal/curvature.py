"""The prior of the short side, and an approximation to the curvature of its log posterior.

Fisher's information about coefficients B, in z = B·x + ..., is taken to be A ⊗ E[xxᵀ], with A that
about the means. This is the Kronecker factoring of Martens and Grosse (2015).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.marginal.likelihood import Parameters, Sums

_MEAN_SPREAD = 3.0
_NOISE_SPREAD = 2.0


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normals."""

    centre: Parameters
    """The means of the noise and the cuts; those of the rest are 0."""
    factor_spreads: Array
    """(factors,) standard deviations of the loadings."""
    group_spreads: Array
    """(labellings, columns) and of the effects."""
    labelling: Array
    """(groups,) which each belongs to."""
    fitted: Array
    """(columns,) the effective number of coefficients. As in REML, they take none of the noise."""

    def gradient(self, at: Parameters) -> Parameters:
        variances = self.group_spreads[self.labelling].T ** 2
        return Parameters(
            -at.mean / _MEAN_SPREAD**2,
            -at.loadings / self.factor_spreads**2,
            -at.effects / np.where(variances > 0, variances, np.inf),
            (self.centre.noise - at.noise) / _NOISE_SPREAD**2 + self.fitted / 2,
            self.centre.cuts - at.cuts,
        )


@dataclass(frozen=True, eq=False)
class Kronecker:
    """The covariance of a matrix left·(N ∘ spreads)·rightᵀ, for independent standard normals N."""

    left: Array
    spreads: Array
    right: Array | None
    """None for the identity."""
    halved: Array | None = None
    """Orthonormal columns along which N has half the variance."""

    @classmethod
    def of(cls, information: Array, by_column: Array, products: Array, by_term: Array) -> Kronecker:
        """For prior standard deviations by_column ⊗ by_term. `products` may be only a diagonal."""
        strengths, left = np.linalg.eigh(information * np.outer(by_column, by_column))
        sizes, right = products, None
        if products.ndim == 2:
            sizes, right = np.linalg.eigh(products * np.outer(by_term, by_term))
            right = by_term[:, None] * right
        precisions = 1 + np.outer(strengths.clip(0), sizes.clip(0))
        return cls(by_column[:, None] * left, precisions**-0.5, right)

    def times(self, gradient: Array) -> Array:
        inner = self.left.T @ (gradient if self.right is None else gradient @ self.right)
        return self.coloured(self._shrunk(inner * self.spreads))

    def coloured(self, normals: Array) -> Array:
        out = self.left @ (self._shrunk(normals) * self.spreads)
        return np.asarray(out if self.right is None else out @ self.right.T)

    def halved_along(self, loadings: Array) -> Kronecker:
        """Along the loadings' own span the likelihood has twice the curvature, since a change
        there moves the covariance through both of its factors."""
        whitened = np.linalg.solve(self.left, loadings) / self.spreads[:, -1:]
        return replace(self, halved=np.linalg.qr(whitened)[0])

    def _shrunk(self, inner: Array) -> Array:
        if self.halved is None:
            return inner
        return np.asarray(inner - (1 - 0.5**0.5) * self.halved @ (self.halved.T @ inner))


@dataclass(frozen=True, eq=False)
class Covariance:
    """The inverse of the curvature, block by block."""

    mean: Kronecker
    loadings: Kronecker
    effects: tuple[Kronecker, ...]
    noise: Array
    cuts: Array

    @classmethod
    def of(cls, sums: Sums, loadings: Array, prior: Prior, group_shares: Array) -> Covariance:
        """`group_shares` are the (groups,) shares of the rows; 0 for a new group."""
        information = sums.products[0]
        ones, one = np.ones(len(information)), np.ones(1)
        effects = tuple(
            Kronecker.of(information, spreads, group_shares[prior.labelling == at], one)
            for at, spreads in enumerate(prior.group_spreads)
        )
        return cls(
            Kronecker.of(information, _MEAN_SPREAD * ones, one, one),
            Kronecker.of(
                information, ones, sums.factor_products, prior.factor_spreads
            ).halved_along(loadings),
            effects,
            1 / (sums.noise_information + _NOISE_SPREAD**-2),
            np.linalg.inv(sums.cut_information + np.eye(sums.cut_information.shape[1])),
        )

    def times(self, gradient: Parameters) -> Parameters:
        ends = np.cumsum([each.spreads.shape[1] for each in self.effects], dtype=int)
        *parts, none = np.split(gradient.effects, ends, axis=1)
        return Parameters(
            self.mean.times(gradient.mean),
            self.loadings.times(gradient.loadings),
            np.hstack([none, *map(Kronecker.times, self.effects, parts)]),
            self.noise * gradient.noise,
            np.einsum("tcg,tg->tc", self.cuts, gradient.cuts),
        )
