"""Untreated outcomes, averaged over the weight and the rank of common factors.

Each candidate is tried on the donors: one at a time is taken for treated, and predicted from the
others. Those placebos weigh the candidates, and set the width of each one's errors.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from rankfill.arrays import Array
from rankfill.panels.covariance import kernels
from rankfill.panels.panel import Cohort, Panel
from rankfill.panels.paths import Donors, Errors, Paths

_STRENGTHS = (100.0, 10.0, 3.0, 1.0, 0.1)
"""Of the prior, in units for each period: from kernels alone to nearly free factors."""
_LOW_RANK_STRENGTHS = _STRENGTHS[2:]
"""Under the others, K has already been fitted to stand in for the factors."""
_MOST_PLACEBO_UNITS = 200
_MOST_PLACEBO_COHORTS = 4
_PRIOR_PLACEBOS = 2
_TEMPERING = 0.5
"""The placebos share their donors, so they are less evidence than their number says."""


@dataclass(frozen=True, eq=False)
class Candidate:
    outcomes: Array
    """(units, periods) predictions for the units that are ever treated; NaN for the others."""
    surprises: Array
    """(covariates, units, periods) each covariate less its own prediction."""
    slope_covariance: Array
    errors: list[Errors]
    placebos: Array
    """(2, cohorts tried, units) mean errors and their variances; NaN where there is none."""
    evidence: float
    unit_scales: Array
    """(units,) how large each one's errors are in its untreated periods."""

    @property
    def inflation(self) -> float:
        """What the placebos say that variances must be multiplied by."""
        squares = self.placebos[0] ** 2 / self.placebos[1]
        count = (~np.isnan(squares)).any(axis=0).sum()
        mean = np.nanmean(squares) if count else 1.0
        return float((count * mean + _PRIOR_PLACEBOS) / (count + _PRIOR_PLACEBOS))

    @property
    def score(self) -> float:
        """The log density of the placebos, once for each unit, and the evidence of one period."""
        errors, variances = self.placebos[0], self.placebos[1] * self.inflation
        deviance = np.nansum(errors**2 / variances + np.log(variances)) / max(len(errors), 1)
        return float(self.evidence / self.outcomes.shape[1] - deviance / 2)

    def variance(self, contrast: Array) -> float:
        """Of the error in Σ contrast·outcomes, for a (units, periods) contrast."""
        own, shared = 0.0, np.zeros((1 + contrast.shape[1], contrast.shape[1]))
        for each in self.errors:
            loadings = contrast[each.units] @ each.root
            own += np.sum(loadings**2 / each.weights[:, None])
            shared += each.leverages.T @ loadings
        slopes = np.tensordot(self.surprises, contrast, 2)
        total = own + np.sum(shared**2) + slopes @ self.slope_covariance @ slopes
        return float(self.inflation * total)

    def draw(self, rng: np.random.Generator) -> Array:
        """(units, periods) outcomes, of a panel without covariates."""
        out, periods = self.outcomes.copy(), self.outcomes.shape[1]
        shared = rng.standard_normal((1 + periods, periods))
        for each in self.errors:
            own = rng.standard_normal((len(each.units), periods)) / np.sqrt(each.weights)[:, None]
            out[each.units] += self.inflation**0.5 * (own + each.leverages @ shared) @ each.root.T
        return out


@dataclass(frozen=True, eq=False)
class Counterfactuals:
    """The mixture of the candidates. Its methods answer in the outcome's units."""

    candidates: list[Candidate]
    weights: Array
    centre: float
    scale: float
    cohort_sizes: Array
    """(cohorts tried,) their numbers of treated cells."""

    @classmethod
    def of(cls, panel: Panel) -> Counterfactuals:
        seen, covariates = panel.outcomes[panel.seen], panel.covariates
        centre, scale = float(seen.mean()), float(seen.std()) or 1.0
        spreads = covariates[:, panel.seen].std(axis=1)[:, None, None]
        covariates = covariates / np.where(spreads > 0, spreads, np.inf)
        panel = replace(panel, outcomes=(panel.outcomes - centre) / scale, covariates=covariates)
        sizes = np.array([len(each.units) * each.treated.sum() for each in panel.cohorts])
        tried = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_PLACEBO_COHORTS])
        basis, paths, candidates = kernels(panel.times), None, []
        cohorts = [panel.cohorts[at] for at in tried]
        for strength in _STRENGTHS:
            paths = Paths(panel, basis, strength * len(panel.times), paths)
            candidates.append(_candidate(paths, cohorts, lambda donors: donors))
            if strength in _LOW_RANK_STRENGTHS:
                candidates.append(_candidate(paths, cohorts, paths.low_rank))
        weights = softmax([_TEMPERING * each.score for each in candidates])
        return cls(candidates, weights, centre, scale, sizes[tried])

    @property
    def outcomes(self) -> Array:
        """(units, periods) expected untreated outcomes; NaN for a unit that is never treated."""
        each = [own.outcomes for own in self.candidates]
        return np.asarray(self.centre + self.scale * np.tensordot(self.weights, each, 1))

    @property
    def unit_scales(self) -> Array:
        return np.asarray(self.weights @ [own.unit_scales for own in self.candidates])

    @property
    def degrees(self) -> int:
        """Of freedom of an error over its standard error."""
        return _PRIOR_PLACEBOS + int((~np.isnan(self.candidates[0].placebos[0])).any(axis=0).sum())

    def standard_error(self, contrast: Array) -> float:
        """Of Σ contrast·outcomes, with the candidates' disagreement."""
        used = contrast != 0
        means = np.array([contrast[used] @ own.outcomes[used] for own in self.candidates])
        variances = np.array([own.variance(contrast) for own in self.candidates])
        return float(self.scale * np.sqrt(self._mixed(means, variances)[1]))

    def placebos(self) -> tuple[Array, Array]:
        """(units,) each donor's placebo effect and its standard error, over the cohorts tried."""
        errors = np.array([own.placebos[0] for own in self.candidates])
        variances = np.array([own.placebos[1] * own.inflation for own in self.candidates])
        means, variances = self._mixed(errors, variances)
        shares = self.cohort_sizes[:, None] * ~np.isnan(means)
        shares = self.scale * shares / np.where(shares.any(axis=0), shares.sum(axis=0), np.nan)
        effects, spreads = (np.nan_to_num(each) * shares for each in (means, np.sqrt(variances)))
        return effects.sum(axis=0), spreads.sum(axis=0)

    def draws(self, cells: Array, count: int, rng: np.random.Generator) -> Array:
        """(count, cells) joint draws at the (units, periods) mask `cells`."""
        picks = rng.choice(len(self.weights), count, p=self.weights)
        draws = np.array([self.candidates[pick].draw(rng)[cells] for pick in picks])
        return np.asarray(self.centre + self.scale * draws)

    def _mixed(self, means: Array, variances: Array) -> tuple[Array, Array]:
        mean = np.tensordot(self.weights, means, 1)
        return mean, np.tensordot(self.weights, variances + (means - mean) ** 2, 1)


def _candidate(paths: Paths, tried: list[Cohort], shrunk: Callable[[Donors], Donors]) -> Candidate:
    panel, errors = paths.panel, []
    predictions = np.full(paths.stack.shape, np.nan)
    placebos = np.full((2, len(tried), len(panel.seen)), np.nan)
    for cohort in panel.cohorts:
        donors, weights = paths.donors(cohort.donors), paths.weights[cohort.donors]
        observed = weights @ panel.seen[cohort.donors][:, cohort.treated]
        share = float(1 / np.mean(donors.weight / observed[observed > 0]))
        guide = shrunk(donors)
        for units in paths.alike(cohort):
            predictions[:, units], own = paths.forecast(guide, units, panel.seen[units[0]], share)
            errors.append(own)
        if cohort in tried and len(cohort.donors) > 1:
            for unit in cohort.donors[:: -(-len(cohort.donors) // _MOST_PLACEBO_UNITS)]:
                found = _placebo(paths, shrunk(paths.without(donors, unit)), unit, cohort, share)
                placebos[:, tried.index(cohort), unit] = found
    likeness = _shared_variance(paths, predictions, errors) ** 0.5
    for own in errors:
        own.leverages[:, 0] = own.leverages[:, 0].clip(likeness)
    surprises = np.nan_to_num(panel.covariates - predictions[1:])
    outcomes = predictions[0] + np.tensordot(paths.slopes, surprises, 1)
    rest = paths.slope_covariance, errors, placebos, paths.evidence, paths.weights**-0.5
    return Candidate(outcomes, surprises, *rest)


def _shared_variance(paths: Paths, predictions: Array, errors: list[Errors]) -> float:
    """ρ, where treated units, being selected, share a departure N(0, ρΣ) from the donors.

    It is the weighted mean product of two units' standardised errors in the same untreated period.
    """
    scores, weights = np.zeros((2, *paths.panel.seen.shape))
    for own in errors:
        misses = paths.net(paths.stack[:, own.units] - predictions[:, own.units])
        weights[own.units] = own.weights[:, None] * paths.panel.seen[own.units]
        scores[own.units] = weights[own.units] * misses / np.diag(own.root)
    products, pairs = (np.sum(each * (each.sum(axis=0) - each)) for each in (scores, weights))
    return float(max(products, 0) / pairs) if pairs else 0.0


def _placebo(paths: Paths, others: Donors, unit: int, cohort: Cohort, share: float) -> Array:
    """A donor's mean error in the cohort's treated periods, and its variance."""
    seen = paths.panel.seen[unit]
    if not (seen & ~cohort.treated).any():
        return np.full(2, np.nan)
    contrast = (seen & cohort.treated) / np.sum(seen & cohort.treated)
    predictions, law = paths.forecast(others, np.array([unit]), seen & ~cohort.treated, share)
    error = paths.net(paths.stack[:, unit] - predictions[:, 0]) @ contrast
    variance = np.sum((contrast @ law.root) ** 2) * (1 / law.weights[0] + np.sum(law.leverages**2))
    return np.array([error, variance])
