"""Line plots of series, with bands over their gaps."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics.grid import Ordering, lines_of
from rankfill.errors import InputError
from rankfill.estimates.base import Posterior
from rankfill.estimates.circular import circular_columns
from rankfill.report.plots import BLUE, ORANGE, new_figure
from rankfill.report.window import label
from rankfill.results import columns
from rankfill.results.fitted import Fitted
from rankfill.results.gaps import order_in_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_SERIES = 5
_SHOWN_STEPS = (300, 3000)
PANEL_HEIGHT = 1.5


def gappy_series(fit: Fitted) -> Array:
    """The lines of numbers with most holes, if the data runs in time."""
    cells, axis = fit.observations, fit.inference.time_axis
    if axis is None and all(stamps is None for stamps in cells.times):
        return np.arange(0)
    axis = order_in_time(cells, axis).axis
    counts = cells.row_counts if axis else cells.column_counts
    usable = (counts > 0) & (counts < cells.shape[axis]) & (cells.holes is None)
    if not axis:
        usable[columns.categorical(cells, fit.inference.types)] = False
    found = np.flatnonzero(usable)
    return np.sort(found[np.argsort(counts[found], kind="stable")[:_MOST_SERIES]])


def plot_series(fit: Fitted, figure: Figure | None = None) -> Figure:
    """The series with most holes, each about its longest gap, with fills and 90% bands.

    Parameters
    ----------
    fit
        Of series with holes.
    figure
        As for `plot_missingness`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> walks = pd.DataFrame(matrix.cumsum(axis=0), pd.date_range("2025-01-01", periods=60))
    >>> report.plot_series(rf.fit(walks.mask(np.isnan(holed))))
    """
    if not len(series := gappy_series(fit)):
        raise InputError("This fit has no series in time with holes to plot.")
    ordering = order_in_time(fit.observations, fit.inference.time_axis)
    figure = new_figure(figure, PANEL_HEIGHT * len(series))
    for axes, own in zip(figure.subplots(len(series), squeeze=False)[:, 0], series, strict=True):
        _draw(axes, fit, ordering, int(own))
    return figure


def _draw(axes: Axes, fit: Fitted, ordering: Ordering, series: int) -> None:
    values = lines_of(fit.observations, ordering.axis, ordering.lines, np.array([series]))[:, 0]
    shown = _about_longest_gap(np.isnan(values), ordering.groups)
    lines, values = ordering.lines[shown], values[shown]
    stamps, holes = fit.observations.times[ordering.axis], np.isnan(values)
    times = lines if stamps is None else stamps[lines]
    times = times / np.timedelta64(1, "h") if times.dtype.kind == "m" else times
    rows, cols = (lines[holes], np.full(holes.sum(), series))[:: -1 if ordering.axis else 1]
    # The band and the line of the fills run on to the values on either side of a gap.
    near = np.convolve(holes, np.ones(3))[1:-1] > 0
    estimate, (fills, lower, upper) = fit.inference.estimate, np.tile(values, (3, 1))
    fills[holes] = estimate.mean(rows, cols)
    laps = np.zeros(len(fills))
    if not ordering.axis and series in circular_columns(fit.observations):
        # A gap across north is drawn on the lap that it starts on.
        for run in np.split(np.arange(len(fills)), np.flatnonzero(np.diff(near)) + 1):
            laps[run] = np.unwrap(fills[run], period=360) - fills[run]
    if isinstance(estimate, Posterior):
        lower[holes], upper[holes] = estimate.quantile(rows, cols, np.array([0.05, 0.95]), "value")
        band = lower + laps, upper + laps
        axes.fill_between(times, *band, where=near, color=ORANGE, alpha=0.25, linewidth=0)
    axes.plot(times, np.where(near, fills + laps, np.nan), color=ORANGE, linewidth=1)
    axes.plot(times, values, ".-", color=BLUE, linewidth=1, markersize=1.5)
    name = label(fit.layout.rows if ordering.axis else fit.layout.columns, series)
    axes.set_title(name, loc="left", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    if times.dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]


def _about_longest_gap(holes: Array, groups: Array) -> Array:
    """Places in the ordering, all of one group."""
    places = np.arange(len(holes))
    lengths = places - np.maximum.accumulate(np.where(holes, -1, places))
    end = int(lengths.argmax())
    own = np.flatnonzero(groups == groups[end])
    count = int(np.clip(3 * lengths[end], *_SHOWN_STEPS))
    middle = end - min(lengths[end], count // 2) // 2 - own[0]
    start = max(0, min(middle - count // 2, len(own) - count))
    return own[start : start + count]
