"""Heavy tails as a scale mixture: a cell's variance is multiplied by one of a few numbers.

Unlike a Student t, this leaves the noise of the other cells normal when only a few are outliers.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.backends.local import Backend
from rankfill.kernels.cells import draw_classes
from rankfill.threads import Threads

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

    def update(
        self,
        data: Backend,
        residuals: Array,
        lines: tuple[Array, Array],
        min_variance: float,
        rng: np.random.Generator,
        threads: Threads,
    ) -> None:
        """Draw each measured cell's class, then the shares. `lines` are the other weights."""
        pattern, key = data.by_row, rng.integers(2**64, dtype=np.uint64)
        precisions = 1 / VARIANCES[: len(self.shares)]
        heights = np.maximum(self.shares, 1e-200) * np.sqrt(precisions)
        cells = (pattern.starts, pattern.others, residuals, lines[0], lines[1] * data.measured)

        def work(rows: range) -> Array:
            span = (rows.start, rows.stop)
            return draw_classes(*cells, min_variance, span, heights, precisions, key, self.weights)

        counts = sum(threads.map(work, pattern.blocks))
        self.shares = rng.dirichlet(PRIOR_COUNTS[: len(heights)] + counts)


def predicted(shares: Array | None) -> Array:
    """(2, classes) the multipliers and the probabilities that predictions use."""
    kept = np.ones(1) if shares is None else shares[:PREDICTED]
    return np.stack([VARIANCES[: len(kept)], kept / kept.sum()])
