"""A list of cells to predict, matched to the labels of a fit."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.data.axis import UNKNOWN, Axis
from rankfill.data.layout import Layout
from rankfill.errors import InputError
from rankfill.files import numbers
from rankfill.files.grid import Grid
from rankfill.files.long import leading_columns
from rankfill.files.options import ReadOptions
from rankfill.files.outline import Outline, stated_header
from rankfill.files.reading import read_table
from rankfill.files.table import Table


def read_wanted(
    path: Path, layout: Layout, options: ReadOptions, allow_unknown: bool
) -> tuple[Table, Array, Array]:
    """The table, and the row and column position of each of its lines; UNKNOWN where allowed."""
    table = read_table(path, replace(options, long=True), partial(_outline, layout))
    found = []
    columns = leading_columns(table, options, ("row", "column"))
    for column, axis in zip(columns, (layout.rows, layout.columns), strict=True):
        labels = table.labels(column)
        found.append(label_positions(labels, axis))
        wrong = labels.is_null().to_numpy() if allow_unknown else found[-1] == UNKNOWN
        if wrong.any():
            line = int(wrong.argmax())
            known = (
                f"its {axis.kind}s go by position, from 0 to {axis.size - 1}"
                if axis.labels is None
                else f"its {axis.kind}s have labels such as {str(axis.labels[0])!r}"
            )
            raise InputError(
                f"{table.place(line, column)}: the fit has no {axis.kind} "
                f"{str(labels[line] if labels[line] is not None else '')!r}; {known}. Correct it, "
                "or give --unseen prior to predict an unknown label from the prior."
            )
    return table, found[0], found[1]


def _outline(layout: Layout, grid: Grid, options: ReadOptions) -> Outline:
    """The first line with two cells is a header if it is all words, and none is a label."""
    rows = np.flatnonzero(grid.kinds.any(axis=1))
    if options.header is not None:
        header = stated_header(grid, options.header)
    else:
        rows = rows[(np.count_nonzero(grid.kinds[rows[:100]], axis=1) > 1).argmax() :]
        cells = pl.Series([text for text in grid.row_text(rows[0]) if text])
        labels = (label_positions(cells, axis) != UNKNOWN for axis in (layout.rows, layout.columns))
        is_data = (grid.kinds[rows[0]] >= numbers.NUMBER).any() or any(map(np.any, labels))
        header = None if is_data else int(rows[0])
    body = rows if header is None else rows[rows > header]
    if len(body) == 0:
        raise InputError(f"{grid.path.name} lists no cell that the fit knows, below its header.")
    return Outline(header, body)


def label_positions(labels: pl.Series, axis: Axis) -> Array:
    """Labels are compared as text, or as numbers or dates where the fit's are such."""
    known = np.arange(axis.size) if axis.labels is None else axis.labels
    if labels.dtype.is_integer() and known.dtype.kind in "iu":
        wanted, keys = labels.cast(pl.Int64, strict=False), pl.Series(known).cast(pl.Int64)
    else:
        wanted = labels.cast(pl.String).str.strip_chars().str.normalize("NFC")
        if known.dtype.kind in "iuf":
            wanted, keys = wanted.cast(pl.Float64, strict=False), pl.Series(known).cast(pl.Float64)
        elif known.dtype.kind == "M":
            keys = pl.Series(known.astype("datetime64[us]"))
            wanted = wanted.str.replace(r"^(.{10})$", "$1 00:00:00").str.replace("T", " ")
            wanted = wanted.str.to_datetime("%F %T%.f", time_unit="us", strict=False)
        else:
            keys = pl.Series([str(label) for label in known]).str.strip_chars().str.normalize("NFC")
            wanted, keys = _short_times(wanted), _short_times(keys)
    if (repeated := wanted.is_in(keys.filter(keys.is_duplicated()).implode())).any():
        raise InputError(
            f"The fit has more than one {axis.kind} {labels.filter(repeated)[0]!r}. Give each "
            f"{axis.kind} its own label, and fit again."
        )
    places = keys.is_first_distinct().arg_true()
    found = wanted.replace_strict(keys[places], places, default=UNKNOWN, return_dtype=pl.Int64)
    return found.to_numpy()


def _short_times(text: pl.Series) -> pl.Series:
    """ISO times without the "T" and the trailing zeros in which formats differ."""
    return text.str.replace(
        r"^(\d{4}-\d\d-\d\d)[T ](?:00:00:00|(\d\d:\d\d:\d\d))(?:\.0+)?$", "${1} ${2}"
    ).str.strip_chars_end(" ")
