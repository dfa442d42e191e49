"""Choosing the number of factors, the ingredients and the precision of the arithmetic.

Every few sweeps a review switches on what the current draw shows to be there, and switches off
what has faded. Scouting ends when reviews have found nothing to change for a while.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import exposure, holding, prior, rank, smoothness, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import Noise, Scouting, Side, State
from rankfill.threads import Threads

MOST_SWEEPS = 600
_PERIOD = 8
_FIRST_REVIEW = 4
_FIRST_FACTORS = 8
_SAMPLE_CELLS = 50_000
_WELL_SEPARATED = 300
_LEAST_KNOWN_VARIANCE = 1e-13
"""Under this, on the model's scale, even float64 loses the prior."""
_FAR_OUTSIDE = 6
_SINGLE_PRECISION_LIMIT = 5e4
"""Beyond this ratio of a row's data precision to its prior's, float32 loses the prior."""


def start(problem: Problem, rng: np.random.Generator) -> State:
    """Offsets of zero and no factors."""
    values = problem.values(np.dtype(np.float32))
    rows, cols = (Side.flat(lines) for lines in problem.shape)
    state = State(rows, cols, Noise.even(problem.shape, 1.0), values.copy(), scouting=Scouting())
    _temper(state, problem, _unexplained(state, problem))
    if len(problem.censored):
        state.values = values.copy()
    for side, ordered in zip(state.sides, problem.ordered, strict=True):
        if ordered and len(side.factors) > 2:
            side.rho = np.zeros(1)
    _review_tails(state, problem)
    _classify_cells(state, problem, rng)
    return state


def transfer(state: State, problem: Problem, rng: np.random.Generator) -> None:
    """Carry a state over to other cells of the same matrix."""
    if state.scouting is not None:
        state.scouting.calm = 0
    cells, values = problem.cells, problem.values(state.dtype)
    state.residuals = (
        values - state.signal_matrix().take(problem.places)
        if problem.affords_grid
        else values - state.signal(cells.rows, cells.cols)
    )
    state.values = values.copy() if len(problem.censored) else None
    _classify_cells(state, problem, rng)
    for axis, side in enumerate(state.sides):
        if side.exposure is not None:
            exposure.switch_on(side, problem.features[axis])
            prior.update_means(side, problem, axis, rng)


def _classify_cells(state: State, problem: Problem, rng: np.random.Generator) -> None:
    """Without their classes, wild cells would bend the factors in the next sweep."""
    if state.noise.cells is not None:
        state.noise.cells = np.empty_like(state.residuals)
        tails.update(state.noise, problem.by_row, state.residuals, rng, Threads())


def review(state: State, problem: Problem, rng: np.random.Generator) -> bool:
    """Call after each sweep of scouting. True once the structure has settled."""
    memory = state.scouting
    assert memory is not None
    memory.variances.append(_unexplained(state, problem))
    _temper(state, problem, memory.variances[-1])
    holding.accumulate(state, memory)
    if state.sweeps % _PERIOD != _FIRST_REVIEW:
        return False
    earlier, later = np.array_split(np.log(memory.variances[-_PERIOD:]), 2)
    falling, first = earlier.mean() - later.mean(), state.sweeps == _FIRST_REVIEW

    smooth = np.zeros(2) if first else smoothness.of_residuals(state, problem)
    changed = smoothness.review_order(state, problem, smooth)
    changed |= _review_exposure(state, problem)
    changed |= _review_tails(state, problem)
    by_factors, before = smoothness.suits_factors(problem, smooth), state.rank
    # In a narrow matrix the test for new factors has no power, while pruning can still judge them.
    blind = first and min(problem.shape) <= rank.FEW_LINES
    changed |= _review_rank(state, problem, memory, falling, rng, force=by_factors or blind)
    if not first and not by_factors:
        changed |= smoothness.review_field(
            state, problem, memory, smooth, growing=state.rank > before or falling > 0.1
        )
    if not first and state.rank <= before:
        changed |= smoothness.review_drifters(state, problem, memory)
    _review_precision(state, problem)
    _anchor_priors(state, problem)
    if changed or falling > 0.02 + 3 / np.sqrt(problem.cells.count):
        memory.calm = 0
    # Few cells leave the variances uncertain, and make the sweeps that average them cheap.
    return bool(memory.calm >= np.clip(5e5 / problem.cells.count, 24, 120))


def finish(state: State, problem: Problem) -> None:
    """Call once, before the sweeps whose draws count."""
    _temper(state, problem, 1.0)
    _review_precision(state, problem)
    holding.end_scouting(state, known_noise=problem.noise is not None)


def _temper(state: State, problem: Problem, misfit: float) -> None:
    """Known noise is approached from above: factors forced to fit too closely go astray."""
    if problem.noise is not None:
        state.noise.cols = 1 / np.maximum(
            problem.noise**2 * max(1, misfit / 2), _LEAST_KNOWN_VARIANCE
        )


def noise_plunges(state: State) -> bool:
    """Whether the noise variance has more than halved in the last period."""
    assert state.scouting is not None
    recent = state.scouting.variances[-_PERIOD:]
    return recent[0] > 2 * recent[-1]


def _unexplained(state: State, problem: Problem) -> float:
    """The typical variance of noise and innovations; with known noise, the residuals' over it."""
    if problem.noise is not None:
        part = _sampled(problem)
        known = np.maximum(problem.noise**2, _LEAST_KNOWN_VARIANCE)[problem.cells.cols[part]]
        return float(np.mean(state.residuals[part] ** 2 / known) + 1e-30)
    return float(np.exp(-np.log(rank.line_precisions(state)[1]).mean()))


def _sampled(problem: Problem) -> slice:
    return slice(None, None, 1 + problem.cells.count // _SAMPLE_CELLS)


def _sampled_scores(state: State, problem: Problem) -> Array:
    """Residuals of evenly spread cells, in units of their row's and column's noise."""
    cells, part = problem.cells, _sampled(problem)
    weights = state.noise.rows[cells.rows[part]] * state.noise.cols[cells.cols[part]]
    return np.asarray(state.residuals[part] * np.sqrt(weights))


def _review_rank(
    state: State,
    problem: Problem,
    memory: Scouting,
    falling: float,
    rng: np.random.Generator,
    *,
    force: bool,
) -> bool:
    """`falling` is by how much the log of the noise variance fell in half a period."""
    if problem.rank is not None:
        missing = problem.rank - state.rank
        return missing > 0 and rank.grow(state, problem, missing, rng, force=True) > 0
    # Growth that pruning undoes has reached factors too weak to matter, unless noise is falling.
    if falling > 0.1:
        memory.stalls = 0
    weakest = rank.strengths(state, problem)[0][-1 - rank.spare(problem) :][0] if state.rank else 0
    if memory.stalls >= 3 and weakest > 0.8 * rank.clearance(problem):
        return False
    dropped = rank.prune(state, problem)
    if dropped:
        memory.stalls += falling <= 0.1
        for axis, side in enumerate(state.sides):
            prior.update_variances(side, problem, axis, rng, Threads(), shape_too=False)
    room = min(min(problem.shape) - 1 - state.rank, max(_FIRST_FACTORS, state.rank))
    # While the noise falls, the residuals show the errors of strong factors rather than new ones.
    settling = falling > (0.05 if weakest > _WELL_SEPARATED else 0.7) and state.rank > 0
    if settling or room <= 0 or memory.stalls >= 2:
        return dropped > 0
    return rank.grow(state, problem, room, rng, force=force) + dropped > 0


def _review_exposure(state: State, problem: Problem) -> bool:
    changed = False
    for axis, side in enumerate(state.sides):
        undecided = side.rho is None and side.exposure is None and problem.cells.density < 1
        if undecided and exposure.is_informative(side, problem.features[axis]):
            exposure.switch_on(side, problem.features[axis])
            changed = True
    return changed


def _review_tails(state: State, problem: Problem) -> bool:
    if not problem.heavy_tails or problem.noise is not None:
        return False
    wanted = tails.are_heavy(_sampled_scores(state, problem) ** 2)
    if state.field is not None:
        # Edges and jumps belong to the field. Only what lies far outside the data is noise.
        wanted &= bool(np.abs(state.residuals).max() > _FAR_OUTSIDE)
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
    for holder in (
        state,
        *state.sides,
        *state.noises,
        *([] if state.field is None else [state.field]),
    ):
        for name, value in vars(holder).items():
            if isinstance(value, np.ndarray):
                setattr(holder, name, value.astype(np.float64))
    if state.values is not None:
        state.values = problem.values(state.dtype).copy()  # A sweep begins by drawing the censored.


def _anchor_priors(state: State, problem: Problem) -> None:
    """Put the priors of variances just under what the data could detect, at the noise found."""
    variance = 1 / np.median(rank.line_precisions(state)[1])
    factor = (1.0 if rank.spare(problem) else 0.3) * rank.threshold_variance(problem)
    for side, lines in zip(state.sides, rank.effective_lines(problem), strict=True):
        side.floor = variance * np.array([0.3 * np.sqrt(lines) / problem.cells.count, factor])
    for noise in state.noises:
        noise.floor = 0.5 / noise.level
        noise.least = max(0.01 * variance, problem.least_variance)
