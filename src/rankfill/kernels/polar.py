"""Steps towards the polar factor in float32: the compiled twin of `linalg.polar`.

A matrix of a few thousand cells stays in the first-level cache, where a BLAS call spends as long
on its set-up as on the product. Buffers are padded with zeros to whole tiles, which no step alters.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel
from rankfill.kernels.simd import LINE_BYTES, lanes, load, splat, store

_HEIGHT = 6
_LINE = LINE_BYTES // 4
_PIVOTS = 12
# Rounding in a Gram matrix grows as the square of the gain since it was last formed afresh.
_MOST_GAIN = 50.0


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
    subtract: bool,
) -> None:
    """Six rows by two vectors of out[i, j] = Σₖ left[i·down + k·along] · right[k, j], or −= that.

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
        if subtract:
            low, high = load(out, place) - low, load(out, place + second) - high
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
            _tile(gram, matrix, matrix, top, column, width, 1, width, rows, False)
    for column in range(0, columns, span):
        for i in range(-(-(column + span) // _HEIGHT) * _HEIGHT, columns):
            for j in range(column, column + span):
                gram[np.uint64(i * width + j)] = gram[np.uint64(j * width + i)]


@helper
def _multiply(out: Array, left: Array, right: Array, rows: int, columns: int, width: int) -> None:
    for column in range(0, columns, 2 * lanes(out)):
        for top in range(0, rows, _HEIGHT):
            _tile(out, left, right, top, column, width, width, 1, columns, False)


@helper
def _rescale(matrix: Array, scale: float, shift: float, columns: int, width: int) -> None:
    """matrix ← scale·matrix + shift·I."""
    for cell in range(columns * width):
        matrix[cell] *= np.float32(scale)
    for i in range(columns):
        matrix[np.uint64(i * width + i)] += np.float32(shift)


@helper
def _sweep(matrix: Array, panel: Array, columns: int, width: int) -> None:
    """A ← 2I − A⁻¹ for a positive definite A whose diagonal is near 1, by the sweep operator.

    For a block of rows C with pivots LLᵀ, and W = L⁻¹(C − I), the one update A ← A − WᵀW sweeps
    the block's own rows and columns along with the rest.
    """
    for first in range(0, columns, _PIVOTS):
        count = min(_PIVOTS, columns - first)
        for k in range(count):
            row = first + k
            pivot = matrix[row * width + row]
            for j in range(k):
                pivot -= panel[np.uint64(j * width + row)] ** 2
            scale = np.float32(1) / np.sqrt(pivot)
            for column in range(0, width, lanes(matrix)):
                rest = load(matrix, row * width + column)
                for j in range(k):
                    weight = splat(panel, panel[np.uint64(j * width + row)])
                    rest -= weight * load(panel, j * width + column)
                store(panel, k * width + column, rest * splat(panel, scale))
            panel[k * width + row] -= scale
        for column in range(0, columns, 2 * lanes(matrix)):
            for top in range(0, columns, _HEIGHT):
                _tile(matrix, panel, panel, top, column, width, 1, width, count, True)


@helper
def _step_factor(
    gram: Array, panel: Array, a: float, b: float, c: float, columns: int, width: int
) -> None:
    """G ← (a·I + b·G)(I + c·G)⁻¹."""
    if c == 0:
        _rescale(gram, b, a, columns, width)
        return
    level = 1.0
    for i in range(columns):
        level += c / columns * gram[i * width + i]
    _rescale(gram, c / level, 1 / level, columns, width)
    _sweep(gram, panel, columns, width)
    weight = (a - b / c) / level
    _rescale(gram, -weight, b / c + 2 * weight, columns, width)


@helper
def _copy(out: Array, source: Array) -> None:
    for cell in range(len(source)):
        out[cell] = source[cell]


@helper
def _zeros(rows: int, width: int) -> Array:
    """Aligned, and with room for the last tile to reach past the last row."""
    size = (rows + _HEIGHT) * width
    raw = np.zeros(size + _LINE, np.float32)
    start = (-np.int64(raw.ctypes.data) % LINE_BYTES) // 4
    return raw[start : start + size]


@kernel
def polar_steps(stack: Array, schedule: Array, headroom: Array, out: Array) -> None:
    """Write `linalg.polar.newton_schulz` of a float64 stack to `out`, Halley steps included."""
    _, rows, columns = stack.shape
    span = 2 * lanes(np.empty(0, np.float32))
    width = -(-columns // span) * span
    if width % 128 == 0:
        width += _LINE  # Rows a power of two apart would compete for the same cache sets.
    matrix, product = _zeros(rows, width), _zeros(rows, width)
    panel = _zeros(_PIVOTS, width)
    gram = factor = total = spare = _zeros(columns, width)
    # On a long matrix, several steps run on the small Gram matrix before their product is applied.
    long = rows >= 3 * columns
    if long:
        factor, total, spare = (
            _zeros(columns, width),
            _zeros(columns, width),
            _zeros(columns, width),
        )
    for item in range(len(stack)):
        source, squares = stack[item].ravel(), 0.0
        for cell in range(rows * columns):
            squares += source[cell] * source[cell]
        scale = 1 / np.sqrt(squares)
        for i in range(rows):
            for j in range(columns):
                matrix[np.uint64(i * width + j)] = stack[item, i, j] * scale
        fresh, gain = True, 1.0
        for step in range(len(schedule)):
            if fresh:
                _gram(gram, matrix, rows, columns, width)
                gain = schedule[step, 0]
            a, b, c = schedule[step, 0], schedule[step, 1], schedule[step, 2]
            if step == 0:
                fourth = np.float32(0)
                for cell in range(columns * width):
                    fourth += gram[cell] * gram[cell]
                bound = headroom[item] * np.sqrt(np.sqrt(fourth))
                a, b, c = a / bound, b / bound**3, c / bound**2
            if long:
                _copy(factor, gram)
            _step_factor(factor, panel, a, b, c, columns, width)
            if not fresh:
                _multiply(spare, total, factor, columns, columns, width)
                total, spare = spare, total
            elif long:
                _copy(total, factor)
            gain = gain * schedule[step + 1, 0] if step + 1 < len(schedule) else np.inf
            fresh = not long or gain > _MOST_GAIN
            if fresh:
                _multiply(product, matrix, total, rows, columns, width)
                matrix, product = product, matrix
            else:
                _multiply(spare, gram, factor, columns, columns, width)
                _multiply(gram, factor, spare, columns, columns, width)
        for i in range(rows):
            for j in range(columns):
                out[item, i, j] = matrix[np.uint64(i * width + j)]
