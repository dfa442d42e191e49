"""Columns of labels: what is a hole in them, and that labels go back as they were spelled."""

import io

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from rankfill import InputError
from rankfill.data.intake import take_in


def table(labels, name="kind"):
    return f"x,{name}\n" + "".join(f"{at / 8 + 0.1},{label}\n" for at, label in enumerate(labels))


def second_column(path):
    return [line.partition(",")[2] for line in path.read_text().splitlines()[1:]]


def test_a_file_and_its_frame_are_taken_alike(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "visit_date": pd.date_range("2024-01-01", periods=90).astype(str),
            "employee_number": rng.permutation(9000)[:90] + 1000,
            "school": np.repeat([f"s{at}" for at in range(30)], 3),
            "paid_to_date": rng.gamma(2, 100, 90).round(2),
            "ZIP5": rng.integers(10_000, 99_999, 90),
            "arm": rng.choice(["drug", "placebo", "none"], 90),
            "email": np.nan,
            "ticket": [f"A/{at}" if at % 3 == 0 else str(113_803 + 7 * at) for at in range(90)],
            "visits": rng.poisson(3, 90),
        }
    )
    frame.loc[::9, ["employee_number", "paid_to_date", "ZIP5", "arm", "visits"]] = np.nan
    document = read(text := frame.to_csv(index=False))
    cells, layout = take_in(pd.read_csv(io.StringIO(text)), {})
    assert document.reading.modelled == ["paid_to_date", "arm", "visits"]
    assert {r.label: r.kind for r in document.layout.roles.values()} == {
        r.label: r.kind for r in layout.roles.values()
    }
    np.testing.assert_array_equal(document.observations.dense(), cells.dense())
    np.testing.assert_array_equal(document.observations.times[0], cells.times[0])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["DE", "NA", "ZA", ""], ["DE", "NA", "ZA", "ZA"]),
        (["+", "-", "++", ""], ["+", "-", "++", "-"]),
        (['"f"', "NA", '"m"'], ['"f"', '"m"', '"m"']),
        (['"DE"', '"NA"', "NA"], ['"DE"', '"NA"', '"NA"']),
        (["f", "#N/A", "m", "NaN"], ["f", "m", "m", "m"]),
        (['"a, b"', '"c ""d"""', ""], ['"a, b"', '"c ""d"""', '"c ""d"""']),
        (["=a()", "=b()", ""], ["'=a()", "'=b()", "'=b()"]),
        (["007", "012", ""], ["007", "012", "012"]),
    ],
)
def test_holes_get_a_label_as_typed_and_no_label_is_overwritten(read, filled, labels, expected):
    """The fill, 7.5, is nearest to the last label."""
    assert second_column(filled(read(table(labels * 3)))) == expected * 3


@pytest.mark.parametrize("marker", ["NA", "-", "?", "null"])
def test_a_marker_that_could_be_a_label_is_asked_about(read, filled, marker):
    text = table(["gravel", marker, "paved", ""] * 3)
    with pytest.raises(InputError, match=r"line 3.*--missing.*--no-markers"):
        read(text)
    for missing in (marker, f"kind={marker}"):
        assert second_column(filled(read(text, missing=(missing,))))[1] == "paved"
    assert second_column(filled(read(text, no_markers=True)))[1] == marker
    assert second_column(filled(read(text, exclude=("kind",))))[1::2] == [marker, ""] * 3
    assert read(text, numbers_only=True).reading.modelled == ["x"]


def test_a_table_of_labels_alone_has_its_header_found(read, filled):
    body = "red,big,\nblue,,sweet\n,small,sour\n" * 3 + "red,big,sweet\nblue,small,sour\n"
    assert read(f"Fruit\n\ncolour,size,taste\n{body}").reading.modelled == [
        "colour",
        "size",
        "taste",
    ]
    assert read(body).shape == (11, 3)


def test_types_are_given_by_pattern_and_labels_get_an_order(read):
    text = table(["low", "high", "mid", ""] * 3, "q1")
    document = read(text, types=("q*=ordinal:low,mid,high",))
    np.testing.assert_array_equal(document.observations.dense()[:3, 1], [0, 2, 1])
    assert document.observations.declared[1].kind == "ordinal"
    with pytest.raises(InputError, match="lacks mid"):
        read(text, types=("q1=ordinal:low,high",))
    doors = table(["2", "3", "4", "5more", ""] * 3, "doors")
    with pytest.raises(InputError, match="--type"):
        read(doors)
    assert read(doors, types=("doors=nominal",)).observations.declared[1].labels == 4


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx", "out.parquet"])
@pytest.mark.parametrize("source", ["in.csv", "in.xlsx", "in.parquet"])
def test_labels_go_from_any_format_to_any(read, filled, tmp_path, source, name):
    frame = pd.DataFrame({"x": np.arange(9) / 8, "arm": ["a, b", "z", None] * 3})
    frame["ok"] = pd.array([None, False, True] * 3, "boolean")
    save = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
    save[source[3:]](tmp_path / source, index=False)
    path = filled(read(tmp_path / source), name)
    load = {
        "csv": pd.read_csv,
        "tsv": pd.read_table,
        "xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    }
    back = load.get(name[4:], pd.read_parquet)(path)
    assert back.arm.tolist() == ["a, b", "z", "z"] * 3
    assert [str(flag).lower() for flag in back.ok] == ["true", "false", "true"] * 3


def test_a_merged_label_is_no_hole(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["site", "x"], ["a", 1.5], [None, 2], ["b", 3], [None, 4], [None, 5]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("A4:A5")
    book.save(tmp_path / "in.xlsx")
    sites = read(tmp_path / "in.xlsx").observations.dense()[:, 0]
    np.testing.assert_array_equal(sites, [0, 0, 1, 1, np.nan])


def test_denoising_and_bare_matrices_leave_labels_out(read, filled):
    document = read(table(["a", "b", ""] * 3))
    assert second_column(filled(document, everywhere=True)) == ["a", "b", ""] * 3
    assert np.load(filled(document, "out.npy")).shape == (9, 1)


def test_an_ordered_parquet_column_is_ordinal_and_keeps_its_levels(read, filled, tmp_path):
    sizes = pd.Categorical(["mid", "high", "low", None] * 3, ["low", "unused", "mid", "high"], True)
    frame = pd.DataFrame({"size": sizes, "x": np.arange(12) / 8})
    frame.to_parquet(tmp_path / "in.parquet")
    document = read(tmp_path / "in.parquet")
    assert document.observations.declared[0].kind == "ordinal"
    pd.testing.assert_frame_equal(pd.read_parquet(filled(document)), frame.fillna({"size": "high"}))


def test_labels_that_differ_in_a_space_are_one_and_in_case_are_warned_of(read, filled):
    labels = ["New\xa0York", "New York ", "Oslo", "oslo"] * 3
    document = read(table(labels))
    assert document.layout.role(1).labels.tolist() == ["New York", "Oslo", "oslo"]
    assert "'Oslo' and 'oslo'" in document.reading.warnings[0]
    assert pl.read_parquet(filled(document, "out.parquet"))["kind"].to_list() == labels
