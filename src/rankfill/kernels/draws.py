"""The signal of stored factor draws at chosen cells."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import kernel


@kernel
def paired_signal(left: Array, right: Array, rows: Array, cols: Array, picks: Array) -> Array:
    """(picks, cells) a_i + b_j + u_i·v_j from (draws, lines, 1 + rank) offsets and factors.

    `rows` and `cols` are (picks, cells), or (1, cells) for the same cells in every draw.
    """
    out = np.empty((len(picks), rows.shape[1]), left.dtype)
    index = np.uint64
    for place in range(len(picks)):
        pick, own_rows, own_cols = (
            index(picks[place]),
            min(place, len(rows) - 1),
            min(place, len(cols) - 1),
        )
        for cell in range(rows.shape[1]):
            row, col = index(rows[own_rows, cell]), index(cols[own_cols, cell])
            total = left[pick, row, 0] + right[pick, col, 0]
            for k in range(1, left.shape[2]):
                total += left[pick, row, index(k)] * right[pick, col, index(k)]
            out[place, cell] = total
    return out
