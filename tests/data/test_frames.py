import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rankfill as rf
from rankfill.data.intake import take_in

BIG = 2**60 + 1


def refilled(data, completed=True):
    cells, layout = take_in(data)
    return layout.container.wrap(np.nan_to_num(cells.dense(), nan=0.5), completed=completed)


def test_a_pandas_frame_keeps_its_labels_order_and_types():
    frame = pd.DataFrame(
        {
            "name": ["a", None, "c"],
            "single": np.array([1, np.nan, 3], np.float32),
            "whole": [1, 2, BIG],
            "count": pd.array([1, None, 3], "Int64"),
            "when": pd.date_range("2020", periods=3, tz="Europe/Paris"),
            "flag": [True, False, True],
            "answer": pd.array([True, None, False], "boolean"),
            "nullable": pd.array([None, 2, 3], "Float64"),
            "arrow": pd.array([None, 2, 3], "float64[pyarrow]"),
            "boxed": [Decimal("1.5"), None, 2],
            "group": pd.Categorical([1, 2, 1]),
            "mixed": np.array(["a", (1, 2), None], object),
        }
    ).set_axis(pd.Index(["r", "r", "s"], name="key"))
    original = frame.copy()
    expected = frame.astype({"count": float, "answer": float, "boxed": float})
    for name in ("single", "count", "answer", "nullable", "arrow", "boxed"):
        expected[name] = expected[name].fillna(0.5)
    pd.testing.assert_frame_equal(refilled(frame), expected, check_exact=True)
    as_signal = expected.astype({"whole": float, "flag": float})
    pd.testing.assert_frame_equal(refilled(frame, completed=False), as_signal)
    pd.testing.assert_frame_equal(frame, original)
    assert take_in(frame)[1].carried == ("name", "when", "group", "mixed")


def test_a_polars_frame_keeps_its_order_and_types():
    frame = pl.DataFrame(
        {
            "name": ["a", None, "c"],
            "single": pl.Series([1, np.nan, None], dtype=pl.Float32),
            "whole": [1, 2, BIG],
            "count": [1, None, 3],
            "when": [datetime.date(2020, 1, 1)] * 3,
            "answer": [True, None, False],
            "price": [Decimal("1.5")] * 3,
        }
    )
    expected = frame.with_columns(
        pl.col("single").fill_nan(None).fill_null(0.5),
        pl.col("count", "answer").cast(pl.Float64).fill_null(0.5),
    )
    assert_frame_equal(refilled(frame), expected, check_exact=True)
    assert refilled(frame, completed=False)["whole"].dtype == pl.Float64


@pytest.mark.parametrize(
    "columns",
    [["a", "a", "b"], pd.MultiIndex.from_tuples([("x", 1), ("x", 2), ("y", 1)]), [2, 0, 1]],
)
def test_any_column_labels_come_back(columns):
    frame = pd.DataFrame([[1.0, "t", 2], [np.nan, "u", 3]], columns=columns)
    pd.testing.assert_frame_equal(refilled(frame), frame.fillna(0.5))


def test_later_changes_to_the_data_or_a_result_do_not_reach_the_layout():
    frame = pd.DataFrame({"x": [1.0, np.nan], "n": [1, 2], "t": ["a", "b"]})
    cells, layout = take_in(frame)
    for changed in (frame, layout.container.wrap(cells.dense(), completed=True)):
        changed.loc[0] = [9.0, 9, "z"]
        changed.index.name = "changed"
    again = layout.container.wrap(cells.dense(), completed=True)
    assert again.loc[0].tolist() == [1.0, 1, "a"]
    assert again.index.name is None


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_stray_word_among_numbers_is_refused_and_real_text_passes(make):
    with pytest.raises(rf.InputError, match=r"row 2, column 'dose' holds the text 'n\.d\.'"):
        take_in(make({"x": [1.0] * 4, "dose": ["1.5", "2", "n.d.", None]}))
    text = {
        "zip": ["01234", "99501"] * 5,
        "ticket": ["113803", "373450", "330877", "17463", "1", "2", "A/5", "PC 1", "PP 9", "C.A."],
        "word": ["nan", "inf", "x", "y", "7"] * 2,
    }
    assert take_in(make({"x": [1.0] * 10} | text))[1].carried == tuple(text)
    with pytest.raises(rf.InputError, match="no number column"):
        take_in(make(text))


def test_an_empty_column_is_a_number_column_unless_its_type_is_text():
    by_pandas = pd.DataFrame({"x": [1.0], "untyped": [None], "text": pd.array([None], "string")})
    by_polars = pl.DataFrame({"x": [1.0], "untyped": [None], "text": pl.Series([None], dtype=str)})
    assert take_in(by_pandas)[1].carried == take_in(by_polars)[1].carried == ("text",)


def test_text_among_python_numbers_is_refused_even_if_it_reads_as_one():
    with pytest.raises(rf.InputError, match="row 1, column 'x' holds the text '2'"):
        take_in(pd.DataFrame({"x": [1.0, "2", 3.0]}))


def test_arrays_keep_their_kind():
    assert refilled(np.array([[1, np.nan]], np.float32)).dtype == np.float32
    assert refilled(np.array([[1, BIG]])).tolist() == [[1, BIG]]
    assert refilled(np.array([[1, 2]]), completed=False).dtype == np.float64
    masked = refilled(np.ma.array([[1, 2]], mask=[[0, 1]]))
    assert isinstance(masked, np.ma.MaskedArray)
    assert masked.tolist() == [[1, 0.5]]
