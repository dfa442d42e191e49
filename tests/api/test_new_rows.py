"""New rows are matched to a fit's columns, labels and markers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from toys import Marginals, Offsets

import rankfill as rf

FRAME = pd.DataFrame(
    {
        "x": [1.0, 2, 6, -999] * 10,
        "job": pd.Categorical(["a", "b", "b", "c"] * 10),
        "subject": np.repeat([f"s{at}" for at in range(10)], 4),
        "y": [0.5, 1.5, 2.5, 3.5] * 10,
    }
)


@pytest.fixture(scope="module")
def fit():
    return rf.fit(FRAME, Marginals(), missing=-999)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_columns_labels_and_markers_mean_what_they_did(fit, make):
    new = make({"subject": ["s3", "new", None], "job": ["c", "unseen", None], "x": [-999, 4, None]})
    rows = fit.with_rows(new)
    assert rows.observations.groups[0].codes.tolist() == [3, -1, -1]
    assert rows.observations.values.tolist() == [2, 4]
    filled = rows.completed()
    assert type(filled) is make
    assert list(filled.columns) == list(FRAME)
    assert [list(filled[name]) for name in ("x", "job", "y")] == [
        [3, 4, 3],
        ["c", "unseen", "b"],
        [2] * 3,
    ]


def test_categories_gain_the_labels_that_they_lack(fit):
    new = pd.DataFrame({"job": pd.Categorical(["c", None])})
    assert fit.with_rows(new).completed()["job"].tolist() == ["c", "b"]
    new = pl.DataFrame({"job": ["c", None]}, {"job": pl.Enum(["c"])})
    assert fit.with_rows(new).completed()["job"].to_list() == ["c", "b"]


def test_one_row_may_be_a_mapping_or_a_series(fit):
    assert fit.with_rows({"x": 9}).completed().loc[0, ["x", "job"]].tolist() == [9, "b"]
    assert fit.with_rows(FRAME.loc[7]).completed().loc[7].tolist() == [3, "c", "s1", 3.5]
    assert fit.with_rows({}).predict(0, "y") == 2


def test_sparse_rows_take_the_fits_columns():
    fit = rf.fit(rf.Cells([1, 1, 2, 2, 2], list("abacb"), [1, 2, 3, 9, 5.0]), Marginals())
    for new in (rf.Cells(["n"], ["b"], [7]), sparse.csr_array([[0, 7, 0]]), [np.nan, 7, np.nan]):
        assert fit.with_rows(new).completed().tolist() == [[2, 7, 9]]
    assert fit.with_rows(rf.Cells(["n"], ["b"], [7])).top("n")["column"].tolist() == ["c", "a"]
    with pytest.raises(rf.InputError, match="no column 'z'"):
        fit.with_rows(rf.Cells(["n"], ["z"], [7]))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (pd.DataFrame({"z": [1]}), "no column 'z'"),
        (pd.DataFrame({"x": ["tall"]}), "row 0, column 'x' holds the text 'tall'"),
        (np.ones((2, 3)), "have 3 columns, and the fitted data had 4"),
        (sparse.csr_array(np.ones((1, 4))), "as a frame"),
        (3, "must be a matrix"),
    ],
)
def test_rows_that_do_not_match_are_refused(fit, new, message):
    with pytest.raises(rf.InputError, match=message):
        fit.with_rows(new)


def test_a_model_without_a_law_for_rows_says_so():
    with pytest.raises(rf.InputError, match="no law for new rows"):
        rf.fit(FRAME[["y", "x"]], Offsets(), missing=-999).with_rows(FRAME[["y", "x"]])
