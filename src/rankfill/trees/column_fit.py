"""Fitting one column's law: cross-validation weighs the regression, the forests and the matches."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.trees.coding import Coding
from rankfill.trees.conditional import ColumnLaw, tree_features
from rankfill.trees.forest import Forest, Grower, Tree
from rankfill.trees.matches import RareValues, group_correlation
from rankfill.trees.regression import Examples, Prediction, fit_regression
from rankfill.trees.stacking import BIAS_COST, doubts, simplex_weights
from rankfill.trees.terms import CoefficientErrors

_TREES = 48
_RESIDUAL_LEAVES = np.array([200, 40, 6])
_VALUE_LEAVES = np.array([100, 25, 6, 2])
_FEW_TERMS = 15


class Learned(NamedTuple):
    law: ColumnLaw
    predicted: Array
    """(2, rows, outputs) from two independent sets of trees that were grown without the row's
    fold: each atom's chance if the column holds labels, and else the mean."""
    biases: tuple[float, float]
    """The shares of variance that this law misses in groups, and a monotone one in curves."""
    terms: Array
    """(rows, any) the whitened terms of the rows predicted."""


def fit_conditional(
    coding: Coding, first: int, examples: Examples, rare: RareValues, rng: np.random.Generator
) -> Learned:
    """Learn from the examples that have values, which are sorted, and predict the others."""
    values, odds, moments, filled, folds, groups = examples
    count, (regression, prediction, fitted) = len(values), fit_regression(coding, first, examples)
    classes, scores = coding.classes(values), coding.encode(values)[:, 0]
    rest, residuals = np.flatnonzero(classes == len(coding.atoms)), np.zeros(count)
    if coding.grid is not None:
        residuals[rest] = (scores[rest] - prediction.centres[rest]) / prediction.scales[rest]
        rest = rest[np.argsort(residuals[rest], kind="stable")]
    typical = _resampled(rest, odds[rest])
    standard = (values - values.mean()) / values.std()

    def value_target() -> Array:
        """Classes get random scores, so that the trees together separate them all."""
        contrasts = rng.standard_normal(coding.class_count)[classes]
        if coding.indicators is not None:
            return np.asarray(contrasts)
        return np.asarray((standard if rng.random() < 0.5 else scores) + 0.5 * contrasts)

    features = tree_features(prediction, moments, filled, first)
    reach = 4 * residuals[rest].std() if len(rest) else 0
    on_residuals = Grower(features, rest, lambda: residuals.clip(-reach, reach), rng)
    on_values = Grower(features, np.arange(count), value_target, rng)

    # The laws are scored on the classes' chances, and on the mean in half standard deviations.
    outputs, base = np.eye(coding.class_count)[classes], prediction.shares
    unit, shifts = values.std() / 2, np.zeros((2, 1, len(base), base.shape[1]))
    if not coding.labelled:
        means, slopes = _mean_and_slope(coding, prediction, residuals[typical])
        outputs, base = np.c_[values / unit, outputs], np.c_[means / unit, base]
        shifts = np.zeros((2, 1 + len(_RESIDUAL_LEAVES) * bool(len(rest)), *base.shape))
        if len(rest):
            centred = residuals[:, None] - residuals[typical].mean()
            moves = on_residuals.cross_validate(centred, _RESIDUAL_LEAVES, folds)
            shifts[:, 1:, :, 0] = moves[..., 0] * slopes / unit
    direct = on_values.cross_validate(outputs, _VALUE_LEAVES, folds)
    contrast = rng.standard_normal(base.shape[1]) if coding.labelled else np.eye(base.shape[1])[0]
    gaps = (outputs - base[:count]) @ contrast
    gaps = (gaps - gaps.mean()).clip(-3 * gaps.std(), 3 * gaps.std())
    matches = rare.matches(gaps)
    matched = np.zeros((2, 0, *base.shape))
    if matches is not None:
        found, parts, trust = matches.find(filled, count, folds)
        moves = np.einsum("rd,rdk->rk", parts, outputs[found]) - base
        matched = np.stack([base + trust.T[..., None] * moves] * 2)
    candidates = np.concatenate([base + shifts, matched, direct], axis=1)
    basis = np.zeros((count, 0)) if fitted is None else fitted.basis
    weights, excess = _weigh(candidates[:, :, :count] - outputs, basis, on_values.repeats)
    predicted = np.einsum("c,hcpk->hpk", weights, candidates[:, :, count:])

    own, match_weights, others = np.split(weights, [shifts.shape[1], -len(_VALUE_LEAVES)])
    own[0] += match_weights.sum()
    trees, tree_weights = [], []
    if len(rest) and own[0]:  # The regression alone has one leaf.
        trees.append(Tree(np.zeros((0, 4), np.int16), typical.astype(np.int16), count))
        tree_weights.append(own[0] / own.sum())
    for weight, leaf in zip(own[1:], _RESIDUAL_LEAVES, strict=False):
        copies = round(weight * _TREES)
        trees += [on_residuals.grow(leaf) for _ in range(copies)]
        tree_weights += [weight / copies / own.sum() for _ in range(copies)]
    shifted = len(trees)
    for weight, leaf in zip(others, _VALUE_LEAVES, strict=True):
        copies = round(weight * _TREES)
        trees += [on_values.grow(leaf, offset=count) for _ in range(copies)]
        tree_weights += [weight / copies for _ in range(copies)]
    if len(rest):
        # The final mixtures are twice as many as the cross-fitted ones, and a little more precise.
        excess = excess / max(own.sum(), 0.1) + 0.08 * regression.blend[2:].sum()
        narrowing = 1 - np.sqrt(np.clip(1 - excess, 0.5, 1))
        residuals[rest] -= narrowing * (residuals[rest] - residuals[typical].mean())
    forest = np.r_[residuals, values], Forest.of(trees), np.array(tree_weights), shifted
    pairs = np.zeros((2, 0), int) if fitted is None else fitted.terms.pairs
    errors = CoefficientErrors.of(
        filled[:count], odds, slice(first, first + coding.entries), pairs, rng
    )
    matching = matches if match_weights.any() else None, match_weights
    law = ColumnLaw(regression, first, errors, float(own.sum()), *forest, *matching)
    predicted = predicted if coding.labelled else predicted[..., :1] * unit
    grouped = sum(group_correlation(gaps, codes[:count]) for codes in groups.codes)
    return Learned(
        law,
        predicted,
        (grouped, 0.0 if fitted is None else fitted.curved),
        errors.whitened(filled[count:]),
    )


def _resampled(rows: Array, weights: Array) -> Array:
    """A systematic sample of as many rows, in the same order."""
    shares = (np.arange(len(rows)) + 0.5) / len(rows)
    return np.asarray(rows[np.cumsum(weights).searchsorted(shares * weights.sum())])


def _weigh(errors: Array, basis: Array, repeats: int) -> tuple[Array, float]:
    """The candidates' weights, from their (2, candidates, rows, outputs) errors.

    The product of two independent sets' errors is free of the trees' own noise, so it estimates the
    loss of an endless forest. Their difference shows what a finite one adds. Departures from the
    first candidate along the regression's `basis` would bias slopes, and cost extra.

    Also returns the variance that mixing adds, over the first candidate's squared error: a mixture
    of calibrated laws is too wide by twice the variance of their means (Gneiting and Ranjan, 2013).
    """
    one, two = errors.reshape(2, errors.shape[1], -1)
    gram, noise = one @ two.T, np.square(one - two).sum(axis=1) * repeats / 2
    one, two = (basis.T @ (errors - errors[:, :1])).reshape(2, errors.shape[1], -1)
    # Many slopes depart from the regression's by its own noise alone.
    losses = gram + BIAS_COST * min(1, _FEW_TERMS / max(basis.shape[1], 1)) ** 2 * one @ two.T
    costs = noise / _TREES + doubts(errors.mean(axis=0)) * 0.75
    weights = simplex_weights((losses + losses.T) / 2, costs)
    weights[weights * _TREES < 0.6] = 0
    weights /= weights.sum()
    excess = 2 * (weights @ np.diag(gram) - weights @ gram @ weights) / (gram[0, 0] + 1e-300)
    return weights, float(excess)


def _mean_and_slope(
    coding: Coding, prediction: Prediction, residuals: Array
) -> tuple[Array, Array]:
    """The regression's mean value, and its rise with the mean of the sorted `residuals`."""
    means = prediction.shares[:, : len(coding.atoms)] @ coding.atoms
    if coding.grid is None:
        return means, np.zeros(len(means))
    edges = np.linspace(0, len(residuals), min(16, len(residuals)) + 1).astype(int)
    nodes = np.add.reduceat(residuals, edges[:-1]) / np.diff(edges)
    places = coding.places(prediction.centres[:, None] + prediction.scales[:, None] * nodes)
    values = coding.grid.take(np.rint(places).astype(int), mode="clip")
    gaps, share = nodes - nodes.mean(), prediction.shares[:, -1]
    return means + share * values.mean(axis=1), share * (values @ gaps) / (gaps @ gaps + 1e-300)
