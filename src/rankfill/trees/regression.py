"""The parametric part of a column's law, fitted to the mixtures' cross-fitted predictions.

The families' predictions are blended to a mean b and a variance v. A multinomial logit on those
gives each class its chance, and a value that is no atom has the score α + β·b + v^(γ/2)·r. Beside
atoms, such values get a regression of their own, as in a two-part model (Duan et al., 1983).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.trees.coding import Coding
from rankfill.trees.groups import Groups, Intercepts, fit_intercepts, group_shifts
from rankfill.trees.stacking import doubts, simplex_weights
from rankfill.trees.terms import FittedTerms, Terms, fit_terms

_NEWTON_STEPS = 12
_AMOUNTS_PER_ENTRY = 5
"""With fewer values that are no atom, they share the whole column's regression."""


class Examples(NamedTuple):
    """Rows as `Conditioned.predict` describes them. The first ones have `values` to learn from."""

    values: Array
    odds: Array
    """Their weights, with mean 1: see `patterns.odds_of_holes`."""
    moments: Array
    filled: Array
    folds: Array
    groups: Groups

    def with_values(self, kept: Array) -> tuple[Examples, Array]:
        """With only these rows' values, and where each row has moved to."""
        order = np.r_[kept, np.delete(np.arange(len(self.folds)), kept)]
        known = self.values[kept], self.odds[kept] / self.odds[kept].mean()
        rows = self.moments[order], self.filled[order], self.folds[order]
        groups = self.groups._replace(codes=self.groups.codes[:, order])
        return Examples(*known, *rows, groups), np.argsort(order)


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the parametric part says of some cells."""

    means: Array
    """(cells, entries) b."""
    amounts: Array
    """The b of the values that are no atom."""
    shares: Array
    """(cells, classes)."""
    centres: Array
    scales: Array

    def at(self, cells: Array) -> Prediction:
        return Prediction(*(each[cells] for each in vars(self).values()))


@dataclass(frozen=True, eq=False)
class ColumnRegression:
    coding: Coding
    blend: Array
    """(families,) weights."""
    logit: Array
    """Each class's coefficient of each linear term in turn, then one slope on a log density."""
    line: tuple[float, float] = (0.0, 1.0)
    power: float = 1.0
    terms: Terms | None = None
    intercepts: tuple[Intercepts, ...] = ()
    amounts: ColumnRegression | None = None
    """Of the values that are no atom."""

    def predict(
        self, moments: Array, filled: Array, codes: Array, normals: Array | None = None
    ) -> Prediction:
        """From (cells, entries, 2, families) moments, the rows with their holes filled, and what
        `group_shifts` takes."""
        means, variances = self.blended(moments)
        shifts = group_shifts(self.intercepts, codes, normals)
        if self.terms is not None:
            means = (self.terms.corrected(means[:, 0], filled) + shifts.means)[:, None]
        amounts = self.amounts.predict(moments, filled, codes, normals) if self.amounts else None
        return self.given(means, variances, shifts.kept, amounts)

    def given(
        self, means: Array, variances: Array, kept: Array, amounts: Prediction | None
    ) -> Prediction:
        means, shares = means.clip(*self.coding.reach), np.ones((len(means), 1))
        if self.coding.class_count > 1:
            shares = _softmax(self.logit, *self.logit_terms(means, variances * kept, amounts))
        if amounts is not None:
            return replace(amounts, means=means, shares=shares)
        centres = self.line[0] + self.line[1] * means[:, 0]
        scales = np.sqrt(variances**self.power * kept)
        return Prediction(means, means[:, 0], shares, centres, scales)

    def blended(self, moments: Array) -> tuple[Array, Array]:
        both = reduce(np.add, (moments[..., k] * weight for k, weight in enumerate(self.blend)))
        return both[..., 0].clip(*self.coding.reach), np.maximum(both[..., 1].mean(axis=1), 1e-8)

    def logit_terms(
        self, means: Array, variances: Array, amounts: Prediction | None
    ) -> tuple[Array, Array]:
        """(terms, cells, classes) linear terms, and (cells, classes) log densities.

        As in a discriminant, the means are divided by the variance, which is larger in a row with
        fewer observed cells.
        """
        coding, precisions = self.coding, 1 / (variances[:, None] + 0.1)
        if coding.indicators is None:
            places = coding.scores(coding.atoms)
            # A t density, since a normal one would make a far class impossible.
            densities = -3 * np.log1p((means - places) ** 2 / (5 * variances[:, None] + 0.01))
            if coding.grid is not None:
                densities = np.c_[densities, np.log(variances + 0.002) / 2]
            linear = [np.ones_like(means), means * precisions]
            if amounts is not None:  # Takes out of b what moves only the amount.
                linear.append(amounts.centres[:, None] * precisions)
            return np.broadcast_to(linear, (len(linear), *densities.shape)), densities
        low, high = coding.indicators.min(axis=0), coding.indicators.max(axis=0)
        chances = (means - low) / (high - low)
        owners = np.c_[coding.indicators > low, (coding.indicators == low).all(axis=1)].argmax(1)
        rises = means / (high - low) * precisions
        chances = np.c_[chances, 1 - chances.sum(axis=1)][:, owners]
        rises = np.c_[rises, -rises.sum(axis=1)][:, owners]
        densities = np.log((chances + np.hypot(chances, 0.03)) / 2)
        return np.array([np.ones_like(rises), 2 * rises]), densities


def fit_regression(
    coding: Coding, first: int, examples: Examples
) -> tuple[ColumnRegression, Prediction, FittedTerms | None]:
    """The prediction is cross-fitted, and for all the examples."""
    values, odds, moments, filled, folds, groups = examples
    codes = groups.codes if groups.whole else groups.codes[:0]
    count, entries, classes = len(values), coding.encode(values), coding.classes(values)
    errors = np.moveaxis(moments[:count, :, 0] - entries[..., None], 2, 0)
    costs, errors = doubts(errors) * [0, 0, 0.5, 0.5], errors.reshape(len(errors), -1)
    blend = simplex_weights(errors @ errors.T, costs)
    regression, fitted = ColumnRegression(coding, blend, np.zeros(0)), None
    crossed, variances = regression.blended(moments)
    means, kept = crossed[:count], np.ones(len(folds))
    if coding.entries == 1:
        # A binary value says too little for weighted slopes. Its logit is weighted all the same.
        weights = odds if coding.indicators is None else np.ones(count)
        scores, given = entries[:, 0], (weights, crossed[:, 0], filled, first, folds)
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
    rest, amounts = np.flatnonzero(classes == len(coding.atoms)), None
    if len(coding.atoms) and len(rest) >= _AMOUNTS_PER_ENTRY * filled.shape[1] + 50:
        some, places = examples.with_values(rest)
        own, amounts, _ = fit_regression(replace(coding, atoms=np.zeros(0)), first, some)
        regression, amounts = replace(regression, amounts=own), amounts.at(places)
    elif coding.grid is not None:
        line = _line(means[rest, 0], entries[rest, 0], odds[rest])
        sizes = np.abs(entries[rest, 0] - line[0] - line[1] * means[rest, 0]) / np.sqrt(kept[rest])
        logs = np.log(sizes + 0.05 * np.median(sizes) + 1e-9)
        power = _line(np.log(variances[rest]) / 2, logs, odds[rest])[1]
        regression = replace(regression, line=line, power=float(np.clip(power, 0, 1.25)))
    if coding.class_count > 1:
        known = means, (variances * kept)[:count], amounts and amounts.at(np.arange(count))
        logit = _fit_logit(*regression.logit_terms(*known), classes, odds)
        regression = replace(regression, logit=logit)
    return regression, regression.given(crossed, variances, kept, amounts), fitted


def _line(x: Array, y: Array, weights: Array) -> tuple[float, float]:
    """Weighted least squares, with the prior N(1, ½) on the slope."""
    centre, level = np.average([x, y], axis=1, weights=weights)
    gaps, noise = weights * (x - centre), 2 * (y - x).var() + 1e-12
    slope = float((gaps @ y + noise) / (gaps @ x + noise))
    return float(level - slope * centre), slope


def _softmax(logit: Array, linear: Array, densities: Array) -> Array:
    odds = logit[-1] * densities
    for slopes, term in zip(logit[:-1].reshape(len(linear), -1), linear, strict=True):
        odds += slopes * term
    odds = np.exp(odds - odds.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _fit_logit(linear: Array, densities: Array, classes: Array, weights: Array) -> Array:
    """The posterior mode under weak normal priors, by Newton's method with step halving."""
    (size, _, count), cells = linear.shape, np.arange(len(classes))
    ridge = np.r_[np.full(count, 0.02), np.full((size - 1) * count, 0.5), 1.0]
    prior = np.r_[np.zeros(size * count), 0.7]

    def evaluate(logit: Array) -> tuple[float, Array]:
        shares = _softmax(logit, linear, densities)
        loss = ridge @ (logit - prior) ** 2 / 2 - weights @ np.log(shares[cells, classes] + 1e-300)
        return float(loss), shares

    logit, counts = prior.copy(), np.bincount(classes, weights, count)
    logit[:count] = np.log((counts + 0.1) / (weights @ evaluate(logit)[1]))
    loss, shares = evaluate(logit)
    # Each class has its own coefficient of a linear term, and all share that of the densities.
    terms, roots = np.concatenate([linear, densities[None]]), np.sqrt(weights)
    places = np.arange((size + 1) * count).reshape(-1, count).clip(max=size * count)
    seen = np.bincount(places[:, classes].ravel(), (terms[:, cells, classes] * weights).ravel())
    terms *= roots[:, None]
    for _ in range(_NEWTON_STEPS):
        products = terms * shares
        expected = np.column_stack([*products[:-1], products[-1].sum(axis=1)])
        hessian = np.diag(ridge) - expected.T @ expected
        np.add.at(hessian, (places[:, None], places), np.einsum("sck,tck->stk", products, terms))
        slope = roots @ expected - seen + ridge * (logit - prior)
        step = np.linalg.solve(hessian, slope)
        if step @ slope < 0.3:
            return np.asarray(logit - step)
        while (trial := evaluate(logit - step))[0] > loss and np.abs(step).max() > 1e-6:
            step /= 2
        logit, (loss, shares) = logit - step, trial
    return np.asarray(logit)
