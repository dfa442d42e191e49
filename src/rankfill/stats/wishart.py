"""Square stand-ins for wide Gaussian matrices, whose cost does not grow with the long side."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array


def wishart_roots(count: int, side: int, freedom: int, rng: np.random.Generator) -> Array:
    """(count, side, side) Bartlett factors L: LLᵀ has the law of GGᵀ, G Gaussian side × freedom."""
    roots = np.zeros((count, side, side))
    rows, cols = np.tril_indices(side, -1)
    roots[:, rows, cols] = rng.standard_normal((count, len(rows)))
    diagonal = np.arange(side)
    roots[:, diagonal, diagonal] = np.sqrt(rng.chisquare(freedom - diagonal, (count, side)))
    return roots


def wishart_eigenvalues(count: int, side: int, freedom: int, rng: np.random.Generator) -> Array:
    """(count, side) ascending eigenvalues of GGᵀ in O(side²), from G's bidiagonal form."""
    from scipy.linalg.lapack import dsterf

    on = rng.chisquare(freedom - np.arange(side), (count, side))
    if side == 1:
        return on
    below = rng.chisquare(np.arange(side - 1, 0, -1), (count, side - 1))
    off_diagonals = np.sqrt(on[:, :-1] * below)
    on[:, 1:] += below
    for diagonal, off_diagonal in zip(on, off_diagonals, strict=True):
        diagonal[:] = dsterf(diagonal, off_diagonal)[0]
    # Rounding can leave an eigenvalue that is nearly zero on the wrong side of it.
    return np.sort(np.abs(on))
