"""A smooth first guess at the holes, from which patches can be matched."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.spline import relax_spline
from rankfill.pictures.strips import in_strips
from rankfill.threads import Threads

_TENSION = 0.15
_STEPS = 30
_REACH = 16


def interpolated(picture: Array, holes: Array, threads: Threads) -> Array:
    """The picture with a spline in tension in its holes, solved from coarse to fine.

    Each plane needs an observed pixel.
    """
    if not holes.any():
        return picture
    planes, height, width = picture.shape
    sums, counts = np.zeros((2, planes, (height + 1) // 2, (width + 1) // 2), np.float32)
    for row, col in np.ndindex(2, 2):
        seen = ~holes[:, row::2, col::2]
        part = np.s_[:, : seen.shape[1], : seen.shape[2]]
        sums[part] += np.where(seen, picture[:, row::2, col::2], 0)
        counts[part] += seen
    coarse = interpolated(sums / np.maximum(counts, 1), counts == 0, threads)
    guess = coarse.repeat(2, axis=1).repeat(2, axis=2)[:, :height, :width]
    return in_strips(np.empty_like(picture), _relaxed, (picture, guess, holes), _REACH, threads)


def _relaxed(picture: Array, guess: Array, holes: Array) -> Array:
    result = np.where(holes, guess, picture)
    for plane, free in zip(result, holes.astype(np.float32), strict=True):
        relax_spline(plane, free, _TENSION, _STEPS)
    return result
