import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rankfill import InputError
from rankfill.files import delimited, grid
from rankfill.files.delimited import Delimited
from rankfill.files.options import ReadOptions, find_columns

nan = np.nan
CLEAN = """\
name,height,income,change
Zoë,1.72,41250,0.25
"Smith, J",,38000.5,-0.5
NA,1.65,1234567,
Åsa,1.81,,0.75
"""
VALUES = [[1.72, 41250, 0.25], [nan, 38000.5, -0.5], [1.65, 1234567, nan], [1.81, nan, 0.75]]
GERMAN = """\
name;height;income;change
Zoë;1,72;41.250;0,25
Smith, J;;38.000,5;-0,5
NA;1,65;1.234.567;
Åsa;1,81;;0,75
"""
HEADER, BODY = CLEAN.split("\n", 1)
with_files = settings(suppress_health_check=list(HealthCheck))


def matrix(document):
    return document.observations.dense()


VARIANTS = {
    "clean": CLEAN,
    "german": GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": f"Pay, by person\n\n{CLEAN}",
    "padded title": f"Pay,,,\n,,,\n{CLEAN}",
    "export details": f"# Exported: today\nRows,4\n{CLEAN}",
    "separator line": f"sep=;\n{GERMAN}",
    "group names": f"who,what,,\n{CLEAN}",
    "units": f"{HEADER}\n,m,€,%\n{BODY}",
    "blank rows": CLEAN.replace("\nNA", "\n\n,,,\n  \nNA") + ",,,\n\n",
    "totals": f"{CLEAN}Total,5.18,1313817.5,0.5\n",
    "unlabelled totals": f"{CLEAN},5.18,1313817.5,0.5\n",
    "notes": f"{CLEAN}Source: payroll,,,\n\nProvisional,,,\n",
    "thousands": CLEAN.replace("41250", '"41,250"').replace("1234567", '"1,234,567"'),
    "spaces": CLEAN.replace(",", ", ").replace(",  J", ", J"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "minus sign": CLEAN.replace("-0.5", "−0.5"),
    "quoted": CLEAN.replace("1.72", '"1.72"').replace("Zoë", '"Zoë"'),
    "R's row names": GERMAN.replace(";", "\t").removeprefix("name\t"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_numbers(read, name):
    document = read(VARIANTS[name])
    np.testing.assert_array_equal(matrix(document), VALUES)
    assert document.layout.rows.labels.tolist() == ["Zoë", "Smith, J", "NA", "Åsa"]
    assert document.layout.columns.labels.tolist() == ["height", "income", "change"]


@pytest.mark.parametrize("name", VARIANTS)
def test_only_the_holes_change(read, filled, name):
    document = read(VARIANTS[name])
    encoding = document.dialect.encoding
    before, after = (
        path.read_bytes().decode(encoding) for path in (document.path, filled(document))
    )
    fill = "7,5" if "1,72" in before else "7.5"
    assert after.count(fill) - before.count(fill) == 3
    assert after.replace(fill, "").replace(" ", "") == before.replace(fill, "").replace(" ", "")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("Größe", "Température °C", "Niño", "Füße", "ação", "m²")),
        *((name, "utf-8") for name in ("Größe", "µ", "身高")),
    ],
)
def test_one_accented_name_among_many_digits_tells_the_encoding(read, name, encoding):
    text = f"{name};b\r\n" + "".join(f"{at},76;56,98\r\n" for at in range(60))
    assert read(text.encode(encoding)).reading.modelled == [name, "b"]


@pytest.mark.parametrize("marker", ["NA", "n/a", "NaN", "null", "-", "?", ".", "#N/A", " na "])
def test_markers_are_holes_and_are_replaced(read, filled, marker):
    document = read(f"a,b\n1.5,2\n3,{marker}\n{marker},6\n")
    assert filled(document).read_text() == "a,b\n1.5,2\n3,7.5\n7.5,6\n"


def test_further_markers_match_by_value_and_by_text(read):
    document = read("a,b\n1,-999.0\n-999,4\nabsent,5\n2,6\n", missing=("-999", "Absent"))
    np.testing.assert_array_equal(matrix(document), [[1, nan], [nan, 4], [nan, 5], [2, 6]])


@pytest.mark.parametrize("encoding", ["cp932", "gb18030", "cp1251"])
def test_another_code_page_comes_back_byte_for_byte_or_is_asked_for(read, filled, encoding):
    raw = "имя;вес;рост\nИван;2;\nПётр;3;1,5\n".encode(encoding)
    assert read(raw, encoding=encoding).reading.modelled == ["вес", "рост"]
    try:
        assert filled(read(raw)).read_bytes() == raw.replace(b";\n", b";7,5\n")
    except InputError as error:
        assert "--encoding" in str(error)


def test_a_likely_marker_stops_the_reading_until_it_is_settled(read):
    text = "a,b\n" + "".join(f"{at / 7},{-999 if at % 5 == 0 else at / 9}\n" for at in range(40))
    with pytest.raises(InputError, match="-999 in column 'b'"):
        read(text)
    assert read(text, missing=("b=-999",)).observations.count == 72
    assert read(text, missing=("a=-999",), no_markers=True).observations.count == 80


def test_a_cell_under_a_limit_is_censored(read):
    document = read("lead;zinc\n<0,05;2\n0,3;\n0,4;<1\n")
    np.testing.assert_array_equal(matrix(document), [[nan, 2], [0.3, nan], [0.4, nan]])
    np.testing.assert_array_equal(document.limits, [[0.05, nan], [nan, nan], [nan, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,four\n5,6\n", r"line 3, field 2 \('b'\) holds 'four'"),
        ('n,a\n"x\ny",1\nz,2\nw,oops\n', "line 5, field 2"),
        ("a,b\n1,ND\n2,ND\n3,ND\n4,0.2\n5,0.4\n", "holds 'ND'.*--missing"),
        ("a,b\n1,2\n3,inf\n5,6\n", "holds 'inf'"),
        ("a,b\n1,2\n3,>100\n5,6\n", "Only values below a limit"),
        ("1,two,3\n4,5,6\n7,8,9\n", "holds 'two'.*--header 1"),
        ("a;b\n1.234;5\n2.500;7\n", "holds '1.234'.*--decimal"),
        ("a\tb\n1,234\t5\n987\t7\n", "holds '1,234'.*--decimal"),
        ("a;b\n1,5;5\n2.5;7\n3,5;1\n", "line 3.*other decimal mark"),
        ("a,b\n12%,1\n0.5,2\n", "holds '0.5'.*one unit"),
        ("a,b\n1,2\n1,234,5\n3,4\n", "Line 3 .* 3 fields"),
        ("1,2,3\n4,5\n7,8,9\n", "Line 2 .* 2 fields"),
        ("1,2,3,4\n5,1,4,2\n3,3,1,\n4,2,2,5\n", "--header 1 .* --header 0"),
        ("1,5\n2,75\n3,1\n", "one column or two.*--decimal , .*--separator ,"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        ("id,date\n1,2024-01-01\n2,2024-01-02\n", r"to model: id \(identifier\)"),
        (gzip.compress(CLEAN.encode(), mtime=0), "plain text"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert matrix(read("a;b\n1.234;5\n2.500;7\n", decimal=","))[:, 0].tolist() == [1234, 2500]
    assert matrix(read("a;b\n1.234;5\n2.500;7\n", decimal="."))[:, 0].tolist() == [1.234, 2.5]
    doses = "1,2,3,4\n5,1,4,2\n3,3,1,\n4,2,2,5\n"
    assert (read(doses, header=1).shape, read(doses, header=0).shape) == ((3, 4), (4, 4))
    russian = read("имя;вес\nИван;2\nПётр;3\n".encode("cp1251"), encoding="cp1251")
    assert russian.reading.modelled == ["вес"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("country,2019,2020\nChad,1.5,2\nPeru,3,\n", [2019, 2020]),
        ("2019,2020,2021\n1,2,3\n4,,6\n", [2019, 2020, 2021]),
        ("0,1,2\n0.5,0.1,0.7\n0.3,,0.2\n", [0, 1, 2]),
        (",0,1,2\n0,5,1,7\n1,3,,2\n2,4,4,1\n", [0, 1, 2]),
        (",400.5,401.5\na,0.1,0.2\nb,0.3,\n", ["400.5", "401.5"]),
        ("0,1,2\n1,5,7\n2,,9\n3,4,8\n", [0, 1, 2]),
        ("user,31,7,19\nann,5,,3\nbob,4,2,\n", [31, 7, 19]),
        ("0,1,2\n3,4,5\n6,,8\n", None),
        ("1,2,3\n2,,6\n3,6,9\n", None),
        ("a,1.5,0.2\nb,2.5,\n", None),
        (",1.5,0.2\n2,2.5,\n,1,1\n", None),
    ],
)
def test_headers_of_numbers(read, text, columns):
    labels = read(text).layout.columns.labels
    assert (labels if labels is None else labels.tolist()) == columns


@with_files
@given(
    st.integers(0, 10**6), st.sampled_from([",", "\t", " ", ";"]), st.sampled_from(["%g", "%.18e"])
)
def test_a_bare_matrix_loses_no_row_or_column(read, seed, separator, style):
    rng = np.random.default_rng(seed)
    shape = rng.integers(3, 30), rng.integers(2, 9)
    values = rng.normal(size=shape) * 10 ** rng.uniform(-2, 3, shape[1]) + rng.integers(0, 100)
    values[1:][rng.random(values[1:].shape) < 0.2] = nan
    np.savetxt(text := io.StringIO(), values, style, separator)
    np.testing.assert_allclose(matrix(read(text.getvalue())), values, rtol=1e-5)


@with_files
@given(st.lists(st.text("ab ,;\"\n'é", min_size=1).filter(str.strip), min_size=3, max_size=6))
def test_any_label_survives(read, filled, labels):
    rows = [["label", "x", "y"], *([label, at + 0.5, ""] for at, label in enumerate(labels))]
    rows[1][2] = 2
    csv.writer(text := io.StringIO()).writerows(rows)
    with filled(read(text.getvalue(), separator=",")).open(newline="", encoding="utf-8") as file:
        back = list(csv.reader(file))
    assert [row[0] for row in back[1:]] == labels
    assert [row[2] for row in back[1:]] == ["2"] + ["7.5"] * (len(labels) - 1)


def test_identifiers_dates_and_text_are_carried(read):
    lines = (
        f"{9 - at},{at + 1},00{at},2024010{at + 1},0{at + 1}/02/2024,x,{at * at},{at / 7},"
        for at in range(9)
    )
    text = "PatientID,seq,area,day,visit,group,dose,grid,notes\n" + "\n".join(lines)
    reading = read(text).reading
    assert reading.modelled == ["dose", "grid"]
    assert dict(reading.left)["day"] == "time"
    assert read(text, include=("seq",), exclude=("8",)).reading.modelled == ["seq", "dose"]
    assert read(text, columns=("grid,seq",)).reading.modelled == ["seq", "grid"]
    with pytest.raises(InputError, match="Did you mean 'dose'"):
        read(text, exclude=("doze",))


@pytest.mark.parametrize(
    ("entry", "columns"),
    [
        ("q1:q3", [1, 2, 3]),
        ("2-4", [1, 2, 3]),
        ("q*", [1, 2, 3]),
        ("a-b,q[13]", [0, 1, 3]),
        ("3", [4]),
    ],
)
def test_columns_go_by_name_number_range_or_pattern(entry, columns):
    assert find_columns(["a-b", "q1", "q2", "q3", "3"], [entry], "") == columns


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("ids\tlists\tx\nA\t1;2;3;4;5\t1.5\nB\t6;7;8;9;0\t2.5\n", [[1.5], [2.5]]),
        ("lists,x\n1;2,1.5\n6,2.5\n6,1\n", [[1.5], [2.5], [1]]),
        ("Weight, kg;Height, m\n1,5;2,5\n1,25;1,1\n", [[1.5, 2.5], [1.25, 1.1]]),
        ("at,x,y\n2024-01-01 10:00,1.5,2\n2024-01-01 11:00,2.5\n", [[1.5, 2], [2.5, nan]]),
        ("1,5 2,5\n3,5 4,5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ('a b\n"x y" 1.5\n"z  w" 2.5\n', [[1.5], [2.5]]),
    ],
)
def test_the_separator_is_the_one_that_makes_a_table_of_numbers(read, text, values):
    np.testing.assert_array_equal(matrix(read(text, "in.txt")), values)


def test_any_number_of_lines_may_describe_the_columns(read, filled):
    head = '"TOA5","Hill","CR300","1","OS1","CPU"\n"at","air","soil"\n'
    head += '"TS","degC","degC"\n"","Avg","Max"\n'
    text = f'{head}"2024-05-01",1.5,"NAN"\n"2024-05-02",2.5,3\n'
    document = read(text, "in.dat")
    assert document.reading.modelled == ["air", "soil"]
    assert filled(document).read_text() == text.replace('"NAN"', "7.5")


def test_flags_stay_on_their_numbers_and_a_colon_is_a_hole(read, filled):
    text = "geo\t2010 \t2011 \nAT\t12.5 p\t: \nBE\t: c\t3 e\nCZ\t4*\t5 p\n"
    np.testing.assert_array_equal(matrix(read(text)), [[12.5, nan], [nan, 3], [4, 5]])
    assert filled(read(text)).read_text() == text.replace(": c", "7.5").replace(": ", "7.5")
    assert read("x,class\n1.5,1 b\n2.5,2 c\n").reading.modelled == ["x"]


@pytest.mark.parametrize("tail", [",,,\n,,,\n", '"","","",""\n', " , , , \n", ",,,,,,\n,\n"])
def test_trailing_rows_of_separators_stay_empty(read, filled, tail):
    assert filled(read(CLEAN + tail)).read_text("utf-8").endswith(f"0.75\n{tail}")


@pytest.mark.parametrize(
    ("first", "second", "days"),
    [
        ("31.01.2024", "02.02.2024", 2),
        ("1/31/2024", "2/2/2024", 2),
        ("2024/1/31", "2024/2/2", 2),
        ("31 Jan 2024 9:30", "2 Feb 2024 21:30", 2.5),
        ("January 31, 2024", "February 2, 2024", 2),
        ("1/2/2024", "3/2/2024", None),
    ],
)
def test_dates_give_the_time_unless_day_and_month_are_unclear(read, first, second, days):
    times = read(f"when\tx\n{first}\t1.5\n{second}\t2.5\n").observations.times[0]
    assert (times if times is None else np.diff(times)[0] / np.timedelta64(1, "D")) == days


CELLS = [
    "",
    "NA",
    "1.250",
    "1,250",
    "7",
    " 7 ",
    "inf",
    "nan",
    '"7"',
    "<1",
    "1,2;3\t4",
    "1\n",
    "x",
    '5" x',
    '"a;\tb,c"',
]


@settings(with_files, derandomize=True, max_examples=80, deadline=None)
@given(st.sampled_from(",;\t"), st.sampled_from(["2.5", '"2,5"', "2", "NA"]), st.data())
def test_reading_by_column_agrees_with_reading_by_cell(
    tmp_path, monkeypatch, separator, usual, data
):
    rows = [["label", "3", usual, "4"] for _ in range(12)]
    for _ in range(2):
        row, column = data.draw(st.integers(4, 11)), data.draw(st.integers(0, 3))
        rows[row][column] = data.draw(st.sampled_from(CELLS))
    (path := tmp_path / "in.csv").write_text("\n".join(map(separator.join, rows)))
    grids = []
    for lines in (4, 1000):
        monkeypatch.setattr(delimited, "_SAMPLE_LINES", lines)
        grids.append(Delimited(path, ReadOptions(separator=separator)))
    quick, slow = grids
    np.testing.assert_array_equal(quick.values, slow.values)
    np.testing.assert_array_equal(quick.lengths, slow.lengths)
    np.testing.assert_array_equal(quick.kinds == 2, slow.kinds == 2)
    assert quick.column_text(np.arange(12), [0])[0].equals(slow.column_text(np.arange(12), [0])[0])


def test_a_last_row_of_holes_is_data(read, filled):
    assert filled(read("n,a,b\nx,1,2\ny,3,4\nMax,,\n")).read_text().endswith("Max,7.5,7.5\n")


def test_a_short_line_grows_and_is_warned_of(read, filled):
    document = read("n,a,b,c\nx,1,2,3\ny,3\nz,5,6,7\n")
    assert filled(document).read_text() == "n,a,b,c\nx,1,2,3\ny,3,7.5,7.5\nz,5,6,7\n"
    assert "line 3" in document.reading.warnings[0]


def test_fills_wear_the_sign_of_their_column(read, filled):
    assert (
        filled(read("a,b\n$5,1 %\n,2 %\n$6,\n")).read_text() == "a,b\n$5,1 %\n$7.5,2 %\n$6,7.5 %\n"
    )


def test_one_column_and_lined_up_columns(read):
    np.testing.assert_array_equal(matrix(read("a\n1.5\nNA\n2\n")), [[1.5], [nan], [2]])
    lined_up = read("    a     b\n  1.5  12.0\n   NA   3.5\n100.0   1.0\n", "in.txt")
    np.testing.assert_array_equal(matrix(lined_up), [[1.5, 12], [nan, 3.5], [100, 1]])


@pytest.mark.parametrize("hole", ["", "NA"])
@pytest.mark.parametrize("name", ["Temp\n", "Temp in °C\n"])
def test_one_column_with_decimal_commas_stays_one_column(read, filled, name, hole):
    document = read(f"{name}1,5\n{hole}\n1.002,75\n-3,1\n")
    np.testing.assert_array_equal(matrix(document), [[1.5], [nan], [1002.75], [-3.1]])
    assert filled(document).read_text("utf-8") == f"{name}1,5\n7,5\n1.002,75\n-3,1\n"


def test_bare_lines_with_one_comma_go_by_their_holes_or_the_options(read):
    assert read("1,5\nNA\n3,1\n").shape == read("1,5\n2,7\n3,1\n", decimal=",").shape == (3, 1)
    assert read("1,5\n2,\n3,1\n").shape == read("1,5\n2,7\n3,1\n", separator=",").shape == (3, 2)


@pytest.mark.parametrize(
    "text",
    [
        "state,a,b\nIA,1,2\nKS,3,9\nND,2,4\nSD,5,\n",
        "a,b,remark\n1,2,poor\n3,9,good\n2,4,good\n5,,average\n",
        "grade,a,b\naverage,1,2\ngood,3,9\npoor,2,4\naverage,5,\n",
    ],
)
def test_a_last_row_that_only_sounds_like_a_summary_is_filled(read, filled, text):
    assert "5,7.5" in filled(read(text)).read_text()


def test_several_summary_rows_are_all_left(read):
    footer = "Total,6,15\nMean,2,5\nSD,1,3.6\nMin,1,2\nMax,3,9\n"
    np.testing.assert_array_equal(
        matrix(read(f"n,a,b\nx,1,2\ny,3,9\nz,2,4\n{footer}")), [[1, 2], [3, 9], [2, 4]]
    )


def test_formulas_in_labels_are_defused_unless_told_otherwise(read, filled):
    text = '=title()\nn,@SUM(1),b\n"=HYPERLINK(""x"")",-1,+2\n-ctl,,3\n'
    document = read(text)
    safe = '\'=title()\nn,\'@SUM(1),b\n"\'=HYPERLINK(""x"")",-1,+2\n-ctl,7.5,3\n'
    assert filled(document).read_text() == safe
    assert "3 text cells" in document.reading.warnings[0]
    assert filled(document, defuse=False).read_text() == text.replace(",,", ",7.5,")


def test_the_suffix_chooses_the_separator_and_cells_stay_as_typed(read, filled):
    document = read('n,a,b\n"x, y",1.50,2e0\nz,,3\n')
    assert filled(document, "out.tsv").read_text() == "n\ta\tb\nx, y\t1.50\t2e0\nz\t7.5\t3\n"


def test_denoising_replaces_only_modelled_cells(read, filled):
    text = filled(read("id,a,b\n7,1,2\n9,,3\n"), everywhere=True).read_text()
    assert text == "id,a,b\n7,7.5,7.5\n9,7.5,7.5\n"


def test_chunks_leave_no_seams(read, filled, monkeypatch):
    whole = filled(read(VARIANTS["notes"])).read_bytes()
    monkeypatch.setattr(grid, "CHUNK_CELLS", 7)
    assert filled(read(VARIANTS["notes"])).read_bytes() == whole


def test_a_column_of_one_value_gets_short_fills(read, filled):
    document = read("a,b\n" + "".join(f"{at / 2},0.1\n" for at in range(20)) + "3,\n")
    assert filled(document, value=1 / 3).read_text().endswith("3,0.3333\n")
