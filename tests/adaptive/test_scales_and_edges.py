import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from simulated import low_rank

import rankfill as rf
from rankfill.factor.likelihoods.transform import Transform

nan = np.nan


def everything(fit):
    return np.array(
        [
            fit.completed(),
            fit.denoised(),
            *fit.interval(),
            *fit.interval(of="signal"),
            *fit.imputations(3),
        ]
    )


def test_ratings_land_on_their_levels_while_the_fill_is_an_expectation():
    truth = low_rank(0, (200, 30), noise=0.7)
    ratings = np.clip(np.round(3.6 + truth.values), 1, 5)
    fit = rf.fit(np.where(truth.seen, ratings, nan))
    imputed = np.array(fit.imputations(10))[:, ~truth.seen]
    assert set(np.unique([*fit.interval()])) == set(np.unique(imputed)) == {1, 2, 3, 4, 5}
    assert len(np.unique(fit.completed())) > 1000
    for level in range(1, 6):
        share = np.mean(ratings[~truth.seen] == level)
        assert np.mean(imputed == level) == pytest.approx(
            share, abs=4 * np.sqrt(share / imputed.shape[1])
        )


def test_a_rare_answer_is_imputed_as_often_as_it_occurs():
    truth = low_rank(0, (1500, 6), rank=1, noise=1.0)
    flags = (truth.values > np.quantile(truth.values, 0.97, axis=0)).astype(float)
    imputed = np.array(rf.fit(np.where(truth.seen, flags, nan)).imputations(10))[:, ~truth.seen]
    assert imputed.mean() == pytest.approx(0.03, abs=4 * np.sqrt(0.03 / truth.seen.sum()))


def test_proportions_stay_in_their_range_unless_bounds_are_off():
    data = np.clip(0.5 + 0.4 * low_rank(0).data, 0, 1)
    results = everything(rf.fit(data))
    assert (results.min(), results.max()) == (0, 1)
    assert everything(rf.fit(data, rf.Adaptive(bounds=None))).max() > 1


def test_bounds_are_taken_by_column_label():
    frame = pd.DataFrame(low_rank(0, (80, 3), rank=1).data, columns=["a", "b", "c"]).dropna(
        how="all"
    )
    top = frame["b"].max()
    upper = rf.fit(frame, rf.Adaptive(bounds={"b": (None, top)})).interval(level=0.9999999)[1]
    assert upper["b"].max() == top
    with pytest.raises(rf.InputError, match=r"'b' holds .* outside its bounds"):
        rf.fit(frame, rf.Adaptive(bounds={"b": (0, 1)}))
    with pytest.raises(rf.InputError, match="'z'"):
        rf.fit(frame, rf.Adaptive(bounds={"z": (0, 1)}))


@pytest.mark.filterwarnings("ignore::rankfill.FitWarning")
@pytest.mark.parametrize(
    "data",
    [
        [[3.0]],
        [[1, 2, nan, 4, 5]],
        [[1], [2], [nan], [4], [5]],
        [[1, 2], [2, nan]],
        [[7, 7], [7, nan], [7, 7]],
        [[1, 2, 3], [nan, nan, nan], [2, 3, 5], [0, 1, 1]],
    ],
)
def test_tiny_matrices_get_a_sensible_answer(data):
    data = np.array(data, float)
    fit = rf.fit(data)
    filled, (lower, upper) = fit.completed(), fit.interval()
    assert np.isfinite(everything(fit)).all()
    assert ((lower <= filled) & (filled <= upper)).all()
    assert np.nanmin(data) - 1.5 <= filled.min() <= filled.max() <= np.nanmax(data) + 1.5


def test_a_constant_column_is_filled_with_its_value():
    data = low_rank(0, (60, 6), share=0.9).data * [1, 10, 100, 1e3, 1e4, 0] + [0, 0, 0, 0, 0, 0.1]
    assert (everything(rf.fit(data))[..., 5] == 0.1).all()


def test_an_empty_column_stays_missing_unless_units_are_shared():
    data = low_rank(0).data
    data[:, 7] = nan
    with pytest.warns(rf.FitWarning, match="column 7, which stays missing"):
        filled = rf.fit(data, rf.Adaptive(units="columns")).completed()
    np.testing.assert_array_equal(np.isnan(filled).any(axis=0), np.arange(40) == 7)
    spread = rf.fit(data, rf.Adaptive(units="shared")).std(of="signal")
    assert np.median(spread[:, 7]) > 4 * np.median(spread)


def test_an_unseen_row_is_predicted_from_the_prior():
    truth = low_rank(0)
    frame = pd.DataFrame(truth.data + 10, index=[f"r{i}" for i in range(120)])
    fit, spreads = rf.fit(frame), truth.values.std(axis=0)
    assert np.abs(fit.predict("new", frame.columns, unseen="prior") - 10).max() < 0.8
    np.testing.assert_allclose(fit.std("new", frame.columns, unseen="prior"), spreads, rtol=0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"rank": -1},
        {"rank": 2.5},
        {"rank": True},
        {"units": "rows"},
        {"ordered": True},
        {"bounds": (2, 1)},
        {"bounds": "ab"},
        {"bounds": {0: 3}},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(rf.InputError, match=next(iter(options))):
        rf.Adaptive(**options)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (rf.Adaptive(rank=41), {}, "at most 40"),
        (rf.Adaptive(units="columns"), {"noise": 1.0}, "shared units"),
        (rf.NormalProduct(), {"below": 0.0}, "detection limits"),
    ],
)
def test_options_that_do_not_fit_together_are_refused(model, options, words):
    with pytest.raises(rf.InputError, match=words):
        rf.fit(low_rank(0).data, model, **options)


def test_a_job_beyond_memory_is_refused_with_its_size():
    with pytest.raises(rf.InputError, match=r"\d [GT]i?B"):
        rf.fit(sparse.coo_array(([1.0], ([0], [0])), shape=(2_000_000_000, 20)))


def test_a_transform_rises_and_undoes_itself_far_outside_the_data():
    rng = np.random.default_rng(0)
    curvature, spans = np.append(rng.lognormal(1, 3, 30), 0), np.append(rng.normal(size=30), 2)
    shift, stretch = np.append(rng.random(30), 0), np.append(rng.random(30) + 0.1, 1)
    transform = Transform(rng.normal(size=31), spans, curvature, shift, stretch)
    values, types = np.sort(rng.standard_cauchy((500, 31)), axis=0), np.arange(31)
    latent = np.array([transform.forward(row, types) for row in values])
    assert (np.diff(latent, axis=0) > 0).all()
    np.testing.assert_allclose(transform.back(latent, types), values, rtol=1e-8, atol=1e-9)


def test_the_normal_product_learns_its_penalty_and_beats_the_mean():
    truth = low_rank(0, (30, 20), rank=2)
    fit = rf.fit(truth.data, rf.NormalProduct(), noise=0.3)
    assert (fit.rank, fit.trace["penalty"].std() > 0) == (20, True)
    assert truth.error(fit) < 0.7 * truth.signal.std()
    assert rf.fit(truth.data, rf.NormalProduct(rank=2, penalty=3), noise=0.3).penalty == 3


@pytest.mark.filterwarnings("ignore::rankfill.errors.ConvergenceWarning")
def test_a_large_skewed_matrix_may_have_nothing_observed_in_its_middle():
    rng = np.random.default_rng(0)
    truth = np.exp(0.5 * rng.normal(size=(900, 2)) @ rng.normal(size=(2, 900)))
    data = truth * np.exp(0.05 * rng.normal(size=truth.shape))
    data[40:, 40:] = np.nan
    filled = rf.fit(data, draws=10, warmup=2).completed()
    assert np.median(np.abs(filled / truth - 1)[40:, 40:]) < 0.1
