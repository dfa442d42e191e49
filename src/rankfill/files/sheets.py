"""The table in a text file or a worksheet."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.atomic import replacing
from rankfill.errors import InputError
from rankfill.files import numbers
from rankfill.files.delimited import Delimited, Dialect, write_text
from rankfill.files.formats import family
from rankfill.files.formulas import note_formulas
from rankfill.files.frames import csv_pieces
from rankfill.files.grid import Grid
from rankfill.files.marks import settle_marks
from rankfill.files.numbers import CENSORED, NUMBER, SYMBOL, SYMBOLS, TEXT
from rankfill.files.options import ReadOptions
from rankfill.files.outline import Outline
from rankfill.files.table import STRAY_MEND, Edits, Table, as_labels
from rankfill.files.workbook import Worksheet
from rankfill.files.workbook_edits import edit_workbook

_DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-?(\d\d|[QW]\d+)$|\d\d?[ -]\w{3,9}[ -]\d\d|\d\d?:\d\d"
)
_SAMPLE_ROWS = 50


class SheetTable(Table):
    def __init__(self, grid: Grid, outline: Outline, options: ReadOptions) -> None:
        self.grid, self.body, self.options = grid, outline.body, options
        self.path, self.height = grid.path, len(outline.body)
        self.has_header = outline.header is not None
        self.facts, self.warnings = dict(grid.facts), []
        self.mark: str = options.decimal or "."
        self._affixes: dict[int, tuple[str, str]] = {}
        self._decimals = np.zeros(grid.shape[1], np.int64)
        self._by_comma = np.zeros(grid.shape[1], bool)
        self._read: dict[int, Array] = {}
        self._kinds = self._of_body(grid.kinds)
        self.names = self._read_names(outline.header)
        self.contents = self._read_contents()
        self._describe_rows(outline.header)

    def _of_body(self, cells: Array) -> Array:
        first, last = self.body[0], self.body[-1]
        return cells[first : last + 1] if last - first + 1 == self.height else cells[self.body]

    def _read_names(self, header: int | None) -> list[str]:
        """The header's names, once the lines are seen to match it in length."""
        grid, lengths = self.grid, self.grid.lengths[self.body]
        names = [""] * grid.shape[1] if header is None else grid.row_text(header)
        usual = int(np.bincount(lengths).argmax())
        expected = usual if header is None else int(grid.lengths[header])
        if expected < usual == lengths.min() == lengths.max():
            if not self._kinds[:, expected:].any():
                expected = usual
            elif usual == expected + 1 and (self._kinds[0, 0] == TEXT or grid.separator != ","):
                names, expected = ["", *names[:-1]], usual  # R writes no name over row names.
        named = max((at + 1 for at, name in enumerate(names) if name), default=expected)
        wrong = lengths > expected
        if header is None or grid.separator == " ":
            wrong |= lengths < expected
        if wrong.any():
            at = int(wrong.argmax())
            raise InputError(
                f"Line {grid.line(self.body[at])} of {self.path.name} has {lengths[at]} fields "
                f"where {expected} are expected. Quote any value that holds the separator, or name "
                "the right one with --separator."
            )
        if (short := lengths < named).any():
            self.warnings.append(
                f"Lines with fewer fields than the header ({self._lines(self.body[short])}) were "
                "taken to end in holes."
            )
        return names

    def _read_contents(self) -> list[str]:
        counts = np.count_nonzero(self._kinds >= NUMBER, axis=0)
        words = np.count_nonzero(self._kinds == TEXT, axis=0)
        contents = np.where(counts >= words, "numbers", "text").astype(object)
        contents[counts + words == 0] = "empty"
        mixed = np.flatnonzero((counts > 0) & (counts < words)).tolist()
        for column, text in zip(mixed, self.grid.column_text(self.body, mixed), strict=True):
            kinds = self._kinds[:, column]
            # Many readings beside one word, such as "ND", are still readings.
            if text.filter(kinds >= NUMBER).n_unique() > text.filter(kinds == TEXT).n_unique():
                contents[column] = "numbers"
        top = self.grid.text(self.body[:_SAMPLE_ROWS]).str.strip_chars()

        def matches(pattern: str) -> Array:
            return top.str.contains(pattern).to_numpy().reshape(-1, self.grid.shape[1])

        seen = np.count_nonzero(self._kinds[:_SAMPLE_ROWS] >= TEXT, axis=0)
        contents[(contents == "text") & (2 * matches(f"^(?:{_DATE})").sum(0) > seen)] = "date"
        coded = matches(r"^(?:0[0-9]+|[0-9]{16,})$").any(0) & (matches(r"^[0-9]+$").sum(0) == seen)
        contents[coded] = "identifier"
        fused = matches(r"^(?:[-0-9.,]*[;\t])+[-0-9.,]*$").sum(0)
        if (2 * fused > np.maximum(seen, 1)).any() and not self.options.separator:
            raise InputError(
                f"{self.path.name} could be split at more than one separator. Name the right one, "
                "as in --separator ';'."
            )
        return list(contents)

    def _describe_rows(self, header: int | None) -> None:
        self.facts["header"] = "none" if header is None else f"line {self.grid.line(header)}"
        others = np.asarray(self.grid.kinds.any(axis=1))
        blank = np.flatnonzero(~others[self.body[0] : self.body[-1]]) + self.body[0]
        others[self.body] = False
        if header is not None:
            others[header] = False
        if others.any():
            self.facts["not data"] = self._lines(np.flatnonzero(others))
        if len(blank):
            self.facts["left blank"] = self._lines(blank)

    def _lines(self, rows: Array) -> str:
        listed = ", ".join(str(self.grid.line(row)) for row in rows[:6].tolist())
        more = f" and {len(rows) - 6:,} more" if len(rows) > 6 else ""
        return f"line{'s' * (len(rows) > 1)} {listed}{more}"

    def place(self, row: int, column: int) -> str:
        name = f" ({self.names[column]!r})" if self.names[column] else ""
        return f"{self.path.name}, {self.grid.place(int(self.body[row]), column)}{name}"

    def _quote(self, row: int, column: int) -> str:
        text = self.grid.row_text(int(self.body[row]))[column]
        return f"{self.place(row, column)} holds {text[:60]!r}"

    def numbers(self, columns: Sequence[int]) -> tuple[Array, Array | None]:
        run = list(columns) == list(range(columns[0], columns[-1] + 1))
        picked = slice(columns[0], columns[-1] + 1) if run else list(columns)  # A slice is a view.
        kinds = self._kinds[:, picked]
        if (stray := kinds == TEXT).any():
            row, at = divmod(int(stray.argmax()), len(columns))
            raise self._stray_word(row, columns[at])
        values = self._of_body(self.grid.values)[:, picked]
        self._by_comma[list(columns)] = by_comma = settle_marks(
            values,
            kinds,
            self.options.decimal,
            self.grid.separator,
            lambda row, at: self._quote(row, columns[at]),
        )
        self.mark = "," if by_comma.mean() > 0.5 else "."
        if self.grid.separator is not None:
            self.facts["decimal mark"] = "point" if self.mark == "." else "comma"
        values = numbers.blank_out(values, self.options.missing)
        flags = np.bitwise_or.reduce(kinds, axis=0)
        for at in np.flatnonzero(flags & SYMBOL).tolist():
            self._read_affixes(columns[at], values[:, at])
        self._decimals[list(columns)] = numbers.useful_decimals(values)
        self._read = dict(zip(columns, values.T, strict=True))
        if not (flags & CENSORED).any():
            return values, None
        censored = (kinds & CENSORED) > 0
        limits = np.where(censored, values, np.nan)
        values[censored] = np.nan
        self._decimals[list(columns)] += 3 * censored.any(axis=0)  # Fills stay under the limit.
        return values, limits

    def _stray_word(self, row: int, column: int) -> InputError:
        word = self.grid.row_text(int(self.body[row]))[column]
        mend = STRAY_MEND
        if word.startswith((">", "≥")):
            mend = f"Only values below a limit, such as <0.05, can be modelled. {mend}"
        if (self._kinds[row] < NUMBER).all() or (row == 0 and not self.has_header):
            mend += f" If that line is the header, give --header {self.grid.line(self.body[row])}."
        return InputError(f"{self._quote(row, column)} in a column of numbers. {mend}")

    def _read_affixes(self, column: int, values: Array) -> None:
        """Note the currency or per cent sign of a column, which must be the same throughout."""
        (text,) = self.grid.column_text(self.body, [column])
        symbols = text.str.extract(f"({SYMBOLS})")
        first = int(symbols.is_not_null().arg_true()[0])
        symbol = symbols[first]
        # 0.5 beside 12% could be 50% or 0.5%, while 5 beside $12 is five dollars.
        differs = (symbols.fill_null("" if symbol == "%" else symbol) != symbol).to_numpy()
        if (odd := differs & (np.nan_to_num(values) != 0)).any():
            raise InputError(
                f"{self._quote(int(odd.argmax()), column)}, and the same column has "
                f"{text[first].strip()!r}. Put the whole column in one unit."
            )
        trailing = re.search(rf"\d(\s*{re.escape(symbol)})", text[first])
        self._affixes[column] = ("", trailing[1]) if trailing else (symbol, "")

    def peek(self, columns: Sequence[int], rows: int) -> Array:
        return self.grid.values[self.body[:rows]].take(columns, axis=1)

    def labels(self, column: int) -> pl.LazyFrame:
        (text,) = self.grid.column_text(self.body, [column])
        return as_labels(text.str.strip_chars().replace("", None)).alias("label").to_frame().lazy()

    def _tidied(self, edits: Edits) -> Edits:
        added = dict(edits.added)
        for column in list(added)[-1:]:
            tidy = numbers.tidy(added[column].to_numpy(), self._decimals[column])
            added[column] = pl.Series(tidy, nan_to_null=True)
        values = numbers.tidy(edits.values, self._decimals[edits.cols])
        return replace(edits, values=values, added=added)

    def frame(self, edits: Edits) -> pl.LazyFrame:
        edits, read = self._tidied(edits), self._read
        others = [column for column in range(len(self.names)) if column not in read]
        series = dict(zip(others, self.grid.column_text(self.body, others), strict=True))
        for column, text in series.items():
            series[column] = _typed(text.replace("", None), self._kinds[:, column])
        series |= {column: pl.Series(values, nan_to_null=True) for column, values in read.items()}
        for column, rows, values in edits.by_column():
            series[column] = series[column].scatter(rows, pl.Series(values, nan_to_null=True))
        return edits.appended_to(pl.LazyFrame({str(at): series[at] for at in sorted(series)}))

    @property
    def dialect(self) -> Dialect:
        spelling = self.grid.dialect if isinstance(self.grid, Delimited) else Dialect()
        return replace(spelling, decimal=self.mark)

    def _part_to_edit(self, path: Path, adds_rows: bool) -> str | None:
        """The worksheet's part, if `path` can be the workbook itself with new numbers."""
        same = path.suffix.lower() == self.path.suffix.lower() and not adds_rows
        return self.grid.part if same and isinstance(self.grid, Worksheet) else None

    def check_output(self, path: Path, added_rows: int = 0) -> None:
        if self._part_to_edit(path, added_rows > 0) is None:
            super().check_output(path, added_rows)

    def write(self, path: Path, edits: Edits, defuse: bool) -> None:
        grid, same_suffix = self.grid, path.suffix.lower() == self.path.suffix.lower()
        if isinstance(grid, Delimited) and family(path) == "text":
            dialect = self.dialect if same_suffix else self.dialect.suited_to(path)
            with replacing(path) as draft:
                write_text(draft, self._pieces(grid, self._tidied(edits), dialect, defuse), dialect)
        elif part := self._part_to_edit(path, bool(edits.added)):
            edits = self._tidied(edits)
            with replacing(path) as draft:
                cells = (self.body[edits.rows], edits.cols, edits.values)
                self.warnings += edit_workbook(self.path, part, draft, *cells)
        else:
            super().write(path, edits, defuse)

    def _pieces(
        self, grid: Delimited, edits: Edits, dialect: Dialect, defuse: bool
    ) -> Iterator[str]:
        fills = numbers.as_text(edits.values)
        if self._by_comma.any():
            with_comma = fills.str.replace(".", ",", literal=True)
            fills = with_comma.zip_with(pl.Series(self._by_comma[edits.cols]), fills)
        if self._affixes:
            ends = [self._affixes.get(column, ("", "")) for column in range(grid.shape[1])]
            before, after = (pl.Series(side).gather(edits.cols) for side in zip(*ends, strict=True))
            fills = before + fills + after
        cells = (self.body[edits.rows], edits.cols, fills)
        above, footer = np.split(np.arange(grid.shape[0]), [self.body[-1] + 1])
        added = pl.LazyFrame({str(column): new for column, new in edits.added.items()}).select(
            pl.col(str(at)) if at in edits.added else pl.lit(None, pl.String).alias(str(at))
            for at in range(grid.lengths[self.body[0]] if edits.added else 0)
        )
        formulas = 0
        for piece, count in chain(
            grid.edited(above, *cells, dialect.separator, defuse),
            csv_pieces(added, dialect, defuse) if edits.added else (),
            grid.edited(footer, *cells, dialect.separator, defuse),
        ):
            formulas += count
            yield piece
        note_formulas(formulas, self.warnings)


def _typed(text: pl.Series, kinds: Array) -> pl.Series:
    """A carried column as integers, floats or dates where nothing is lost by that."""
    whole = as_labels(text)
    if whole.dtype != pl.String:
        return whole
    if not (kinds == TEXT).any() and not text.str.contains(r"^\s*(?:0[0-9]|[0-9]{16})").any():
        floats = text.cast(pl.Float64, strict=False)
        if floats.null_count() == np.count_nonzero(kinds < NUMBER):
            return floats
    dates = text.str.to_date("%Y-%m-%d", strict=False)
    return dates if dates.cast(pl.String).equals(text) else text
