import numpy as np
import pytest
from scipy import stats

import rankfill as rf

ESTIMATES, VARIANCES = [1.0, 2.0, 3.0], [0.5, 1.0, 1.5]


def test_rubins_rules_by_hand():
    pooled = rf.pool(ESTIMATES, VARIANCES)  # W = 1, B = 1, T = 7/3, r = 4/3.
    assert (pooled.estimate, pooled.std**2) == pytest.approx((2, 7 / 3))
    assert pooled.df == pytest.approx(2 * (1 + 3 / 4) ** 2)
    assert pooled.interval(0.9) == pytest.approx(stats.t.interval(0.9, 6.125, 2, np.sqrt(7 / 3)))


def test_barnard_and_rubins_degrees_of_freedom_by_hand():
    observed = 11 / 13 * 10 * 3 / 7
    pooled = rf.pool(ESTIMATES, VARIANCES, df=10)
    assert pooled.df == pytest.approx(6.125 * observed / (6.125 + observed))


def test_imputations_that_agree_give_the_complete_data_answer():
    assert rf.pool([2, 2], [4, 4]).interval(0.95) == pytest.approx(stats.norm.interval(0.95, 2, 2))
    assert rf.pool([2, 2], [0, 0], df=5).interval() == (2, 2)


def test_intervals_cover_a_mean_with_half_its_sample_imputed():
    rng, studies = np.random.default_rng(0), 4000
    seen = rng.normal(size=(studies, 15))
    variance = 14 * seen.var(axis=1, ddof=1) / rng.chisquare(14, (5, studies))
    mean = rng.normal(seen.mean(axis=1), np.sqrt(variance / 15))
    drawn = rng.normal(mean[..., None], np.sqrt(variance)[..., None], (5, studies, 15))
    samples = np.concatenate([np.broadcast_to(seen, drawn.shape), drawn], axis=2)
    pooled = rf.pool(samples.mean(axis=2), samples.var(axis=2, ddof=1) / 30, df=29)
    lower, upper = pooled.interval(0.95)
    assert abs(np.mean((lower < 0) & (upper > 0)) - 0.95) < 4 * np.sqrt(0.95 * 0.05 / studies)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [1]), "at least two"),
        (([1, 2], [1, 1, 1]), "shape"),
        (([1, np.nan], [1, 1]), "imputation 1 is not finite"),
        (([1, 2], [1, -1]), "negative"),
        (([1, 2], [1, 1], 0), "df must"),
        ((["a", "b"], [1, 1]), "must be numbers"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(rf.InputError, match=message):
        rf.pool(*arguments)
