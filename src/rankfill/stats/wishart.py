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
