"""One pass over a picture: match patches, filter each group, and average where patches overlap."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import numpy as np
from scipy import ndimage

from rankfill.arrays import Array
from rankfill.kernels.patch_groups import WORK_MATRICES, Filter, filter_groups
from rankfill.kernels.patch_search import SPARE_ROWS
from rankfill.kernels.simd import aligned_zeros, padded
from rankfill.pictures.strips import in_strips
from rankfill.threads import Threads

RADIUS = 24
"""Of the widest search window."""
_VECTOR = padded(1, np.float32)
# Tiles that are not neighbours lie further apart than their groups reach, so threads can add to
# one picture without a lock, and in an order that does not depend on their number.
_TILE = 2 * RADIUS + 8 + _VECTOR
_LARGE = 2**21
"""From this many pixels on, tiles grow, so that threads spend less time waiting for the GIL."""
_DISTANCE_PENALTY = 0.035
"""A patch's squared difference grows by this share for each pixel that it lies further away."""
_KAISER_BETA = 2.0


def filter_picture(
    picture: Array,
    how: Filter,
    stride: int,
    turn: int,
    threads: Threads,
    *,
    radius: int = RADIUS,
    holes: Array | None = None,
    pilot: Array | None = None,
    wanted: Array | None = None,
    with_ranks: bool = False,
) -> Array:
    """Filter the groups of reference patches that lie `stride` apart.

    Each `turn` shifts their grid. With the (height, width) mask `wanted`, only references that
    touch it are used. A pixel that no group holds keeps its value.

    `with_ranks` appends as many planes again: the mean effective rank of each pixel's groups.
    """
    planes, height, width = picture.shape
    how = how._replace(side=min(how.side, height, width))
    data = _padded(picture)
    free, guide = (data if extra is None else _padded(extra) for extra in (holes, pilot))
    sums = np.zeros_like(data)
    tallies = np.zeros((1 + planes, *data.shape[1:]), np.float32)
    taper = np.kaiser(how.side, _KAISER_BETA)
    window = np.zeros((how.side, _VECTOR), np.float32)
    window[:, : how.side] = np.outer(taper, taper)
    longest = max(how.patches, how.side**2 * (1 if how.by_plane else planes), 2 * radius)
    room = padded(longest + _VECTOR, np.float32) ** 2

    def work(lines: tuple[Array, Array]) -> None:
        references = _references(*lines, how.side, wanted)
        if len(references):
            scratch = aligned_zeros((WORK_MATRICES, room), np.float32)
            arguments = (
                (data, free, guide),
                pilot is not None,
                height,
                width,
                how,
                _penalty(radius),
                window,
            )
            filter_groups(references, *arguments, sums, tallies, scratch)

    stride = min(stride, how.side)
    tile = _TILE * min(3, 1 + height * width // _LARGE)
    rows = _grid(height - how.side, tile, stride, turn * (stride // 2 + 1) + turn // stride)
    cols = _grid(width - how.side, tile, stride, turn)
    for down, across in np.ndindex(2, 2):
        threads.map(work, [(some, others) for some in rows[down::2] for others in cols[across::2]])

    inside = np.s_[..., :height, :width]
    parts = (picture, sums[inside], tallies[: 1 + planes * with_ranks][inside])
    out = np.empty((planes * (1 + with_ranks), height, width), np.float32)
    return in_strips(out, partial(_averaged, taper), parts, how.side, threads)


def _padded(picture: Array) -> Array:
    """A float32 copy with room for vectors to overshoot, and rows in different cache sets."""
    planes, height, width = picture.shape
    pitch = padded(width + _VECTOR, np.float32) | _VECTOR
    copy = np.zeros((planes, height + SPARE_ROWS + 1, pitch), np.float32)
    copy[:, :height, :width] = picture
    return copy


@cache
def _penalty(radius: int) -> Array:
    rows, cols = np.ogrid[-radius : radius + SPARE_ROWS, -radius:radius]
    # Off centre, so that the equal patches of a flat region do not tie.
    return np.asarray(1 + _DISTANCE_PENALTY * np.hypot(rows + 0.1, cols + 0.3), np.float32)


def _grid(last: int, tile: int, stride: int, shift: int) -> list[Array]:
    """Positions from 0 to `last`, both included, split into tiles."""
    positions = np.unique(np.r_[0, shift % stride : last : stride, last])
    return np.split(positions, np.searchsorted(positions, np.arange(tile, last + 1, tile)))


def _references(rows: Array, cols: Array, side: int, wanted: Array | None) -> Array:
    """(references, 2) corners."""
    keep: Any = np.ones((len(rows), len(cols)), bool)
    if wanted is not None:
        steps = np.arange(side)
        keep = wanted[rows[:, None] + steps, cols[0] : cols[-1] + side].any(axis=1)
        keep = keep[:, cols[:, None] - cols[0] + steps].any(axis=2)
    down, across = np.nonzero(keep)
    return np.stack([rows[down], cols[across]], axis=1)


def _averaged(taper: Array, picture: Array, sums: Array, tallies: Array) -> Array:
    for axis in (1, 2):
        origin = -(len(taper) // 2)
        tallies = ndimage.convolve1d(tallies, taper, axis, mode="constant", origin=origin)
    weights = np.maximum(tallies[0], 1e-12)
    return np.concatenate([picture + sums / weights, tallies[1:] / weights])
