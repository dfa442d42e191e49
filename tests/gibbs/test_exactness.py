"""Geweke's test of the sweep, with each ingredient switched on, and of `NormalProduct`."""

import numpy as np
import pytest
from calibration import assert_calibrated, assert_miscalibrated, geweke

import rankfill as rf
from rankfill.data.observations import Observations
from rankfill.estimates.frame import Frame
from rankfill.gibbs import exposure, field, gauge, hierarchy, lines, order, prior, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import Exposure, Field, Noise, Side, State
from rankfill.gibbs.sweep import sweep
from rankfill.mcmc.sampler import Phase
from rankfill.models.normal_product.sampler import ProductSampler, ProductState
from rankfill.threads import Threads

SHAPE, RANK, PRIOR_SHAPE, LIMIT = (6, 4), 2, 4.0, -0.5
SEEN = np.random.default_rng(0).random(SHAPE) < 0.8
FRAME = Frame.linear(np.zeros(SHAPE[1] + 1), np.ones(SHAPE[1] + 1))
FEATURES = np.linalg.qr(np.vander(np.arange(6.0), 3, increasing=True))[0][:, 1:]
PICTURE = ((1, 0), (0, 1), (1, 1))


def weights_from_prior(count, least, rng):
    finite = hierarchy.SHAPES[:-1]
    chances = np.append(finite >= least, len(finite))
    shape = rng.choice(hierarchy.SHAPES, p=chances / chances.sum())
    return shape, np.ones(count) if shape == np.inf else rng.gamma(shape, 1 / shape, count)


def side_from_prior(axis, rng, ordered, exposed):
    count, size = SHAPE[axis], RANK + 1
    precision = rng.gamma(PRIOR_SHAPE, 1 / PRIOR_SHAPE, size)
    if axis:
        precision[1:] = 1
    shape, weights = (np.inf, np.ones(count)) if exposed else weights_from_prior(count, 2, rng)
    series = rng.normal(size=(count, size)) / np.sqrt(weights[:, None] * precision)
    rho = rng.choice(order.RHOS, size) if ordered else None
    for line in range(1, count if ordered else 0):
        series[line] = rho * series[line - 1] + np.sqrt(1 - rho**2) * series[line]
    centre = rng.normal(size=size) / np.sqrt(prior.CENTRE_WEIGHT * precision)
    side = Side(centre + series, centre, precision, weights, np.full(2, PRIOR_SHAPE), shape, rho)
    if exposed:
        ridge = rng.gamma(exposure.RIDGE_PRIOR[0], 1 / exposure.RIDGE_PRIOR[1], 2)
        side.exposure = Exposure(
            rng.normal(size=(2, size)) / np.sqrt(np.outer(ridge, precision)), ridge
        )
        side.factors += FEATURES @ side.exposure.slopes
    return side


def noise_from_prior(cells, rng, heavy):
    level = rng.gamma(PRIOR_SHAPE, 1 / PRIOR_SHAPE)
    (row_shape, rows), (shape, cols) = (
        weights_from_prior(n, least, rng) for n, least in zip(SHAPE, (2, 1), strict=True)
    )
    noise = Noise(rows, level * cols, level, PRIOR_SHAPE, (row_shape, shape), least=0.0)
    if heavy:
        noise.shares = rng.dirichlet(tails.PRIOR_COUNTS[:3])
        noise.cells = 1 / rng.choice(tails.VARIANCES[:3], cells, p=noise.shares)
    return noise


def field_from_prior(lags, rng):
    noise = noise_from_prior(SEEN.size, rng, heavy=True)
    slopes = rng.normal(size=len(lags)) / np.sqrt(field.SLOPE_PRECISION)
    edge, values = rng.gamma(field.EDGE_PRIOR[0], 1 / field.EDGE_PRIOR[1]), np.zeros(SHAPE)
    for cell, (i, j) in enumerate(np.ndindex(SHAPE)):
        inside = [i >= down and j >= across for down, across in lags]
        precision = noise.rows[i] * noise.cols[j] * noise.cells[cell] * (1 if all(inside) else edge)
        values[i, j] = rng.normal() / np.sqrt(precision)
        for slope, (down, across), present in zip(slopes, lags, inside, strict=True):
            values[i, j] += slope * values[i - down, j - across] * present
    return Field(values, lags, slopes, noise, edge)


def scores(ordered=(False, False), exposed=False, heavy=False, lags=None, censored=False):
    rows, cols = np.nonzero(SEEN)

    def from_prior(rng):
        sides = [
            side_from_prior(axis, rng, ordered[axis], exposed and axis == 0) for axis in (0, 1)
        ]
        state = State(*sides, noise_from_prior(len(rows), rng, heavy), np.zeros(len(rows)))
        state.field = None if lags is None else field_from_prior(lags, rng)
        state.sweeps = int(rng.integers(1, 5))
        return state

    def precisions(state):
        noise = state.noise
        return noise.rows[rows] * noise.cols[cols] * (1 if noise.cells is None else noise.cells)

    def simulate(state, rng):
        values = state.signal(rows, cols) + rng.normal(size=len(rows)) / np.sqrt(precisions(state))
        return np.maximum(values, LIMIT) if censored else values

    def step(state, values, rng):
        cells = Observations(SHAPE, rows.astype(np.int32), cols.astype(np.int32), values)
        problem = Problem(cells, FRAME, np.flatnonzero(values == LIMIT), prior_shape=PRIOR_SHAPE)
        problem.__dict__["features"] = (FEATURES, None)
        state.values = values.copy() if len(problem.censored) else None
        sweep(state, problem, rng, Threads())
        return state

    def statistics(state, values):
        signal = state.signal_matrix()
        found = {
            "seen": signal[SEEN][0],
            "hole": signal[~SEEN][0],
            "misfit": precisions(state) @ (values - signal[SEEN]) ** 2,
            "level": state.noise.level,
            "row noise": state.noise.rows[1],
            "column noise": state.noise.cols[1],
        }
        for name, side in zip(("row", "column"), state.sides, strict=True):
            found |= {f"{name} factor": side.factors[1, 1], f"{name} offset": side.factors[2, 0]}
            found |= {f"{name} centre": side.centre[2], f"{name} weight": side.weights[0]}
            found[f"{name} precision"] = side.precision.prod()
            found[f"{name} size"] = np.square(side.factors[:, 1:]).sum()
            if side.rho is not None:
                found[f"{name} rho"] = side.rho[1]
        if exposed:
            found |= {
                "ridge": state.rows.exposure.ridge[0],
                "slope": state.rows.exposure.slopes[0, 1],
            }
        if heavy:
            found |= {"share": state.noise.shares[0], "classes": state.noise.cells.sum()}
        if lags is not None:
            found |= {"field": state.field.values[3, 2], "field level": state.field.noise.level}
            found |= {"lag": state.field.slopes[0], "edge": state.field.edge}
        return found

    return geweke(from_prior, simulate, step, statistics, chains=150, rounds=12, reference=2000)


@pytest.mark.parametrize(
    "ingredients",
    [
        {},
        {"exposed": True, "heavy": True, "censored": True},
        {"ordered": (True, True), "lags": PICTURE},
        {"ordered": (True, False), "lags": ((1, 0), (2, 0)), "censored": True},
    ],
    ids=["plain", "exposure, tails, limits", "picture", "series"],
)
def test_the_sweep_keeps_the_joint_law(ingredients):
    assert_calibrated(scores(**ingredients))


def test_it_does_so_when_an_ordered_axis_is_cut_into_runs(monkeypatch):
    monkeypatch.setattr(order, "_LONGEST_RUN", 4)
    monkeypatch.setattr(order, "RUNS_AT_ONCE", 2)
    assert max(len(order.segments(SHAPE[0], np.random.default_rng(s))) for s in range(9)) > 1
    assert_calibrated(scores(ordered=(True, False)))


def test_a_sweep_whose_draws_are_too_narrow_fails(monkeypatch):
    normals = lines.standard_normals
    monkeypatch.setattr(lines, "standard_normals", lambda *given: 0.8 * normals(*given))
    assert_miscalibrated(scores())


def test_shears_without_their_noise_fail(monkeypatch):
    shears = gauge.draw_shears
    monkeypatch.setattr(gauge, "draw_shears", lambda *given: shears(*given[:-1], 0 * given[-1]))
    assert_miscalibrated(scores())


def product_scores(assumed):
    """λ is truly Gamma(4, 2)."""
    rows, cols = (each.astype(np.int32) for each in np.nonzero(SEEN))

    def from_prior(rng):
        penalty = rng.gamma(4, 1 / 2)
        return ProductState(
            *(rng.normal(size=(n, 3)) * np.sqrt(1.5 / penalty) for n in SHAPE), penalty
        )

    def simulate(state, rng):
        return (state.left @ state.right.T)[SEEN] + rng.normal(size=len(rows))

    def step(state, values, rng):
        problem = Problem(Observations(SHAPE, rows, cols, values), FRAME)
        return ProductSampler(problem, 3, 1.5, assumed, (rows, cols)).step(
            state, rng, Phase("sample", 0, 1)
        )[0]

    def statistics(state, values):
        signal = state.left @ state.right.T
        sizes = {"left": np.square(state.left).sum(), "right": np.square(state.right).sum()}
        misfit = np.square(values - signal[SEEN]).sum()
        return sizes | {"penalty": state.penalty, "hole": signal[~SEEN][0], "misfit": misfit}

    return geweke(from_prior, simulate, step, statistics, chains=300)


def test_the_normal_product_keeps_the_joint_law_with_the_penalty_learned():
    assert_calibrated(product_scores(rf.GammaPrior(4, 2)))


def test_the_normal_product_fails_under_another_prior():
    assert_miscalibrated(product_scores(rf.GammaPrior(3, 2)))
