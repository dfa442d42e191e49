"""From a matrix to series: which axis is time, in what order and spacing, and for which groups."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import Declared, Grouping
from rankfill.data.observations import Observations
from rankfill.data.times import in_seconds, utc_offsets
from rankfill.dynamics.timeline import Timeline

_JITTER = 0.12
"""Intervals this near a whole number of steps count as such, as months of 28 to 31 days do."""
_LONGEST_FILLED_GAP = 4
"""Absent steps are put in as holes where they are few; longer intervals are uneven steps."""
_MOST_SIDE_BY_SIDE = 300
FEWEST_VALUES = 3
_MOST_KEYS = 6
_SAMPLE_LINES = 4000
_SAMPLE_SERIES = 48


@dataclass(frozen=True, eq=False)
class Grid:
    """Where each cell lies among (steps, series). Arrays end in −1, for an unseen line."""

    axis: int
    """The one along which time runs."""
    steps: Array
    """(lines + 1,) of that axis; −1 for a line without a time."""
    offsets: Array
    """(lines + 1,) the first series of the line's group, where groups lie side by side."""
    series: Array
    """(crossing lines + 1,) within a group; −1 for a line that is not followed in time."""
    only: Array | None = None
    """(steps, series) bool, if just these cells are covered."""

    def locate(self, rows: Array, cols: Array) -> tuple[Array, Array]:
        """(cells,) steps and series, either of which may be −1."""
        along, across = (cols, rows) if self.axis else (rows, cols)
        own = self.series[across]
        return self.steps[along], np.where(own < 0, -1, own + self.offsets[along].clip(0))

    def covers(self, rows: Array, cols: Array) -> Array:
        steps, series = self.locate(rows, cols)
        known = (steps >= 0) & (series >= 0)
        return np.asarray(known if self.only is None else known & self.only[steps, series])

    def leaders(self, declared: Mapping[int, Declared]) -> Array:
        """(series,) each one's own place, but for the sine of a direction that of its cosine."""
        own = np.arange(self.series.max() + 1)
        for column, kind in declared.items():
            if kind.sine_of is not None and self.series[[column, kind.sine_of]].min() >= 0:
                own[self.series[column]] = self.series[kind.sine_of]
        return np.add.outer(np.arange(0, self.offsets.max() + 1, len(own)), own).ravel()

    def values(self, cells: Observations, steps: int) -> Array:
        """(steps, series) with NaN in the holes."""
        out = np.full((steps, self.offsets.max() + self.series.max() + 1), np.nan)
        for start in range(0, cells.count, 2**20):
            part = slice(start, start + 2**20)
            step, series = self.locate(cells.rows[part], cells.cols[part])
            known = (step >= 0) & (series >= 0)
            out[step[known], series[known]] = cells.values[part][known]
        return out


@dataclass(frozen=True, eq=False)
class Ordering:
    """The lines of one axis that have a time, sorted by group and then time."""

    axis: int
    lines: Array
    times: Array
    """(len(lines),) in seconds for dates and durations; positions where there are no stamps."""
    groups: Array
    """(len(lines),) ascending from 0."""
    stamped: bool
    group_name: str | None = None
    keys: tuple[int, ...] = ()
    """The modelled columns that name the groups, and so are no series."""

    @property
    def repeats(self) -> Array:
        """The places in `lines` whose time is that of the line before, in the same group."""
        return 1 + np.flatnonzero((np.diff(self.times) == 0) & (np.diff(self.groups) == 0))

    def sample(self, cells: Observations, crossing: Array) -> Array:
        """(lines, series) with NaN in the holes, from a few stretches and some of `crossing`."""
        lines = self.lines
        if len(lines) > _SAMPLE_LINES:
            starts = np.linspace(0, len(lines) - _SAMPLE_LINES // 4, 4).astype(np.int64)
            lines = lines[(starts[:, None] + np.arange(_SAMPLE_LINES // 4)).ravel()]
        return lines_of(cells, self.axis, lines, crossing[:: -(-len(crossing) // _SAMPLE_SERIES)])


def lines_of(cells: Observations, axis: int, lines: Array, crossing: Array) -> Array:
    """(len(lines), len(crossing)) with NaN in the holes."""
    along, across = (each.ravel() for each in np.meshgrid(lines, crossing, indexing="ij"))
    found = cells.locate(*((across, along) if axis else (along, across)))
    return np.where(found >= 0, cells.values[found], np.nan).reshape(len(lines), len(crossing))


def find_ordering(cells: Observations, axis: int, crossing: Array) -> Ordering:
    """One series for each crossing line, or one for each of those and each label of a group."""
    stamps = cells.times[axis]
    times = np.arange(cells.shape[axis], dtype=np.float64) if stamps is None else in_seconds(stamps)
    lines = np.flatnonzero(np.isfinite(times))
    lines = lines[np.argsort(times[lines], kind="stable")]
    whole = Ordering(axis, lines, times[lines], np.zeros(len(lines), np.int64), stamps is not None)
    if whole.stamped and not len(whole.repeats) and usual_step(np.diff(whole.times))[1] > 0.9:
        return whole
    found = [] if axis else _groupings(cells, whole)
    options = [_grouped(whole, *each) for each in sorted(found, key=lambda each: each[0].count)]
    if len(whole.repeats):
        return min([whole, *options], key=_clashes)
    return next((each for each in options if _is_smoother(each, whole, cells, crossing)), whole)


def _groupings(cells: Observations, whole: Ordering) -> list[tuple[Grouping, tuple[int, ...]]]:
    """What may part stacked series, with the modelled columns that it is made of.

    That is a group, a complete column of labels, or all of those together. Where times repeat,
    it may also be a complete column of whole numbers.
    """
    found: list[tuple[Grouping, tuple[int, ...]]] = [(each, ()) for each in cells.groups]
    complete, numbers = np.flatnonzero(cells.column_counts == cells.shape[0]), []
    if not len(whole.repeats):
        complete = np.intersect1d(complete, cells.categorical)
    complete = complete[
        np.argsort(~np.isin(complete, cells.categorical), kind="stable")[:_MOST_KEYS]
    ]
    for at, values in zip(complete.tolist(), cells.dense(complete).T, strict=True):
        levels, codes = np.unique(values, return_inverse=True)
        own = Grouping(cells.column_name(at).strip("'"), codes, len(levels)), (at,)
        if at not in cells.categorical:
            numbers += [own] * bool(4 * len(levels) <= len(values) and (levels % 1 == 0).all())
        elif whole.stamped or np.count_nonzero(np.diff(codes)) < len(levels):
            found.append(own)
    if len(found) > 1 and whole.stamped:
        codes = np.zeros(cells.shape[0], np.int64)
        for each, _ in found:
            codes = np.unique(codes * (each.count + 1) + each.codes + 1, return_inverse=True)[1]
        name, keys = " and ".join(each.name for each, _ in found), sum((k for _, k in found), ())
        found.append((Grouping(name, codes, int(codes.max()) + 1), keys))
    return found + numbers


def _clashes(ordering: Ordering) -> float:
    """Repeated times, where a split into many short series must do much better to count."""
    return float((len(ordering.repeats) + 0.01) * (ordering.groups[-1] + 1) ** 0.5)


def _grouped(whole: Ordering, grouping: Grouping, keys: tuple[int, ...]) -> Ordering:
    codes = grouping.codes[whole.lines]
    order = np.argsort(codes, kind="stable")[(codes < 0).sum() :]
    _, firsts, groups = np.unique(codes[order], return_index=True, return_inverse=True)
    times = whole.times[order] if whole.stamped else 1.0 * np.arange(len(order)) - firsts[groups]
    return Ordering(0, whole.lines[order], times, groups, whole.stamped, grouping.name, keys)


def _is_smoother(split: Ordering, whole: Ordering, cells: Observations, crossing: Array) -> bool:
    """Whether successive rows differ much more where the label changes than within a group."""
    label = np.full(cells.shape[0], -1)
    label[split.lines] = split.groups
    changes = np.flatnonzero(np.diff(label[whole.lines]))
    stays = np.flatnonzero(np.diff(split.groups) == 0)
    if not len(changes) or not len(stays):
        return False
    sizes = []
    for lines, places in ((whole.lines, changes), (split.lines, stays)):
        some, series = places[:: 1 + len(places) // 1000], crossing[:_SAMPLE_SERIES]
        before, after = (lines_of(cells, 0, lines[some + k], series) for k in (0, 1))
        sizes.append(np.ma.masked_invalid(np.abs(after - before)).mean(axis=0) + 1e-300)
    return bool(np.ma.log(sizes[0] / sizes[1]).mean() > np.log(1.3))


def usual_step(intervals: Array) -> tuple[float, float]:
    """The length of a step, and the share of the intervals that are a whole number of them."""
    intervals = intervals[intervals > 0]
    if not len(intervals):
        return 1.0, 1.0
    low = float(np.quantile(intervals, 0.3, method="nearest"))
    step = float(intervals[np.abs(intervals / low - 1) <= _JITTER].mean())
    if np.mean(intervals == low) > 0.7 or np.allclose(intervals / low, np.rint(intervals / low)):
        step = low
    return step, float(np.mean(np.abs(intervals / step - 1) <= _JITTER))


def lay_out(
    cells: Observations, ordering: Ordering, crossing: Array
) -> tuple[Grid, Timeline, float]:
    """The grid of the `crossing` lines, its steps, and the length of a step in the times' unit.

    Long series on common times lie side by side, so that each has its own parameters and informs
    the others. Otherwise they lie end to end, and share their parameters.
    """
    axis, groups = ordering.axis, ordering.groups
    series, clock = np.full(cells.shape[1 - axis] + 1, -1), cells.clocks[axis]
    series[crossing] = np.arange(len(crossing))
    steps, offsets = np.full((2, cells.shape[axis] + 1), -1)
    distinct, place = np.unique(ordering.times, return_inverse=True)
    width = (groups[-1] + 1) * len(crossing)
    shared = len(groups) >= 0.5 * len(distinct) * (groups[-1] + 1)
    if shared and width <= min(_MOST_SIDE_BY_SIDE, len(distinct) / 2):
        timeline, own, step = _timeline(distinct, np.zeros(len(distinct), np.int64), clock)
        steps[ordering.lines], offsets[ordering.lines] = own[place], groups * len(crossing)
        grid = Grid(axis, steps, offsets, series)
        if not groups[-1] or _has_every_series(grid.values(cells, len(timeline))):
            return grid, timeline, step
    timeline, steps[ordering.lines], step = _timeline(ordering.times, groups, clock)
    offsets[ordering.lines] = 0
    return Grid(axis, steps, offsets, series), timeline, step


def _has_every_series(values: Array) -> bool:
    return bool((~np.isnan(values)).sum(axis=0).min() >= 4 * FEWEST_VALUES)


def _timeline(times: Array, groups: Array, clock: Array | None) -> tuple[Timeline, Array, float]:
    """The timeline, the step that each of the sorted `times` has on it, and the step's length."""
    starts = np.diff(groups, prepend=-1) > 0
    intervals = np.where(starts, 0, np.diff(times, prepend=0))
    step, share = usual_step(intervals)
    counts, origins = intervals / step, (times[starts] - times.min()) / step
    added = np.zeros(len(times), np.int64)
    if share >= 0.5:
        whole = (np.abs(counts - np.rint(counts)) <= _JITTER * np.sqrt(counts)) & (counts > 0.5)
        # In 1024ths, which add up exactly, so that an even step stays exactly 1.
        counts = np.where(whole, np.rint(counts), np.ceil(counts * 1024) / 1024)
        origins = np.rint(origins)
        added[whole & (counts <= _LONGEST_FILLED_GAP)] = 1
        added *= counts.astype(np.int64) - 1
    elapsed = np.cumsum(counts)
    positions = elapsed + (origins - elapsed[starts])[groups]
    own = np.cumsum(added + 1) - 1
    owner = np.repeat(np.arange(len(times)), added + 1)
    positions = positions[owner] - (own[owner] - np.arange(len(owner)))
    # In steps of about a day, a change of clocks has been rounded away.
    offsets = None
    if clock is not None and np.ptp(clock[1]) > _JITTER * step:
        offsets = utc_offsets(clock, times)[owner] / step
    return Timeline(positions, groups[owner], offsets), own, step
