"""A table whose number columns are the matrix."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.files.document import Document, Fills, Reading, Request, cells_to_set
from rankfill.files.matrices import holds_bare_matrix, write_matrix
from rankfill.files.options import ReadOptions
from rankfill.files.roles import choose_columns, marker_warnings
from rankfill.files.table import Edits, Table, as_labels

_LABEL_CANDIDATES = 4


class WideDocument(Document):
    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self.path = table, table.path
        self.columns, left = choose_columns(table, options)
        self.values, self.limits = table.numbers(self.columns)
        self.dialect = table.dialect
        table.warnings += marker_warnings(self.values, list(map(table.title, self.columns)))
        names = [table.title(column) for column in self.columns]
        shown = [
            (table.title(at), why) for at, why in left.items() if table.names[at] or why != "empty"
        ]
        self.reading = Reading(table.facts, names, shown, table.warnings)
        columns = as_labels(pl.Series(names)).to_numpy() if table.has_header else None
        self._take_in(self.values, self._row_labels(left), columns)

    def _row_labels(self, left: dict[int, str]) -> Array | None:
        """The first column left out that tells all the rows apart."""
        candidates = [column for column in left if self.table.contents[column] != "empty"]
        candidates.sort(key=lambda column: left[column] != "index")  # pandas stores it last.
        for column in candidates[:_LABEL_CANDIDATES]:
            labels = self.table.labels(column).collect().to_series()
            if labels.dtype.is_nested() or labels.dtype == pl.Binary or labels.has_nulls():
                continue
            if (labels := as_labels(labels)).n_unique() == len(labels):
                self.reading.facts["row labels"] = self.table.title(column)
                return labels.to_numpy()
        return None

    def check_output(self, path: Path, request: Request) -> None:
        if not holds_bare_matrix(path):
            self.table.check_output(path)

    def cells(self, request: Request) -> tuple[Array, Array]:
        return cells_to_set(self.values, request)

    def write(self, path: Path, fills: Fills, request: Request) -> int:
        matrix, (rows, cols) = fills.dense(), self.cells(request)
        values = matrix[rows, cols]
        known = ~np.isnan(values)
        if holds_bare_matrix(path):
            write_matrix(path, matrix)
        else:
            edits = Edits(rows[known], np.array(self.columns)[cols[known]], values[known])
            self.table.write(path, edits, request.defuse)
        return int(known.sum())
