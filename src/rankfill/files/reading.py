"""Opening a file by its suffix. Each format's library loads only when it is needed."""

from __future__ import annotations

from pathlib import Path

from rankfill.errors import InputError
from rankfill.files.delimited import Delimited
from rankfill.files.document import Document
from rankfill.files.formats import family, refuse_foreign
from rankfill.files.grid import Grid
from rankfill.files.long import LongDocument
from rankfill.files.matrices import holds_bare_matrix, read_market, read_numpy
from rankfill.files.options import ReadOptions
from rankfill.files.outline import find_outline
from rankfill.files.parquet import ParquetTable, parquet_errors
from rankfill.files.sheets import SheetTable
from rankfill.files.wide import WideDocument
from rankfill.files.workbook import Worksheet


def read_document(path: Path, options: ReadOptions) -> Document:
    """The matrix in any file but an image."""
    if holds_bare_matrix(path):
        if options.columns or options.include or options.exclude:
            raise InputError(f"{path.name} is modelled whole, so columns cannot be chosen in it.")
        return (read_numpy if family(path) == "numpy" else read_market)(path, options)
    kind = LongDocument if options.long else WideDocument
    if family(path) == "parquet":
        with parquet_errors(path):
            return kind(ParquetTable(path, options), options)
    grid = read_grid(path, options)
    return kind(SheetTable(grid, find_outline(grid, options), options), options)


def read_grid(path: Path, options: ReadOptions) -> Grid:
    refuse_foreign(path)
    if family(path) not in ("text", "excel"):
        raise InputError(f"{path.name} is not a table. Give a CSV, Excel or Parquet file.")
    return (Worksheet if family(path) == "excel" else Delimited)(path, options)
