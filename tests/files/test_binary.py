import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.io import mmread

from rankfill import InputError

nan = np.nan
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def test_parquet_keeps_its_types_and_its_pandas_index(read, filled, tmp_path):
    frame = pd.DataFrame(
        {
            "when": pd.date_range("2024-01-01", periods=3, tz="UTC"),
            "kind": pd.Categorical(["x", "y", "x"]),
            "whole": [4, 9, 5],
            "^narrow.*$": np.array([0.1, 0.2, nan], np.float32),
            "flag": [True, False, True],
        },
        index=pd.Index([30, 10, 20], name="plot"),
    )
    frame.to_parquet(tmp_path / "in [1].parquet")
    document = read(tmp_path / "in [1].parquet")
    assert document.reading.modelled == ["whole", "^narrow.*$"]
    assert document.layout.rows.labels.tolist() == [30, 10, 20]
    expected = frame.fillna({"^narrow.*$": 7.5})
    pd.testing.assert_frame_equal(pd.read_parquet(filled(document)), expected)


def test_parquet_integers_with_holes_become_floats(read, filled, tmp_path):
    frame = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [4, 9, 5]})
    frame.to_parquet(tmp_path / "in.parquet")
    back = pd.read_parquet(filled(read(tmp_path / "in.parquet")))
    pd.testing.assert_frame_equal(back, frame.assign(a=[1, 7.5, 3]))


def test_parquet_text_is_modelled_when_asked(read, tmp_path):
    frame = pl.DataFrame({"a": [1.0, 2, 4], "lead": ["0.5", "<0.1", "n/a"], "b": ["1", "x", "2"]})
    frame.write_parquet(path := tmp_path / "in.parquet")
    document = read(path, include=("lead",))
    np.testing.assert_array_equal(document.observations.dense()[:, 1], [0.5, nan, nan])
    assert document.limits[1, 1] == 0.1
    with pytest.raises(InputError, match="row 2 of column 'b' holds 'x'"):
        read(path, include=("b",))


def test_a_column_of_lists_is_carried_only_to_parquet(read, filled, tmp_path):
    frame = pl.DataFrame({"tags": [["a"], []], "x": [1.5, None], "y": [2.0, 3]})
    frame.write_parquet(tmp_path / "in.parquet")
    document = read(tmp_path / "in.parquet")
    assert pl.read_parquet(filled(document)).equals(frame.with_columns(x=pl.Series([1.5, 7.5])))
    with pytest.raises(InputError, match="cannot hold column 'tags'"):
        filled(document, "out.csv")


def test_text_becomes_parquet_and_back(read, filled):
    parquet = filled(read("n;id;a;a\n=x(1);007;1,5;\ny;008;2;3\n"), "out.parquet")
    assert pl.read_parquet(parquet).rows() == [("=x(1)", "007", 1.5, 7.5), ("y", "008", 2, 3)]
    assert filled(read(parquet), "back.csv").read_text().splitlines()[1] == "'=x(1),007,1.5,7.5"


def test_numpy_keeps_its_float_type_and_takes_markers(read, filled, tmp_path):
    np.save(path := tmp_path / "in.npy", np.array([[1, nan], [-99.9, 4]], np.float32))
    back = np.load(filled(read(path, missing=("-99.9",))))
    assert (back.dtype, back.tolist()) == (np.float32, [[1, 7.5], [7.5, 4]])
    assert filled(read(path), "out.csv").read_text() == "1.0,7.5\n-99.9,4.0\n"


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[{}]]), "not a whole .npy file of numbers"),
        (np.ones((2, 2, 2)), "2 dimensions"),
        (np.ones((2, 2), complex), "real numbers"),
        (np.array([[1, np.inf]]), "row 0, column 1 is infinite"),
    ],
)
def test_other_arrays_are_refused(read, tmp_path, array, message):
    np.save(tmp_path / "in.npy", array)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "in.npy")


def test_a_numpy_file_that_declares_more_than_it_holds_is_refused(read, tmp_path):
    with (tmp_path / "in.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="not a whole"):
        read(tmp_path / "in.npy")


def test_matrix_market_gains_its_absent_entries(read, filled):
    document = read(f"{BANNER}% from the lab\n2 3 3\n1 1 0\n2 3 2.5\n1 2 nan\n", "in.mtx")
    assert document.observations.count == 2
    assert document.layout.rows.labels.tolist() == [1, 2]
    path = filled(document)
    assert mmread(path).toarray().tolist() == [[0, 7.5, 7.5], [7.5, 7.5, 2.5]]
    assert "% from the lab" in path.read_text()
    assert mmread(filled(document, pairs="listed")).nnz == 3


def test_matrix_market_in_array_form(read, filled):
    document = read("%%MatrixMarket matrix array real general\n2 2\n1\nnan\n3\n4\n", "in.mtx")
    assert mmread(filled(document)).tolist() == [[1, 3], [7.5, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{BANNER}2000000000 2000000000 1\n1 1 1\n", "the limit is 50,000,000"),
        (f"{BANNER}5 5 900000000\n1 1 1\n", "too short"),
        ("%%MatrixMarket matrix array real general\n90000 90000\n1\n", "too short"),
        (f"{BANNER}2 2 2\n2 1 1\n2 1 3\n", "row 2, column 1 is given more than once"),
        (f"{BANNER}2 2 2\n1 1 1\n3 1 3\n", "cannot be read"),
        (f"{BANNER}2 2 2\n1 1 1,5\n2 1 3\n", "1,5"),
        (f"{BANNER.replace('real', 'pattern')}2 2 1\n1 1\n", "pattern"),
        ("1,2\n3,4\n", "cannot be read"),
    ],
)
def test_bad_matrix_market_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "in.mtx")


def test_damaged_parquet_and_unknown_formats_are_refused(read):
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read("a,b\n1,2\n", "in.parquet")
    with pytest.raises(InputError, match=r"\.gz files are not supported"):
        read(b"", "in.csv.gz")
