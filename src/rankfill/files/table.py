"""What the wide and long readers ask of a table, whichever format it came in."""

from __future__ import annotations

import csv
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.errors import InputError
from rankfill.files.delimited import Dialect
from rankfill.files.frames import check_table_target, write_frame

STRAY_MEND = "Correct it, name it with --missing if it marks a hole, or --exclude the column."


@dataclass(frozen=True, eq=False)
class Edits:
    """New numbers for cells of a table, in order of row and then column, and rows to add."""

    rows: Array = field(default_factory=lambda: np.empty(0, np.int64))
    cols: Array = field(default_factory=lambda: np.empty(0, np.int64))
    values: Array = field(default_factory=lambda: np.empty(0))
    added: dict[int, pl.Series] = field(default_factory=dict)
    """The new rows' cells, by column; the last entry holds the numbers."""

    def by_column(self) -> Iterator[tuple[int, Array, Array]]:
        """Each edited column with its rows and their values."""
        if len(self.cols) and self.cols.min() == self.cols.max():  # Spares a long file the sort.
            yield int(self.cols[0]), self.rows, self.values
        elif len(self.cols):
            order = np.argsort(self.cols, kind="stable")
            for at in np.split(order, np.flatnonzero(np.diff(self.cols[order])) + 1):
                yield int(self.cols[at[0]]), self.rows[at], self.values[at]

    def appended_to(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        if not self.added:
            return frame
        added = pl.LazyFrame({str(column): cells for column, cells in self.added.items()})
        value = str(list(self.added)[-1])
        if frame.collect_schema()[value] == pl.Float32:
            added = added.cast({value: pl.Float32})
        return pl.concat([frame, added], how="diagonal_relaxed")


class Table(ABC):
    """Named columns of equal height. Rows count from zero at the first row of data."""

    path: Path
    names: list[str]
    """The header's text; "" where a column has none."""
    has_header: bool
    height: int
    contents: list[str]
    """For each column: "numbers", "empty", or a word for what else it holds."""
    facts: dict[str, str]
    """How the file was read, for the summary."""
    warnings: list[str]

    @abstractmethod
    def numbers(self, columns: Sequence[int]) -> tuple[Array, Array | None]:
        """(height, columns) values with NaN in the holes, and the limits of censored cells if any.

        Anything else in those columns is an `InputError` that names the cell.
        """

    @abstractmethod
    def peek(self, columns: Sequence[int], rows: int) -> Array:
        """The first `rows` of number columns as they stand, with NaN for all but numbers."""

    @abstractmethod
    def labels(self, column: int) -> pl.LazyFrame:
        """The column under the name "label", null where it is empty; "NA" is a label like any."""

    @abstractmethod
    def frame(self, edits: Edits) -> pl.LazyFrame:
        """The edited table with typed columns, named by position."""

    @abstractmethod
    def place(self, row: int, column: int) -> str:
        """A cell as a message should name it."""

    @property
    def dialect(self) -> Dialect:
        """How to spell a text file made from this table."""
        return Dialect()

    def check_output(self, path: Path, added_rows: int = 0) -> None:
        """Refuse now what `write` could not do later."""
        check_table_target(path, self.height + added_rows + self.has_header, len(self.names))

    def write(self, path: Path, edits: Edits, defuse: bool) -> None:
        """Write the edited table in the format that the suffix of `path` names."""
        names = self.names if self.has_header else None
        self.warnings += write_frame(path, self.frame(edits), names, self.dialect, defuse)

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def find(self, wanted: Sequence[str], option: str) -> list[int]:
        """The columns that an option lists, by name or else by number from 1."""
        places: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            places.setdefault(name, []).append(column)
        found = []
        for entry in wanted:
            for name in [entry] if entry in places else map(str.strip, next(csv.reader([entry]))):
                if name in places:
                    found += places[name]
                elif name.isdecimal() and 1 <= int(name) <= len(self.names):
                    found.append(int(name) - 1)
                else:
                    close = get_close_matches(name, places, 1)
                    mend = f"Did you mean {close[0]!r}?" if close else "Give its name or number."
                    raise InputError(f"{option}: {self.path.name} has no column {name!r}. {mend}")
        return found


def as_labels(column: pl.Series) -> pl.Series:
    """Integers where all are written as plain integers, so that "007" stays "007"; else text."""
    if column.dtype.is_integer():
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == column.null_count() else column.cast(pl.String)
    text = column.cast(pl.String).str.strip_chars().str.normalize("NFC")
    digits = text.str.strip_suffix(".0")  # As pandas writes identifiers that passed through floats.
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(digits) else text
