"""Many positive definite systems, each restricted to the entries that its row has observed."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import kernel
from rankfill.kernels.lanes import back_substitute, entries, factor, row_start


def solve_seen(matrices: Array, sides: Array, seen: Array) -> Array:
    """(rows, size) x with A[s, s]·x[s] = b[s] on each row's `seen` entries s, and 0 elsewhere."""
    out, dtype = np.zeros_like(sides), sides.dtype
    system = simd.aligned_zeros((entries(sides.shape[1]), simd.padded(1, dtype)), dtype).ravel()
    _solve_seen(matrices, sides, seen, out, system, float(np.finfo(dtype).eps))
    return out


@kernel
def _solve_seen(
    matrices: Array, sides: Array, seen: Array, out: Array, system: Array, epsilon: float
) -> None:
    step, index = simd.lanes(system), np.uint64
    chosen, counts = np.empty((step, sides.shape[1]), np.uint64), np.empty(step, np.int64)
    for batch in range(0, len(sides), step):
        size = 0
        for lane in range(step):
            counts[lane] = 0
            for col in range(sides.shape[1] if batch + lane < len(sides) else 0):
                chosen[lane, counts[lane]] = col
                counts[lane] += seen[batch + lane, col]
            size = max(size, counts[lane])
        for at in range(0, row_start(system, size + 4), step):
            simd.store(system, at, simd.splat(system, 0.0))
        side = row_start(system, size)
        for lane in range(step):
            for line in range(counts[lane]):
                own, at = chosen[lane, line], row_start(system, line) + lane
                for col in range(line + 1):
                    system[index(at + col * step)] = matrices[
                        batch + lane, own, chosen[lane, index(col)]
                    ]
                system[side + line * step + lane] = sides[batch + lane, own]
            for line in range(counts[lane], size):
                system[row_start(system, line) + line * step + lane] = 1
        factor(system, size, epsilon)
        back_substitute(system, size)
        for lane in range(step):
            for line in range(counts[lane]):
                out[batch + lane, chosen[lane, line]] = system[side + line * step + lane]
