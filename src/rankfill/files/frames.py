"""Writing a table that has no file of its own to follow: as text, a workbook or Parquet."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from rankfill.atomic import replacing
from rankfill.errors import InputError
from rankfill.files.delimited import Dialect, quoted, write_text
from rankfill.files.formats import family
from rankfill.files.formulas import defused, note_formulas

_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384
_BATCH_CELLS = 2**21
_TEXT = pl.selectors.string() | pl.selectors.categorical() | pl.selectors.enum()


def check_table_target(path: Path, rows: int, columns: int) -> None:
    """Refuse a format that cannot hold a new table of this size, header included."""
    kind = family(path)
    if kind not in ("text", "excel", "parquet") or path.suffix.lower() in (".xls", ".xlsm"):
        raise InputError(
            f"{path.name} cannot take this table. Name a .csv, .xlsx or .parquet file."
        )
    if kind == "excel" and (rows > _EXCEL_ROWS or columns > _EXCEL_COLUMNS):
        raise InputError(
            f"{path.name} would need {rows:,} rows and {columns:,} columns, and a worksheet ends "
            f"at {_EXCEL_ROWS:,} and {_EXCEL_COLUMNS:,}. Name a .csv or .parquet file."
        )


def write_frame(
    path: Path, frame: pl.LazyFrame, names: Sequence[str] | None, dialect: Dialect, defuse: bool
) -> list[str]:
    """Write `frame` under the header `names`, which may repeat. Returns any warnings."""
    warnings: list[str] = []
    with replacing(path) as draft:
        if family(path) == "parquet":
            own = frame.collect_schema().names()
            distinct = _distinct(names or [""] * len(own))
            frame.rename(dict(zip(own, distinct, strict=True))).sink_parquet(draft)
        elif family(path) == "excel":
            _write_workbook(draft, frame, names)
        else:
            dialect = dialect.suited_to(path)
            write_text(draft, _with_header(frame, names, dialect, defuse, warnings), dialect)
    return warnings


def _with_header(
    frame: pl.LazyFrame,
    names: Sequence[str] | None,
    dialect: Dialect,
    defuse: bool,
    warnings: list[str],
) -> Iterator[str]:
    formulas = 0
    if names is not None:
        header = pl.Series(names, dtype=pl.String)
        header, formulas = defused(header) if defuse else (header, 0)
        yield quoted(header, dialect.separator).str.join(dialect.separator).item() + dialect.newline
    for piece, count in csv_pieces(frame, dialect, defuse):
        formulas += count
        yield piece
    note_formulas(formulas, warnings)


def csv_pieces(frame: pl.LazyFrame, dialect: Dialect, defuse: bool) -> Iterator[tuple[str, int]]:
    """Runs of lines, each with the number of formulas that were defused in it."""
    for batch in _batches(frame):
        texts = batch.select(_TEXT.cast(pl.String)).get_columns() if defuse else []
        safe = [defused(text) for text in texts]
        piece = batch.with_columns(text for text, _ in safe).write_csv(
            include_header=False,
            separator=dialect.separator,
            line_terminator=dialect.newline,
            decimal_comma=dialect.decimal == ",",
        )
        yield piece, sum(count for _, count in safe)


def _batches(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    return iter(
        frame.collect_batches(chunk_size=max(1024, _BATCH_CELLS // len(frame.collect_schema())))
    )


def _distinct(names: Sequence[str]) -> list[str]:
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name or f"column_{position}"
        while name in taken:
            name = f"{name}_{position}"
        taken[name] = None
    return list(taken)


def _write_workbook(path: Path, frame: pl.LazyFrame, names: Sequence[str] | None) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if isinstance(value, int) and abs(value) >= 10**15:  # Excel keeps 15 digits.
            value = str(value)
        if isinstance(value, str | bytes | list | dict) or getattr(value, "tzinfo", None):
            text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
            text.data_type = "s"  # Else openpyxl makes a formula of text that starts with "=".
            return text
        return value

    if names is not None:
        sheet.append([cell(name or None) for name in names])
    for batch in _batches(frame):
        for row in batch.iter_rows():
            sheet.append([cell(value) for value in row])
    book.save(path)
