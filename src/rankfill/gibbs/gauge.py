"""Moves that change the factors and leave their product alone.

The data pin U given V and V given U, so plain sweeps barely move along U → UA, V → VA⁻ᵀ, and the
prior would fit whichever basis the run began in. These moves draw A from its exact conditional.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import order, prior
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import Side, State
from rankfill.kernels.shear import draw_shears


def update(state: State, problem: Problem, rng: np.random.Generator) -> None:
    size = state.rank + 2
    (left, left_mix), (right, right_mix) = (
        _forms(side, problem, axis) for axis, side in enumerate(state.sides)
    )
    # The rows' (offset, factors, 1) pair with the columns' (1, factors, offset).
    pairing = np.array([size - 1, *range(1, size - 1), 0])
    right = np.ascontiguousarray(right[:, pairing][:, :, pairing])
    right_mix, normals = right_mix[pairing], rng.standard_normal((size, size))
    to_left, to_right = np.eye(size), np.eye(size)
    draw_shears(left, left_mix, to_left, right, right_mix, to_right, normals)

    if not state.rows.held:
        # Scale each factor, with the rows' precision following so that their energy stays.
        energies = np.einsum("kt,tkk->k", right_mix, right)[1:-1]
        shape = prior.terms(state.cols) / 2 + problem.prior_shape
        rates = energies / 2 + state.rows.floor[1] * state.rows.precision[1:]
        gains = rng.standard_gamma(shape, size - 2) / rates
        to_left[1:-1] /= np.sqrt(gains)[:, None]
        to_right[1:-1] *= np.sqrt(gains)[:, None]
        state.rows.precision[1:] *= gains
    transform(state.rows, to_left.T[:, :-1])
    transform(state.cols, to_right[pairing][:, pairing].T[:, :-1])


def transform(side: Side, matrix: Array) -> None:
    """Replace (offset, factors) by (offset, factors, 1)·matrix, in the prior's means too."""
    cast = matrix.astype(side.factors.dtype)
    side.factors = side.factors @ cast[:-1]
    side.factors += cast[-1]
    side.centre = side.centre @ matrix[:-1] + matrix[-1]
    if side.exposure is not None:
        side.exposure.slopes = side.exposure.slopes @ matrix[:-1]


def _forms(side: Side, problem: Problem, axis: int) -> tuple[Array, Array]:
    """(terms, size, size) F and (size, terms) c: column k has energy Σ_t c_kt F_tkk / 2."""
    deviations = side.factors - prior.means(side, problem, axis)
    size = deviations.shape[1] + 1
    count = 1 if side.rho is None else 4
    forms, mix = np.zeros((count, size, size)), np.zeros((size, count))
    forms[0], mix[:-1, 0] = prior.parameter_forms(side), side.precision
    if side.rho is None:
        deviations *= np.sqrt(side.weights)[:, None]
        forms[0, :-1, :-1] += deviations.T @ deviations
    else:
        rho, first = side.rho, deviations[0].astype(np.float64)
        forms[0, :-1, :-1] += side.weights[0] * np.outer(first, first)
        forms[1:, :-1, :-1] = order.lag_forms(deviations, side.weights)
        mix[:-1, 1:] = (np.stack([rho**0, -2 * rho, rho**2]) * side.precision / (1 - rho**2)).T
    return forms, mix
