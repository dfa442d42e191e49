"""Decompositions of tall blocks through their small Gram matrices, which BLAS forms fast."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array

_GATHERED = 2**15


def _gram_root(block: Array) -> Array:
    """Lower-triangular L with LLᵀ = blockᵀblock, invertible even if columns vanish or repeat."""
    gram = (block.T @ block).astype(np.float64)
    precision = np.finfo(block.dtype)
    lengths = np.sqrt(np.diag(gram) + float(precision.tiny))
    # Easing the cosines, rather than adding to the diagonal, leaves orthogonal columns exact.
    cosines = gram / lengths / lengths[:, None] * (1 - 4 * len(gram) * float(precision.eps))
    np.fill_diagonal(cosines, 1.0)
    return np.asarray(lengths[:, None] * np.linalg.cholesky(cosines))


def singular_basis(left: Array, right: Array) -> tuple[Array, Array, Array]:
    """(k, k) P, (k,) s and (k, k) Q such that (left·P) diag(s) (right·Q)ᵀ = left·rightᵀ is an SVD.

    The product is always kept. The vectors are orthonormal as far as each block's columns are
    independent, whatever their lengths.
    """
    left_root, right_root = _gram_root(left), _gram_root(right)
    u, s, vt = np.linalg.svd(left_root.T @ right_root)
    return np.linalg.solve(left_root.T, u), s, np.linalg.solve(right_root.T, vt.T)


def product_svd(left: Array, right: Array) -> tuple[Array, Array, Array]:
    """(rows, k) U, (k,) s and (columns, k) V of left·rightᵀ."""
    to_u, s, to_v = singular_basis(left, right)
    return left @ to_u, s, right @ to_v


def orthonormal(block: Array) -> Array:
    """An orthonormal basis for the columns of a float64 block, by two rounds of Cholesky QR."""
    for _ in range(2):
        block = block @ np.linalg.inv(_gram_root(block)).T
    return block


def largest_singular_value(block: Array) -> float:
    """‖block‖₂ of a tall block. Squaring costs the largest value no accuracy."""
    return float(np.sqrt(np.linalg.eigvalsh(block.T @ block).max(initial=0.0)))


def product_at(left: Array, right: Array, rows: Array, cols: Array) -> Array:
    """(cells,) entries of left·rightᵀ, gathered in pieces that stay in the cache."""
    values = np.empty(len(rows))
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    size = max(256, _GATHERED // max(left.shape[1], 1))
    for start in range(0, len(rows), size):
        piece = slice(start, start + size)
        values[piece] = np.einsum("ck,ck->c", left[rows[piece]], right[cols[piece]])
    return values
