"""Whether a matrix holds series in time, and along which axis."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.dynamics.dependence import is_serial
from rankfill.dynamics.grid import Ordering, find_ordering, usual_step
from rankfill.errors import InputError

_MIN_DENSITY = 0.1
_FEWEST_STEPS = 24
_FEWEST_STEPS_ALONE = 5
_STEPS_PER_SERIES = 3
"""Without stamps. Where lines are fewer, factors can learn any covariance along the axis."""
_MOST_REPEATS = 0.2


def find_time_axis(
    cells: Observations, ordered: tuple[bool | None, bool | None], *, insist: bool
) -> tuple[Ordering | None, tuple[str, ...]]:
    """The order in time, if series follow one, and any warning.

    `ordered` is what is known of each axis. With `insist`, any axis that may be ordered will do.
    """
    axes = [axis for axis in (0, 1) if ordered[axis] is not False and cells.shape[axis] > 1]
    axes = [axis for axis in axes if axis == 0 or not cells.declared]
    if not axes or (cells.density < _MIN_DENSITY and min(cells.shape) > 1 and not insist):
        return None, ()
    axis = max(axes, key=lambda a: (bool(ordered[a]), cells.times[a] is not None, cells.shape[a]))
    counts = cells.row_counts if axis else cells.column_counts
    crossing = np.setdiff1d(np.flatnonzero(counts), () if axis else cells.categorical)
    if not len(crossing):
        return None, ()
    ordering = find_ordering(cells, axis, crossing)
    if not len(crossing := np.setdiff1d(crossing, ordering.keys).astype(int)):
        return None, ()
    steps, alone = len(ordering.lines), cells.shape[1 - axis] == 1
    if len(ordering.repeats):
        return None, _about_repeats(cells, ordering, crossing, insist or bool(ordered[axis]))
    if insist or (alone and ordering.group_name is None):
        return ordering if steps >= _FEWEST_STEPS_ALONE else None, ()
    if ordering.stamped:
        enough = steps >= _FEWEST_STEPS + min(len(crossing), _FEWEST_STEPS)
    else:
        each = steps / (ordering.groups[-1] + 1)
        enough = each >= max(_FEWEST_STEPS, _STEPS_PER_SERIES * len(crossing))
    known = ordering.stamped or bool(ordered[axis])
    serial = enough and is_serial(ordering.sample(cells, crossing), stamped=known)
    return ordering if serial else None, ()


def _about_repeats(
    cells: Observations, ordering: Ordering, crossing: Array, insist: bool
) -> tuple[str, ...]:
    """A few repeats in a series are an error. In a table of events, dates repeat by nature."""
    repeats, axis, stamps = ordering.repeats, ordering.axis, cells.times[ordering.axis]
    assert stamps is not None
    first, second = sorted(ordering.lines[repeats[0] - 1 : repeats[0] + 1].tolist())
    stamp = stamps[first]
    shown = np.datetime_as_string(stamp, "auto") if stamps.dtype.kind == "M" else stamp
    where = f" for one {ordering.group_name}" if ordering.group_name else ""
    fault = (
        f"The time {shown} occurs more than once{where}, in {'columns' if axis else 'rows'} "
        f"{first:,} and {second:,} (counted from 0)"
    )
    stacked = 'If several series are stacked, name their column with types={column: "group"}.'
    few = len(repeats) <= max(1, _MOST_REPEATS * len(ordering.lines))
    regular = usual_step(np.diff(ordering.times)[np.diff(ordering.groups) == 0])[1] > 0.8
    if insist or (few and (regular or is_serial(ordering.sample(cells, crossing)))):
        raise InputError(
            f"{fault}. Keep one of them, or give the times their zone if clocks went back. "
            f'{stacked} To fill without the times, pass ordered="none".'
        )
    as_given = Ordering(axis, np.sort(ordering.lines), ordering.times, ordering.groups, False)
    in_runs = np.mean(np.diff(ordering.lines) == 1)
    if regular and in_runs < 0.5 and is_serial(as_given.sample(cells, crossing)):
        return (f"{fault}, so the times were not used. {stacked}",)
    return ()
