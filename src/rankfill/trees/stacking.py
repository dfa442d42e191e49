"""Weights for a mixture of laws, from their errors on held-out cells (Breiman, 1996)."""

from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array

_BETWEEN_COLUMNS = 0.2
"""The prior standard deviation of a column's weight around the common one."""
_COMMON_SPREAD = 0.25
"""That of the common weight."""
_NOISY_LEVERAGE = 0.17
"""With so many terms for each row, the stage's slopes are mostly noise."""
_TEMPERING = 0.5
"""Held-out cells are predicted by rougher versions of both laws, and count for this much."""
_MOSTLY = 0.8
_CLOSE = 0.05
"""A squared gap between the two laws' means that is small beside the noise's variance."""
_SMALL_SHARE = 0.15
"""A smaller share of a second law gains almost nothing, and doubles the work."""
BIAS_COST = 8.0
"""A squared error that would bias an analysis counts this many times more."""


def simplex_weights(gram: Array, costs: Array) -> Array:
    """The w ≥ 0 with sum 1 that minimises wᵀ·gram·w + costs·w, by an active set."""
    size = len(gram)
    values = np.linalg.eigvalsh(gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean())
    # An estimated Gram matrix may be indefinite; the ridge also spreads weight over equals.
    ridge = max(-values[0], 0) + 2e-3 * float(np.abs(np.diag(gram)).min()) + 1e-12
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


class Contest(NamedTuple):
    """How the stage and the factor model fare on one column."""

    errors: Array
    """(3, cells, outputs): of two independent versions of the stage, and of the factor model."""
    terms: Array
    """(cells, any) the regression's terms, whitened."""
    leverage: float
    """The regression's terms over its rows."""
    grouped: float
    """The variance between groups that the stage misses, over the noise's."""
    curved: float
    """The same for the curves that the factor model misses."""


def factor_weights(contests: list[Contest]) -> Array:
    """(columns,) the factor model's weight in a mixture with the stage.

    It is the least-squares weight under a hierarchical normal prior, with a cost on known biases.
    The fewer the rows for each term, the more the prior leans to the factor model's shrinkage.
    """
    if _agree(contests):
        return np.ones(len(contests))
    slopes, curvatures = _TEMPERING * _slopes_and_curvatures(contests)
    prior = min(np.mean([own.leverage for own in contests]) / _NOISY_LEVERAGE, 1)
    precision, doubt = _BETWEEN_COLUMNS**-2, _COMMON_SPREAD**-2
    heard = precision / (precision + curvatures)
    common = (slopes @ heard + prior * doubt) / (curvatures @ heard + doubt)
    slopes, curvatures = slopes + precision * np.clip(common, 0, 1), curvatures + precision

    costs = BIAS_COST * np.array([len(own.terms) for own in contests])
    ours = costs * [own.grouped for own in contests]
    theirs = costs * [max((1 - prior) ** 2 * _slope_bias(own), own.curved) for own in contests]
    # A gap between the two laws is the factor model's fault only so far as its errors are larger.
    theirs *= np.clip(1 - slopes / curvatures, 0, 1)
    weights = (slopes + ours) / (curvatures + ours + theirs)
    # Where the factor model is best in most columns, another must be three standard errors off.
    alone = (weights > 1 - _SMALL_SHARE) | (
        (common > _MOSTLY) & ((1 - weights) * np.sqrt(curvatures) < 3)
    )
    return np.where(alone, 1, np.where(weights < _SMALL_SHARE, 0, weights))


def stage_gain(contests: list[Contest]) -> float:
    """The share of the factor model's squared error that mixing in the stage would remove."""
    slope, curvature = _slopes_and_curvatures(contests).sum(axis=1)
    share = np.clip(1 - slope / (curvature + 1e-300), 0, 1)
    return float(curvature * share**2 / max(sum(len(own.terms) for own in contests), 1))


def _agree(contests: list[Contest]) -> bool:
    """Whether the laws differ by little more than the stage's sampling error, its leverage.

    Held-out errors cannot tell them apart then, and the factor model is the simpler.
    """
    gaps = _slopes_and_curvatures(contests)[1] / [max(len(own.terms), 1) for own in contests]
    leverages, curves = np.transpose([(own.leverage, own.curved) for own in contests])
    close = gaps.mean() < 1.5 * leverages.mean() and 0 < gaps.min() <= gaps.max() < _CLOSE
    return bool(close and (curves < leverages).all())


def _slope_bias(contest: Contest) -> float:
    """The two laws' squared departure along the regression's terms, over the noise's variance.

    Products of distinct cells leave out all that the terms do not explain.
    """
    errors, terms, count = contest.errors, contest.terms, len(contest.terms)
    if count < 2:
        return 0.0
    ours = errors[:2].mean(axis=0)
    gaps = errors[2] - ours
    own = np.square(terms).sum(axis=1) @ np.square(gaps).sum(axis=1)
    bias = (np.square(terms.T @ gaps).sum() - own) / (count - 1)
    return float(bias / (np.square(ours).sum() + 1e-300))


def _slopes_and_curvatures(contests: list[Contest]) -> Array:
    return np.array([_slope_and_curvature(*own.errors) for own in contests]).T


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
