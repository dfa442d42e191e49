"""A file seen as one matrix: what goes to the model, and the way back into the file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import Axis
from rankfill.data.cells import Cells, in_row_order
from rankfill.data.intake import observe
from rankfill.data.layout import Layout
from rankfill.data.observations import Observations
from rankfill.errors import InputError
from rankfill.files.delimited import Dialect

_CHUNK = 2**22


@dataclass(frozen=True, eq=False)
class Fills:
    """The numbers to write, by position in the matrix. NaN leaves a cell as it is."""

    dense: Callable[[], Array]
    at: Callable[[Array, Array], Array] | None = None
    """For given rows and columns, without forming the whole matrix."""

    def at_cells(self, rows: Array, cols: Array) -> Array:
        if self.at is None:
            return np.asarray(self.dense()[rows, cols])
        values = np.empty(len(rows))
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            values[part] = self.at(rows[part], cols[part])
        return values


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
    path: Path
    observations: Observations
    layout: Layout
    """The labels that the file gives to the rows and columns."""
    limits: Array | None = None
    """In the matrix's shape: the limit of each censored cell, and NaN elsewhere."""
    reading: Reading
    dialect = Dialect()
    """How to spell a further text file, so that it opens as this one does."""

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

    def _take_in(
        self,
        data: Array | Cells,
        rows: Array | None = None,
        columns: Array | None = None,
        unordered: tuple[bool, bool] = (False, False),
    ) -> None:
        """Validate `data`, which goes by position, and give it the file's labels."""
        height, width = data.shape or (0, 0)
        self.layout = Layout(Axis("row", height, rows), Axis("column", width, columns))
        try:
            observations = observe(data)
        except InputError as error:
            if isinstance(data, Cells):  # Names a repeated cell by its labels.
                in_row_order(data.rows, data.cols, data.values, self.layout)
            raise InputError(f"{self.path.name}: {error}") from error
        names = None if columns is None else tuple(columns.tolist())
        self.observations = replace(observations, unordered=unordered, column_labels=names)


def cells_to_set(matrix: Array, request: Request) -> tuple[Array, Array]:
    """The holes of a dense matrix in row order, or all its cells."""
    rows, cols = np.nonzero(np.ones(matrix.shape, bool) if request.everywhere else np.isnan(matrix))
    return rows, cols
