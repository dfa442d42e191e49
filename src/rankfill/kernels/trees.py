"""Extremely randomised regression trees (Geurts, Ernst and Wehenkel, 2006).

Features are whole numbers within int16, held as float32 and padded to whole vectors. A tree is a
permutation of its training rows, in which every node is a range, and one int16 record for each node
of more than `leaf` rows: feature (−1 if it is not split), cut, the place where its right child's
rows start, and that child's record. The left child's record is the next one.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import helper, kernel
from rankfill.kernels.noise import hashed, uniform
from rankfill.kernels.simd import load, splat, store

_SPLIT_SAMPLE = 256
_ATTEMPTS = 4
_TRIED = 0.5
"""The share of the features that may split a node."""


@kernel
def grow(features: Array, target: Array, rows: Array, leaf: int, key: np.uint64) -> Array:
    """(nodes, 4) records. Permutes int16 `rows`, keeping their order within each leaf."""
    width, step, index = features.shape[1], simd.lanes(features), np.uint64
    nodes, stack = np.empty((len(rows), 4), np.int16), np.empty((len(rows) + 1, 3), np.int64)
    gains, spare = np.empty(width, np.float32), np.empty(len(rows), np.int16)
    cuts, tried = np.empty(width, np.float32), np.empty(width + 256, np.float32)
    for place in range(len(tried)):
        tried[place] = 1.0 if uniform(key, place) < _TRIED else 1e-6
    zero, one = splat(gains, 0.0), splat(gains, 1.0)
    stack[0, 0], stack[0, 1], stack[0, 2], depth, count = 0, len(rows), -1, 1, 0
    while depth:
        depth -= 1
        first, stop, parent = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        size = stop - first
        if size <= leaf:
            continue
        if parent >= 0:
            nodes[parent, 3] = count
        node, count, best = count, count + 1, -1
        stride, total, taken, varied = 1 + size // _SPLIT_SAMPLE, np.float32(0), 0, False
        for place in range(first, stop, stride):
            value = target[index(rows[index(place)])]
            total, taken = total + value, taken + 1
            varied |= value != target[index(rows[index(stop - 1)])]
        for _ in range(_ATTEMPTS * varied):
            # Each cut lies between two random rows, so that cuts fall where the data are.
            key = hashed(key, -2)
            a = int(uniform(key, 0) * size)
            b = a + 1 + int(uniform(key, 1) * (size - 1))
            a, b = rows[first + a] * width, rows[first + b - size * (b >= size)] * width
            share, shift = splat(gains, uniform(key, 2)), int(uniform(key, 3) * 256)
            for at in range(0, width, step):
                low = load(features, a + at)
                cut = low + share * (load(features, b + at) - low)
                store(cuts, at, cut)
            for at in range(width):
                cuts[at] = np.floor(cuts[at])
            for at in range(0, width, step):
                cut, above, sums = load(cuts, at), zero, zero
                for place in range(first, stop, stride):
                    row = rows[index(place)]
                    gap = simd.maximum(load(features, row * width + at) - cut, zero)
                    side = gap - simd.maximum(gap - one, zero)  # 1 above the cut, else 0.
                    above += side
                    sums += side * splat(gains, target[index(row)])
                excess = sums - above * splat(gains, total / taken)
                spread = above * (splat(gains, taken) - above)
                gain = (excess * excess + splat(gains, 1e-12)) * spread
                store(
                    gains, at, gain * load(tried, shift + at) / simd.maximum(spread * spread, one)
                )
            most = np.float32(0)
            for at in range(width):
                best, most = (at, gains[at]) if gains[at] > most else (best, most)
            if best >= 0:
                break
        nodes[node, 0], nodes[node, 1], nodes[node, 2], nodes[node, 3] = best, 0, 0, 0
        if best < 0:
            continue
        middle, moved, limit = first, 0, cuts[best]
        for place in range(first, stop):
            row = rows[index(place)]
            right = features[index(row), index(best)] > limit
            rows[index(middle)] = spare[index(moved)] = row
            middle, moved = middle + 1 - right, moved + right
        for place in range(moved):
            rows[index(middle + place)] = spare[index(place)]
        nodes[node, 1], nodes[node, 2] = limit, middle
        stack[depth, 0], stack[depth, 1], stack[depth, 2] = middle, stop, node
        stack[depth + 1, 0], stack[depth + 1, 1], stack[depth + 1, 2] = first, middle, -1
        depth += 2
    return nodes[:count]


@helper
def descend(
    features: Array, row: int, nodes: Array, root: int, node: int, first: int, stop: int, leaf: int
) -> tuple[int, int, int]:
    """From a node and its range of rows, down to the first of at most `leaf` rows."""
    index = np.uint64
    while stop - first > leaf:
        at = index(root + node)
        feature, middle = nodes[at, 0], nodes[at, 2]
        if feature < 0:
            break
        right = -int(features[index(row), index(feature)] > nodes[at, 1])
        # Masks, since a branch here would be mispredicted half of the time.
        node = (nodes[at, 3] & right) | ((node + 1) & ~right)
        first, stop = (middle & right) | (first & ~right), (stop & right) | (middle & ~right)
    return node, first, stop


@kernel
def add_node_means(
    features: Array,
    asked: Array,
    nodes: Array,
    rows: Array,
    values: Array,
    leaves: Array,
    out: Array,
) -> None:
    """Add the mean of (rows, outputs) `values` in each asked row's node to `out`.

    `out` is (len(leaves), rows, outputs): the tree is cut back to each of the descending `leaves`.
    """
    totals = np.zeros((len(rows) + 1, values.shape[1]))
    for place in range(len(rows)):
        for k in range(values.shape[1]):
            totals[place + 1, k] = totals[place, k] + values[rows[place], k]
    for row in asked:
        node, first, stop = 0, 0, len(rows)
        for level in range(len(leaves)):
            node, first, stop = descend(features, row, nodes, 0, node, first, stop, leaves[level])
            share = 1 / (stop - first)
            for k in range(values.shape[1]):
                out[level, row, k] += (totals[stop, k] - totals[first, k]) * share


@kernel
def find_leaves(features: Array, nodes: Array, trees: Array, chosen: Array) -> Array:
    """(len(chosen), rows, 2) ranges of donors in the trees `chosen`, which are (any, rows or 1).

    A line of `trees` is: its first record, its first donor, its donors, and its leaf size.
    """
    out = np.empty((len(chosen), len(features), 2), np.int32)
    for place in range(len(chosen)):
        for row in range(len(features)):
            tree = chosen[place, min(row, chosen.shape[1] - 1)]
            _, first, stop = descend(
                features, row, nodes, trees[tree, 0], 0, 0, trees[tree, 2], trees[tree, 3]
            )
            out[place, row, 0], out[place, row, 1] = trees[tree, 1] + first, trees[tree, 1] + stop
    return out
