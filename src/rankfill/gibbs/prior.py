"""The prior on one side's offsets and factors, and the updates of its parameters.

With deviations d_i = x_i − centre − features_i·slopes, column k has independent innovations

    d_0k and (d_ik − ρ_k d_{i−1,k}) / √(1 − ρ_k²)  ~  N(0, 1 / (precision_k · weights_i)),

where ρ = 0 on an unordered axis. The centre and the slopes have normal priors that scale with
precision_k, so each column's energy is precision_k times a quadratic form.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import exposure, hierarchy, order
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import Side
from rankfill.threads import Threads

CENTRE_WEIGHT = 0.2
"""The centre's prior is worth this many lines."""
_LEAST_SHAPE = 2.0


def means(side: Side, problem: Problem, axis: int) -> Array:
    """(lines, 1 + rank) prior means, or (1, 1 + rank) where all lines have the same."""
    centre = side.centre.astype(side.factors.dtype)[None]
    if side.exposure is None:
        return centre
    return np.asarray(centre + problem.features[axis] @ side.exposure.slopes.astype(centre.dtype))


def parameter_forms(side: Side) -> Array:
    """(2 + rank, 2 + rank) the quadratic form of the centre and slopes, with a constant last."""
    centre = np.append(side.centre, 1)
    forms: Array = CENTRE_WEIGHT * np.outer(centre, centre)
    if side.exposure is not None:
        forms[:-1, :-1] += (side.exposure.slopes.T * side.exposure.ridge) @ side.exposure.slopes
    return forms


def terms(side: Side) -> int:
    """The number of normal terms in each column's energy."""
    return len(side.factors) + 1 + (0 if side.exposure is None else len(side.exposure.ridge))


def update_means(side: Side, problem: Problem, axis: int, rng: np.random.Generator) -> None:
    _draw_centre(side, rng)
    if side.exposure is not None:
        exposure.update(side, problem.features[axis], rng)


def update_variances(
    side: Side,
    problem: Problem,
    axis: int,
    rng: np.random.Generator,
    threads: Threads,
    *,
    shape_too: bool,
) -> None:
    """Draw ρ, the precisions and the weights."""
    size, mean = len(side.centre), means(side, problem, axis)
    shape = problem.prior_shape + terms(side) / 2
    rates = side.floor[np.minimum(np.arange(size), 1)] + np.diag(parameter_forms(side))[:-1] / 2
    learned = size if axis == 0 else 1
    if side.rho is None:
        parts = [slice(lines.start, lines.stop) for lines in problem.pattern(axis).blocks]

        def square(part: slice) -> tuple[Array, Array]:
            deviations = side.factors[part] - (mean if len(mean) == 1 else mean[part])
            return np.square(deviations, out=deviations), side.weights[part] @ deviations

        squares, totals = zip(*threads.map(square, parts), strict=True)
    else:
        deviations = side.factors - mean
        order.draw_rho(side, deviations, shape, rates, learned, rng)
        squares = (np.square(order.innovations(deviations, side.rho)),)
        totals = (side.weights @ squares[0],)
    rates += sum(totals) / 2
    side.precision[:learned] = rng.standard_gamma(shape, learned) / rates[:learned]
    if side.exposure is None and (shape_too or side.shape < np.inf):
        precision = side.precision.astype(mean.dtype)
        sums = np.concatenate([part @ precision for part in squares], dtype=np.float64)
        counts = np.full(len(sums), size)
        if shape_too:
            side.shape = hierarchy.draw_shape(counts, sums, _LEAST_SHAPE, rng, threads)
        side.weights = hierarchy.draw_weights(counts, sums, side.shape, rng).astype(mean.dtype)


def _draw_centre(side: Side, rng: np.random.Generator) -> None:
    """The features are centred and have unit weights, so the slopes drop out."""
    weights, factors = side.weights, side.factors
    if side.rho is None:
        count, total = weights.sum(dtype=np.float64), weights @ factors
    else:
        rho = side.rho
        count = weights[0] + weights[1:].sum() * (1 - rho) / (1 + rho)
        steps = weights[1:] @ factors[1:] - rho * (weights[1:] @ factors[:-1])
        total = weights[0] * factors[0] + steps / (1 + rho)
    count = count + CENTRE_WEIGHT
    side.centre = total / count + rng.standard_normal(len(total)) / np.sqrt(count * side.precision)
