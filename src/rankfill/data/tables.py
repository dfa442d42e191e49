"""From a table of any columns to a matrix of numbers, with its groups and its times."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.axis import Axis, label_array
from rankfill.data.column_names import hint_of
from rankfill.data.column_types import Declared, Grouping
from rankfill.data.columns import Column, Labels, Table
from rankfill.data.layout import Layout, Role
from rankfill.data.markers import Markers
from rankfill.data.roles import Given, found_role, given_role, times_of
from rankfill.data.times import local_clock
from rankfill.errors import InputError
from rankfill.phrases import listed


@dataclass(frozen=True, eq=False)
class Encoded:
    """A table as the models see it."""

    matrix: Array
    """(rows, modelled columns) with NaN in the holes. It may be a view of the data."""
    layout: Layout
    declared: Mapping[int, Declared]
    groups: tuple[Grouping, ...] = ()
    times: tuple[Array | None, Array | None] = (None, None)
    clocks: tuple[Array | None, Array | None] = (None, None)


class Reader:
    """Reads each column of one table at most once. `markers` go by position."""

    def __init__(self, table: Table, markers: Markers) -> None:
        self.table, self.markers = table, markers
        self._columns: dict[int, Column] = {}

    def column(self, at: int) -> Column:
        if at not in self._columns:
            self._columns[at] = Column(self.table, at, self.markers.at(at))
        return self._columns[at]

    def roles(
        self,
        types: Mapping[Any, Given] | None,
        quantities: Collection[Any] = (),
        keep_empty: bool = False,
    ) -> dict[int, Role]:
        """By position, each column that is not plain numbers.

        Without `types`, all numbers are modelled and all else passes through. `quantities` are
        labels of columns whose numbers are modelled whatever their names say. `keep_empty`
        models empty columns, as a shared unit allows.
        """
        given, axis = given_by_position(types or {}, self.table.columns), self.table.columns
        roles: dict[int, Role] = {}
        doubtful = self._unusual() if types is not None else np.zeros(axis.size, bool)
        for at, dtype in enumerate(self.table.dtypes):
            label = None if axis.labels is None else axis.labels[at]
            role: Role | None = None
            if at in given:
                role = given_role(self.column(at), given[at])
            elif types is None or (label in quantities and self.column(at).numbers is not None):
                if dtype not in ("floats", "integers") and self.column(at).numbers is None:
                    role = Role(label, "ignore", "not numbers")
            elif dtype not in ("floats", "integers") or hint_of(label) or doubtful[at]:
                role = found_role(self.column(at), keep_empty)
            if role is not None:
                roles[at] = role
            elif dtype in ("floats", "integers"):
                self._columns.pop(at, None)  # These are read together, which is quicker.
        return self._with_one_clock(roles, given)

    def _unusual(self) -> Array:
        """(columns,) which named number columns are empty, huge or count up, whatever the name."""
        flags = np.isin(self.table.dtypes, ("floats", "integers"))
        if self.table.columns.labels is None or not flags.any():
            return np.zeros_like(flags)
        numbers = self.table.numbers(np.flatnonzero(flags))
        counters = (np.diff(numbers[:8], axis=0) == 1).all(axis=0)
        flags[flags] = counters | (np.abs(np.fmax.reduce(numbers, initial=-np.inf)) > 2**53)
        return flags

    def _with_one_clock(
        self, roles: dict[int, Role], given: Mapping[int, Given]
    ) -> dict[int, Role]:
        """The rows' time is the given column, else the index, else the first column of dates."""
        clocks = [at for at, role in roles.items() if role.kind == "time"]
        chosen = [at for at in clocks if at in given]
        if len(chosen) > 1:
            names = " and ".join(self.column(at).name for at in chosen[:2])
            raise InputError(f'Both {names} are to be the time. Give one the type "ignore".')
        if clocks and not chosen and self.table.axis_times()[0] is None:
            chosen = [min(clocks, key=lambda at: self.table.dtypes[at] in ("floats", "integers"))]
        for at in set(clocks).difference(chosen):
            numbers = self.column(at).numbers
            if numbers is not None and numbers.max() < 1e7:  # Such as the year beside a date.
                del roles[at]
            else:
                roles[at] = replace(roles[at], kind="ignore", reason="a second time")
        return roles

    def encoded(self, roles: Mapping[int, Role], *, with_times: bool = True) -> Encoded:
        """The table under these roles, which may have been found for other rows."""
        table = self.table
        modelled = np.ones(table.columns.size, bool)
        modelled[[at for at, role in roles.items() if not role.is_modelled]] = False
        if len(modelled) and not modelled.any():
            reasons = listed(
                f"{role.label} ({role.reason or role.kind})" for role in roles.values()
            )
            raise InputError(
                f"The frame has no number column, nor any other to model: {reasons}. Convert the "
                "columns to be filled to numbers, or name their types; for a long table of row, "
                "column and value, use rf.Cells."
            )
        places, by_dtype = np.cumsum(modelled) - 1, np.isin(table.dtypes, ("floats", "integers"))
        others, labelled, declared, groups = dict[int, Array](), {}, {}, []
        row_times, column_times = table.axis_times() if with_times else (None, None)
        stamps: Any = table.rows.labels
        for at, role in roles.items():
            if role.kind == "time" and with_times:
                row_times, stamps = times_of(self.column(at)), table.lazy_items(at)
            elif role.kind == "group":
                assert role.labels is not None
                codes = self._labels(at).among(role.labels).codes
                groups.append(Grouping(str(role.label), codes, len(role.labels)))
            elif role.labels is not None:
                found = self._labels(at)
                others[at] = np.append(role.levels, np.nan)[found.among(role.labels).codes]
                labelled[at] = (role, found.holes)
            if role.is_modelled:
                count = len(role.labels) if role.labels is not None and role.numbers is None else 0
                declared[int(places[at])] = Declared(role.kind, count)
        for at in np.flatnonzero(modelled & ~by_dtype).tolist():
            if at not in others:
                numbers = None if at in roles else self.column(at).numbers
                others[at] = self.column(at).as_numbers() if numbers is None else numbers

        matrix = self._matrix(modelled, others)
        unchanged, is_float = ~modelled, np.equal(table.dtypes, "floats")
        if not is_float[modelled].all():
            unchanged[modelled] = ~is_float[modelled] & ~np.isnan(matrix).any(axis=0)
            unchanged[list(labelled)] = False
        numeric = by_dtype.copy()
        numeric[[at for at in others if at not in labelled]] = True
        labels = table.columns.labels
        layout = Layout(
            table.rows,
            Axis("column", matrix.shape[1], _modelled_labels(labels, modelled)),
            table.container(modelled, unchanged, labelled),
            tuple(str(role.label) for role in roles.values() if not role.is_modelled),
            modelled,
            dict(roles),
            numeric,
            self.markers,
        )
        times = (row_times, None if column_times is None else column_times[modelled])
        clocks = local_clock(row_times, stamps), local_clock(column_times, labels)
        return Encoded(matrix, layout, declared, tuple(groups), times, clocks)

    def _labels(self, at: int) -> Labels:
        found = self.column(at).labels
        if found is None:
            raise InputError(f"The {self.column(at).name} must hold labels, as it did in the fit.")
        return found

    def _matrix(self, modelled: Array, others: Mapping[int, Array]) -> Array:
        shape = (self.table.rows.size, int(modelled.sum()))
        memory.require(9 * shape[0] * shape[1], "the frame's numbers as one matrix")
        plain = modelled.copy()
        plain[list(others)] = False
        places = np.flatnonzero(plain)
        numbers = self.table.numbers(places) if len(places) else np.empty((shape[0], 0))
        if self.markers:
            numbers = np.where(self.markers.found(numbers, places), np.nan, numbers)
        if not others:
            return numbers
        matrix = np.empty(shape, order="F")
        matrix[:, plain[modelled]] = numbers
        for at, values in others.items():
            matrix[:, np.count_nonzero(modelled[:at])] = values
        return matrix


def given_by_position(types: Mapping[Any, Given], columns: Axis) -> dict[int, Given]:
    places = columns.positions(label_array(list(types)), mend="Check the keys of types.")
    return dict(zip(places.tolist(), types.values(), strict=True))


def _modelled_labels(labels: Array | None, modelled: Array) -> Array | None:
    """An array's columns keep their positions as labels when some are taken out."""
    if labels is None:
        return None if modelled.all() else np.flatnonzero(modelled)
    return np.asarray(labels[modelled])
