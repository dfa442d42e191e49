import numpy as np
import polars as pl
import pytest

from rankfill import InputError
from rankfill.files import limits

nan = np.nan
TRIPLETS = [(196, 242, 3), (22, 1051, 1), (196, 1051, 4), (7, 242, 5)]
DENSE = [[5, nan], [nan, 1], [3, 4]]


def lines(separator):
    return "".join(separator.join(map(str, (*cell, 881250949))) + "\n" for cell in TRIPLETS)


MOVIELENS = {
    "u.data": (lines("\t"), "7\t1051\t7.5\t\n22\t242\t7.5\t\n"),
    "ratings.dat": (lines("::"), "7::1051::7.5::\n22::242::7.5::\n"),
    "ratings.csv": (f"userId,movieId,rating,timestamp\n{lines(',')}", "7,1051,7.5,\n22,242,7.5,\n"),
}


@pytest.mark.parametrize("name", MOVIELENS)
def test_movielens_files_as_they_come(read, filled, name):
    text, added = MOVIELENS[name]
    document = read(text, name, long=True)
    np.testing.assert_array_equal(document.observations.dense(), DENSE)
    assert document.layout.rows.labels.tolist() == [7, 22, 196]
    assert filled(document).read_text() == text + added
    assert np.load(filled(document, "out.npy")).tolist() == [[5, 7.5], [7.5, 1], [3, 4]]


def test_columns_are_found_by_name_or_named(read):
    body = "".join(f"0,{value},{item},{user}\n" for user, item, value in TRIPLETS)
    by_name = read(f"timestamp,rating,movieId,userId\n{body}", long=True)
    named = read(f"t,stars,film,who\n{body}", long=True, columns=("who,film,stars",))
    for document in (by_name, named):
        np.testing.assert_array_equal(document.observations.dense(), DENSE)


def test_listed_holes_are_filled_in_place_and_pairs_go_above_a_footer(read, filled):
    text = "city;day;t\nNA;2024-01-10;1,5\nNA;2024-01-02;\nOslo;2024-01-02;2\nSource: us\n"
    document = read(text, long=True)
    assert document.observations.unordered == (True, False)
    assert filled(document, pairs="listed").read_text() == text.replace(";\n", ";7,5\n")
    assert filled(document).read_text().endswith("Oslo;2024-01-10;7,5\nSource: us\n")
    assert filled(document, everywhere=True).read_text().count("7,5") == 3


def test_too_many_pairs_are_not_listed(read, filled, monkeypatch):
    monkeypatch.setattr(limits, "PAIRS", 5)
    document = read(lines(","), long=True)
    with pytest.raises(InputError, match=r"6 lines .*--save"):
        filled(document)
    assert len(filled(document, pairs="all").read_text().splitlines()) == 6
    with_hole = read(f"{lines(',')}7,1051,,0\n", long=True)
    assert filled(with_hole).read_text() == f"{lines(',')}7,1051,7.5,0\n"


@pytest.mark.parametrize("dtype", [pl.Int32, pl.String, pl.Categorical])
def test_long_parquet(read, filled, tmp_path, dtype):
    frame = pl.DataFrame(TRIPLETS, {"u": pl.Int32, "i": pl.Int64, "r": pl.Float32}, orient="row")
    frame = frame.with_columns(pl.col("u").cast(pl.String).cast(dtype))
    frame.write_parquet(tmp_path / "in.parquet")
    document = read(tmp_path / "in.parquet", long=True)
    np.testing.assert_array_equal(document.observations.dense(), DENSE)
    back = pl.read_parquet(filled(document))
    assert back.schema == frame.schema
    assert back[:4].equals(frame)
    assert back["r"][4:].to_list() == [7.5, 7.5]


def test_censored_cells_in_a_long_file(read):
    document = read("s,m,v\na,x,<0.1\na,y,2\nb,x,0.4\n", long=True)
    np.testing.assert_array_equal(document.limits, [[0.1, nan], [nan, nan]])


def test_labels_that_differ_only_in_case_are_warned_of(read):
    assert "'Oslo' and 'oslo'" in read("c,d,v\nOslo,1,2\noslo,2,3\n", long=True).reading.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u,i,r\na,9,1\nb,9,2\na,9,3\n", "row 'a', column 9 is given more than once"),
        ("u,i,r\na,9,1\n,8,2\nb,7,3\n", r"line 3, field 1 \('u'\) has no label"),
        ("u,r\n1,2\n3,4\n", "row, column, value"),
    ],
)
def test_bad_long_files_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, long=True)


@pytest.mark.parametrize("header", ["level_0,level_1,0\n", "who,what,2024\n", ""])
def test_a_number_may_name_the_values(read, header):
    document = read(f"{header}ann,x,0\nann,y,2\nbob,x,3\n", long=True)
    np.testing.assert_array_equal(document.observations.dense(), [[0, 2], [3, np.nan]])


def test_labels_are_alike_whatever_their_padding_and_differ_as_typed(read):
    document = read("u,i,r\nZo\u00eb,1.1,1\n Zoe\u0308 ,1.10,2\nann,1.1,3\n", long=True)
    assert document.layout.rows.labels.tolist() == ["Zo\u00eb", "ann"]
    assert sorted(document.layout.columns.labels) == ["1.1", "1.10"]
