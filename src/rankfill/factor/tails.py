"""Heavy tails as a scale mixture: a cell's variance is multiplied by one of a few numbers.

Unlike a Student t, this leaves the noise of the other cells normal when only a few are outliers.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array

VARIANCES = np.array([1, 6, 50, 1e3, 1e5, 1e9])
PRIOR_COUNTS = np.array([20, 1, 0.2, 0.1, 0.05, 0.05])
PREDICTED = 3
"""Predictions leave out the later classes: they are gross errors, which nobody wants imputed."""


@dataclass
class Tails:
    shares: Array
    """Of the first so many classes of `VARIANCES`, under a Dirichlet prior."""
    weights: Array
    """(cells,) one over each cell's multiplier."""
    held: bool = False
    """Whether empirical Bayes has fixed both."""

    @classmethod
    def light(cls, cells: Array, classes: int = len(VARIANCES)) -> Tails:
        """At the prior's mean, with weights of 1 in an array like `cells`."""
        return cls(PRIOR_COUNTS[:classes] / PRIOR_COUNTS[:classes].sum(), np.ones_like(cells))

    def heights_and_precisions(self) -> tuple[Array, Array]:
        """(classes,) each: class k has chance ∝ heights_k·exp(−precisions_k·z²/2)."""
        precisions = 1 / VARIANCES[: len(self.shares)]
        return np.maximum(self.shares, 1e-200) * np.sqrt(precisions), precisions

    def update(self, counts: Array, rng: np.random.Generator) -> None:
        """Draw the shares, given how many cells each class has."""
        self.shares = rng.dirichlet(PRIOR_COUNTS[: len(counts)] + counts)


def predicted(shares: Array | None) -> Array:
    """(2, classes) the multipliers and the probabilities that predictions use."""
    kept = np.ones(1) if shares is None else shares[:PREDICTED]
    return np.stack([VARIANCES[: len(kept)], kept / kept.sum()])
