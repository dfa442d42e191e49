"""The kernels of the nonlinear stage, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from rankfill.kernels import donors, sums, trees
from rankfill.kernels.mixtures import _TEMPERING
from rankfill.threads import Threads
from rankfill.trees import mixtures
from rankfill.trees.stacking import simplex_weights

EDGES = np.array([0, 1, 4, 5, 6])


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 6)) @ rng.normal(size=(6, 6)) / 3 + rng.integers(2, size=(300, 1))
    table[np.repeat(rng.random((300, 4)) < 0.3, np.diff(EDGES), axis=1)] = np.nan
    table = table.astype(np.float32)
    return table, mixtures.Ensemble.fit(table, EDGES, 0, Threads()).mixtures()


def by_covariances(model, row):
    """(entries, 2, families) means and variances given the row, and the mean over all mixtures."""
    seen, parts = ~np.isnan(row), []
    for first, stop in zip(model.bounds[:-1], model.bounds[1:], strict=True):
        logs, means, squares = [], [], []
        for k in range(first, stop):
            precision = model.precisions[:, k].reshape(6, 6).astype(float)
            mean, covariance = model.means[:, k], np.linalg.inv(precision)
            inner = covariance[np.ix_(seen, seen)]
            slopes = np.linalg.solve(inner, covariance[seen]).T
            density = multivariate_normal(mean[seen], inner).logpdf(row[seen]) if seen.any() else 0
            logs.append(density + model.offsets[k] - np.linalg.slogdet(precision)[1] / 2)
            means.append(mean + slopes @ (row - mean)[seen])
            squares.append(np.diag(covariance - slopes @ covariance[seen]) + means[-1] ** 2)
        weights = softmax(_TEMPERING * np.array(logs))
        parts.append([weights @ means, weights @ squares])
    parts = np.array(parts)
    moments = np.stack([parts[model.families == family].mean(axis=0).T for family in range(4)], -1)
    moments[:, 1] -= moments[:, 0] ** 2
    return moments, parts[:, 0].mean(axis=0)


def test_leaving_a_column_out_equals_hiding_it(fitted):
    table, model = fitted
    for row in table[:6]:
        moments, others = mixtures._leave_out(model, row[None], EDGES)
        for column, own in enumerate(map(slice, EDGES[:-1], EDGES[1:])):
            hidden = row.copy()
            hidden[own] = np.nan
            expected, means = by_covariances(model, hidden)
            assert moments[0, own] == pytest.approx(expected[own], abs=3e-3)
            assert others[column] == pytest.approx(means[np.isnan(row)], abs=3e-3)


def test_observing_a_column_equals_having_had_it(fitted):
    model, rows = fitted[1], np.zeros(1, np.int64)
    row = np.array([np.nan, np.nan, np.nan, np.nan, 0.3, np.nan], np.float32)
    values = np.array([[[0.5, -0.2, 1.0]], [[-1.0, 0.1, 0.0]]])
    state = mixtures.Conditioned(model, row[None], 2)
    state.observe(rows, slice(1, 4), values)
    moments, filled = state.predict(rows, slice(0, 1))
    for copy in range(2):
        row[1:4] = values[copy, 0]
        expected, means = by_covariances(model, row)
        assert moments[copy, 0] == pytest.approx(expected[0], abs=3e-3)
        assert filled[copy] == pytest.approx(means, abs=3e-3)


def test_a_cross_fitted_prediction_ignores_the_cell_itself(fitted):
    table, folds = fitted[0], np.arange(300) % mixtures.FOLDS
    row = np.flatnonzero(~np.isnan(table[:, 0]))[:1]
    changed = table.copy()
    changed[row, 0] += 3
    crossed, again = (
        mixtures.Ensemble.fit(own, EDGES, 0, Threads()).cross_fit(own, folds, EDGES, Threads())
        for own in (table, changed)
    )
    before, after = crossed.predict(0)[0], again.predict(0)[0]
    assert after[row] == pytest.approx(before[row], abs=1e-3)
    assert after[row + 1] != pytest.approx(before[row + 1], abs=1e-3)


@pytest.mark.parametrize("leaf", [1, 7])
def test_every_training_row_descends_to_the_leaf_that_holds_it(leaf):
    rng = np.random.default_rng(leaf)
    features = np.rint(300 * rng.normal(size=(500, 16))).astype(np.float32)
    order, target = np.arange(500, dtype=np.int16), rng.normal(size=500).astype(np.float32)
    nodes = trees.grow(features, target, order, leaf, np.uint64(1))
    whole = np.array([[0, 0, 500, leaf]])
    (spans,) = trees.find_leaves(features, nodes, whole, np.zeros((1, 1), np.int64))
    assert all(row in order[first:stop] for row, (first, stop) in enumerate(spans))
    assert np.diff(spans).max() <= leaf
    assert all((np.diff(order[first:stop]) > 0).all() for first, stop in spans)


def test_summaries_are_those_of_the_weighted_values():
    rng = np.random.default_rng(0)
    numbers, shares = rng.integers(9, size=40).astype(float), np.array([0.031, 0.303, 0.707, 0.99])
    column = np.array([[2.0]]), np.zeros(2), False, numbers, np.arange(40, dtype=np.int16)
    cell = np.array([[0.2, 0.0]]), np.zeros(1), np.ones(1)
    laws = donors.Laws(*column, np.array([0.5, 0.3]), 0, *cell)
    spans = np.array([[[0, 10]], [[5, 35]]], np.int32)
    others = np.array([[-1.0, 4.5]]), np.array([[0.1, 0.15]])
    (summary,) = donors.summarise(laws, spans, np.arange(9.0), shares, *others)
    values = np.r_[2, numbers[:10], numbers[5:35]]
    weights = np.repeat([0.2, 0.05, 0.01], [1, 10, 30])
    assert summary[:2] == pytest.approx(
        [weights @ values, weights @ (values - weights @ values) ** 2]
    )
    assert summary[2:11] == pytest.approx(np.bincount(values.astype(int), weights, 9))
    values, weights = np.r_[values, -1, 4.5], np.r_[0.75 * weights, 0.1, 0.15]
    expected = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    assert summary[11:].tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_simplex_weights_meet_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(6, 12)) + rng.normal(size=12)
    gram, costs = errors @ errors.T, rng.random(6)
    weights = simplex_weights(gram, costs)
    slopes = 2 * gram @ weights + costs
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert weights @ slopes - slopes.min() < 0.01 * np.diag(gram).min()


def test_nested_sums_hold_whichever_cells_are_missing():
    rng = np.random.default_rng(0)
    items = rng.integers(1, 6, size=(2000, 4))
    truth = np.c_[items, items[:, :2].sum(1), items[:, 2:].sum(1), items.sum(1)].astype(float)
    relations = np.array([[1.0, 1, 0, 0, -1, 0, 0, 0], [0, 0, 1, 1, 0, -1, 0, 0]])
    relations = np.vstack([relations, [0, 0, 0, 0, 1, 1, -1, 0]])
    limits = np.array([[1.0, 1, 1, 1, 2, 2, 4], [5, 5, 5, 5, 10, 10, 20]])
    table = np.where(rng.random(truth.shape) < 0.5, np.nan, truth)
    values, holes = rng.permutation(truth)[None], np.isnan(table)
    low, high = sums.enforce(relations, limits, table, values)
    filled = np.where(holes, values[0], truth)
    assert not (filled @ relations[:, :-1].T).any()
    assert ((limits[0] <= filled) & (filled <= limits[1])).all()
    assert ((low <= truth) & (truth <= high))[holes].all()
