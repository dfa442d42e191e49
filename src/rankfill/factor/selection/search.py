"""One chain's search for the rank, the ingredients and the precision of the arithmetic.

Every few sweeps a review adds what the current draw shows to be there, and drops what has faded.
The search has settled when reviews have found nothing to change for a while.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.factor import tails
from rankfill.factor.backends.base import Backend
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.likelihoods.ordinal import Ordinal
from rankfill.factor.priors.normal import NormalPrior
from rankfill.factor.selection import order, rank, regressors
from rankfill.factor.selection.history import History
from rankfill.factor.state import State
from rankfill.factor.terms.field import Field
from rankfill.kernels.rows import SINGLE_PRECISION_LIMIT
from rankfill.threads import Threads

MOST_SWEEPS = 600
_PERIOD = 8
_FIRST_REVIEW = 4
_FIRST_FACTORS = 8
_SAMPLE_CELLS = 50_000
_WELL_SEPARATED = 300
_SETTLING = 0.05
"""While the log of the noise variance falls by this in half a period, the factors are not done."""
_MIN_KNOWN_VARIANCE = 1e-13
"""Under this, on the model's scale, even float64 loses the prior."""
_FAR_OUTSIDE = 6


def review(state: State, data: Backend, rng: np.random.Generator) -> bool:
    """Call after each sweep of the search. True once the structure has settled."""
    history = state.search
    assert history is not None
    history.variances.append(unexplained(state, data))
    history.unchanged += 1
    anneal(state, data, history.variances[-1])
    if state.sweeps % _PERIOD != _FIRST_REVIEW:
        return False
    earlier, later = np.array_split(np.log(history.variances[-_PERIOD:]), 2)
    falling, first = earlier.mean() - later.mean(), state.sweeps == _FIRST_REVIEW

    _review_cuts(state, data, rng)
    smooth = np.zeros(2) if first else order.of_residuals(state, data)
    changed = order.review_order(state, data, smooth)
    changed |= _review_mask(state, data)
    changed |= first or _review_tails(state, data)
    by_factors, before = order.suits_factors(data, smooth), state.rank
    # In a narrow matrix the test for new factors has no power, while pruning can still judge them.
    blind = first and min(data.shape) <= rank.FEW_LINES
    # Nor has it much on the residuals of a probit, which are mostly the draws' own noise.
    blind |= bool(data.information @ data.cells.column_counts < 0.7 * data.cells.count)
    # The mask reveals factors that are too weak for it. In large data, few that matter are.
    blind |= not data.is_large and any(side.prior.uses_mask for side in state.sides)
    changed |= _review_rank(state, data, history, falling, rng, force=by_factors or blind)
    if not first and not by_factors:
        growing = state.rank > before or falling > _SETTLING
        changed |= order.review_field(state, data, history, smooth, growing=growing)
    if not first and state.rank <= before:
        changed |= order.review_drifters(state, data, history)
    if needs_double_precision(state, data):
        to_double_precision(state, data)
    _anchor_priors(state, data)
    if changed or falling > 0.02 + 3 / np.sqrt(data.cells.count):
        history.unchanged = 0
    quiet = _PERIOD if data.is_large else np.clip(5e5 / data.cells.count, 16, 32)
    history.settled = bool(history.unchanged >= quiet)
    return history.settled


def anneal(state: State, data: Backend, misfit: float) -> None:
    """Known noise is approached from above: factors forced to fit too closely go astray."""
    if data.noise_given:
        variances = data.known_noise**2 * np.where(data.measured, max(1, misfit / 2), 1)
        state.noise.cols = 1 / np.maximum(variances, _MIN_KNOWN_VARIANCE)


def noise_plunges(history: History) -> bool:
    """Whether the noise variance has more than halved in the last period."""
    recent = history.variances[-_PERIOD:]
    return recent[0] > 2 * recent[-1]


def unexplained(state: State, data: Backend) -> float:
    """The typical variance of noise and innovations; with known noise, the residuals' over it."""
    if data.noise_given:
        sample = data.sample(state, _SAMPLE_CELLS)
        known = np.maximum(data.known_noise**2, _MIN_KNOWN_VARIANCE)[sample.cols]
        return float(np.mean(sample.residuals**2 / known) + 1e-30)
    used = data.cells.column_counts > 0
    return float(np.exp(-np.log(rank.line_precisions(state, data)[1][used]).mean()))


def _review_rank(
    state: State,
    data: Backend,
    history: History,
    falling: float,
    rng: np.random.Generator,
    *,
    force: bool,
) -> bool:
    """`falling` is by how much the log of the noise variance fell in half a period."""
    if state.spec.rank is not None:
        missing = state.spec.rank - state.rank
        return missing > 0 and rank.grow(state, data, missing, rng, force=True) > 0
    # Growth that pruning undoes has reached factors too weak to matter, unless noise is falling.
    if falling > 0.1:
        history.stalls = 0
    weakest = rank.strengths(state, data)[0][-1 - rank.spare(data) :][0] if state.rank else 0
    if history.stalls >= 3 and weakest > 0.8 * rank.clearance(data):
        return False
    dropped = rank.prune(state, data)
    if dropped:
        history.stalls += falling <= 0.1
        for side in state.sides:
            side.prior.update_variances(side.factors, rng, Threads(), shape_too=False)
    # A series of its own is told from a column's noise by its order alone.
    most = min(data.shape) - 1 + (order.is_dynamic(state.rows) and not state.spec.row_offsets)
    room = min(most - state.rank, max(_FIRST_FACTORS * (1 + data.is_large), state.rank))
    # While the noise falls, the residuals show the errors of strong factors rather than new ones.
    settling = falling > (_SETTLING if weakest > _WELL_SEPARATED else 0.7) and state.rank > 0
    if settling or room <= 0 or history.stalls >= 2:
        return dropped > 0
    return rank.grow(state, data, room, rng, force=force) + dropped > 0


def _review_cuts(state: State, data: Backend, rng: np.random.Generator) -> None:
    """Refit the cuts of the ordinal columns to replicates of their latent cells."""
    encoding = state.encoding
    if (ordinal := encoding.first(Ordinal)) is None or ordinal.sizes.max() < 2:
        return
    rows, cols, _, _ = data.sample(state, _SAMPLE_CELLS)
    part = ordinal.sizes[encoding.types[encoding.owners]][cols] > 1
    if part.any():
        rows, cols = rows[part], cols[part]
        noise = rng.standard_normal((min(8, 1 + 10_000 // len(rows)), len(rows)))
        noise /= np.sqrt(state.noise.rows[rows] * state.noise.cols[cols])
        replicates = state.signal(rows, cols) + noise
        refitted = ordinal.refitted(replicates.ravel(), np.tile(encoding.types[cols], len(noise)))
        state.encoding = encoding.replaced(ordinal, refitted)


def _review_mask(state: State, data: Backend) -> bool:
    """Regress the factors on which cells are observed, in a matrix of one unit."""
    changed = False
    # Elsewhere the pattern of latent cells shows the values themselves.
    shows_values = state.encoding.extra.any() or len(data.censored)
    if state.spec.mask is False or data.cells.density == 1 or shows_values:
        return False
    for axis, side in enumerate(state.sides):
        open_to_it = type(side.prior) is NormalPrior and not side.prior.uses_mask
        if open_to_it and regressors.mask_explains(side, data, axis):
            regressors.regress(side, data, axis, mask=True)
            changed = True
    return changed


def _review_tails(state: State, data: Backend) -> bool:
    if state.spec.heavy_noise is False or data.noise_given or not data.measured.any():
        return False
    (rows, cols, residuals, _), noise = data.sample(state, _SAMPLE_CELLS), state.noise
    squares = (residuals**2 * noise.rows[rows] * noise.cols[cols])[data.measured[cols]]
    if not len(squares):
        return False
    wanted = bool(state.spec.heavy_noise) or _are_heavy(squares)
    if any(map(order.is_dynamic, state.sides)) or state.term(Field) is not None:
        # Jumps belong to the series. Only what lies far outside the data is noise.
        wanted &= bool(np.abs(state.residuals).max() > _FAR_OUTSIDE)
    if wanted == (noise.tails is not None):
        if noise.tails is not None:
            noise.tails.held = False
        return False
    noise.tails = tails.Tails.light(state.residuals) if wanted else None
    return True


def _are_heavy(squares: Array) -> bool:
    """A likelihood-ratio test of the scale mixture against a normal, on squared residuals."""
    scale, shares = 1.0, tails.PRIOR_COUNTS / tails.PRIOR_COUNTS.sum()
    edges = np.geomspace(1e-2, max(squares.max(), 1.0) * 1.01, 80)
    bins = np.searchsorted(edges, squares)
    counts, multipliers = np.bincount(bins), tails.VARIANCES[:, None]
    means = np.bincount(bins, squares) / np.maximum(counts, 1)
    for _ in range(15):  # Expectation-maximisation, on binned squares.
        variances = scale * multipliers
        joint = shares[:, None] * np.exp(-means / variances / 2) / np.sqrt(variances) + 1e-300
        members = joint / joint.sum(axis=0) * counts
        shares = members.sum(axis=1) / len(squares)
        scale = (members * means / multipliers).sum() / len(squares) + 1e-12
    normal = -len(squares) * (1 + np.log(squares.mean() + 1e-12)) / 2
    return bool(counts @ np.log(joint.sum(axis=0)) - normal > 10 + 0.002 * len(squares))


def needs_double_precision(state: State, data: Backend) -> bool:
    ratio = state.noise.cols @ data.cells.column_counts / data.shape[0]
    return bool(ratio >= SINGLE_PRECISION_LIMIT and state.dtype != np.float64)


def to_double_precision(state: State, data: Backend) -> None:
    holders = [state]
    while holders:  # The state and every record in it that a sweep changes.
        for name, value in vars(holder := holders.pop()).items():
            if isinstance(value, np.ndarray) and value.dtype == np.float32:
                setattr(holder, name, value.astype(np.float64))
            elif name in ("rows", "cols", "prior", "noise", "tails", "terms"):
                parts = value if isinstance(value, list) else [value]
                holders += [part for part in parts if hasattr(part, "__dataclass_fields__")]
    if isinstance(data, LocalBackend) and state.latent is not None:
        known = np.ones(data.cells.count, bool) if data.bins is None else data.bins < 0
        known[data.censored] = False
        state.latent[known] = data.values(state.dtype)[known]


def _anchor_priors(state: State, data: Backend) -> None:
    """Put the priors of variances just under what the data could detect, at the noise found."""
    precisions = rank.line_precisions(state, data)[1]
    variance = 1 / np.median(precisions)
    factor = (1.0 if rank.spare(data) else 0.3) * rank.threshold_variance(data)
    for side, lines in zip(state.sides, rank.effective_lines(data), strict=True):
        rates = np.array([0.3 * np.sqrt(lines) / data.cells.count, factor])
        side.prior.prior_rates = variance * rates
    measured = 1 / np.median(precisions[data.measured]) if data.measured.any() else variance
    field = state.term(Field)
    for noise in [state.noise] if field is None else [state.noise, field.noise]:
        noise.prior_rate = 0.5 / noise.level
        noise.min_variance = max(0.01 * min(measured, variance), data.min_variance)
