"""Small symmetric systems, one per vector lane.

A system is a flat array of vectors: the lower triangle row by row, then the right side as row
`size`, then three spare rows. Entry (i, j) starts at (i(i + 1)/2 + j) × lanes.
"""

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import helper, in_place
from rankfill.kernels.simd import lanes, load, splat, store


def entries(size: int) -> int:
    """The vectors in one system, with room to overshoot a row by one transposed block."""
    return (size + 4) * (size + 5) // 2 + 16


@in_place
@helper
def row_start(system: Array, row: int) -> int:
    return int(row * (row + 1) // 2 * lanes(system))


@in_place
@helper
def factor(system: Array, size: int, epsilon: float) -> None:
    """Cholesky in place, with 1/L_kk left on the diagonal. The right side b becomes L⁻¹b."""
    step = lanes(system)
    for col in range(size):
        own, end = row_start(system, col), col * step
        # Rounding can cancel a pivot that only the prior keeps above zero. Such a pivot is made
        # huge, which sets its unknown to zero, where a tiny one would blow up all that follow.
        floor = load(system, own + end) * splat(system, 4 * epsilon)
        inverse = floor
        for row in range(col, size + 1, 4):
            first = row_start(system, row)
            second = first + (row + 1) * step
            third = second + (row + 2) * step
            fourth = third + (row + 3) * step
            a, b = load(system, first + end), load(system, second + end)
            c, d = load(system, third + end), load(system, fourth + end)
            for at in range(0, end, step):
                shared = load(system, own + at)
                a -= load(system, first + at) * shared
                b -= load(system, second + at) * shared
                c -= load(system, third + at) * shared
                d -= load(system, fourth + at) * shared
            if row == col:
                pivot = simd.maximum(a, (floor - a) * splat(system, 1 / epsilon**2))
                inverse = splat(system, 1.0) / simd.sqrt(pivot)
            store(system, first + end, inverse if row == col else a * inverse)
            store(system, second + end, b * inverse)
            store(system, third + end, c * inverse)
            store(system, fourth + end, d * inverse)


@in_place
@helper
def _subtract(target: Array, to: int, source: Array, start: int, count: int, scale: object) -> None:
    """target[to:] −= scale × source[start:], for `count` vectors."""
    step = lanes(target)
    for at in range(0, count * step, step):
        store(target, to + at, load(target, to + at) - load(source, start + at) * scale)


@in_place
@helper
def back_substitute(system: Array, size: int) -> None:
    """The right side y of a factored system becomes L⁻ᵀy."""
    step, side = lanes(system), row_start(system, size)
    for row in range(size - 1, -1, -1):
        own = row_start(system, row)
        solved = load(system, side + row * step) * load(system, own + row * step)
        store(system, side + row * step, solved)
        _subtract(system, side, system, own, row, solved)


@in_place
@helper
def subtract_forward(system: Array, size: int, vector: Array) -> None:
    """Take L⁻¹·vector from the right side of a factored system, using `vector` up."""
    step, side = lanes(system), row_start(system, size)
    for row in range(size):
        own, total = row_start(system, row), load(vector, row * step)
        for at in range(0, row * step, step):
            total -= load(system, own + at) * load(vector, at)
        total *= load(system, own + row * step)
        store(vector, row * step, total)
        store(system, side + row * step, load(system, side + row * step) - total)


@in_place
@helper
def eliminate(system: Array, before: Array, size: int, coupling: Array, work: Array) -> None:
    """Fold a factored block (L, y) into the next one, to which B = diag(coupling) links it.

    With W = L⁻¹B the matrix loses WᵀW and the right side Wᵀy.
    """
    step, side = lanes(system), row_start(system, size)
    for row in range(size):
        own = row_start(system, row)
        inverse = load(before, own + row * step)
        for at in range(0, row * step, step):
            store(work, own + at, splat(work, 0.0))
        store(work, own + row * step, load(coupling, row * step) * inverse)
        for above in range(row):
            scale = load(before, own + above * step) * inverse
            _subtract(work, own, work, row_start(system, above), above + 1, scale)
        _subtract(system, side, work, own, row + 1, load(before, side + row * step))
    for row in range(size):
        for below in range(row, size):
            own = row_start(system, below)
            _subtract(
                system, row_start(system, row), work, own, row + 1, load(work, own + row * step)
            )
