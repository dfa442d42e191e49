"""What the wide and long readers ask of a table, whichever format it came in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.files import numbers
from rankfill.files.dialect import Dialect
from rankfill.files.frames import check_table_target, write_frame
from rankfill.files.options import ReadOptions, find_columns, split_entry

QUANTITIES = ("numbers", "continuous", "count", "semicontinuous", "circular")
"""The types for which a column must be read as numbers."""


@dataclass(eq=False)
class Column:
    """A column in the dtype that a frame would give it, with null or NaN in its holes."""

    cells: pl.Series
    limits: Any = np.nan
    """(rows,) the limit of each censored cell and NaN elsewhere, if it has any."""
    doubt: str | None = None
    """Why it cannot be filled as it stands. That is an error only if it is to be modelled."""


@dataclass(frozen=True, eq=False)
class Edits:
    """New numbers for cells of a table, in order of row and then column, and rows to add."""

    rows: Array = field(default_factory=lambda: np.empty(0, np.int64))
    cols: Array = field(default_factory=lambda: np.empty(0, np.int64))
    values: Array = field(default_factory=lambda: np.empty(0))
    added: dict[int, pl.Series] = field(default_factory=dict)
    """The new rows' cells, by column; the last entry holds the numbers."""
    labelled: Collection[int] = ()
    """Columns whose `values` are rows to copy a cell from, so that a label keeps its spelling."""

    def by_column(self) -> Iterator[tuple[int, Array, Array]]:
        """Each edited column with its rows and their values."""
        if len(self.cols) and self.cols.min() == self.cols.max():  # Spares a long file the sort.
            yield int(self.cols[0]), self.rows, self.values
        elif len(self.cols):
            order = np.argsort(self.cols, kind="stable")
            for at in np.split(order, np.flatnonzero(np.diff(self.cols[order])) + 1):
                yield int(self.cols[at[0]]), self.rows[at], self.values[at]


class Table(ABC):
    """Named columns of equal height. Rows count from zero at the first row of data."""

    names: list[str]
    """The header's text; "" where a column has none."""
    height: int
    has_header = True
    empty: Collection[int] = ()
    index: Collection[int] = ()
    """The columns that pandas stored as its index."""
    dialect = Dialect()
    """How to spell a text file made from this table."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.facts, self.warnings = dict[str, str](), list[str]()
        self.modelled: dict[int, pl.Series] = {}
        """The columns of numbers that are modelled, as they were read."""

    @abstractmethod
    def held(self, columns: Sequence[int]) -> list[pl.Series]:
        """The columns as another format should get them: "NA" is a label like any."""

    def labels(self, column: int) -> pl.Series:
        """A column that names rows or columns."""
        return self.held([column])[0]

    def read(self, wanted: Mapping[int, str | None]) -> dict[int, Column]:
        """The columns for the model. `wanted` has each one's given type: "auto" for --include."""
        columns = {}
        for at, cells in zip(wanted, self.held(list(wanted)), strict=True):
            columns[at] = column = Column(self._blanked(at, cells))
            if wanted[at] in QUANTITIES and not cells.dtype.is_numeric():
                text = cells.cast(pl.Int8 if cells.dtype == pl.Boolean else pl.String)
                values, kinds = numbers.parse(text.cast(pl.String), self.markers(at))
                stray = np.isin(kinds & numbers.KIND, (numbers.TEXT, numbers.COMMA_OR_GROUP))
                columns[at] = column = self._numbers(at, values, kinds)
                if stray.any():
                    column.doubt = self._stray(int(stray.argmax()), at, cells[int(stray.argmax())])
            elif cells.dtype == pl.Boolean:  # As labels, so that the column keeps its type.
                column.cells = cells.cast(pl.String)
        return columns

    def _numbers(self, at: int, values: Array, kinds: Array) -> Column:
        censored, limits = (kinds & numbers.CENSORED) > 0, np.array(np.nan)
        if censored.any():
            limits, values = np.where(censored, values, np.nan), np.where(censored, np.nan, values)
        values = numbers.blank_out(values, self.markers(at))
        return Column(pl.Series(values), limits)

    def _stray(self, row: int, column: int, word: str) -> str:
        above = "Only values below a limit, such as <0.05, can be modelled. "
        return (
            f"{self.place(row, column)} holds {word!r:.60} in a column of numbers. "
            f"{above * str(word).startswith(('>', '≥'))}Correct it, name it with --missing if it "
            "marks a hole, or give the column a --type such as nominal or ignore."
        )

    def _blanked(self, at: int, cells: pl.Series) -> pl.Series:
        if (
            not (markers := self.markers(at))
            or cells.dtype.is_nested()
            or cells.dtype.is_temporal()
        ):
            return cells
        if cells.dtype.is_numeric():
            marked = numbers.are_markers(cells.to_numpy(), markers)
        else:
            text = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
            marked = text.is_in([m.strip().lower() for m in markers]).fill_null(False).to_numpy()
        return pl.select(pl.when(pl.Series(~marked)).then(cells)).to_series()

    def markers(self, column: int) -> list[str]:
        return [text for text, own in self._markers if own is None or column in own]

    @cached_property
    def _markers(self) -> list[tuple[str, set[int] | None]]:
        entries = map(split_entry, self.options.missing)
        return [(text, {*self.find([own], "--missing")} if own else None) for own, text in entries]

    def edited(self, column: int, rows: Array, values: Array, edits: Edits) -> pl.Series:
        """A modelled column with its fills, in its own dtype if that can hold them."""
        cells = self.modelled[column] if column in self.modelled else self.held([column])[0]
        if column in edits.labelled:
            return cells.gather(picks(len(cells), rows, values))
        new = pl.Series(values, nan_to_null=True)
        whole = cells.dtype.is_integer() and new.cast(cells.dtype, strict=False).equals(new)
        cells = cells.clone() if whole or cells.dtype.is_float() else cells.cast(pl.Float64)
        return cells.scatter(rows, new.cast(cells.dtype))

    def frame(self, edits: Edits) -> pl.DataFrame:
        """The edited table with typed columns, named by position."""
        others = [at for at in range(len(self.names)) if at not in self.modelled]
        series = dict(zip(others, self.held(others), strict=True)) | self.modelled
        series |= {at: self.edited(at, rows, new, edits) for at, rows, new in edits.by_column()}
        frame = pl.DataFrame({str(at): series[at] for at in sorted(series)}).fill_nan(None)
        added = pl.DataFrame({str(at): cells for at, cells in edits.added.items()})
        return pl.concat([frame, added], how="diagonal_relaxed") if edits.added else frame

    def check_output(self, path: Path, added_rows: int = 0) -> None:
        """Refuse now what `write` could not do later."""
        check_table_target(path, self.height + added_rows + self.has_header, len(self.names))

    def write(self, path: Path, edits: Edits, defuse: bool) -> None:
        """Write the edited table in the format that the suffix of `path` names."""
        names = self.names if self.has_header else None
        self.warnings += write_frame(path, self.frame(edits), names, self.dialect, defuse)

    def warn_of_twins(self, column: int, labels: pl.Series) -> None:
        if labels.dtype != pl.String:
            return
        plain = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        if (twins := plain.is_duplicated()).any():
            first, second = labels.filter(plain == plain.filter(twins)[0])[:2]
            self.warnings.append(
                f"{self.title(column)} has both {first!r} and {second!r}, which count as different "
                "labels. If they are one, spell them alike."
            )

    def place(self, row: int, column: int) -> str:
        """A cell as a message should name it."""
        return f"{self.path.name}, row {row + 1} of column {self.names[column]!r}"

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def find(self, entries: Sequence[str], option: str) -> list[int]:
        return find_columns(self.names, entries, option) if entries else []


def picks(height: int, rows: Array, sources: Array) -> Array:
    """(height,) the row from which each row of a labelled column takes its cell."""
    found = np.arange(height)
    found[rows] = sources
    return found


def normalized(text: pl.Series, form: Any) -> pl.Series:
    return text.str.normalize(form) if text.str.contains("[^[:ascii:]]").any() else text


def as_labels(column: pl.Series) -> pl.Series:
    """Integers where all are written as plain integers, so that "007" stays "007"; else text."""
    if column.dtype.is_integer():
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == column.null_count() else column.cast(pl.String)
    text = column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)
    text = normalized(text.str.strip_chars(), "NFC")
    digits = text.str.strip_suffix(".0")  # As pandas writes identifiers that passed through floats.
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(digits) else text
