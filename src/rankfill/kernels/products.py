"""Products of a sparse matrix, stored by rows, with blocks padded to whole vectors."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import kernel
from rankfill.kernels.simd import PREFETCH_AHEAD, lanes, load, prefetch, splat, store


@kernel
def add_product(
    starts: Array, others: Array, values: Array, block: Array, out: Array, transposed: bool
) -> None:
    """out += M·block, or Mᵀ·block."""
    width, step, index, last = block.shape[1], lanes(block), np.uint64, len(others) - 1
    for row in range(len(starts) - 1):
        base = row * width
        for cell in range(starts[row], starts[row + 1]):
            weight, other = splat(block, values[index(cell)]), others[index(cell)] * width
            source, target = (base, other) if transposed else (other, base)
            ahead = others[index(min(cell + PREFETCH_AHEAD, last))] * width
            for at in range(0, width, step):
                prefetch(out if transposed else block, ahead + at)
                store(out, target + at, load(out, target + at) + weight * load(block, source + at))


@kernel
def add_normal_product(
    starts: Array, others: Array, values: Array, vector: Array, out: Array
) -> None:
    """out += MᵀM·vector, reading M once."""
    index = np.uint64
    for row in range(len(starts) - 1):
        inner = 0.0
        for cell in range(starts[row], starts[row + 1]):
            inner += values[index(cell)] * vector[index(others[index(cell)])]
        for cell in range(starts[row], starts[row + 1]):
            out[index(others[index(cell)])] += inner * values[index(cell)]
