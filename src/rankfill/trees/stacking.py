"""Weights for a mixture of laws, from their errors on held-out cells (Breiman, 1996)."""

import numpy as np

from rankfill.arrays import Array

_BETWEEN_COLUMNS = 0.25
"""The prior standard deviation of a column's weight around the common one."""
_COMMON_SPREAD = 0.35
"""That of the common weight around 0."""
_MOSTLY = 0.7
_DOMINANT = 0.7
"""The ratio of squared errors under which the factor model is plainly the better one."""
BIAS_COST = 8.0
"""A squared error that would bias an analysis counts this many times more."""


def simplex_weights(gram: Array, costs: Array) -> Array:
    """The w ≥ 0 with sum 1 that minimises wᵀ·gram·w + costs·w, by an active set."""
    size = len(gram)
    values = np.linalg.eigvalsh(gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean())
    # An estimated Gram matrix may be indefinite; the ridge also spreads weight over equals.
    ridge = max(-values[0], 0) + 2e-3 * max(float(np.diag(gram).min()), 0) + 1e-12
    hessian, free = 2 * (gram + ridge * np.eye(size)), np.ones(size, bool)
    weights = np.zeros(size)
    for _ in range(4 * size):
        count = int(free.sum())
        system = np.ones((count + 1, count + 1))
        system[:-1, :-1], system[-1, -1] = hessian[np.ix_(free, free)], 0
        solution = np.linalg.solve(system, np.r_[-costs[free], 1])
        weights[:], weights[free] = 0, solution[:-1]
        slopes = np.where(free, 0, hessian @ weights + costs + solution[-1])
        if weights.min() < 0:
            free[weights.argmin()] = False
        elif slopes.min() < -1e-12:
            free[slopes.argmin()] = True
        else:
            break
    return np.asarray(weights.clip(0) / weights.clip(0).sum())


def doubts(errors: Array) -> Array:
    """(candidates,) the standard error of what moving from the first one to each gains.

    As a cost, it keeps a few rows with large errors from giving weight to noise. `errors` are
    (candidates, rows, outputs).
    """
    gains = np.einsum("crk,rk->cr", errors - errors[0], errors[0])
    return np.asarray(2 * np.sqrt(np.square(gains).sum(axis=1)))


def factor_weights(errors: list[Array], biases: Array) -> Array:
    """(columns,) the factor model's weight in a mixture with the stage, by least squares.

    Each column has (3, cells, outputs) errors: those of two independent versions of the stage, and
    the factor model's. `biases` are (2, columns): the squared biases that the stage and the factor
    model are known to have, over the noise's variance. The columns' estimates are shrunk to their
    common one.
    """
    slopes, curvatures = np.array([_slope_and_curvature(*own) for own in errors]).T
    precision = _BETWEEN_COLUMNS**-2
    heard = 1 / (1 + curvatures / precision)
    common = (slopes @ heard) / (curvatures @ heard + _COMMON_SPREAD**-2)
    slopes, curvatures = slopes + precision * np.clip(common, 0, 1), curvatures + precision
    ours, theirs = BIAS_COST * biases * [own.shape[1] for own in errors]
    weights = (slopes + ours) / (curvatures + ours + theirs)
    # A small share of a second law gains almost nothing, and doubles the work.
    preferred = (common > _MOSTLY) & ((1 - weights) * np.sqrt(curvatures) < 3)
    # Where the factors' errors are far smaller, the gaps between the two are the stage's fault.
    squares = np.array([[np.square(e[2]).sum(), np.square(e[:2].mean(0)).sum()] for e in errors])
    ratios = (squares[:, 0] + 1e-300) / (squares[:, 1] + 1e-300)
    preferred |= (ratios < _DOMINANT / 4) | ((np.median(ratios) < _DOMINANT) & (ratios < 2))
    return np.where(preferred | (weights > 0.85), 1, np.where(weights < 0.15, 0, weights))


def slope_bias(errors: Array, terms: Array, leverage: float) -> float:
    """The factor model's squared departure from the stage's slopes, over the noise's variance.

    A weak direct effect falls under its threshold for a factor. Products of distinct cells leave
    out all that the (cells, any) whitened `terms` do not explain, and some of the rest is the
    stage's own noise, which grows with its `leverage`.
    """
    ours, count = errors[:2].mean(axis=0), errors.shape[1]
    if count < 2:
        return 0.0
    gaps = errors[2] - ours
    own = np.square(terms).sum(axis=1) @ np.square(gaps).sum(axis=1)
    bias = (np.square(terms.T @ gaps).sum() - own) / (count - 1)
    return float(max(bias / (np.square(ours).sum() + 1e-300) - leverage / 4, 0))


def _slope_and_curvature(one: Array, two: Array, theirs: Array) -> tuple[float, float]:
    """Of half the squared error over its variance, in the factor model's weight at 0."""
    if not len(one):
        return 0.0, 0.0
    ours = (one + two) / 2
    sizes = np.square([ours, theirs]).sum(axis=2) + 1e-300
    # A few large errors would otherwise decide alone.
    trust = np.minimum(1, np.quantile(sizes.sum(axis=0), 0.98) / sizes.sum(axis=0))
    variances = (sizes * trust).mean(axis=1)
    trust *= one.shape[1] ** 0.5 / max(variances.min(), variances.max() / 10)
    slope, curvature = (
        trust @ (each * (ours - theirs)).sum(axis=1) for each in (ours, ours - theirs)
    )
    # The final forest has little of the noise of these few trees.
    noise = min(trust @ np.square(one - two).sum(axis=1) / 5, curvature / 2)
    return float(slope - noise), float(curvature - noise)
