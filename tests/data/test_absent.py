import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from toys import Offsets

import rankfill as rf
from rankfill.data import absent

BASKETS = sparse.csr_array(np.random.default_rng(0).random((30, 8)) < 0.3, dtype=float)


def communities(shape, count, seed=0):
    """Presences, nine tenths of them where the row and the column agree modulo 5."""
    rng = np.random.default_rng(seed)
    rows, cols = rng.integers(shape, size=(count, 2)).T
    cols = np.where(rng.random(count) < 0.875, cols // 5 * 5 + rows % 5, cols)
    cells = np.unique(np.column_stack([rows, cols]), axis=0)
    return sparse.coo_array((np.ones(len(cells)), cells.T), shape)


def test_one_stored_value_stops_the_fit_until_absent_is_given():
    with pytest.raises(rf.InputError, match=r'Every stored value is 1.*absent="zero"'):
        rf.fit(BASKETS, Offsets())
    assert rf.fit(BASKETS, Offsets(), absent="hole").observations.count == BASKETS.nnz


def test_a_small_matrix_is_fitted_as_its_dense_form_is():
    data = BASKETS.copy()
    data.data[0] = np.nan
    fit = rf.fit(data, Offsets(), absent="zero")
    np.testing.assert_array_equal(fit.completed(), rf.fit(data.toarray(), Offsets()).completed())
    best = fit.top(count=8)
    assert len(best) == 240 - BASKETS.nnz + 1


def test_a_large_matrix_stays_sparse_and_its_rates_are_found(tmp_path):
    data = communities((6000, 5000), 300_000)
    rf.fit(communities((3000, 1000), 100), absent="zero")  # Imports are not counted.
    tracemalloc.start()
    fit = rf.fit(data, absent="zero")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 6000 * 5000
    assert fit.rank == 5
    rows, cols = np.arange(200)[:, None], np.arange(500)
    rates, within = fit.predict(rows, cols), rows % 5 == cols % 5
    assert rates[within].mean() == pytest.approx(1 - np.exp(-0.045), rel=0.1)
    assert rates[~within].mean() < 0.003
    best = fit.top(rows)
    assert (best["row"] % 5 == best["column"] % 5).all()
    assert not data.tocsr()[best["row"], best["column"]].any()
    fit.save(tmp_path / "fit")
    assert rf.load(tmp_path / "fit").top(rows).equals(best)
    with pytest.raises(rf.InputError, match="point estimate"):
        fit.interval(0, 0)


def test_implicit_zeros_count_as_observed(monkeypatch):
    monkeypatch.setattr(absent, "LISTED_CELLS", 0)
    data = communities((400, 200), 14_000)
    data.data[:3] = np.nan
    dense, fit = data.toarray(), rf.fit(data, absent="zero")
    np.testing.assert_allclose(fit.completed(), np.where(np.isnan(dense), fit.denoised(), dense))
    assert fit.noise == pytest.approx(np.sqrt(np.nanmean((dense - fit.denoised()) ** 2)), rel=0.02)
    scores = rf.evaluate(data, absent="zero")
    assert scores.baseline_rmse == pytest.approx(np.nanstd(dense), rel=0.02)
    assert scores.rmse < 0.9 * scores.baseline_rmse
    with pytest.raises(rf.InputError, match="SoftImpute would need all 400 × 200"):
        rf.fit(data, rf.SoftImpute(), absent="zero")


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (BASKETS, {"absent": 0}),
        (np.eye(3), {"absent": "zero"}),
        (BASKETS, {"absent": "zero", "below": 1}),
    ],
)
def test_bad_options_are_refused(data, options):
    with pytest.raises(rf.InputError, match="absent"):
        rf.fit(data, **options)
