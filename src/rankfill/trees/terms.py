"""A sparse quadratic regression that gives plain effects back their full size.

Shrinkage and averaging predict well and flatten every slope a little, which biases an analysis of
the imputations. So the blended prediction is corrected along each linear term, square and product
that the data plainly show, under a prior that widens with its t statistic (adaptive ridge).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.donors import linear_errors

_MOST_PRODUCTS = 12
_MOST_LEVERAGE = 0.2
_SKETCH = 48
_REACH = 3.0
"""The factors of a product are clipped here, since a parabola extrapolates badly."""


@dataclass(frozen=True, eq=False)
class Terms:
    """b + coefficients·(1, b, the `linear` entries, the products of the `pairs`)."""

    linear: Array
    pairs: Array
    """(2, products)."""
    coefficients: Array

    def design(self, means: Array, filled: Array) -> Array:
        out = np.ones((len(means), 2 + len(self.linear) + self.pairs.shape[1]))
        out[:, 1], out[:, 2:] = means, _expanded(filled, self.linear, self.pairs)
        return out

    def corrected(self, means: Array, filled: Array) -> Array:
        return np.asarray(means + (self.design(means, filled) * self.coefficients).sum(axis=1))


@dataclass(frozen=True, eq=False)
class FittedTerms:
    terms: Terms
    cross_fitted: Array
    """(rows,) corrected predictions, each without its fold."""
    basis: Array
    """(training rows, terms) B, where BBᵀ is the regression's hat matrix."""
    curved: float
    """The variance that the products explain, over what is left."""


def fit_terms(
    scores: Array, odds: Array, means: Array, filled: Array, own: int, folds: Array
) -> FittedTerms:
    """From the first rows, which have `scores` and the weights `odds`.

    Entry `own` of `filled` is the column itself.
    """
    count, others = len(scores), np.delete(np.arange(filled.shape[1]), own)
    table = filled[:count, others]
    table = table - table.mean(axis=0)
    inverse = np.linalg.inv(table.T @ table + (0.1 + 1e-5 * count) * np.eye(len(others)))
    slopes = inverse @ (table.T @ (scores - scores.mean()).astype(np.float32))
    residuals = (scores - scores.mean() - table @ slopes.astype(np.float32)).astype(np.float32)
    noise = residuals @ residuals / max(count - len(others), 1) + 1e-12
    linear = slopes**2 / (np.diag(inverse) * noise) - _chance(len(others))
    # Where terms are few and rows many, even weak ones cost little to keep.
    linear += 5 * max(np.log(20 / len(others)), 0) * min(count / (40 * len(others)), 1) ** 2

    # Score tests of all products at once. The variance is robust to uneven noise.
    table = table.clip(-_REACH, _REACH)
    squares, sums = table**2, (table.T * residuals) @ table
    weights = residuals**2 + np.float32(noise / 4)
    spreads = (squares.T * weights) @ squares - (table.T @ table) ** 2 * noise / count
    statistics = np.triu(sums**2 / np.maximum(spreads, 1e-3 * count * noise))
    chances = _chance(len(others)) + 1, _chance(len(others) ** 2 / 2) + 3
    products = statistics - np.where(np.eye(len(others)), *chances)
    best = np.argsort(-products, axis=None)[: min(_MOST_PRODUCTS, (products > 0).sum())]

    pairs = others[np.array(np.unravel_index(best, products.shape))]
    terms = Terms(others[linear > 0], pairs, np.zeros(0))
    design, gaps = terms.design(means, filled), scores - means[:count]
    strengths = np.r_[1e9, count / 10, linear[linear > 0], products.flat[best]]
    sizes = np.r_[count, count * design[:count, 1:].var(axis=0)]
    sizes[2 : 2 + len(terms.linear)] = 1 / np.diag(inverse)[linear > 0]
    parts = [folds[:count] == fold for fold in range(folds.max() + 1)]
    weighted = design[:count] * odds[:, None]
    grams = np.array([weighted[rows].T @ design[:count][rows] for rows in parts])
    sides = np.array([gaps[rows] @ weighted[rows] for rows in parts])
    gram = grams.sum(axis=0) + np.diag(sizes / strengths + 1e-3)
    without = np.linalg.solve(gram - grams, (sides.sum(axis=0) - sides)[..., None])[..., 0]
    curved = np.max(statistics.flat[best] - chances[1], initial=0) / count
    return FittedTerms(
        Terms(terms.linear, pairs, np.linalg.solve(gram, sides.sum(axis=0))),
        means + np.einsum("rk,rk->r", design, without[folds]),
        design[:count] @ np.linalg.inv(np.linalg.cholesky(gram)).T,
        float(curved),
    )


@dataclass(frozen=True, eq=False)
class CoefficientErrors:
    """The sampling error of a regression with unit noise on all other entries and some products."""

    linear: Array
    pairs: Array
    centre: Array
    root: Array
    """(draws, terms) the symmetric root of the slopes' covariance, or a random sketch of it."""
    count: int

    @classmethod
    def of(
        cls, filled: Array, odds: Array, own: slice, pairs: Array, rng: np.random.Generator
    ) -> CoefficientErrors:
        """The sandwich covariance of least squares with the weights `odds`."""
        linear, count = np.delete(np.arange(filled.shape[1]), own), len(filled)
        design = _expanded(filled, linear, pairs)
        centre, size = design.mean(axis=0), design.shape[1]
        gaps = design - np.average(design, axis=0, weights=odds)
        weighted, ridge = gaps.T * odds, (2 + count / 200) * np.eye(size)
        bread = np.linalg.inv(weighted @ gaps + ridge)
        values, vectors = np.linalg.eigh(bread @ (weighted @ weighted.T + ridge) @ bread)
        root = vectors * np.sqrt(values * min(_MOST_LEVERAGE * count / size, 1)) @ vectors.T
        if size > _SKETCH:
            root = rng.standard_normal((_SKETCH, size)) @ root / np.sqrt(_SKETCH)
        return cls(linear, pairs, centre, root.astype(np.float32), count)

    @property
    def leverage(self) -> float:
        """The errors' variance in an average training row."""
        return min((len(self.centre) + 1) / self.count, _MOST_LEVERAGE)

    def whitened(self, filled: Array) -> Array:
        """(cells, draws) the terms, with about unit covariance among the training rows."""
        design = _expanded(filled, self.linear, self.pairs) - self.centre
        return np.asarray(design @ self.root.T * self.count**0.5)

    def at(self, filled: Array, normals: Array) -> Array:
        """(cells, outputs) for (picks, outputs, draws + 1) normals, the last for the intercept."""
        slopes = (normals[..., :-1] @ self.root).astype(np.float32)
        errors = linear_errors(_expanded(filled, self.linear, self.pairs) - self.centre, slopes)
        errors += normals[..., -1].repeat(len(filled) // len(normals), axis=0) / self.count**0.5
        return errors


def _expanded(filled: Array, linear: Array, pairs: Array) -> Array:
    one, two = (filled[:, each].clip(-_REACH, _REACH) for each in pairs)
    return np.ascontiguousarray(np.hstack([filled[:, linear], one * two]))


def _chance(terms: float) -> float:
    """The squared t statistic that a few among so many useless terms reach."""
    return float(max(2 * np.log(terms / 8), 0.2))
