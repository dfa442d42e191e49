"""Opening a file by its suffix. Each format's library loads only when it is needed."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from rankfill.errors import InputError
from rankfill.files.delimited import Delimited
from rankfill.files.document import Document
from rankfill.files.formats import family
from rankfill.files.grid import Grid
from rankfill.files.long import LongDocument
from rankfill.files.matrices import holds_bare_matrix, read_market, read_numpy
from rankfill.files.options import ReadOptions
from rankfill.files.outline import Outline, find_outline
from rankfill.files.sheets import SheetTable
from rankfill.files.survey import SurveyTable
from rankfill.files.table import Table
from rankfill.files.wide import WideDocument


def read_document(path: Path, options: ReadOptions) -> Document:
    """The matrix in any file but an image."""
    if not holds_bare_matrix(path):
        return (LongDocument if options.long else WideDocument)(read_table(path, options), options)
    if options.columns or options.include or options.exclude:
        raise InputError(f"{path.name} is modelled whole, so columns cannot be chosen in it.")
    return (read_numpy if family(path) == "numpy" else read_market)(path, options)


def read_table(
    path: Path, options: ReadOptions, outline: Callable[[Grid, ReadOptions], Outline] = find_outline
) -> Table:
    grid: Grid
    match family(path):
        case "survey":
            return SurveyTable(path, options)
        case "parquet":
            from rankfill.files.parquet import ParquetTable

            return ParquetTable(path, options)
        case "excel":
            from rankfill.files.workbook import Worksheet

            grid = Worksheet(path, options)
        case "text":
            grid = Delimited(path, options)
        case _:
            raise InputError(f"{path.name} is not a table. Give a CSV, Excel or Parquet file.")
    return SheetTable(grid, outline(grid, options), options)
