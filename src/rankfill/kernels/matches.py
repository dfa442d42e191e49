"""Looking up the donors that share exact values with a row. See `trees.matches`."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import kernel

_KEPT = 8


@kernel
def best_matches(
    entries: Array,
    correlations: Array,
    starts: Array,
    values: Array,
    donors: Array,
    table: Array,
    count: int,
    folds: Array,
) -> tuple[Array, Array, Array]:
    """Each row's likeliest donors and their shares, and (rows,) the mean odds of all `count`."""
    best, shares = np.zeros((len(table), _KEPT), np.int64), np.zeros((len(table), _KEPT))
    totals, odds, found = np.zeros(len(table)), np.ones(count), np.empty(count + 1, np.int64)
    for row in range(len(table)):
        hits = 0
        for key in range(len(entries)):
            value, first, stop = table[row, entries[key]], starts[key], starts[key + 1]
            while first < stop:
                middle = (first + stop) // 2
                first, stop = (middle + 1, stop) if values[middle] < value else (first, middle)
            others = 0
            while stop < starts[key + 1] and values[stop] == value:
                others += len(folds) == 0 or folds[donors[stop]] != folds[row]
                stop += 1
            for place in range(first, stop):
                donor = donors[place]
                if len(folds) == 0 or folds[donor] != folds[row]:
                    found[hits] = donor
                    hits += odds[donor] == 1
                    odds[donor] *= 1 + correlations[key] * count / others
        kept = 0.0
        for hit in range(hits):
            donor, weakest = found[hit], 0
            excess, odds[donor] = odds[donor] - 1, 1
            totals[row] += excess / count
            for k in range(1, _KEPT):
                weakest = k if shares[row, k] < shares[row, weakest] else weakest
            if excess > shares[row, weakest]:
                kept += excess - shares[row, weakest]
                best[row, weakest], shares[row, weakest] = donor, excess
        for k in range(_KEPT if hits else 0):
            shares[row, k] /= kept
    return best, shares, totals
