"""Refusing files that are damaged or too large. A small one can unpack to nearly any size."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankfill.data import memory
from rankfill.errors import InputError

TABLE_CELLS = 1_000_000_000
"""Rows times columns of a table or a NumPy file; entries of a Matrix Market file."""
SHEET_CELLS = 50_000_000
"""The rectangle that holds the used cells of a worksheet."""
TEXT_BYTES, WORKBOOK_BYTES = 20_000_000_000, 2_000_000_000
PACKING_RATIO = 200
"""Unpacked over packed size, past `memory.SMALL` bytes. Real tables stay under 30."""
SIDE = 50_000_000
"""The declared rows, or columns, of a Matrix Market file."""
PIXELS = 50_000_000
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


def check_unpacked(path: Path, unpacked: int, packed: int, limit: int) -> None:
    most = min(limit, max(memory.SMALL, PACKING_RATIO * packed))
    check(path, unpacked, most, "bytes or more once unpacked", 3)


@contextmanager
def refusing_damage(path: Path, kind: str) -> Iterator[None]:
    """Each library and codec has its own errors for a file that it cannot read."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path.name} cannot be read as {kind}: {error}") from error
