"""A table with a line for each cell: its row, its column and its value."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.cells import Cells
from rankfill.errors import InputError
from rankfill.files.document import Document, Fills, Reading, Request
from rankfill.files.matrices import holds_bare_matrix, write_matrix
from rankfill.files.options import ReadOptions
from rankfill.files.pairs import absent_pairs, adds_pairs
from rankfill.files.roles import marker_warnings
from rankfill.files.table import Edits, Table, as_labels

_BATCH = 2**22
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
        used = (at for at, content in enumerate(table.contents) if content != "empty")
        columns = _by_name(table, [at for at in used if at not in skipped], len(roles))
    if len(set(columns)) != len(roles) or len(columns) != len(roles):
        raise InputError(
            f"{table.path.name} needs a column for each of: {', '.join(roles)}. Name them in that "
            f"order with --columns, or check the separator (--separator)."
        )
    return columns


def _by_name(table: Table, columns: list[int], count: int) -> list[int]:
    """The first `count` columns, but for names that say what a column is, as MovieLens's do."""

    def named(pattern: str) -> list[int]:
        return [at for at in columns if re.fullmatch(pattern, table.names[at], re.IGNORECASE)]

    rows, cols = named(r"(user|row)[ _]?(id)?")[:1], named(r"(item|movie|col|column)[ _]?(id)?")[:1]
    values = named(r"rating|value|val|score")[:1] if count == 3 else []
    others = [at for at in columns if at not in rows + cols + values]
    if rows and cols:
        others.sort(key=lambda at: at in named(r"timestamp|time|date"))
    spare = iter(others)
    picks = [own[0] if own else next(spare, None) for own in (rows, cols, values)[:count]]
    return [at for at in picks if at is not None]


def _warn_of_twins(labels: pl.Series, title: str, warnings: list[str]) -> None:
    plain = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    if (twins := plain.is_duplicated()).any():
        first, second = labels.filter(plain == plain.filter(twins)[0])[:2]
        warnings.append(
            f"{title} has both {first!r} and {second!r}, which count as different labels. If they "
            "are one, spell them alike."
        )


class _Axis:
    """The distinct labels of one column, in the order of the matrix."""

    def __init__(self, table: Table, column: int) -> None:
        self._column = table.labels(column)
        distinct = self._column.unique().collect(engine="streaming").to_series().sort()
        if distinct.has_nulls():
            line = self._column.select(pl.col("label").is_null().arg_max()).collect().item()
            raise InputError(f"{table.place(line, column)} has no label. Give it one, or drop it.")
        labels = as_labels(distinct)
        if labels.n_unique() < len(labels):  # Parquet labels that differ by spaces alone.
            labels = distinct.cast(pl.String)
        if labels.dtype == pl.String:
            _warn_of_twins(labels, table.title(column), table.warnings)
        self.ordered = distinct.dtype.is_numeric() or distinct.dtype.is_temporal()
        if not self.ordered:
            numbers = labels.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
            key = labels if numbers.has_nulls() else numbers
            self.ordered = key is numbers or labels.str.contains(_SORTS_AS_TEXT).all()
            distinct, labels = distinct.gather(key.arg_sort()), labels.gather(key.arg_sort())
        self.distinct, self.labels = distinct, labels.to_numpy()

    def positions(self, count: int) -> Array:
        """(count,) int32: the position of each line's label, looked up a batch at a time."""
        found, done, look_up = np.empty(count, np.int32), 0, self._look_up()
        for batch in self._column.collect_batches(chunk_size=_BATCH):
            found[done : done + len(batch)] = look_up(batch.to_series())
            done += len(batch)
        return found

    def _look_up(self) -> Callable[[pl.Series], Array]:
        places, labels = np.arange(len(self.distinct), dtype=np.int32), self.labels
        whole = self.distinct.dtype.is_integer() and labels.dtype.kind == "i"
        if whole and 0 <= labels[0] <= labels[-1] < 2 * _BATCH:
            table = np.empty(labels[-1] + 1, np.int32)  # Ten times as quick as hashing.
            table[labels] = places
            return lambda batch: table[batch.to_numpy()]
        return lambda batch: batch.replace_strict(self.distinct, pl.Series(places)).to_numpy()


class LongDocument(Document):
    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self.path = table, table.path
        self.columns = leading_columns(table, options, ("row", "column", "value"))
        values, limits = table.numbers(self.columns[2:])
        self.dialect = table.dialect
        table.warnings += marker_warnings(values, [table.title(self.columns[2])])
        self._axes = [_Axis(table, column) for column in self.columns[:2]]
        rows, cols = (axis.positions(table.height) for axis in self._axes)
        # Of all the lines only the holes are kept: the model has its own copy of the rest.
        self._hole_lines = np.flatnonzero(np.isnan(values[:, 0]))
        self._holes = rows[self._hole_lines], cols[self._hole_lines]
        row_axis, column_axis = self._axes
        shape = len(row_axis.labels), len(column_axis.labels)
        if limits is not None:
            memory.require(24 * shape[0] * shape[1], "the limits of the censored cells")
            self.limits = np.full(shape, np.nan)
            self.limits[rows, cols] = limits[:, 0]
        self._take_in(
            Cells(rows, cols, values[:, 0], shape),
            row_axis.labels,
            column_axis.labels,
            (not row_axis.ordered, not column_axis.ordered),
        )
        row, column, value = map(table.title, self.columns)
        left = [
            (table.title(at), "not a row, column or value")
            for at, content in enumerate(table.contents)
            if at not in self.columns and content != "empty"
        ]
        facts = table.facts | {"row labels": row, "column labels": column}
        self.reading = Reading(facts, [value], left, table.warnings)

    def _adds_pairs(self, request: Request) -> bool:
        listed = self.table.height if request.everywhere else len(self._hole_lines)
        return adds_pairs(self.shape, request, listed)

    def check_output(self, path: Path, request: Request) -> None:
        size = self.shape[0] * self.shape[1]
        if holds_bare_matrix(path):
            memory.require(16 * size, f"the dense matrix for {path.name}", "Name a table format.")
        else:
            added = size - self.table.height if self._adds_pairs(request) else 0
            self.table.check_output(path, added)

    def cells(self, request: Request) -> tuple[Array, Array]:
        """Those of the lines, in their order, and then the absent pairs."""
        rows, cols = self._holes
        if request.everywhere:
            rows, cols = (axis.positions(self.table.height) for axis in self._axes)
        if not self._adds_pairs(request):
            return rows, cols
        seen = self.observations
        more_rows, more_cols = absent_pairs(self.shape, (seen.rows, seen.cols), self._holes)
        return np.concatenate([rows, more_rows]), np.concatenate([cols, more_cols])

    def write(self, path: Path, fills: Fills, request: Request) -> int:
        if holds_bare_matrix(path):
            write_matrix(path, matrix := fills.dense())
            return matrix.size - (0 if request.everywhere else self.observations.count)
        rows, cols = self.cells(request)
        values = fills.at_cells(rows, cols)
        lines = (
            np.arange(self.table.height, dtype=np.uint32)
            if request.everywhere
            else self._hole_lines
        )
        listed, added = len(lines), {}
        if len(values) > listed:
            labels = [
                a.distinct.gather(p[listed:]) for a, p in zip(self._axes, (rows, cols), strict=True)
            ]
            new = pl.Series(values[listed:], nan_to_null=True)
            added = dict(zip(self.columns, [*labels, new], strict=True))
        elif not request.everywhere and self.table.height < self.shape[0] * self.shape[1]:
            self.reading.facts["absent pairs"] = "not added (--pairs all adds them)"
        del rows, cols
        count = int(np.count_nonzero(~np.isnan(values)))
        values = values[:listed]
        if (unknown := np.isnan(values)).any():
            lines, values = lines[~unknown], values[~unknown]
        column = np.broadcast_to(self.columns[2], len(lines))
        self.table.write(path, Edits(lines, column, values, added), request.defuse)
        return count
