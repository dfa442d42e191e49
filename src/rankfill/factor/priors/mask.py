"""Summaries of which cells are observed. What someone chose to rate says a lot about them."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.cells import scale_cells
from rankfill.kernels.rows import Pattern
from rankfill.linalg.leading import leading_directions
from rankfill.linalg.sparse import SparseMatrix

_MOST_DIRECTIONS = 78
_LINES_PER_FEATURE = 8


def mask_features(by_row: Pattern, by_column: Pattern) -> tuple[Array, Array]:
    """For rows and for columns: log counts and the normalised mask's leading singular vectors.

    Each is (lines, features) float32, centred, with orthonormal columns, most telling first.
    """
    patterns = (by_row, by_column)
    scales = [1 / np.sqrt(p.counts + p.counts.mean() / 10 + 1) for p in patterns]
    mask = np.ones(len(by_row.others), np.float32)
    scale_cells(by_row.starts, by_row.others, scales[0], scales[1], mask)
    count = min(_MOST_DIRECTIONS, by_row.size // 2, by_column.size // 2)
    start = np.random.default_rng(0).standard_normal((by_column.size, count + 2), np.float32)
    matrix = SparseMatrix((by_row.size, by_column.size), by_row, mask)
    right = leading_directions(matrix, start, rounds=3)[1]
    left = matrix.times(right)
    rows, cols = (_with_counts(p, block) for p, block in zip(patterns, (left, right), strict=True))
    return rows, cols


def _with_counts(pattern: Pattern, directions: Array) -> Array:
    logs = np.log1p(pattern.counts)
    # The first direction repeats the counts.
    block = np.column_stack([logs, (logs - logs.mean()) ** 2, directions[:, 1:]])
    block = block[:, : pattern.size // _LINES_PER_FEATURE]
    block -= block.mean(axis=0)
    gram = block.T @ block
    lengths = np.sqrt(np.diag(gram))
    if not (lengths > 1e-6).all():  # Every line has as many cells: the mask has nothing to say.
        return np.zeros((pattern.size, 0), np.float32)
    root = np.linalg.cholesky(gram / lengths / lengths[:, None] + 1e-10 * np.eye(len(gram)))
    independent = np.diag(root) > 1e-2
    return np.asarray(block @ (np.linalg.inv(root) / lengths)[independent].T, np.float32)
