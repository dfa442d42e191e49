"""The banded algebra against dense matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankfill.dynamics.autoregression import Slopes
from rankfill.dynamics.conditional import Whitening, update
from rankfill.dynamics.design import EVEN, FIRST, UNEVEN, Block
from rankfill.dynamics.learning import learn
from rankfill.dynamics.timeline import Timeline
from rankfill.dynamics.uneven import fit_filters


@pytest.fixture(scope="module")
def solved():
    """Two stacked series with even, uneven and first steps, a blackout, and their dense law."""
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.choice([1.0, 7.5], 70, p=[0.93, 0.07]))
    values = rng.normal(size=(70, 3)).cumsum(axis=0) @ rng.normal(size=(3, 3)) / 8
    values[rng.random(values.shape) < 0.2] = values[20:30] = np.nan
    block = Block(values, Timeline(times, np.arange(70) // 45), (5.0,), rng.normal(size=(70, 1)))
    fitted = learn(block, rng)
    design, parameters = fitted.design, fitted.parameters
    law = update(design, parameters, fitted.law.mean + 1, None)

    matrices, whitening = parameters.slopes.lag_matrices(), np.zeros((70, 3, 70, 3))
    for t in np.flatnonzero(block.kinds == EVEN):
        whitening[t, :, t - 3 : t + 1] = np.stack([*-matrices[::-1], np.eye(3)], axis=1)
    for t, slopes in zip(block.uneven_steps, design.filters.slopes, strict=True):
        for lag in range(min(t, 3) + 1):
            whitening[t, :, t - lag] = np.diag(slopes[lag])
    shocks = np.linalg.inv(parameters.covariances)[block.kinds] * parameters.weights[:, None, None]
    precision = np.einsum("tiaj,tik,tkbl->ajbl", whitening, shocks, whitening, optimize=True)
    return design, parameters, law, precision.reshape(210, 210)


def test_draws_have_the_inverse_of_the_dense_precision(solved):
    design, _, law, precision = solved
    assert set(design.block.kinds) == {EVEN, UNEVEN, FIRST}
    holes, rng = design.block.holes.ravel(), np.random.default_rng(1)
    draws = np.array([law.deviation(design, rng) for _ in range(4000)])
    white = draws @ np.linalg.cholesky(precision[holes][:, holes])
    errors = (white.T @ white / 4000 - np.eye(holes.sum())) * np.sqrt(4000)
    assert np.abs(errors).max() < 5 * np.sqrt(2)
    assert errors.std() == pytest.approx(1, abs=0.1)


def test_gradient_and_diagonal_are_those_of_the_dense_precision(solved):
    design, parameters, _, precision = solved
    own, change = Whitening(design, parameters), np.random.default_rng(2).normal(size=(70, 3))
    np.testing.assert_allclose(own.diagonal().ravel(), np.diag(precision), rtol=1e-8)
    slopes = [own.gradient(own.whitened(own.shocks(each))) for each in (change, 0 * change)]
    expected = precision @ change.ravel()
    np.testing.assert_allclose(
        (slopes[0] - slopes[1]).ravel(), expected, atol=1e-6 * expected.max()
    )


def test_the_mean_minimises_the_energy(solved):
    design, parameters, law, precision = solved
    filled, own = design.block.values.copy(), Whitening(design, parameters)
    filled[design.block.holes] = law.mean
    slopes = own.gradient(own.whitened(own.shocks(filled - design.seasonal)))
    scores = (slopes.ravel() / np.sqrt(np.diag(precision))).reshape(70, 3)
    assert np.abs(scores[design.block.holes]).max() < 1e-6 < np.abs(scores).mean()


@given(st.integers(0, 10**6), st.floats(2, 20), st.integers(1, 9))
def test_phase_means_are_their_definition(seed, period, bins):
    rng = np.random.default_rng(seed)
    line = Timeline(np.cumsum(rng.exponential(size=40)), np.arange(40) // 25)
    values, weights = rng.normal(size=(40, 2)), rng.random((40, 1))
    phases = line.times % period * bins / period
    shares = np.zeros((40, bins))
    for node in (np.floor(phases), np.floor(phases) + 1):
        np.add.at(shares, (np.arange(40), node.astype(int) % bins), 1 - np.abs(phases - node))
    apart = np.abs(line.times[:, None] - line.times) / period
    kernel = shares @ shares.T * np.exp(-apart / 3) * (apart > 0.5)
    kernel *= line.segments[:, None] == line.segments
    expected = kernel @ (weights * values) / (kernel @ weights + 0.3 * np.exp(-1 / 3))
    np.testing.assert_allclose(
        line.phase_mean(values, weights, period, bins, 3), expected, atol=1e-7
    )


def test_uneven_filters_of_a_random_walk_are_its_scaled_differences():
    rng = np.random.default_rng(0)
    gaps = rng.exponential(size=4000) + 0.05
    walk = (rng.normal(size=4000) * np.sqrt(gaps)).cumsum()[:, None]
    line, steps = Timeline(gaps.cumsum(), np.zeros(4000, int)), np.arange(6, 4000)
    slopes = fit_filters(walk - walk.mean(), line, steps, 6).slopes[..., 0]
    np.testing.assert_allclose(np.median(slopes[:, 0] * np.sqrt(gaps[6:])), 1, atol=0.05)
    np.testing.assert_allclose(np.median(slopes[:, 1] / slopes[:, 0]), -1, atol=0.1)


@pytest.mark.parametrize("root", [0.9, 1.003, 1.3])
def test_only_an_explosive_autoregression_is_shrunk(root):
    own = np.array([[root + 0.5, -0.5 * root, 0, 0]])
    shrunk = Slopes(own, np.ones(4), np.zeros((1, 3))).lag_matrices()[:, 0, 0]
    assert np.abs(np.roots([1, *-shrunk])).max() == pytest.approx(min(root, 1), abs=1e-4)
