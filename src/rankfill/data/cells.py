"""Triplets of row, column and value, and their way into row order."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.checks import is_whole
from rankfill.data import memory
from rankfill.data.axis import Axis, label_array, shown, whole_numbers
from rankfill.data.layout import Layout
from rankfill.data.numbers import as_numbers, is_hole
from rankfill.errors import InputError

MAX_SIDE = 2**31 - 1
_CHUNK = 2**20
_ORDERED_TYPES = (Real, Decimal, datetime.date, datetime.time, datetime.timedelta)


@dataclass(frozen=True, eq=False)
class Cells:
    """A matrix given as its observed cells: `values[k]` stands at `rows[k]`, `cols[k]`.

    Parameters
    ----------
    rows, cols
        With `shape`, positions counted from zero. Without it, labels: numbers and dates are put in
        order of value, and text has no order. No cell may occur twice.
    values
        Numbers, with NaN for a hole.
    shape
        The number of rows and of columns.

    Notes
    -----
    Under a Dask client, the three may be columns of one Dask frame. `rankfill.fit` then leaves the
    cells on the workers.

    Examples
    --------
    >>> cells = rf.Cells(["ann", "ann", "bob"], ["Alien", "Up", "Up"], [5, 2, 4])
    """

    rows: Any
    cols: Any
    values: Any
    shape: tuple[int, int] | None = None


def unpack(
    cells: Cells, columns: Axis | None = None
) -> tuple[Array, Array, Array, Layout, tuple[bool, bool]]:
    """Positions and values in the order given, the layout, and which axes have no order.

    Labels of columns are looked up in `columns`, if it is given.
    """
    rows, cols = label_array(cells.rows), label_array(cells.cols)
    values = np.asanyarray(cells.values)
    if not (rows.ndim == 1 and rows.shape == cols.shape == values.shape):
        raise InputError(
            "Cells needs three flat sequences of one length, and rows, cols and values have the "
            f"shapes {rows.shape}, {cols.shape} and {values.shape}."
        )
    if len(values) == 0:
        raise InputError("The data has no observed cell. Give Cells at least one value.")
    values = as_numbers(values, lambda at: f"row {shown(rows[at])}, column {shown(cols[at])}")
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    values = np.asarray(values)
    if cells.shape is not None:
        layout = Layout.by_position(checked_shape(cells.shape))
        rows, cols = _within(rows, layout.rows), _within(cols, layout.columns)
        return rows, cols, values, layout, (False, False)
    rows, row_axis, rows_unordered = numbered(rows, "row")
    if columns is not None:
        cols = columns.positions(cols, mend="Leave that cell out.")
        return rows, cols, values, Layout(row_axis, columns), (rows_unordered, False)
    cols, column_axis, cols_unordered = numbered(cols, "column")
    return rows, cols, values, Layout(row_axis, column_axis), (rows_unordered, cols_unordered)


def checked_shape(shape: Any) -> tuple[int, int]:
    """A declared shape as two ints, if a fit could hold something for each row and column."""
    if np.shape(shape) != (2,) or not all(is_whole(side, 1) for side in shape):
        raise InputError(f"The shape must be two positive whole numbers, not {shape!r}.")
    height, width = int(shape[0]), int(shape[1])
    what = f"a fit of {height:,} rows and {width:,} columns"
    mend = "Drop the empty rows and columns, or give rf.Cells labels and no shape."
    memory.require(64 * (height + width), what, mend)
    if max(height, width) > MAX_SIDE:
        raise InputError(f"A matrix may have at most {MAX_SIDE:,} rows or columns. {mend}")
    return height, width


def in_row_order(
    rows: Array, cols: Array, values: Array, layout: Layout
) -> tuple[Array, Array, Array]:
    """New int32, int32 and float64 arrays, sorted by row and then column, without duplicates."""
    memory.require(20 * len(values), f"a copy of the {len(values):,} cells")
    if _ascending(rows, cols):
        return rows.astype(np.int32), cols.astype(np.int32), values.astype(np.float64)

    from scipy.sparse import coo_array

    # SciPy's counting sort takes linear time and no index array, but it adds duplicates up.
    index = (rows.astype(np.int32, copy=False), cols.astype(np.int32, copy=False))
    values = values.astype(np.result_type(values, np.float32), copy=False)
    ordered = coo_array((values, index), shape=layout.shape).tocsr()
    if ordered.nnz < len(values):
        keys = np.sort(index[0].astype(np.int64) * layout.shape[1] + index[1])
        row, column = divmod(int(keys[(keys[1:] == keys[:-1]).argmax()]), layout.shape[1])
        raise InputError(
            f"The cell at {layout.cell_name(row, column)} is given more than once "
            f"({len(values) - ordered.nnz:,} duplicates or more). Keep one value for each cell, "
            "or average them."
        )
    del index
    cols = ordered.indices.astype(np.int32, copy=False)
    return expanded(ordered.indptr), cols, ordered.data.astype(np.float64, copy=False)


def expanded(starts: Array) -> Array:
    """The int32 owner of each entry of a compressed sparse array, from its index pointer."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def _ascending(rows: Array, cols: Array) -> bool:
    for start in range(0, len(rows), _CHUNK):
        row, col = rows[start : start + _CHUNK + 1], cols[start : start + _CHUNK + 1]
        if not ((row[1:] > row[:-1]) | ((row[1:] == row[:-1]) & (col[1:] > col[:-1]))).all():
            return False
    return True


def _within(positions: Array, axis: Axis) -> Array:
    positions = whole_numbers(positions, f"With a shape, Cells takes {axis.kind}s by position")
    if positions.min() < 0 or positions.max() >= axis.size:
        at = int(((positions < 0) | (positions >= axis.size)).argmax())
        raise InputError(
            f"Cell {at} is in {axis.kind} {positions[at]}, outside the shape's {axis.size} "
            f"{axis.kind}s. Positions count from 0; leave the shape out to use them as labels."
        )
    return positions


def numbered(labels: Array, kind: str) -> tuple[Array, Axis, bool]:
    """The int32 position of each label among the sorted distinct ones, and if those lack order."""
    if labels.dtype.kind in "OUST":
        return _numbered_objects(labels.tolist(), kind)
    if labels.dtype.kind in "fMm" and np.isnan(labels).any():
        raise _no_label(int(np.isnan(labels).argmax()), kind)
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(labels), _CHUNK)]
    positions = np.empty(len(labels), np.int32)
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < len(labels) + _CHUNK:
        present = np.zeros(int(labels.max()) + 1, bool)  # Identifiers this dense need no sort.
        for chunk in chunks:
            present[labels[chunk]] = True
        distinct, ranks = np.flatnonzero(present), np.cumsum(present, dtype=np.int32) - 1
        for chunk in chunks:
            positions[chunk] = ranks[labels[chunk]]
    else:
        distinct = np.unique(labels)
        for chunk in chunks:
            positions[chunk] = np.searchsorted(distinct, labels[chunk])
    return positions, Axis(kind, len(distinct), distinct), False


def _numbered_objects(labels: list[Any], kind: str) -> tuple[Array, Axis, bool]:
    distinct = list(dict.fromkeys(labels))
    if any(map(is_hole, distinct)):
        raise _no_label(next(at for at, label in enumerate(labels) if is_hole(label)), kind)
    ordered = all(isinstance(label, _ORDERED_TYPES) for label in distinct)
    try:  # Text is sorted as well, so that the order of the triplets never changes a result.
        distinct.sort()
    except TypeError:
        distinct.sort(key=repr)
        ordered = False
    ranks = {label: rank for rank, label in enumerate(distinct)}
    positions = np.fromiter(map(ranks.__getitem__, labels), np.int32, len(labels))
    axis = Axis(kind, len(distinct), np.fromiter(distinct, object, len(distinct)))
    return positions, axis, not ordered


def _no_label(at: int, kind: str) -> InputError:
    return InputError(f"Cell {at} has no {kind} label. Give it one, or drop it.")
