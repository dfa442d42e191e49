"""One axis of the matrix: from the labels that users give to the positions that models use."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.errors import InputError

UNKNOWN = -1
_REPEATED = -2
_NUMBERS = "biuf"


def label_array(labels: Any) -> Array:
    """Labels as an array in which each keeps its type, and a tuple is one label."""
    if isinstance(labels, tuple | list) and any(isinstance(item, tuple) for item in labels[:1]):
        return np.fromiter(labels, dtype=object, count=len(labels))
    array = np.asarray(labels)
    if array.dtype.kind in "US" and not hasattr(labels, "dtype"):
        return np.array(labels, dtype=object)  # NumPy turns [1, "a"] into ["1", "a"].
    return array


def shown(label: object) -> str:
    """A label or a cell's content as a message should show it."""
    if isinstance(label, np.datetime64 | np.timedelta64 | datetime.date):
        return str(label)
    return repr(label.item() if isinstance(label, np.generic) else label)


@dataclass(frozen=True, eq=False)
class Axis:
    """The rows or the columns: how many, and their labels where they have any."""

    kind: str
    """"row" or "column"."""
    size: int
    labels: Array | None = None

    def name(self, position: int) -> str:
        """Such as "column 'age'"."""
        return f"{self.kind} {shown(position if self.labels is None else self.labels[position])}"

    def positions(self, wanted: Any, *, allow_unknown: bool = False, mend: str = "") -> Array:
        """The int64 position of each label, in the shape of `wanted`; UNKNOWN where allowed."""
        if isinstance(wanted, tuple) and self.labels is not None and self._has_tuples:
            return self.positions([wanted], allow_unknown=allow_unknown, mend=mend).reshape(())
        wanted = label_array(wanted)
        flat = wanted.reshape(-1)
        if flat.size == 0:
            return np.empty(wanted.shape, np.int64)
        found = self._checked(flat) if self.labels is None else self._looked_up(self.labels, flat)
        if found.min() == _REPEATED:
            raise InputError(
                f"The {self.kind} label {shown(flat[found.argmin()])} occurs more than once. "
                f"Give each {self.kind} its own label."
            )
        if found.min() == UNKNOWN:
            self._check_type(flat[found.argmin()])
        if not allow_unknown and found.min() == UNKNOWN:
            known = (
                f"positions run from 0 to {self.size - 1}"
                if self.labels is None
                else f"its {self.kind}s have labels such as {shown(self.labels[0])}"
            )
            lacking = f"{self.kind} {shown(flat[found.argmin()])}"
            raise InputError(f"The data has no {lacking}: {known}. {mend}".strip())
        return found.reshape(wanted.shape)

    def _check_type(self, unknown: Any) -> None:
        """An identifier that was read as text in one file and as a number in another is not new."""
        is_text = isinstance(unknown, str)
        if (
            self.labels is not None
            and isinstance(unknown, str | Integral)
            and str(unknown).isdecimal()
        ):
            other = int(unknown) if is_text else str(unknown)
            if self._looked_up(self.labels, label_array([other]))[0] != UNKNOWN:
                raise InputError(
                    f"The {self.kind} label {other!r} is given as {shown(unknown)}. Give labels "
                    "one type throughout, text or numbers."
                )

    def _checked(self, wanted: Array) -> Array:
        whole = whole_numbers(wanted, f"This data's {self.kind}s go by position")
        if whole.min() < 0:
            raise InputError(
                f"The data has no {self.kind} {whole.min()}: positions run from 0 to "
                f"{self.size - 1}."
            )
        return np.where(whole < self.size, whole.astype(np.int64, copy=False), UNKNOWN)

    def _looked_up(self, labels: Array, wanted: Array) -> Array:
        kind = labels.dtype.kind
        if kind in "Mm" and wanted.dtype.kind in "OU":
            wanted = np.array([_as_time(label, labels.dtype) for label in wanted])
        if kind == wanted.dtype.kind in "Mm" or (
            kind in _NUMBERS and wanted.dtype.kind in _NUMBERS
        ):
            distinct, places = self._sorted
            nearest = np.minimum(np.searchsorted(distinct, wanted), len(distinct) - 1)
            return np.where(distinct[nearest] == wanted, places[nearest], UNKNOWN)
        find = self._table.get
        return np.fromiter((find(label, UNKNOWN) for label in wanted), np.int64, len(wanted))

    @property
    def _has_tuples(self) -> bool:
        return self.labels is not None and isinstance(self.labels[0], tuple)

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        assert self.labels is not None
        distinct, first, counts = np.unique(self.labels, return_index=True, return_counts=True)
        return distinct, np.where(counts > 1, _REPEATED, first)

    @cached_property
    def _table(self) -> dict[object, int]:
        assert self.labels is not None
        table: dict[object, int] = {}
        for position, label in enumerate(self.labels):
            table[label] = _REPEATED if label in table else position
        return table


def _as_time(label: Any, dtype: np.dtype[Any]) -> Any:
    """A date or duration from text or from Python's or pandas' own object; else NaT."""
    try:
        return dtype.type(label.to_numpy() if hasattr(label, "to_numpy") else label)
    except (ValueError, TypeError):
        return np.array("NaT", dtype)[()]


def whole_numbers(positions: Array, why: str) -> Array:
    """`positions` as integers. `why` opens the message for one that is not a whole number."""
    if positions.dtype.kind in "iu":
        return positions
    if positions.dtype.kind == "O":
        positions = label_array(positions.tolist())
    if positions.dtype.kind in "iuf":
        bad = ~(np.abs(positions) < 2**62) | (positions != np.round(positions))
    else:
        bad = np.array([type(position) is not int for position in positions.tolist()])
    if bad.any():
        raise InputError(f"{why}, and {shown(positions[bad.argmax()])} is not a whole number.")
    return positions.astype(np.int64)
