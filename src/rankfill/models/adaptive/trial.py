"""A short run with some cells held out, for the choices that the sampler cannot make itself."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import scouting, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.gibbs.sweep import sweep
from rankfill.threads import Threads

_MOST_CELLS = 200_000
_MOST_SWEEPS = 60
_MEASURED_SWEEPS = 16


@dataclass(frozen=True, eq=False)
class Split:
    """Indices into a problem's cells."""

    training: Array
    held_out: Array

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator) -> Split:
        """A tenth of the cells, at most 5,000, from a run of rows that keeps a trial short."""
        cells = problem.cells
        first = cells.rows[max(0, cells.count - _MOST_CELLS) // 2]
        last = cells.rows[min(cells.count, (cells.count + _MOST_CELLS) // 2) - 1]
        used = np.arange(cells.row_starts[first], cells.row_starts[last + 1])
        held = rng.random(len(used)) < min(0.1, 5000 / len(used))
        held &= ~np.isin(used, problem.censored)
        return cls(used[~held], used[held])


@dataclass(frozen=True, eq=False)
class Trial:
    problem: Problem
    state: State
    mean: Array
    """(held-out cells,) predictions on the model's scale."""
    variance: Array
    """Noise included."""


def run_trial(problem: Problem, split: Split, rng: np.random.Generator) -> Trial:
    cells, first = problem.cells.select(split.training), problem.cells.rows[split.training[0]]
    rows, cols = problem.cells.rows[split.held_out], problem.cells.cols[split.held_out]
    if len(split.training) + len(split.held_out) < problem.cells.count:
        first = min(first, rows.min(initial=first))
        shape = (int(max(cells.rows[-1], rows.max(initial=0)) - first) + 1, cells.shape[1])
        cells, rows = replace(cells, shape=shape, rows=cells.rows - first), rows - first
    censored = np.flatnonzero(np.isin(split.training, problem.censored))
    part, threads = replace(problem, cells=cells, censored=censored), Threads()
    state = scouting.start(part)
    for _ in range(_MOST_SWEEPS):
        sweep(state, part, rng, threads)
        if scouting.review(state, part, rng):
            break
    draws, variance = np.empty((_MEASURED_SWEEPS, len(rows))), np.zeros(len(rows))
    for index in range(-4, _MEASURED_SWEEPS):
        sweep(state, part, rng, threads)
        if index >= 0:
            draws[index] = state.signal(rows, cols)
            variance += 1 / (state.noise.rows[rows] * state.noise.cols[cols] * _MEASURED_SWEEPS)
    classes = tails.tame(state.noise.shares)
    return Trial(part, state, draws.mean(0), draws.var(0) + variance * (classes[0] @ classes[1]))


def errors(trial: Trial, problem: Problem, split: Split, unit: Array) -> Array:
    """(held-out cells,) errors in the data's units, over each column's `unit`."""
    cols = problem.cells.cols[split.held_out]
    expected = trial.problem.frame.expected(trial.mean, np.sqrt(trial.variance), cols)
    return np.asarray((expected - problem.cells.values[split.held_out]) / unit[cols])
