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
from rankfill.trees.forest import Forest
from rankfill.trees.matches import Matches
from rankfill.trees.regression import ColumnRegression, Prediction
from rankfill.trees.terms import CoefficientErrors

_DISPERSION = 1.35
"""Among a few candidates, weights must vary more to vary a donor's chance as a bootstrap does."""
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
        features = tree_features(prediction, moments, filled, self.first)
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
        # A logit's error falls with its class's size.
        spreads = np.sqrt(np.minimum(count / (class_sizes + 1), 0.4 / leverage))
        shares = prediction.shares * np.exp(errors[:, :-1] * spreads)
        shares /= shares.sum(axis=1, keepdims=True)
        centres = prediction.centres + prediction.scales * residual_spread * errors[:, -1]
        # Cross-fitted residuals already hold the coefficients' error once.
        laws = self._laws(filled, shares, centres, prediction.scales * np.sqrt(1 - leverage))
        features, forest = tree_features(prediction, moments, filled, self.first), self.forest
        keys = ((each * 2.0**53).astype(np.uint64) for each in (noise.picks, noise.cells[0]))
        values, uniforms = donors.candidates(laws, features, forest.nodes, forest.trees, *keys)
        weights = (-np.log(uniforms)) ** _DISPERSION
        if self.misfit:
            tilts = self._tilts(values, self.misfit * self.errors.at(filled, further), spreads)
            # Linear, so that over all picks each candidate keeps its chance.
            weights *= 1 + tilts - np.average(tilts, axis=1, weights=weights, keepdims=True)
        totals = weights.cumsum(axis=1)
        chosen = (totals < noise.cells[1, :, None] * totals[:, -1:]).sum(axis=1)
        return np.asarray(values[np.arange(len(values)), chosen])

    def _tilts(self, values: Array, errors: Array, spreads: Array) -> Array:
        """Changes in the log chances of (cells, candidates) `values`, from (cells, classes + 2)
        errors of each class's logit and of the score's mean and variance."""
        tilts = np.take_along_axis(errors[:, :-2] * spreads, self.coding.classes(values), axis=1)
        if self.coding.grid is not None:
            gaps = self.coding.scores(values)
            gaps -= gaps.mean(axis=1, keepdims=True)
            gaps /= gaps.std(axis=1, keepdims=True) + 1e-9
            tilts += errors[:, -2, None] * gaps + errors[:, -1, None] * (gaps**2 - 1) / 2**0.5
        return tilts.clip(-0.5, 0.5)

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


def tree_features(prediction: Prediction, moments: Array, filled: Array, first: int) -> Array:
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
