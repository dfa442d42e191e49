"""A quick look at the top of a sparse matrix's spectrum, in the precision of its values."""

import numpy as np

from rankfill.arrays import Array
from rankfill.linalg.sparse import Operator


def leading_directions(matrix: Operator, start: Array, rounds: int) -> tuple[Array, Array]:
    """(k,) singular values, descending, and (columns, k) right vectors, by subspace iteration."""
    right = start[:, : len(start)]
    for _ in range(rounds):
        right = np.linalg.qr(matrix.times(matrix.times(right), transposed=True))[0]
    left = matrix.times(right)
    squares, rotation = np.linalg.eigh(left.T @ left)
    return np.sqrt(squares[::-1].clip(0)), right @ rotation[:, ::-1]
