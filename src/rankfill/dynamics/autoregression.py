"""The vector autoregression of the even steps, fitted to one completed copy of the series.

    r_t = Σ_l A_l r_{t−l} + own regressors + shared regressors + e_t

A series' own slopes are shrunk towards those of the others. The slopes between series are a ridge
regression for each principal component of the shocks, with the penalty of greatest marginal
likelihood: what the series share can often be foreseen, and what one has alone seldom.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics.design import EVEN_LAGS, Design

_GRADIENT_STEPS = 10
_PENALTIES = 10.0 ** np.arange(-6, 3.1, 0.5)
_SQUARINGS = 9
_DIFFERENCES = np.eye(EVEN_LAGS) - np.eye(EVEN_LAGS, k=1)
"""Lags are nearly collinear, so the ridge acts on their differences and on the oldest."""


@dataclass
class Slopes:
    own: Array
    """(series, lags + 2·features + 1) on its lags, its features now and a step back, and 1."""
    own_variance: Array
    """Of those slopes across the series."""
    cross: Array
    """(series, regressors) on the differenced lags of all series, and on `_shared`."""

    @classmethod
    def start(cls, design: Design) -> Slopes:
        features, _, width = design.features.shape
        count = EVEN_LAGS + 2 * features + 1
        cross = EVEN_LAGS * width + _shared(design, np.arange(0)).shape[1]
        return cls(np.zeros((width, count)), np.ones(count), np.zeros((width, cross)))

    def lag_matrices(self) -> Array:
        """(lags, series, series) A_l, shrunk if need be so that no path explodes."""
        width = len(self.own)
        cross = self.cross[:, : EVEN_LAGS * width].reshape(width, EVEN_LAGS, width)
        matrices: Array = np.einsum("kl,ikj->lij", _DIFFERENCES, cross)
        matrices[:, range(width), range(width)] += self.own[:, :EVEN_LAGS].T
        radius = max(1.0, _spectral_radius(matrices))
        return np.asarray(matrices / radius ** np.arange(1, EVEN_LAGS + 1)[:, None, None])

    def offsets(self, design: Design) -> Array:
        """(steps, series) the part of the mean that the lags have no share in."""
        width, slopes = len(self.own), self.own[:, EVEN_LAGS:-1].T.astype(np.float32)
        out = np.einsum("ktj,kj->tj", design.features, slopes[0::2]) + self.own[:, -1]
        out[1:] += np.einsum("ktj,kj->tj", design.features[:, :-1], slopes[1::2])
        if self.cross.shape[1] > EVEN_LAGS * width:
            for start in range(0, len(out), 2**14):
                steps = np.arange(start, min(start + 2**14, len(out)))
                out[steps] += _shared(design, steps) @ self.cross[:, EVEN_LAGS * width :].T
        return np.asarray(out)


def _shared(design: Design, steps: Array) -> Array:
    """Regressors of every series: all the seasonal means and the inputs, and their changes.

    With these, a series that is the sum of others stays so, whatever its own profile says.
    """
    block = design.block
    parts = [design.seasonal, block.inputs] if block.periods else [block.inputs]
    return np.hstack([each for p in parts for each in (p[steps], p[steps] - p[steps - 1])])


def _spectral_radius(matrices: Array) -> float:
    """Of the companion matrix, from the growth of its powers."""
    width = matrices.shape[1]
    power = np.eye(EVEN_LAGS * width, k=-width, dtype=np.float32)
    power[:width] = np.hstack(list(matrices))
    logs = [0.0]
    for _ in range(_SQUARINGS):
        power = power @ power
        size = float(np.linalg.norm(power))
        logs.append(2 * logs[-1] + np.log(size + 1e-30))
        if logs[-1] < 0:
            return 1.0
        power /= size
    return float(np.exp((logs[-1] - logs[-2]) / 2 ** (_SQUARINGS - 1)))


def update(
    slopes: Slopes, design: Design, residuals: Array, weights: Array, covariance: Array
) -> None:
    """Refit all the slopes. `weights` are those of the regression's steps."""
    steps = design.block.regression_steps
    lagged = np.stack([residuals[steps - lag] for lag in range(1, EVEN_LAGS + 1)])
    own = np.empty((slopes.own.shape[0], slopes.own.shape[1], len(steps)))
    own[:, :EVEN_LAGS], own[:, -1] = lagged.transpose(2, 0, 1), 1
    for lag in (0, 1):
        own[:, EVEN_LAGS + lag : -1 : 2] = design.features[:, steps - lag].transpose(2, 0, 1)
    cross = np.hstack([*np.tensordot(_DIFFERENCES, lagged, 1), _shared(design, steps)])
    target = residuals[steps]
    ridge = _Ridge(cross, target - _predicted(slopes.own, own), weights, covariance)
    _update_own(slopes, own, target, ridge)
    slopes.cross = ridge.slopes(target - _predicted(slopes.own, own))


def _predicted(slopes: Array, own: Array) -> Array:
    return np.asarray((slopes[:, None] @ own)[:, 0].T)


def _update_own(slopes: Slopes, own: Array, target: Array, ridge: _Ridge) -> None:
    """Seemingly unrelated regressions (Zellner, 1962), by preconditioned conjugate gradients.

    The ridge is profiled out: its regressors are nearly collinear with these, so taking turns would
    be slow.
    """
    width, weighted, penalty = len(own), own * ridge.weights, 1 / slopes.own_variance
    centre = slopes.own.mean(axis=0) * (1 - 1 / width)

    def gradient(errors: Array) -> Array:
        return np.asarray((weighted @ ridge.whitened_errors(errors).T[..., None])[..., 0])

    blocks = weighted @ own.mT * np.sum(ridge.whitening**2, axis=1)[:, None, None]
    blocks = np.linalg.inv(blocks * (1 + 1e-10 * np.eye(len(penalty))) + np.diag(penalty))
    rest = gradient(target - _predicted(slopes.own, own)) - penalty * (slopes.own - centre)
    direction, previous = np.zeros(rest.shape), 1.0
    for _ in range(_GRADIENT_STEPS):
        solved = (blocks @ rest[..., None])[..., 0]
        if (size := float(np.vdot(rest, solved))) < 0.01 * width:
            break
        direction, previous = solved + size / previous * direction, size
        bent = gradient(_predicted(direction, own)) + penalty * direction
        length = size / np.vdot(direction, bent)
        slopes.own += length * direction
        rest -= length * bent
    spread = (slopes.own - centre) ** 2 + np.diagonal(blocks, axis1=1, axis2=2)
    slopes.own_variance = (spread.sum(axis=0) + 0.1) / width


class _Ridge:
    """Regressions of the shocks' principal components, with the penalties that suit `target`."""

    def __init__(self, design: Array, target: Array, weights: Array, covariance: Array) -> None:
        scales, count = np.sqrt(np.diag(covariance)), len(design)
        variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
        self.whitening = axes / np.sqrt(variances.clip(1e-12)) / scales[:, None]
        self.design, self.weights, self.weighted = design, weights, design.T * weights
        sizes, self.basis = np.linalg.eigh(self.weighted @ design)
        sizes, white = sizes.clip(0), target @ self.whitening
        penalties, moments = count * _PENALTIES[:, None], self.basis.T @ (self.weighted @ white)
        squares = (weights @ white**2 - 1 / (sizes + penalties) @ moments**2).clip(1e-300)
        evidence = count * np.log(squares) + np.log1p(sizes / penalties).sum(axis=1)[:, None]
        self.gains = 1 / (sizes[:, None] + penalties[evidence.argmin(axis=0), 0])

    def _solve(self, white: Array) -> Array:
        return np.asarray(self.basis @ (self.gains * (self.basis.T @ (self.weighted @ white))))

    def slopes(self, target: Array) -> Array:
        """(series, regressors)."""
        return np.linalg.solve(self.whitening.T, self._solve(target @ self.whitening).T)

    def whitened_errors(self, target: Array) -> Array:
        """(steps, series) Σ⁻¹ times what the regression leaves of `target`."""
        white = target @ self.whitening
        return np.asarray((white - self.design @ self._solve(white)) @ self.whitening.T)
