"""A sheet of cells, from a text file or a workbook, before anything is known of its layout."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.files import numbers
from rankfill.threads import Threads

CHUNK_CELLS = 2**17
"""Cells handled at once: few enough to stay in the processor's cache."""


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

    @abstractmethod
    def _fields(self, rows: Array) -> pl.Series:
        """The cells of those rows, row after row, as the file holds them."""

    def _plain(self, fields: pl.Series) -> pl.Series:
        return fields

    def text(self, rows: Array) -> pl.Series:
        """The cells of those rows, row after row, unquoted; "" where a cell is empty."""
        return self._plain(self._fields(rows))

    @abstractmethod
    def line(self, row: int) -> int:
        """The number that an editor or a spreadsheet shows beside the row."""

    def place(self, row: int, column: int) -> str:
        return f"line {self.line(row)}, field {column + 1}"

    def row_text(self, row: int) -> list[str]:
        return self.text(np.array([row])).str.strip_chars().to_list()

    def column_text(self, rows: Array, columns: Sequence[int]) -> list[pl.Series]:
        """For each of `columns`, its cells in `rows`."""
        width = self.shape[1]

        def pick(chunk: Array) -> list[pl.Series]:
            cells = self._fields(chunk)
            return [cells.gather_every(width, column) for column in columns]

        with Threads(pl.thread_pool_size()) as threads:
            parts = threads.map(pick, self.chunks(rows) if columns else [])
        return [self._plain(pl.concat(pieces, rechunk=True)) for pieces in zip(*parts, strict=True)]

    def chunks(self, rows: Array) -> Iterator[Array]:
        step = max(1, CHUNK_CELLS // self.shape[1])
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def parse(self, markers: Sequence[str]) -> None:
        """Set `values` and `kinds` from the text."""
        self.values, self.kinds = np.empty(self.shape), np.empty(self.shape, np.uint8)

        def parse_rows(rows: Array) -> None:
            values, kinds = numbers.parse(self.text(rows), markers)
            block = slice(rows[0], rows[-1] + 1)
            self.values[block] = values.reshape(len(rows), -1)
            self.kinds[block] = kinds.reshape(len(rows), -1)

        with Threads(pl.thread_pool_size()) as threads:
            threads.map(parse_rows, self.chunks(np.arange(self.shape[0])))
