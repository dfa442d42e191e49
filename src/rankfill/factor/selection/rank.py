"""Growing and shrinking the number of factors.

A factor can be told from noise when its energy, Σ_cells precision·(u_i v_j)², passes √(nm): the
threshold of Baik, Ben Arous and Péché, with n and m the effective numbers of rows and columns.
"""

from collections.abc import Sequence

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.backends.base import Backend
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.priors.dynamic import DynamicPrior
from rankfill.factor.state import State
from rankfill.factor.terms.field import Field
from rankfill.linalg.factors import singular_basis
from rankfill.linalg.leading import leading_directions
from rankfill.linalg.sparse import Operator
from rankfill.threads import Threads

_NARROW = 200
_LEAST_GAIN = 3e-4
"""The share by which a factor must lower the squared error."""
FEW_LINES = 16
"""With no more rows or columns, random signs leave as large a spectrum as real factors do."""


def effective_lines(data: Backend) -> Array:
    """(2,) how many equally observed rows, and columns, would be as informative."""
    counts = [each.astype(np.float64) for each in data.counts]
    return np.array([each.sum() ** 2 / (each @ each) for each in counts])


def line_precisions(state: State, data: Backend) -> tuple[Array, Array]:
    """Row and column precisions of all that a factor has to stand out from."""
    rows, cols = state.noise.rows, state.noise.cols * data.information.clip(0.05)
    if (field := state.term(Field)) is None:
        return rows, cols
    other = field.noise
    return np.ones(len(rows)), 1 / (np.mean(1 / rows) / cols + np.mean(1 / other.rows) / other.cols)


def strengths(state: State, data: Backend) -> tuple[Array, Array, Array]:
    """(rank,) descending energies over the threshold, and the bases in which factors have them."""
    blocks = []
    for axis, weights in enumerate(line_precisions(state, data)):
        roots = np.sqrt(weights * data.counts[axis]).astype(state.dtype)
        blocks.append(roots[:, None] * state.sides[axis].factors[:, 1:])
    to_left, values, to_right = singular_basis(*blocks)
    energies = (values / data.cells.count) ** 2 / threshold_variance(data)
    for side, block, basis in zip(state.sides, blocks[::-1], (to_right, to_left), strict=True):
        if len(block) <= _NARROW and not isinstance(side.prior, DynamicPrior):
            # Only what lines have in common tells a factor from their noise.
            energies *= np.sqrt(1 - np.power(block @ basis, 4).sum(axis=0).clip(max=1))
    order = np.argsort(-energies)
    return energies[order], (to_left * values)[:, order], to_right[:, order]


def threshold_variance(data: Backend) -> float:
    """The variance of a factor's product, over the noise's, at the threshold."""
    return float(np.sqrt(effective_lines(data).prod()) / data.cells.count)


def clearance(data: Backend) -> float:
    """The energy over the threshold that noise alone seldom reaches in a matrix of this size."""
    return float(1 + 2 * effective_lines(data).min() ** (-1 / 3))


def count_real(energies: Array, data: Backend) -> int:
    """How many factors clear the threshold, and lower the error enough to pay their way."""
    clear = energies > clearance(data)
    gains = (energies - 1) ** 2 / np.maximum(energies, 1) * threshold_variance(data)
    return int((clear & (gains > _LEAST_GAIN)).sum())


def spare(data: Backend) -> int:
    """Factors kept beyond the real ones in a narrow table.

    They cost next to nothing there, and without them multiple imputations would treat each weak
    correlation as known to be zero.
    """
    return 2 if min(data.shape) <= FEW_LINES else 0


def real_rank(states: Sequence[State], data: Backend) -> int:
    """The rank to report: the fewest factors that stand out in any chain."""
    if states[0].rank == 0:
        return 0
    # The prior keeps the energy of a spare factor near 1.
    return min(
        count_real(strengths(own, data)[0] / (1 + bool(spare(data))), data) for own in states
    )


def prune(state: State, data: Backend) -> int:
    """Drop the factors that cannot be told from noise, and say how many."""
    if state.rank == 0:
        return 0
    energies, to_left, to_right = strengths(state, data)
    kept = min(state.rank, count_real(energies, data) + spare(data))
    dropped = state.rank - kept
    if dropped:
        scales = np.sqrt(np.mean(np.square(state.cols.factors[:, 1:] @ to_right[:, :kept]), axis=0))
        bases = (to_left[:, :kept] * scales, to_right[:, :kept] / scales)
        for side, basis in zip(state.sides, bases, strict=True):
            matrix = np.zeros((len(basis) + 2, kept + 1))
            matrix[0, 0], matrix[1:-1, 1:] = 1, basis
            side.transform(matrix)
            side.prior.resize(np.zeros(0), kept + 1)
    return dropped


def grow(state: State, data: Backend, most: int, rng: np.random.Generator, *, force: bool) -> int:
    """Add up to `most` factors along the residuals' leading directions, and say how many.

    Unless forced, a direction must stand above all those of the same residuals with random signs.
    """
    evening = [1 / np.sqrt((each + each.mean()) / 2) for each in data.counts]
    field = state.term(Field)

    def scores(*, flipped: bool) -> Operator:
        if field is None:
            return data.residuals(state, rng, Threads()).scores(*evening, flipped=flipped)
        assert isinstance(data, LocalBackend)
        more, own = field.scores().take(data.places), data.residuals(state, rng, Threads())
        return own.scores(*evening, flipped=flipped, more=more)

    start = rng.standard_normal((data.shape[1], most + 4), np.float32)
    edge = leading_directions(scores(flipped=True), start[:, :16], rounds=5)[0][0]
    matrix = scores(flipped=False)
    values, right = leading_directions(matrix, start, rounds=5)
    count, precisions = most, line_precisions(state, data)[1]
    loadings = right * (evening[1] / np.sqrt(precisions))[:, None]
    if field is not None and field.axes[1]:
        # Innovations show the loadings only through the field's filter.
        loadings = field.values.T @ matrix.times(right)
    found = int((values > edge * (1 + 1.5 * effective_lines(data).mean() ** (-2 / 3))).sum())
    excess, least = (values**2 - edge**2).clip(0), threshold_variance(data)
    if not force:
        # Unless a gap follows those that stand out, more lie just beneath, and pruning is quicker
        # than growing.
        gap = found and excess[found - 1] > 8 * least
        count = min(most, found if gap or not found else 2 * found + state.rank // 4)
    if count:
        loadings = loadings[:, :count] / (np.sqrt(np.mean(loadings[:, :count] ** 2, 0)) + 1e-300)
        # What a singular value has beyond the noise's is about the factor's own size. Starting no
        # larger lets a false factor fade before the next review.
        blind = force and min(data.shape) <= FEW_LINES
        variances = (values**2 if blind else excess + np.sqrt(excess * least))[:count] + 0.7 * least
        variances /= precisions @ loadings**2 / len(precisions) + 1e-300
        append(state, loadings, 1 / variances)
    return count


def append(state: State, loadings: Array, precision: Array) -> None:
    """New factors, zero on the rows, from (columns, count) loadings and (count,) precisions."""
    count, size = len(precision), state.rank + 1
    for side, added in zip(state.sides, (precision, np.ones(count)), strict=True):
        side.transform(np.pad(np.eye(size), ((0, 1), (0, count))))
        side.prior.resize(added, size)
    state.cols.factors[:, -count:] = loadings
