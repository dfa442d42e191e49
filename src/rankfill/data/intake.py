"""Every kind of input, validated, as `Observations` and a `Layout`."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.absent import check_absent, with_zeros
from rankfill.data.arrays import (
    ArrayTable,
    PictureContainer,
    SeriesContainer,
    as_array,
    check_dimensions,
)
from rankfill.data.axis import Axis
from rankfill.data.cells import Cells, checked_shape, expanded, in_row_order, unpack
from rankfill.data.column_types import Declared
from rankfill.data.columns import Table
from rankfill.data.frames import PandasTable, PolarsTable
from rankfill.data.layout import Layout, Role
from rankfill.data.markers import Markers, refuse_suspects
from rankfill.data.numbers import as_numbers
from rankfill.data.observations import Observations
from rankfill.data.pictures import has_bands
from rankfill.data.roles import Given, check_values
from rankfill.data.tables import Encoded, Reader, given_by_position
from rankfill.errors import InputError

LARGEST = 1e150
"""The square of a larger value, summed over cells, overflows float64."""
_BLOCK_CELLS = 2**16


class TakenIn(NamedTuple):
    """Validated data. `rankfill.fit` and its kin take it as it is."""

    observations: Observations
    layout: Layout


def observe(data: Any) -> Observations:
    """The observed cells of any input that `rankfill.fit` takes."""
    return data if isinstance(data, Observations) else take_in(data)[0]


def take_in(
    data: Any,
    types: Mapping[Any, Given] | None = None,
    *,
    missing: Any = (),
    absent: str | None = "hole",
    quantities: Collection[Any] = (),
    keep_empty: bool = False,
    series: bool = False,
    ask: bool = True,
) -> TakenIn:
    """The observed cells, in memory of their own, and the way back to the caller's container.

    With `types`, even if empty, columns are taken for what they are; without, all numbers are
    modelled and all else passes through. `missing` and `absent` are as for `rankfill.fit`, but by
    default nothing is questioned. `quantities` and `keep_empty` are as for `Reader.roles`.
    `series` admits data of one dimension, as one column. Without `ask`, suspected markers pass.
    """
    if isinstance(data, Observations):
        return TakenIn(data, Layout.by_position(data.shape))
    if isinstance(data, TakenIn):
        return data
    markers = Markers.of(missing)
    check_absent(absent, is_sparse(data))
    if not is_sparse(data) and has_bands(getattr(data, "shape", ())):
        cells, layout = take_in_picture(data, markers)
        check_not_empty(cells)
        if markers.everywhere != ():
            refuse_suspects(cells, ())
        return TakenIn(cells, layout)
    if is_sparse(data):
        cells, layout = _from_triplets(data, types or {}, markers, absent)
    else:
        reader = read(data, markers)
        if not series and reader.table.columns.size == 1:
            check_dimensions(data, np.shape(data))
        cells, layout = observed(data, reader.encoded(reader.roles(types, quantities, keep_empty)))
    check_not_empty(cells)
    if ask and markers.everywhere != ():
        places = np.flatnonzero(
            [True] * cells.shape[1] if layout.modelled is None else layout.modelled
        )
        named = [at for at, own in layout.markers.by_column.items() if own == ()]
        trusted = np.flatnonzero(np.isin(places, named)).tolist()
        refuse_suspects(cells, [*trusted, *cells.categorical])
    return TakenIn(cells, layout)


def take_in_picture(pixels: Any, missing: Any = ()) -> TakenIn:
    """A (height, width, bands) array as a matrix with each pixel's bands side by side."""
    array = np.asanyarray(pixels)
    matrix = array.reshape(len(array), -1)
    reader = read(matrix, Markers.of(missing))
    cells, layout = observed(matrix, reader.encoded(reader.roles(None)))
    container = PictureContainer(layout.container, array.shape[2])
    return TakenIn(replace(cells, bands=array.shape[2]), replace(layout, container=container))


def column_roles(data: Any, types: Mapping[Any, Given], *, missing: Any = ()) -> dict[int, Role]:
    """By position, what `take_in` takes those columns of a table for that are not plain numbers."""
    return read(data, Markers.of(missing)).roles(types)


def is_sparse(data: object) -> bool:
    kinds = ("sparray", "spmatrix")
    return isinstance(data, Cells) or any(_is_a(data, "scipy.sparse", kind) for kind in kinds)


def is_frame(data: object) -> bool:
    return _is_a(data, "pandas", "DataFrame") or _is_a(data, "polars", "DataFrame")


def read(data: Any, markers: Markers) -> Reader:
    """A reader of a frame, a Series or anything like an array."""
    table: Table
    if _is_a(data, "pandas", "Series") or _is_a(data, "polars", "Series"):
        data = data.to_frame()
    if _is_a(data, "pandas", "DataFrame"):
        table = PandasTable(data)
    elif _is_a(data, "polars", "DataFrame"):
        table = PolarsTable(data)
    else:
        array = as_array(data)
        table = ArrayTable(data, array[:, None] if array.ndim == 1 else array)
    return Reader(table, markers.by_position(table.columns))


def observed(data: Any, encoded: Encoded) -> tuple[Observations, Layout]:
    """The cells and the layout of `data`, which was encoded so. It may have no observed cell."""
    layout = encoded.layout
    if layout.shape[1] == 1 and np.ndim(data) == 1:
        container = SeriesContainer(layout.container, getattr(data, "name", None))
        layout = replace(layout, container=container)
    cells = validated(*_from_dense(encoded.matrix), layout, (False, False))
    cells = replace(cells, declared=encoded.declared, groups=encoded.groups)
    return replace(cells, times=encoded.times, clocks=encoded.clocks), layout


def _is_a(data: object, module: str, name: str) -> bool:
    """`isinstance` without the import: whoever holds an instance has imported its module."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def stored_cells(
    data: Any, markers: Markers, columns: Axis | None = None
) -> tuple[Observations, tuple[Array, Array], Layout]:
    """Of sparse input: the stored numbers, the rows and columns of stored holes, and the layout.

    With `columns`, the markers go by position already.
    """
    unordered = (False, False)
    if isinstance(data, Cells):
        rows, cols, values, layout, unordered = unpack(data, columns)
        rows, cols, values = in_row_order(rows, cols, values, layout)
    else:
        rows, cols, values, layout = _from_sparse(data)
    if markers := markers if columns else markers.by_position(layout.columns):
        values[markers.found(values, cols)] = np.nan
    cells = validated(rows, cols, values, layout, unordered)
    holes = np.isnan(values) if cells.count < len(values) else slice(0)
    return cells, (rows[holes], cols[holes]), replace(layout, markers=markers)


def _from_triplets(
    data: Any, types: Mapping[Any, Given], markers: Markers, absent: str | None
) -> tuple[Observations, Layout]:
    cells, holes, layout = stored_cells(data, markers)
    cells = with_zeros(cells, *holes, absent)
    declared = {}
    for at, kind in given_by_position(types, layout.columns).items():
        if kind == "auto":
            continue
        declared[at] = Declared(kind)
        name, own = layout.columns.name(at), cells.select(cells.cols == at)
        if kind in ("group", "time", "ignore"):
            raise InputError(
                f"The {name} cannot have the type {kind!r} in sparse data, whose cells are all "
                "modelled. Leave its cells out, or give a frame."
            )
        check_values(kind, own.values, name, _namer(layout, own))
    return replace(cells, declared=declared).timed(
        layout.rows.labels, layout.columns.labels
    ), layout


def _namer(layout: Layout, cells: Observations) -> Callable[[int], str]:
    return lambda at: layout.cell_name(cells.rows[at], cells.cols[at])


def _from_dense(matrix: Array) -> tuple[Array, Array, Array]:
    """A block of rows at a time, since a frame's matrix is stored by column."""
    count, (height, width) = int(np.count_nonzero(matrix == matrix)), matrix.shape
    memory.require(20 * count, f"a copy of the {count:,} observed cells")
    rows, cols, values = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
    step, done = max(1, _BLOCK_CELLS // max(1, width)), 0
    down, across = (places.ravel() for places in np.indices((min(step, height), width), np.int32))
    for start in range(0, height, step):
        block = np.ascontiguousarray(matrix[start : start + step], np.float64).ravel()
        seen = np.flatnonzero(block == block)
        part, done = slice(done, done + len(seen)), done + len(seen)
        for source, target in ((down, rows), (across, cols), (block, values)):
            source.take(seen, out=target[part], mode="clip")  # Any other mode buffers `out`.
        rows[part] += start
    return rows, cols, values


def _from_sparse(data: Any) -> tuple[Array, Array, Array, Layout]:
    check_dimensions(data, data.shape)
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


def validated(
    rows: Array, cols: Array, values: Array, layout: Layout, unordered: tuple[bool, bool]
) -> Observations:
    if len(values) and np.isnan(values.max()):  # A stored NaN is a hole like any other.
        seen = ~np.isnan(values)
        rows, cols, values = rows[seen], cols[seen], values[seen]
    if len(values) and max(values.max(), -values.min()) > LARGEST:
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


def check_not_empty(cells: Observations) -> None:
    if cells.count == 0:
        raise InputError(
            f"The data, of shape {cells.shape}, has no observed cell. At least one must hold a "
            "number."
        )
