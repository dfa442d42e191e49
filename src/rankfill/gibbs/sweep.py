"""One Gibbs sweep: every part of the state is drawn from its conditional."""

import numpy as np

from rankfill.errors import InputError
from rankfill.gibbs import censoring, field, gauge, lines, noise, prior
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.threads import Threads

RELAX = -0.5
"""Over-relaxation speeds up the slow directions, and makes the fast ones antithetic."""
_SLOW_PERIOD = 4
"""Parameters that move little in one sweep are drawn in every fourth, in turn."""
_FEW_FACTORS = 4000
"""With fewer numbers in the factors than this, the prior matters enough to follow every sweep."""


def sweep(state: State, problem: Problem, rng: np.random.Generator, threads: Threads) -> None:
    turn, relax = state.sweeps % _SLOW_PERIOD, RELAX if state.sweeps else 0.0
    if state.values is not None:
        censoring.update(state, problem, rng, threads)
    for axis, side in enumerate(state.sides):
        design = lines.packed(state, problem, 1 - axis, threads)
        lines.solve(
            state, problem, axis, design, state.noise.cells, side.factors, rng, threads, relax
        )
    lines.refresh_residuals(state, problem, design, threads)
    if not np.isfinite(state.cols.factors).all():
        raise InputError(
            "Part of the data fits so exactly that the factors overflow. Give the precision of the "
            "measurements as noise=, no finer than a millionth of their spread."
        )
    if state.field is not None:
        field.update(state, problem, rng, threads, shapes_too=turn == 3)
    if problem.noise is None:
        data = (problem.by_row, problem.cells.column_counts, state.residuals)
        noise.update(
            state.noise,
            *data,
            problem.prior_shape,
            rng,
            threads,
            shapes_too=turn == 0,
            rows_too=problem.uneven_rows,
        )
    if turn == 2 or sum(problem.shape) * state.rank < _FEW_FACTORS:
        gauge.update(state, problem, rng)
    for axis, side in enumerate(state.sides):
        prior.update_means(side, problem, axis, rng)
        if not side.held:
            prior.update_variances(
                side,
                problem,
                axis,
                rng,
                threads,
                shape_too=turn == 1 and (problem.uneven_rows or axis == 1),
            )
    state.sweeps += 1
