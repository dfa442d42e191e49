"""Every kind of input, validated, as `Observations` and a `Layout`."""

import sys
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.cells import Cells, checked_shape, expanded, in_row_order, unpack
from rankfill.data.frames import from_pandas, from_polars
from rankfill.data.layout import ArrayContainer, Layout
from rankfill.data.numbers import as_numbers
from rankfill.data.observations import Observations
from rankfill.errors import InputError

LARGEST = 1e150
"""The square of a larger value, summed over cells, overflows float64."""


def observe(data: Any) -> Observations:
    """The observed cells of any input that `rankfill.fit` takes."""
    return data if isinstance(data, Observations) else take_in(data)[0]


def take_in(data: Any) -> tuple[Observations, Layout]:
    """The observed cells, in memory of their own, and the way back to the caller's container."""
    if isinstance(data, Observations):
        return data, Layout.by_position(data.shape)
    unordered = (False, False)
    if isinstance(data, Cells):
        rows, cols, values, layout, unordered = unpack(data)
        rows, cols, values = in_row_order(rows, cols, values, layout)
    elif _is_a(data, "scipy.sparse", "sparray") or _is_a(data, "scipy.sparse", "spmatrix"):
        rows, cols, values, layout = _from_sparse(data)
    else:
        matrix, layout = as_matrix(data)
        rows, cols, values = _from_dense(matrix)
    return _validated(rows, cols, values, layout, unordered), layout


def as_matrix(data: Any) -> tuple[Array, Layout]:
    """A frame or anything like an array as a real 2-D array with NaN in the holes. Not a copy."""
    if _is_a(data, "pandas", "DataFrame"):
        return from_pandas(data)
    if _is_a(data, "polars", "DataFrame"):
        return from_polars(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(
            "The data's rows differ in length. Pad the short ones with NaN."
        ) from error
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        array = np.array(data, dtype=object)  # Keeps numbers apart from the text among them.
    _check_dimensions(data, array.shape)
    memory.require(array.size, f"finding the holes among {array.size:,} cells")
    place = Layout.by_position(array.shape).cell_name
    if np.ma.is_masked(data):
        real = array.dtype.kind in "biufc"
        array = np.where(np.ma.getmaskarray(data), np.nan if real else np.array(None), array)
    matrix = as_numbers(array, lambda at: place(*divmod(at, array.shape[1])))
    masked = isinstance(data, np.ma.MaskedArray)
    if matrix.dtype.kind == "f":
        container = ArrayContainer(matrix.dtype.name, masked)
    else:
        container = ArrayContainer("float64", masked, matrix.copy())
    return matrix, Layout.by_position(matrix.shape, container)


def _is_a(data: object, module: str, name: str) -> bool:
    """`isinstance` without the import: whoever holds an instance has imported its module."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _check_dimensions(data: object, shape: tuple[int, ...]) -> None:
    if len(shape) == 2:
        return
    if not shape:
        raise InputError(
            f"The data must be a matrix, not a {type(data).__name__}. Give a 2-D array, a pandas "
            "or polars frame, a SciPy sparse array or rf.Cells."
        )
    mend = (
        "For one column, use data.reshape(-1, 1) or a frame."
        if len(shape) == 1
        else "For a stack of matrices, use rf.fit_many."
    )
    raise InputError(f"The data must have 2 dimensions, and its shape is {shape}. {mend}")


def _from_dense(matrix: Array) -> tuple[Array, Array, Array]:
    seen = matrix == matrix
    counts = np.count_nonzero(seen, axis=1)
    memory.require(20 * int(counts.sum()), f"a copy of the {counts.sum():,} observed cells")
    values = matrix[seen].astype(np.float64, copy=False)
    rows = np.repeat(np.arange(len(matrix), dtype=np.int32), counts)
    cols = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)[seen]
    return rows, cols, values


def _from_sparse(data: Any) -> tuple[Array, Array, Array, Layout]:
    _check_dimensions(data, data.shape)
    if data.format in ("bsr", "dia"):
        raise InputError(
            f"A {data.format.upper()} array pads with zeros, which would count as observed. "
            "Give the observed cells alone, as a CSR, CSC or COO array or as rf.Cells."
        )
    layout = Layout.by_position(checked_shape(data.shape))
    entries = data if data.format == "csr" else data.tocoo(copy=False)
    rows, cols = (
        (expanded(data.indptr), data.indices) if entries.format == "csr" else entries.coords
    )
    values = as_numbers(entries.data, lambda at: layout.cell_name(rows[at], cols[at]))
    return *in_row_order(rows, cols[: len(rows)], values[: len(rows)], layout), layout


def _validated(
    rows: Array, cols: Array, values: Array, layout: Layout, unordered: tuple[bool, bool]
) -> Observations:
    if len(values) and np.isnan(values.max()):  # A stored NaN is a hole like any other.
        seen = ~np.isnan(values)
        rows, cols, values = rows[seen], cols[seen], values[seen]
    if len(values) == 0:
        raise InputError(
            f"The data, of shape {layout.shape}, has no observed cell. At least one must hold a "
            "number."
        )
    if max(values.max(), -values.min()) > LARGEST:
        at = int((np.abs(values) > LARGEST).argmax())
        fault = (
            "is infinite" if np.isinf(values[at]) else f"holds {values[at]:g}, too large to square"
        )
        raise InputError(
            f"The cell at {layout.cell_name(rows[at], cols[at])} {fault}. Replace it with NaN if "
            f"it is missing, or with a number below {LARGEST:g} in size."
        )
    labels = layout.columns.labels
    if labels is not None and labels.dtype.kind in "Mm":
        labels = labels.astype(str)
    names = None if labels is None else tuple(labels.tolist())
    return Observations(layout.shape, rows, cols, values, unordered, names)
