from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import mmread
from scipy.sparse import coo_array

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
    assert document.reading.modelled == ["kind", "whole", "^narrow.*$", "flag"]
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
    document = read(path, types=("lead=continuous", "b=ignore"))
    np.testing.assert_array_equal(document.observations.dense()[:, 1], [0.5, nan, nan])
    assert document.limits[1, 1] == 0.1
    with pytest.raises(InputError, match="row 2 of column 'b' holds 'x'"):
        read(path, types=("lead,b=continuous",))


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
        (np.array([[{}]]), "a whole .npy file of numbers"),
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
    with pytest.raises(InputError, match="a whole"):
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
        (f"{BANNER.replace('real', 'pattern')}2 2 2\n1 1\n2 2\n", "zero"),
        (f"{BANNER.replace('real', 'complex')}2 2 1\n1 1 1 1\n", "complex"),
        ("1,2\n3,4\n", "cannot be read"),
    ],
)
def test_bad_matrix_market_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "in.mtx")


def test_damaged_parquet_and_unknown_formats_are_refused(read):
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read("a,b\n1,2\n", "in.parquet")
    with pytest.raises(InputError, match="only text"):
        read(b"", "in.parquet.gz")
    with pytest.raises(InputError, match="not a table"):
        read('[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]', "in.json")


@pytest.mark.parametrize(
    "column",
    [
        pa.DictionaryArray.from_arrays([2, 0, 2], ["low", "mid", "high"], ordered=True),
        pa.array([1, 2, 3], pa.duration("s")),
        pa.array([0, 1, 2], pa.timestamp("ns", "+05:30")),
        pa.array([-700_000, 2_932_896, 0], pa.date32()),
        pa.array([253_402_300_799_000, None, 0], pa.timestamp("ms")),
        pa.array([bytes([at]) * 16 for at in range(3)], pa.uuid()),
        pa.array([2**64 - 1, 2**63, 2**60], pa.uint64()),
        pa.array([Decimal("1.10"), Decimal("2.25"), Decimal(3)], pa.decimal128(9, 2)),
        pa.array([Decimal(1), None, Decimal(3)], pa.decimal256(50, 2)),
        pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        pa.array([1, 2, 3], pa.time32("ms")),
    ],
    ids=lambda column: str(column.type)[:20],
)
def test_parquet_replaces_only_the_filled_columns(read, filled, tmp_path, column):
    table = pa.table({"carried": column, "x": [1.5, None, 2]}, metadata={"origin": "lab"})
    pq.write_table(table, path := tmp_path / "in.parquet", compression="zstd")
    before, after = pq.read_table(path), pq.read_table(out := filled(read(path)))
    assert after.equals(before.set_column(1, "x", pa.array([1.5, 7.5, 2])), check_metadata=True)
    assert pq.read_metadata(out).row_group(0).column(0).compression == "ZSTD"


def test_parquet_integers_keep_their_type_under_whole_fills_and_their_index(read, filled, tmp_path):
    frame = pd.DataFrame({"a": pd.array([1, None, 3], "Int8")}, pd.Index(list("xyz"), name="who"))
    frame.to_parquet(path := tmp_path / "in.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(filled(read(path), value=2)), frame.fillna(2))
    assert pd.read_parquet(filled(read(path))).a.to_dict() == {"x": 1, "y": 7.5, "z": 3}


@pytest.mark.parametrize("name", ["out.mtx", "out.npy"])
@pytest.mark.parametrize(
    ("head", "body", "sign"),
    [
        ("coordinate real symmetric", "3 3 3\n1 1 4\n2 1 2\n3 2 nan\n", 1),
        ("coordinate real skew-symmetric", "3 3 2\n2 1 2\n3 2 nan\n", -1),
        ("array real symmetric", "3 3\n4\n2\nnan\nnan\nnan\nnan\n", 1),
    ],
)
def test_a_symmetric_matrix_stays_so(read, filled, head, body, sign, name):
    document = read(f"%%MatrixMarket matrix {head}\n{body}", "in.mtx")
    path = filled(document, name, value=np.arange(9.0).reshape(3, 3))
    back = np.load(path) if name == "out.npy" else coo_array(mmread(path)).toarray()
    np.testing.assert_array_equal(back, sign * back.T)
    assert back[np.tril_indices(3, -1)].tolist() == [2, 6, 7]


def test_absent_entries_that_are_zero_get_no_lines(read, filled):
    text = f"{BANNER.replace('real', 'pattern')}2 3 2\n1 1\n2 2\n"
    document = read(text, "in.mtx", absent="zero")
    assert document.observations.dense().tolist() == [[1, 0, 0], [0, 1, 0]]
    assert mmread(filled(document)).nnz == 2
    assert read(text, "in.mtx", absent="hole").observations.count == 2
