"""A Parquet table, read column by column as each is needed and never held whole."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.atomic import replacing
from rankfill.errors import InputError
from rankfill.files import limits, numbers
from rankfill.files.formats import family
from rankfill.files.options import ReadOptions
from rankfill.files.table import STRAY_MEND, Edits, Table


@contextmanager
def parquet_errors(path: Path) -> Iterator[None]:
    """Columns are decoded as they are asked for, so damage can show at any step of reading."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path.name} cannot be read as Parquet: {cause}") from error


class ParquetTable(Table):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options, self.has_header = path, options, True
        self.facts, self.warnings = {}, []
        scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        schema = scan.collect_schema()
        self.names, self._types = schema.names(), schema.dtypes()
        self._scan = scan.rename({name: str(at) for at, name in enumerate(self.names)})
        self.height = scan.select(pl.len()).collect().item()
        if self.height == 0:
            raise InputError(f"{path.name} holds no rows.")
        limits.check(path, self.height * len(self.names), limits.TABLE_CELLS, "cells", 8)
        self._metadata = pl.read_parquet_metadata(path.resolve())
        index = json.loads(self._metadata.get("pandas", "{}")).get("index_columns", ())
        self.contents = [
            "index" if name in index else _content(dtype) for name, dtype in schema.items()
        ]
        self._numbers: dict[int, pl.Series] = {}

    def place(self, row: int, column: int) -> str:
        return f"{self.path.name}, row {row + 1} of column {self.names[column]!r}"

    def numbers(self, columns: Sequence[int]) -> tuple[Array, Array | None]:
        frame = self._scan.select(map(str, columns)).collect()
        narrow = all(self._types[column] == pl.Float32 for column in columns)
        values = np.empty((len(columns), self.height), np.float32 if narrow else np.float64).T
        limits = None
        for at, (column, cells) in enumerate(zip(columns, frame.get_columns(), strict=True)):
            if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
                read = cells.cast(pl.Float32 if narrow else pl.Float64).to_numpy()
                censored, bad = None, np.isinf(read)
            else:
                read, kinds = numbers.parse(cells.cast(pl.String), self.options.missing)
                censored = (kinds & numbers.CENSORED) > 0
                bad = np.isin(kinds & numbers.KIND, (numbers.TEXT, numbers.COMMA_OR_GROUP))
                self._numbers[column] = pl.Series(read, nan_to_null=True)
            if bad.any():
                row = int(bad.argmax())
                raise InputError(
                    f"{self.place(row, column)} holds {cells[row]!r} in a column of numbers. "
                    + STRAY_MEND
                )
            values[:, at] = read
            if censored is not None and censored.any():
                limits = np.full(values.shape, np.nan) if limits is None else limits
                limits[censored, at], values[censored, at] = read[censored], np.nan
        return numbers.blank_out(values, self.options.missing), limits

    def peek(self, columns: Sequence[int], rows: int) -> Array:
        return self._scan.select(map(str, columns)).head(rows).cast(pl.Float64).collect().to_numpy()

    def labels(self, column: int) -> pl.LazyFrame:
        return self._scan.select(label=str(column))

    def frame(self, edits: Edits) -> pl.LazyFrame:
        changes = list(edits.by_column())
        originals = self._scan.select(str(column) for column, _, _ in changes).collect()
        edited = []
        for (column, rows, values), cells in zip(changes, originals.get_columns(), strict=True):
            cells = self._numbers.get(column, cells).alias(str(column))
            cells = cells if cells.dtype.is_float() else cells.cast(pl.Float64)
            edited.append(
                cells.scatter(rows, pl.Series(values, nan_to_null=True).cast(cells.dtype))
            )
        if len(edited) <= 1:
            return edits.appended_to(self._scan.with_columns(edited))
        # `with_columns` takes time that grows with the square of the number of columns.
        whole = self._scan.collect().to_dict() | {cells.name: cells for cells in edited}
        return edits.appended_to(pl.LazyFrame(whole))

    def check_output(self, path: Path, added_rows: int = 0) -> None:
        super().check_output(path, added_rows)
        for name, dtype in zip(self.names, self._types, strict=True):
            if family(path) == "text" and (dtype.is_nested() or dtype in (pl.Binary, pl.Duration)):
                raise InputError(
                    f"A text file cannot hold column {name!r}, of type {dtype}. Write .parquet."
                )

    def write(self, path: Path, edits: Edits, defuse: bool) -> None:
        if family(path) != "parquet":
            super().write(path, edits, defuse)
            return
        frame = self.frame(edits).rename({str(at): name for at, name in enumerate(self.names)})
        metadata = self._metadata
        if frame.collect_schema().dtypes() != self._types:  # These two describe the old types.
            metadata = {k: v for k, v in metadata.items() if k not in ("ARROW:schema", "pandas")}
        with replacing(path) as draft:
            frame.sink_parquet(draft, metadata=metadata)


def _content(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "numbers"
    if dtype.is_temporal():
        return "date"
    return {pl.Boolean: "true or false", pl.Null: "empty"}.get(type(dtype), "text")
