"""The nuclear norm, its proximal operator and the projection onto its ball.

Each takes one trusted float matrix or a stack of them, shape (..., rows, columns).
"""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array


def nuclear_norm(matrix: Array) -> Array:
    """(...) ‖X‖*, the sum of the singular values."""
    return np.asarray(np.linalg.svd(matrix, compute_uv=False).sum(axis=-1))


def soft_threshold(singular_values: Array, threshold: float | Array) -> Array:
    """(..., k) values less the threshold, one or (...) of them, and never below zero."""
    return np.asarray(np.maximum(singular_values - np.asarray(threshold)[..., None], 0.0))


def ball_threshold(singular_values: Array, radius: float | Array) -> Array:
    """(...) the least threshold that brings descending (..., k) values to a sum within `radius`.

    θ = max(0, max_j (s₁ + … + s_j − radius) / j).
    """
    excess = np.cumsum(singular_values, axis=-1) - np.asarray(radius)[..., None]
    counts = np.arange(1, singular_values.shape[-1] + 1)
    return np.asarray(np.max(excess / counts, axis=-1, initial=0.0))


def shrink(matrix: Array, threshold: float | Array) -> Array:
    """argmin ½‖X − matrix‖² + threshold·‖X‖*, which is U (s − threshold)₊ Vᵀ."""
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    return compose(u, soft_threshold(s, threshold), vt)


def project(matrix: Array, radius: float | Array) -> Array:
    """The nearest matrix, in Frobenius norm, with ‖X‖* ≤ radius."""
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    return compose(u, soft_threshold(s, ball_threshold(s, radius)), vt)


def compose(u: Array, s: Array, vt: Array) -> Array:
    """U diag(s) Vᵀ from (..., rows, k), (..., k) and (..., k, columns)."""
    return np.asarray((u * s[..., None, :]) @ vt)
