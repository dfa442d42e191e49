import numpy as np
import pandas as pd
import pytest
from low_rank import relative_error, sample

import rankfill as rf
from rankfill import convex

TABLE = sample((120, 15), 3, 0.7, noise=0.3)[0] * np.geomspace(1e-3, 1e3, 15) + 5


def hole_error(fit, data, truth):
    return np.sqrt(np.mean((fit.denoised() - truth)[np.isnan(data)] ** 2))


def test_a_given_penalty_is_that_of_the_convex_program_on_standardised_columns():
    means, spreads = np.nanmean(TABLE, axis=0), np.nanstd(TABLE, axis=0, ddof=1)
    solution = convex.penalized((TABLE - means) / spreads, 3.0, tol=1e-8)
    fit = rf.fit(TABLE, rf.SoftImpute(3.0))
    assert (fit.penalty, fit.rank, fit.validation) == (3.0, solution.rank, None)
    np.testing.assert_allclose((fit.denoised() - means) / spreads, solution.dense(), atol=2e-3)


@pytest.mark.parametrize(("shape", "share"), [((150, 40), 0.6), ((200, 300), 0.15)])
def test_the_tuned_penalty_is_near_the_best_one(shape, share):
    data, truth = sample(shape, 3, share, noise=1.0)
    fit = rf.fit(data, rf.SoftImpute(units="shared"))
    curve = fit.validation
    assert fit.penalty == curve.penalties[curve.rmse.argmin()]
    assert (np.diff(curve.penalties) < 0).all()
    others = (rf.fit(data, rf.SoftImpute(p, "shared")) for p in np.geomspace(1, 30, 8))
    assert hole_error(fit, data, truth) < 1.06 * min(hole_error(f, data, truth) for f in others)


def test_noiseless_data_is_recovered():
    data, truth = sample((80, 60), 2, 0.6)
    assert relative_error(rf.fit(data + 7, rf.SoftImpute()).denoised() - 7, truth) < 2e-3


def test_a_change_of_units_changes_the_answer_only_by_that():
    factors = np.ones(15)
    factors[4] = 1e9
    plain, changed = (rf.fit(data, rf.SoftImpute()) for data in (TABLE, TABLE * factors))
    np.testing.assert_allclose(
        changed.completed() / factors, plain.completed(), rtol=1e-3, atol=1e-2
    )


def test_sparse_ratings_get_row_and_column_offsets():
    rng = np.random.default_rng(0)
    truth = 3 + rng.standard_normal((300, 1)) + rng.standard_normal(200)
    data = np.where(
        rng.random(truth.shape) < 0.1, truth + 0.3 * rng.standard_normal(truth.shape), np.nan
    )
    data[:, 0] = np.nan
    fit = rf.fit(data, rf.SoftImpute(1e6, "shared"))
    assert fit.rank == 0 and np.std((fit.denoised() - truth)[:, 1:]) < 0.12
    np.testing.assert_allclose(
        fit.predict(np.arange(300), 999, unseen="prior"), fit.denoised()[:, 0]
    )
    assert fit.predict(999, 999, unseen="prior") == pytest.approx(np.nanmean(data))


def test_constant_and_empty_columns():
    frame = pd.DataFrame(TABLE).assign(
        same=np.where(np.isnan(TABLE[:, 0]), np.nan, 0.1), none=np.nan
    )
    with pytest.warns(rf.FitWarning, match="'none'"):
        filled = rf.fit(frame, rf.SoftImpute()).completed()
    assert (filled["same"] == 0.1).all() and filled["none"].isna().all()
    assert filled.drop(columns="none").notna().all(axis=None)


@pytest.mark.parametrize("data", [[[2.0]], [[1.0], [np.nan], [3.0]], np.ones((9, 9)), np.eye(4)])
def test_tiny_and_flat_data(data):
    assert np.isfinite(rf.fit(data, rf.SoftImpute()).completed()).all()


def test_saving_keeps_the_curve_and_intervals_are_refused(tmp_path):
    fit = rf.fit(TABLE, rf.SoftImpute())
    fit.save(tmp_path / "fit")
    loaded = rf.load(tmp_path / "fit")
    np.testing.assert_array_equal(loaded.validation.rmse, fit.validation.rmse)
    np.testing.assert_array_equal(loaded.completed(), fit.completed())
    with pytest.raises(rf.InputError, match="Adaptive"):
        fit.interval()


@pytest.mark.parametrize(
    "call",
    [
        lambda: rf.SoftImpute(penalty=0),
        lambda: rf.SoftImpute(units="rows"),
        lambda: rf.fit(TABLE, rf.SoftImpute(), below=0),
        lambda: rf.fit(TABLE, rf.SoftImpute(), device="cuda"),
        lambda: rf.fit(TABLE, rf.SoftImpute(units="shared"), noise=np.arange(1, 16)),
    ],
)
def test_what_it_cannot_honour_is_refused(call):
    with pytest.raises(rf.InputError):
        call()
