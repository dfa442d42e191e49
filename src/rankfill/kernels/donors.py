"""A cell's law as weighted values: some atoms, and the donors in its leaves.

`spans` is (trees, cells, 2): ranges of `donors`, which index `numbers`. The donors of the first
`shifted` trees lend a residual r, which becomes the value at `centre + scale·r` on the `grid`.
Those of the other trees lend their value. `shares` is (cells, atoms + 1): the chance of each atom,
and last that of a value made from a residual.
"""

from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel
from rankfill.kernels.noise import hashed, uniform
from rankfill.kernels.trees import descend

_DONORS = 640
"""A law has about this many: a leaf with more than its part gives an evenly spaced sample."""
_CANDIDATES = 8


class Laws(NamedTuple):
    """The laws of some cells of one column."""

    atoms: Array
    """(cells, atoms)."""
    grid: Array
    smooth: bool
    """Whether values lie between the grid's nodes too."""
    numbers: Array
    donors: Array
    weights: Array
    """(trees,); those of the `shifted` trees sum to 1, and so do the others with `shares`."""
    shifted: int
    shares: Array
    centres: Array
    scales: Array


@helper
def _on_grid(grid: Array, smooth: bool, place: float) -> float:
    place = min(max(place, 0.0), len(grid) - 1.000001)
    if not smooth:
        return float(grid[np.uint64(place + 0.5)])
    node = np.uint64(place)
    return float(grid[node] + (place - node) * (grid[node + np.uint64(1)] - grid[node]))


@kernel
def summarise(
    laws: Laws, spans: Array, levels: Array, shares: Array, others: Array, other_weights: Array
) -> Array:
    """(cells, 2 + levels + shares): mean, variance, each level's chance, and quantiles.

    The quantiles are those of a mixture with the (cells, any) values `others`, which have
    `other_weights`, while the law itself has what those leave of 1.
    """
    atoms, grid, smooth, numbers, donors, tree_weights, shifted, classes, centres, scales = laws
    room = atoms.shape[1] + 2 * (_DONORS + len(spans)) + others.shape[1]
    values, weights, index = np.empty(room), np.empty(room), np.uint64
    out = np.zeros((len(classes), 2 + len(levels) + len(shares)))
    for cell in range(len(classes)):
        count, centre, scale = atoms.shape[1], centres[cell], scales[cell]
        for k in range(count):
            values[k], weights[k] = atoms[cell, k], classes[cell, k]
        for tree in range(len(spans)):
            first, size = spans[tree, cell, 0], spans[tree, cell, 1] - spans[tree, cell, 0]
            weight = tree_weights[tree] * (classes[cell, -1] if tree < shifted else 1.0)
            taken = min(size, 1 + int(_DONORS * weight))
            stride = size / taken
            place = first + stride * ((0.5 + 0.618034 * tree) % 1)
            for k in range(taken):
                number = numbers[index(donors[index(place + k * stride)])]
                if tree < shifted:
                    number = _on_grid(grid, smooth, centre + scale * number)
                values[index(count + k)], weights[index(count + k)] = number, weight / taken
            count += taken
        mean = variance = 0.0
        for k in range(count):
            mean += weights[k] * values[k]
        for k in range(count):
            variance += weights[k] * (values[k] - mean) ** 2
        out[cell, 0], out[cell, 1], level = mean, variance, 0
        for k in range(count if len(levels) else 0):
            while level + 1 < len(levels) and 2 * values[k] > levels[level] + levels[level + 1]:
                level += 1
            while level > 0 and 2 * values[k] < levels[level] + levels[level - 1]:
                level -= 1
            out[cell, 2 + level] += weights[k]
        if len(shares):
            own = 1.0
            for k in range(others.shape[1]):
                values[count + k], weights[count + k] = others[cell, k], other_weights[cell, k]
                own -= other_weights[cell, k]
            for k in range(count):
                weights[k] *= own
            for k in range(len(shares)):
                found = _select(values, weights, count + others.shape[1], shares[k])
                out[cell, 2 + len(levels) + k] = found
    return out


@helper
def _select(values: Array, weights: Array, count: int, share: float) -> float:
    """The weighted quantile, by quickselect, which reorders the first `count` pairs."""
    first, stop, index = 0, count, np.uint64
    while True:
        pivot, middle, below, equal = values[(first + stop) // 2], first, 0.0, 0.0
        for k in range(first, stop):
            below += weights[index(k)] * (values[index(k)] < pivot)
            equal += weights[index(k)] * (values[index(k)] == pivot)
        lower = share <= below and below > 0
        if not lower and share <= below + equal and equal > 0:
            return float(pivot)
        for k in range(first, stop):
            value, weight = values[index(k)], weights[index(k)]
            values[index(k)], weights[index(k)] = values[index(middle)], weights[index(middle)]
            values[index(middle)], weights[index(middle)] = value, weight
            middle += (value < pivot) if lower else (value > pivot)
        if middle == first:
            return float(pivot)
        stop, share = middle, share if lower else share - below - equal


@kernel
def candidates(
    laws: Laws, features: Array, nodes: Array, trees: Array, picks: Array, keys: Array
) -> Array:
    """(2, cells, candidates) a systematic sample of each law's values, and a uniform for each.

    A donor's uniform is fixed by its row and the key of the pick, and the cells come pick after
    pick. The forest is as for `trees.find_leaves`.
    """
    atoms, grid, smooth, numbers, donors, tree_weights, shifted, classes, centres, scales = laws
    out, rows = np.empty((2, len(keys), _CANDIDATES)), len(numbers) // 2
    for cell in range(len(keys)):
        key, pick = keys[cell], hashed(picks[cell * len(picks) // len(keys)], 0)
        start, passed, tree = uniform(key, -1), 0.0, -1 - atoms.shape[1]
        for k in range(_CANDIDATES):
            # The atoms come first, as trees of negative index.
            while passed * _CANDIDATES <= start + k and tree + 1 < len(trees):
                tree += 1
                if tree < 0:
                    passed += classes[cell, tree - 1]
                else:
                    passed += tree_weights[tree] * (classes[cell, -1] if tree < shifted else 1.0)
            value, chance = 0.0, uniform(key, k)
            if tree < 0:
                value = atoms[cell, tree]
            else:
                _, first, stop = descend(
                    features, cell, nodes, trees[tree, 0], 0, 0, trees[tree, 2], trees[tree, 3]
                )
                donor = donors[trees[tree, 1] + first + int(chance * (stop - first))]
                value, chance = numbers[donor], uniform(pick, donor % rows)
                if tree < shifted:
                    value = _on_grid(grid, smooth, centres[cell] + scales[cell] * value)
            out[0, cell, k], out[1, cell, k] = value, chance
    return out


@kernel
def linear_errors(rows: Array, errors: Array) -> Array:
    """(cells, outputs) rows times (picks, outputs, entries) errors; the cells come pick after pick.

    A matrix product's rounding would depend on which other cells were asked for.
    """
    out = np.empty((len(rows), errors.shape[1]))
    for cell in range(len(rows)):
        pick = cell * len(errors) // len(rows)
        for k in range(errors.shape[1]):
            total = np.float32(0)
            for entry in range(rows.shape[1]):
                total += rows[cell, entry] * errors[pick, k, entry]
            out[cell, k] = total
    return out
