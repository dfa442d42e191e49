"""Runs of holes, in the order of time."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.checks import whole_number
from rankfill.data.observations import Observations
from rankfill.dynamics.grid import Ordering, find_ordering, usual_step
from rankfill.dynamics.periods import seconds
from rankfill.errors import InputError


def order_in_time(cells: Observations, axis: int | None = None) -> Ordering:
    """Along `axis`, or else down the rows, unless only the columns have times or any order."""
    if axis is None:
        stamped = cells.times[0] is None and cells.times[1] is not None
        axis = int(stamped or cells.shape[0] == 1 or cells.unordered == (True, False))
    return find_ordering(cells, axis, np.arange(cells.shape[1 - axis]))


def checked_gap(max_gap: Any) -> int | float:
    """A count of holes as an int, or a time span as a float of seconds."""
    if isinstance(max_gap, numbers.Real) and not isinstance(max_gap, np.timedelta64):
        return whole_number("max_gap", max_gap, 0)
    if not (span := seconds(max_gap)):
        raise InputError(
            f'max_gap must be a number of holes or a time span such as "3h", not {max_gap!r}.'
        )
    return span


def long_gaps(cells: Observations, ordering: Ordering, max_gap: int | float) -> Array:
    """(rows, columns) the holes in runs that are longer than `checked_gap`'s answer.

    A run lasts from one usual step after the value before it until the value after it.
    """
    stamps, places = cells.times[ordering.axis], np.arange(len(ordering.lines))
    clock, step = places.astype(np.float64), 1.0
    if isinstance(max_gap, float):
        if stamps is None or stamps.dtype.kind not in "Mm":
            raise InputError("max_gap is a time span, and the data has no dates. Give it in steps.")
        clock = ordering.times
        step = usual_step(np.diff(clock)[np.diff(ordering.groups) == 0])[0]
    out = np.full(cells.shape, cells.holes is None)
    out[(cells.rows, cells.cols) if cells.holes is None else cells.holes] = cells.holes is not None
    series = out if ordering.axis else out.T
    series[:, np.setdiff1d(np.arange(series.shape[1]), ordering.lines)] = False
    opens = np.append(np.diff(ordering.groups, prepend=-1) > 0, True)
    for own in series:
        holes = own[ordering.lines]
        firsts = np.flatnonzero(holes & (opens[:-1] | ~np.roll(holes, 1)))
        lasts = np.flatnonzero(holes & (opens[1:] | ~np.roll(holes, -1)))
        start = np.where(opens[firsts], clock[firsts], clock[firsts - 1] + step)
        stop = np.where(opens[lasts + 1], clock[lasts] + step, clock.take(lasts + 1, mode="clip"))
        long = stop - start > max_gap + 0.01 * step
        own[ordering.lines[holes]] = np.repeat(long, lasts - firsts + 1)
    return out
