"""The field f: what is smooth along the ordered axes and is not of low rank.

A sensor drifts on its own, and a photograph has texture. The field is a causal autoregression,

    f_ij = Σ_lags slope·f_{i−di, j−dj} + innovation_ij,

whose innovations have the noise's own form: a weight for each row and column, and heavy tails that
keep edges and jumps sharp.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs import noise, series, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import Field, Noise, State
from rankfill.kernels.banded import draw_banded
from rankfill.kernels.noise import standard_normals
from rankfill.threads import Threads

_LAGS = {
    (False, False): (),
    (True, False): ((1, 0), (2, 0)),
    (False, True): ((0, 1), (0, 2)),
    (True, True): ((1, 0), (0, 1), (1, 1)),
}
_RELAX = -0.5
SLOPE_PRECISION = 4.0
EDGE_PRIOR = (1.0, 2.0)


def switch_on(state: State, problem: Problem, axes: tuple[bool, bool]) -> None:
    slopes = np.array({0: [], 1: [0.9, 0.0], 2: [0.5, 0.5, -0.15]}[sum(axes)])
    innovations = Noise.even(problem.shape, noise.typical_variance(state.noise) / 3)
    if problem.noise is None:
        innovations.cols = state.noise.cols * 3
        state.noise.cols, state.noise.level = state.noise.cols * 4, state.noise.level * 4
    tails.switch_on(innovations, problem.shape[0] * problem.shape[1], state.dtype, wild=False)
    state.field = Field(np.zeros(problem.shape, state.dtype), _LAGS[axes], slopes, innovations, 0.3)


def scores(field: Field, problem: Problem) -> Array:
    """(rows, columns) the innovations, each over its own standard deviation."""
    return np.asarray(
        _filtered(field.values, _stencil(field)) * np.sqrt(_precisions(field, problem))
    )


def _stencil(field: Field) -> dict[tuple[int, int], float]:
    """The filter that turns the field into its innovations."""
    return {(0, 0): 1.0} | dict(zip(field.lags, (-field.slopes).tolist(), strict=True))


def update(
    state: State, problem: Problem, rng: np.random.Generator, threads: Threads, shapes_too: bool
) -> None:
    """Draw the field, then the factors with the signal held fixed, then the field's parameters."""
    field = state.field
    assert field is not None
    stencil, weights = _stencil(field), _precisions(field, problem)
    precision = problem.on_grid(noise.precisions(state.noise, problem.by_row, state.dtype))
    residuals = problem.on_grid(state.residuals)
    errors = _filtered(field.values, stencil)

    axes = [axis for axis in (0, 1) if any(lag[axis] for lag in field.lags)]
    if axes and axes[state.sweeps % len(axes)] == 1:
        turned = [each.T.copy() for each in (field.values, errors, weights, residuals, precision)]
        _draw_lines(turned, {lag[::-1]: slope for lag, slope in stencil.items()}, rng)
        field.values, errors, residuals = (turned[at].T.copy() for at in (0, 1, 3))
    else:
        _draw_lines([field.values, errors, weights, residuals, precision], stencil, rng)
    state.residuals = residuals.take(problem.places)

    # Where noise is small, the data pin the factors given the field and the field given the
    # factors. Only this step lets them trade.
    for axis in (0, 1):
        errors, left, right = series.redraw(state, problem, axis, errors, weights, stencil, rng)
        field.values -= left @ right.T

    _draw_slopes(field, weights, rng)
    errors = _filtered(field.values, _stencil(field))
    _draw_innovation_noise(field, errors, problem, rng, threads, shapes_too)


def _edges(field: Field) -> list[tuple[slice, slice]]:
    """The cells whose lags reach outside the matrix, as two parts that do not overlap."""
    down, across = np.max([(0, 0), *field.lags], axis=0).tolist()
    return [(slice(down), slice(None)), (slice(down, None), slice(across))]


def _precisions(field: Field, problem: Problem) -> Array:
    dtype = field.values.dtype
    weights: Array = np.outer(field.noise.rows.astype(dtype), field.noise.cols.astype(dtype))
    if field.noise.cells is not None:
        weights *= field.noise.cells.reshape(problem.shape)
    for edge in _edges(field):
        weights[edge] *= field.edge
    return weights


def _shifted(shape: tuple[int, ...], lag: tuple[int, int]) -> tuple[tuple[slice, slice], ...]:
    """The cells that have a cell `lag` before them, and those earlier cells."""
    later = (slice(lag[0], None), slice(lag[1], None))
    return later, (slice(shape[0] - lag[0]), slice(shape[1] - lag[1]))


def _filtered(values: Array, stencil: dict[tuple[int, int], float]) -> Array:
    out = values.copy()
    for lag, slope in stencil.items():
        if lag != (0, 0):
            later, earlier = _shifted(values.shape, lag)
            out[later] += slope * values[earlier]
    return out


def _draw_lines(
    grids: list[Array], stencil: dict[tuple[int, int], float], rng: np.random.Generator
) -> None:
    """Draw whole columns of the field, those that share no innovation at once, in place."""
    values, errors, weights, residuals, precision = grids
    (height, width), dtype = values.shape, values.dtype
    stride = 1 + max(across for _, across in stencil)
    for first in range(stride):
        own = (slice(None), slice(first, None, stride))
        side = np.ascontiguousarray(precision[own] * residuals[own])
        bands = np.zeros((3, *side.shape), dtype)
        bands[0] = precision[own]
        pulls, touches = weights * errors, []
        for (down, across), slope in stencil.items():
            later = (slice(down, None), slice(first + across, None, stride))
            part = (slice(height - down), slice(len(range(first + across, width, stride))))
            touches.append((later, part, slope))
            side[part] -= slope * pulls[later]
            for (nearer, beside), other in stencil.items():
                if beside == across and nearer <= down:
                    bands[down - nearer][part] += slope * other * weights[later]
        draw_banded(bands, side, standard_normals(rng, side.shape, dtype), _RELAX)
        values[own] += side
        residuals[own] -= side
        for later, part, slope in touches:
            errors[later] += slope * side[part]


def _draw_slopes(field: Field, weights: Array, rng: np.random.Generator) -> None:
    count, values = len(field.lags), field.values
    design = np.zeros((count + 1, *values.shape), values.dtype)
    for layer, lag in zip(design, (*field.lags, (0, 0)), strict=True):
        later, earlier = _shifted(values.shape, lag)
        layer[later] = values[earlier]
    design *= np.sqrt(weights)
    design = design.reshape(count + 1, -1)
    # Neighbours are nearly collinear, so their differences from the cell keep the digits.
    design[:-1] -= design[-1]
    back = np.eye(count + 1)
    back[:-1, -1] = 1
    gram = back @ (design @ design.T) @ back.T
    root = np.linalg.cholesky(gram[:-1, :-1] + SLOPE_PRECISION * np.eye(count))
    whitened = np.linalg.solve(root, gram[:-1, -1]) + rng.standard_normal(count)
    field.slopes = np.linalg.solve(root.T, whitened)


def _draw_innovation_noise(
    field: Field,
    errors: Array,
    problem: Problem,
    rng: np.random.Generator,
    threads: Threads,
    shapes_too: bool,
) -> None:
    rows, cols, cells = field.noise.rows, field.noise.cols, field.noise.cells
    shape, rate = EDGE_PRIOR
    for edge in _edges(field):
        squares = errors[edge] ** 2 * (1 if cells is None else cells.reshape(errors.shape)[edge])
        shape, rate = shape + squares.size / 2, rate + rows[edge[0]] @ squares @ cols[edge[1]] / 2
    field.edge = float(rng.gamma(shape) / rate)
    for edge in _edges(field):
        errors[edge] *= field.edge**0.5
    data = (problem.full_pattern, np.full(len(cols), len(rows)), errors.ravel())
    noise.update(field.noise, *data, problem.prior_shape, rng, threads, shapes_too)
