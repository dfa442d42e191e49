"""From a task to the problem that the sampler solves: units, warp and what the values allow."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Censored, Observations
from rankfill.data.units import shares_units
from rankfill.errors import InputError
from rankfill.gibbs import scouting
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.models.adaptive import frames, trial
from rankfill.models.adaptive.columns import SortedColumns
from rankfill.models.base import Task
from rankfill.threads import Threads

_FEWEST_TO_TRY = 100
_WILD_ERROR = 8
_NEARLY_EXACT = 0.002
"""Relations this exact in the data's own units leave nothing for a warp to gain."""
_FEWEST_FOR_ROUNDING = 200


@dataclass(frozen=True, eq=False)
class Setup:
    problem: Problem
    shared: bool
    columns: SortedColumns
    censored_counts: Array
    """For each group of `columns`."""
    scouted: State | None = None


def choose_setup(
    task: Task, units: str, fixed: dict[str, object], rng: np.random.Generator, threads: Threads
) -> Setup:
    """`fixed` holds the fields of `Problem` that the caller's options set."""
    if isinstance(task.noise, float) and units == "columns":
        raise InputError(
            "One number as noise implies shared units. Give one for each column, or leave "
            "units out."
        )
    if task.noise is not None and units == "auto":
        units = "shared" if isinstance(task.noise, float) else "columns"
    shared = units == "shared" or (units == "auto" and shares_units(task.observations))
    setup = _linear_setup(task, shared, fixed)
    doubtful = units == "auto" and not shared and _might_share(setup)
    warped = None
    if task.noise is None:
        warped = frames.warped_frame(setup.columns, setup.problem.frame, setup.censored_counts)
    if setup.problem.cells.count < _FEWEST_TO_TRY or (warped is None and not doubtful):
        return setup

    part = trial.excerpt(setup.problem)
    split = trial.Split.folds(np.arange(part.cells.count), part, rng)[0]
    best = trial.scout(part, split, rng, threads)
    if doubtful and (
        _noise_is_shared(best.state, best.training) or _is_continuum(best.state, part)
    ):
        return choose_setup(task, "shared", fixed, rng, threads)
    whole = part is setup.problem
    if warped is not None and np.median(_errors(best, part, split, part)) > _NEARLY_EXACT:
        bent = replace(part, frame=warped)
        other = trial.scout(bent, split, rng, threads)
        errors = [_errors(each, on, split, part) for each, on in ((best, part), (other, bent))]
        tame = np.minimum(*errors) < _WILD_ERROR
        if np.sum(errors[1][tame] ** 1.5) < np.sum(errors[0][tame] ** 1.5):
            best, setup = other, replace(setup, problem=replace(setup.problem, frame=warped))
    if not whole:
        return setup
    scouting.transfer(best.state, setup.problem, rng)
    return replace(setup, scouted=best.state)


def _linear_setup(task: Task, shared: bool, fixed: dict[str, object]) -> Setup:
    observed = task.observations
    columns = SortedColumns.of(observed, shared)
    known = None if task.noise is None else np.broadcast_to(task.noise, observed.shape[1])
    cells, censored = _with_censored(observed, task.censored)
    counts = np.bincount(columns.of_column[cells.cols[censored]], minlength=len(columns.counts))
    frame = frames.linear_frame(columns, known, counts > 0)
    scales = np.where(frame.span > 0, frame.span, np.nan)[:-1]
    # Rounding is noise that no model can explain. In a small table it may be exact arithmetic.
    steps = (columns.resolution[columns.of_column[:-1]] / scales)[scales > 0]
    rounded = np.median(observed.column_counts) >= _FEWEST_FOR_ROUNDING or columns.discrete.all()
    least = float(np.quantile(steps, 0.25)) ** 2 * 0.02 if rounded and len(steps) else 0
    problem = Problem(
        cells,
        frame,
        censored,
        noise=None if known is None else known / np.nan_to_num(scales, nan=1.0),
        # Where many values are equal, weights would make outliers of all the others, and so pull
        # the fill from the mean to the commonest value.
        uneven_rows=bool(columns.tied_share < 0.6),
        heavy_tails=bool(columns.tied_share < 0.2),
        least_variance=max(least, Problem.least_variance),
        **fixed,  # type: ignore[arg-type]
    )
    if not (scales > 0).any():  # The frame alone gives every answer, so any model will do.
        problem = replace(problem, noise=np.ones(len(scales)), rank=0, ordered=(False, False))
    elif not (scales > 0)[cells.column_counts > 0].all():
        problem = trial.restricted(problem, (scales > 0)[cells.cols])
    return Setup(problem, shared, columns, counts)


def _with_censored(observed: Observations, censored: Censored | None) -> tuple[Observations, Array]:
    """The observed and censored cells as one list, and where the latter are in it."""
    if censored is None:
        return observed, np.arange(0)
    pairs = (
        (observed.rows, censored.rows),
        (observed.cols, censored.cols),
        (observed.values, censored.limits),
    )
    rows, cols, values = (np.concatenate(pair) for pair in pairs)
    order = np.argsort(rows.astype(np.int64) * observed.shape[1] + cols, kind="stable")
    cells = replace(observed, rows=rows[order], cols=cols[order], values=values[order])
    return cells, np.flatnonzero(order >= observed.count)


def _might_share(setup: Setup) -> bool:
    """Whether the spreads differ no more than the loadings of one factor could make them."""
    spans = setup.problem.frame.span
    spans = spans[spans > 0]
    return len(spans) >= 8 and bool(spans.max() < 30 * np.median(spans))


def _is_continuum(state: State, problem: Problem) -> bool:
    """Whether the columns are ordered and each much like the next, as in a picture."""
    centres, spans = (
        each[problem.frame.span > 0] for each in (problem.frame.origin, problem.frame.span)
    )
    steps = np.abs(np.diff(centres)) / np.median(spans) + np.abs(np.diff(np.log(spans)))
    return state.cols.rho is not None and bool(np.median(steps) < 0.3 and steps.max() < 3)


def _noise_is_shared(state: State, problem: Problem) -> bool:
    """Whether the columns' noise is far more alike in the data's units than on their own scales."""
    counts, spans = problem.cells.column_counts, problem.frame.span[:-1]
    squares = np.square(state.residuals, dtype=np.float64)
    if state.noise.cells is not None:
        squares *= state.noise.cells
    squares = np.bincount(problem.cells.cols, squares, len(counts))
    used = counts >= 2
    if used.sum() < 4:
        return False
    own = np.log(squares[used] / counts[used] + 1e-300) / 2
    units = np.log(spans[used]) - np.log(spans[used]).mean()
    slope = 1 + own @ units / (units @ units + 1e-300)
    scatter = np.var(own + units) - np.mean(0.5 / counts[used])
    return bool(slope < 0.5 and scatter < 0.02 + 0.3 * np.var(units))


def _errors(result: trial.Trial, problem: Problem, split: trial.Split, linear: Problem) -> Array:
    """(held-out cells,) sizes of errors in the data's units, over each column's spread."""
    cols = problem.cells.cols[split.held_out]
    expected = problem.frame.expected(result.mean, np.sqrt(result.variance), cols)
    return np.asarray(
        np.abs(expected - problem.cells.values[split.held_out]) / linear.frame.span[cols]
    )
