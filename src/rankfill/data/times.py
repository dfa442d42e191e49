"""Dates and durations, in any of their forms, as NumPy arrays in UTC."""

from __future__ import annotations

import datetime
import re
from bisect import bisect_left
from itertools import pairwise
from typing import Any

import numpy as np

from rankfill.arrays import Array

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_WEEK = 7 * 86_400


def as_times(labels: Array | None) -> Array | None:
    """(labels,) datetime64 in UTC or timedelta64, or None unless every label is one.

    Text counts only in ISO 8601, since 01/02/2020 is two different days.
    """
    if labels is None or not len(labels) or labels.dtype.kind not in "MmOUT":
        return None
    if labels.dtype.kind in "Mm":
        return None if np.isnat(labels).any() else labels
    try:
        if isinstance(labels[0], datetime.timedelta):
            return as_times(np.array(labels.tolist(), "timedelta64[us]"))
        return as_times(np.array([_in_utc(label) for label in labels], "datetime64[us]"))
    except (TypeError, ValueError, OverflowError):
        return None


def in_seconds(times: Array) -> Array:
    """Dates since 1970 and durations in seconds, with NaN for none. Numbers stay as they are."""
    if times.dtype.kind not in "Mm":
        return times.astype(np.float64)
    durations = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return np.asarray(durations / np.timedelta64(1, "s"))


def local_clock(times: Array | None, labels: Any) -> Array | None:
    """(2, spells) when each offset from UTC began, and that offset, in seconds.

    `labels[i]` is `times[i]` as it was given, and None is returned unless those have a zone. They
    are slow to read, so that is done once a week, and by bisection where the clock has changed.
    """
    if times is None or times.dtype.kind != "M" or labels is None or _offset(labels[0]) is None:
        return None
    order = np.argsort(times, kind="stable").tolist()
    seconds = in_seconds(times[order])
    weeks = [*np.unique(seconds // _WEEK, return_index=True)[1].tolist(), len(order) - 1]

    def offset(place: int) -> float:
        return _offset(labels[order[place]]) or 0.0

    starts = [0]
    for early, late in pairwise(weeks):
        if (old := offset(early)) != offset(late):
            starts.append(bisect_left(range(late), True, early, key=lambda at: offset(at) != old))
    return np.array([seconds[starts], [offset(place) for place in starts]])


def utc_offsets(clock: Array, seconds: Array) -> Array:
    """What a `local_clock` adds to UTC at those times."""
    return np.asarray(clock[1, (clock[0].searchsorted(seconds, "right") - 1).clip(0)])


def from_digits(numbers: Array) -> Array | None:
    """(numbers,) the days that are written like 20240131, or None unless all are."""
    month, day = numbers // 100 % 100, numbers % 100
    plausible = (abs(numbers - 2e7) < 1e6) & (abs(month - 6.5) < 6) & (abs(day - 16) < 16)
    if not (plausible & (numbers % 1 == 0)).all():
        return None
    months = ((numbers // 10_000 - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    return np.asarray(months.astype("datetime64[D]") + (day - 1).astype(np.int64))


def _parsed(label: Any) -> Any:
    if isinstance(label, str) and _ISO_DATE.fullmatch(label):
        return datetime.datetime.fromisoformat(label)
    return getattr(label, "start_time", label)  # A pandas Period.


def _offset(label: Any) -> float | None:
    label = _parsed(label)
    offset = label.utcoffset() if isinstance(label, datetime.datetime) else None
    return None if offset is None else offset.total_seconds()


def _in_utc(label: Any) -> datetime.date:
    label = _parsed(label)
    if not isinstance(label, datetime.date):
        raise TypeError(label)
    if isinstance(label, datetime.datetime) and label.tzinfo is not None:
        return label.astimezone(datetime.UTC).replace(tzinfo=None)
    return label
