"""The largest entries of each row of a block."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import kernel


@kernel
def largest(scores: Array, out: Array) -> None:
    """Fill (rows, count) `out` with the columns of each row's largest scores, best first.

    Ties go to the earlier column. NaN and −∞ are never chosen, and places left over get −1.
    """
    count = out.shape[1]
    best = np.empty(count)
    for row in range(len(scores)):
        for place in range(count):
            best[place], out[row, place] = -np.inf, -1
        least = -np.inf
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score > least:
                place = count - 1
                while place > 0 and score > best[place - 1]:
                    best[place], out[row, place] = best[place - 1], out[row, place - 1]
                    place -= 1
                best[place], out[row, place] = score, column
                least = best[count - 1]
