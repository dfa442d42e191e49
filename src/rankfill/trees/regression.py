"""The parametric part of a column's law, fitted to the mixtures' cross-fitted predictions.

The families' predictions are blended to a mean b and a variance v. A multinomial logit on those
gives each class its chance, and a value that is no atom has the score α + β·b + v^(γ/2)·r.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from rankfill.arrays import Array
from rankfill.trees.coding import Coding
from rankfill.trees.groups import Intercepts, fit_intercepts, group_shifts
from rankfill.trees.stacking import doubts, simplex_weights
from rankfill.trees.terms import FittedTerms, Terms, fit_terms

_NEWTON_STEPS = 12


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the parametric part says of some cells."""

    means: Array
    """(cells, entries) b."""
    shares: Array
    """(cells, classes)."""
    centres: Array
    scales: Array


@dataclass(frozen=True, eq=False)
class ColumnRegression:
    coding: Coding
    blend: Array
    """(families,) weights."""
    logit: Array
    """Each class's intercept, then each one's slope on b, then one slope on a log density."""
    line: tuple[float, float] = (0.0, 1.0)
    power: float = 1.0
    terms: Terms | None = None
    intercepts: tuple[Intercepts, ...] = ()

    def predict(
        self, moments: Array, filled: Array, codes: Array, normals: Array | None = None
    ) -> Prediction:
        """From (cells, entries, 2, families) moments, the rows with their holes filled, and what
        `group_shifts` takes."""
        means, variances = self.blended(moments)
        shifts = group_shifts(self.intercepts, codes, normals)
        if self.terms is not None:
            means = (self.terms.corrected(means[:, 0], filled) + shifts.means)[:, None]
        return self.given(means, variances, shifts.kept)

    def given(self, means: Array, variances: Array, kept: Array) -> Prediction:
        means, shares = means.clip(*self.coding.reach), np.ones((len(means), 1))
        if self.coding.class_count > 1:
            shares = _softmax(self.logit, *self.logit_terms(means, variances * kept))
        centres = self.line[0] + self.line[1] * means[:, 0]
        return Prediction(means, shares, centres, np.sqrt(variances**self.power * kept))

    def blended(self, moments: Array) -> tuple[Array, Array]:
        both = reduce(np.add, (moments[..., k] * weight for k, weight in enumerate(self.blend)))
        return both[..., 0].clip(*self.coding.reach), np.maximum(both[..., 1].mean(axis=1), 1e-8)

    def logit_terms(self, means: Array, variances: Array) -> tuple[Array, Array]:
        """(cells, classes) twice: a linear term, and the log density under the mixtures.

        As in a discriminant, the first is divided by the variance, which is larger in a row with
        fewer observed cells.
        """
        coding, precisions = self.coding, 1 / (variances[:, None] + 0.1)
        if coding.indicators is None:
            places = coding.scores(coding.atoms)
            # A t density, since a normal one would make a far class impossible.
            densities = -3 * np.log1p((means - places) ** 2 / (5 * variances[:, None] + 0.01))
            if coding.grid is not None:
                densities = np.c_[densities, np.log(variances + 0.002) / 2]
            return np.broadcast_to(means * precisions, densities.shape), densities
        low, high = coding.indicators.min(axis=0), coding.indicators.max(axis=0)
        chances = (means - low) / (high - low)
        owners = np.c_[coding.indicators > low, (coding.indicators == low).all(axis=1)].argmax(1)
        rises = means / (high - low) * precisions
        chances = np.c_[chances, 1 - chances.sum(axis=1)][:, owners]
        rises = np.c_[rises, -rises.sum(axis=1)][:, owners]
        return 2 * rises, np.log((chances + np.hypot(chances, 0.03)) / 2)


def fit_regression(
    coding: Coding,
    first: int,
    values: Array,
    moments: Array,
    filled: Array,
    codes: Array,
    folds: Array,
) -> tuple[ColumnRegression, Prediction, FittedTerms | None]:
    """From the first rows, which have these `values`. The prediction is cross-fitted, for all."""
    count, entries, classes = len(values), coding.encode(values), coding.classes(values)
    errors = np.moveaxis(moments[:count, :, 0] - entries[..., None], 2, 0)
    costs, errors = doubts(errors) * [0, 0, 0.5, 0.5], errors.reshape(len(errors), -1)
    blend = simplex_weights(errors @ errors.T, costs)
    regression, fitted = ColumnRegression(coding, blend, np.zeros(0)), None
    crossed, variances = regression.blended(moments)
    means, kept = crossed[:count], np.ones(len(folds))
    if coding.entries == 1:
        scores, given = entries[:, 0], (crossed[:, 0], filled, first, folds)
        fitted = fit_terms(scores, *given)
        intercepts, shifts = fit_intercepts(scores - fitted.cross_fitted[:count], codes, folds)
        if intercepts:  # One round of backfitting: slopes are plainer within the groups.
            fitted = fit_terms(scores - shifts.means[:count], *given)
            intercepts, shifts = fit_intercepts(scores - fitted.cross_fitted[:count], codes, folds)
        regression = replace(regression, terms=fitted.terms, intercepts=intercepts)
        # What follows is fitted in sample, since cross-fitted predictions would shrink it again.
        means = fitted.terms.corrected(means[:, 0], filled[:count]) + shifts.means[:count]
        means, kept = means[:, None].clip(*coding.reach), shifts.kept
        crossed = (fitted.cross_fitted + shifts.means)[:, None]
    if coding.class_count > 1:
        logit = _fit_logit(*regression.logit_terms(means, (variances * kept)[:count]), classes)
        regression = replace(regression, logit=logit)
    if coding.grid is not None:
        rest = np.flatnonzero(classes == len(coding.atoms))
        line = _line(means[rest, 0], entries[rest, 0], 1.0, 2.0)
        sizes = np.abs(entries[rest, 0] - line[0] - line[1] * means[rest, 0]) / np.sqrt(kept[rest])
        logs = np.log(sizes + 0.05 * np.median(sizes) + 1e-9)
        power = _line(np.log(variances[rest]) / 2, logs, 1.0, 2.0)[1]
        regression = replace(regression, line=line, power=float(np.clip(power, 0, 1.25)))
    return regression, regression.given(crossed, variances, kept), fitted


def _line(x: Array, y: Array, slope: float, precision: float) -> tuple[float, float]:
    """Least squares, with a normal prior around `slope`."""
    gaps, noise = x - x.mean(), precision * (y - slope * x).var() + 1e-12
    slope = float((gaps @ y + noise * slope) / (gaps @ gaps + noise))
    return float(y.mean() - slope * x.mean()), slope


def _softmax(logit: Array, linear: Array, densities: Array) -> Array:
    count = linear.shape[1]
    odds = logit[:count] + logit[count:-1] * linear + logit[-1] * densities
    odds = np.exp(odds - odds.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _fit_logit(linear: Array, densities: Array, classes: Array) -> Array:
    """The posterior mode under weak normal priors, by Newton's method with step halving."""
    count, cells = linear.shape[1], np.arange(len(classes))
    ridge = np.r_[np.full(count, 0.02), np.full(count, 0.5), 1.0]
    prior = np.r_[np.zeros(2 * count), 0.7]

    def evaluate(logit: Array) -> tuple[float, Array]:
        shares = _softmax(logit, linear, densities)
        loss = ridge @ (logit - prior) ** 2 / 2 - np.log(shares[cells, classes] + 1e-300).sum()
        return float(loss), shares

    logit, counts = prior.copy(), np.bincount(classes, minlength=count)
    logit[:count] = np.log((counts + 0.1) / evaluate(logit)[1].sum(axis=0))
    loss, shares = evaluate(logit)
    seen = np.r_[
        counts, np.bincount(classes, linear[cells, classes], count), densities[cells, classes].sum()
    ]
    own = np.arange(count)
    for _ in range(_NEWTON_STEPS):
        sloped, dense = shares * linear, shares * densities
        expected = np.c_[shares, sloped, dense.sum(axis=1)]
        totals = expected.sum(axis=0)
        second = np.zeros((len(logit), len(logit)))
        second[count + own, own] = totals[count:-1]
        second[-1, :-1] = np.r_[dense.sum(axis=0), np.einsum("ck,ck->k", dense, linear)]
        squares = np.r_[
            totals[:count], np.einsum("ck,ck->k", sloped, linear), np.vdot(dense, densities)
        ]
        hessian = second + second.T + np.diag(squares + ridge) - expected.T @ expected
        slope = totals - seen + ridge * (logit - prior)
        step = np.linalg.solve(hessian, slope)
        if step @ slope < 0.3:
            return np.asarray(logit - step)
        while (trial := evaluate(logit - step))[0] > loss and np.abs(step).max() > 1e-6:
            step /= 2
        logit, (loss, shares) = logit - step, trial
    return np.asarray(logit)
