"""Putting values into cells of an .xlsx file, and changing nothing else in it.

Loading and saving it with openpyxl would drop shapes, slicers, parts of charts and the stored
result of every formula. So the sheets' XML is edited, and the other members are copied.
"""

from __future__ import annotations

import re
import zipfile
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import islice, product
from pathlib import Path
from typing import Any

from lxml import etree
from openpyxl.formula.tokenizer import Tokenizer, TokenizerError
from openpyxl.formula.translate import Translator
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries

from rankfill.files.limits import SHEET_CELLS, refusing_damage
from rankfill.files.workbook import parse_xml, sheet_parts

Place = tuple[int, int]
_FORMULA = re.compile(rb"[<:]f[ >]")
_NOTES = {
    "replaced": "Fills took the place of formulas in {:,} cells, from {}.",
    "array": "Holes that belong to array formulas were left in {:,} cells, from {}.",
    "pending": "Formulas without a stored result were left in {:,} cells, from {}, and counted as "
    "holes. Open the workbook and save it to have them count as data.",
}


def edit_workbook(source: Path, name: str, target: Path, fills: Iterable[Any]) -> list[str]:
    """Copy `source` with `fills` in the sheet `name`, and return any warnings.

    A fill is a row and a column from 1, and a number or else, unless 0, the row to copy from.
    """
    parts = sheet_parts(source)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        with refusing_damage(source, "a workbook"):
            read = [own for own in parts if own == name or _FORMULA.search(old.read(parts[own]))]
            sheets = {own: _Sheet(old.read(parts[own])) for own in read}
            warnings = sheets[name].fill(fills)
            _drop_stale_results(sheets, parts)
        edited = {parts[own]: sheet.root for own, sheet in sheets.items() if sheet.changed}
        # Excel calls a file damaged if its chain lists a formula that is gone, and makes a new
        # chain if there is none.
        for member in (member for member in old.namelist() if "calcChain" not in member):
            content = old.read(member)
            if member in edited:
                content = etree.tostring(edited[member], encoding="UTF-8", standalone=True)
            elif member in ("[Content_Types].xml", "xl/_rels/workbook.xml.rels"):
                content = re.sub(rb"<[^<>]*calcChain[^<>]*/>", b"", content)
            elif member == "xl/workbook.xml":
                content = re.sub(rb'\sfullCalcOnLoad="\w*"', b"", content)
                content = re.sub(rb"(<(?:\w+:)?calcPr)\b", rb'\1 fullCalcOnLoad="1"', content)
            new.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=3)
    return warnings


class _Sheet:
    """Rows and columns count from 1. Each cell gets its address, and its own formula's text."""

    def __init__(self, xml: bytes) -> None:
        self.root, number, shared = parse_xml(xml), 0, dict[str, Any]()
        self.data, self.changed = self.root.find("{*}sheetData"), defaultdict[int, list[int]](list)
        self.rows, self.cells, self.formulas = dict[int, Any](), dict[Place, Any](), {}
        for row in self.root.iterfind("{*}sheetData/{*}row"):
            number, column = int(row.get("r", number + 1)), 0
            self.rows[number] = row
            for cell in row.iterchildren("{*}c"):
                column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
                self.cells[number, column] = cell
                cell.set("r", address := f"{get_column_letter(column)}{number}")
                for formula in cell.iterchildren("{*}f"):
                    self.formulas[number, column] = formula
                    if formula.get("t") == "shared":
                        if formula.text:
                            shared[formula.get("si")] = Translator(f"={formula.text}", address)
                        formula.text = shared[formula.get("si")].translate_formula(address)[1:]
                        formula.attrib.clear()

    def covered(self, place: Place) -> Iterator[Place]:
        """The cells that a formula gives their values: several for an array or a data table."""
        cells = self.formulas[place].get("ref") or self.cells[place].get("r")
        left, top, right, bottom = range_boundaries(cells)
        return islice(product(range(top, bottom + 1), range(left, right + 1)), SHEET_CELLS)

    def fill(self, fills: Iterable[Any]) -> list[str]:
        arrays = {c for at, f in self.formulas.items() if f.get("ref") for c in self.covered(at)}
        styles = {at[1]: c.get("s") for at, c in self.cells.items() if c.get("t", "n") == "n"}
        notes, tag = defaultdict[str, list[str]](list), self.data.tag.removesuffix("sheetData")
        for row, column, value, source in fills:
            place, address = (row, column), f"{get_column_letter(column)}{row}"
            if row not in self.rows:
                self.rows[row] = etree.SubElement(self.data, f"{tag}row", r=str(row))
            if (cell := self.cells.get(place)) is None:  # A number is formatted like its column's.
                style = {"s": styles[column]} if styles.get(column) and not source else {}
                cell = etree.SubElement(self.rows[row], f"{tag}c", r=address, **style)
            if place in self.formulas or place in arrays:
                known = cell.findtext("{*}v") or cell.get("t") == "str"
                note = "array" if place in arrays else "replaced" if known else "pending"
                notes[note].append(address)
                if note != "replaced":
                    continue
                del self.formulas[place]
            if (model := self.cells.get((source, column))) is None:
                etree.SubElement(model := etree.Element("c"), f"{tag}v").text = repr(value)
            cell[:] = [deepcopy(part) for part in model if part.tag != f"{tag}f"]
            cell.set("t", model.get("t", "n"))
            self.changed[column].append(row)
        for line in self.rows.values():
            line[:] = sorted(line, key=lambda cell: (len(cell.get("r", "Z" * 11)), cell.get("r")))
            line.attrib.pop("spans", None)
        self.data[:] = [self.rows[number] for number in sorted(self.rows)]
        return [_NOTES[note].format(len(cells), cells[0]) for note, cells in notes.items()]

    def has_changed(self, left: int, top: int, right: int, bottom: int) -> bool:
        columns = (rows for at, rows in self.changed.items() if (left or 1) <= at <= (right or at))
        return any(bisect_left(r, top or 1) < bisect_right(r, bottom or r[-1]) for r in columns)


def _drop_stale_results(sheets: dict[str, _Sheet], names: Iterable[str]) -> None:
    """Remove the stored result of each formula that reads a changed cell, at first hand or not."""
    earlier, fresh = list[Any](), []
    for own, sheet in sheets.items():
        fresh += [(sheet, at, [*_ranges(f.text, own, names)]) for at, f in sheet.formulas.items()]
    while len(fresh) != len(earlier):
        earlier, fresh = fresh, []
        for sheet, place, ranges in earlier:
            changed = (own in sheets and sheets[own].has_changed(*cells) for own, cells in ranges)
            if all(ranges) and not any(changed):
                fresh.append((sheet, place, ranges))
                continue
            for row, column in sheet.covered(place):
                if (cell := sheet.cells.get((row, column))) is not None:
                    etree.strip_elements(cell, "{*}v")
                    cell.attrib.pop("t", None)
                insort(sheet.changed[column], row)
        fresh.reverse()  # A chain of formulas that runs upward then takes one pass too.


def _ranges(formula: str | None, own: str, names: Iterable[str]) -> Iterator[Any]:
    """The sheet and bounds of each range that a formula reads; None for one that could be any."""
    try:
        if not formula or re.search(r"INDIRECT\(|OFFSET\(", formula):
            yield None
        for token in (t for t in Tokenizer(f"={formula}").items if t.subtype == "RANGE"):
            sheet, _, cells = token.value.rpartition("!")
            sheet = sheet.strip("'").replace("''", "'") or own
            plain = sheet in names and re.search("[0-9:]", cells)  # No defined name.
            yield (sheet, range_boundaries(cells)) if plain else None
    except (TokenizerError, ValueError, IndexError):
        yield None
