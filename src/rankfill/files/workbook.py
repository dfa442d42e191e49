"""One worksheet of an Excel workbook, as a grid."""

from __future__ import annotations

import posixpath
import zipfile
import zlib
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.errors import InputError
from rankfill.files import limits, numbers
from rankfill.files.grid import Grid
from rankfill.files.options import ReadOptions

_NUMBERS_IN_A_TABLE = 4


class Worksheet(Grid):
    """The sheet that the options name, or else the first visible one that holds a table."""

    part: str | None
    """The sheet's member of the zip archive; None for the old binary format."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        self.path = path
        try:
            parts = _sheet_parts(path) if zipfile.is_zipfile(path) else {}
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
                names = [sheet.name for sheet in sheets]
                if not names:
                    raise InputError(f"{path.name} holds no worksheet.")
                if options.sheet is None:
                    tried = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
                else:
                    tried = [_named(options.sheet, names, path)]
                # A sheet of notes may hold a number or two; failing a table, those will do.
                for least, name in product((_NUMBERS_IN_A_TABLE, 1), tried or names):
                    self.part = parts.get(name)
                    if self.part is not None:
                        _check_extent(path, self.part)
                    self._load(book.get_sheet_by_name(name, load_merged_cells=True), options)
                    if np.count_nonzero(self.kinds >= numbers.NUMBER) >= least:
                        break
        except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError) as error:
            raise InputError(f"{path.name} cannot be read as a workbook: {error}.") from error
        choice = f", one of {len(names)} (choose with --sheet)" * (len(names) > 1)
        self.facts = {"sheet": f"{name!r}{choice}"}

    def _load(self, sheet: Any, options: ReadOptions) -> None:
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True) or [[""]]
        self.shape = (len(rows), len(rows[0]))
        self.lengths = np.full(len(rows), self.shape[1])
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            # A number merged across cells stands for all of them: they are not holes.
            if top < len(rows) and left < self.shape[1] and type(rows[top][left]) in (float, int):
                for row in rows[top : bottom + 1]:
                    row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
        cells = [cell for row in rows for cell in row]
        stored = np.array([c if type(c) in (float, int) else np.nan for c in cells], np.float64)
        others = np.flatnonzero(np.isnan(stored))
        words = pl.Series([_as_text(cells[at]) for at in others.tolist()], dtype=pl.String)
        self._text = numbers.as_text(stored).scatter(others, words)
        self.values, self.kinds = stored, np.full(len(stored), numbers.NUMBER, np.uint8)
        self.values[others], self.kinds[others] = numbers.parse(words, options.missing)
        self.values, self.kinds = self.values.reshape(self.shape), self.kinds.reshape(self.shape)

    def _fields(self, rows: Array) -> pl.Series:
        return self._text.gather((rows[:, None] * self.shape[1] + np.arange(self.shape[1])).ravel())

    def line(self, row: int) -> int:
        return row + 1

    def place(self, row: int, column: int) -> str:
        return f"cell {column_letters(column)}{row + 1}"


@cache
def column_letters(column: int) -> str:
    """Such as "A" for 0 and "AA" for 26."""
    above, last = divmod(column, 26)
    return (column_letters(above - 1) if above else "") + chr(ord("A") + last)


@cache
def column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1


def _as_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(getattr(cell, "value", cell))  # An error, such as #N/A, keeps its text there.


def _named(wanted: str, names: list[str], path: Path) -> str:
    if wanted in names:
        return wanted
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{path.name} has no sheet {wanted!r}. It has {', '.join(map(repr, names))}.")


def _sheet_parts(path: Path) -> dict[str, str]:
    """Each sheet's member of the archive, once that is known not to unpack beyond the limits."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        most = max(memory.SMALL, limits.WORKBOOK_RATIO * path.stat().st_size)
        limits.check(path, unpacked, min(most, limits.WORKBOOK_BYTES), "bytes once unpacked", 3)
        try:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        except (KeyError, ElementTree.ParseError) as error:
            raise InputError(f"{path.name} is not an Excel workbook, or is damaged.") from error
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    return {
        sheet.get("name", ""): posixpath.normpath(targets[link])[1:]
        for sheet in book.iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id") and link in targets
    }


def _check_extent(path: Path, part: str) -> None:
    """One stray value in a far corner would have the reader allocate every cell up to it."""
    with zipfile.ZipFile(path) as archive:
        xml = pl.Series([archive.read(part).decode(errors="replace")])
    used = xml.str.extract_all(r' r="[A-Z]+[0-9]+"[^>/]*><[^/]').explode().drop_nulls()
    if len(used):
        height = used.str.extract("([0-9]+)").cast(pl.Float64).to_numpy().max()
        width = max(map(column_number, used.str.extract("([A-Z]+)").unique())) + 1
        limits.check(path, int(height) * width, limits.SHEET_CELLS, "cells in one sheet", 150)
