"""Extremely randomised regression trees (Geurts, Ernst and Wehenkel, 2006), grown and used at once.

The rows to predict go down each tree as it grows, so no tree is stored, and a branch that none of
them enters is never grown.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel
from rankfill.kernels.noise import hashed, uniform

_LEAF = 4
_SPLIT_SAMPLE = 200
_SHARE_TRIED = 0.45


@helper
def _partition(table: Array, rows: Array, first: int, stop: int, feature: int, cut: float) -> int:
    """Move the rows below the cut to the front, without branching, and say where they end."""
    middle = first
    for place in range(first, stop):
        row = rows[place]
        rows[place] = rows[middle]
        rows[middle] = row
        middle += table[row, feature] < cut
    return middle


@kernel
def forest_means(
    table: Array, target: int, known: Array, wanted: Array, trees: int, key: np.uint64
) -> Array:
    """(rows,) column `target` of a float32 `table` at the `wanted` rows, from its other columns.

    `known` and `wanted` are row indices, and are shuffled.
    """
    width, index = table.shape[1], np.uint64
    out, stack = np.zeros(len(table)), np.empty((len(known) + 2, 4), np.int64)
    cuts, counts, sums = np.empty((3, width), np.float32)
    for _ in range(trees):
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], depth = 0, len(known), 0, len(wanted), 1
        while depth:
            depth -= 1
            first, stop, low, high = (
                stack[depth, 0],
                stack[depth, 1],
                stack[depth, 2],
                stack[depth, 3],
            )
            if low == high:
                continue
            size, key = stop - first, hashed(key, 0)
            best, best_gain, total = -1, -1.0, np.float32(0)
            if size > _LEAF:
                # Each cut lies between two random rows, so that cuts fall where the data are.
                one = index(known[first + int(uniform(key, 1) * size)])
                other = index(known[first + int(uniform(key, 2) * size)])
                for feature in range(width):
                    share = np.float32(uniform(key, 3 + feature))
                    cuts[feature] = (
                        share * table[one, feature]
                        + (1 - share) * table[other, feature]
                        + np.float32(1e-4)
                    )
                    counts[feature] = sums[feature] = 0
                sample = range(first, stop, 1 + size // _SPLIT_SAMPLE)
                for place in sample:
                    row = index(known[place])
                    value = table[row, target]
                    total += value
                    for feature in range(width):
                        below = np.float32(table[row, feature] < cuts[feature])
                        counts[feature] += below
                        sums[feature] += below * value
                for feature in range(width):
                    left, right = counts[feature], len(sample) - counts[feature]
                    if feature != target and left > 0 and right > 0:
                        gain = (sums[feature] * right - (total - sums[feature]) * left) ** 2 / (
                            left * right
                        )
                        # A feature that is not tried still splits a node that nothing else can.
                        gain *= uniform(key, 3 + width + feature) < _SHARE_TRIED
                        if gain > best_gain:
                            best, best_gain = feature, gain
            if best >= 0:
                middle = _partition(table, known, first, stop, best, cuts[best])
                parted = _partition(table, wanted, low, high, best, cuts[best])
                stack[depth, 1], stack[depth, 3] = middle, parted
                stack[depth + 1, 0], stack[depth + 1, 1] = middle, stop
                stack[depth + 1, 2], stack[depth + 1, 3] = parted, high
                depth += 2
            elif size > _LEAF and uniform(key, 0) < 0.8:
                depth += 1  # The cuts were unlucky, or the rows are all alike: perhaps try again.
            else:
                mean = 0.0
                for place in range(first, stop):
                    mean += table[known[place], target]
                for place in range(low, high):
                    out[wanted[place]] += mean / (size * trees)
    return out
