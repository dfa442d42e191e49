"""The law of a row whose factors are integrated out, such as one that the fit has not seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.cold_start import Trend
from rankfill.factor.draws import FactorDraws

NORMAL_TAILS = np.ones((2, 1))
_POOLED_DRAWS = 64
_KEPT_DRAWS = 20
_FAINTEST = 0.05
"""A direction with less than this share of the noise's variance is counted as noise."""


@dataclass(frozen=True, eq=False)
class FactorAnalysis:
    """A latent row is mean + loadings·u + noise, with u standard normal."""

    mean: Array
    """(columns,)."""
    loadings: Array
    """(columns, factors)."""
    noise: Array
    """(columns,) variances."""

    @classmethod
    def of(cls, draws: FactorDraws, picks: Array) -> FactorAnalysis:
        """From the mean and covariance of the fitted rows, over the given draws."""
        means, roots = [], []
        for pick in picks:
            left, right = (each[pick].astype(np.float64) for each in (draws.left, draws.right))
            offsets, right[:, 0] = right[:, 0].copy(), 1
            if draws.regressors is not None:
                left[:, : draws.regressors.slopes.shape[2]] -= draws.regressors.fitted(pick)
            centre = left.mean(axis=0)
            means.append(offsets + right @ centre)
            roots.append(right @ _square_root(left - centre) / np.sqrt(max(len(left) - 1, 1)))
        mean, noise = np.mean(means, axis=0), draws.column_noise**2
        if len(picks) == 1:
            noise = noise * draws.column_variances[picks[0]] / draws.line_noise[1][:-1]
        stacked = np.column_stack([*roots, (means - mean).T]) / np.sqrt(len(picks))
        spreads = np.sqrt(noise)[:, None]
        loadings = spreads * _leading_columns(stacked / spreads, 2 * draws.left.shape[2] + 4)
        noise = noise + (np.square(stacked).sum(axis=1) - np.square(loadings).sum(axis=1)).clip(0)
        for term in draws.terms:
            if term.index is None:  # What varies from row to row is noise to a row on its own.
                mean = mean + term.values[picks].mean(axis=(0, 1))
                noise = noise + term.values[picks].var(axis=1).mean(axis=0)
        return cls(mean, loadings, noise)


@dataclass(frozen=True, eq=False)
class RowLaw:
    """Each row scales the covariance of its measured cells by an inverse Gamma weight of mean 1."""

    pooled: FactorAnalysis
    """It gives each cell's own law."""
    doubt: Array
    """(columns,) the variance that the parameters add to a signal, if `pooled` leaves it out."""
    draws: FactorAnalysis
    """With a leading axis. For joint draws, which share the parameters' doubt across rows."""
    draw_shape: tuple[int, int]
    degrees: float
    """Of the multivariate t that the weights make, less 2."""
    tails: Array
    """(2, classes) multipliers of a measured cell's noise variance, and their probabilities."""
    effects: Array
    """(2, groups, columns) means and variances: each labelling's groups, and then a new one."""
    seed: int
    trend: Trend | None = None
    """What a row's features and mask add to the mean."""
    binned_degrees: float = np.inf
    """The same as `degrees` for the cells known by a bin, which have a weight of their own."""

    @classmethod
    def of(cls, draws: FactorDraws, group_counts: tuple[int, ...]) -> RowLaw:
        count = len(draws.left)
        picks, few = (
            np.linspace(0, count - 1, min(count, most)).astype(int)
            for most in (_POOLED_DRAWS, _KEPT_DRAWS)
        )
        variances = draws.row_variances[picks].astype(np.float64)
        unevenness = variances.mean() * np.mean(1 / variances) - 1  # 2 / (ν − 2)
        single = [FactorAnalysis.of(draws, pick[None]) for pick in few]
        loadings = np.zeros((len(few), *max(each.loadings.shape for each in single)))
        for padded, each in zip(loadings, single, strict=True):
            padded[:, : each.loadings.shape[1]] = each.loadings
        means, noises = np.array([(each.mean, each.noise) for each in single]).transpose(1, 0, 2)
        return cls(
            pooled=FactorAnalysis.of(draws, picks),
            doubt=np.zeros(means.shape[1]),
            draws=FactorAnalysis(means, loadings, noises),
            draw_shape=(1, 5 * len(few)),
            degrees=2 / max(unevenness, 0.02),
            tails=NORMAL_TAILS,
            effects=group_effects(draws, picks, group_counts),
            seed=draws.seed,
            trend=Trend.of(draws.regressors, draws.right, picks) if draws.regressors else None,
        )


def group_effects(draws: FactorDraws, picks: Array, group_counts: tuple[int, ...]) -> Array:
    """As `RowLaw.effects`. A new group is like that of a row taken at random."""
    effects = [np.zeros((2, 0, draws.right.shape[1]))]
    for term, count in zip(draws.terms, group_counts, strict=False):
        values = term.values[picks]
        means, spreads = values.mean(axis=0), values.var(axis=0)
        anyone = means[term.index].mean(0), means[term.index].var(0) + spreads.mean(0)
        effects += [np.array([means[:count], spreads[:count]]), np.array(anyone)[:, None]]
    return np.concatenate(effects, axis=1)


def _square_root(block: Array) -> Array:
    """L with LLᵀ = blockᵀ·block."""
    return np.asarray(np.linalg.qr(block, mode="r")).T


def _leading_columns(root: Array, count: int) -> Array:
    """At most `count` columns L for which LLᵀ is nearest to root·rootᵀ, the faint left out."""
    if min(root.shape) > 4 * count:  # Subspace iteration, where a whole SVD would take seconds.
        basis = root[:, : 2 * count]
        for _ in range(3):
            basis = np.linalg.qr(root @ (root.T @ basis))[0]
        root = basis @ _square_root(root.T @ basis)
    elif root.shape[1] > len(root):
        root = _square_root(root.T)
    vectors, values, _ = np.linalg.svd(root, full_matrices=False)
    count = min(count, max(1, int((values**2 > _FAINTEST).sum())))
    return np.ascontiguousarray(vectors[:, :count] * values[:count])
