import numpy as np
import polars as pl
import pytest
from simulated import low_rank
from toys import Offsets, offset_table

import rankfill as rf
from rankfill.factor.ranking import screen_of
from rankfill.results import top

DATA = offset_table((40, 12), observed=0.6)[0]


def by_brute_force(fit, data, rows, count):
    scores = np.where(np.isnan(data), fit.denoised(), -np.inf)
    ranked = ((row, np.argsort(-scores[row], kind="stable")[:count]) for row in rows)
    return [(row, col) for row, cols in ranked for col in cols if np.isnan(data[row, col])]


@pytest.mark.parametrize("rows", [None, [7, 3, 4, 7, 39], []])
@pytest.mark.parametrize("count", [1, 4, 99])
def test_the_best_holes_are_those_of_brute_force(rows, count, monkeypatch):
    monkeypatch.setattr(top, "_BLOCK_CELLS", 50)
    fit = rf.fit(DATA, Offsets())
    best = fit.top(rows, count)
    cells = best["row"].to_numpy(), best["column"].to_numpy()
    expected = by_brute_force(fit, DATA, range(40) if rows is None else rows, count)
    assert list(zip(*cells, strict=True)) == expected
    np.testing.assert_allclose(best["prediction"], fit.predict(*cells))
    np.testing.assert_allclose([best["lower"], best["upper"]], fit.interval(*cells))


def test_labels_and_the_kind_of_frame_follow_the_data():
    rows, cols = np.nonzero(~np.isnan(DATA))
    names = np.array(list("abcdefghijkl"))
    plain = rf.fit(DATA, Offsets()).top(5, 2)
    best = rf.fit(rf.Cells(10 * rows, names[cols], DATA[rows, cols]), Offsets()).top(50, 2)
    assert best[["row", "column"]].to_numpy().tolist() == [
        [50, names[at]] for at in plain["column"]
    ]
    by_polars = rf.fit(pl.from_numpy(DATA, list(names)), Offsets()).top(5, 2)
    assert by_polars["column"].to_list() == best["column"].tolist()


def test_a_point_estimate_has_no_interval():
    assert rf.fit(DATA, rf.SoftImpute()).top(0)["lower"].isna().all()
    with pytest.raises(rf.InputError, match="no row 40"):
        rf.fit(DATA, Offsets()).top(40)


@pytest.mark.filterwarnings("ignore::rankfill.FitWarning")
@pytest.mark.parametrize("levels", [2, 5, None])
def test_the_screen_loses_none_of_the_best(levels, monkeypatch):
    monkeypatch.setattr(top, "SCREENED_CELLS", 0)
    ratings = low_rank(0, (150, 200), rank=2, share=1).values.copy()
    if levels:
        ratings = np.round(ratings + levels / 2).clip(1, levels)
    ratings[np.random.default_rng(0).random(ratings.shape) > np.geomspace(0.6, 0.01, 200)] = np.nan
    fit = rf.fit(ratings, rf.Adaptive(units="shared"), draws=40)
    assert screen_of(fit.inference.estimate) is not None
    best = fit.top(count=5)
    cells = list(zip(best["row"], best["column"], strict=True))
    assert cells == by_brute_force(fit, ratings, range(150), 5)
    np.testing.assert_allclose(
        [best["lower"], best["upper"]], fit.interval(best["row"], best["column"]), atol=1e-4
    )
