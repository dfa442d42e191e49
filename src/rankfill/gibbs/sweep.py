"""One Gibbs sweep: every part of the state is drawn from its conditional."""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import censoring, field, gauge, noise, order, prior
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.kernels import simd
from rankfill.kernels.noise import standard_normals
from rankfill.kernels.rows import design_rows, residuals, solve_rows
from rankfill.threads import Threads

from rankfill.tune import T
RELAX = T("relax", -0.5)
"""Over-relaxation speeds up the slow directions, and makes the fast ones antithetic."""
_SMALL_FACTORS = 4000
_SLOW_PERIOD = 4
"""Parameters that move little in one sweep are drawn in every fourth, in turn."""


def sweep(state: State, problem: Problem, rng: np.random.Generator, threads: Threads) -> None:
    turn = state.sweeps % _SLOW_PERIOD
    targets = state.values
    if state.field is not None:
        values = problem.values(state.dtype) if targets is None else targets
        targets = values - state.field.values.take(problem.places)
    draw_side(state, problem, 0, targets, rng, threads)
    packed_rows = draw_side(state, problem, 1, targets, rng, threads)
    _refresh_residuals(state, problem, targets, packed_rows, threads)
    if state.field is not None:
        field.update(state, problem, rng, threads, shapes_too=turn == 3)
    if problem.noise is None:
        data = (problem.by_row, problem.cells.column_counts, state.residuals)
        noise.update(state.noise, *data, problem.prior_shape, rng, threads, shapes_too=turn == 0)
    if state.values is not None:
        censoring.update(state, problem, rng)
    if turn == 2 or sum(problem.shape) * state.rank < _SMALL_FACTORS:
        gauge.update(state, problem, rng)
    for axis, side in enumerate(state.sides):
        prior.update_means(side, problem, axis, rng)
        if not side.held:
            prior.update_variances(side, problem, axis, rng, threads, shape_too=turn == 1)
    state.sweeps += 1


def draw_side(
    state: State,
    problem: Problem,
    axis: int,
    targets: Array | None,
    rng: np.random.Generator,
    threads: Threads,
) -> Array:
    """Draw each line's offset and factors jointly. Returns the other side as it was packed."""
    side, other = state.sides[axis], state.sides[1 - axis].factors
    weights, dtype, size = (state.noise.rows, state.noise.cols), state.dtype, state.rank + 1
    packed = simd.aligned_empty((len(other), simd.padded(size + 2, dtype)), dtype)

    def pack(lines: range) -> None:
        part = slice(lines.start, lines.stop)
        packed[part] = 0
        packed[part, :size] = other[part]
        packed[part, 0], packed[part, size] = 1, other[part, 0]
        packed[part, size + 1] = np.sqrt(weights[1 - axis][part])

    threads.map(pack, problem.pattern(1 - axis).blocks)
    pattern, mean = problem.pattern(axis), prior.means(side, problem, axis)
    values = problem.values(dtype, axis) if targets is None else problem.along(axis, targets)
    cell_weights = None if state.noise.cells is None else problem.along(axis, state.noise.cells)
    row_weights = weights[axis].astype(dtype)

    runs = None if side.rho is None else order.segments(pattern.size, rng)
    chain = {} if runs is None else order.conditional(side, runs)
    precision, uneven = side.precision.astype(dtype)[None], (side.weights != 1).any()

    def draw(job: tuple[range, int]) -> None:
        lines, source = job[0], np.random.Generator(np.random.SFC64(job[1])) if job[1] else rng
        if runs is None:
            part = slice(lines.start, lines.stop)
            options = {"precision": (side.weights[part, None] if uneven else 1) * precision}
            options["mean"] = mean if len(mean) == 1 else mean[part]
        else:
            own = runs[lines.start : lines.stop]
            lines = range(own[0, 0], own[-1, 1])
            options = {name: each[lines.start : lines.stop] for name, each in chain.items()}
            options["segments"] = own - lines.start
        solve_rows(
            pattern,
            values,
            packed,
            lines,
            side.factors,
            row_weights=row_weights,
            cell_weights=cell_weights,
            normals=standard_normals(source, (len(lines), size), dtype),
            relax=RELAX if state.sweeps else 0.0,
            **options,
        )

    jobs, step = pattern.blocks, order.RUNS_AT_ONCE
    if runs is not None:
        jobs = [range(len(runs))[first : first + step] for first in range(0, len(runs), step)]
    seeds = rng.integers(1, 2**63, len(jobs)).tolist() if len(jobs) > 1 else [0]
    threads.map(draw, zip(jobs, seeds, strict=True))
    return packed


def _refresh_residuals(
    state: State, problem: Problem, targets: Array | None, packed_rows: Array, threads: Threads
) -> None:
    size, pattern = state.rank + 1, problem.by_row
    partners = design_rows(problem.shape[1], size, state.dtype)
    partners[:, :size], partners[:, size] = state.cols.factors, 1
    data = (pattern.starts, pattern.others, problem.values(state.dtype) if targets is None else targets)

    def work(rows: range) -> None:
        residuals(*data, packed_rows, partners, np.array([rows.start, rows.stop]), state.residuals)

    threads.map(work, pattern.blocks)
