"""The covariance of a unit's path: an inverse Wishart about a sum of kernels in time.

The kernels stand for a unit's own level, trend, drift and noise. What the sample covariance adds to
them stands for common factors, of any rank, and the prior's strength says how much that may be.
"""

from __future__ import annotations

import numpy as np
import scipy
from scipy.special import log_softmax, multigammaln

from rankfill.arrays import Array

_ROUGH_RANGES = (2, 8, 60)
_SMOOTH_RANGES = (3, 10, 40)
_LOG_VARIANCES = (-18.0, 8.0)
_PSEUDO_COUNT = 0.5
"""Of a Dirichlet prior on the kernels' shares. Without it, most are estimated as exactly 0."""


def kernels(times: Array) -> Array:
    """(kernels, periods, periods): noise, level, trend, and Matérn 1/2 and 3/2 at three ranges."""
    steps = times / np.median(np.diff(times))
    apart, centred = np.abs(steps[:, None] - steps), (steps - steps.mean()) / np.ptp(steps)
    plain = [np.eye(len(steps)), np.ones(apart.shape), np.outer(centred, centred)]
    rough = [np.exp(-apart / each) for each in _ROUGH_RANGES]
    smooth = [(1 + apart / each) * np.exp(-apart / each) for each in _SMOOTH_RANGES]
    return np.array(plain + rough + smooth)


def fit_variances(
    basis: Array, scatter: Array, count: int, strength: float, start: Array
) -> tuple[Array, float]:
    """The kernels' log variances at their posterior mode, and the log marginal likelihood there.

    `scatter` sums the outer products of `count` paths. With K the sum of the kernels,
    Σ ~ IW(strength + periods + 1, strength·K).
    """
    size = len(scatter)
    degrees, identity = strength + size + 1, np.eye(size)

    def misfit(logs: Array) -> tuple[float, Array]:
        variances = strength * np.exp(logs)
        prior = np.tensordot(variances, basis, 1)
        value, slope = 0.0, np.zeros(prior.shape)
        for matrix, power in ((prior, -degrees), (prior + scatter, degrees + count)):
            root = scipy.linalg.cho_factor(matrix, check_finite=False)
            value += power * np.log(np.diag(root[0])).sum()
            slope += power / 2 * scipy.linalg.cho_solve(root, identity, check_finite=False)
        return value, variances * np.tensordot(basis, slope, 2)

    def loss(logs: Array) -> tuple[float, Array]:
        (value, slope), shares = misfit(logs), log_softmax(logs)
        value -= _PSEUDO_COUNT * shares.sum()
        slope -= _PSEUDO_COUNT * (1 - len(logs) * np.exp(shares))
        return value / count, slope / count

    # Noise has a floor that keeps the sum well conditioned however large the others grow.
    bounds = [_LOG_VARIANCES] + [(-25.0, _LOG_VARIANCES[1])] * (len(basis) - 1)
    from scipy.optimize import minimize  # A tenth of a small job's time goes on importing it.

    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    constant = multigammaln((degrees + count) / 2, size) - multigammaln(degrees / 2, size)
    return found.x, float(constant - misfit(found.x)[0])
