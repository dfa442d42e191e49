"""Independent draws of the short side from the normal law at its mode, and the rows' law."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from rankfill.arrays import Array
from rankfill.data.units import spread_sample
from rankfill.factor.marginal.curvature import Covariance
from rankfill.factor.marginal.mode import Mode
from rankfill.factor.new_rows import FactorAnalysis, RowLaw
from rankfill.factor.rows import RowStates
from rankfill.mcmc.sampler import Phase, Plan, Statistics

_DEGREES = np.geomspace(1, 2000, 23)[:, None]
_SAMPLE_ROWS = 3000


@dataclass(frozen=True, eq=False)
class LaplaceSampler:
    """The chain driver runs it like any sampler, and so stores, traces and checks its draws."""

    mode: Mode
    watched: tuple[Array, Array]
    """Rows and columns, at which the signal is watched with the row's factors at their mean."""

    @property
    def plan(self) -> Plan:
        return Plan(0, 160, 1000)

    def start(self, rng: np.random.Generator) -> FactorAnalysis:
        at = self.mode.at
        return FactorAnalysis(at.mean[:, 0], at.loadings, self.mode.likelihood.noise_at(at.noise))

    def step(
        self, state: FactorAnalysis, rng: np.random.Generator, phase: Phase
    ) -> tuple[FactorAnalysis, Statistics]:
        at, covariance = self.mode.at, self._covariance
        normals = rng.standard_normal((len(at.mean), 2 + at.loadings.shape[1]))
        state = FactorAnalysis(
            (at.mean + covariance.mean.coloured(normals[:, :1]))[:, 0],
            at.loadings + covariance.loadings.coloured(normals[:, 2:]),
            self.mode.likelihood.noise_at(at.noise + self._noise_spreads * normals[:, 1]),
        )
        return state, {"noise": float(np.sqrt(state.noise @ self._noise_weights))}

    def watch(self, state: FactorAnalysis) -> Array:
        cols = self.watched[1]
        products = np.einsum("ck,ck->c", state.loadings[cols], self._watched_factors)
        return np.asarray(state.mean[cols] + products)

    def keep(self, state: FactorAnalysis) -> dict[str, Array]:
        return vars(state)

    @cached_property
    def _covariance(self) -> Covariance:
        return self.mode.covariance

    @cached_property
    def _noise_spreads(self) -> Array:
        """A dichotomy's noise is redundant, and the draws of its loadings hold all its doubt."""
        identified = self.mode.likelihood.encoding.latent_columns[0] != 1
        return np.asarray(np.sqrt(self._covariance.noise).clip(max=0.5) * identified)

    @cached_property
    def _noise_weights(self) -> Array:
        """They give the mean noise variance of a cell, in the data's units."""
        slopes = np.nan_to_num(self.mode.likelihood.encoding.latent_columns[2])
        return np.asarray(slopes**2 / max(1, np.count_nonzero(slopes)))

    @cached_property
    def _watched_factors(self) -> Array:
        likelihood = self.mode.likelihood
        return RowStates.of(
            likelihood.unweighted, likelihood.model_at(self.mode.at), self.watched[0]
        ).means


def row_law(mode: Mode, draws: dict[str, Array], seed: int) -> RowLaw:
    """From (chains, draws, ...) arrays of what the sampler keeps."""
    assert mode.sums is not None
    at, likelihood, prior = mode.at, mode.likelihood, mode.prior
    model, height = likelihood.model_at(at), len(likelihood.cells.groups)
    # Given the other columns' parameters, since what all share cancels within a row.
    own, sizes = np.diag(mode.information)[:, None].clip(0), np.diag(mode.sums.factor_products)
    doubt = 1 / (own[:, 0] + 1) + (sizes / (own * sizes + prior.factor_spreads**-2)).sum(axis=1)
    variances = prior.group_spreads[prior.labelling] ** 2
    variances /= 1 + variances * (own * mode.group_shares).T
    found = RowStates.of(likelihood.unweighted, model, spread_sample(height, _SAMPLE_ROWS))
    return RowLaw(
        pooled=FactorAnalysis(model.mean, at.loadings, model.noise),
        doubt=doubt,
        draws=FactorAnalysis(**{k: x.reshape(-1, *x.shape[2:]) for k, x in draws.items()}),
        draw_shape=draws["mean"].shape[:2],
        degrees=_degrees(*found.distances.T),
        tails=model.tails,
        effects=np.stack([at.effects.T, variances]),
        seed=seed % 2**62,
        binned_degrees=_binned_degrees(found.innovations),
    )


def _degrees(distances: Array, counts: Array) -> float:
    """The likeliest degrees of freedom, less 2, of a multivariate t at these squared distances."""
    halves = (_DEGREES + 2 + counts) / 2
    logs = gammaln(halves) - gammaln(_DEGREES / 2 + 1) - counts / 2 * np.log(_DEGREES)
    return float(_DEGREES[(logs - halves * np.log1p(distances / _DEGREES)).sum(axis=1).argmax(), 0])


def _binned_degrees(innovations: Array) -> float:
    """Bühlmann's credibility constant φ / τ², where e has mean (w − 1)·κ and variance φ·κ.

    Products of two cells of one row estimate τ², the variance of the weights w, whatever the law
    of e is. That law is far from χ² where a level is rare.
    """
    excess, expected, excess_squares, expected_squares = innovations.T
    products = excess**2 - excess_squares
    if products.sum() <= 2 * np.linalg.norm(products):  # Within two standard errors of none.
        return np.inf
    variance = products.sum() / (expected**2 - expected_squares).sum()
    dispersion = (excess_squares - variance * expected_squares).sum() / expected.sum()
    return float(max(dispersion / variance, _DEGREES.min()))
