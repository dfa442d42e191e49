"""The table in a text file or a worksheet: each column's dtype, and the way back into the file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.atomic import replacing
from rankfill.data import memory
from rankfill.files import dtypes, numbers
from rankfill.files.delimited import Delimited
from rankfill.files.dialect import Dialect
from rankfill.files.formats import family, suffix
from rankfill.files.frames import csv_pieces, defused, quoted, write_pieces
from rankfill.files.grid import Grid
from rankfill.files.marks import settle_marks
from rankfill.files.numbers import CENSORED, FLAGGED, MISSING, NUMBER, SYMBOL, SYMBOLS, TEXT
from rankfill.files.options import ReadOptions
from rankfill.files.outline import Outline
from rankfill.files.table import QUANTITIES, Column, Edits, Table, as_labels
from rankfill.phrases import listed


class SheetTable(Table):
    def __init__(self, grid: Grid, outline: Outline, options: ReadOptions) -> None:
        super().__init__(grid.path, options)
        self.grid, self.body, self.height = grid, outline.body, len(outline.body)
        self.has_header, self.facts = outline.header is not None, grid.facts | outline.facts(grid)
        self.dialect = grid.dialect if isinstance(grid, Delimited) else Dialect()
        self.dialect = replace(self.dialect, decimal=options.decimal or ".")
        self._affixes: dict[int, tuple[str, str]] = {}
        self._decimals = np.zeros(grid.shape[1], np.int64)
        self._by_comma = np.zeros(grid.shape[1], bool)
        run = self.body[-1] - self.body[0] + 1 == self.height  # A slice copies nothing.
        rows = slice(self.body[0], self.body[-1] + 1) if run else self.body
        self._kinds, self._values = grid.kinds[rows], grid.values[rows]
        self.names = outline.names(grid, self.warnings)
        self.empty = set(np.flatnonzero(~(self._kinds >= TEXT).any(axis=0)).tolist())

    def place(self, row: int, column: int) -> str:
        name = f" ({self.names[column]!r})" if self.names[column] else ""
        return f"{self.path.name}, {self.grid.place(int(self.body[row]), column)}{name}"

    def _quote(self, row: int, column: int) -> str:
        text = self.grid.row_text(int(self.body[row]))[column]
        return f"{self.place(row, column)} holds {text[:60]!r}"

    def held(self, columns: Sequence[int]) -> list[pl.Series]:
        texts = zip(columns, self.grid.column_text(self.body, columns), strict=True)
        return [dtypes.lossless(text.replace("", None), self._kinds[:, at]) for at, text in texts]

    def labels(self, column: int) -> pl.Series:
        (text,) = self.grid.column_text(self.body, [column])
        return as_labels(text.str.strip_chars().replace("", None))

    def read(self, wanted: Mapping[int, str | None]) -> dict[int, Column]:
        numeric, worded = dtypes.hold_numbers(self.grid, self.body, self._kinds, self._values)
        for at, kind in wanted.items():
            forced = kind in QUANTITIES or (kind == "auto" and (numeric[at] or not worded[at]))
            numeric[at] = forced or (numeric[at] and not (kind and worded[at]))
        columns = self._read_numbers([at for at in wanted if numeric[at]])
        others = [at for at in wanted if at not in columns]
        for at, text in zip(others, self.grid.column_text(self.body, others), strict=True):
            columns[at] = self._read_labels(at, text.str.strip_chars().replace("", None))
            if wanted[at] in (None, "time"):
                columns[at].cells = dtypes.refined(columns[at].cells)
        return {at: columns[at] for at in wanted}

    def _read_numbers(self, columns: list[int]) -> dict[int, Column]:
        if not columns:
            return {}
        run = columns == list(range(columns[0], columns[-1] + 1))
        picked = slice(columns[0], columns[-1] + 1) if run else columns
        kinds, values = self._kinds[:, picked], self._values[:, picked]
        quotes, separator = [partial(self._quote, column=at) for at in columns], self.grid.separator
        commas = settle_marks(values, kinds, self.options.decimal, separator, quotes)
        self._by_comma[columns], by_comma = commas, commas.mean() > 0.5
        self.dialect = replace(self.dialect, decimal="," if by_comma else ".")
        self.facts |= {"decimal mark": "comma" if by_comma else "point"} if separator else {}
        flags, strays = np.bitwise_or.reduce(kinds, axis=0), (kinds == TEXT).any(axis=0)
        if (flags & FLAGGED).any():
            self.facts["flags"] = f"{np.count_nonzero(kinds & FLAGGED):,}, kept and ignored"
        # Three more decimals keep the fills of censored cells under their limits.
        self._decimals[columns] = numbers.useful_decimals(values) + 3 * (flags & CENSORED > 0)
        read = {}
        for own, at in enumerate(columns):
            read[at] = column = self._numbers(at, values[:, own], kinds[:, own])
            if strays[own]:
                line = int(self.body[row := int((kinds[:, own] == TEXT).argmax())])
                column.doubt = self._stray(row, at, self.grid.row_text(line)[at])
                if (kinds[row] < NUMBER).all() or (row == 0 and not self.has_header):
                    column.doubt += f" If that is the header, give --header {self.grid.line(line)}."
            elif flags[own] & SYMBOL:
                column.doubt = self._read_affixes(at, column.cells.to_numpy())
        return read

    def _read_affixes(self, column: int, values: Array) -> str | None:
        """Note the currency or per cent sign of a column, or say where it is not the same."""
        (text,) = self.grid.column_text(self.body, [column])
        symbols = text.str.extract(f"({SYMBOLS})")
        first = int(symbols.is_not_null().arg_true()[0])
        symbol = symbols[first]
        trailing = re.search(rf"\d(\s*{re.escape(symbol)})", text[first])
        self._affixes[column] = ("", trailing[1]) if trailing else (symbol, "")
        # 0.5 beside 12% could be 50% or 0.5%, while 5 beside $12 is five dollars.
        differs = (symbols.fill_null("" if symbol == "%" else symbol) != symbol).to_numpy()
        if not (odd := differs & (np.nan_to_num(values) != 0)).any():
            return None
        return (
            f"{self._quote(int(odd.argmax()), column)}, and the same column has "
            f"{text[first].strip()!r}. Put the whole column in one unit."
        )

    def _read_labels(self, at: int, text: pl.Series) -> Column:
        """A marker such as NA is a label or a hole by its quotes, or else by the other labels."""
        column, kinds = Column(text := self._blanked(at, text)), self._kinds[:, at]
        labels = text.filter(kinds != MISSING).drop_nulls().unique(maintain_order=True)
        markers = text.filter(kinds == MISSING).drop_nulls().unique().sort()
        for marker in () if self.options.no_markers else markers:
            holes = rows = (text == marker).arg_true().to_numpy()
            quotes = self.grid.quoted(self.body[np.append((kinds == TEXT).argmax(), rows)])
            needless = quotes[0, at] and not labels[:1].str.contains('["\n,;|\t]').all()
            if not quotes.all() and (needless or quotes[1:, at].any()):  # As R writes them.
                holes = rows[~quotes[1:, at]]
            elif dtypes.looks_like(marker, labels) or marker.lower() not in numbers.MARKERS:
                holes = rows[:0]
            elif marker not in dtypes.NEVER_LABELS:
                column.doubt = (
                    f"{self._quote(int(rows[0]), at)} among labels such as {listed(labels, 3)}. If "
                    f"it marks a hole, give --missing '{self.title(at)}={marker}', or --missing "
                    f"'{marker}' for all columns. If it is a label, give --no-markers."
                )
            if len(holes) < len(rows):
                self.facts[f"{marker} in {self.title(at)}"] = "a label"
            text.scatter(holes, None)
        return column

    def _tidied(self, edits: Edits) -> Edits:
        added = dict(edits.added)
        for column in list(added)[-1:]:
            tidy = numbers.tidy(added[column].to_numpy(), self._decimals[column])
            added[column] = pl.Series(tidy, nan_to_null=True)
        values = numbers.tidy(edits.values, self._decimals[edits.cols])
        return replace(edits, values=values, added=added)

    def frame(self, edits: Edits) -> pl.DataFrame:
        return super().frame(self._tidied(edits))

    def _edits_in_place(self, path: Path, adds_rows: bool) -> bool:
        """Whether `path` can be the workbook itself with new cells."""
        return suffix(path) == suffix(self.path) and not adds_rows and bool(self.grid.sheet)

    def check_output(self, path: Path, added_rows: int = 0) -> None:
        if self._edits_in_place(path, added_rows > 0):
            memory.require(1000 * self.grid.kinds.size, "editing the sheet", "Name a .csv file.")
        else:
            super().check_output(path, added_rows)

    def write(self, path: Path, edits: Edits, defuse: bool) -> None:
        grid, tidy, copied = self.grid, self._tidied(edits), np.isin(edits.cols, [*edits.labelled])
        sources = np.full(len(copied), -1)
        sources[copied] = self.body[edits.values[copied].astype(np.int64)]
        if isinstance(grid, Delimited) and family(path) == "text":
            same = suffix(path) == suffix(self.path)
            dialect = self.dialect if same else self.dialect.suited_to(path)
            pieces = self._pieces(grid, tidy, sources, dialect, defuse)
            self.warnings += write_pieces(path, pieces, dialect)
        elif self._edits_in_place(path, bool(edits.added)):
            from rankfill.files.workbook_edits import edit_workbook

            parts = (self.body[edits.rows] + 1, edits.cols + 1, tidy.values, sources + 1)
            fills = zip(*(part.tolist() for part in parts), strict=True)
            with replacing(path) as draft:
                self.warnings += edit_workbook(self.path, grid.sheet, draft, fills)
        else:
            super().write(path, edits, defuse)

    def _pieces(
        self, grid: Delimited, edits: Edits, sources: Array, dialect: Dialect, defuse: bool
    ) -> Iterator[tuple[str, int]]:
        fills = numbers.as_text(edits.values)
        if self._by_comma.any():
            with_comma = fills.str.replace(".", ",", literal=True)
            fills = with_comma.zip_with(pl.Series(self._by_comma[edits.cols]), fills)
        if self._affixes:
            ends = [self._affixes.get(column, ("", "")) for column in range(grid.shape[1])]
            before, after = (pl.Series(side).gather(edits.cols) for side in zip(*ends, strict=True))
            fills = before + fills + after
        fills = quoted(fills, grid.separator)
        if len(copied := np.flatnonzero(sources >= 0)):
            labels = grid.typed(sources[copied], edits.cols[copied])
            fills = fills.scatter(copied, defused(labels)[0] if defuse else labels)
        cells = (self.body[edits.rows], edits.cols, fills)
        above, footer = np.split(np.arange(grid.shape[0]), [self.body[-1] + 1])
        yield from grid.edited(above, *cells, dialect.separator, defuse)
        if edits.added:
            blank = pl.repeat(None, len(next(iter(edits.added.values()))), eager=True)
            fields = range(grid.lengths[self.body[0]])
            added = {str(at): edits.added.get(at, blank) for at in fields}
            yield from csv_pieces(pl.DataFrame(added), dialect, defuse)
        yield from grid.edited(footer, *cells, dialect.separator, defuse)
