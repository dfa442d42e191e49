"""A quick look at the top of a sparse matrix's spectrum, in the precision of its values."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.products import add_product
from rankfill.kernels.rows import Pattern
from rankfill.linalg.sparse import padded


def product(pattern: Pattern, values: Array, block: Array, height: int | None = None) -> Array:
    """M·block; or Mᵀ·block, if given the `height` of that result."""
    wide = padded(block, values.dtype)
    out = simd.aligned_zeros((height or pattern.size, wide.shape[1]), values.dtype)
    add_product(pattern.starts, pattern.others, values, wide, out, height is not None)
    return out[:, : block.shape[1]]


def leading_directions(
    pattern: Pattern, values: Array, start: Array, rounds: int
) -> tuple[Array, Array]:
    """(k,) singular values, descending, and (columns, k) right vectors, by subspace iteration."""
    right = start[:, : len(start)]
    for _ in range(rounds):
        right = product(pattern, values, product(pattern, values, right), len(right))
        right = np.linalg.qr(right)[0]
    left = product(pattern, values, right)
    squares, rotation = np.linalg.eigh(left.T @ left)
    return np.sqrt(squares[::-1].clip(0)), right @ rotation[:, ::-1]
