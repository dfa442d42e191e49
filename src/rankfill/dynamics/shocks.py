"""The law of the shocks: e_t ~ N(0, Σ / w_t), with a weight that follows calm and rough spells."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from rankfill.arrays import Array
from rankfill.dynamics import seasonal
from rankfill.dynamics.design import Block

_PRIOR_STEPS_PER_SERIES = 10
_DEGREES = np.array([40.0, 1000.0])
"""Of freedom. Fewer fit real shocks better, but fill their holes worse."""
_VOLATILITY_MEMORY = 6.0
_MIN_WEIGHT = 0.02
"""Without it, a series that seldom moves would have all its moves taken for outliers."""


def shared_count(correlation: Array, steps: float) -> int:
    """How many eigenvalues stand above the Marchenko-Pastur edge."""
    edge = (1 + np.sqrt(len(correlation) / max(steps, 1))) ** 2
    return int((np.linalg.eigvalsh(correlation) > edge).sum())


def covariance(shocks: Array, weights: Array, shares: Array) -> Array:
    """(series, series) Σ, with its correlations shrunk towards those of the shared shocks alone.

    Each step has the precision `weights`, and counts as much as its entry of `shares`.
    """
    width, steps = shocks.shape[1], float(shares.sum())
    sample = (shocks.T * (weights * shares)) @ shocks / max(steps, 1e-9) + 1e-14 * np.eye(width)
    scales = np.outer(*2 * [np.sqrt(np.diag(sample))])
    correlation = sample / scales
    sizes, axes = np.linalg.eigh(correlation)
    rest = width - shared_count(correlation, steps)
    target = axes[:, rest:] * (sizes[rest:] - sizes[:rest].mean()) @ axes[:, rest:].T
    np.fill_diagonal(target, 1)
    prior = _PRIOR_STEPS_PER_SERIES * width
    shrunk = (steps * correlation + prior * target) / (steps + prior)
    return np.asarray((shrunk + 1e-9 * np.eye(width)) * scales)


def step_weights(distances: Array, block: Block) -> Array:
    """(steps,) E[w_t] of Student t shocks, from their squared Mahalanobis distances.

    The log scale of a step is regressed on that of its neighbours and of its phase in the cycle, so
    where shocks are alike throughout, all weights are near 1.
    """
    timeline, width = block.timeline, block.values.shape[1]
    shares = block.observed_share[:, None] + 1e-3
    logs = np.log(distances[:, None] / width + 0.1)
    logs -= np.average(logs, weights=shares)
    means = [timeline.phase_mean(logs, shares, 1, 1, _VOLATILITY_MEMORY)]
    for period in block.periods[:1]:
        bins = min(seasonal.fine_bins(period), 96)
        means.append(timeline.phase_mean(logs, shares, period, bins, seasonal.LONG_MEMORY))
    design = np.hstack(means)
    gram = design.T @ (shares * design) + np.eye(len(means))
    scales = np.exp(design @ np.linalg.solve(gram, design.T @ (shares * logs))[:, 0].clip(0, 1))

    ratios = distances / scales
    ratios *= width / (ratios.clip(max=20 * np.median(ratios) + 20 * width).mean() + 1e-300)
    some = ratios[:: 1 + len(ratios) // 5000, None]
    spread = _DEGREES - 2
    fits = gammaln((_DEGREES + width) / 2) - gammaln(_DEGREES / 2) - width / 2 * np.log(spread)
    best = np.argmax(fits - (_DEGREES + width) / 2 * np.log1p(some / spread).mean(axis=0))
    weights = 1 / (scales * (spread[best] + ratios))
    return np.asarray(np.maximum(weights / np.exp(np.log(weights).mean()), _MIN_WEIGHT))
