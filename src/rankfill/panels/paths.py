"""One model of the untreated paths: y_i = μ + X_i β + e_i, with e_i ~ N(0, Σ / w_i).

Σ is integrated out (`covariance`), which makes a unit's unseen periods a Student t given its seen
ones and the donors' paths. The rest is fitted by EM, so nothing here is random.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy

from rankfill.arrays import Array
from rankfill.panels.covariance import fit_variances
from rankfill.panels.panel import Cohort, Panel

_ROUNDS = 4
_UNIT_DEGREES = 10.0
"""Of the Student t across units: some are far more erratic than others."""


@dataclass(frozen=True, eq=False)
class Errors:
    """The law of the prediction errors of units with the same seen periods, to first order.

    With Z and Ξ standard normal, they are (Z / √weights + leverages·Ξ)·rootᵀ. All units share Ξ,
    which is the error in what was learned from the donors.
    """

    units: Array
    weights: Array
    leverages: Array
    """(units, 1 + periods)."""
    root: Array
    """(periods, periods)."""


@dataclass(frozen=True, eq=False)
class Donors:
    """What some units say of the mean and the covariance of a path."""

    centre: Array
    """(1 + covariates, periods)."""
    scale: Array
    """(periods, periods) Ψ, the scale matrix of Σ's posterior."""
    weight: float
    degrees: float


class Paths:
    """The fit at one strength of the prior. Outcomes are standardised."""

    def __init__(self, panel: Panel, basis: Array, strength: float, start: Paths | None) -> None:
        self.panel, self.strength = panel, strength
        if start is None:
            data = np.concatenate([panel.outcomes[None], panel.covariates])
            self.stack = _two_way_fill(data, panel.seen)
            """(1 + covariates, units, periods), with predictions in the unseen cells."""
            self.slopes, self.weights = np.zeros(len(data) - 1), np.ones(len(panel.seen))
            self.logs = np.full(len(basis), -3.0)
        else:
            self.stack, self.slopes = start.stack.copy(), start.slopes
            self.weights, self.logs = start.weights, start.logs.clip(-12) + 0.0
        self.unseen = np.zeros((2, *basis.shape[1:]))
        """The summed covariances of the predictions: in untreated units, and in treated ones."""
        everyone = np.arange(len(panel.seen))
        for _ in range(_ROUNDS + 2 * (start is None)):
            self.prior = np.zeros(basis.shape[1:])
            scatter = self.donors(everyone).scale + self.unseen[1]
            count = len(everyone) - 1
            self.logs, self.evidence = fit_variances(basis, scatter, count, strength, self.logs)
            self.prior = strength * np.tensordot(np.exp(self.logs), basis, 1)
            self._reweigh(self.donors(everyone))
            self._predict(self.donors(everyone))
            self._regress(self.donors(everyone))

    def net(self, stack: Array) -> Array:
        """y − Xβ of a stack of the outcome and the covariates."""
        return np.asarray(stack[0] - np.tensordot(self.slopes, stack[1:], 1))

    def donors(self, units: Array) -> Donors:
        weights = self.weights[units]
        centre = weights @ self.stack[:, units] / weights.sum()
        paths = self.net(self.stack[:, units] - centre[:, None])
        scale = self.prior + (paths.T * weights) @ paths + self.unseen[0]
        return Donors(centre, scale, float(weights.sum()), self.strength + len(units) + 1)

    def without(self, donors: Donors, unit: int) -> Donors:
        """The donors less one of them."""
        own, departure = self.weights[unit], self.stack[:, unit] - donors.centre
        rest, path = donors.weight - own, self.net(departure)
        scale = donors.scale - own * donors.weight / rest * np.outer(path, path)
        return Donors(donors.centre - own / rest * departure, scale, rest, donors.degrees - 1)

    def low_rank(self, donors: Donors) -> Donors:
        """The donors under Σ = K + ΛΛᵀ, by probabilistic PCA of their paths in the metric of K.

        The inverse Wishart shrinks every component alike. This keeps the large ones nearly whole,
        less the bias of a sample eigenvalue, and drops the rest.
        """
        kernel, count = self.prior / self.strength, max(donors.degrees - self.strength - 2, 1)
        edge, sample = 1 + len(kernel) / count, (donors.scale - self.prior) / count
        sizes, axes = scipy.linalg.eigh(
            sample, kernel, subset_by_value=(edge, np.inf), check_finite=False
        )
        factors = kernel @ axes * np.sqrt(sizes - edge)
        return replace(donors, scale=(self.strength + count) * (kernel + factors @ factors.T))

    def _reweigh(self, everyone: Donors) -> None:
        """Each unit's weight, from how well the others explain its seen periods."""
        paths = self.net(self.stack - everyone.centre[:, None])
        gain = everyone.weight / (everyone.weight - self.weights)
        inside = np.einsum("it,ti->i", paths, np.linalg.solve(everyone.scale, paths.T))
        outside = gain**2 * inside / (1 - self.weights * gain * inside).clip(1e-9)
        counts = self.panel.seen.sum(axis=1)
        ratios = outside / counts + 1e-300
        ratios /= np.median(ratios)
        weights = (_UNIT_DEGREES + counts) / (_UNIT_DEGREES + counts * ratios)
        self.weights = (weights / np.exp(np.log(weights).mean())).clip(1e-6)

    def _predict(self, everyone: Donors) -> None:
        panel, unseen = self.panel, np.zeros(self.unseen.shape)
        for unit in np.flatnonzero(~panel.treated.any(axis=1) & ~panel.seen.all(axis=1)).tolist():
            unseen[0] += self._fill(self.without(everyone, unit), np.array([unit]))
        for cohort in panel.cohorts:
            donors = self.donors(cohort.donors)
            for units in self.alike(cohort):
                unseen[1] += len(units) * self._fill(donors, units)
        self.unseen = unseen

    def alike(self, cohort: Cohort) -> list[Array]:
        """The cohort's units, split by their holes."""
        kinds = np.unique(self.panel.seen[cohort.units], axis=0, return_inverse=True)[1]
        return [cohort.units[kinds == kind] for kind in range(kinds.max() + 1)]

    def _fill(self, donors: Donors, units: Array) -> Array:
        """Predict the units' unseen cells, and give the covariance there for a weight of 1."""
        seen, scale = self.panel.seen[units[0]], donors.scale
        gain = np.linalg.solve(scale[seen][:, seen], scale[seen])
        centre = donors.centre[:, None]
        fills = centre + (self.stack[:, units] - centre)[..., seen] @ gain
        self.stack[:, units] = np.where(seen, self.stack[:, units], fills)
        return np.asarray((scale - scale[:, seen] @ gain) / (donors.degrees + seen.sum()))

    def _regress(self, everyone: Donors) -> None:
        """β by generalised least squares. Predicted cells add nothing to its sums."""
        paths = self.stack - everyone.centre[:, None]
        precision = np.linalg.inv(everyone.scale) * (everyone.degrees + len(everyone.scale))
        gram = np.einsum("ait,bit->ab", paths @ precision * self.weights[:, None], paths)
        self.slope_covariance = np.linalg.pinv(gram[1:, 1:], hermitian=True)
        self.slopes = self.slope_covariance @ gram[1:, 0]

    def forecast(
        self, donors: Donors, units: Array, seen: Array, share: float
    ) -> tuple[Array, Errors]:
        """(1 + covariates, units, periods) predictions from the `seen` periods, and their errors.

        A seen period is predicted from those before it. `share` of the donors' weight is observed
        in the periods that matter.
        """
        order, count = np.argsort(~seen, kind="stable"), int(seen.sum())
        lower = np.linalg.cholesky(donors.scale[order][:, order])
        paths = (self.stack[:, units] - donors.centre[:, None])[..., order[:count]]
        whitened = scipy.linalg.solve_triangular(
            lower[:count, :count], paths.reshape(-1, count).T, lower=True
        )
        whitened = whitened.T.reshape(paths.shape)
        ahead = whitened @ np.tril(lower, -1)[:, :count].T
        predictions = donors.centre[:, None] + ahead[..., np.argsort(order)]

        lower[:, :count] *= np.eye(len(seen), count)
        root = np.zeros(lower.shape)
        root[np.ix_(order, order)] = lower / np.sqrt(donors.degrees + count)
        leverages = np.zeros((len(units), 1 + len(seen)))
        leverages[:, 0], leverages[:, 1 + order[:count]] = donors.weight**-0.5, self.net(whitened)
        return predictions, Errors(units, self.weights[units], leverages / np.sqrt(share), root)


def _two_way_fill(data: Array, seen: Array) -> Array:
    """(…, units, periods) with the sum of a unit's and a period's effect in the unseen cells."""
    known, periods = np.where(seen, data, 0), np.zeros((len(data), 1, seen.shape[1]))
    for _ in range(10):
        units = ((known - periods) * seen).sum(axis=2, keepdims=True) / seen.sum(axis=1)[:, None]
        periods = ((known - units) * seen).sum(axis=1, keepdims=True) / seen.sum(axis=0).clip(1)
    return np.where(seen, data, units + periods)
