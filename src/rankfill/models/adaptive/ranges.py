"""Ranges and discrete scales: `bounds`, found or given."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.errors import InputError
from rankfill.estimates.scale import Scale
from rankfill.models.adaptive.columns import SortedColumns

Range: TypeAlias = tuple[float | None, float | None]
Bounds: TypeAlias = Literal["auto"] | Range | Mapping[Any, Range | None] | None

_FEWEST_FOR_A_SIGN = 8
_CLOSED_SCALES = (1.0, 100.0, 255.0)


def check_bounds(bounds: Any) -> Bounds:
    """The option, with each pair as two floats."""
    if bounds is None or (isinstance(bounds, str) and bounds == "auto"):
        return None if bounds is None else "auto"
    if isinstance(bounds, Mapping):
        return {key: _pair((None, None) if pair is None else pair) for key, pair in bounds.items()}
    return _pair(bounds)


def _pair(pair: Any) -> tuple[float, float]:
    try:
        if not isinstance(pair, str):
            low, high = pair
            low, high = (
                -np.inf if low is None else float(low),
                np.inf if high is None else float(high),
            )
            if low < high:
                return low, high
    except (TypeError, ValueError):
        pass
    raise InputError(
        'bounds must be "auto", None, a pair (low, high) with low < high and None for an open end, '
        f"or a mapping from columns to such pairs; not {pair!r}."
    )


def find_scale(
    bounds: Bounds, cells: Observations, columns: SortedColumns, censored_counts: Array
) -> Scale:
    """The scale of each column. One that a mapping leaves out is treated as by "auto"."""
    width = cells.shape[1]
    if bounds is None:
        return Scale.open(width)
    scale = _found(columns, censored_counts > 0)
    if bounds == "auto":
        return scale
    given: list[tuple[Any, Any]] = [(slice(None), bounds)]
    if isinstance(bounds, Mapping):
        given = [(_position(key, cells), pair) for key, pair in bounds.items()]
    for at, pair in given:
        # Levels that do not reach the given ends are not the whole scale.
        scale.group[at] = np.where(
            (scale.low[at] == pair[0]) & (scale.high[at] == pair[1]), scale.group[at], -1
        )
        scale.low[at], scale.high[at] = pair
    outside = (cells.values < scale.low[cells.cols]) | (cells.values > scale.high[cells.cols])
    if outside.any():
        cell = int(outside.argmax())
        col = int(cells.cols[cell])
        raise InputError(
            f"Column {cells.column_name(col)} holds {cells.values[cell]:g} at row position "
            f"{cells.rows[cell]}, outside its bounds ({scale.low[col]:g}, {scale.high[col]:g}). "
            "Widen the bounds, or mark the cell as missing."
        )
    return scale


def _position(key: Any, cells: Observations) -> int:
    labels = range(cells.shape[1]) if cells.column_labels is None else cells.column_labels
    if key not in labels:
        raise InputError(f"bounds names {key!r}, which is not a modelled column. Check its keys.")
    return int(labels.index(key))


def _found(columns: SortedColumns, censored: Array) -> Scale:
    counts, least, most = columns.counts, columns.low, columns.high
    low = np.where((least >= 0) & (counts >= _FEWEST_FOR_A_SIGN), 0, -np.inf)
    high = np.full(len(counts), np.inf)
    # Values crowd up to the end of a closed scale, where those of an open one thin out.
    crowded = columns.at(counts[:, None] - 1 - np.maximum(3, counts[:, None] // 200))[:, 0]
    for end in _CLOSED_SCALES:
        high[(low == 0) & (most <= end) & (crowded >= 0.95 * end) & (counts >= 30)] = end

    groups, values, repeats = columns.runs
    distinct = np.bincount(groups, minlength=len(counts))
    # An end that is hit at least half as often as the average value is a floor or a ceiling.
    piled = repeats >= np.maximum(5, 0.5 * (counts / np.maximum(distinct, 1))[groups])
    for ends, bound in ((least, low), (most, high)):
        hit = piled & (values == ends[groups]) & (distinct[groups] > 1)
        bound[groups[hit]] = values[hit]
    low[censored] = np.where(least[censored] > 0, 0, -np.inf)

    discrete = columns.discrete & ~censored
    low[discrete], high[discrete] = least[discrete], most[discrete]
    group = np.where(discrete, np.cumsum(discrete) - 1, -1)
    levels = np.tile(most[discrete, None], distinct[discrete].max(initial=1))
    own = discrete[groups]
    places = np.arange(len(groups)) - (np.cumsum(distinct) - distinct)[groups]
    levels[group[groups[own]], places[own]] = values[own]
    at = columns.of_column
    return Scale(low[at], high[at], group[at], levels, (levels[:, 1:] + levels[:, :-1]) / 2)
