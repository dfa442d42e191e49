"""Choosing the number of factors, the ingredients and the precision of the arithmetic.

Every few sweeps a review switches on what the current draw shows to be there, and switches off
what has faded. Scouting ends when reviews find nothing to change.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import exposure, field, holding, noise, order, prior, rank, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import Noise, Scouting, Side, State
from rankfill.threads import Threads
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


def transfer(state: State, problem: Problem, rng: np.random.Generator) -> None:
    """Carry a state over to other cells of the same matrix."""
    if state.scouting is not None:
        state.scouting.calm = 0
    values = problem.values(state.dtype)
    state.residuals = np.empty_like(values)  # A sweep fills them in before it reads them.
    state.values = values.copy() if len(problem.censored) else None
    if state.noise.cells is not None:
        # Without their classes, wild cells would bend the factors in the next sweep.
        state.noise.cells = np.ones_like(values)
        for start in range(0, len(values), _SAMPLE_CELLS):
            part = slice(start, start + _SAMPLE_CELLS)
            state.residuals[part] = values[part] - state.signal(problem.cells.rows[part], problem.cells.cols[part])
        tails.update(state.noise, problem.by_row, state.residuals, rng, Threads())
    for axis, side in enumerate(state.sides):
        if side.exposure is not None:
            exposure.switch_on(side, problem.features[axis])
            prior.update_means(side, problem, axis, rng)


def review(state: State, problem: Problem, rng: np.random.Generator) -> bool:
    """Call after each sweep of scouting. True once the structure has settled."""
    memory = state.scouting
    assert memory is not None
    memory.variances.append(_unexplained(state, problem))
    holding.accumulate(state, memory)
    if state.sweeps % _PERIOD != _FIRST_REVIEW:
        return False
    recent = np.log(memory.variances[-_PERIOD:])
    half = len(recent) // 2
    falling = recent[:half].mean() - recent[half:].mean()
    chance = 3 / np.sqrt(problem.cells.count)

    smooth = _smoothness(state, problem) if state.sweeps > _FIRST_REVIEW else np.zeros(2)
    changed = _review_order(state, problem, smooth) | _review_exposure(state, problem)
    changed |= _review_tails(state, problem)
    before = state.rank
    # In a small matrix the test for new factors has no power, while the prior can still judge them.
    first_of_small = state.sweeps == _FIRST_REVIEW and min(problem.shape) <= 16
    # Across a narrow table, factors can be as many as the lines, and they mix better than a field.
    narrow = any(smooth[axis] > 0 and _is_short(problem, 1 - axis) and problem.shape[1 - axis] <= T("narrow", 40) for axis in (0, 1)) and not smooth.all()
    changed |= _review_rank(state, problem, rng, falling, force=narrow or first_of_small)
    smooth *= not narrow
    changed |= _review_field(state, problem, smooth, growing=state.rank > before)
    _review_precision(state, problem)
    _anchor_priors(state, problem)
    if changed or falling > 0.02 + chance:
        memory.calm = 0
    if T("log", 0):
        print(state.sweeps, smooth.round(2), state.rank, f"{memory.variances[-1]:.3g} fall {falling:.3f}", state.dtype, state.noise.shapes, [s.rho is not None for s in state.sides], [s.exposure is not None for s in state.sides], None if state.noise.shares is None else state.noise.shares.round(3), state.field and (state.field.slopes.round(2), noise.typical_variance(state.field.noise), noise.typical_variance(state.noise)), rank.strengths(state, problem)[0][-3:].round(2) if state.rank else "")
    return memory.calm >= (48 if problem.cells.count < 20_000 else 24)


def _unexplained(state: State, problem: Problem) -> float:
    if problem.noise is not None:
        return float(np.mean(np.square(_sample(state, problem))) + 1e-30)
    return float(np.exp(-np.log(rank.line_precisions(state)[1]).mean()))


def _sample(state: State, problem: Problem) -> np.ndarray:
    """Residuals of evenly spread cells, in units of their row's and column's noise."""
    part = slice(None, None, 1 + problem.cells.count // _SAMPLE_CELLS)
    weights = state.noise.rows[problem.cells.rows[part]] * state.noise.cols[problem.cells.cols[part]]
    return np.asarray(state.residuals[part] * np.sqrt(weights))


def _review_rank(state: State, problem: Problem, rng: np.random.Generator, falling: float, force: bool) -> bool:
    memory = state.scouting
    assert memory is not None
    if problem.rank is not None:
        missing = problem.rank - state.rank
        return missing > 0 and rank.grow(state, problem, missing, rng, force=True) > 0
    if memory.stalls >= 3 and falling <= 0.1:
        return False
    dropped = rank.prune(state, problem)
    if dropped:
        for axis, side in enumerate(state.sides):
            prior.update_variances(side, problem, axis, rng, Threads(), shape_too=False)
    # Growth that pruning undoes has reached factors too weak to matter, unless the noise still falls.
    memory.stalls = 0 if falling > 0.1 else memory.stalls + (dropped > 0)
    room = min(min(problem.shape) - 1 - state.rank, max(_FIRST_FACTORS, state.rank))
    # While the noise plunges, the residuals show the factors' own errors rather than new ones.
    if (falling > 0.7 and state.rank > 0) or room <= 0 or memory.stalls >= 2:
        return dropped > 0
    return (rank.grow(state, problem, room, rng, force=force) + dropped) > 0


def _is_short(problem: Problem, axis: int) -> bool:
    """Whether so many lines cross this axis that factors can learn any covariance along it."""
    return problem.shape[1 - axis] > 10 * problem.shape[axis]


def _review_order(state: State, problem: Problem, smooth: Array) -> bool:
    changed = False
    for axis, side in enumerate(state.sides):
        if problem.ordered[axis] is None and side.rho is None and len(side.factors) >= 8:
            least = 0.85 if _is_short(problem, axis) or side.exposure is not None else 0.5
            if smooth[axis] > 0 or order.is_ordered(side, least):
                side.rho, side.exposure, changed = np.zeros(state.rank + 1), None, True
    return changed


def _review_exposure(state: State, problem: Problem) -> bool:
    changed = False
    for axis, side in enumerate(state.sides):
        undecided = side.rho is None and side.exposure is None and T("exposure", 1)
        if undecided and exposure.is_informative(side, problem.features[axis]):
            exposure.switch_on(side, problem.features[axis])
            changed = True
    return changed


def _smoothness(state: State, problem: Problem) -> Array:
    """(2,) the neighbour correlation of what the factors leave; 0 where chance explains it."""
    allowed = np.array([
        problem.ordered[axis] is not False and problem.shape[axis] >= 8 and (problem.ordered[axis] or not _is_short(problem, axis))
        for axis in (0, 1)
    ])
    if not problem.affords_grid or not allowed.any():
        return np.zeros(2)
    correlations, pairs = field.neighbour_correlations(state, problem)
    scores = np.where(allowed, correlations * np.sqrt(pairs), 0)
    known = np.array([side.rho is not None for side in state.sides])
    real = (scores > np.where(known, 4, 6)) & (correlations > 0.15)
    if scores.min() > 1.5 and scores.sum() > (3 if known.all() else 7) and correlations.min() > 0.03:
        real[:] = True
    return np.where(real & (correlations > correlations[real].max(initial=0) / 2.5), correlations, 0)


def _review_field(state: State, problem: Problem, smooth: Array, growing: bool) -> bool:
    memory = state.scouting
    assert memory is not None
    if state.field is not None:
        if smooth.any() or problem.noise is not None:
            return False
        state.field, memory.field_dropped = None, True
        return True
    if memory.field_dropped or not problem.affords_grid or not T("field", 1):
        return False
    # Factors go first, unless they would need to be nearly as many as the lines.
    if growing and (state.rank < T('first', 24) or smooth.max() < 0.5) and not smooth.all():
        return False
    # Known noise leaves no other home for variance that the factors do not explain.
    excess = problem.noise is not None and memory.variances[-1] > 1.03 + 4 / np.sqrt(problem.cells.count)
    if not smooth.any() and not excess:
        return False
    rows, cols = (bool(smooth[axis] > 0 if smooth.any() else state.sides[axis].rho is not None) for axis in (0, 1))
    field.switch_on(state, problem, (rows, cols))
    return True


def _review_tails(state: State, problem: Problem) -> bool:
    if not problem.heavy_tails or problem.noise is not None or not T("tails", 1):
        return False
    squares = _sample(state, problem) ** 2
    wanted = tails.evidence(squares) > 10 + 0.002 * len(squares)
    if wanted == (state.noise.shares is not None):
        return False
    if wanted:
        tails.switch_on(state.noise, problem.cells.count, state.dtype, wild=True)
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
    variance = 1 / np.median(rank.line_precisions(state)[1])
    lines, count = rank.effective_lines(problem), problem.cells.count
    for side, own in zip(state.sides, lines, strict=True):
        side.floor = T("floor", 0.3) * variance / count * np.sqrt([own, lines.prod()])
    for each in (state.noise, *([] if state.field is None else [state.field.noise])):
        each.floor = 0.5 / each.level
        each.least = max(T("least", 0.01) * variance, problem.least_variance)
