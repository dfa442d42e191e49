"""Choosing the number of factors, the ingredients and the precision of the arithmetic.

Every few sweeps a review switches on what the current draw shows to be there, and switches off
what has faded. Scouting ends when reviews find nothing to change.
"""

import numpy as np

from rankfill.gibbs import exposure, field, noise, order, prior, rank, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import Noise, Scouting, Side, State
from rankfill.tune import T

MOST_SWEEPS = 600
_PERIOD = 8
_FIRST_REVIEW = 4
_FIRST_FACTORS = 8
_SAMPLE_CELLS = 50_000
_SINGLE_PRECISION_LIMIT = 5e4
"""Beyond this ratio of a row's data precision to its prior's, float32 loses the prior."""


def start(problem: Problem) -> State:
    """Offsets of zero and no factors."""
    values = problem.values(np.dtype(np.float32))
    sides = [Side.flat(lines) for lines in problem.shape]
    state = State(*sides, Noise.even(problem.shape, 1.0), values.copy(), scouting=Scouting())
    if problem.noise is not None:
        state.noise.cols = problem.noise**-2.0
    if len(problem.censored):
        state.values = values.copy()
    for side, ordered in zip(state.sides, problem.ordered, strict=True):
        if ordered and len(side.factors) > 2:
            side.rho = np.zeros(1)
    _review_tails(state, problem)
    return state


def review(state: State, problem: Problem, rng: np.random.Generator) -> bool:
    """Call after each sweep of scouting. True once the structure has settled."""
    memory = state.scouting
    assert memory is not None
    memory.variances.append(_unexplained(state, problem))
    if state.sweeps % _PERIOD != _FIRST_REVIEW:
        return False
    recent = np.log(memory.variances[-_PERIOD:])
    half = len(recent) // 2
    falling = recent[:half].mean() - recent[half:].mean()
    chance = 3 / np.sqrt(problem.cells.count)

    changed = _review_order(state, problem) | _review_exposure(state, problem)
    changed |= _review_field(state, problem) | _review_tails(state, problem)
    changed |= _review_rank(state, problem, rng, may_grow=falling < 0.7 or state.rank == 0)
    _review_precision(state, problem)
    _anchor_priors(state, problem)
    memory.calm = 0 if changed or falling > 0.02 + chance else memory.calm + 1
    if T("log", 0):
        print(state.sweeps, state.rank, f"{memory.variances[-1]:.3g} fall {falling:.3f}", state.dtype, state.noise.shapes, [s.rho is not None for s in state.sides], [s.exposure is not None for s in state.sides], None if state.noise.shares is None else state.noise.shares.round(3), state.field and (state.field.slopes.round(2), noise.typical_variance(state.field.noise), noise.typical_variance(state.noise)), rank.strengths(state, problem)[0][-3:].round(2) if state.rank else "")
    return memory.calm >= 2


def _unexplained(state: State, problem: Problem) -> float:
    if problem.noise is not None:
        return float(np.mean(np.square(_sample(state, problem))) + noise.LEAST_VARIANCE)
    return float(np.exp(-np.log(rank.line_precisions(state)[1]).mean()))


def _sample(state: State, problem: Problem) -> np.ndarray:
    """Residuals of evenly spread cells, in units of their row's and column's noise."""
    part = slice(None, None, 1 + problem.cells.count // _SAMPLE_CELLS)
    weights = state.noise.rows[problem.cells.rows[part]] * state.noise.cols[problem.cells.cols[part]]
    return np.asarray(state.residuals[part] * np.sqrt(weights))


def _review_rank(state: State, problem: Problem, rng: np.random.Generator, may_grow: bool) -> bool:
    memory = state.scouting
    assert memory is not None
    step = max(_FIRST_FACTORS, state.rank)
    if problem.rank is not None:
        missing = problem.rank - state.rank
        return missing > 0 and rank.grow(state, problem, missing, rng, force=True) > 0
    dropped = rank.prune(state, problem)
    if dropped:
        for axis, side in enumerate(state.sides):
            prior.update(side, problem, axis, rng, weights_too=False)
    # Growth that pruning undoes twice has reached factors too weak to matter.
    memory.stalls += state.rank <= memory.most_kept and dropped > 0
    memory.most_kept = max(memory.most_kept, state.rank)
    room = min(problem.shape) - 1 - state.rank
    if not may_grow or room <= 0 or memory.stalls >= 2:
        return dropped > 0
    return (rank.grow(state, problem, min(step, room), rng, force=False) + dropped) > 0


def _review_order(state: State, problem: Problem) -> bool:
    changed = False
    for axis, side in enumerate(state.sides):
        undecided = problem.ordered[axis] is None and side.rho is None and side.exposure is None
        if undecided and (order.is_ordered(side) or _residuals_follow(state, problem, axis)):
            side.rho, changed = np.zeros(state.rank + 1), True
    return changed


def _review_exposure(state: State, problem: Problem) -> bool:
    changed = False
    for axis, side in enumerate(state.sides):
        undecided = side.rho is None and side.exposure is None and T("exposure", 1)
        if undecided and exposure.is_informative(side, problem.features[axis]):
            exposure.switch_on(side, problem.features[axis])
            changed = True
    return changed


def _residuals_follow(state: State, problem: Problem, axis: int) -> bool:
    if not problem.affords_grid or problem.shape[axis] < 8:
        return False
    correlation, pairs = field.neighbour_correlation(state, problem, axis)
    return correlation > max(0.15, 8 / np.sqrt(pairs + 1))


def _review_field(state: State, problem: Problem) -> bool:
    memory = state.scouting
    assert memory is not None
    if state.rank == 0 and state.sweeps <= _FIRST_REVIEW:
        return False
    if state.field is None and not memory.field_tried and T("field", 1):
        rows, cols = (
            side.rho is not None and _residuals_follow(state, problem, axis)
            for axis, side in enumerate(state.sides)
        )
        if rows or cols:
            field.switch_on(state, problem, (rows, cols))
            return True
    return False


def _review_tails(state: State, problem: Problem) -> bool:
    if not problem.heavy_tails or problem.noise is not None or not T("tails", 1):
        return False
    squares = _sample(state, problem) ** 2
    wanted = tails.evidence(squares) > 10 + 0.002 * len(squares)
    if wanted == (state.noise.shares is not None):
        return False
    if wanted:
        tails.switch_on(state.noise, problem.cells.count, state.dtype)
    else:
        state.noise.shares = state.noise.cells = None
    return True


def _review_precision(state: State, problem: Problem) -> None:
    ratio = state.noise.cols @ problem.cells.column_counts / problem.shape[0]
    if ratio < _SINGLE_PRECISION_LIMIT or state.dtype == np.float64:
        return
    holders = [*state.sides, state.noise, state]
    if state.field is not None:
        holders += [state.field, state.field.noise]
    for holder in holders:
        for name, value in vars(holder).items():
            if isinstance(value, np.ndarray):
                setattr(holder, name, value.astype(np.float64))
    if state.values is not None:
        known = np.ones(len(state.values), bool)
        known[problem.censored] = False
        state.values[known] = problem.values(state.dtype)[known]


def _anchor_priors(state: State, problem: Problem) -> None:
    """Put the priors of variances just under what the data could detect, at the noise found."""
    variance = 1 / np.mean(rank.line_precisions(state)[1])
    lines, count = rank.effective_lines(problem), problem.cells.count
    for side, own in zip(state.sides, lines, strict=True):
        side.floor = T("floor", 0.3) * variance / count * np.sqrt([own, lines.prod()])
    for each in (state.noise, *([] if state.field is None else [state.field.noise])):
        each.floor = 0.5 / each.level
