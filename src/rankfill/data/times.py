"""Dates and durations, in any of their forms, as NumPy arrays in UTC."""

from __future__ import annotations

import datetime
import re
from typing import Any

import numpy as np

from rankfill.arrays import Array

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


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


def from_digits(numbers: Array) -> Array | None:
    """(numbers,) the days that are written like 20240131, or None unless all are."""
    month, day = numbers // 100 % 100, numbers % 100
    plausible = (abs(numbers - 2e7) < 1e6) & (abs(month - 6.5) < 6) & (abs(day - 16) < 16)
    if not (plausible & (numbers % 1 == 0)).all():
        return None
    months = ((numbers // 10_000 - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    return np.asarray(months.astype("datetime64[D]") + (day - 1).astype(np.int64))


def _in_utc(label: Any) -> datetime.date:
    if isinstance(label, str) and _ISO_DATE.fullmatch(label):
        label = datetime.datetime.fromisoformat(label)
    label = getattr(label, "start_time", label)  # A pandas Period.
    if not isinstance(label, datetime.date):
        raise TypeError(label)
    if isinstance(label, datetime.datetime) and label.tzinfo is not None:
        return label.astimezone(datetime.UTC).replace(tzinfo=None)
    return label
