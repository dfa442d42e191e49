"""The leading singular triplets of a sparse matrix that changes a little between calls."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.kernels import simd
from rankfill.linalg.sparse import SparseMatrix

_SPARE = 4
_SETTLING = 6
"""Rounds before new random directions are believed. Until then their values are far too low."""
_FREE_WIDTH = 64
_MOST_DEGREE = 8
_MOST_ROUNDS = 10
"""Values close to the threshold converge slowly, but the next call carries their work on."""


class LeadingSubspace:
    """Subspace iteration on a tall matrix, each call starting from the last one's answer."""

    def __init__(self, side: int, rank: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._basis = np.zeros((side, 0))
        self._age = 0
        """Rounds since the basis was last widened."""
        self._widen(rank + _SPARE)

    def refine(self, matrix: SparseMatrix) -> tuple[Array, Array, Array, Array]:
        """One round: U, s and V with matrix·V = U·diag(s), and the lengths of MᵀU − V·diag(s)."""
        image = matrix.times(self._basis)
        squares, turn = np.linalg.eigh(image.T @ image)
        floor = 1e-16 * squares[-1] + np.finfo(np.float64).tiny
        s, turn = np.sqrt(np.maximum(squares[::-1], floor)), turn[:, ::-1]
        u, v = image @ (turn / s), self._basis @ turn
        back = matrix.times(u, transposed=True)
        self._basis, self._age = np.linalg.qr(back)[0], self._age + 1
        return u, s, v, np.linalg.norm(back - v * s, axis=0)

    def above(
        self, matrix: SparseMatrix, threshold: float, accuracy: float
    ) -> tuple[Array, Array, Array]:
        """U, s and V for every s above the threshold, aiming at residuals within `accuracy`.

        One call at most doubles a wide basis. A caller whose step has overshot, lifting thousands
        of values over the threshold, learns that from the leading ones.
        """
        rounds, widest = 0, max(_FREE_WIDTH, 2 * self._basis.shape[1])
        while rounds < _MOST_ROUNDS:
            rounds += 1
            u, s, v, errors = self.refine(matrix)
            rank = int(np.count_nonzero(s > threshold))
            if len(s) == len(v):
                break
            if rank + _SPARE > len(s):
                if len(s) >= widest:
                    break
                memory.require(50 * len(s) * sum(matrix.shape), f"a rank above {rank:,}")
                self._widen(rank + max(_SPARE, rank // 2))
                rounds = 0
            elif self._age < _SETTLING:
                continue
            # The first value left out must be known to stay out, or to matter little.
            elif np.linalg.norm(errors[:rank]) <= accuracy and (
                s[rank] + errors[rank] <= threshold + accuracy
            ):
                break
            elif rounds > 3:  # Plain rounds are cheaper, and enough wherever there is a gap.
                self._filter(matrix, s[0], s[-1])
        self._basis = self._basis[:, : simd.padded(2 * rank + _SPARE, np.float64)]
        return u[:, :rank], s[:rank], v[:, :rank]

    def _filter(self, matrix: SparseMatrix, top: float, edge: float) -> None:
        """Apply the Chebyshev polynomial in MᵀM that best damps all values under `edge`.

        Its degree is held to where the top value, growing fastest, does not drown the others.
        """
        degree = min(_MOST_DEGREE, int(12 / np.arccosh(2 * (1.001 * top / edge) ** 2 - 1)))
        previous = block = self._basis
        for done in range(degree):
            mapped = matrix.times(matrix.times(block), transposed=True) * (2 / edge**2) - block
            previous, block = block, 2 * mapped - previous if done else mapped
        self._basis = np.linalg.qr(block)[0]

    def _widen(self, width: int) -> None:
        side, held = self._basis.shape
        self._age = 0
        fresh = self._rng.standard_normal((side, min(simd.padded(width, np.float64), side) - held))
        self._basis = np.linalg.qr(np.hstack([self._basis, fresh]))[0]
