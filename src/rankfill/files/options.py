"""What a user can say about a file when reading it unaided would go wrong."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Literal

from rankfill.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Command-line options of the same names. None leaves a choice to the reader."""

    long: bool = False
    missing: tuple[str, ...] = ()
    no_markers: bool = False
    absent: Literal["hole", "zero"] | None = None
    columns: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    header: int | None = None
    """The header's line, counted from 1; 0 for a file without one."""
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    row_features: Path | None = None
    column_features: Path | None = None
    numbers_only: bool = False
    """For a model that takes no categories, which then pass through."""

    @property
    def markers(self) -> list[str]:
        """Those of `missing`, whichever columns they are for."""
        return [split_entry(entry)[1] for entry in self.missing]


def split_entry(entry: str) -> tuple[str | None, str]:
    """The two sides of COLUMNS=TEXT; None and the entry if it names no columns, as "<=LOD"."""
    columns, _, text = entry.rpartition("=")
    return (columns, text) if re.search(r"[\w*]", columns) else (None, entry)


def find_columns(names: Sequence[str], entries: Iterable[str], option: str) -> list[int]:
    """The columns that entries list: by name, by number from 1, as FIRST:LAST or by a pattern."""
    places: dict[str, list[int]] = {str(at + 1): [at] for at in range(len(names))}
    places |= {name: [] for name in names}
    for at, name in enumerate(names):
        places[name].append(at)

    def find(part: str) -> list[int]:
        if part in places:
            return places[part]
        for cut in re.finditer(r"[:-]", part):
            first, last = places.get(part[: cut.start()]), places.get(part[cut.end() :])
            if first and last and first[0] <= last[-1]:
                return list(range(first[0], last[-1] + 1))
        if found := [at for at, name in enumerate(names) if fnmatchcase(name, part)]:
            return found
        close = get_close_matches(part, names, 1)
        mend = f"Did you mean {close[0]!r}?" if close else "Give its name or number."
        raise InputError(f"{option}: there is no column {part!r}. {mend}")

    lists = ([e] if e in places else chain(*csv.reader(e.splitlines())) for e in entries)
    return [at for part in chain(*lists) for at in find(part.strip())]


def given_types(names: Sequence[str], entries: Iterable[str]) -> dict[int, str]:
    """By position, the TYPE of each COLUMNS=TYPE. A later entry overrides an earlier one."""
    pairs = (re.split(r"=(?=\w+(?::|$))", entry, maxsplit=1) for entry in entries)
    return {at: kind for columns, kind in pairs for at in find_columns(names, [columns], "--type")}
