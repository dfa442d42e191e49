import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from toys import Marginals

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
        (([1, 2],), "imputation 0 is a int, which has no variances"),
        (([{"a": 1}, {"b": 1}], [{"a": 1}, {"b": 1}]), "'a' is in only one of imputations 0 and 1"),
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


@pytest.fixture(scope="module")
def regressions():
    x, g = np.arange(1, 25), np.tile(list("abc"), 8)
    y = 0.2 * x + (g == "b") + np.sin(x * x)
    frames = (
        pd.DataFrame({"x": x, "g": g, "y": y + (x % 4 == 0) * 2 * np.cos(m * x)})
        for m in range(1, 7)
    )
    return [smf.ols("y ~ x + g" if at % 2 else "y ~ g + x", f).fit() for at, f in enumerate(frames)]


def test_regressions_pool_as_in_mice(regressions):
    """The reference values are from `pool` of mice 3.19, and `testModels` of mitml for its D1."""
    pooled, terms = rf.pool(regressions), ["g[T.b]", "g[T.c]"]
    assert pooled.table.loc["x"].to_dict() == pytest.approx(
        {
            "estimate": 0.208726186078,
            "std": 0.0428257607784,
            "lower": 0.1026942052241,
            "upper": 0.314758166932,
            "p_value": 0.00317152714554,
            "missing_share": 0.534392472356,
            "df": 5.72315050821,
        }
    )
    assert pooled.wald(terms) == pytest.approx((4.495420676, 2, 9.25872369793, 0.0432235674635))
    large = rf.pool(regressions, df=np.inf).wald(terms)
    assert large == pytest.approx((4.495420676, 2, 42.0775474936, 0.0170060154517))


def test_estimates_are_matched_by_name(regressions):
    expected = rf.pool(regressions)
    turned = [fit.params.iloc[:: (-1) ** at] for at, fit in enumerate(regressions)]
    for estimates, variances in [
        (turned, [fit.bse[::-1] ** 2 for fit in regressions]),
        (turned, [fit.cov_params() for fit in regressions]),
        (
            turned,
            [
                fit.bse[own.index].to_numpy() ** 2
                for fit, own in zip(regressions, turned, strict=True)
            ],
        ),
        (list(map(dict, turned)), [dict(fit.bse**2) for fit in regressions]),
        (pd.DataFrame(turned), pd.DataFrame([fit.bse[::-1] ** 2 for fit in regressions])),
    ]:
        pd.testing.assert_frame_equal(rf.pool(estimates, variances, 20).table, expected.table)


def test_a_joint_test_needs_covariances_and_known_names(regressions):
    pooled = rf.pool([fit.params for fit in regressions], [fit.bse**2 for fit in regressions])
    assert pooled.wald("x").statistic == pytest.approx((0.208726186078 / 0.0428257607784) ** 2)
    for names, message in ((["x", "g[T.b]"], "needs covariances"), (["z"], "no estimate 'z'")):
        with pytest.raises(rf.InputError, match=message):
            pooled.wald(names)


def test_a_fit_pools_an_analysis_of_its_imputations():
    frame = pd.DataFrame({"y": [1.0, 4, np.nan, 2, 7] * 6, "arm": ["a", "b", None] * 10})
    fit = rf.fit(frame, Marginals())

    def analysis(copy):
        return smf.ols("y ~ arm", copy).fit()

    assert fit.pool(analysis, 5).table.equals(rf.pool(map(analysis, fit.imputations(5))).table)
    means = fit.pool(lambda copy: (copy["y"].mean(), copy["y"].sem() ** 2))
    assert means.estimate == pytest.approx(np.mean([c["y"].mean() for c in fit.imputations(20)]))
