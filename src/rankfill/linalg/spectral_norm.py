"""Bounds from both sides on the largest singular value of a sparse matrix.

Lanczos iteration on MᵀM gives Ritz values, which are lower bounds. It also gives an upper bound
(van Dorsselaer, Hochstenbach and van der Vorst): step k's unit vector is p_k(MᵀM) times the random
start, so p_k(σ²) ≤ 1/γ, where γ is the start's component along the leading singular vector. A
small residual could not do this job: at a solver's optimum dozens of singular values tie at the
top, and a Ritz vector among them has a tiny residual whether or not a larger one is hiding.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import scipy

from rankfill.arrays import Array
from rankfill.linalg.sparse import SparseMatrix

RISK = 1e-6
"""The chance, over the random start, that the upper bounds of one run fail."""

_MOST_STEPS = 3000


@dataclass(frozen=True)
class Bounds:
    lower: float
    upper: float


class SpectralNorm:
    """Iterating yields ever tighter `Bounds` on ‖matrix‖₂."""

    def __init__(self, matrix: SparseMatrix, rng: np.random.Generator) -> None:
        self._matrix = matrix
        self._start = rng.standard_normal(matrix.shape[1])
        self._start /= np.linalg.norm(self._start)
        self._diagonal: list[float] = []
        self._beside: list[float] = []

    def __iter__(self) -> Iterator[Bounds]:
        due = 8
        for _, diagonal, beside in islice(self._lanczos(), _MOST_STEPS):
            self._diagonal.append(diagonal)
            self._beside.append(beside)
            if len(self._diagonal) >= due:
                due += max(8, due // 5)
                yield self._bounds()
        yield self._bounds()

    def leading_vector(self) -> Array:
        """(columns,) the Ritz vector of the last lower bound. Running again saves the memory."""
        last = len(self._diagonal) - 1
        _, weights = scipy.linalg.eigh_tridiagonal(
            self._diagonal, self._beside[:-1], select="i", select_range=(last, last)
        )
        combined = np.zeros_like(self._start)
        for weight, (vector, _, _) in zip(weights[:, 0], self._lanczos(), strict=False):
            combined += weight * vector
        return combined

    def _lanczos(self) -> Iterator[tuple[Array, float, float]]:
        vector, previous, beside = self._start, self._start, 0.0
        while True:
            image = self._matrix.normal_times(vector)
            image -= beside * previous
            diagonal = float(vector @ image)
            image -= diagonal * vector
            beside = float(np.sqrt(image @ image))
            yield vector, diagonal, beside
            if beside == 0:
                return
            vector, previous = image / beside, vector

    def _bounds(self) -> Bounds:
        ritz = scipy.linalg.eigvalsh_tridiagonal(
            self._diagonal, self._beside[:-1], lapack_driver="sterf"
        )
        top = max(float(ritz[-1]), 0.0)
        if self._beside[-1] == 0 or top == 0:
            return Bounds(top**0.5, top**0.5)
        # p_k(t) = ∏(t − ritz) / ∏ beside, and |γ| < δ has a chance of at most δ √(2n/π).
        least_component = RISK * np.sqrt(np.pi / (2 * len(self._start)))
        goal = np.log(self._beside).sum() - np.log(least_component)
        # log p_k is convex in log(t − top), so Newton's steps from above stay above the root.
        below, excess = top - ritz, np.exp(goal / len(ritz))
        for _ in range(40):
            change = (np.log(below + excess).sum() - goal) / (excess / (below + excess)).sum()
            excess *= np.exp(-change)
            if change < 0.01 or excess < 1e-16 * top:
                break
        return Bounds(top**0.5, float(top + excess) ** 0.5)


def rough_norm(matrix: SparseMatrix, rng: np.random.Generator) -> float:
    """A lower bound on ‖matrix‖₂, as a rule within a few percent."""
    return next(iter(SpectralNorm(matrix, rng))).lower
