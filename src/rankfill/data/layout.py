"""The way back from a matrix of numbers to the container that the data came in."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import UNKNOWN, Axis, label_array
from rankfill.data.column_types import Kind
from rankfill.data.markers import Markers
from rankfill.errors import InputError


class Container(Protocol):
    """Rebuilds the caller's kind of array or frame."""

    def wrap(self, matrix: Array, *, completed: bool, ranked: bool = False) -> Any:
        """The container around a (rows, columns) float64 matrix, which it may keep.

        With `completed`, the observed cells are the data's own, so a column without holes keeps
        its type, and holes among labels are filled. With `ranked` the numbers are quantiles, which
        ordered labels can show. Otherwise a column of labels passes through.
        """


@dataclass(frozen=True, eq=False)
class ArrayContainer:
    """A NumPy array, masked or not."""

    dtype: str = "float64"
    masked: bool = False
    whole: Array | None = None
    """The data itself, if it is integer or boolean and has no holes."""
    carried: tuple[Array, Array] | None = None
    """The positions and the values of the columns that pass through."""

    def wrap(self, matrix: Array, *, completed: bool, ranked: bool = False) -> Any:
        if completed and self.whole is not None:
            matrix = self.whole.copy()
        elif self.carried is not None:
            places, values = self.carried
            matrix = np.insert(matrix, places - np.arange(len(places)), values, axis=1)
            matrix = matrix.astype(self.dtype, copy=False)
        else:
            matrix = matrix.astype(self.dtype, copy=False)
        return np.ma.masked_invalid(matrix, copy=False) if self.masked else matrix


@dataclass(frozen=True, eq=False)
class Role:
    """What a column was taken for, if not for plain numbers."""

    label: Any
    kind: Kind
    reason: str = ""
    """Why it passes through."""
    labels: Array | None = None
    """Of a group, or of a column that is filled with labels: those that it holds, as objects."""
    numbers: Array | None = None
    """The labels as float64, if they are numbers that the cells hold in place of positions."""

    @property
    def is_modelled(self) -> bool:
        return self.kind not in ("group", "time", "ignore")

    @property
    def levels(self) -> Array:
        """(labels,) the number that stands for each label in the cells."""
        assert self.labels is not None
        return np.arange(float(len(self.labels))) if self.numbers is None else self.numbers


@dataclass(frozen=True, eq=False)
class Layout:
    """All that is known of the data besides its numbers."""

    rows: Axis
    columns: Axis
    """The modelled columns only."""
    container: Container = ArrayContainer()
    carried: tuple[str, ...] = ()
    """Names of a frame's columns that pass through."""
    modelled: Array | None = None
    """For a frame, which of all its columns are modelled: (all columns,) bool."""
    roles: dict[int, Role] = field(default_factory=dict)
    """By position among all columns, those that were not taken for plain numbers."""
    numeric: Array | None = None
    """Which of all columns hold numbers, modelled or not: (all columns,) bool."""
    markers: Markers = field(default_factory=Markers)
    """What stood for a hole, by position among all columns."""

    @classmethod
    def by_position(cls, shape: tuple[int, ...], container: Container | None = None) -> Layout:
        return cls(Axis("row", shape[0]), Axis("column", shape[1]), container or ArrayContainer())

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.size, self.columns.size

    def role(self, column: int) -> Role | None:
        """Of the modelled column at this position."""
        at = column if self.modelled is None else int(np.flatnonzero(self.modelled)[column])
        return self.roles.get(at)

    def all_columns(self) -> list[Any]:
        """The label, or the position, of every column, modelled or not."""
        labels = self.columns.labels
        own = list(range(self.columns.size)) if labels is None else _plain(labels)
        if self.modelled is None:
            return own
        fitted, carried = iter(own), iter(self.carried)
        return [
            next(fitted) if flag else self.roles[at].label if self.roles else next(carried)
            for at, flag in enumerate(self.modelled.tolist())
        ]

    def cell_name(self, row: int, column: int) -> str:
        return f"{self.rows.name(row)}, {self.columns.name(column)}"

    def modelled_positions(self, labels: Any, *, allow_unknown: bool, mend: str) -> Array:
        """`Axis.positions` for columns. One that passes through is not unknown, but an error."""
        if self.carried:
            found = self.columns.positions(labels, allow_unknown=True)
            unknown = label_array(labels).reshape(-1)[: found.size][found.reshape(-1) == UNKNOWN]
            for name in set(map(str, unknown)).intersection(self.carried):
                raise InputError(f"The column {name!r} passed through, and was not modelled.")
        return self.columns.positions(labels, allow_unknown=allow_unknown, mend=mend)


def _plain(labels: Array) -> list[Any]:
    return list(labels) if labels.dtype.kind in "Mm" else list(labels.tolist())
