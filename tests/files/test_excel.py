import datetime
import zipfile

import numpy as np
import openpyxl
import pytest
import xlsxwriter
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import PatternFill
from openpyxl.worksheet.formula import ArrayFormula

from rankfill import InputError

nan = np.nan


@pytest.fixture
def book(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    sheet.append(["Results"])
    sheet.append([])
    sheet.append(["sample", "taken", 2019, 2020, 2021])
    sheet.append(["NA", datetime.date(2024, 1, 1), 1.234, None, 3])
    sheet.append(["b", datetime.date(2024, 1, 2), "#N/A", 5, "<0.5"])
    sheet.append(["c", datetime.date(2024, 1, 3), 7, "8.5", None])
    sheet["C4"].number_format = sheet["C6"].number_format = sheet["E4"].number_format = "0.00"
    sheet["D4"].fill = PatternFill("solid", fgColor="FFFF00")
    chart = BarChart()
    chart.add_data(Reference(sheet, 3, 4, 3, 6))
    sheet.add_chart(chart, "H2")
    book.save(tmp_path / "in.xlsx")
    return tmp_path / "in.xlsx"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, part, change):
    contents = members(path)
    contents[part] = change(contents.get(part, b""))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def test_the_table_is_found_on_its_sheet(read, book):
    document = read(book)
    expected = [[1.234, nan, 3], [nan, 5, nan], [7, 8.5, nan]]
    np.testing.assert_array_equal(document.observations.dense(), expected)
    assert document.limits[1, 2] == 0.5
    assert document.reading.left == [("sample", "identifier"), ("taken", "time")]
    assert document.layout.rows.labels.tolist() == ["NA", "b", "c"]
    with pytest.raises(InputError, match="It has 'Sheet', 'Data'"):
        read(book, sheet="data2")


def test_the_output_is_the_workbook_with_its_holes_filled(read, filled, book):
    path = filled(read(book))
    before, after = members(book), members(path)
    changed = {name for name in before if before[name] != after[name]}
    assert changed <= {"xl/worksheets/sheet2.xml", "xl/workbook.xml"}
    sheet = openpyxl.load_workbook(path)["Data"]
    assert [[cell.value for cell in row] for row in sheet["C4:E6"]] == [
        [1.234, 7.5, 3],
        [7.5, 5, 7.5],
        [7, "8.5", 7.5],
    ]
    assert sheet["D4"].fill.fgColor.rgb == "00FFFF00"
    assert sheet["E6"].number_format == "0.00"


def test_formulas_keep_their_results_and_outlive_a_replaced_neighbour(read, filled, tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 901], [2, 902], [3, 903], [4, "=A5*2"]):
        book.active.append(row)
    book.save(path := tmp_path / "in.xlsx")
    shared = {
        b't="n"><v>901</v>': b't="e"><f t="shared" ref="B2:B4" si="0">'
        b"IF(A2&lt;2,NA(),A2)</f><v>#N/A</v>",
        b"<v>902</v>": b'<f t="shared" si="0"/><v>2</v>',
        b"<v>903</v>": b'<f t="shared" si="0"/><v>3</v>',
    }
    for old, new in shared.items():
        rewrite(path, "xl/worksheets/sheet1.xml", lambda xml, pair=(old, new): xml.replace(*pair))
    document = read(path)
    out = filled(document)
    formulas = [cell.value for cell in openpyxl.load_workbook(out).active["B"]]
    assert formulas == ["b", 7.5, "=IF(A3<2,NA(),A3)", "=IF(A4<2,NA(),A4)", "=A5*2"]
    assert read(out).observations.dense()[:3, 1].tolist() == [7.5, 2, 3]
    assert "B2" in document.reading.warnings[0]
    assert "B5" in document.reading.warnings[1]


def test_a_merged_number_is_no_hole(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2], [None, 3], [4, None]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "in.xlsx")
    assert read(tmp_path / "in.xlsx").observations.dense()[:, 0].tolist() == [1, 1, 4]


def test_text_stays_text_in_a_new_workbook(read, filled):
    text = "id,=n,day,a,b\n007,=1+1,2024-01-31,1.5,\n008,#N/A,2024-02-01,2,3\n"
    rows = list(openpyxl.load_workbook(filled(read(text), "out.xlsx")).active)
    assert [cell.value for cell in rows[1]] == [
        "007",
        "=1+1",
        datetime.datetime(2024, 1, 31),
        1.5,
        7.5,
    ]
    assert {row[1].data_type for row in rows} == {"s"}


def test_a_workbook_becomes_csv(read, filled, book):
    lines = filled(read(book), "out.csv").read_text().splitlines()
    assert lines[:2] == ["sample,taken,2019,2020,2021", "NA,2024-01-01,1.234,7.5,3.0"]


def test_a_stray_word_is_named_by_its_cell(read, book):
    edited = openpyxl.load_workbook(book)
    edited["Data"]["D5"] = "lost"
    edited.save(book)
    with pytest.raises(InputError, match=r"cell D5 .* holds 'lost'"):
        read(book)


def test_a_value_in_the_far_corner_is_refused(read, book):
    edited = openpyxl.load_workbook(book)
    edited["Data"]["XFD1048576"] = 1
    edited.save(book)
    with pytest.raises(InputError, match="17,179,869,184 cells in one sheet"):
        read(book)


def test_a_workbook_that_unpacks_to_too_much_is_refused(read, book):
    rewrite(book, "xl/sharedStrings.xml", lambda xml: xml + b" " * 70_000_000)
    with pytest.raises(InputError, match="once unpacked"):
        read(book)


@pytest.mark.parametrize("keep", [0, 100, -100])
def test_a_damaged_workbook_is_refused(read, book, keep):
    with pytest.raises(InputError, match="workbook"):
        read(book.read_bytes()[:keep], "cut.xlsx")


def test_only_results_that_a_fill_outdates_are_dropped(read, filled, tmp_path):
    stale = ["=A2*2", "=SUM('my data'!B:B)", "=SUM(taxes)", '=INDIRECT("x")', "='my data'!$B$3"]
    sound = ["=SUM('my data'!A:A)", "='my data'!B2", "=A7+1", "=1+1"]
    with xlsxwriter.Workbook(path := tmp_path / "in.xlsx") as book:
        sheet, sums = book.add_worksheet("my data"), book.add_worksheet("sums")
        for row, cells in enumerate([["a", "b"], [1.5, 2], [3, None], [5, 6]]):
            sheet.write_row(row, 0, cells)
        book.define_name("taxes", "='my data'!$B$2:$B$4")
        for row, formula in enumerate(stale + sound):
            sums.write_formula(row, 0, formula, None, 99)
        sums.write_array_formula("C1:C2", "{='my data'!B2:B3}", None, 99)
    out = filled(read(path))
    results, formulas = (openpyxl.load_workbook(out, data_only=flag)["sums"] for flag in (1, 0))
    assert [cell.value for cell in formulas["A"]] == stale + sound
    assert [cell.value for cell in results["A"]] == [None] * len(stale) + [99] * len(sound)
    assert results["C1"].value is results["C2"].value is None


def test_cells_of_an_array_formula_are_left(read, filled, tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1.5, None], [2, None], [None, 4], [5, 6]):
        book.active.append(row)
    book.active["B2"] = ArrayFormula("B2:B3", "=A4:A5")
    book.save(path := tmp_path / "in.xlsx")
    sheet = openpyxl.load_workbook(filled(document := read(path))).active
    assert (sheet["A4"].value, sheet["B2"].value.ref, sheet["B3"].value) == (7.5, "B2:B3", None)
    assert "array formulas" in document.reading.warnings[0]
