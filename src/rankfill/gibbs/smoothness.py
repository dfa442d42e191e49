"""Finding the ordered axes, and whether what is smooth along them needs a field."""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import field, order, rank
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import Scouting, Side, State

_FEWEST_LINES = 8
_NARROW = 40
_DRIFTERS_AT_ONCE = 4
_FACTORS_FIRST = 24


def _is_short(problem: Problem, axis: int) -> bool:
    """Whether so many lines cross this axis that factors can learn any covariance along it."""
    return problem.shape[1 - axis] > 10 * problem.shape[axis]


def of_residuals(state: State, problem: Problem) -> Array:
    """(2,) the correlation of neighbours down and across in what the factors leave, or else 0.

    It counts if it is beyond chance, large enough to matter, and not dwarfed by the other axis's.
    """
    found = [
        size >= _FEWEST_LINES and not _is_short(problem, axis)
        for axis, size in enumerate(problem.shape)
    ]
    allowed = np.array(
        [
            found[axis] if given is None else given and problem.shape[axis] > 2
            for axis, given in enumerate(problem.ordered)
        ]
    )
    if not problem.affords_grid or not allowed.any():
        return np.zeros(2)
    correlations, scores = _neighbour_correlations(state, problem)
    scores = np.where(allowed, scores, 0)
    known = np.array([side.rho is not None for side in state.sides])
    real = (scores > np.where(known, 3.5, 5.5)) & (correlations > 0.15)
    # A noisy picture shows its texture faintly, but on both axes.
    if (
        scores.min() > 1.5
        and scores.sum() > (3 if known.all() else 7.5)
        and correlations.min() > 0.03
    ):
        real[:] = True
    return np.where(
        real & (correlations > correlations[real].max(initial=0) / 2.5), correlations, 0
    )


def _neighbour_correlations(state: State, problem: Problem) -> tuple[Array, Array]:
    """(2,) correlations of the clipped residuals, the field included; and their t statistics.

    Each pair of neighbouring lines counts once, since a missed factor makes all its cells agree.
    """
    left = state.residuals.astype(np.float64)
    if state.field is not None:
        left += state.field.values.take(problem.places)
    cols, counts = problem.cells.cols, problem.cells.column_counts
    sizes = np.bincount(cols, np.abs(left), len(counts)) + np.abs(left).mean() + 1e-300
    left = np.clip(left * ((counts + 1) / sizes)[cols], -3, 3)
    grid, seen = problem.on_grid(left / (left.std() + 1e-300)), ~problem.holes()
    correlations, scores = np.zeros((2, 2))
    for axis, (values, known) in enumerate(((grid, seen), (grid.T, seen.T))):
        pairs = (known[1:] & known[:-1]).sum(axis=1)
        sums = (values[1:] * values[:-1]).sum(axis=1)[pairs > 0]
        if len(sums) >= 2:
            correlations[axis] = sums.sum() / pairs.sum()
            # The second term steadies the estimate where there are few lines.
            error = np.sqrt(len(sums) * sums.var(ddof=1) + pairs.sum() / 4)
            scores[axis] = sums.sum() / error
    return correlations, scores


def review_order(state: State, problem: Problem, smooth: Array) -> bool:
    changed = False
    for axis, side in enumerate(state.sides):
        if problem.ordered[axis] is not None or len(side.factors) < _FEWEST_LINES:
            continue
        if side.rho is None:
            least = 0.85 if _is_short(problem, axis) or side.exposure is not None else 0.5
            if smooth[axis] > 0 or order.is_ordered(side, least):
                side.rho, side.exposure, changed = np.zeros(state.rank + 1), None, True
        elif state.field is None and not smooth[axis] and _has_faded(side):
            side.rho, changed = None, True
    return changed


def _has_faded(side: Side) -> bool:
    return side.rho is not None and side.rho.max() < 0.5 and not order.is_ordered(side, 0.2)


def suits_factors(problem: Problem, smooth: Array) -> bool:
    """A few long series can have a factor each, and factors cross gaps better than a field."""
    across = int(smooth.argmin())
    return bool(
        smooth.any()
        and not smooth.all()
        and _is_short(problem, across)
        and problem.shape[across] <= _NARROW
    )


def review_drifters(state: State, problem: Problem, memory: Scouting) -> bool:
    """Give a factor to a long series whose residuals are smooth while the others' are not.

    The spectrum cannot show what only one line has, and it would pass for that line's noise.
    """
    axis = int(problem.shape[1] > problem.shape[0])
    room = min(_DRIFTERS_AT_ONCE, min(problem.shape) - 1 - state.rank)
    possible = problem.rank is None and problem.affords_grid and state.field is None
    if not possible or state.sides[axis].rho is None or room <= 0:
        return False
    series = np.moveaxis(problem.on_grid(state.residuals), axis, 0).astype(np.float64)
    products = np.sign(series[1:] * series[:-1])
    pairs = np.maximum(np.count_nonzero(products, axis=0), 1)
    agreement = products.sum(axis=0) / pairs
    agreement[np.bincount(memory.drifters, minlength=len(pairs)) >= 2] = 0  # Twice pruned again.
    lines = np.flatnonzero(agreement > np.maximum(0.3, 6 / np.sqrt(pairs)))
    lines = lines[np.argsort(-np.square(series[:, lines]).sum(axis=0))[:room]]
    if not len(lines):
        return False
    memory.drifters += lines.tolist()
    loadings = series[:, lines] if axis else np.eye(problem.shape[1])[:, lines]
    loadings = loadings / np.sqrt(np.mean(loadings**2, axis=0))
    variances = np.mean(series[:, lines] ** 2, axis=0) / series.shape[1]
    rank.append(state, loadings, 1 / variances)
    return True


def review_field(
    state: State, problem: Problem, memory: Scouting, smooth: Array, *, growing: bool
) -> bool:
    if state.field is not None:
        if smooth.any() or problem.noise is not None:
            return False
        state.field, memory.field_dropped = None, True
        return True
    if memory.field_dropped or not problem.affords_grid:
        return False
    # Factors go first, unless they would have to be nearly as many as the lines.
    if growing and not smooth.all() and (state.rank < _FACTORS_FIRST or smooth.max() < 0.5):
        return False
    # Known noise leaves no other home for variance that the factors do not explain.
    excess = memory.variances[-1] > 1.03 + 4 / np.sqrt(problem.cells.count)
    if not smooth.any() and not (excess and problem.noise is not None):
        return False
    axes = smooth > 0 if smooth.any() else [side.rho is not None for side in state.sides]
    field.switch_on(state, problem, (bool(axes[0]), bool(axes[1])))
    return True
