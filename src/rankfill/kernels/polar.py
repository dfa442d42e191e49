"""Newton-Schulz steps towards the polar factor in float32: the compiled twin of `linalg.polar`.

A matrix of a few thousand cells stays in the first-level cache, where a BLAS call spends as long
on its set-up as on the product. Buffers are padded with zeros to whole tiles, which no step alters.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel
from rankfill.kernels.simd import LINE_BYTES, lanes, load, splat, store

_HEIGHT = 6
_LINE = LINE_BYTES // 4
# Rounding in the Gram matrix grows sevenfold a step until it is formed afresh.
_STEPS_TOGETHER = 4


@helper
def _tile(
    out: Array,
    left: Array,
    right: Array,
    top: int,
    column: int,
    width: int,
    down: int,
    along: int,
    depth: int,
) -> None:
    """Six rows by two vectors of out[i, j] = Σₖ left[i·down + k·along] · right[k, j].

    The twelve sums and their operands just fit the sixteen registers of AVX2.
    """
    second = lanes(out)
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = e0 = e1 = f0 = f1 = splat(out, np.float32(0))
    # Unsigned positions spare Numba's test for a negative index.
    at, step, stride = np.uint64(top * down), np.uint64(along), np.uint64(down)
    for k in range(depth):
        low, high = load(right, k * width + column), load(right, k * width + column + second)
        factor = splat(out, left[at])
        a0, a1 = a0 + factor * low, a1 + factor * high
        factor = splat(out, left[at + stride])
        b0, b1 = b0 + factor * low, b1 + factor * high
        factor = splat(out, left[at + np.uint64(2) * stride])
        c0, c1 = c0 + factor * low, c1 + factor * high
        factor = splat(out, left[at + np.uint64(3) * stride])
        d0, d1 = d0 + factor * low, d1 + factor * high
        factor = splat(out, left[at + np.uint64(4) * stride])
        e0, e1 = e0 + factor * low, e1 + factor * high
        factor = splat(out, left[at + np.uint64(5) * stride])
        f0, f1 = f0 + factor * low, f1 + factor * high
        at += step
    place = top * width + column
    for low, high in ((a0, a1), (b0, b1), (c0, c1), (d0, d1), (e0, e1), (f0, f1)):
        store(out, place, low)
        store(out, place + second, high)
        place += width


@helper
def _gram(gram: Array, matrix: Array, rows: int, columns: int, width: int) -> None:
    """matrixᵀ·matrix: the tiles that touch the upper triangle, and the rest by symmetry."""
    span = 2 * lanes(gram)
    for column in range(0, columns, span):
        end = min(column + span, columns)
        for top in range(0, end, _HEIGHT):
            _tile(gram, matrix, matrix, top, column, width, 1, width, rows)
    for column in range(0, columns, span):
        for i in range(-(-(column + span) // _HEIGHT) * _HEIGHT, columns):
            for j in range(column, column + span):
                gram[np.uint64(i * width + j)] = gram[np.uint64(j * width + i)]


@helper
def _multiply(out: Array, left: Array, right: Array, rows: int, columns: int, width: int) -> None:
    for column in range(0, columns, 2 * lanes(out)):
        for top in range(0, rows, _HEIGHT):
            _tile(out, left, right, top, column, width, width, 1, columns)


@helper
def _zeros(rows: int, width: int) -> Array:
    """Aligned, and with room for the last tile to reach past the last row."""
    size = (rows + _HEIGHT) * width
    raw = np.zeros(size + _LINE, np.float32)
    start = (-np.int64(raw.ctypes.data) % LINE_BYTES) // 4
    return raw[start : start + size]


@kernel
def polar_steps(stack: Array, schedule: Array, headroom: Array, out: Array) -> None:
    """Write `linalg.polar.newton_schulz` of a C-contiguous float64 stack to `out`."""
    _, rows, columns = stack.shape
    span = 2 * lanes(np.empty(0, np.float32))
    width = -(-columns // span) * span
    if width % 128 == 0:
        width += _LINE  # Rows a power of two apart would compete for the same cache sets.
    matrix, product = _zeros(rows, width), _zeros(rows, width)
    gram = factor = total = spare = _zeros(columns, width)
    # On a long matrix, several steps run on the small Gram matrix before their product is applied.
    together = _STEPS_TOGETHER if rows >= 3 * columns else 1
    if together > 1:
        factor, total, spare = (
            _zeros(columns, width),
            _zeros(columns, width),
            _zeros(columns, width),
        )
    used = columns * width
    for item in range(len(stack)):
        source, squares = stack[item].ravel(), 0.0
        for cell in range(rows * columns):
            squares += source[cell] * source[cell]
        scale = 1 / np.sqrt(squares)
        for i in range(rows):
            for j in range(columns):
                matrix[np.uint64(i * width + j)] = stack[item, i, j] * scale
        for step in range(len(schedule)):
            if step % together == 0:
                _gram(gram, matrix, rows, columns, width)
            linear, cubic = schedule[step, 0], schedule[step, 1]
            if step == 0:
                fourth = np.float32(0)
                for cell in range(used):
                    fourth += gram[cell] * gram[cell]
                bound = headroom[item] * np.sqrt(np.sqrt(fourth))
                linear, cubic = linear / bound, cubic / bound**3
            if together > 1:
                for cell in range(used):
                    factor[cell] = gram[cell]
            for cell in range(used):
                factor[cell] *= np.float32(cubic)
            for i in range(columns):
                factor[np.uint64(i * width + i)] += np.float32(linear)
            if step % together > 0:
                _multiply(spare, total, factor, columns, columns, width)
                total, spare = spare, total
            elif together > 1:
                for cell in range(used):
                    total[cell] = factor[cell]
            if (step + 1) % together == 0 or step + 1 == len(schedule):
                _multiply(product, matrix, total, rows, columns, width)
                matrix, product = product, matrix
            else:
                _multiply(spare, gram, factor, columns, columns, width)
                _multiply(gram, factor, spare, columns, columns, width)
        for i in range(rows):
            for j in range(columns):
                out[item, i, j] = matrix[np.uint64(i * width + j)]
