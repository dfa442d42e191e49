"""Which observed cells an evaluation hides."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.cells import Cells
from rankfill.data.layout import Layout
from rankfill.data.observations import Observations
from rankfill.data.options import modelled_columns
from rankfill.errors import InputError
from rankfill.results.gaps import order_in_time

_LONGEST_RUN = 24
_SMOOTHER = 0.8


def random_cells(cells: Observations, fraction: float, rng: np.random.Generator) -> Array:
    """(cells,) a mask of cells picked at random."""
    return _sparing_last_cells(cells, _some(cells.count, fraction, rng))


def random_runs(
    cells: Observations,
    fraction: float,
    length: int | None,
    rng: np.random.Generator,
) -> Array:
    """(cells,) a mask of stretches: down columns, unless the data is plainly smoother along rows.

    A stretch is a fifth of its axis and at most 24 cells, unless `length` says otherwise. The
    values must be centred by column, and on one scale.
    """
    down = np.argsort(cells.cols, kind="stable")
    roughness_down = _roughness(cells.cols[down], cells.values[down])
    along_rows = (
        cells.shape[0] == 1 or _roughness(cells.rows, cells.values) < _SMOOTHER * roughness_down
    )
    if any(stamps is not None for stamps in cells.times):
        along_rows = cells.times[0] is None
    lines, steps = (cells.rows, cells.cols) if along_rows else (cells.cols, cells.rows)
    count, size = cells.shape if along_rows else cells.shape[::-1]
    if cells.times[int(along_rows)] is not None:
        places, ordered = np.zeros(size, np.int64), order_in_time(cells, int(along_rows)).lines
        places[ordered] = np.arange(len(ordered))
        steps = places[steps]

    length = length or int(np.clip(size // 5, 2, _LONGEST_RUN))
    starts = rng.integers(length, size=count)
    keys = lines.astype(np.int64) * (size // length + 2) + (steps + starts[lines]) // length
    runs, of_cell = np.unique(keys, return_inverse=True)
    return _sparing_last_cells(cells, _some(len(runs), fraction, rng)[of_cell])


def whole_pixels(cells: Observations, hidden: Array) -> Array:
    """(cells,) the mask in which all bands of a picture's pixel go with its first observed one."""
    if cells.bands < 2:
        return hidden
    first = np.r_[True, (np.diff(cells.rows) != 0) | (np.diff(cells.cols // cells.bands) != 0)]
    return np.asarray(hidden[first][np.cumsum(first) - 1])


def random_blackouts(
    cells: Observations, fraction: float, length: int | None, rng: np.random.Generator
) -> Array:
    """(cells,) a mask of stretches of time in which every series is hidden. No two touch."""
    ordering = order_in_time(cells)
    times, ranks = np.unique(ordering.times, return_inverse=True)
    length = length or int(np.clip(len(times) // 5, 2, _LONGEST_RUN))
    count = int(np.clip(round(fraction * len(times) / length), 1, len(times) // (length + 1) or 1))
    room = max(len(times) - count * length - 1, count)
    starts = 1 + np.sort(rng.choice(room, count, replace=False)) + length * np.arange(count)
    hidden = np.zeros(cells.shape[ordering.axis], bool)
    hidden[ordering.lines] = np.isin(ranks, starts[:, None] + np.arange(length))
    if ordering.axis:
        return np.asarray(hidden[cells.cols])
    # What tells the stacked series apart is no measurement, and is known in any blackout.
    return np.asarray(hidden[cells.rows] & ~np.isin(cells.cols, ordering.keys))


def given_mask(mask: Any, data: Any, cells: Observations, layout: Layout) -> Array:
    """(cells,) the observed cells marked by a dense or sparse mask, or by a flag a triplet."""
    sparse = hasattr(mask, "tocoo")
    flags = mask.tocoo() if sparse else np.asarray(mask)
    if not np.isin(flags.data if sparse else flags, (0, 1)).all():
        raise InputError(
            'holdout must be "cells", "runs", "blackouts" or a mask of True for cells to hide.'
        )
    if cells.bands and not sparse and flags.shape[1:2] == (cells.shape[1] // cells.bands,):
        flags = np.atleast_3d(flags)
        flags = flags.repeat(cells.bands // flags.shape[2], axis=2).reshape(len(flags), -1)
    if flags.ndim == 1 == cells.shape[1] and not isinstance(data, Cells):
        flags = flags[:, None]
    if isinstance(data, Cells) and flags.shape == np.shape(data.values):
        picked = flags.astype(bool)
        rows = layout.rows.positions(np.asarray(data.rows)[picked])
        cols = layout.columns.positions(np.asarray(data.cols)[picked])
    elif (
        flags.ndim != 2
        or flags.shape[0] != cells.shape[0]
        or (sparse and flags.shape != cells.shape)
    ):
        raise InputError(
            f"The holdout mask has the shape {flags.shape}, and the data {cells.shape}. Give one "
            "flag for each cell."
        )
    else:
        rows, cols = (
            flags if sparse else modelled_columns(flags, "holdout", layout, False)
        ).nonzero()
    found = cells.locate(rows, cols)
    hidden = np.zeros(cells.count, bool)
    hidden[found[found >= 0]] = True
    return hidden


def with_sampled_zeros(
    cells: Observations, held: Observations, rng: np.random.Generator
) -> tuple[Observations, Array]:
    """`held` and about as many implicit zeros, with (cells,) weights that restore their shares."""
    total = cells.shape[0] * cells.shape[1]
    rows, cols = np.divmod(np.unique(rng.integers(total, size=held.count)), cells.shape[1])
    zero = (cells.locate(rows, cols) < 0) & (cells.at(rows, cols) == 0)
    rows, cols = np.append(held.rows, rows[zero]), np.append(held.cols, cols[zero])
    values, order = np.append(held.values, np.zeros(zero.sum())), np.lexsort((cols, rows))
    weights = np.where(order < held.count, cells.count / held.count, total / len(zero))
    return replace(held, rows=rows[order], cols=cols[order], values=values[order]), weights


def _some(count: int, fraction: float, rng: np.random.Generator) -> Array:
    """(count,) a mask with that fraction true, and at least one."""
    picked = np.zeros(count, bool)
    picked[rng.choice(count, max(1, round(fraction * count)), replace=False)] = True
    return picked


def _roughness(lines: Array, values: Array) -> float:
    """Squared steps between successive cells of a line, against what shuffling it would give."""
    counts = np.bincount(lines)
    means = np.bincount(lines, values) / np.maximum(counts, 1)
    spread = 2 * np.sum((values - means[lines]) ** 2)
    steps = np.sum(np.diff(values)[np.diff(lines) == 0] ** 2)
    return float(steps / spread) if spread > 0 else 1.0


def _sparing_last_cells(cells: Observations, hidden: Array) -> Array:
    """Give one cell back to each row or column that would have none left."""
    for lines, size in ((cells.cols, cells.shape[1]), (cells.rows, cells.shape[0])):
        if size < cells.count:  # Else each line has a single cell, as in a matrix of one column.
            emptied = np.bincount(lines[~hidden], minlength=size) == 0
            stranded = np.flatnonzero(emptied[lines])
            hidden[stranded[np.unique(lines[stranded], return_index=True)[1]]] = False
    return hidden
