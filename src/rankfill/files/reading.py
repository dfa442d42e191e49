"""Opening a file by its suffix. Each format's library loads only when it is needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from rankfill.data.frames import are_labels
from rankfill.data.intake import TakenIn
from rankfill.errors import InputError
from rankfill.files.delimited import Delimited
from rankfill.files.document import Document
from rankfill.files.formats import family
from rankfill.files.frames import distinct
from rankfill.files.grid import Grid
from rankfill.files.long import LongDocument
from rankfill.files.matrices import holds_bare_matrix, read_market, read_numpy
from rankfill.files.options import ReadOptions
from rankfill.files.outline import Outline, find_outline
from rankfill.files.sheets import SheetTable
from rankfill.files.survey import SurveyTable
from rankfill.files.table import Table, as_labels
from rankfill.files.wide import WideDocument


def read_document(path: Path, options: ReadOptions) -> Document:
    """The matrix in any file but an image, with the features of its rows and columns."""
    files = (options.row_features, options.column_features)
    rows, cols = (file and read_features(file) for file in files)
    document = _read_matrix(path, options, (rows, cols))
    if any(files):
        from rankfill.data.side_information import with_features

        taken = TakenIn(document.observations, document.layout)
        document.observations = with_features(taken, (rows, cols), extend=False).observations
    return document


def read_features(path: Path) -> pl.DataFrame:
    """A table as a frame. A first column of identifiers is spelled as labels are."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    table = read_table(path, ReadOptions())
    used = [at for at in range(len(table.names)) if at not in table.empty]
    columns = table.read(dict.fromkeys(sorted(used, key=lambda at: at not in table.index)))
    cells = [column.cells for column in columns.values()]
    first = as_labels(table.held(list(columns)[:1])[0])
    labelled = are_labels(first) and (first.dtype.is_integer() or not cells[0].dtype.is_float())
    for doubt in filter(None, (column.doubt for column in list(columns.values())[labelled:])):
        raise InputError(doubt)
    names = distinct([table.title(at) for at in columns])
    return pl.DataFrame(
        dict(zip(names, [first if labelled else cells[0], *cells[1:]], strict=True))
    )


def _read_matrix(path: Path, options: ReadOptions, features: Sequence[Any]) -> Document:
    if not holds_bare_matrix(path):
        table = read_table(path, options)
        if not options.long:
            return WideDocument(table, options)
        firsts = (None if own is None else own.to_series(0) for own in features)
        return LongDocument(table, options, [own if are_labels(own) else None for own in firsts])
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
