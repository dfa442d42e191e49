import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from toys import Marginals, Offsets, offset_table

import rankfill as rf

DATA = offset_table((60, 10))[0]
MASK = np.random.default_rng(1).random(DATA.shape) < 0.2
HIDDEN = MASK & ~np.isnan(DATA)


@pytest.mark.parametrize("units", ["shared", "columns"])
def test_scores_equal_those_of_a_fit_that_never_saw_the_cells(units):
    shown = np.where(MASK, np.nan, DATA)
    fit = rf.fit(shown, Offsets(units))
    scale = np.nanstd(shown, axis=0) if units == "columns" else 1
    lower, upper = fit.interval(level=0.8)
    score = upper - lower + 10 * ((lower - DATA) * (lower > DATA) + (DATA - upper) * (upper < DATA))

    def rmse(fill):
        return np.sqrt(np.mean(((fill - DATA) / scale)[HIDDEN] ** 2))

    result = rf.evaluate(DATA, MASK, model=Offsets(units), level=0.8)
    assert result.count == HIDDEN.sum()
    assert result.rmse == pytest.approx(rmse(fit.completed()))
    assert result.baseline_rmse == pytest.approx(rmse(np.nanmean(shown, axis=0)))
    assert result.coverage == np.mean(((lower <= DATA) & (upper >= DATA))[HIDDEN])
    assert result.interval_score == pytest.approx(np.mean((score / scale)[HIDDEN]))
    assert ("standard deviations" in str(result)) == (units == "columns")


def test_every_form_of_a_mask_hides_the_same_cells():
    rows, cols = (index[::-1] for index in np.nonzero(~np.isnan(DATA)))
    frame = pd.DataFrame(DATA).assign(text="t")
    for data, mask in [
        (DATA, sparse.csr_array(MASK)),
        (frame, MASK),
        (frame, pd.DataFrame(MASK).assign(text=True)),
        (rf.Cells(rows + 100, cols, DATA[rows, cols]), MASK[rows, cols]),
    ]:
        assert rf.evaluate(data, mask, model=Offsets()).actual.tolist() == DATA[HIDDEN].tolist()


def test_a_right_model_is_calibrated_at_every_level():
    result = rf.evaluate(offset_table((200, 25))[0], model=Offsets(), fraction=0.25, draws=400)
    levels, coverages = result.calibration()
    assert result.count == pytest.approx(0.25 * 0.8 * 5000, rel=0.05)
    assert result.rmse < 0.85 * result.baseline_rmse
    assert (np.abs(coverages - levels) < 4 * np.sqrt(levels * (1 - levels) / result.count)).all()


@pytest.mark.parametrize("time_axis", [0, 1])
def test_runs_lie_along_the_smooth_axis(time_axis):
    series = np.random.default_rng(0).normal(size=(120, 12)).cumsum(axis=0)
    result = rf.evaluate(np.moveaxis(series, 0, time_axis), "runs", model=Offsets(), run_length=10)
    hidden = np.zeros(series.shape, bool)
    hidden[(result.cols, result.rows) if time_axis else (result.rows, result.cols)] = True
    assert 0.05 < hidden.mean() < 0.15
    assert (hidden[1:] & hidden[:-1]).sum() > 0.8 * hidden.sum()


def test_random_cells_leave_every_line_a_cell():
    shown = rf.evaluate(DATA, model=Offsets(), fraction=0.8, draws=600).fit.observations
    assert shown.row_counts.all()
    assert shown.column_counts.all()


def test_hidden_cells_are_not_taken_for_censored_ones():
    censored = rf.evaluate(DATA, model=Offsets(), below=-20).fit.task.censored
    assert len(censored.rows) == np.isnan(DATA).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": "rows"}, "holdout must be"),
        ({"holdout": 0.2}, "holdout must be"),
        ({"holdout": MASK[:5]}, "shape"),
        ({"holdout": np.isnan(DATA)}, "hides 0 of"),
        ({"holdout": np.ones_like(MASK)}, "some to fit"),
        ({"fraction": 1}, "fraction must"),
        ({"run_length": 0}, "run_length must"),
    ],
)
def test_bad_holdouts_are_refused(options, message):
    with pytest.raises(rf.InputError, match=message):
        rf.evaluate(DATA, model=Offsets(), **options)


def test_columns_count_by_their_real_holes():
    rng = np.random.default_rng(0)
    table = 3 * rng.normal(size=(400, 1)) + 0.3 * rng.normal(size=(400, 8))
    table[:, :2] = rng.normal(size=(400, 2))
    table[:100, 0] = table[100:150, 1] = np.nan
    result = rf.evaluate(table, model=Offsets())
    misses = (result.predicted - result.actual) ** 2
    weights = np.array([100 / 300, 50 / 350, *[0] * 6])[result.cols]
    assert result.rmse == pytest.approx(np.sqrt(np.average(misses, weights=weights)))
    assert result.relative_error > 1
    assert result.coverage < 0.7
    assert (result.table["relative_error"] > 1).tolist() == [True] * 2 + [False] * 6


def test_labels_are_scored_by_the_share_wrong_and_by_their_probabilities():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"c": rng.choice(list("abc"), 4000, p=[0.2, 0.7, 0.1]), "x": rng.normal(size=4000)}
    )
    result = rf.evaluate(frame, fraction=0.4, model=Marginals())
    wrong = np.mean(frame["c"][result.rows[result.cols == 0]] != "b")
    assert (result.error_rate, result.baseline_error_rate) == pytest.approx((wrong, wrong))
    assert result.table.loc[0, ["column", "type", "error"]].tolist() == [
        "c",
        "nominal",
        pytest.approx(wrong),
    ]
    assert result.rmse == pytest.approx(1, abs=4 / np.sqrt(2 * 1600))
    assert result.relative_error == pytest.approx(1)
    levels, coverages = rf.evaluate(frame["c"], fraction=0.4, model=Marginals()).calibration()
    assert (np.abs(coverages - levels) < 4 * np.sqrt(levels * (1 - levels) / 960)).all()
