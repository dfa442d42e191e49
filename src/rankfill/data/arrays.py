"""A NumPy array as a table, and a single column as a matrix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.axis import Axis
from rankfill.data.columns import Dtype, Labels
from rankfill.data.layout import ArrayContainer, Container, Layout, Role
from rankfill.data.numbers import as_numbers
from rankfill.errors import InputError


class ArrayTable:
    """Anything like a 2-D array of numbers. It is not copied."""

    def __init__(self, data: Any, array: Array) -> None:
        memory.require(array.size, f"finding the holes among {array.size:,} cells")
        layout = Layout.by_position(array.shape)
        if np.ma.is_masked(data):
            hole = np.nan if array.dtype.kind in "biufc" else np.array(None)
            array = np.where(np.ma.getmaskarray(data).reshape(array.shape), hole, array)
        self.matrix = as_numbers(array, lambda at: layout.cell_name(*divmod(at, array.shape[1])))
        self.masked = isinstance(data, np.ma.MaskedArray)
        self.rows: Axis = layout.rows
        self.columns: Axis = layout.columns
        dtype: Dtype = "floats" if self.matrix.dtype.kind == "f" else "integers"
        self.dtypes = [dtype] * array.shape[1]

    def numbers(self, places: Array) -> Array:
        if len(places) == self.columns.size > 1:
            return self.matrix
        return self.matrix[:, places].astype(np.float64, copy=False)

    def items(self, at: int) -> list[Any]:
        return list(self.matrix[:, at].tolist())

    def lazy_items(self, at: int) -> Any:
        return self.matrix[:, at]

    def labels(self, at: int) -> Labels:
        return Labels.of(self.items(at))

    def times(self, at: int) -> Array:
        raise TypeError("An array of numbers has no column of dates.")

    def axis_times(self) -> tuple[Array | None, Array | None]:
        return None, None

    def container(
        self, modelled: Array, unchanged: Array, labelled: Mapping[int, tuple[Role, Array]]
    ) -> Container:
        floats = self.matrix.dtype.kind == "f"
        complete = unchanged.copy()
        complete[[at for at, (_, holes) in labelled.items() if not holes.any()]] = True
        return ArrayContainer(
            self.matrix.dtype.name if floats else "float64",
            self.masked,
            self.matrix.copy() if not floats and complete.all() else None,
            None if modelled.all() else (np.flatnonzero(~modelled), self.matrix[:, ~modelled]),
        )


def as_array(data: Any) -> Array:
    """`data` with one or two dimensions, not copied."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(
            "The data's rows differ in length. Pad the short ones with NaN."
        ) from error
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        array = np.array(data, dtype=object)  # Keeps numbers apart from the text among them.
    if array.ndim != 1:
        check_dimensions(data, array.shape)
    return array


def check_dimensions(data: object, shape: tuple[int, ...]) -> None:
    if len(shape) == 2:
        return
    if not shape:
        raise InputError(
            f"The data must be a matrix, not a {type(data).__name__}. Give an array, a pandas or "
            "polars frame, a SciPy sparse array or rf.Cells."
        )
    mend = (
        "For one column, use data.reshape(-1, 1)."
        if len(shape) == 1
        else "For a stack of matrices, use rf.fit_many. A picture has its few bands last."
    )
    raise InputError(f"The data must have 2 dimensions, and its shape is {shape}. {mend}")


@dataclass(frozen=True, eq=False)
class SeriesContainer:
    """A Series or a 1-D array, which was taken in as a table of one column."""

    table: Container
    name: Any = None

    def wrap(self, matrix: Array, *, completed: bool, ranked: bool = False) -> Any:
        table = self.table.wrap(matrix, completed=completed, ranked=ranked)
        if hasattr(table, "iloc"):
            return table.iloc[:, 0].rename(self.name)
        return table[:, 0]


@dataclass(frozen=True, eq=False)
class PictureContainer:
    """A (height, width, bands) array, which was taken in with each pixel's bands side by side."""

    matrix: Container
    bands: int

    def wrap(self, matrix: Array, *, completed: bool, ranked: bool = False) -> Any:
        wrapped = self.matrix.wrap(matrix, completed=completed, ranked=ranked)
        return wrapped.reshape(len(wrapped), -1, self.bands)
