"""The one validated form of the data that every model and solver reads."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import Declared, Grouping
from rankfill.data.times import as_times, local_clock

if TYPE_CHECKING:
    from rankfill.data.features import Features


@dataclass(frozen=True, eq=False)
class Observations:
    """The observed cells of a matrix, sorted by row and then column, each at most once.

    The arrays may share memory with the caller's data: never write to them.
    """

    shape: tuple[int, int]
    rows: Array
    """(cells,) int32."""
    cols: Array
    """(cells,) int32."""
    values: Array
    """(cells,) float64, all finite."""
    unordered: tuple[bool, bool] = (False, False)
    """Whether the positions of the rows, and of the columns, are arbitrary (text labels)."""
    column_labels: tuple[object, ...] | None = field(default=None, repr=False)
    """For messages and for options given per column; None where columns go by position."""
    declared: Mapping[int, Declared] = field(default_factory=dict, repr=False)
    """By position, the columns whose type does not depend on their values."""
    groups: tuple[Grouping, ...] = field(default=(), repr=False)
    times: tuple[Array | None, Array | None] = field(default=(None, None), repr=False)
    """When each row, and each column, was measured, if known: (lines,) in any order.

    They are datetime64 in UTC, timedelta64 or float64.
    """
    absent: str = "hole"
    """What the input's absent entries were: "hole" or "zero"."""
    holes: tuple[Array, Array] | None = field(default=None, repr=False)
    """Rows and columns. If set, these are the only holes, and other unlisted cells are zero."""
    bands: int = 0
    """Of data that was given as a picture: column x·bands + b is band b of the pixels at x."""
    features: tuple[Features | None, Features | None] = field(default=(None, None), repr=False)
    """Of the rows, and of the columns."""
    clocks: tuple[Array | None, Array | None] = field(default=(None, None), repr=False)
    """The `local_clock` of each axis whose `times` came with a zone."""

    @classmethod
    def from_dense(cls, matrix: Array) -> Observations:
        """The cells of a trusted 2-D float array that are not NaN."""
        rows, cols = np.nonzero(~np.isnan(matrix))
        values = matrix[rows, cols].astype(np.float64, copy=False)
        shape = (matrix.shape[0], matrix.shape[1])
        return cls(shape, rows.astype(np.int32), cols.astype(np.int32), values)

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def density(self) -> float:
        return self.count / (self.shape[0] * self.shape[1])

    @property
    def categorical(self) -> list[int]:
        """The columns whose numbers stand for labels, so that a mean of them is no fill."""
        return [at for at, own in self.declared.items() if own.labels or own.kind == "nominal"]

    @cached_property
    def row_starts(self) -> Array:
        """(rows + 1,) int64: row i owns cells row_starts[i]:row_starts[i + 1]."""
        boundaries = np.arange(self.shape[0] + 1, dtype=self.rows.dtype)
        return np.searchsorted(self.rows, boundaries).astype(np.int64, copy=False)

    @property
    def row_counts(self) -> Array:
        return np.diff(self.row_starts)

    @cached_property
    def column_counts(self) -> Array:
        # In parts, since bincount first makes an int64 copy of what it counts.
        parts = np.array_split(self.cols, 1 + self.count // max(2**22, self.shape[1]))
        return np.asarray(sum(np.bincount(part, minlength=self.shape[1]) for part in parts))

    @property
    def hole_counts(self) -> Array:
        """(columns,)."""
        if self.holes is not None:
            return np.bincount(self.holes[1], minlength=self.shape[1])
        return np.asarray(self.shape[0] - self.column_counts)

    def at(self, rows: Array, cols: Array) -> Array:
        """(cells,) the value of each cell, or NaN for a hole."""
        found = self.locate(rows, cols)
        values = np.full(found.shape, np.nan)
        values[found >= 0] = self.values[found[found >= 0]]
        if self.holes is not None:
            own, holes = (np.int64(self.shape[1]) * r + c for r, c in ((rows, cols), self.holes))
            values[(found < 0) & (rows >= 0) & (cols >= 0) & ~np.isin(own, holes)] = 0
        return values

    def column_name(self, position: int) -> str:
        """The column as a message should name it."""
        return repr(position if self.column_labels is None else self.column_labels[position])

    def dense(self, columns: Array | None = None) -> Array:
        """A new float64 array with NaN in the holes, of all columns or of those given."""
        if columns is not None:
            matrix = np.full((self.shape[0], len(columns)), np.nan)
            if len(columns):
                places = np.full(self.shape[1], -1, np.int32)
                places[columns] = np.arange(len(columns))
                own = np.flatnonzero(places[self.cols] >= 0)
                matrix[self.rows[own], places[self.cols[own]]] = self.values[own]
            return matrix
        matrix = np.full(self.shape, np.nan)
        matrix[self.rows, self.cols] = self.values
        return matrix

    def locate(self, rows: Array, cols: Array) -> Array:
        """(cells,) the index of each cell among the observations, or -1, by bisection."""
        return bisect(self.row_starts, self.cols, rows, cols)

    def timed(self, rows: Array | None, columns: Array | None) -> Observations:
        """With the times of those labels that are dates or durations."""
        times = as_times(rows), as_times(columns)
        clocks = local_clock(times[0], rows), local_clock(times[1], columns)
        return replace(self, times=times, clocks=clocks)

    def extremes(self) -> Array:
        """The indices of a least value and of a greatest."""
        return np.array([self.values.argmin(), self.values.argmax()])

    def block_leaders(self) -> Array:
        """(columns,) the first of the columns that observed cells connect each to."""
        from rankfill.kernels.blocks import join_columns

        join_columns(self.row_starts, self.cols, leaders := np.arange(self.shape[1]))
        return leaders

    def digest(self) -> bytes:
        """Of the cells alone."""
        digest = hashlib.sha256()
        for array in (self.rows, self.cols, self.values):
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()

    def in_memory(self) -> Observations:
        """With its cells in this process."""
        return self

    def parts(self) -> dict[str, Any]:
        """The fields of this class, even of an instance that has more."""
        return {each.name: getattr(self, each.name) for each in fields(Observations)}

    def select(self, keep: Array | slice) -> Observations:
        """The same matrix with only some cells: by a mask, ascending indices or a slice."""
        return replace(self, rows=self.rows[keep], cols=self.cols[keep], values=self.values[keep])

    def of_rows(self, rows: Array) -> Observations:
        """The matrix of just these rows, which are ascending."""
        places = np.full(self.shape[0], -1, np.int32)
        places[rows] = np.arange(len(rows))
        part = self.select((places >= 0)[self.rows])
        return replace(
            part,
            shape=(len(rows), self.shape[1]),
            rows=places[part.rows],
            groups=tuple(replace(each, codes=each.codes[rows]) for each in self.groups),
            times=(None if self.times[0] is None else self.times[0][rows], self.times[1]),
            features=(self.features[0] and self.features[0].take(rows), self.features[1]),
        )


def bisect(starts: Array, columns: Array, rows: Array, cols: Array) -> Array:
    """Where the paired `rows` and `cols` are among cells stored by row, or -1."""
    if not len(columns):
        return np.full(np.shape(rows), -1)
    low, end = starts[rows], starts[rows + 1]
    low = np.where(rows < 0, 0, low)
    span = end - low
    for _ in range(int(span.max(initial=0)).bit_length()):
        half = span >> 1
        low += half * (columns.take(low + half, mode="clip") <= cols)
        span -= half
    return np.where((low < end) & (columns.take(low, mode="clip") == cols), low, -1)


@dataclass(frozen=True, eq=False)
class Censored:
    """Unobserved cells whose value is known to lie below a limit."""

    rows: Array
    """(cells,) int32, sorted by row and then column."""
    cols: Array
    limits: Array
    """(cells,) float64, in the data's units."""
