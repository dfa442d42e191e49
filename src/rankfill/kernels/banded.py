"""Draws of whole series whose precision matrices have two bands below the diagonal."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import kernel
from rankfill.kernels.simd import lanes, load, splat, store


@kernel
def draw_banded(bands: Array, side: Array, normals: Array, relax: float) -> None:
    """Overwrite `side` b with a draw of N(P⁻¹b, P⁻¹), over-relaxed about a current value of 0.

    `side` and `normals` are (length, series). bands[d, i] holds P[i + d, i], which must be 0 past
    the end, and is overwritten with the Cholesky factor.
    """
    length, count = side.shape
    real = side.dtype.type
    keep, spread = real(1 - relax), real(np.sqrt(1 - relax * relax))
    least = real(8 * np.finfo(side.dtype).eps)
    for i in range(length):
        one, two = max(i - 1, 0), max(i - 2, 0)
        has_one, has_two = real(i >= 1), real(i >= 2)
        for s in range(count):
            near, far = has_one * bands[1, one, s], has_two * bands[2, two, s]
            diagonal = bands[0, i, s]
            inverse = real(1) / np.sqrt(max(diagonal - near * near - far * far, least * diagonal))
            side[i, s] = (side[i, s] - near * side[one, s] - far * side[two, s]) * inverse
            bands[1, i, s] = (bands[1, i, s] - near * bands[2, one, s]) * inverse
            bands[2, i, s] *= inverse
            bands[0, i, s] = inverse
    for i in range(length - 1, -1, -1):
        one, two = min(i + 1, length - 1), min(i + 2, length - 1)
        for s in range(count):
            later = bands[1, i, s] * side[one, s] + bands[2, i, s] * side[two, s]
            side[i, s] = (keep * side[i, s] + spread * normals[i, s] - later) * bands[0, i, s]


@kernel
def draw_series(
    errors: Array,
    weights: Array,
    loadings: Array,
    bands: Array,
    changes: Array,
    normals: Array,
    relax: float,
) -> None:
    """Draw a change δ_k to each of several series in turn, and keep `errors` up to date.

    The energy is Σ_ji weights_ji·(errors_ji − Σ_d δ_k[i − d]·loadings[k, d, j])² / 2 plus a prior.
    `errors` and `weights` are (crossing lines, length padded to whole vectors). `bands` is
    (series, 3, length, 1), prior included; `changes` is (series, length, 1) and comes in holding
    the prior's part of the right side.
    """
    crossing, width = errors.shape
    length, step = changes.shape[1], lanes(errors)
    pulls, moved = np.empty((3, width), errors.dtype), np.zeros(width + 2, errors.dtype)
    for k in range(len(loadings)):
        for i in range(0, width, step):
            now = once = twice = splat(errors, 0.0)
            for j in range(crossing):
                pull = load(weights, j * width + i) * load(errors, j * width + i)
                simd.prefetch(weights, j * width + i + step)
                simd.prefetch(errors, j * width + i + step)
                now += pull * splat(errors, loadings[k, 0, j])
                once += pull * splat(errors, loadings[k, 1, j])
                twice += pull * splat(errors, loadings[k, 2, j])
            store(pulls, i, now)
            store(pulls, width + i, once)
            store(pulls, 2 * width + i, twice)
        for lag in range(3):
            for i in range(length - lag):
                changes[k, i, 0] += pulls[lag, i + lag]
        draw_banded(bands[k], changes[k], normals[k], relax)
        for i in range(length):
            moved[i + 2] = changes[k, i, 0]
        for j in range(crossing):
            now, once = splat(errors, loadings[k, 0, j]), splat(errors, loadings[k, 1, j])
            twice = splat(errors, loadings[k, 2, j])
            for i in range(0, width, step):
                change = (
                    now * load(moved, i + 2) + once * load(moved, i + 1) + twice * load(moved, i)
                )
                store(errors, j * width + i, load(errors, j * width + i) - change)
