"""Putting numbers into cells of an .xlsx file, and changing nothing else in it.

Loading and saving it with openpyxl would drop shapes, slicers, parts of charts and the stored
result of every formula. So the sheet's XML is edited as text, and the other members are copied.
"""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rankfill.arrays import Array
from rankfill.files.workbook import column_letters, column_number

_ROW = re.compile(r"<((?:\w+:)?)row\b([^>]*?)(?:/>|>(.*?)</\1row>)", re.DOTALL)
_CELL = re.compile(r"<((?:\w+:)?)c\b([^>]*?)(?:/>|>(.*?)</\1c>)", re.DOTALL)
_FORMULA = re.compile(r"<((?:\w+:)?)f\b([^>]*?)(?:/>|>(.*?)</\1f>)", re.DOTALL)
_RESULT = re.compile(r"<(?:\w+:)?v>[^<]")
_ADDRESS = re.compile(r""" r=["']([A-Z]*)([0-9]+)""")
_STYLE = re.compile(r""" s=["'][0-9]+["']""")
_GROUP = re.compile(r""" si=["']([0-9]+)""")
_NOT_A_NUMBER = re.compile(r""" t=["'](?!n["'])""")


def edit_workbook(
    source: Path, part: str, target: Path, rows: Array, cols: Array, values: Array
) -> list[str]:
    """Copy `source` with `values` in the cells, given in row order. Returns any warnings."""
    editor = _Editor(rows, cols, values)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        sheet = editor.edited(old.read(part).decode())
        for member in old.infolist():
            name = member.filename
            # Excel calls a file damaged if its chain lists a formula that is gone, and makes a new
            # chain if there is none.
            if name.endswith("calcChain.xml"):
                continue
            content = sheet.encode() if name == part else old.read(member)
            if name in ("[Content_Types].xml", "xl/_rels/workbook.xml.rels"):
                content = re.sub(rb"<[^<>]*calcChain[^<>]*/>", b"", content)
            elif name == "xl/workbook.xml":  # Formulas that read the holes are out of date.
                content = re.sub(rb'\sfullCalcOnLoad="\w*"', b"", content)
                content = re.sub(rb"(<(?:\w+:)?calcPr)\b", rb'\1 fullCalcOnLoad="1"', content)
            new.writestr(name, content, zipfile.ZIP_DEFLATED, compresslevel=3)
    return [
        sentence.format(count=len(cells), first=cells[0])
        for cells, sentence in (
            (
                editor.replaced,
                "Numbers took the place of formulas in {count:,} cells, from {first}.",
            ),
            (
                editor.pending,
                "Formulas without a stored result were left in {count:,} cells, from {first}, and "
                "counted as holes. Open the workbook and save it to have them count as data.",
            ),
        )
        if cells
    ]


class _Editor:
    def __init__(self, rows: Array, cols: Array, values: Array) -> None:
        starts = np.flatnonzero(np.diff(rows, prepend=-1)).tolist()
        spans = zip(starts, [*starts[1:], len(rows)], strict=False)
        self._spans = {int(rows[start]) + 1: slice(start, stop) for start, stop in spans}
        self._cols, self._values = cols, values
        self._styles: dict[int, str] = {}
        self._orphans: dict[str, tuple[str, str]] = {}
        """Formulas that were shared from a replaced cell: their text and that cell's address."""
        self.replaced: list[str] = []
        self.pending: list[str] = []

    def edited(self, xml: str) -> str:
        pieces, done, number = [], 0, 0
        wanted = set(np.unique(self._cols).tolist())
        for _, row in zip(range(1000), _ROW.finditer(xml), strict=False):
            for column, cell in _cells(row[3] or ""):
                if column in wanted and cell[3] and not _NOT_A_NUMBER.search(cell[2]):
                    self._styles[column] = style[0] if (style := _STYLE.search(cell[2])) else ""
        for row in _ROW.finditer(xml):
            address = _ADDRESS.search(row[2])
            number = int(address[2]) if address else number + 1
            if number in self._spans or (self._orphans and row[3]):
                pieces += [xml[done : row.start()], self._row(row, number)]
                done = row.end()
        return "".join([*pieces, xml[done:]])

    def _row(self, row: re.Match[str], number: int) -> str:
        prefix, span = row[1], self._spans.get(number, slice(0))
        fills = dict(zip(self._cols[span].tolist(), self._values[span].tolist(), strict=True))
        cells = dict(_cells(row[3] or ""))
        pieces = []
        for column in sorted(cells.keys() | fills.keys()):
            cell = cells.get(column)
            if cell is not None and column not in fills and not self._orphans:
                pieces.append(cell[0])
                continue
            address = f"{column_letters(column)}{number}"
            if cell is not None and (column not in fills or not self._gives_way(cell, address)):
                pieces.append(self._with_own_formula(cell[0], address))
                continue
            # A cell that the file lacks is formatted like the numbers of its column.
            own = _STYLE.search(cell[2]) if cell else None
            style = own[0] if own else self._styles.get(column, "")
            value = f"<{prefix}v>{fills[column]!r}</{prefix}v>"
            pieces.append(f'<{prefix}c r="{address}"{style}>{value}</{prefix}c>')
        attributes = re.sub(r' spans="[^"]*"', "", row[2])
        return f"<{prefix}row{attributes}>{''.join(pieces)}</{prefix}row>"

    def _gives_way(self, cell: re.Match[str], address: str) -> bool:
        """Whether a number may replace the cell. A formula never yet worked out may not."""
        formula = _FORMULA.search(cell[3] or "")
        if formula is None:
            return True
        if not _RESULT.search(cell[3]) and 't="str"' not in cell[2]:
            self.pending.append(address)
            return False
        self.replaced.append(address)
        if formula[3] and (group := _GROUP.search(formula[2])):
            self._orphans[group[1]] = (formula[3], address)
        return True

    def _with_own_formula(self, cell: str, address: str) -> str:
        formula = _FORMULA.search(cell)
        group = _GROUP.search(formula[2]) if formula else None
        if formula is None or group is None or group[1] not in self._orphans:
            return cell
        from xml.sax.saxutils import escape, unescape

        from openpyxl.formula.translate import Translator

        text, origin = self._orphans[group[1]]
        text = unescape(text, {"&quot;": '"', "&apos;": "'"})
        own = escape(Translator(f"={text}", origin).translate_formula(address)[1:])
        return cell.replace(formula[0], f"<{formula[1]}f>{own}</{formula[1]}f>")


def _cells(row: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each cell with its column. One without an address follows the one before."""
    column = -1
    for cell in _CELL.finditer(row):
        address = _ADDRESS.search(cell[2])
        column = column_number(address[1]) if address else column + 1
        yield column, cell
