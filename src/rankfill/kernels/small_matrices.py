"""Dense algebra on single-precision matrices that fit the first-level cache.

A matrix is a flat array whose rows have `width` elements, a whole number of vectors. It needs
room for its rows rounded up to a whole number of vectors too.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import helper
from rankfill.kernels.simd import broadcast, lanes, load, splat, store, total

_TINY = np.float32(1e-20)


@helper
def multiply(
    out: Array, left: Array, down: int, along: int, right: Array, rows: int, inner: int, width: int
) -> None:
    """out = A · right, where A[i, k] = left[i·down + k·along] is `rows` × `inner`."""
    for top in range(0, rows, 8):
        for col in range(0, width, lanes(out)):
            a = b = c = d = e = f = g = h = splat(out, 0.0)
            for k in range(inner):
                part, at = load(right, k * width + col), top * down + k * along
                a += part * broadcast(left, at)
                b += part * broadcast(left, at + down)
                c += part * broadcast(left, at + 2 * down)
                d += part * broadcast(left, at + 3 * down)
                e += part * broadcast(left, at + 4 * down)
                f += part * broadcast(left, at + 5 * down)
                g += part * broadcast(left, at + 6 * down)
                h += part * broadcast(left, at + 7 * down)
            at = top * width + col
            for sums in (a, b, c, d, e, f, g, h):
                store(out, at, sums)
                at += width


@helper
def combine(out: Array, own: float, other: Array, weight: float, count: int) -> None:
    """out = own · out + weight · other, over the first `count` elements."""
    for at in range(0, count, lanes(out)):
        store(out, at, load(out, at) * splat(out, own) + load(other, at) * splat(out, weight))


@helper
def trace(matrix: Array, size: int, width: int) -> float:
    result = 0.0
    for row in range(size):
        result += matrix[row * width + row]
    return result


@helper
def invert(matrix: Array, size: int, width: int, work: Array) -> None:
    """Invert a positive definite matrix in place, by the sweep operator."""
    step = lanes(matrix)
    for pivot in range(size):
        inverse = 1 / matrix[pivot * width + pivot]
        for col in range(0, width, step):
            entries = load(matrix, pivot * width + col)
            store(work, col, entries * splat(work, inverse))
            store(work, width + col, entries)
        work[pivot] = 1 - inverse
        for col in range(0, width, step):
            scaled = load(work, col)
            for row in range(size):
                at = row * width + col
                store(matrix, at, load(matrix, at) - scaled * broadcast(work, width + row))
        work[pivot] = -inverse
        for col in range(0, width, step):
            store(matrix, pivot * width + col, load(work, col))
    for at in range(0, size * width, step):
        store(matrix, at, splat(matrix, 0.0) - load(matrix, at))


@helper
def transpose(out: Array, matrix: Array, rows: int, width: int, work: Array) -> None:
    """out = matrixᵀ, with its rows padded with zeros to a whole number of vectors."""
    step = lanes(out)
    height = -(-rows // step) * step
    for at in range(rows * width, height * width, step):
        store(matrix, at, splat(matrix, 0.0))
    for top in range(0, height, step):
        for left in range(0, width, step):
            simd.transpose(work, 0, matrix, top * width + left, width)
            for row in range(step):
                store(out, (left + row) * height + top, load(work, row * step))


@helper
def minimise_rows(
    change: Array,
    gradient: Array,
    free: Array,
    precision: Array,
    rows: int,
    size: int,
    width: int,
    steps: int,
    work: Array,
) -> None:
    """Lower xᵀ·precision·x for each row x by conjugate gradients on its `free` entries.

    `gradient` holds precision·x and follows x, whose moves are added to `change`. `free` is 1 or
    0, and `work` has three matrices for rows.
    """
    step = lanes(change)
    direction, image, norms = work[0], work[1], work[2]
    for iteration in range(steps):
        for row in range(rows):
            squares = splat(change, 0.0)
            for at in range(row * width, (row + 1) * width, step):
                residual = load(gradient, at) * load(free, at)
                squares += residual * residual
            norm = total(squares)
            carried = splat(change, norm / (norms[row] + _TINY) if iteration else np.float32(0))
            norms[row] = norm
            for at in range(row * width, (row + 1) * width, step):
                residual = load(gradient, at) * load(free, at)
                store(direction, at, load(direction, at) * carried - residual)
        multiply(image, direction, width, width // width, precision, rows, size, width)
        for row in range(rows):
            curvature = splat(change, 0.0)
            for at in range(row * width, (row + 1) * width, step):
                curvature += load(direction, at) * load(image, at)
            length = splat(change, norms[row] / (abs(total(curvature)) + _TINY))
            for at in range(row * width, (row + 1) * width, step):
                store(change, at, load(change, at) + length * load(direction, at))
                store(gradient, at, load(gradient, at) + length * load(image, at))
