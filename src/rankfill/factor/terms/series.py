"""Draws of one factor along a whole axis at once.

Line-by-line updates cross a gap of g lines in about g² sweeps; these cross it in one.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.state import State
from rankfill.kernels.banded import draw_series
from rankfill.linalg.sparse import padded

_WORK = 1_500_000
"""Cells times factors in one call. A large matrix has its factors take turns."""
_RELAX = -0.3


def redraw(
    state: State,
    axis: int,
    errors: Array,
    weights: Array,
    stencil: dict[tuple[int, int], float],
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Redraw factors of `axis`, when adding Δ to their product takes stencil ∗ Δ from `errors`.

    `errors` and their precisions `weights` are (rows, columns). Returns the new errors, and L and R
    such that Δ = LRᵀ.
    """
    side, dtype, size = state.sides[axis], state.dtype, state.rank + 1
    count = min(size, max(4, _WORK // errors.size))
    chosen = (state.sweeps * count + np.arange(count)) % size
    partners = state.sides[1 - axis].factors[:, chosen]
    partners[:, chosen == 0] = 1
    length, crossing = len(side.factors), len(partners)

    loadings = np.zeros((count, 3, crossing), dtype)
    for lag, slope in stencil.items():
        loadings[:, lag[axis], lag[1 - axis] :] += slope * partners[: crossing - lag[1 - axis]].T
    errors, weights = (padded(grid if axis else grid.T, dtype) for grid in (errors, weights))
    bands = np.zeros((count, 3, length), dtype)
    reach = max(lag[axis] for lag in stencil)
    for far in range(reach + 1):
        for near in range(far + 1):
            products = (loadings[:, near] * loadings[:, far]) @ weights
            bands[:, far - near, : length - far] += products[:, far:length]

    deviations = (side.factors - side.prior.means())[:, chosen].T
    diagonal, below = (band[:, chosen].T for band in side.prior.tridiagonal())
    changes = -diagonal * deviations
    changes[:, :-1] -= below[:, :-1] * deviations[:, 1:]
    changes[:, 1:] -= below[:, :-1] * deviations[:, :-1]
    bands[:, 1] += below
    bands[:, 0] += diagonal

    changes = np.ascontiguousarray(changes).reshape(count, length, 1)
    normals = rng.standard_normal(changes.shape, dtype.type)
    draw_series(errors, weights, loadings, bands.reshape(count, 3, -1, 1), changes, normals, _RELAX)
    moved = changes[:, :, 0].T
    side.factors[:, chosen] += moved
    errors = errors[:, :length]
    return (errors, partners, moved) if axis else (errors.T, moved, partners)
