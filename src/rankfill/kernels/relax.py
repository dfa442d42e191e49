"""Inexact ridge updates of one factor, row by row, at a cost linear in the rank.

Row i minimises ½ Σ_j (y_ij − a_i·b_j)² + ½ ridge ‖a_i‖². With the factors in their singular basis
its Hessian is close to diagonal, so two conjugate-gradient steps under that diagonal do almost as
well as the exact solve in `rows`, which costs the rank squared for each cell.

Factors are C-contiguous, of the values' dtype, and padded with zeros to whole vectors.
"""

from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel
from rankfill.kernels.simd import lanes, load, splat, store, total

WORK_ROWS = 5
"""Scratch rows: the gradient, the Hessian's diagonal, the direction, its image, and the step."""


@helper
def _visit(
    others: Array,
    values: Array,
    start: int,
    stop: int,
    table: Array,
    work: Array,
    stage: int,
) -> Any:
    """One pass over a row's cells, four at a time, with v the direction in `work`.

    Stage 0 adds Σ e b to the gradient and Σ b² to the diagonal, with e = y − v·b. Stage 1 adds
    Σ e b to the image, with e = v·b. Stage 2 adds nothing. All return Σ e².
    """
    width, step, index = table.shape[1], lanes(table), np.uint64
    zero = table.dtype.type(0)
    squares = zero
    for cell in range(start, stop, 4):
        # A short last group repeats its last cell, with no weight.
        one, two, three = min(cell + 1, stop - 1), min(cell + 2, stop - 1), min(cell + 3, stop - 1)
        at_a, at_b = others[index(cell)] * width, others[index(one)] * width
        at_c, at_d = others[index(two)] * width, others[index(three)] * width
        sum_a = sum_b = sum_c = sum_d = splat(table, zero)
        for at in range(0, width, step):
            direction = load(work, 2 * width + at)
            sum_a += direction * load(table, at_a + at)
            sum_b += direction * load(table, at_b + at)
            sum_c += direction * load(table, at_c + at)
            sum_d += direction * load(table, at_d + at)
        e_a, e_b, e_c, e_d = total(sum_a), total(sum_b), total(sum_c), total(sum_d)
        if stage == 0:
            e_a, e_b = values[index(cell)] - e_a, values[index(one)] - e_b
            e_c, e_d = values[index(two)] - e_c, values[index(three)] - e_d
        e_b = e_b if cell + 1 < stop else zero
        e_c = e_c if cell + 2 < stop else zero
        e_d = e_d if cell + 3 < stop else zero
        squares += (e_a * e_a + e_b * e_b) + (e_c * e_c + e_d * e_d)
        if stage == 2:
            continue
        into = 3 * width * stage
        for at in range(0, width, step):
            a, b = load(table, at_a + at), load(table, at_b + at)
            c, d = load(table, at_c + at), load(table, at_d + at)
            pull = a * splat(table, e_a) + b * splat(table, e_b)
            pull = pull + c * splat(table, e_c) + d * splat(table, e_d)
            store(work, into + at, load(work, into + at) + pull)
            if stage == 0:
                energy = a * a
                if cell + 1 < stop:
                    energy += b * b
                if cell + 2 < stop:
                    energy += c * c
                if cell + 3 < stop:
                    energy += d * d
                store(work, width + at, load(work, width + at) + energy)
    return squares


@kernel
def relax_rows(
    starts: Array,
    others: Array,
    values: Array,
    own: Array,
    other: Array,
    ridge: float,
    stride: float,
    work: Array,
    pulls: Array,
    stiffness: Array,
) -> float:
    """Move each row of `own` by `stride` times its step, and return the decrease that it promised.

    Any stride in (0, 2) lowers the objective. A stride of zero measures instead: it fills `pulls`
    with E·other, adds Σ_ij own_ik² other_jk² to the (1, width) `stiffness`, and returns ‖E‖².
    """
    width, step = own.shape[1], lanes(own)
    zeros, ridges = splat(own, 0.0), splat(own, ridge)
    diagonal, direction, image, moved = width, 2 * width, 3 * width, 4 * width
    result = 0.0
    for row in range(len(starts) - 1):
        start, stop, base = starts[row], starts[row + 1], row * width
        for at in range(0, width, step):
            store(work, at, zeros)
            store(work, diagonal + at, zeros)
            store(work, direction + at, load(own, base + at))
            store(work, moved + at, zeros)
        squares = _visit(others, values, start, stop, other, work, np.int64(0))  # type: ignore[arg-type]
        if stride == 0:
            result += squares
            for at in range(0, width, step):
                factors = load(own, base + at)
                store(pulls, base + at, load(work, at))
                stiffer = factors * factors * load(work, diagonal + at)
                store(stiffness, at, load(stiffness, at) + stiffer)
            continue
        for at in range(0, width, step):
            store(work, at, load(work, at) - ridges * load(own, base + at))
            store(work, diagonal + at, splat(own, 1.0) / (load(work, diagonal + at) + ridges))
        previous = np.inf
        for stage in range(1, 3):
            sums = lengths = zeros
            for at in range(0, width, step):
                sums += load(work, at) * load(work, at) * load(work, diagonal + at)
            slope = np.float64(total(sums))
            kept = splat(own, slope / previous)
            for at in range(0, width, step):
                heading = load(work, at) * load(work, diagonal + at)
                heading += kept * load(work, direction + at)
                lengths += heading * heading
                store(work, direction + at, heading)
                store(work, image + at, ridges * heading)
            curvature = _visit(others, values, start, stop, other, work, stage)
            curvature += ridge * total(lengths)
            if not (slope > 1e-36 and curvature > 1e-36):
                break
            length = splat(own, slope / curvature)
            for at in range(0, width, step):
                store(work, at, load(work, at) - length * load(work, image + at))
                further = length * load(work, direction + at)
                store(work, moved + at, load(work, moved + at) + further)
            result += slope * slope / curvature / 2
            previous = float(slope)
        for at in range(0, width, step):
            further = splat(own, stride) * load(work, moved + at)
            store(own, base + at, load(own, base + at) + further)
    return result
