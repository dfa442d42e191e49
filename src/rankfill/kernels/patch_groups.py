"""Filtering groups of similar patches.

The patches of a group, less their mean, are the rows of a matrix Z; those of the pilot picture
are X. With W = (I + XᵀX / r)⁻¹, the rows of Z − ZW are posterior means under a normal law with
the pilot's covariance and white noise of variance r / patches. Where X is Z, this multiplies each
singular value s by s² / (s² + r). Holes first take their conditional means, which minimise zᵀWz.
"""

from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel
from rankfill.kernels.patch_search import nearest_patches
from rankfill.kernels.simd import lanes, load, splat, store
from rankfill.kernels.small_matrices import (
    combine,
    invert,
    minimise_rows,
    multiply,
    trace,
    transpose,
)

WORK_MATRICES = 11
# Bounds the condition number of I + XᵀX / r to what single precision can invert.
_LEAST_RIDGE = 1e-5


class Filter(NamedTuple):
    """What is done to each group."""

    side: int
    """Of a patch, at most 8."""
    patches: int
    """The most patches in a group."""
    ridge: float
    """r / patches."""
    relative_ridge: float = 0.0
    """Added to the ridge, as a share of the group's variance."""
    shrinks: bool = False
    """Whether ZW is taken from Z. If not, only holes change."""
    sharpenings: int = 0
    """Rounds of W ← 3W² − 2W³ (McWeeny), which tend to a hard threshold at s² = r."""
    conjugate_steps: int = 0
    """Towards the holes' conditional means."""
    by_plane: bool = False
    """Whether each plane is filtered alone and transposed, so that patches combine linearly.

    Otherwise the planes of a patch form one row.
    """


@helper
def _gather(
    out: Array, picture: Array, found: Array, runs: Array, side: int, width: int, centred: bool
) -> None:
    """One patch a row, padded with zeros. Each run's store overwrites the last one's excess."""
    step, size = lanes(out), len(runs) * side
    for patch in range(len(found)):
        for run in range(len(runs)):
            store(out, patch * width + run * side, load(picture, found[patch] + runs[run]))
        store(out, patch * width + size, splat(out, 0.0))
    for col in range(0, width if centred else 0, step):
        mean = splat(out, 0.0)
        for patch in range(len(found)):
            mean += load(out, patch * width + col)
        mean *= splat(out, 1 / len(found))
        for patch in range(len(found)):
            store(out, patch * width + col, load(out, patch * width + col) - mean)


@helper
def _scatter(
    picture: Array, matrix: Array, found: Array, runs: Array, window: Array, width: int
) -> None:
    """Add each row to its patch, weighted by the (side, 16) `window`, which ends in zeros."""
    side = len(window)
    for run in range(len(runs)):
        weights = load(window, run % side * window.shape[1])
        for patch in range(len(found)):
            at, values = found[patch] + runs[run], load(matrix, patch * width + run * side)
            store(picture, at, load(picture, at) + values * weights)


@helper
def _filter(
    work: Array, pilot: Array, rows: int, size: int, width: int, patches: int, how: Filter
) -> float:
    """From Z and the holes in work[0] and work[1] to Z's change in work[3]. Returns tr(I − W)."""
    data, holes, change, gradient, precision = work[0], work[1], work[3], work[4], work[5]
    cells, one = rows * width, width // width  # A literal 1 would compile `multiply` again.
    multiply(precision, pilot, one, width, pilot, size, rows, width)
    energy = trace(precision, size, width)
    wanted = patches * how.ridge + how.relative_ridge * energy / size
    ridge = max(wanted, _LEAST_RIDGE * energy)
    combine(precision, 1 / ridge, precision, np.float64(0), size * width)
    for row in range(size):
        precision[row * width + row] += 1
    invert(precision, size, width, gradient)
    for _ in range(how.sharpenings):
        multiply(gradient, precision, width, one, precision, size, size, width)
        multiply(change, gradient, width, one, precision, size, size, width)
        for at in range(0, size * width, lanes(work)):
            cubic = load(gradient, at) * splat(work, 3.0) - load(change, at) * splat(work, 2.0)
            store(precision, at, cubic)

    multiply(gradient, data, width, one, precision, rows, size, width)
    for at in range(0, cells, lanes(work)):
        store(change, at, splat(work, 0.0))
    steps = how.conjugate_steps
    minimise_rows(change, gradient, holes, precision, rows, size, width, steps, work[6:9])
    if how.shrinks:
        combine(change, np.float64(1), gradient, -wanted / ridge, cells)
    return size - trace(precision, size, width)


@kernel
def filter_groups(
    references: Array,
    pictures: tuple[Array, Array, Array],
    has_pilot: bool,
    height: int,
    width: int,
    how: Filter,
    penalty: Array,
    window: Array,
    sums: Array,
    tallies: Array,
    work: Array,
) -> None:
    """Filter the group of each of the (groups, 2) `references`, and add up the patches' changes.

    `pictures` are the data, 1 at its holes, and the pilot, each padded (planes, rows, pitch).
    `sums` is like them. At each patch's corner, the (1 + planes, rows, pitch) `tallies` count the
    patch, and add its group's effective rank in each plane.
    """
    planes, padded_rows, pitch = pictures[0].shape
    side, step, plane_size = how.side, lanes(work), padded_rows * pitch
    together = 1 if how.by_plane else planes
    runs = np.empty(planes * side, np.intp)
    for run in range(len(runs)):
        runs[run] = run // side * plane_size + run % side * pitch
    size, spare = together * side * side, work[9]
    across = -(-size // step) * step
    room, counts = np.empty(how.patches, np.intp), tallies.reshape(-1)

    for reference in range(len(references)):
        row, col = references[reference, 0], references[reference, 1]
        guide = runs[: together * side]
        count = nearest_patches(
            room, pictures[0], height, width, guide, side, row, col, penalty, work[10], work[0]
        )
        found, down = room[:count], -(-count // step) * step
        for at in found:
            counts[at] += 1
        for plane in range(0, planes, together):
            own = runs[plane * side : (plane + together) * side]
            for kind in range(3):
                if kind == 0 or (has_pilot if kind == 2 else how.conjugate_steps > 0):
                    target = spare if how.by_plane else work[kind]
                    _gather(target, pictures[kind], found, own, side, across, kind != 1)
                    if how.by_plane:
                        transpose(work[kind], spare, count, across, work[3])
            shape = (size, count, down) if how.by_plane else (count, size, across)
            pilot = work[2 if has_pilot else 0]
            rank = _filter(work, pilot, shape[0], shape[1], shape[2], count, how)
            change = work[3]
            if how.by_plane:
                change = spare
                transpose(change, work[3], size, down, work[0])
            _scatter(sums, change, found, own, window, across)
            for at in found:
                counts[(1 + plane) * plane_size + at] += rank
