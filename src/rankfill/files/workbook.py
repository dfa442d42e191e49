"""One worksheet of an Excel workbook, as a grid."""

from __future__ import annotations

import posixpath
import zipfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from lxml import etree
from openpyxl.utils import column_index_from_string, get_column_letter
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rankfill.arrays import Array
from rankfill.errors import InputError
from rankfill.files import limits, numbers
from rankfill.files.grid import Grid
from rankfill.files.options import ReadOptions


class Worksheet(Grid):
    """The sheet that the options name, or else the first visible one that holds a table."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        with limits.refusing_damage(path, "a workbook"), path.open("rb") as file:
            parts = sheet_parts(path) if zipfile.is_zipfile(path) else {}
            book = CalamineWorkbook.from_filelike(file)
            sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets]
            tried = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible] or names[:1]
            tried = tried if options.sheet is None else [_named(options.sheet, names, path)]
            # A sheet of notes may hold a number or two. Failing numbers, labels will do.
            for kind, name in product((numbers.NUMBER, numbers.TEXT), tried or [""]):
                if name in parts:
                    _check_extent(path, parts[name])
                self._load(book.get_sheet_by_name(name, load_merged_cells=True), options)
                if (self.kinds >= kind).sum() >= 4 and (kind > numbers.TEXT or self.shape[1] > 1):
                    break
        choice = f", one of {len(names)} (choose with --sheet)" * (len(names) > 1)
        self.facts, self.sheet = {"sheet": f"{name!r}{choice}"}, name if name in parts else ""

    def _load(self, sheet: Any, options: ReadOptions) -> None:
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True) or [[""]]
        self.shape = (len(rows), len(rows[0]))
        self.lengths = np.full(len(rows), self.shape[1])
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            # A merged number stands for all its cells, and a label for those below: no holes.
            inside = top < len(rows) and left < self.shape[1]
            if inside and (left == right or type(rows[top][left]) in (float, int)):
                for row in rows[top : bottom + 1]:
                    row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
        cells = [cell for row in rows for cell in row]
        stored = np.array([c if type(c) in (float, int) else np.nan for c in cells], np.float64)
        others = np.flatnonzero(np.isnan(stored))
        words = pl.Series([_as_text(cells[at]) for at in others.tolist()], dtype=pl.String)
        self._text = numbers.as_text(stored).scatter(others, words)
        kinds = np.full(len(stored), numbers.NUMBER, np.uint8)
        stored[others], kinds[others] = numbers.parse(words, options.markers)
        self.values, self.kinds = stored.reshape(self.shape), kinds.reshape(self.shape)

    def text(self, rows: Array) -> pl.Series:
        return self._text.gather((rows[:, None] * self.shape[1] + np.arange(self.shape[1])).ravel())

    def place(self, row: int, column: int) -> str:
        return f"cell {get_column_letter(column + 1)}{row + 1}"


def _as_text(cell: Any) -> str:
    """An error, such as #N/A, keeps its text in `value`."""
    return str(cell).upper() if isinstance(cell, bool) else str(getattr(cell, "value", cell))


def _named(wanted: str, names: list[str], path: Path) -> str:
    known = {str(at): name for at, name in enumerate(names, 1)} | {name: name for name in names}
    if wanted in known:
        return known[wanted]
    raise InputError(f"{path.name} has no sheet {wanted!r}. It has {', '.join(map(repr, names))}.")


def parse_xml(content: bytes) -> Any:
    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))


def sheet_parts(path: Path) -> dict[str, str]:
    """Each sheet's member of the archive, once that is known not to unpack beyond the limits."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(path, unpacked, path.stat().st_size, limits.WORKBOOK_BYTES)
        book = parse_xml(archive.read("xl/workbook.xml"))
        links = parse_xml(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    return {
        sheet.get("name", ""): posixpath.normpath(targets[link])[1:]
        for sheet in book.iter("{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id") and link in targets
    }


def _check_extent(path: Path, part: str) -> None:
    """One stray value in a far corner would have the reader allocate every cell up to it."""
    with zipfile.ZipFile(path) as archive:
        xml = pl.Series([archive.read(part).decode(errors="replace")])
    if len(used := pl.Series(xml.str.extract_all(r' r="[A-Z]+[0-9]+"[^>/]*><[^/]')[0])):
        height = used.str.extract("([0-9]+)").cast(pl.Float64).to_numpy().max()
        width = max(map(column_index_from_string, used.str.extract("([A-Z]+)").unique()))
        limits.check(path, int(height) * width, limits.SHEET_CELLS, "cells in one sheet", 150)
