"""One column of a table, read as numbers, as labels or as times, whatever library holds it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import Axis
from rankfill.data.layout import Container, Role
from rankfill.data.markers import marked
from rankfill.data.numbers import column_numbers, is_hole, not_a_number, reads_as_number
from rankfill.data.times import as_times

Dtype = Literal["floats", "integers", "text", "objects", "categories", "ordered", "times", "other"]


@dataclass(frozen=True, eq=False)
class Labels:
    """A column as positions among the labels that it holds."""

    codes: Array
    """(rows,) int32, with -1 for a hole."""
    labels: Array
    """(labels,) objects."""

    @classmethod
    def of(cls, items: Sequence[Any]) -> Labels:
        """In the order of first appearance. `TypeError` for items that cannot be hashed."""
        seen: dict[Any, int] = {}
        codes = [-1 if is_hole(item) else seen.setdefault(item, len(seen)) for item in items]
        return cls(np.array(codes, np.int32), objects(list(seen)))

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]

    @property
    def holes(self) -> Array:
        return self.codes < 0

    def among(self, labels: Sequence[Any] | Array) -> Labels:
        """The same column as positions among other labels. One that they lack becomes a hole."""
        find = {label: at for at, label in enumerate(labels)}.get
        places = np.array([*(find(label, -1) for label in self.labels), -1], np.int32)
        return Labels(places[self.codes], objects(labels))

    def sorted(self) -> Labels:
        """So that neither the order of the rows nor the library changes a result."""
        try:
            return self.among(sorted(self.labels))
        except TypeError:
            return self.among(sorted(self.labels, key=repr))


def objects(items: Sequence[Any] | Array) -> Array:
    return np.fromiter(items, object, len(items))


class Table(Protocol):
    """What intake asks of a frame or an array. Columns go by position."""

    rows: Axis
    columns: Axis
    dtypes: list[Dtype]

    def numbers(self, places: Array) -> Array:
        """(rows, len(places)) float64 from columns of floats or integers. It may be a view."""

    def items(self, at: int) -> list[Any]:
        """A column as Python objects."""

    def lazy_items(self, at: int) -> Any:
        """Gives the same by row, and makes only those that are asked for."""

    def labels(self, at: int) -> Labels:
        """A column's labels. Those of categories are in the declared order."""

    def times(self, at: int) -> Array:
        """A column of times as datetime64 in UTC or timedelta64, with NaT in the holes."""

    def axis_times(self) -> tuple[Array | None, Array | None]:
        """The labels of the rows and of the columns, where they are times."""

    def container(
        self, modelled: Array, unchanged: Array, labelled: Mapping[int, tuple[Role, Array]]
    ) -> Container:
        """The way back.

        `modelled` and `unchanged` flag columns: the latter come back from `completed` as they are.
        `labelled` has the role, and the (rows,) holes, of each column that is filled with labels.
        """


@dataclass(frozen=True, eq=False)
class Column:
    """Each reading has the markers as holes, and is None if the column cannot be read so."""

    table: Table
    at: int
    markers: tuple[float | str, ...] | None

    @property
    def dtype(self) -> Dtype:
        return self.table.dtypes[self.at]

    @property
    def label(self) -> Any:
        labels = self.table.columns.labels
        return self.at if labels is None else labels[self.at]

    @property
    def name(self) -> str:
        return self.table.columns.name(self.at)

    def place(self, row: int) -> str:
        return f"{self.table.rows.name(row)}, {self.name}"

    @cached_property
    def numbers(self) -> Array | None:
        """(rows,) float64, if the column is meant as numbers. Stray words are an error."""
        if self.dtype in ("floats", "integers"):
            numbers = self.table.numbers(np.array([self.at]))[:, 0]
        elif self.dtype not in ("text", "objects") or (
            self.dtype == "text" and not self._may_hold_numbers()
        ):
            return None
        elif self._has_text_markers() and self.labels is not None:
            labels = self.labels.labels
            if len(labels) and all(map(reads_as_number, labels)):
                return self.as_numbers()
            return column_numbers(
                np.append(labels, np.array(None))[self.labels.codes].tolist(), self.place
            )
        elif (parsed := column_numbers(self.table.items(self.at), self.place)) is None:
            return None
        else:
            numbers = parsed
        return np.where(marked(numbers, self.markers), np.nan, numbers)

    def as_numbers(self) -> Array:
        """(rows,) float64 of a column that must hold numbers, even if as text or categories."""
        if self.dtype in ("floats", "integers"):
            assert self.numbers is not None
            return self.numbers
        found = self.labels
        if found is None:
            raise not_a_number(self.place(0), self.table.items(self.at)[0])
        for code, label in enumerate(found.labels):
            if not reads_as_number(label) or isinstance(label, complex):
                raise not_a_number(self.place(int((found.codes == code).argmax())), label)
        return np.array([*map(float, found.labels), np.nan])[found.codes]

    @cached_property
    def labels(self) -> Labels | None:
        """Blank text is a hole too, unless `missing=()` says that every value is data."""
        found = self._labels_as_written
        if found is None or self.markers == ():
            return found
        markers = {*(self.markers or ()), *self._text_markers}
        kept = [
            label
            for label in found.labels
            if label not in markers and not (isinstance(label, str) and not label.strip())
        ]
        return found if len(kept) == len(found.labels) else found.among(kept)

    @cached_property
    def times(self) -> Array | None:
        """(rows,) in UTC, with NaT in the holes."""
        if self.dtype == "times":
            return self.table.times(self.at)
        if self.labels is None or (times := as_times(self.labels.labels)) is None:
            return None
        return np.append(times, np.array(["NaT"], times.dtype))[self.labels.codes]

    @property
    def holes(self) -> Array:
        """(rows,) bool."""
        if self.dtype in ("floats", "integers"):
            return np.asarray(np.isnan(self.as_numbers()))
        if self.labels is not None:
            return self.labels.holes
        return np.array([is_hole(item) for item in self.table.items(self.at)], bool)

    @cached_property
    def _labels_as_written(self) -> Labels | None:
        try:
            return None if self.dtype == "other" else self.table.labels(self.at)
        except TypeError:  # Lists and the like.
            return None

    @property
    def _text_markers(self) -> set[str]:
        return {m if isinstance(m, str) else f"{m:.15g}" for m in self.markers or ()}

    def _has_text_markers(self) -> bool:
        words = {marker for marker in self.markers or () if isinstance(marker, str)}
        found = self._labels_as_written if words else None
        return found is not None and not words.isdisjoint(found.labels)

    def _may_hold_numbers(self) -> bool:
        """Spares a column of plain words the reading of every cell."""
        found = self._labels_as_written
        assert found is not None
        return any(map(reads_as_number, found.labels[:: 1 + len(found.labels) // 1000]))
