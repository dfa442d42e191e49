"""A sheet of cells, from a text file or a workbook, before anything is known of its layout."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array

CHUNK_CELLS = 2**20
"""Cells handled at once."""


class Grid(ABC):
    """Rows and columns count from zero, and take in titles, headers and blank rows."""

    path: Path
    shape: tuple[int, int]
    facts: dict[str, str]
    """How the file was read, for the summary."""
    values: Array
    """`shape` float64: each cell's number, else NaN."""
    kinds: Array
    """`shape` uint8: one of the kinds of `files.numbers`."""
    lengths: Array
    """(rows,) the number of fields on each line."""
    separator: str | None = None
    sheet = ""
    """The worksheet's name, if its workbook can be edited."""

    @abstractmethod
    def text(self, rows: Array) -> pl.Series:
        """The cells of those rows, row after row, unquoted; "" where a cell is empty."""

    def quoted(self, rows: Array) -> Array:
        """(rows, columns) which of their cells stand in quotes."""
        return np.zeros((len(rows), self.shape[1]), bool)

    def line(self, row: int) -> int:
        """The number that an editor or a spreadsheet shows beside the row."""
        return row + 1

    def place(self, row: int, column: int) -> str:
        return f"line {self.line(row)}, field {column + 1}"

    def row_text(self, row: int) -> list[str]:
        return self.text(np.array([row])).str.strip_chars().to_list()

    def column_text(self, rows: Array, columns: Sequence[int]) -> list[pl.Series]:
        """For each of `columns`, its cells in `rows`."""
        chunks = map(self.text, self.chunks(rows) if columns else ())
        parts = [[cells.gather_every(self.shape[1], at) for at in columns] for cells in chunks]
        return [pl.concat(pieces, rechunk=True) for pieces in zip(*parts, strict=True)]

    def chunks(self, rows: Array) -> Iterator[Array]:
        step = max(1, CHUNK_CELLS // self.shape[1])
        return (rows[start : start + step] for start in range(0, len(rows), step))
