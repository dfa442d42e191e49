"""Short runs with some cells held out, for the choices that the sampler cannot make itself."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import scouting, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.gibbs.sweep import sweep
from rankfill.threads import Threads

_MOST_CELLS = 40_000
_MOST_SCOUTING = 44
_FORGETTING_SWEEPS = 5
_MEASURED_SWEEPS = 12


@dataclass(frozen=True, eq=False)
class Split:
    held_out: Array
    """Indices into a problem's cells."""

    @classmethod
    def among(cls, candidates: Array, problem: Problem, rng: np.random.Generator) -> Split:
        """An eighth of the candidates that are not censored, and at most 5,000."""
        candidates = np.setdiff1d(candidates, problem.censored, assume_unique=True)
        return cls(np.sort(rng.choice(candidates, min(len(candidates) // 8, 5000), replace=False)))

    def training(self, problem: Problem) -> Problem:
        kept = np.ones(problem.cells.count, bool)
        kept[self.held_out] = False
        return restricted(problem, kept)


@dataclass(frozen=True, eq=False)
class Trial:
    """Predictions on the model's scale."""

    training: Problem
    state: State
    mean: Array
    """(held-out cells,)."""
    variance: Array
    """(held-out cells,) noise included."""
    monte_carlo_variance: float
    matrix: Array
    """(rows, columns) where the problem affords it."""


def restricted(problem: Problem, kept: Array) -> Problem:
    """The problem with only the cells of the (cells,) mask."""
    censored = np.zeros(problem.cells.count, bool)
    censored[problem.censored] = True
    return replace(problem, cells=problem.cells.select(kept), censored=np.flatnonzero(censored[kept]))


def excerpt(problem: Problem) -> Problem:
    """A block from the middle of a large problem, as square as it allows, that a trial can afford."""
    cells = problem.cells
    if cells.count <= _MOST_CELLS:
        return problem
    area = _MOST_CELLS / cells.density
    width = int(min(cells.shape[1], max(area**0.5, area / cells.shape[0]) + 1))
    height = int(min(cells.shape[0], area / width + 1))
    top, left = (cells.shape[0] - height) // 2, (cells.shape[1] - width) // 2
    inside = (cells.rows >= top) & (cells.rows < top + height) & (cells.cols >= left) & (cells.cols < left + width)
    part = restricted(problem, inside)
    moved = replace(part.cells, shape=(height, cells.shape[1]), rows=part.cells.rows - top)
    return replace(part, cells=moved)


def scout(problem: Problem, split: Split, rng: np.random.Generator, threads: Threads) -> Trial:
    """A trial from scratch."""
    part = split.training(problem)
    state = scouting.start(part)
    for _ in range(_MOST_SCOUTING):
        sweep(state, part, rng, threads)
        if scouting.review(state, part, rng):
            break
    return _measure(problem, part, split, state, rng, threads)


def resume(
    problem: Problem, split: Split, state: State, rng: np.random.Generator, threads: Threads
) -> Trial:
    """A trial from a state fitted to all the cells, which it uses up."""
    part = split.training(problem)
    scouting.transfer(state, part, rng)
    return _measure(problem, part, split, state, rng, threads)


def _measure(
    problem: Problem, part: Problem, split: Split, state: State, rng: np.random.Generator, threads: Threads
) -> Trial:
    rows, cols = problem.cells.rows[split.held_out], problem.cells.cols[split.held_out]
    draws, noise = np.empty((_MEASURED_SWEEPS, len(rows))), np.zeros(len(rows))
    matrix = np.zeros(problem.shape if problem.affords_grid else (0, 0), np.float32)
    for index in range(-_FORGETTING_SWEEPS, _MEASURED_SWEEPS):
        sweep(state, part, rng, threads)
        if index >= 0:
            draws[index] = state.signal(rows, cols)
            noise += 1 / (state.noise.rows[rows] * state.noise.cols[cols] * _MEASURED_SWEEPS)
            if matrix.size:
                matrix += state.signal_matrix() / _MEASURED_SWEEPS
    classes, spread = tails.tame(state.noise.shares), draws.var(axis=0, ddof=1)
    error = float(spread.sum()) / max(len(rows), 1) / _MEASURED_SWEEPS
    return Trial(part, state, draws.mean(axis=0), spread + noise * (classes[0] @ classes[1]), error, matrix)
