"""What a user can say about a file when reading it unaided would go wrong."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a command-line option of the same name. None leaves it to the reader."""

    long: bool = False
    missing: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    header: int | None = None
    """The header's line, counted from 1; 0 for a file without one."""
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
