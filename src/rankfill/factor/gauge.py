"""Moves that change the factors and leave their product alone.

The data pin U given V and V given U, so plain sweeps barely move along U → UA, V → VA⁻ᵀ, and the
prior would fit whichever basis the run began in. These moves draw A from its exact conditional.
"""

import numpy as np

from rankfill.factor.state import State
from rankfill.kernels.shear import draw_shears


def update(state: State, rng: np.random.Generator) -> None:
    size, rows = state.rank + 2, state.rows.prior
    (left, left_mix), (right, right_mix) = (side.prior.forms(side.factors) for side in state.sides)
    # The rows' (offset, factors, 1) pair with the columns' (1, factors, offset).
    pairing = np.array([size - 1, *range(1, size - 1), 0])
    right = np.ascontiguousarray(right[:, pairing][:, :, pairing])
    right_mix, normals = right_mix[pairing], rng.standard_normal((size, size))
    to_left, to_right = np.eye(size), np.eye(size)
    draw_shears(left, left_mix, to_left, right, right_mix, to_right, normals)

    # Scale each factor, with the rows' precision following so that their energy stays.
    energies = np.einsum("kt,tkk->k", right_mix, right)[1:-1]
    rates = energies / 2 + rows.prior_rates[1] * rows.precision[1:]
    gains = rng.standard_gamma(state.cols.prior.terms / 2 + rows.prior_shape, size - 2) / rates
    to_left[1:-1] /= np.sqrt(gains)[:, None]
    to_right[1:-1] *= np.sqrt(gains)[:, None]
    rows.precision[1:] *= gains
    state.rows.transform(to_left.T[:, :-1])
    state.cols.transform(to_right[pairing][:, pairing].T[:, :-1])
