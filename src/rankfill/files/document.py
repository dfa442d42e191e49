"""A file seen as one matrix: what goes to the model, and the way back into the file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.axis import Axis
from rankfill.data.cells import Cells, in_row_order
from rankfill.data.intake import take_in
from rankfill.data.layout import ArrayContainer, Layout
from rankfill.data.markers import refuse_suspects
from rankfill.errors import InputError
from rankfill.files import limits
from rankfill.files.dialect import Dialect
from rankfill.files.options import ReadOptions, given_types

_ELSE = "Use --save FILE in place of -o, and then `rankfill predict` for the cells you want."


@dataclass(frozen=True, eq=False)
class Fills:
    """The numbers to write, by position in the matrix. NaN leaves a cell as it is."""

    dense: Callable[[], Array]
    at: Callable[[Array, Array], Array] | None = None
    """For given rows and columns, without forming the whole matrix."""

    def at_cells(self, rows: Array, cols: Array) -> Array:
        return np.asarray(self.dense()[rows, cols] if self.at is None else self.at(rows, cols))


@dataclass(frozen=True)
class Request:
    """What the outputs are to hold."""

    everywhere: bool = False
    """Whether observed cells are replaced as well as holes."""
    pairs: str = "auto"
    """For a long file: "listed" keeps to its lines, and "all" adds each absent pair."""
    defuse: bool = True


@dataclass
class Reading:
    """How a file was understood, for the summary."""

    facts: dict[str, str] = field(default_factory=dict)
    modelled: list[str] = field(default_factory=list)
    left: list[tuple[str, str]] = field(default_factory=list)
    """Each column that is only carried through, and why."""
    warnings: list[str] = field(default_factory=list)


class Document(ABC):
    limits: Array | None = None
    """In the matrix's shape: the limit of each censored cell, and NaN elsewhere."""
    numeric: Array | slice = slice(None)
    """The matrix's columns that stand for numbers in the file."""
    dialect = Dialect()
    """How to spell a further text file, so that it opens as this one does."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options, self.reading = path, options, Reading()

    @property
    def shape(self) -> tuple[int, int]:
        return self.observations.shape

    @abstractmethod
    def check_output(self, path: Path, request: Request) -> None:
        """Refuse now what `write` could not do later."""

    @abstractmethod
    def cells(self, request: Request) -> tuple[Array, Array]:
        """The rows and columns of the cells that `write` sets."""

    @abstractmethod
    def write(self, path: Path, fills: Fills, request: Request) -> int:
        """Write the file in the format of the suffix, and return how many cells were set."""

    def _count_in(self, matrix: Array, request: Request) -> int:
        """How many cells of a whole matrix were set."""
        kept = 0 if request.everywhere else self.observations.count
        return int(np.count_nonzero(~np.isnan(matrix))) - kept

    def _take_in(self, data: Array | Cells, rows: Array | None, columns: Array | None) -> None:
        """Validate `data`, which goes by position, and give it the file's labels."""
        names = list(map(str, () if columns is None or not self.options.types else columns))
        types: Any = given_types(names or [""] * (data.shape or (0, 0))[1], self.options.types)
        try:
            self.observations, self.layout = take_in(data, types, absent=self.options.absent)
        except InputError as error:
            if isinstance(data, Cells) and rows is not None and columns is not None:
                axes = Axis("row", len(rows), rows), Axis("column", len(columns), columns)
                in_row_order(data.rows, data.cols, data.values, Layout(*axes))  # Names a repeat.
            raise InputError(f"{self.path.name}: {error}") from error
        self._label(rows, columns)
        self.observations = self.observations.timed(rows, columns)

    def _label(self, rows: Array | None, columns: Array | None) -> None:
        """The layout holds none of the file's other columns, since a saved fit would keep them."""
        down, across = Axis("row", self.shape[0], rows), Axis("column", self.shape[1], columns)
        self.layout = replace(self.layout, rows=down, columns=across, container=ArrayContainer())
        names = None if columns is None else tuple(columns.tolist())
        self.observations = replace(self.observations, column_labels=names)
        if not self.options.no_markers:
            refuse_suspects(self.observations, self.observations.categorical)


class Listed(Document):
    """A file with a line for each of some cells. An output may gain lines for the absent ones."""

    count: int
    hole_lines: Array
    """Those of the `count` lines that lack their value."""

    @abstractmethod
    def positions(self, lines: Array | slice) -> Sequence[Array]:
        """The row and the column of those lines."""

    @abstractmethod
    def write_lines(self, path: Path, lines: Array, new: Sequence[Array], request: Request) -> None:
        """`new` has the rows, columns and values of `lines`, and then of the lines to add."""

    def absent(self) -> Array:
        absent = np.ones(self.shape, bool)
        absent[tuple(self.positions(slice(None)))] = False
        return absent

    def adds_pairs(self, request: Request) -> bool:
        size = self.shape[0] * self.shape[1]
        as_listed = request.everywhere or self.options.absent == "zero"
        if request.pairs == "all":
            memory.require(60 * size, f"listing all {size:,} pairs of row and column", _ELSE)
            return True
        if request.pairs == "auto" and not as_listed and size <= limits.PAIRS:
            return True
        if not as_listed and len(self.hole_lines) == 0:
            raise InputError(
                f"No line of the file lacks its value, so there is nothing to fill but the absent "
                f"pairs of {self.shape[0]:,} rows and {self.shape[1]:,} columns, which would take "
                f"{size:,} lines (--pairs all). {_ELSE}"
            )
        return False

    def cells(self, request: Request) -> tuple[Array, Array]:
        """Those of the lines, in their order, and then the absent pairs."""
        rows, cols = self.positions(slice(None) if request.everywhere else self.hole_lines)
        if not self.adds_pairs(request):
            return rows, cols
        more_rows, more_cols = np.nonzero(self.absent())
        return np.concatenate([rows, more_rows]), np.concatenate([cols, more_cols])

    def write(self, path: Path, fills: Fills, request: Request) -> int:
        rows, cols = self.cells(request)
        lines = np.arange(self.count, dtype=np.uint32) if request.everywhere else self.hole_lines
        if len(rows) == len(lines) and self.observations.density < 1 and not request.everywhere:
            self.reading.facts["absent pairs"] = "not added (--pairs all adds them)"
        self.write_lines(path, lines, (rows, cols, values := fills.at_cells(rows, cols)), request)
        return int(np.count_nonzero(~np.isnan(values)))
