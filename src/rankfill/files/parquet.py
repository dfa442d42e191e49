"""A Parquet table. Arrow carries it through, so only the columns that are filled can change."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rankfill.atomic import replacing
from rankfill.errors import InputError
from rankfill.files import limits
from rankfill.files.formats import family
from rankfill.files.options import ReadOptions
from rankfill.files.table import Edits, Table, picks


class ParquetTable(Table):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        with self._opened() as file:
            self._schema, self._about = file.schema_arrow, file.metadata
            self._pandas = self._schema.pandas_metadata or {}
        self.names, self.height = self._schema.names, self._about.num_rows
        if self.height == 0 or len(set(self.names)) < len(self.names):
            raise InputError(f"{path.name} holds no rows, or two columns of one name.")
        limits.check(path, self.height * len(self.names), limits.TABLE_CELLS, "cells", 8)
        index = self._pandas.get("index_columns", ())
        self.index = [at for at, name in enumerate(self.names) if name in index]
        self.empty = {at for at, kind in enumerate(self._schema.types) if kind == pa.null()}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """In nanoseconds, the far dates of Spark's old timestamps would overflow."""
        with limits.refusing_damage(self.path, "Parquet"), pa.OSFile(str(self.path)) as file:
            yield pq.ParquetFile(file, coerce_int96_timestamp_unit="us")

    def held(self, columns: Sequence[int]) -> list[pl.Series]:
        with self._opened() as file:
            table = file.read([self.names[at] for at in columns])
            return [_series(table[self.names[at]]) for at in columns]

    def check_output(self, path: Path, added_rows: int = 0) -> None:
        super().check_output(path, added_rows)
        for name, kind in zip(self.names, self._schema.types, strict=True):
            if family(path) != "parquet" and not _is_flat(kind):
                raise InputError(f"{path.name} cannot hold column {name!r} ({kind}). Use .parquet.")

    def write(self, path: Path, edits: Edits, defuse: bool) -> None:
        if family(path) != "parquet":
            super().write(path, edits, defuse)
            return
        with self._opened() as file:
            columns, fields = file.read().columns, list(self._schema)
        for at, rows, values in edits.by_column():
            if at in edits.labelled:
                columns[at] = columns[at].take(picks(self.height, rows, values))
            else:
                columns[at] = self.edited(at, rows, values, edits).to_arrow()
                fields[at] = fields[at].with_type(columns[at].type)
        table, added = pa.table(columns, schema=pa.schema(fields)), {}
        for at, new in edits.added.items():
            fractions = new.dtype.is_float() and pa.types.is_integer(fields[at].type)
            added[self.names[at]] = new.to_arrow().cast("double" if fractions else fields[at].type)
        if added:
            table = pa.concat_tables([table, pa.table(added)], promote_options="permissive")
        changed = {f.name for f in table.schema if f.type != self._schema.field(f.name).type}
        for entry in (e for e in self._pandas.get("columns", ()) if e.get("field_name") in changed):
            entry.update(pandas_type="float64", numpy_type="float64")
        metadata = self._schema.metadata or {}
        metadata |= {b"pandas": json.dumps(self._pandas)} if self._pandas else {}
        codec = self._about.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
        with replacing(path) as draft:
            pq.write_table(table.replace_schema_metadata(metadata), draft, compression=codec)


def _is_flat(kind: Any) -> bool:
    """Whether a cell is a number, a time or text."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    texts = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
    return bool(pa.types.is_primitive(kind) or pa.types.is_decimal128(kind) or kind in texts)


def _series(cells: Any) -> pl.Series:
    """Of what is not flat, polars sees nothing. It knows no time zones such as +05:30."""
    if not _is_flat(cells.type):
        return pl.repeat([], len(cells), dtype=pl.List(pl.Null), eager=True)
    if (getattr(cells.type, "tz", None) or "UTC")[0] in "+-":
        cells = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
    if not pa.types.is_dictionary(cells.type):
        return pl.Series(pl.from_arrow(cells, rechunk=False))
    levels = pl.Series(cells.unify_dictionaries().chunk(0).dictionary).cast(pl.String)
    text = pl.Series(cells.cast(cells.type.value_type)).cast(pl.String)
    return text.cast(pl.Enum(levels) if cells.type.ordered else pl.Categorical())
