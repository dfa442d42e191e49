"""From stacks of matrices to their singular values, and back by uniform singular vectors."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array

_BATCH_CELLS = 2**16


def singular_values(stack: Array) -> Array:
    """(..., min(n, m)) descending. A matrix that is not finite gives all NaN, or all ∞."""
    finite: Array = np.asarray(np.isfinite(stack).all(axis=(-2, -1)))
    if finite.all():
        return np.linalg.svdvals(stack)
    values = np.linalg.svdvals(np.where(finite[..., None, None], stack, 0.0))
    return np.where(finite[..., None], values, np.abs(stack).max(axis=(-2, -1))[..., None])


def attach_haar_factors(values: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """(count, *shape) matrices U diag(s) Vᵀ from (count, min(shape)) values, U and V uniform."""
    matrices = np.empty((len(values), *shape))
    batch = 1 + _BATCH_CELLS // (shape[0] * shape[1])
    for start in range(0, len(values), batch):
        part = values[start : start + batch]
        left, right = (_haar_frames(len(part), side, min(shape), rng) for side in shape)
        np.matmul(left * part[:, None, :], right.mT, out=matrices[start : start + batch])
    return matrices


def _haar_frames(count: int, rows: int, cols: int, rng: np.random.Generator) -> Array:
    frames, triangles = np.linalg.qr(rng.standard_normal((count, rows, cols)))
    # LAPACK's choice of signs depends on the matrix; only a positive diagonal gives the Haar law.
    signs: Array = np.copysign(1.0, np.linalg.diagonal(triangles))
    uniform: Array = frames * signs[:, None, :]
    return uniform
