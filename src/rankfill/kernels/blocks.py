"""Connected components of the graph whose edges are the observed cells."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel


@helper
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def join_columns(row_starts: Array, cols: Array, parents: Array) -> None:
    """Turn `parents`, (columns,) int64 counting from zero, into each block's first column.

    Union-find needs no copy of the cells, where SciPy's routine would make two.
    """
    for row in range(len(row_starts) - 1):
        start, stop = row_starts[row], row_starts[row + 1]
        if start == stop:
            continue
        first = _root(parents, np.int64(cols[start]))  # type: ignore[arg-type]
        for cell in range(start + 1, stop):
            if parents[cols[cell]] != first:
                other = _root(parents, np.int64(cols[cell]))  # type: ignore[arg-type]
                parents[max(first, other)] = min(first, other)
                first = min(first, other)
    for column in range(len(parents)):
        parents[column] = parents[parents[column]]
