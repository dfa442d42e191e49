"""Short runs with some cells held out, for the choices that the sampler cannot make itself."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import holding, scouting, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.gibbs.sweep import sweep
from rankfill.threads import Threads

_MOST_CELLS = 40_000
_ENOUGH_HELD_OUT, _MOST_HELD_OUT = 700, 5000
_ENOUGH_SCOUTING = 44
_FORGETTING_SWEEPS = 5


@dataclass(frozen=True, eq=False)
class Split:
    held_out: Array
    """Indices into a problem's cells."""

    @classmethod
    def folds(cls, candidates: Array, problem: Problem, rng: np.random.Generator) -> list[Split]:
        """Disjoint eighths of the uncensored candidates: one if that is enough, at most four."""
        candidates = rng.permutation(np.setdiff1d(candidates, problem.censored, assume_unique=True))
        size = min(len(candidates) // 8, _MOST_HELD_OUT)
        count = min(4, -(-_ENOUGH_HELD_OUT // max(size, 1)))
        return [cls(np.sort(candidates[at * size : (at + 1) * size])) for at in range(count)]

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
    monte_carlo_variance: Array
    replicate_scores: Array
    """What |error| / √variance would be if the model were true."""
    matrices: tuple[Array, Array]
    """(rows, columns) means and standard deviations, where the problem affords them."""


def restricted(problem: Problem, kept: Array) -> Problem:
    """The problem with only the cells of the (cells,) mask."""
    censored = np.zeros(problem.cells.count, bool)
    censored[problem.censored] = True
    return replace(
        problem, cells=problem.cells.select(kept), censored=np.flatnonzero(censored[kept])
    )


def excerpt(problem: Problem) -> Problem:
    """A block from the middle of a large problem, as square as can be, that a trial affords."""
    cells = problem.cells
    if cells.count <= _MOST_CELLS:
        return problem
    area = _MOST_CELLS / cells.density
    width = int(min(cells.shape[1], max(area**0.5, area / cells.shape[0]) + 1))
    height = int(min(cells.shape[0], area / width + 1))
    top, left = (cells.shape[0] - height) // 2, (cells.shape[1] - width) // 2
    inside = (
        (cells.rows >= top)
        & (cells.rows < top + height)
        & (cells.cols >= left)
        & (cells.cols < left + width)
    )
    if np.count_nonzero(inside) < _MOST_CELLS // 40:  # The middle is a hole: take whole rows.
        middle = slice((cells.count - _MOST_CELLS) // 2, (cells.count + _MOST_CELLS) // 2)
        inside[:] = False
        inside[middle] = True
        top = int(cells.rows[middle][0])
        height = int(cells.rows[middle][-1]) + 1 - top
    part = restricted(problem, inside)
    moved = replace(part.cells, shape=(height, cells.shape[1]), rows=part.cells.rows - top)
    return replace(part, cells=moved)


def scout(problem: Problem, split: Split, rng: np.random.Generator, threads: Threads) -> Trial:
    """A trial from scratch."""
    part = split.training(problem)
    state = scouting.start(part, rng)
    for _ in range(scouting.MOST_SWEEPS):
        sweep(state, part, rng, threads)
        if scouting.review(state, part, rng):
            break
        if state.sweeps >= _ENOUGH_SCOUTING and not scouting.noise_plunges(state):
            break
    return _measure(problem, part, split, state, rng, threads)


def resume(
    problem: Problem, split: Split, state: State, rng: np.random.Generator, threads: Threads
) -> Trial:
    """A trial from a state fitted to all the cells, which it uses up."""
    part = split.training(problem)
    scouting.transfer(state, part, rng)
    # The variances have seen the held-out cells, and so must be found again without them.
    memory = holding.release(state)
    for index in range(_FORGETTING_SWEEPS + _measured_sweeps(problem) * 2 // 3):
        sweep(state, part, rng, threads)
        if index >= _FORGETTING_SWEEPS:
            holding.accumulate(state, memory)
    scouting.finish(state, part)
    return _measure(problem, part, split, state, rng, threads)


def _measured_sweeps(problem: Problem) -> int:
    return 12 if problem.cells.count > 20_000 else 24


def _measure(
    problem: Problem,
    part: Problem,
    split: Split,
    state: State,
    rng: np.random.Generator,
    threads: Threads,
) -> Trial:
    rows, cols = problem.cells.rows[split.held_out], problem.cells.cols[split.held_out]
    count = _measured_sweeps(problem)
    draws, noise = np.empty((count, len(rows))), np.zeros(len(rows))
    total, squares = np.zeros((2, *(problem.shape if problem.affords_grid else (0, 0))))
    for index in range(-2, count):
        sweep(state, part, rng, threads)
        if index >= 0:
            draws[index] = state.signal(rows, cols)
            noise += 1 / (state.noise.rows[rows] * state.noise.cols[cols] * count)
        if index >= 0 and total.size:
            signal = state.signal_matrix().astype(np.float64)
            total += signal
            squares += signal**2
    classes, spread = tails.tame(state.noise.shares), draws.var(axis=0, ddof=1)
    inflation, deviations = classes[0] @ classes[1], draws - draws.mean(axis=0)

    # Each draw in turn, with noise added, stands in for the truth, and is judged by the others.
    variances = noise * rng.choice(classes[0], draws.shape, p=classes[1])
    misses = deviations + np.sqrt(variances) * rng.standard_normal(draws.shape)
    others = ((count - 1) * spread - deviations**2 * count / (count - 1)).clip(0) / (count - 2)
    scores = np.abs(misses) / np.sqrt(others + noise * inflation)

    if total.size:
        squares = (squares - total**2 / count).clip(0) / (count - 1)
        squares += inflation / np.outer(state.noise.rows, state.noise.cols)
    matrices = (total / count, np.sqrt(squares))
    return Trial(
        part,
        state,
        draws.mean(axis=0),
        spread + noise * inflation,
        spread / count,
        scores.ravel(),
        matrices,
    )
