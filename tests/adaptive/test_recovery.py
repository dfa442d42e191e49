"""What the default finds in plain low-rank data, and what leaves its answer unchanged."""

import numpy as np
import pytest
from scipy import sparse
from simulated import assert_near, low_rank

import rankfill as rf


@pytest.mark.parametrize(
    ("shape", "rank", "noise", "share"),
    [((150, 150), 2, 1.0, 0.25), ((300, 20), 3, 0.3, 0.8), ((25, 200), 4, 1e-6, 0.7)],
)
def test_intervals_cover_and_the_noise_and_rank_are_found(shape, rank, noise, share):
    truths = [low_rank(seed, shape, rank, noise, share) for seed in range(6)]
    fits = [rf.fit(truth.data) for truth in truths]
    for of in ("value", "signal"):
        assert_near([t.coverage(f, of) for t, f in zip(truths, fits, strict=True)], 0.9, 0.005)
    assert_near([np.sqrt(np.mean(np.square(fit.noise))) / noise for fit in fits], 1, 0.02)
    assert np.median([fit.rank for fit in fits]) == rank
    assert all(fit.diagnostics.converged for fit in fits)


def test_pure_noise_has_rank_zero():
    fit = rf.fit(low_rank(0, rank=0, noise=2.0).data)
    assert fit.rank == 0
    assert fit.noise == pytest.approx(2.0, abs=4 * 2.0 / np.sqrt(2 * fit.observations.count))


def test_sixty_factors_meet_no_cap():
    assert rf.fit(low_rank(0, (200, 200), 60, 0.1, 1.0).data).rank == 60


def test_a_given_rank_and_a_given_noise_are_kept():
    truth = low_rank(0)
    fit = rf.fit(truth.data, rf.Adaptive(rank=5), noise=0.3)
    assert (fit.rank, fit.noise) == (5, 0.3)
    assert truth.error(fit) < 0.2


@pytest.mark.parametrize("noise", [1e-6, 1e-3])
def test_a_known_noise_may_be_tiny(noise):
    truth = low_rank(0, rank=4, noise=noise, share=0.5)
    fit = rf.fit(truth.data, noise=noise)
    assert fit.rank == 4
    assert truth.error(fit) < noise


def test_exact_data_are_completed_exactly():
    table = np.outer(np.arange(1.0, 21), np.arange(1.0, 13))
    holes = np.random.default_rng(0).random(table.shape) < 0.15
    np.testing.assert_allclose(rf.fit(np.where(holes, np.nan, table)).completed(), table, rtol=1e-4)


def assert_same_answer(one, other, undo):
    """With about 200 effective draws each, two means differ by a tenth of a deviation."""
    gaps = (undo(other.denoised()) - one.denoised()) / one.std(of="signal")
    assert np.sqrt(np.mean(gaps**2)) < 0.25


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e6)])
def test_a_change_of_units_changes_the_answer_by_that_alone(scale, shift):
    data, model = low_rank(1).data, rf.Adaptive(bounds=None)
    one, other = rf.fit(data, model), rf.fit(data * scale + shift, model, seed=1)
    assert_same_answer(one, other, lambda matrix: (matrix - shift) / scale)


def test_so_does_a_change_of_one_column_in_a_mixed_table():
    data = low_rank(2, (200, 12)).data * np.geomspace(1e-3, 1e3, 12)
    change = np.where(np.arange(12) == 4, 1e5, 1)
    one, other = rf.fit(data), rf.fit(data * change, seed=1)
    assert one.inference.findings["units"] == "columns"
    assert_same_answer(one, other, lambda matrix: matrix / change)


def test_the_number_of_workers_changes_nothing():
    data = low_rank(0, (1500, 600), share=0.7).data
    model, options = rf.Adaptive(rank=3), {"draws": 2, "warmup": 0, "chains": 1}
    with pytest.warns(rf.ConvergenceWarning):
        one, other = (rf.fit(data, model, workers=count, **options) for count in (1, 2))
    np.testing.assert_array_equal(one.denoised(), other.denoised())


def test_cells_rows_and_draws_agree():
    truth = low_rank(3)
    fit, (rows, cols) = rf.fit(np.exp(0.6 * truth.data)), np.nonzero(~truth.seen)
    assert "warped" in fit.inference.findings
    np.testing.assert_allclose(fit.predict(rows, cols), fit.denoised()[rows, cols], rtol=1e-4)
    draws = np.concatenate(fit.sample(rows, cols))
    lower, upper = fit.interval(rows, cols, level=0.8)
    assert np.mean((lower <= draws) & (draws <= upper)) == pytest.approx(0.8, abs=0.01)
    assert np.median(draws.std(axis=0) / fit.std(rows, cols)) == pytest.approx(1, abs=0.06)
    assert np.median(draws.mean(axis=0) / fit.predict(rows, cols)) == pytest.approx(1, abs=0.01)


def test_a_sparse_matrix_is_never_made_dense(monkeypatch):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((4000, 3000), density=0.003, rng=rng, data_sampler=rng.normal)
    monkeypatch.setattr("rankfill.factor.backends.local.LocalBackend.on_grid", None)
    monkeypatch.setattr("rankfill.data.observations.Observations.dense", None)
    assert np.isfinite(rf.fit(matrix).predict([0, 5], [1, 2])).all()
