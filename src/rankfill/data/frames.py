"""pandas and polars frames: their number columns out, and the same frame back.

Neither library is imported until the caller has handed over one of its frames.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.axis import Axis
from rankfill.data.layout import Container, Layout
from rankfill.data.numbers import column_numbers, refuse_complex
from rankfill.errors import InputError


@dataclass(frozen=True, eq=False)
class PandasContainer:
    index: Any
    columns: Any
    modelled: Array
    """(all columns,) bool."""
    dtypes: dict[int, str]
    """By position, the float columns that are not plain float64."""
    unchanged: Any
    """A frame, by position, of the columns that pass through and the other types without holes."""

    def wrap(self, matrix: Array, *, completed: bool) -> Any:
        import pandas as pd

        frame = pd.DataFrame(matrix, columns=np.flatnonzero(self.modelled), copy=False)
        kept = self.unchanged.loc[:, completed | ~self.modelled[self.unchanged.columns]]
        if len(kept.columns) or self.dtypes:
            parts = [
                frame.drop(columns=[*kept.columns, *self.dtypes], errors="ignore"),
                kept.copy(),
            ]
            for dtype in set(self.dtypes.values()):
                places = [at for at, own in self.dtypes.items() if own == dtype]
                parts.append(frame[places].astype(dtype))
            frame = pd.concat(parts, axis=1).sort_index(axis=1)
        frame.index, frame.columns = self.index.copy(), self.columns.copy()
        return frame


@dataclass(frozen=True, eq=False)
class PolarsContainer:
    names: tuple[str, ...]
    modelled: tuple[str, ...]
    single_precision: tuple[str, ...]
    unchanged: Any
    """A frame of the columns that pass through, and of those of other types without holes."""

    def wrap(self, matrix: Array, *, completed: bool) -> Any:
        import polars as pl

        frame = pl.from_numpy(matrix, schema=list(self.modelled), orient="row")
        if np.isnan(matrix).any():
            frame = frame.fill_nan(None)
        columns = {column.name: column for column in frame}
        columns |= {name: columns[name].cast(pl.Float32) for name in self.single_precision}
        columns |= {c.name: c for c in self.unchanged if completed or c.name not in columns}
        return pl.DataFrame([columns[name] for name in self.names])


def from_pandas(frame: Any) -> tuple[Array, Layout]:
    """The number columns as a float64 matrix, and the layout."""
    import pandas as pd

    rows = Axis("row", len(frame), frame.index.to_numpy(copy=True))
    columns = Axis("column", frame.shape[1], frame.columns.to_numpy(copy=True))
    dtypes = list(frame.dtypes)
    modelled = np.array([dtype.kind in "biuf" for dtype in dtypes], dtype=bool)
    numbers = frame.copy(deep=False).set_axis(range(columns.size), axis=1)
    for at in np.flatnonzero(~modelled).tolist():
        if dtypes[at].kind == "c":
            raise refuse_complex(f"The {columns.name(at)}")
        column = frame.iloc[:, at]
        text = pd.api.types.is_string_dtype(dtypes[at]) and column.notna().any()
        if text or pd.api.types.is_object_dtype(column) or pd.api.types.is_numeric_dtype(column):
            converted = column_numbers(column.tolist(), _place(rows, columns, at))
            if converted is not None:
                numbers[at], modelled[at] = converted, True
    _check_size(rows, modelled)
    matrix = numbers.loc[:, modelled].to_numpy(dtype=np.float64, na_value=np.nan)

    is_float = np.array([dtype.kind == "f" for dtype in dtypes])
    special = {
        at: str(dtype)
        for at, dtype in enumerate(dtypes)
        if is_float[at] and dtype != np.float64 and not isinstance(dtype, pd.SparseDtype)
    }
    places = np.flatnonzero(_unchanged(matrix, modelled, is_float))
    unchanged = frame.iloc[:, places].set_axis(places, axis=1).reset_index(drop=True).copy()
    index, names = frame.index.copy(), frame.columns.copy()
    container = PandasContainer(index, names, modelled, special, unchanged)
    return matrix, _layout(rows, columns, modelled, container)


def from_polars(frame: Any) -> tuple[Array, Layout]:
    """The number columns as a float64 matrix, in which null and NaN are holes, and the layout."""
    import polars as pl

    series = frame.get_columns()
    rows = Axis("row", frame.height)
    columns = Axis("column", frame.width, np.array(frame.columns, dtype=object))
    numbers: dict[int, Any] = {}
    for at, column in enumerate(series):
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            numbers[at] = column
        elif column.dtype in (pl.String, pl.Object) and column.null_count() < len(column):
            converted = column_numbers(column.to_list(), _place(rows, columns, at))
            if converted is not None:
                numbers[at] = pl.Series(column.name, converted)
    modelled = np.isin(np.arange(frame.width), list(numbers))
    _check_size(rows, modelled)
    matrix = pl.DataFrame(list(numbers.values())).cast(pl.Float64).to_numpy()

    is_float = np.array([column.dtype.is_float() for column in series])
    container = PolarsContainer(
        tuple(frame.columns),
        tuple(column.name for column in numbers.values()),
        tuple(column.name for column in series if column.dtype == pl.Float32),
        pl.DataFrame([series[at] for at in np.flatnonzero(_unchanged(matrix, modelled, is_float))]),
    )
    return matrix, _layout(rows, columns, modelled, container)


def _place(rows: Axis, columns: Axis, column: int) -> Callable[[int], str]:
    return lambda row: f"{rows.name(row)}, {columns.name(column)}"


def _check_size(rows: Axis, modelled: Array) -> None:
    if not modelled.any():
        raise InputError(
            "The frame has no number column. Convert the columns to be filled from text to "
            "numbers; for a long table of row, column and value, use rf.Cells."
        )
    memory.require(9 * rows.size * int(modelled.sum()), "the frame's numbers as one matrix")


def _unchanged(matrix: Array, modelled: Array, is_float: Array) -> Array:
    """(all columns,) which columns a completed frame takes over as they are."""
    unchanged = ~modelled
    if not is_float[modelled].all():
        unchanged[modelled] = ~is_float[modelled] & ~np.isnan(matrix).any(axis=0)
    return unchanged


def _layout(rows: Axis, columns: Axis, modelled: Array, container: Container) -> Layout:
    assert columns.labels is not None
    carried = tuple(str(label) for label in columns.labels[~modelled])
    numeric = Axis("column", int(modelled.sum()), columns.labels[modelled])
    return Layout(rows, numeric, container, carried, modelled)
