"""The harness passes a right sampler and fails wrong ones, on y ~ N(θ, 1/τ) with a known answer."""

import numpy as np
import pytest
from calibration import assert_calibrated, assert_miscalibrated, geweke, sbc

COUNT = 4


def prior(rng):
    return rng.normal(), rng.gamma(3, 1 / 3)


def simulate(state, rng):
    return state[0] + rng.normal(size=COUNT) / np.sqrt(state[1])


def statistics(state, data):
    return {"mean": state[0], "precision": state[1], "misfit": np.sum((data - state[0]) ** 2)}


def gibbs(state, data, rng, shape=3 + COUNT / 2, spread=1.0):
    precision = 1 + COUNT * state[1]
    mean = state[1] * data.sum() / precision + spread * rng.normal() / np.sqrt(precision)
    return mean, rng.gamma(shape, 1 / (3 + np.sum((data - mean) ** 2) / 2))


WRONG = {
    "shape off by one": lambda *arguments: gibbs(*arguments, shape=4 + COUNT / 2),
    "too narrow": lambda *arguments: gibbs(*arguments, spread=0.4),
    "ignores the data": lambda state, data, rng: prior(rng),
}


def by_sbc(step):
    def posterior(data, rng):
        states = [prior(rng)]
        for _ in range(30):
            states.append(step(states[-1], data, rng))
        return states[6::3]

    return sbc(prior, simulate, posterior, statistics, replicates=400)


def by_geweke(step):
    return geweke(prior, simulate, step, statistics)


@pytest.mark.parametrize("test", [by_geweke, by_sbc])
def test_a_right_sampler_passes(test):
    assert_calibrated(test(gibbs))


@pytest.mark.parametrize("test", [by_geweke, by_sbc])
@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_sampler_fails(test, fault):
    scores = test(WRONG[fault])
    assert_miscalibrated(scores)
    with pytest.raises(AssertionError, match="z-scores beyond"):
        assert_calibrated(scores)


def test_a_sampler_that_stands_still_is_not_passed():
    with pytest.raises(AssertionError, match="hardly moves"):
        by_geweke(lambda state, data, rng: state)
