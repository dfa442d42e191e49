"""Finding the ordered axes, and whether what is smooth along them needs a field."""

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.backends.base import Backend
from rankfill.factor.backends.local import LocalBackend, affords_grid
from rankfill.factor.priors.dynamic import DynamicPrior
from rankfill.factor.priors.normal import NormalPrior
from rankfill.factor.selection import rank
from rankfill.factor.selection.history import History
from rankfill.factor.selection.regressors import regress
from rankfill.factor.state import Side, State
from rankfill.factor.terms.field import Field

_FEWEST_LINES = 8
_NARROW = 40
_DRIFTERS_AT_ONCE = 4
_FACTORS_FIRST = 24


def _is_short(data: Backend, axis: int) -> bool:
    """Whether so many lines cross this axis that factors can learn any covariance along it."""
    return data.shape[1 - axis] > 10 * data.shape[axis]


def of_residuals(state: State, data: Backend) -> Array:
    """(2,) the correlation of neighbours down and across in what the factors leave, or else 0.

    It counts if it is beyond chance, large enough to matter, and not dwarfed by the other axis's.
    """
    found = [
        size >= _FEWEST_LINES and not _is_short(data, axis) for axis, size in enumerate(data.shape)
    ]
    allowed = np.array(
        [
            found[axis] if given is None else given and data.shape[axis] > 2
            for axis, given in enumerate(state.spec.ordered)
        ]
    )
    if not affords_grid(data) or not allowed.any():
        return np.zeros(2)
    correlations, scores = _neighbour_correlations(state, data)
    scores = np.where(allowed, scores, 0)
    known = np.array([is_dynamic(side) for side in state.sides])
    real = (scores > np.where(known, 3.5, 5.5)) & (correlations > 0.15)
    return np.where(
        real & (correlations > correlations[real].max(initial=0) / 2.5), correlations, 0
    )


def _neighbour_correlations(state: State, data: LocalBackend) -> tuple[Array, Array]:
    """(2,) correlations of the clipped residuals, the field included; and their t statistics.

    Each pair of neighbouring lines counts once, since a missed factor makes all its cells agree.
    """
    left = state.residuals.astype(np.float64)
    if (field := state.term(Field)) is not None:
        left += field.values.take(data.places)
    cols, counts = data.cells.cols, data.cells.column_counts
    sizes = np.bincount(cols, np.abs(left), len(counts)) + np.abs(left).mean() + 1e-300
    left = np.clip(left * ((counts + 1) / sizes)[cols], -3, 3)
    grid, seen = (
        data.on_grid(left / (left.std() + 1e-300)),
        data.on_grid(np.ones(data.cells.count, bool)),
    )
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


def review_order(state: State, data: Backend, smooth: Array) -> bool:
    changed = False
    for axis, side in enumerate(state.sides):
        if state.spec.ordered[axis] is not None or len(side.factors) < _FEWEST_LINES:
            continue
        if not isinstance(side.prior, DynamicPrior):
            rival = _is_short(data, axis) or side.prior.uses_mask
            if smooth[axis] > 0 or _follows_neighbours(side, 0.85 if rival else 0.5):
                regress(side, data, axis, mask=False)
                side.prior, changed = (
                    DynamicPrior.of(
                        side.prior, data.spacings[axis], heavy=state.spec.heavy_factors
                    ),
                    True,
                )
        elif state.term(Field) is None and not smooth[axis]:
            faded = side.prior.rho.max() < 0.5 and not _follows_neighbours(side, 0.2)
            if faded:
                side.prior, changed = NormalPrior(**side.prior.basics()), True
    return changed


def is_dynamic(side: Side) -> bool:
    return isinstance(side.prior, DynamicPrior)


def _follows_neighbours(side: Side, least: float) -> bool:
    """A χ² test of the factors' lag-1 rank correlations, of which one must reach `least`."""
    lines, size = side.factors.shape
    # Ranks, so that two outlying lines side by side are no evidence.
    ranks = np.argsort(np.argsort(side.factors[:20_000, :12], axis=0), axis=0).astype(np.float64)
    ranks -= ranks.mean(axis=0)
    rho = np.einsum("ik,ik->k", ranks[1:], ranks[:-1]) / np.square(ranks).sum(axis=0)
    scores = np.arctanh(rho.clip(0, 0.999)) * np.sqrt(lines)
    return bool(rho.max() > least and np.square(scores).sum() > min(size, 12) + 22)


def suits_factors(data: Backend, smooth: Array) -> bool:
    """A few long series can have a factor each, and factors cross gaps better than a field."""
    across = int(smooth.argmin())
    return bool(
        smooth.any()
        and not smooth.all()
        and _is_short(data, across)
        and data.shape[across] <= _NARROW
    )


def review_drifters(state: State, data: Backend, history: History) -> bool:
    """Give a factor to a long series whose residuals are smooth while the others' are not.

    The spectrum cannot show what only one line has, and it would pass for that line's noise.
    """
    axis = int(data.shape[1] > data.shape[0])
    room = min(_DRIFTERS_AT_ONCE, min(data.shape) - 1 - state.rank)
    possible = state.spec.rank is None and state.term(Field) is None and room > 0
    if not possible or not affords_grid(data) or not is_dynamic(state.sides[axis]):
        return False
    series = np.moveaxis(data.on_grid(state.residuals), axis, 0).astype(np.float64)
    products = np.sign(series[1:] * series[:-1])
    pairs = np.maximum(np.count_nonzero(products, axis=0), 1)
    agreement = products.sum(axis=0) / pairs
    agreement[np.bincount(history.drifters, minlength=len(pairs)) >= 2] = 0  # Twice pruned again.
    lines = np.flatnonzero(agreement > np.maximum(0.3, 6 / np.sqrt(pairs)))
    lines = lines[np.argsort(-np.square(series[:, lines]).sum(axis=0))[:room]]
    if not len(lines):
        return False
    history.drifters += lines.tolist()
    loadings = series[:, lines] if axis else np.eye(data.shape[1])[:, lines]
    loadings = loadings / np.sqrt(np.mean(loadings**2, axis=0))
    variances = np.mean(series[:, lines] ** 2, axis=0) / series.shape[1]
    rank.append(state, loadings, 1 / variances)
    return True


def review_field(
    state: State, data: Backend, history: History, smooth: Array, *, growing: bool
) -> bool:
    if (field := state.term(Field)) is not None:
        if smooth.any() or data.noise_given:
            return False
        state.terms, history.field_dropped = [t for t in state.terms if t is not field], True
        return True
    if history.field_dropped or state.spec.field is False or not affords_grid(data):
        return False
    # Factors go first, unless they would have to be nearly as many as the lines.
    if growing and not smooth.all() and (state.rank < _FACTORS_FIRST or smooth.max() < 0.5):
        return False
    # Known noise leaves no other home for variance that the factors do not explain.
    excess = history.variances[-1] > 1.03 + 4 / np.sqrt(data.cells.count)
    if not smooth.any() and not (excess and data.noise_given):
        return False
    dynamic = np.array([is_dynamic(side) for side in state.sides], float)
    along = smooth if smooth.any() else dynamic
    axis = int(along.argmax()) if along.any() else None
    Field.add_to(state, data, (axis == 0, axis == 1))
    return True
