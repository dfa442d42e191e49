import pickle

import numpy as np
import pandas as pd
import pytest
from simulated import low_rank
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
    with pytest.warns(rf.FitWarning, match="'z'"):
        filled = rf.LowRankImputer().set_output(transform="pandas").fit_transform(frame)
    assert list(filled.columns) == list("wxyz")
    assert filled.notna().all(axis=None)


def test_it_is_tuned_inside_a_pipeline():
    truth = low_rank(0, (150, 8), rank=2, noise=0.1, share=0.7)
    pipeline = make_pipeline(rf.LowRankImputer(), Ridge())
    search = GridSearchCV(pipeline, {"lowrankimputer__rank": [0, 2]}, cv=2)
    assert search.fit(truth.data, truth.signal[:, 0] - truth.signal[:, 1]).best_params_ == {
        "lowrankimputer__rank": 2
    }
