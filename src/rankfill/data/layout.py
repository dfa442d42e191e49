"""The way back from a matrix of numbers to the container that the data came in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import UNKNOWN, Axis, label_array
from rankfill.errors import InputError


class Container(Protocol):
    """Rebuilds the caller's kind of array or frame."""

    def wrap(self, matrix: Array, *, completed: bool) -> Any:
        """The container around a (rows, columns) float64 matrix, which it may keep.

        With `completed`, the observed cells are the data's own, so a column without holes keeps
        its type.
        """


@dataclass(frozen=True, eq=False)
class ArrayContainer:
    """A NumPy array, masked or not."""

    dtype: str = "float64"
    masked: bool = False
    whole: Array | None = None
    """The data itself, if it is integer or boolean and has no holes."""

    def wrap(self, matrix: Array, *, completed: bool) -> Any:
        if completed and self.whole is not None:
            matrix = self.whole.copy()
        else:
            matrix = matrix.astype(self.dtype, copy=False)
        return np.ma.masked_invalid(matrix, copy=False) if self.masked else matrix


@dataclass(frozen=True, eq=False)
class Layout:
    """All that is known of the data besides its numbers."""

    rows: Axis
    columns: Axis
    """The modelled columns only."""
    container: Container = ArrayContainer()
    carried: tuple[str, ...] = ()
    """Names of a frame's columns that are not numeric and pass through."""
    modelled: Array | None = None
    """For a frame, which of all its columns are modelled: (all columns,) bool."""

    @classmethod
    def by_position(cls, shape: tuple[int, ...], container: Container | None = None) -> Layout:
        return cls(Axis("row", shape[0]), Axis("column", shape[1]), container or ArrayContainer())

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.size, self.columns.size

    def cell_name(self, row: int, column: int) -> str:
        return f"{self.rows.name(row)}, {self.columns.name(column)}"

    def modelled_positions(self, labels: Any, *, allow_unknown: bool, mend: str) -> Array:
        """`Axis.positions` for columns. One that passes through is not unknown, but an error."""
        if self.carried:
            found = self.columns.positions(labels, allow_unknown=True)
            unknown = label_array(labels).reshape(-1)[: found.size][found.reshape(-1) == UNKNOWN]
            for name in set(map(str, unknown)).intersection(self.carried):
                raise InputError(f"The column {name!r} is not numeric, so it was not modelled.")
        return self.columns.positions(labels, allow_unknown=allow_unknown, mend=mend)
