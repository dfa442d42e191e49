"""One column's law given the rest of its row: a regression, and two quantile regression forests.

One forest (Meinshausen, 2006) is grown on the regression's residuals, which its donors lend, and
the other on the values themselves. The law mixes those at several leaf sizes, and exact
matches, with weights from cross-validation.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import donors, simd
from rankfill.kernels.noise import cell_normals
from rankfill.trees.coding import Coding
from rankfill.trees.forest import Forest, Grower, Tree
from rankfill.trees.matches import Matches, RareValues, group_correlation
from rankfill.trees.regression import ColumnRegression, Examples, Prediction, fit_regression
from rankfill.trees.stacking import BIAS_COST, doubts, simplex_weights
from rankfill.trees.terms import CoefficientErrors

_TREES = 48
_RESIDUAL_LEAVES = np.array([200, 40, 6])
_VALUE_LEAVES = np.array([100, 25, 6, 2])
_DISPERSION = 1.35
"""Among a few candidates, weights must vary more to vary a donor's chance as a bootstrap does."""
_FEW_TERMS = 15
_RESOLUTION = 1024


class Noise(NamedTuple):
    """The randomness of some draws, whose cells come pick after pick."""

    normals: Array
    """(picks, 2·classes + 3, any): for the regression's coefficients, and then for its misfit."""
    picks: Array
    """(picks,) uniforms that fix the donors' weights."""
    cells: Array
    """(2, cells) uniforms."""
    groups: Array
    """(labellings, cells) normals, which the cells of one group and pick share."""


@dataclass(frozen=True, eq=False)
class ColumnLaw:
    """Methods take what `Conditioned.predict` returns, and (labellings, cells) groups."""

    regression: ColumnRegression
    first: int
    """The column's first entry in the mixtures."""
    errors: CoefficientErrors
    parametric: float
    """The weight of the regression, with its residual forest."""
    numbers: Array
    """What donors lend: the training rows' residuals, and then their values."""
    forest: Forest
    weights: Array
    """(trees,) as in `kernels.donors.Laws`."""
    shifted: int
    """How many of the trees, the first ones, lend residuals."""
    matches: Matches | None
    match_weights: Array
    """What fully trusted matches take of the regression's weight."""
    misfit: float = 0.0
    """The size of the error that the law's form leaves, over that of its coefficients."""

    @property
    def coding(self) -> Coding:
        return self.regression.coding

    @property
    def entries(self) -> slice:
        return slice(self.first, self.first + self.coding.entries)

    def summarise(self, moments: Array, filled: Array, codes: Array, *questions: Array) -> Array:
        """What `kernels.donors.summarise` returns for its last four arguments."""
        prediction = self.regression.predict(moments, filled, codes)
        features = _features(prediction, moments, filled, self.first)
        spans = self.forest.leaves(features, np.arange(len(self.weights))[:, None])
        laws = self._laws(filled, prediction.shares, prediction.centres, prediction.scales)
        return donors.summarise(laws, spans, *questions)

    def normals(self, seed: int, picks: Array) -> Array:
        """As `Noise.normals`.

        A's slope on B and B's slope on A err together, so their normals are the same.
        """
        classes, size = self.coding.class_count, len(self.errors.root) + 1
        places = np.arange((2 * classes + 3) * size)
        normals = cell_normals(seed, places, np.full(len(places), self.first), picks)
        normals = normals.reshape(len(picks), -1, size)
        normals[:, classes, -1] = 0  # The donors' weights already move the residuals' mean.
        entries = np.arange(self.entries.start, self.entries.stop)[:, None]
        others = self.errors.linear[: size - 1]
        pairs = np.minimum(entries, others).ravel(), np.maximum(entries, others).ravel()
        shared = cell_normals(seed + 5, *pairs, picks).reshape(len(picks), len(entries), -1)
        own, directions = normals[:, : classes + 1, : len(others)], self._directions
        own += directions @ (shared - directions.T @ own)
        return normals

    def draw(self, moments: Array, filled: Array, codes: Array, noise: Noise) -> Array:
        """(cells,) values, under coefficients and donors' weights that are drawn for each pick."""
        prediction = self.regression.predict(moments, filled, codes, noise.groups)
        residual_spread, class_sizes = self._training
        count, leverage = self.errors.count, self.errors.leverage
        own, further = np.split(noise.normals, [len(class_sizes) + 1], axis=1)
        errors = self.errors.at(filled, own).clip(-1.5, 1.5)
        # A logit's error falls with its class's size. In an average row the factor has mean 1.
        spreads = np.sqrt(np.minimum(count / (class_sizes + 1), 0.4 / leverage))
        shares = prediction.shares * np.exp(errors[:, :-1] * spreads - leverage * spreads**2 / 2)
        shares /= shares.sum(axis=1, keepdims=True)
        centres = prediction.centres + prediction.scales * residual_spread * errors[:, -1]
        # Cross-fitted residuals already hold the coefficients' error once.
        laws = self._laws(filled, shares, centres, prediction.scales * np.sqrt(1 - leverage))
        features, forest = _features(prediction, moments, filled, self.first), self.forest
        keys = ((each * 2.0**53).astype(np.uint64) for each in (noise.picks, noise.cells[0]))
        values, uniforms = donors.candidates(laws, features, forest.nodes, forest.trees, *keys)
        weights = (-np.log(uniforms)) ** _DISPERSION
        if self.misfit:
            weights *= self._tilts(values, self.misfit * self.errors.at(filled, further), spreads)
        totals = weights.cumsum(axis=1)
        chosen = (totals < noise.cells[1, :, None] * totals[:, -1:]).sum(axis=1)
        return np.asarray(values[np.arange(len(values)), chosen])

    def _tilts(self, values: Array, errors: Array, spreads: Array) -> Array:
        """Factors on the chances of (cells, candidates) `values`, from (cells, classes + 2) errors
        of each class's log odds and of the score's mean and variance."""
        variances = (self.misfit * spreads) ** 2 * self.errors.leverage
        odds = errors[:, :-2] * spreads - variances / 2
        logs = np.take_along_axis(odds, self.coding.classes(values), axis=1)
        if self.coding.grid is not None:
            gaps = self.coding.scores(values)
            gaps -= gaps.mean(axis=1, keepdims=True)
            gaps /= gaps.std(axis=1, keepdims=True) + 1e-9
            logs += errors[:, -2, None] * gaps + errors[:, -1, None] * gaps**2 / 2**0.5
        return np.asarray(np.exp(logs.clip(-10, 10)))

    @cached_property
    def _training(self) -> tuple[float, Array]:
        """The residuals' root mean square, and each class's count."""
        residuals, values = self.numbers.reshape(2, -1)
        sizes = np.bincount(self.coding.classes(values), minlength=self.coding.class_count)
        return float(np.sqrt(np.square(residuals).sum() / max(sizes[-1], 1))), sizes

    @cached_property
    def _directions(self) -> Array:
        """(classes + 1, entries) orthonormal: the errors of logits and score that move an entry."""
        coding, sizes = self.coding, self._training[1]
        if coding.grid is not None:
            return np.eye(coding.class_count + 1)[:, -1:]
        coded = np.nan_to_num(coding.encode(coding.atoms))
        coded = np.sqrt(sizes)[:, None] * (coded - np.average(coded, axis=0, weights=sizes))
        left, _, right = np.linalg.svd(coded, full_matrices=False)
        return np.vstack([left @ right, np.zeros(coding.entries)])

    def _laws(self, filled: Array, shares: Array, centres: Array, scales: Array) -> donors.Laws:
        coding, count = self.coding, len(self.numbers) // 2
        atoms = np.tile(coding.atoms, (len(shares), 1))
        padded = np.zeros((len(shares), len(coding.atoms) + 1))
        padded[:, : shares.shape[1]] = self.parametric * shares
        if self.matches is not None:
            found, parts, trust = self.matches.find(filled, count)
            taken = (trust * self.match_weights).sum(axis=1, keepdims=True)
            atoms = np.hstack([self.numbers[count + found], atoms])
            padded = np.hstack([taken * parts, padded * (1 - taken / self.parametric)])
        grid = np.zeros(2) if coding.grid is None else coding.grid
        column = atoms, grid, coding.smooth, self.numbers, self.forest.donors, self.weights
        cells = padded, coding.places(centres), scales * coding.nodes_per_score
        return donors.Laws(*column, self.shifted, *cells)


class Learned(NamedTuple):
    law: ColumnLaw
    predicted: Array
    """(2, rows, outputs) from two independent sets of trees that were grown without the row's
    fold: each atom's chance if the column holds labels, and else the mean."""
    biases: tuple[float, float]
    """The shares of variance that this law misses in groups, and a monotone one in curves."""
    terms: Array
    """(rows, any) the whitened terms of the rows predicted."""


def _features(prediction: Prediction, moments: Array, filled: Array, first: int) -> Array:
    """The row with the regression's prediction in the column's own place, and more of it after."""
    extra = (
        prediction.amounts,
        prediction.shares[:, -1],
        np.log(prediction.scales),
        moments[:, 0, 0, 0],
        moments[:, 0, 0, -1],
    )
    width = filled.shape[1]
    features = np.zeros((len(filled), simd.padded(width + len(extra), np.float32)), np.float32)
    features[:, :width], features[:, width : width + len(extra)] = filled, np.transpose(extra)
    features[:, first : first + moments.shape[1]] = prediction.means
    features *= _RESOLUTION
    return np.asarray(np.rint(features.clip(-32_000, 32_000, out=features), out=features))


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

    features = _features(prediction, moments, filled, first)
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
