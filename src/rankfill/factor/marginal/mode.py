"""The short side's posterior mode, found on ever more rows, with the rank and the prior."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.draws import FactorDraws
from rankfill.factor.marginal.ascent import ascend
from rankfill.factor.marginal.curvature import Covariance, Prior
from rankfill.factor.marginal.likelihood import Likelihood, Parameters, Sums
from rankfill.factor.new_rows import FactorAnalysis, group_effects
from rankfill.factor.selection.trial import Trial
from rankfill.factor.terms.groups import SPREADS
from rankfill.kernels.condition import RowCells
from rankfill.threads import Threads

_FIRST_ROWS = 3000
_GROWTH = 8
_MOST_ROUNDS = 3
_COSTLY_CELLS = 2**21
"""So many cells show ever more slight misfits, so factors are added to a stage only once."""
_MOST_STEPS, _ROUGH_STEPS = 20, 6
_MOST_FACTORS = 48
_TOLERANCE, _ROUGH_TOLERANCE = 0.05, 0.5
"""Squared standard errors that each parameter may be off by: at the end, and on the way."""
_CLEARANCE = 1.25
"""A new factor must pass the largest eigenvalue that chance gives by this ratio."""
_RIDGE = 5.0
"""Information added to each column's, so that a few rare cells do not pass for a factor."""
_THIN = 0.05
"""A column is thin beside one with twenty times its information."""
_FALSE_ALARMS = 0.05
_LEFT = 0.1
"""The share of a column's noise that stays so when it gets a unique factor."""


@dataclass(frozen=True, eq=False)
class Mode:
    likelihood: Likelihood
    at: Parameters
    prior: Prior
    applies: Array
    """(labellings, columns) where groups have effects."""
    group_shares: Array
    """(groups,) of the rows; 0 for a new group."""
    sums: Sums | None = None
    """From the start of the last ascent."""
    distance: float = np.inf
    """The mean squared number of standard errors by which a parameter may still be off."""

    @classmethod
    def from_trial(cls, trial: Trial, cells: RowCells) -> Mode:
        """A start at what a short run of the sampler found in some of the rows."""
        draws, state, data = trial.posterior.latents, trial.state, trial.data
        assert isinstance(draws, FactorDraws)
        picks, counts = np.arange(len(draws.left)), state.encoding.group_counts
        pooled, (effects, _) = FactorAnalysis.of(draws, picks), group_effects(draws, picks, counts)
        labelling = np.repeat(np.arange(len(counts)), np.array(counts, int) + 1)
        new, width = np.diff(labelling, append=len(counts)) > 0, data.shape[1]
        applies = np.array([each.columns for each in data.groups], bool).reshape(-1, width)
        learned = np.isnan(data.known_noise) & (not data.noise_given)
        # Parameter expansion: a dichotomy's noise is redundant, but moves it along a flat ridge.
        learned |= state.encoding.latent_columns[0] == 1
        least = np.where(learned, max(state.noise.min_variance, 1e-12), data.known_noise**2)
        classes = np.ones(1) if state.noise.tails is None else state.noise.tails.shares + 1e-6
        likelihood = Likelihood(cells, state.encoding, least, learned, 0 * effects, classes)
        noise = pooled.noise / np.where(data.measured, draws.tails[0] @ draws.tails[1], 1)
        at = Parameters(
            pooled.mean[:, None] + effects[new].sum(axis=0)[:, None],
            pooled.loadings[:, : max(1, state.rank + state.spec.row_offsets)],
            (effects - effects[new][labelling]).T,
            np.log(np.maximum(noise - least, noise / 10)),
            likelihood.first_cuts(),
        )
        shares = np.bincount(cells.groups.ravel(), minlength=len(new)) / len(cells.groups) * ~new
        prior = Prior(at, np.ones(0), 0.3 * applies, labelling, np.zeros(width))
        return cls(likelihood, at, prior, applies, shares)

    def found(self, rng: np.random.Generator, threads: Threads, *, grow: bool) -> Mode:
        """Each stage starts a few standard errors from its mode, so the last takes few passes."""
        height, mode = len(self.likelihood.cells.groups), self
        stages = int(max(0, np.log(height / _FIRST_ROWS) / np.log(_GROWTH)))
        order = rng.permutation(height)
        for stage in range(stages, -1, -1):
            rows = np.sort(order[: height // _GROWTH**stage]) if stage else np.arange(height)
            costly = len(self.likelihood.cells.cols) > _COSTLY_CELLS * _GROWTH**stage
            for left in range(1 if costly and stage < stages else _MOST_ROUNDS, -1, -1):
                first = mode.sums is None
                mode = mode._surveyed(rows, threads)
                added = mode._new_factors() if grow and left and not first else np.zeros((0, 0))
                if added.size:
                    at = mode.at._replace(loadings=np.hstack([mode.at.loadings, added]))
                    mode = replace(mode, at=at)._surveyed(rows, threads, reweigh=False)
                if first or added.size:
                    mode = mode._ascended(
                        rows, threads, _ROUGH_TOLERANCE * (1 + first), _ROUGH_STEPS
                    )
                else:
                    tolerance = _ROUGH_TOLERANCE if stage else _TOLERANCE
                    mode = mode._ascended(rows, threads, tolerance, _MOST_STEPS)
                    break
        return mode._with_unique_factors(threads) if grow else mode

    def _with_unique_factors(self, threads: Threads) -> Mode:
        """Let thin columns load on what other columns have alone, where they plainly depend on it.

        Most of such a column's noise becomes a factor, which leaves its law as it was. No ascent
        would go there, since only the thin column's few cells tilt the ridge that it follows.
        """
        assert self.sums is not None
        rows = np.arange(self.sums.rows)
        # The cells of each column, or for a rare level as many as would be as informative.
        sizes = np.diag(self.information) * self.likelihood.noise_at(self.at.noise)
        pairs = (sizes[:, None] < _THIN * sizes) & self.likelihood.learned
        pairs &= (owners := self.likelihood.encoding.owners)[:, None] != owners
        if not pairs.any():
            return self
        surveyed = self._surveyed(rows, threads, reweigh=False)
        assert surveyed.sums is not None
        at, prior, (information, *scores) = surveyed.at, surveyed.prior, surveyed.sums.products
        roots = np.sqrt(np.diag(information).clip(0) + _RIDGE)
        found, chance = np.abs(scores) * pairs * np.sqrt(len(rows)) / np.outer(roots, roots)
        edge = _CLEARANCE * max(np.sqrt(2 * np.log(pairs.sum() / _FALSE_ALARMS)), chance.max())
        best, room = found.max(axis=0), max(0, _MOST_FACTORS - at.loadings.shape[1])
        chosen = np.argsort(-best)[: min(room, int((best > edge).sum()))]
        if not len(chosen):
            return self
        added, shift = np.zeros((len(sizes), len(chosen))), np.zeros(len(sizes))
        added[chosen, np.arange(len(chosen))] = np.sqrt((1 - _LEFT) * np.exp(at.noise[chosen]))
        shift[chosen] = np.log(_LEFT)
        at = at._replace(loadings=np.hstack([at.loadings, added]), noise=at.noise + shift)
        prior = replace(prior, centre=prior.centre._replace(noise=prior.centre.noise + shift))
        mode = replace(surveyed, at=at, prior=prior)._surveyed(rows, threads, reweigh=False)
        return mode._ascended(rows, threads, _TOLERANCE, _MOST_STEPS)

    def moved_to(self, cells: RowCells, threads: Threads) -> Mode:
        """The mode for other cells of the same rows, roughly."""
        rows = np.arange(len(cells.groups))
        likelihood = replace(self.likelihood, cells=cells).reweighted(self.at, rows, threads)
        mode = replace(self, likelihood=likelihood)
        sums = mode.likelihood.sums(self.at, rows, threads, products=True)
        return replace(mode, sums=sums)._ascended(rows, threads, _TOLERANCE, 3)

    @property
    def information(self) -> Array:
        """(columns, columns) about the means."""
        assert self.sums is not None
        return np.asarray(self.sums.products[0])

    @property
    def covariance(self) -> Covariance:
        assert self.sums is not None
        return Covariance.of(self.sums, self.at.loadings, self.prior, self.group_shares)

    def _surveyed(self, rows: Array, threads: Threads, *, reweigh: bool = True) -> Mode:
        """With the factors on their principal axes, the curvature, and empirical Bayes priors."""
        left, values, _ = np.linalg.svd(self.at.loadings, full_matrices=False)
        at, prior = self.at._replace(loadings=left * values), self.prior
        likelihood, cells = self.likelihood, self.likelihood.cells
        if self.group_shares.sum() < len(self.applies) - 0.5 / len(cells.groups):
            variances = prior.group_spreads[prior.labelling] ** 2
            likelihood = replace(
                likelihood, new_groups=variances * (self.group_shares == 0)[:, None]
            )
        likelihood = likelihood.reweighted(at, rows, threads) if reweigh else likelihood
        sums = likelihood.sums(at, rows, threads, products=True)
        own = np.diag(sums.products[0])[:, None].clip(1e-12)
        # One step of EM for the variance of each factor's loadings.
        variances = np.mean(at.loadings**2, axis=0) + 1e-4 / sums.rows
        variances += np.mean(1 / (own * np.diag(sums.factor_products) + 1 / variances), axis=0)
        weights = own * self.group_shares
        pulls = (sums.gradient.effects + weights * at.effects) * (weights > 0)
        spreads = self.applies * _group_spreads(weights, pulls, prior.labelling)
        strengths = own * np.diag(sums.factor_products) * variances
        # They count by the noise's share of what the rest of a row leaves unexplained.
        fitted = (strengths / (1 + strengths)).sum(axis=1) + 1
        fitted *= np.minimum(
            sums.noise_information * 2 / (own[:, 0] * likelihood.noise_at(at.noise)), 1
        )
        prior = Prior(prior.centre, np.sqrt(variances), spreads, prior.labelling, fitted)
        return replace(self, likelihood=likelihood, at=at, prior=prior, sums=sums)

    def _ascended(self, rows: Array, threads: Threads, tolerance: float, most_steps: int) -> Mode:
        assert self.sums is not None
        like, covariance = self.at.like, self.covariance
        free = like(np.ones(self.at.flat().size))
        free.effects[:] = self.applies[self.prior.labelling].T * (self.group_shares > 0)
        free.noise[:] = self.likelihood.learned
        mask = free.flat()

        def posterior_gradient(at: Parameters, sums: Sums) -> Array:
            return np.asarray(mask * (sums.gradient.flat() + self.prior.gradient(at).flat()))

        def gradient_at(flat: Array) -> Array:
            sums = self.likelihood.sums(like(flat), rows, threads, products=False)
            return posterior_gradient(like(flat), sums)

        count = self.at.loadings.size + 2 * len(self.at.mean)
        flat, decrement = ascend(
            self.at.flat(),
            posterior_gradient(self.at, self.sums),
            gradient_at,
            lambda flat: mask * covariance.times(like(flat)).flat(),
            tolerance * count,
            most_steps,
        )
        return replace(self, at=like(flat), distance=decrement / count)

    def _new_factors(self) -> Array:
        """(columns, count) loadings along which the score for more covariance stands out.

        Whitened, that score is a Wigner matrix with entries of variance 1 / rows, or more
        where the rows have heavy tails.
        """
        assert self.sums is not None
        (information, *scores), (width, size) = self.sums.products, self.at.loadings.shape
        strengths, axes = np.linalg.eigh(information)
        strengths = strengths.clip(0) + _RIDGE
        basis = np.linalg.qr((axes * np.sqrt(strengths)).T @ self.at.loadings, "complete")[0]
        whiten = axes / np.sqrt(strengths) @ basis[:, size:]
        # The diagonal belongs to the noise, and a factor within one column only reshapes its link.
        owners = self.likelihood.encoding.owners
        (values, chance), (vectors, _) = np.linalg.eigh(
            whiten.T @ (scores * (owners[:, None] != owners)) @ whiten
        )
        ratio = (width - size) / self.sums.rows
        edge = max(2 * np.sqrt(ratio) + ratio, np.abs(chance).max(initial=0))
        room = max(0, min(width - 1, _MOST_FACTORS) - size)
        chosen = np.flatnonzero(values > _CLEARANCE * edge)[::-1][:room]
        added = whiten @ vectors[:, chosen] * np.sqrt(self.sums.rows * values[chosen])
        return np.asarray(added.clip(-1, 1))


def _group_spreads(weights: Array, pulls: Array, labelling: Array) -> Array:
    """(labellings, columns) posterior root mean squares of τ, from (columns, groups) sums."""
    variances = SPREADS[:, None, None] ** 2
    inflation = 1 + variances * weights
    logs = (variances * pulls**2 / inflation - np.log(inflation)) / 2
    logs = logs @ (labelling[:, None] == np.unique(labelling))
    chances = np.exp(logs - logs.max(axis=0))
    return np.asarray(np.sqrt((chances * variances).sum(axis=0) / chances.sum(axis=0) + 1e-8).T)
