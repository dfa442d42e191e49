"""The largest files that are read. A small file can declare, or unpack to, nearly any size."""

from pathlib import Path

from rankfill.data import memory
from rankfill.errors import InputError

TABLE_CELLS = 1_000_000_000
"""Rows times columns of a text, Parquet or NumPy file; entries of a Matrix Market file."""
SHEET_CELLS = 50_000_000
"""The rectangle that holds the used cells of a worksheet."""
WORKBOOK_BYTES = 2_000_000_000
"""A workbook once unpacked."""
WORKBOOK_RATIO = 200
"""Unpacked over packed size, past `memory.SMALL` bytes. Real workbooks stay under 30."""
SIDE = 50_000_000
"""The declared rows, or columns, of a Matrix Market file."""
PIXELS = 50_000_000
"""One image."""
PAIRS = 25_000_000
"""Pairs of row and column up to which a long file is completed with every absent pair."""


def check(path: Path, count: int, limit: int, unit: str, bytes_each: int) -> None:
    """Refuse `count` of `unit` if they are over `limit` or over the free memory."""
    if count > limit:
        raise InputError(
            f"{path.name} holds or declares {count:,} {unit}, and the limit is {limit:,}. "
            "Cut it down to the part that holds data, or split it."
        )
    memory.require(count * bytes_each, f"reading the {count:,} {unit} of {path.name}")
