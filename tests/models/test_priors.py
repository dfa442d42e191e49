import numpy as np
import pytest
from scipy import integrate, stats

from rankfill.errors import InputError
from rankfill.models.priors import GammaPrior, check_penalty, log_prior


def hierarchy_density(penalty):
    """The paper's 1/λ ~ IG(1/2, 1/z) with z ~ IG(1/2, 1), by quadrature over 1/z."""

    def joint(rate):
        return stats.gamma.pdf(penalty, 0.5, scale=1 / rate) * stats.gamma.pdf(rate, 0.5)

    return integrate.quad(joint, 0, np.inf)[0]


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("half-cauchy", stats.halfcauchy.pdf),
        ("paper", np.vectorize(hierarchy_density)),
        (GammaPrior(2.5, 3), stats.gamma(2.5, scale=1 / 3).pdf),
    ],
)
def test_log_prior_is_the_density_up_to_a_constant(prior, density):
    penalties = np.array([0.05, 1.0, 8.0])
    assert np.ptp(log_prior(prior, penalties) - np.log(density(penalties))) < 1e-6


@pytest.mark.parametrize("number", [2, np.float32(2), np.int64(2)])
def test_any_number_is_a_fixed_penalty(number):
    assert type(check_penalty(number)) is float
    assert check_penalty(number) == 2


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf, True, None, "cauchy", np.ones(2)])
def test_bad_penalties_are_refused(bad):
    with pytest.raises(InputError, match="penalty must be"):
        check_penalty(bad)


def test_gamma_priors_are_checked():
    with pytest.raises(InputError, match="rate"):
        GammaPrior(1, -1)
    with pytest.raises(InputError, match="improper"):
        check_penalty(GammaPrior(0, 0))
