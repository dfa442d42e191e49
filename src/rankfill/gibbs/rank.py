"""Growing and shrinking the number of factors.

A factor can be told from noise when its energy, Σ_cells precision·(u_i v_j)², passes √(nm): the
threshold of Baik, Ben Arous and Péché, with n and m the effective numbers of rows and columns.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import field, gauge, noise
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.kernels.cells import scale_cells
from rankfill.linalg.factors import singular_basis
from rankfill.linalg.leading import leading_directions
from rankfill.linalg.sparse import SparseMatrix

FEW_LINES = 16
"""With no more rows or columns, random signs leave as large a spectrum as real factors do."""


def effective_lines(problem: Problem) -> Array:
    """(2,) how many equally observed rows, and columns, would be as informative."""
    counts = [problem.pattern(axis).counts.astype(np.float64) for axis in (0, 1)]
    return np.array([each.sum() ** 2 / (each @ each) for each in counts])


def line_precisions(state: State) -> tuple[Array, Array]:
    """Row and column precisions of all that a factor has to stand out from."""
    rows, cols = state.noise.rows, state.noise.cols
    if state.field is None:
        return rows, cols
    other = state.field.noise
    return np.ones(len(rows)), 1 / (np.mean(1 / rows) / cols + np.mean(1 / other.rows) / other.cols)


def strengths(state: State, problem: Problem) -> tuple[Array, Array, Array]:
    """(rank,) descending energies over the threshold, and the bases in which factors have them."""
    blocks = []
    for axis, weights in enumerate(line_precisions(state)):
        roots = np.sqrt(weights * problem.pattern(axis).counts).astype(state.dtype)
        blocks.append(roots[:, None] * state.sides[axis].factors[:, 1:])
    to_left, values, to_right = singular_basis(*blocks)
    return (
        (values / problem.cells.count) ** 2 / threshold_variance(problem),
        to_left * values,
        to_right,
    )


def threshold_variance(problem: Problem) -> float:
    """The variance of a factor's product, over the noise's, at the threshold."""
    return float(np.sqrt(effective_lines(problem).prod()) / problem.cells.count)


def clearance(problem: Problem) -> float:
    """The energy over the threshold that noise alone seldom reaches in a matrix of this size."""
    return float(1 + 2 * effective_lines(problem).min() ** (-1 / 3))


def count_real(energies: Array, problem: Problem) -> int:
    """How many factors clear the threshold, and lower the error enough to pay their way."""
    clear = energies > clearance(problem)
    gains = (energies - 1) ** 2 / np.maximum(energies, 1) * threshold_variance(problem)
    return int((clear & (gains > 3e-4)).sum())


def spare(problem: Problem) -> int:
    """Factors kept beyond the real ones in a narrow table.

    They cost next to nothing there, and without them multiple imputations would treat each weak
    correlation as known to be zero.
    """
    return 2 if min(problem.shape) <= 10 else 0


def real_rank(state: State, problem: Problem) -> int:
    """The rank to report: spare factors do not count."""
    if problem.rank is not None or not spare(problem) or state.rank == 0:
        return state.rank
    return count_real(strengths(state, problem)[0] / 2, problem)  # Their prior keeps them near 1.


def prune(state: State, problem: Problem) -> int:
    """Drop the factors that cannot be told from noise, and say how many."""
    if state.rank == 0:
        return 0
    energies, to_left, to_right = strengths(state, problem)
    kept = min(state.rank, count_real(energies, problem) + spare(problem))
    dropped = state.rank - kept
    if dropped:
        scales = np.sqrt(np.mean(np.square(state.cols.factors[:, 1:] @ to_right[:, :kept]), axis=0))
        bases = (to_left[:, :kept] * scales, to_right[:, :kept] / scales)
        for side, basis in zip(state.sides, bases, strict=True):
            matrix = np.zeros((len(basis) + 2, kept + 1))
            matrix[0, 0], matrix[1:-1, 1:] = 1, basis
            gauge.transform(side, matrix)
            side.precision = side.precision[: kept + 1]
            side.rho = None if side.rho is None else side.rho[: kept + 1]
    return dropped


def grow(
    state: State, problem: Problem, most: int, rng: np.random.Generator, *, force: bool
) -> int:
    """Add up to `most` factors along the residuals' leading directions, and say how many.

    Unless forced, a direction must stand above all those of the same residuals with random signs.
    """
    pattern, dtype = problem.by_row, np.dtype(np.float32)
    counts = [problem.pattern(axis).counts for axis in (0, 1)]
    evening = [1 / np.sqrt((each + each.mean()) / 2) for each in counts]
    scores = noise.precisions(state.noise, pattern, dtype)
    np.sqrt(scores, out=scores)
    scores *= state.residuals
    if state.field is not None:
        scores += field.scores(state.field, problem).take(problem.places)
    np.clip(scores, -4, 4, out=scores)
    scale_cells(pattern.starts, pattern.others, evening[0], evening[1], scores)
    start = rng.standard_normal((problem.shape[1], most + 4), np.float32)
    matrix = SparseMatrix(problem.shape, pattern, scores)
    values, right = leading_directions(matrix, start, rounds=5)
    count, precisions = most, line_precisions(state)[1]
    loadings = right * (evening[1] / np.sqrt(precisions))[:, None]
    if state.field is not None and any(across for _, across in state.field.lags):
        # Innovations show the loadings only through the field's filter.
        loadings = state.field.values.T @ matrix.times(right)
    scores *= rng.integers(2, size=len(scores), dtype=np.int8) * 2 - 1
    edge = leading_directions(matrix.with_values(scores), start[:, :16], rounds=5)[0][0]
    found = int((values > edge * (1 + 1.5 * effective_lines(problem).mean() ** (-2 / 3))).sum())
    excess, least = (values**2 - edge**2).clip(0), threshold_variance(problem)
    if not force:
        # Unless a gap follows those that stand out, more lie just beneath, and pruning is quicker
        # than growing.
        gap = found and excess[found - 1] > 8 * least
        count = min(most, found if gap or not found else 2 * found + state.rank // 4)
    if count:
        loadings = loadings[:, :count] / (np.sqrt(np.mean(loadings[:, :count] ** 2, 0)) + 1e-300)
        # What a singular value has beyond the noise's is about the factor's own size. Starting no
        # larger lets a false factor fade before the next review.
        blind = force and min(problem.shape) <= FEW_LINES
        variances = (values**2 if blind else excess + np.sqrt(excess * least))[:count] + 0.7 * least
        variances /= precisions @ loadings**2 / len(precisions) + 1e-300
        append(state, loadings, 1 / variances)
    return count


def append(state: State, loadings: Array, precision: Array) -> None:
    """New factors, zero on the rows, from (columns, count) loadings and (count,) precisions."""
    count = len(precision)
    for side in state.sides:
        size = len(side.centre)
        gauge.transform(side, np.pad(np.eye(size), ((0, 1), (0, count))))
        side.rho = None if side.rho is None else np.pad(side.rho, (0, count))
    state.cols.factors[:, -count:] = loadings
    state.rows.precision = np.append(state.rows.precision, precision)
    state.cols.precision = np.append(state.cols.precision, np.ones(count))
