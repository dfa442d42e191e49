import numpy as np
from scipy import stats

from rankfill.estimates.base import Posterior
from rankfill.estimates.dense import DensePosterior

ROWS, COLS = np.array([0, 1, 1, -1]), np.array([2, 0, 2, 1])


def central(level):
    return np.array([1 - level, 1 + level]) / 2


def laplace_posterior(draws):
    """Cell (i, j) is Laplace about 3i + j with scale 2, and the noise is 3."""
    deviations = np.random.default_rng(0).laplace(size=(2, draws, 2, 3)).astype(np.float32)
    centres, noises = np.arange(6.0).reshape(2, 3), np.full((2, draws), 3.0)
    stds = np.full((2, 3), 8**0.5)
    return DensePosterior(centres, stds, centres, 2.0, deviations, noises, 7.0, 4.0, seed=0)


def test_many_draws_give_their_own_quantiles():
    posterior = laplace_posterior(50_000)
    assert isinstance(posterior, Posterior)
    lower, upper = posterior.quantile(ROWS[:3], COLS[:3], central(0.5), "signal")
    error = np.sqrt(0.25 * 0.75 / 1e5) / stats.laplace.pdf(2 * np.log(2), scale=2)
    np.testing.assert_allclose(upper, np.array([2, 3, 5]) + 2 * np.log(2), atol=5 * error)
    np.testing.assert_allclose(lower, np.array([2, 3, 5]) - 2 * np.log(2), atol=5 * error)


def test_few_draws_fall_back_on_the_moments():
    lower, upper = laplace_posterior(2).quantile(ROWS, COLS, central(0.95), "value")
    expected = 2 * 1.96 * np.sqrt(np.array([8, 8, 8, 16]) + 9)
    np.testing.assert_allclose(upper - lower, expected, rtol=0.01)


def test_intervals_nest_and_ignore_the_other_cells():
    posterior = laplace_posterior(200)
    ends = np.array(
        [posterior.quantile(ROWS, COLS, central(p), "value") for p in np.linspace(0.1, 0.999)]
    )
    assert (np.diff(ends[:, 0], axis=0) < 0).all()
    assert (np.diff(ends[:, 1], axis=0) > 0).all()
    alone = posterior.quantile(ROWS[1:2], COLS[1:2], central(0.1), "value")
    np.testing.assert_allclose(np.ravel(alone), ends[0, :, 1])


def test_draws_of_values_and_of_unseen_cells_have_the_stated_moments():
    posterior = laplace_posterior(20_000)
    draws = posterior.sample(ROWS, COLS, "value", np.arange(40_000))
    std = posterior.std(ROWS, COLS, "value")
    assert (np.abs(draws.mean(axis=0) - posterior.mean(ROWS, COLS)) < 5 * std / 200).all()
    np.testing.assert_allclose(draws.std(axis=0), std, rtol=5 / 200)
