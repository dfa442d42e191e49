"""Weights for a mixture of laws, from their errors on held-out cells (Breiman, 1996)."""

import numpy as np

from rankfill.arrays import Array

_BETWEEN_COLUMNS = 0.25
"""The prior standard deviation of a column's weight around the common one."""
_PRIOR_WEIGHT = 0.2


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


def factor_weights(errors: list[Array]) -> Array:
    """(columns,) the factor model's weight in a mixture with the stage, by least squares.

    Each column has (3, cells, outputs) errors: those of two independent versions of the stage, and
    the factor model's. The columns' estimates are shrunk to their common one.
    """
    slopes, curvatures = np.zeros((2, len(errors)))
    for place, (one, two, theirs) in enumerate(errors):
        if len(one):
            sizes = np.square([(one + two) / 2, theirs]).sum(axis=2)
            # A few large errors would otherwise decide alone.
            trust = np.minimum(
                1, (np.quantile(sizes.sum(0), 0.98) + 1e-300) / (sizes.sum(0) + 1e-300)
            )
            trust /= (sizes * trust).mean(axis=1).min() + 1e-300
            trust *= max(1, one.shape[1] ** 0.5)
            slopes[place] = trust @ (one * two - theirs * (one + two) / 2).sum(axis=1)
            curvatures[place] = trust @ ((one - theirs) * (two - theirs)).sum(axis=1)
    curvatures, precision = curvatures.clip(0), _BETWEEN_COLUMNS**-2
    heard = 1 / (curvatures + precision)
    common = ((slopes * heard).sum() + _PRIOR_WEIGHT) / ((curvatures * heard).sum() + 1)
    weights = (slopes + precision * np.clip(common, -0.2, 1.2)) * heard
    return np.where(weights < 0.05, 0, np.where(weights > 0.9, 1, weights))
