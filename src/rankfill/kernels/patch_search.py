"""Block matching: the patches near a reference patch that are most like it."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper
from rankfill.kernels.simd import broadcast, lanes, less, load, popcount, splat, store

SPARE_ROWS = 3
"""Distances are taken four rows at a time, so pictures and windows need this many more."""

_LEAST = np.float32(1e-6)
_MOST = np.float32(1e18)
_BISECTIONS = 26
_SLACK = 4


@helper
def _distances(
    out: Array, picture: Array, pitch: int, runs: Array, side: int, reference: int, at: int
) -> None:
    """Squared distances to the patches at one vector of positions from `at`, in four rows."""
    a = b = c = d = splat(picture, _LEAST)
    for run in runs:
        for offset in range(run, run + side):
            pixel = broadcast(picture, reference + offset)
            gap = load(picture, at + offset) - pixel
            a += gap * gap
            gap = load(picture, at + offset + pitch) - pixel
            b += gap * gap
            gap = load(picture, at + offset + 2 * pitch) - pixel
            c += gap * gap
            gap = load(picture, at + offset + 3 * pitch) - pixel
            d += gap * gap
    step = lanes(out)
    store(out, 0, a)
    store(out, step, b)
    store(out, 2 * step, c)
    store(out, 3 * step, d)


@helper
def _cutoff(distances: Array, size: int, count: int) -> np.float32:
    """A value with at most `count` of the distances below it, and nearly that many."""
    low, high = _LEAST / np.float32(2), _MOST
    for _ in range(_BISECTIONS):
        middle, below = np.sqrt(low * high), 0
        for at in range(0, size, lanes(distances)):
            below += popcount(less(load(distances, at), splat(distances, middle)))
        if below > count:
            high = middle
        else:
            low = middle
            if below > count - _SLACK:
                break
    return np.float32(low)


@helper
def nearest_patches(
    found: Array,
    picture: Array,
    height: int,
    width: int,
    runs: Array,
    side: int,
    row: int,
    col: int,
    penalty: Array,
    distances: Array,
    work: Array,
) -> int:
    """Fill `found` with the flat positions of the nearest patches, and return their number.

    A patch is `side` pixels from each of the offsets `runs` of the padded (planes, rows, pitch)
    `picture`. The reference at `row` and `col` is always among them. `penalty` multiplies the
    distances in the search window, and is (2·radius + SPARE_ROWS, 2·radius).
    """
    step, pitch, radius = lanes(picture), picture.shape[2], penalty.shape[1] // 2
    top, left = max(0, row - radius), max(0, col - radius)
    rows = min(height - side + 1, row + radius) - top
    cols = min(width - side + 1, col + radius) - left
    wide = -(-cols // step) * step
    corner = (top - row + radius) * 2 * radius + left - col + radius
    for down in range(0, rows, 4):
        for across in range(0, wide, step):
            at = (top + down) * pitch + left + across
            _distances(work, picture, pitch, runs, side, row * pitch + col, at)
            for part in range(min(4, rows - down)):
                factor = load(penalty, corner + (down + part) * 2 * radius + across)
                store(distances, (down + part) * wide + across, load(work, part * step) * factor)
    for down in range(rows):
        for across in range(cols, wide):
            distances[down * wide + across] = np.inf
    distances[(row - top) * wide + col - left] = 0

    cutoff, count = splat(distances, _cutoff(distances, rows * wide, len(found))), 0
    for down in range(rows):
        for across in range(0, wide, step):
            bits = less(load(distances, down * wide + across), cutoff)
            while bits:
                found[count] = (top + down) * pitch + left + across + popcount((bits & -bits) - 1)
                count += 1
                bits &= bits - 1
    return count
