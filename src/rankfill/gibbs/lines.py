"""The conditional of one side's offsets and factors, which is normal for each line or run."""

from __future__ import annotations

from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import order, prior
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.kernels import simd
from rankfill.kernels.noise import standard_normals
from rankfill.kernels.rows import design_rows, residuals, solve_rows
from rankfill.threads import Threads


def targets(state: State, problem: Problem, axis: int) -> Array:
    """(cells,) what the offsets and factors have to explain, in the order of `pattern(axis)`."""
    if state.values is None and state.field is None:
        return problem.values(state.dtype, axis)
    values = problem.values(state.dtype) if state.values is None else state.values
    if state.field is not None:
        values = values - state.field.values.take(problem.places)
    return problem.along(axis, values)


def packed(state: State, problem: Problem, axis: int, threads: Threads) -> Array:
    """One side as the design of the other: 1 and its factors, then its offset and √weight."""
    factors, size = state.sides[axis].factors, state.rank + 1
    weights = state.noise.cols if axis else state.noise.rows
    out = simd.aligned_empty((len(factors), simd.padded(size + 2, state.dtype)), state.dtype)

    def work(lines: range) -> None:
        part = slice(lines.start, lines.stop)
        out[part] = 0
        out[part, :size] = factors[part]
        out[part, 0], out[part, size] = 1, factors[part, 0]
        out[part, size + 1] = np.sqrt(weights[part])

    threads.map(work, problem.pattern(axis).blocks)
    return out


def solve(
    state: State,
    problem: Problem,
    axis: int,
    design: Array,
    cell_weights: Array | None,
    out: Array,
    rng: np.random.Generator | None,
    threads: Threads,
    relax: float = 0.0,
) -> None:
    """Write a draw of the side to `out`, or without `rng`, on an unordered axis, its mean."""
    side, pattern, dtype = state.sides[axis], problem.pattern(axis), state.dtype
    values = targets(state, problem, axis)
    mean, precision = prior.means(side, problem, axis), side.precision.astype(dtype)[None]
    row_weights = (state.noise.cols if axis else state.noise.rows).astype(dtype)
    cell_weights = None if cell_weights is None else problem.along(axis, cell_weights)
    uneven, jobs, runs = (side.weights != 1).any(), pattern.blocks, None
    if side.rho is not None and rng is not None:
        runs, step = order.segments(pattern.size, rng), order.RUNS_AT_ONCE
        chain = order.conditional(side, runs)
        jobs = [range(len(runs))[first : first + step] for first in range(0, len(runs), step)]
    # Each job has a stream of its own, so the draw does not depend on the threads.
    seeds = rng.integers(2**63, size=len(jobs)) if rng is not None and len(jobs) > 1 else None

    def work(job: int) -> None:
        lines, options = jobs[job], dict[str, Any]()
        if runs is None:
            part = slice(lines.start, lines.stop)
            options = {"precision": side.weights[part, None] * precision if uneven else precision}
            options["mean"] = mean if len(mean) == 1 else mean[part]
        else:
            own = runs[lines.start : lines.stop]
            lines = range(own[0, 0], own[-1, 1])
            options = {name: each[lines.start : lines.stop] for name, each in chain.items()}
            options["segments"] = own - lines.start
        if rng is not None:
            source = rng if seeds is None else np.random.Generator(np.random.SFC64(seeds[job]))
            options["normals"] = standard_normals(source, (len(lines), state.rank + 1), dtype)
        solve_rows(
            pattern,
            values,
            design,
            lines,
            out,
            row_weights=row_weights,
            cell_weights=cell_weights,
            relax=relax,
            **options,
        )

    threads.map(work, range(len(jobs)))


def refresh_residuals(state: State, problem: Problem, packed_rows: Array, threads: Threads) -> None:
    size, pattern = state.rank + 1, problem.by_row
    partners = design_rows(problem.shape[1], size, state.dtype)
    partners[:, :size], partners[:, size] = state.cols.factors, 1
    data = (pattern.starts, pattern.others, targets(state, problem, 0), packed_rows, partners)

    def work(rows: range) -> None:
        residuals(*data, np.array([rows.start, rows.stop]), state.residuals)

    threads.map(work, pattern.blocks)
