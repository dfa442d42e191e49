"""Smooth interpolation of a picture's holes."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel

_MOMENTUM = np.float32(0.85)


@helper
def _negative_laplacian(out: Array, picture: Array, row: int) -> None:
    """One row of it, with the picture mirrored at its edges."""
    last = len(out) - 1
    own, above, below = (
        picture[row],
        picture[max(row - 1, 0)],
        picture[min(row + 1, len(picture) - 1)],
    )
    for col in range(last + 1):
        out[col] = (own[col] - above[col]) + (own[col] - below[col])
    for col in range(last):
        out[col] += own[col] - own[col + 1]
    for col in range(last):
        out[col + 1] += own[col + 1] - own[col]


@kernel
def relax_spline(picture: Array, holes: Array, tension: float, steps: int) -> None:
    """Move the holes towards a spline in tension, (Δ² − tension·Δ) x = 0, by heavy-ball steps.

    Both arrays are (height, width) float32, and `holes` is 1 or 0.
    """
    curvature, velocity = np.empty_like(picture), np.zeros_like(picture)
    force = np.empty(picture.shape[1], np.float32)
    rate, pull = np.float32(3 / (64 + 8 * tension)), np.float32(tension)
    for _ in range(steps):
        for row in range(len(picture)):
            _negative_laplacian(curvature[row], picture, row)
        for row in range(len(picture)):
            _negative_laplacian(force, curvature, row)
            speed, values, free, bend = velocity[row], picture[row], holes[row], curvature[row]
            for col in range(len(force)):
                push = rate * free[col] * (force[col] + pull * bend[col])
                speed[col] = _MOMENTUM * speed[col] - push
                values[col] += speed[col]
