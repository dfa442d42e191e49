import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from simulated import low_rank
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rankfill as rf


@pytest.mark.filterwarnings("ignore::rankfill.FitWarning")
@parametrize_with_checks([rf.LowRankImputer(draws=10)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def case():
    """A fitted imputer, and new rows from a known normal law."""
    rng = np.random.default_rng(0)
    loadings, mean = rng.normal(size=(12, 3)), rng.normal(size=12)
    values = mean + rng.normal(size=(2500, 3)) @ loadings.T + 0.5 * rng.normal(size=(2500, 12))
    data = np.where(rng.random(values.shape) < 0.75, values, np.nan)
    covariance = loadings @ loadings.T + 0.25 * np.eye(12)
    return rf.LowRankImputer().fit(data[:2000]), data[2000:], values[2000:], mean, covariance


def test_fills_and_intervals_are_the_true_conditionals(case):
    imputer, data, _, mean, covariance = case
    filled, (lower, upper) = imputer.transform(data), imputer.interval(data)
    gaps, widths = [], []
    for at, row in enumerate(data):
        hole = np.isnan(row)
        slopes = np.linalg.solve(covariance[~hole][:, ~hole], covariance[~hole][:, hole]).T
        spread = np.sqrt(np.diag(covariance[hole][:, hole] - slopes @ covariance[~hole][:, hole]))
        gaps.extend((filled[at, hole] - mean[hole] - slopes @ (row - mean)[~hole]) / spread)
        widths.extend((upper - lower)[at, hole] / (2 * 1.645 * spread))
    # A regression with about ten slopes on 1,500 rows is off by √(10 / 1500) = 0.08.
    assert np.sqrt(np.mean(np.square(gaps))) < 0.12
    assert np.mean(widths) == pytest.approx(1, abs=0.04)
    np.testing.assert_array_equal(filled[~np.isnan(data)], data[~np.isnan(data)])


def test_the_truth_ranks_evenly_among_the_draws(case):
    imputer, data, values, *_ = case
    holes = np.isnan(data)
    ranks = (imputer.sample(data, 39)[:, holes] < values[holes]).sum(axis=0)
    assert np.mean((ranks >= 2) & (ranks <= 37)) == pytest.approx(
        0.9, abs=4 * 0.3 / np.sqrt(len(data))
    )


def test_a_row_depends_on_no_other(case):
    imputer, data, *_ = case
    together, order = imputer.transform(data), np.random.default_rng(0).permutation(len(data))
    np.testing.assert_array_equal(imputer.transform(data[order]), together[order])
    np.testing.assert_array_equal(
        np.vstack([imputer.transform(row[None]) for row in data[:40]]), together[:40]
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(imputer)).transform(data), together)


def test_a_sorted_table_leaks_nothing_through_its_order():
    rng = np.random.default_rng(0)
    table = np.column_stack([np.sort(rng.normal(size=400)), rng.normal(size=(400, 2))])
    holes = np.arange(400) % 3 == 0
    data = table.copy()
    data[holes, 0] = np.nan
    filled = rf.LowRankImputer().fit_transform(data)
    assert abs(np.corrcoef(filled[holes, 0], table[holes, 0])[0, 1]) < 4 / np.sqrt(holes.sum())


def test_a_value_just_under_the_training_range_does_not_rule_its_row():
    table = np.exp(1.5 * low_rank(0, (400, 12), rank=1, noise=0.3).values) + 5
    imputer, row = rf.LowRankImputer().fit(table), np.median(table, axis=0, keepdims=True)
    row[0, 6:] = np.nan
    at_the_end, under = row.copy(), row.copy()
    at_the_end[0, :3], under[0, :3] = table[:, :3].min(axis=0), 4.0
    gaps = imputer.transform(under) - imputer.transform(at_the_end)
    assert (np.abs(gaps) < table.std(axis=0))[0, 6:].all()


def test_names_and_empty_columns_are_kept():
    frame = pd.DataFrame(
        low_rank(0, (60, 4), rank=1, share=0.95).data * [1, 1e3, 1, np.nan], columns=list("wxyz")
    )
    imputer = rf.LowRankImputer().set_output(transform="pandas")
    with pytest.warns(rf.FitWarning, match="'z'"):
        filled = imputer.fit_transform(frame)
    assert list(filled.columns) == list("wxyz")
    assert filled.notna().all(axis=None)
    lower, upper = imputer.interval(frame)
    assert lower.index.equals(frame.index)
    assert (set(filled["z"]), set(lower["z"]), set(upper["z"])) == ({0}, {-np.inf}, {np.inf})


def test_it_is_tuned_inside_a_pipeline():
    truth = low_rank(0, (150, 8), rank=2, noise=0.1, share=0.7)
    pipeline = make_pipeline(rf.LowRankImputer(), Ridge())
    search = GridSearchCV(pipeline, {"lowrankimputer__rank": [0, 2]}, cv=2)
    assert search.fit(truth.data, truth.signal[:, 0] - truth.signal[:, 1]).best_params_ == {
        "lowrankimputer__rank": 2
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("keep", [True, False])
def test_markers_indicators_and_empty_features_are_as_in_scikit_learn(keep):
    table = np.nan_to_num(
        low_rank(0, (60, 4), rank=1, share=0.9).data * [1, 1e3, np.nan, 1], nan=-7
    )
    table[:, 3] = np.arange(60) % 7
    options = {"missing_values": -7, "add_indicator": True, "keep_empty_features": keep}
    ours, theirs = rf.LowRankImputer(draws=10, **options), SimpleImputer(**options)
    filled, expected = ours.fit_transform(table), theirs.fit_transform(table)
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    np.testing.assert_array_equal(filled[:, 2:], expected[:, 2:])
    assert not (filled == -7).any()


def test_a_mask_marks_holes_and_a_wild_cell_does_no_harm(case):
    imputer, data, _, mean, _ = case
    masked = np.ma.masked_array(np.nan_to_num(data, nan=1e36), np.isnan(data))
    np.testing.assert_array_equal(imputer.transform(masked), imputer.transform(data))
    wild = np.r_[np.nan, 1000, mean[2:]]
    assert imputer.transform([wild])[0, 0] == pytest.approx(mean[0], abs=1)


def test_a_suspected_marker_is_named():
    table = low_rank(0, (60, 4), rank=1).values.copy()
    table[:9, 1] = -999
    with pytest.warns(rf.FitWarning) as caught:
        rf.LowRankImputer(draws=10).fit(table)
    assert "-999 in column 1" in str(caught[0].message)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    arm = rng.choice(["drug", "placebo"], 400)
    frame = pd.DataFrame(
        {"arm": pd.Categorical(arm), "y": 4 * (arm == "drug") + rng.normal(size=400)}
    )
    frame = frame.assign(site=rng.integers(1, 9, 400)).mask(rng.random((400, 3)) < 0.1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.ConvergenceWarning)
        return rf.LowRankImputer(add_indicator=True, draws=200).fit(frame), frame


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_labels_are_filled_and_inform_and_a_new_one_does_no_harm(mixed, make):
    new = make(
        {"arm": ["drug", None, None, "other"], "y": [None, 5.0, -1, None], "site": [None, 1, 2, 3]}
    )
    filled = mixed[0].transform(new)
    assert list(filled.columns) == mixed[0].get_feature_names_out().tolist()
    assert list(filled["arm"]) == ["drug", "drug", "placebo", "other"]
    assert list(filled["y"]) == pytest.approx([4, 5, -1, 2], abs=0.6)
    unknown = make({"arm": [None], "y": [None], "site": [3]})
    assert filled["y"][3] == mixed[0].transform(unknown)["y"][0]
    assert 1 < filled["site"][0] < 8
    assert list(filled["missingindicator_arm"]) == [0, 1, 1, 0]


def test_draws_differ_from_call_to_call_and_are_joint(mixed):
    imputer = pickle.loads(pickle.dumps(mixed[0])).set_params(sample_posterior=True)
    new = pd.DataFrame({"arm": [None] * 400, "y": np.nan, "site": 3})
    first, second = imputer.transform(new), imputer.transform(new)
    assert (first["y"] != second["y"]).mean() > 0.95  # Two draws may have one donor.
    assert first["y"].corr(first["arm"] == "drug") > 0.5
    # One call's rows share one draw of the parameters, so the share is taken over several.
    sites = new.assign(site=np.arange(400) % 8 + 1)
    drawn = np.mean([imputer.transform(sites)["arm"] == "drug" for _ in range(8)])
    assert drawn == pytest.approx((mixed[1]["arm"].dropna() == "drug").mean(), abs=0.08)
    given = imputer.transform(new.assign(arm="drug"))["y"]
    assert (given.mean(), given.std()) == pytest.approx((4, 1), abs=0.6)


def test_negative_jobs_count_back_from_all_cores(monkeypatch):
    def spy(*arguments, workers, **options):
        raise ZeroDivisionError(workers)

    monkeypatch.setattr("rankfill.imputer.fit", spy)
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 8)
    with pytest.raises(ZeroDivisionError, match="7"):
        rf.LowRankImputer(n_jobs=-2).fit(np.eye(3))
