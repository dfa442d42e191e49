"""`row_features` and `column_features`: matching them to the lines of the matrix."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from rankfill.arrays import Array
from rankfill.data.axis import UNKNOWN, Axis, shown
from rankfill.data.columns import Column, objects
from rankfill.data.features import Features
from rankfill.data.frames import are_labels
from rankfill.data.intake import TakenIn, is_frame, read
from rankfill.data.layout import Layout
from rankfill.data.markers import Markers
from rankfill.data.times import as_times
from rankfill.errors import InputError

NAMES = ("row_features", "column_features")
_FEWEST_LABELS = 10
"""Fewer could all be in a feature by chance."""


@dataclass(frozen=True, eq=False)
class _Given:
    """A table of features, and the labels of its lines if it has any."""

    table: Any
    labels: Array | None

    @classmethod
    def of(cls, table: Any, axis: Axis | None = None) -> _Given:
        """pandas has labels in its index, and polars in a first column of identifiers."""
        table = table.to_frame() if hasattr(table, "to_frame") else table
        if hasattr(table, "iloc"):
            if axis is not None:
                _check_index(table, axis)
            return cls(table, table.index.to_numpy())
        if isinstance(table, list | tuple) and any(
            is_frame(x) or sparse.issparse(x) for x in table
        ):
            raise InputError(
                "Give one table. Join the parts, a sparse one as a sparse pandas frame."
            )
        if not is_frame(table):
            if sparse.issparse(table):
                table = sparse.csr_array(table.reshape(table.shape[0], -1))
            elif (table := np.ma.asanyarray(table)).ndim not in (1, 2):
                raise InputError("Give a frame or a 2-D array, with a row for each line.")
            elif table.dtype.kind in "OUS":
                import pandas as pd

                table = pd.DataFrame(table.tolist())
        elif axis is not None and axis.labels is not None and table.width > 1:
            first = table.to_series(0)
            if are_labels(first):
                return cls(table.drop(first.name), first.to_numpy())
        return cls(table, None)

    def places(self, axis: Axis) -> Array:
        """(lines,) the row of the table for each line."""
        count = self.table.shape[0]
        if self.labels is None or axis.labels is None:
            if count != axis.size:
                raise InputError(
                    f"It has {count:,} rows, and the data has {axis.size:,} {axis.kind}s. Give one "
                    "for each in their order, with NaN for what is unknown."
                )
            return np.arange(count)
        if count == axis.size and np.array_equal(self.labels, axis.labels):
            return np.arange(count)
        if not count:
            raise InputError(f"It has no row. Give one for each {axis.kind}.")
        places = Axis(axis.kind, count, self.labels).positions(axis.labels, allow_unknown=True)
        if len(lacking := np.flatnonzero(places == UNKNOWN)):
            raise InputError(
                f"It has nothing for {axis.name(lacking[0])} ({len(lacking):,} of {axis.size:,} "
                f"lack a row), and has labels such as {shown(self.labels[0])}. Index it by the "
                "data's labels, with a row of NaN where nothing is known."
            )
        return places

    def others(self, axis: Axis) -> Array:
        """The labels that only the features have."""
        places = self.places(axis)
        return (
            np.zeros(0)
            if self.labels is None or axis.labels is None
            else np.delete(self.labels, places)
        )

    def source(self, places: Array) -> Any:
        """Those rows, as `Features` takes them."""
        part = self.table.iloc[places] if hasattr(self.table, "iloc") else self.table[places]
        if sparse.issparse(part):
            return part
        if np.ndim(part) == 2 and not part.shape[1]:
            raise InputError("It has no column. Leave it out.")
        table = read(part, Markers()).table
        return [Column(table, at, None) for at in range(table.columns.size)]


def _check_index(frame: Any, axis: Axis) -> None:
    """An index that only counts rows may match the labels by accident, while a column has them."""
    import pandas as pd

    counts_rows = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    if not counts_rows or axis.labels is None or not _FEWEST_LABELS <= axis.size <= len(frame):
        return
    for name, column in frame.items():
        could_be = pd.api.types.infer_dtype(column) in ("integer", "string") and column.is_unique
        has_labels = could_be and pd.Index(axis.labels).isin(column).all()
        if has_labels and column.tolist() != frame.index.tolist():
            raise InputError(
                f"Its column {name!r} holds the data's labels, and its index only counts rows. "
                f"Give set_index({name!r}), or rename_axis({axis.kind!r}) if the index is meant."
            )


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def with_lines_of(data: Any, features: tuple[Any, Any]) -> Any:
    """A pandas frame with an empty line appended for each label that only the features have."""
    for axis, table in enumerate(features):
        if not (is_frame(data) and hasattr(data, "iloc") and hasattr(table, "iloc")):
            continue
        own = data.axes[axis]
        more = table.index[~table.index.isin(own)].unique()
        if type(own).__name__ == type(table.index).__name__ == "RangeIndex":
            with _about(NAMES[axis]):  # Both only count their lines.
                _Given(table, None).places(Axis(("row", "column")[axis], len(own)))
        elif 0 < len(more) < len(table.index) and own.is_unique:
            data = data.reindex(own.append(more).set_names(own.names), axis=axis)
    return data


def with_features(taken: TakenIn, features: tuple[Any, Any], *, extend: bool) -> TakenIn:
    """With `extend`, a label that only the features have becomes a line without cells."""
    found = list(taken.observations.features)
    for axis, table in enumerate(features):
        if table is None:
            continue
        with _about(NAMES[axis]):
            given = _Given.of(table, lines := _lines(taken.layout, axis))
            modelled = taken.layout.modelled
            whole = modelled is not None and given.table.shape[0] == len(modelled)
            if axis and whole and given.labels is None:  # It covers the carried columns too.
                given = _Given(given.table[np.flatnonzero(np.asarray(modelled))], None)
            if extend and len(others := given.others(lines)):
                taken = _extended(taken, axis, others)
            coded = Features.of(given.source(given.places(_lines(taken.layout, axis))))
        found[axis] = coded if len(coded.groups) else None
    return TakenIn(replace(taken.observations, features=(found[0], found[1])), taken.layout)


def for_new_rows(fitted: Features | None, table: Any, rows: Axis) -> Features:
    """The features of new rows, coded as the fitted ones were."""
    if fitted is None:
        raise InputError("This fit learned nothing from row_features. Leave them out.")
    with _about(NAMES[0]):
        given = _Given.of(_as_row(table, fitted) if rows.size == 1 else table, rows)
        if rows.size == given.table.shape[0] == 1:  # A row given as a mapping has no label.
            given = _Given(given.table, None)
        source = given.source(given.places(rows))
        if sparse.issparse(source) != (fitted.columns is None):
            kind = "a sparse matrix" if fitted.columns is None else "a frame or an array"
            raise InputError(f"Give {kind}, as to the fit.")
        if fitted.columns is not None:
            by_label = {column.label: column for column in source}
            if all(own.label in by_label for own in fitted.columns):
                source = [by_label[own.label] for own in fitted.columns]
            elif is_frame(given.table):
                lacking = next(own.label for own in fitted.columns if own.label not in by_label)
                raise InputError(
                    f"It lacks the column {shown(lacking)}. Give it, as NaN if unknown."
                )
        ours = len(fitted.projection) if fitted.columns is None else len(fitted.columns)
        if (width := source.shape[1] if fitted.columns is None else len(source)) != ours:
            raise InputError(
                f"It has {width:,} columns, and the fit's had {ours:,}. Give the same."
            )
        return replace(fitted, values=fitted.coded(source))


def _as_row(table: Any, fitted: Features) -> Any:
    """A mapping from features to values, or such a Series, as a frame of one row."""
    import pandas as pd

    names = [own.label for own in fitted.columns or ()]
    by_name = isinstance(table, Mapping) or (
        isinstance(table, pd.Series) and table.name not in names
    )
    return pd.DataFrame([dict(table)]) if by_name else table


def _lines(layout: Layout, axis: int) -> Axis:
    return layout.columns if axis else layout.rows


def _extended(taken: TakenIn, axis: int, others: Array) -> TakenIn:
    """With more labels on an axis. They go in order of value where the axis has an order."""
    cells, layout = taken
    old = _lines(layout, axis)
    assert old.labels is not None
    alike = others.dtype.kind == old.labels.dtype.kind or {
        others.dtype.kind,
        old.labels.dtype.kind,
    } <= {*"iuf"}
    labels = np.concatenate(
        [old.labels, others] if alike else [objects(old.labels.tolist()), objects(others.tolist())]
    )
    order = np.arange(len(labels))
    if alike and labels.dtype.kind in "iufMm":
        order = np.argsort(labels, kind="stable")
    places, new = np.argsort(order).astype(np.int32), Axis(old.kind, len(labels), labels[order])
    layout = replace(layout, columns=new) if axis else replace(layout, rows=new)
    times = list(cells.times)
    times[axis] = None if times[axis] is None else as_times(new.labels)
    rows, cols = (cells.rows, places[cells.cols]) if axis else (places[cells.rows], cells.cols)
    cells = replace(cells, shape=layout.shape, rows=rows, cols=cols, times=(times[0], times[1]))
    if axis:
        assert new.labels is not None
        names = new.labels.astype(str) if new.labels.dtype.kind in "Mm" else new.labels
        declared = {int(places[at]): kind for at, kind in cells.declared.items()}
        cells = replace(cells, column_labels=tuple(names.tolist()), declared=declared)
    return TakenIn(cells, layout)
