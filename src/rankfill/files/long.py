"""A table with a line for each cell: its row, its column and its value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.cells import Cells
from rankfill.errors import InputError
from rankfill.files.document import Fills, Listed, Reading, Request
from rankfill.files.matrices import holds_bare_matrix, write_matrix
from rankfill.files.options import ReadOptions
from rankfill.files.table import Edits, Table, as_labels

ROLES = ("row", "column", "value")
_LOOK_UP_TABLE = 2**23
_SORTS_AS_TEXT = (
    r"^[0-9]{4}(?:[-/][0-9]{2}(?:[-/][0-9]{2}(?:[ T][0-9:.]+Z?)?)?|[- ]?Q[1-4]|-?W[0-9]{2})$"
)


def leading_columns(table: Table, options: ReadOptions, roles: tuple[str, ...]) -> list[int]:
    """The columns that play `roles`: those of --columns, or else the first that hold anything."""
    if options.columns:
        columns = table.find(options.columns, "--columns")
    else:
        skipped = set(table.find(options.exclude, "--exclude"))
        if table.has_header and table.names[0] in ("", "Unnamed: 0"):
            skipped.add(0)  # The line numbers that pandas and R write.
        used = sorted(set(range(len(table.names))).difference(table.empty, skipped))
        columns = by_name(table.names, used, len(roles))
    if len(set(columns)) != len(roles) or len(columns) != len(roles):
        raise InputError(
            f"{table.path.name} needs a column for each of: {', '.join(roles)}. Name them in that "
            f"order with --columns, or check the separator (--separator)."
        )
    return columns


def by_name(names: Sequence[str], columns: list[int], count: int) -> list[int]:
    """The first `count` columns, but for names that say what a column is, as MovieLens's do."""

    def named(pattern: str) -> list[int]:
        return [at for at in columns if re.fullmatch(pattern, names[at], re.IGNORECASE)]

    rows, cols = named(r"(user|row)[ _]?(id)?")[:1], named(r"(item|movie|col|column)[ _]?(id)?")[:1]
    values = named(r"rating|value|val|score")[:1] if count == 3 else []
    others = [at for at in columns if at not in rows + cols + values]
    if rows and cols:
        others.sort(key=lambda at: at in named(r"timestamp|time|date"))
    spare = iter(others)
    picks = [own[0] if own else next(spare, None) for own in (rows, cols, values)[:count]]
    return [at for at in picks if at is not None]


class _Axis:
    """The distinct labels of one column in the order of the matrix, and each line's position."""

    def __init__(self, table: Table, column: int, more: pl.Series | None = None) -> None:
        """`more` are labels that count even if the column lacks them."""
        cells = table.labels(column)
        if cells.has_nulls() or cells.dtype.is_nested():
            line = int(cells.is_null().arg_max() or 0)
            raise InputError(f"{table.place(line, column)} has no label. Give it one, or drop it.")
        distinct = cells.to_frame().lazy().unique().collect(engine="streaming").to_series().sort()
        if more is not None:
            more = more.cast(pl.String).drop_nulls().unique()
            more = more.filter(~more.is_in(as_labels(distinct).cast(pl.String).implode()))
            distinct = (
                distinct.append(more.cast(distinct.dtype, strict=False).drop_nulls())
                .unique()
                .sort()
            )
        labels = as_labels(distinct)
        if labels.n_unique() < len(labels):  # Parquet labels that differ by spaces alone.
            labels = distinct.cast(pl.String)
        table.warn_of_twins(column, labels)
        self.ordered = distinct.dtype.is_numeric() or distinct.dtype.is_temporal()
        if not self.ordered:
            numbers = labels.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
            key = labels if numbers.has_nulls() else numbers
            self.ordered = key is numbers or labels.str.contains(_SORTS_AS_TEXT).all()
            distinct, labels = distinct.gather(key.arg_sort()), labels.gather(key.arg_sort())
        self.distinct, self.labels = distinct, labels.to_numpy()
        places = np.arange(len(distinct), dtype=np.int32)
        if distinct.dtype.is_integer() and 0 <= distinct[0] <= distinct[-1] < _LOOK_UP_TABLE:
            look_up = np.empty(distinct[-1] + 1, np.int32)  # Ten times as quick as hashing.
            look_up[self.labels] = places
            self.positions = look_up[cells.to_numpy()]
        else:
            self.positions = cells.replace_strict(distinct, pl.Series(places)).to_numpy()


class LongDocument(Listed):
    def __init__(
        self, table: Table, options: ReadOptions, more: Sequence[pl.Series | None] = (None, None)
    ) -> None:
        self.table, self.count = table, table.height
        self.columns = leading_columns(table, options, ROLES)
        (row, column, value), last = map(table.title, self.columns), self.columns[2]
        # The type of the file's column of values is that of all the matrix's columns.
        types = tuple(re.sub(f"^{re.escape(value)}=", "*=", entry) for entry in options.types)
        super().__init__(table.path, replace(options, types=types))
        self._axes = rows, cols = [_Axis(table, self.columns[at], more[at]) for at in (0, 1)]
        if (read := table.read({last: "numbers"})[last]).doubt:
            raise InputError(read.doubt)
        table.modelled, self.dialect = {last: read.cells}, table.dialect
        values = (read.cells if read.cells.dtype.is_float() else read.cells.cast(float)).to_numpy()
        self.hole_lines = np.flatnonzero(np.isnan(values))
        cells = Cells(rows.positions, cols.positions, values, (len(rows.labels), len(cols.labels)))
        self._take_in(cells, rows.labels, cols.labels)
        unordered = (not rows.ordered, not cols.ordered)
        self.observations = replace(self.observations, unordered=unordered)
        if np.ndim(read.limits):
            memory.require(24 * self.shape[0] * self.shape[1], "the limits of the censored cells")
            self.limits = np.full(self.shape, np.nan)
            self.limits[rows.positions, cols.positions] = read.limits
        others = sorted(set(range(len(table.names))).difference(self.columns, table.empty))
        left = [(table.title(at), "not a row, column or value") for at in others]
        facts = table.facts | {"row labels": row, "column labels": column}
        self.reading = Reading(facts, [value], left, table.warnings)

    def positions(self, lines: Array | slice) -> Sequence[Array]:
        return [axis.positions[lines] for axis in self._axes]

    def check_output(self, path: Path, request: Request) -> None:
        size = self.shape[0] * self.shape[1]
        if holds_bare_matrix(path):
            memory.require(16 * size, f"the dense matrix for {path.name}", "Name a table format.")
        else:
            self.table.check_output(path, size - self.count if self.adds_pairs(request) else 0)

    def write(self, path: Path, fills: Fills, request: Request) -> int:
        if not holds_bare_matrix(path):
            return super().write(path, fills, request)
        write_matrix(path, matrix := fills.dense())
        return self._count_in(matrix, request)

    def write_lines(self, path: Path, lines: Array, new: Sequence[Array], request: Request) -> None:
        *places, more = (part[len(lines) :] for part in new)
        labels = [axis.distinct.gather(at) for axis, at in zip(self._axes, places, strict=True)]
        added = dict(zip(self.columns, [*labels, pl.Series(more, nan_to_null=True)], strict=True))
        known = ~np.isnan(values := new[2][: len(lines)])
        column = np.broadcast_to(self.columns[2], known.sum())
        edits = Edits(lines[known], column, values[known], added if len(more) else {})
        self.table.write(path, edits, request.defuse)
