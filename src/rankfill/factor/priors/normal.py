"""The prior on an axis whose lines are exchangeable, and what the other priors build on.

Column k of the side's offsets and factors has independent innovations

    x_ik − centre_k − regression_ik  ~  N(0, 1 / (precision_k · weights_i)),

which Gamma weights make a Student t. A factor's centre has a normal prior that scales with
precision_k, so that its energy is precision_k times a quadratic form. The offsets' centre is
standard normal: else one side's offsets would have to vary just to carry the overall mean.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.factor import hierarchy
from rankfill.factor.backends.base import Job
from rankfill.factor.priors.regression import Regression
from rankfill.threads import Threads

CENTRE_WEIGHT = 0.2
"""The centre's prior is worth this many lines."""
MIN_SHAPE = 2.0


@dataclass
class NormalPrior:
    centre: Array
    """(1 + rank,), as is `precision`."""
    precision: Array
    learned: tuple[bool, bool]
    """Whether the offsets' precision is, and the factors'. One side's are 1, to fix the scale."""
    prior_shape: float
    prior_rates: Array
    """(2,) of the Gamma priors on those precisions."""
    weights: Array
    """(lines,)."""
    shape: float
    """Of the Gamma prior on the weights; ∞ makes them all 1."""
    heavy: bool
    """Whether the shape may be finite."""
    held: bool = field(default=False, kw_only=True)
    """Whether empirical Bayes has fixed the weights."""
    regression: Regression | None = field(default=None, kw_only=True)

    def basics(self) -> dict[str, Any]:
        """The fields that every prior has, from which to make one of another kind."""
        return {each.name: getattr(self, each.name) for each in fields(NormalPrior)}

    def means(self) -> Array:
        """(lines, 1 + rank), or (1, 1 + rank) where all lines have the same."""
        centre = self.centre.astype(self.weights.dtype)[None]
        return centre if self.regression is None else centre + self.regression.fitted(centre.dtype)

    @property
    def uses_mask(self) -> bool:
        return self.regression is not None and self.regression.design.has_mask

    def jobs(self, factors: Array, blocks: list[range], rng: np.random.Generator) -> list[Job]:
        """Sets of lines whose conditionals are independent."""
        mean, precision = self.means(), self.precision.astype(factors.dtype)[None]
        uneven = (self.weights != 1).any()

        def job(lines: range) -> Job:  # It holds its own lines alone, as it may go to a worker.
            part = slice(lines.start, lines.stop)
            weights = self.weights[part, None] if uneven else 1
            return partial(
                _of_lines, lines, mean if len(mean) == 1 else mean[part], precision, weights
            )

        return list(map(job, blocks))

    def tridiagonal(self) -> tuple[Array, Array]:
        """Each column's precision matrix: (lines, 1 + rank) diagonals, and the entries below."""
        diagonal = np.outer(self.weights, self.precision.astype(self.weights.dtype))
        return diagonal, np.zeros_like(diagonal)

    @property
    def terms(self) -> int:
        """The number of normal terms in each factor's energy."""
        return len(self.weights) + 1 + (len(self.regression.slopes) if self.regression else 0)

    @property
    def centre_precision(self) -> Array:
        # Offsets that are pinned must be so at 0, where float32 resolves their tiny spread.
        precision = CENTRE_WEIGHT * self.precision
        precision[0] = 1 if self.learned[0] else max(1, self.precision[0])
        return precision

    def _slope_forms(self) -> tuple[Array, Array]:
        """As `_innovation_forms`, for the slopes of the regression."""
        size = len(self.centre)
        if self.regression is None:
            return np.zeros((0, size, size)), np.zeros((size, 0))
        return self.regression.forms(), np.eye(2)[np.minimum(np.arange(size), 1)]

    def forms(self, factors: Array) -> tuple[Array, Array]:
        """(terms, size, size) F and (size, terms) c: column k has energy Σ_t c_kt F_tkk / 2.

        The size is 2 + rank, since a constant comes last.
        """
        grams, shares = self._innovation_forms(factors - self.means())
        if self.regression is not None:
            slopes = self._slope_forms()
            grams, shares = np.concatenate([grams, slopes[0]]), np.hstack([shares, slopes[1]])
        size, terms = len(self.centre) + 1, len(grams) + 1
        forms, mix, centre = np.zeros((terms, size, size)), np.zeros((size, terms)), np.ones(size)
        centre[:-1] = self.centre
        forms[0], forms[1:, :-1, :-1] = centre[:, None] * centre, grams
        mix[:-1, 0], mix[:-1, 1:] = self.centre_precision, shares * self.precision[:, None]
        return forms, mix

    def _innovation_forms(self, deviations: Array) -> tuple[Array, Array]:
        """Gram matrices, and their (1 + rank, terms) multipliers, of which the first are 1."""
        deviations *= np.sqrt(self.weights)[:, None]
        return (deviations.T @ deviations)[None], np.ones((len(self.centre), 1))

    def transform(self, matrix: Array) -> None:
        """Follow a change of (offset, factors) to (offset, factors, 1)·matrix."""
        self.centre = self.centre @ matrix[:-1] + matrix[-1]
        if self.regression is not None:
            self.regression.slopes = self.regression.slopes @ matrix[:-1]

    def resize(self, added: Array, kept: int) -> None:
        """Keep the first `kept` columns' parameters, and add columns of the given precisions."""
        self.precision = np.append(self.precision[:kept], added)

    def update_means(self, factors: Array, rng: np.random.Generator) -> None:
        """Draw the centre, then the regression."""
        regression = self.regression
        # Its features are centred, so with equal weights the two are independent.
        even = type(self) is NormalPrior and (self.weights == 1).all()
        fitted = 0 if even or regression is None else regression.fitted(factors.dtype)
        count, total = self._centre_sums(factors - fitted if np.ndim(fitted) else factors)
        count = count + self.centre_precision / self.precision
        spread = 1 / np.sqrt(count * self.precision)
        self.centre = total / count + spread * rng.standard_normal(len(total))
        if regression is not None:
            deviations = factors - self.centre.astype(factors.dtype)
            forms = None if even else self._innovation_forms
            regression.update(deviations, self.precision, forms, rng)

    def _centre_sums(self, factors: Array) -> tuple[Any, Array]:
        return self.weights.sum(dtype=np.float64), self.weights @ factors

    def update_variances(
        self, factors: Array, rng: np.random.Generator, threads: Threads, *, shape_too: bool
    ) -> None:
        """Draw the precisions, then the weights."""
        size, column = len(self.centre), np.minimum(np.arange(len(self.centre)), 1)
        learned, shape = (
            np.array(self.learned)[column],
            self.prior_shape + (self.terms - 1 + column) / 2,
        )
        grams, mix = self._slope_forms()
        energies = np.einsum("kt,tkk->k", mix, grams) + column * CENTRE_WEIGHT * self.centre**2
        rates = self.prior_rates[column] + energies / 2
        weighted = self.heavy and not self.held and (shape_too or self.shape < np.inf)
        squares = self._squared_innovations(factors - self.means(), shape, rates, learned, rng)
        rates += self.weights @ squares / 2
        self.precision[learned] = rng.standard_gamma(shape[learned]) / rates[learned]
        if weighted:
            sums = (squares @ self.precision.astype(squares.dtype)).astype(np.float64)
            counts = np.full(len(sums), size)
            if shape_too:
                self.shape = hierarchy.draw_shape(counts, sums, MIN_SHAPE, rng, threads)
            weights = hierarchy.draw_weights(counts, sums, self.shape, rng)
            self.weights = weights.astype(squares.dtype)

    def _squared_innovations(
        self,
        deviations: Array,
        shape: Array,
        rates: Array,
        learned: Array,
        rng: np.random.Generator,
    ) -> Array:
        """(lines, 1 + rank). The other arguments serve a prior that first draws their filter."""
        return np.asarray(np.square(deviations, out=deviations))


def _of_lines(
    lines: range, mean: Array, precision: Array, weights: Array | int
) -> tuple[range, dict[str, Any]]:
    return lines, {"precision": weights * precision, "mean": mean}
