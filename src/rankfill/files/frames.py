"""Writing a table that has no file of its own to follow, so that its text stays text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from rankfill.atomic import replacing
from rankfill.errors import InputError
from rankfill.files import numbers
from rankfill.files.dialect import Dialect, write_text
from rankfill.files.formats import family, suffix
from rankfill.phrases import counted

_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384
_BATCH_CELLS = 2**21
# "=" always opens a formula. So do + - and @, but labels such as "-control", "+/+" and "@ana"
# can compute nothing: it takes a call, a link, an operator or a cell's address.
_FORMULA = (
    r'(?s)^"?\s*(?:=.*[\w"]'
    r"|[+\-@].*\w.*[(|!]|[+\-@].*[(|!].*\w"
    r"|[+\-@].*\w\s*[-+*/^&=<>]\s*\w"
    r'|[+\-]\$?[A-Z]{1,3}\$?[0-9]+"?$)'
)


def check_table_target(path: Path, rows: int, columns: int) -> None:
    """Refuse a format that cannot hold a new table of this size, header included."""
    if family(path) not in ("text", "parquet") and suffix(path) != ".xlsx":
        raise InputError(f"{path.name} cannot take this table. Name a .csv, .xlsx or .parquet.")
    if family(path) == "excel" and (rows > _EXCEL_ROWS or columns > _EXCEL_COLUMNS):
        raise InputError(
            f"{path.name} would need {rows:,} rows and {columns:,} columns, and a worksheet ends "
            f"at {_EXCEL_ROWS:,} and {_EXCEL_COLUMNS:,}. Name a .csv or .parquet file."
        )


def write_frame(
    path: Path, frame: pl.DataFrame, names: Sequence[str] | None, dialect: Dialect, defuse: bool
) -> list[str]:
    """Write `frame` under the header `names`, which may repeat. Returns any warnings."""
    if family(path) == "text":
        header = pl.DataFrame([[name or None] for name in names or ()], orient="col")
        dialect = dialect.suited_to(path)
        pieces = chain(*(csv_pieces(part, dialect, defuse) for part in (header, frame)))
        return write_pieces(path, pieces, dialect)
    with replacing(path) as draft:
        if family(path) == "parquet":
            own = distinct(
                [name or f"column_{at}" for at, name in enumerate(names or [""] * frame.width, 1)]
            )
            frame.rename(dict(zip(frame.columns, own, strict=True))).write_parquet(draft)
        else:
            _write_workbook(draft, chain([names] if names else [], frame.iter_rows()))
    return []


def write_pieces(path: Path, pieces: Iterable[tuple[str, int]], dialect: Dialect) -> list[str]:
    """Write runs of lines, each given with its count of defused formulas. Returns any warnings."""
    count = 0
    write_text(path, (text for text, more in pieces if (count := count + more) >= 0), dialect)
    warning = (
        f"An apostrophe now stands before {counted(count, 'text cell')} that a spreadsheet would "
        "run as a formula. --verbatim leaves such text as it is."
    )
    return [warning] if count else []


def csv_pieces(frame: pl.DataFrame, dialect: Dialect, defuse: bool) -> Iterator[tuple[str, int]]:
    frame = frame.with_columns(pl.selectors.duration().dt.to_string())
    for batch in frame.iter_slices(max(1024, _BATCH_CELLS // (frame.width + 1))):
        words = (c for c in batch if defuse and c.dtype in (pl.String, pl.Categorical, pl.Enum))
        safe = [defused(column.cast(pl.String)) for column in words]
        piece = batch.with_columns(text for text, count in safe if count).write_csv(
            include_header=False,
            separator=dialect.separator,
            line_terminator=dialect.newline,
            decimal_comma=dialect.decimal == ",",
        )
        yield piece, sum(count for _, count in safe)


def defused(text: pl.Series) -> tuple[pl.Series, int]:
    """`text` with an apostrophe before each formula, inside any quotes, and how many there were."""
    if len(at := text.str.contains(_FORMULA).arg_true()):
        bare = text.gather(at).str.strip_chars('"')
        at = at.filter(numbers.parse(bare)[1] == numbers.TEXT)  # -1e-5 is no formula.
        text = text.clone().scatter(at, text.gather(at).str.replace(r'^( *"|)', "${1}'"))
    return text, len(at)


def quoted(text: pl.Series, separator: str) -> pl.Series:
    """Fields in quotes where they need them."""
    needs = text.str.contains_any([separator, '"', "\n", "\r"]).fill_null(False)
    if not needs.any():
        return text
    return ('"' + text.str.replace_all('"', '""', literal=True) + '"').zip_with(needs, text)


def distinct(names: Sequence[str]) -> list[str]:
    """With its position after each name that comes again."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        while name in taken:
            name = f"{name}_{position}"
        taken[name] = None
    return list(taken)


def _write_workbook(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cell(value: Any) -> Any:
        if value == "" or (isinstance(value, float) and not math.isfinite(value)):
            return None
        too_long = isinstance(value, int) and abs(value) >= 10**15  # Excel keeps 15 digits.
        if too_long or isinstance(value, str) or getattr(value, "tzinfo", None):
            value = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
            value.data_type = "s"  # Else openpyxl makes a formula of text that starts with "=".
        return value

    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(path)
