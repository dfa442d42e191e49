"""The `period` option: lengths of cycles, in steps or as time spans."""

from __future__ import annotations

import datetime
import math
import numbers
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from rankfill.errors import InputError

Length: TypeAlias = float | str | datetime.timedelta | np.timedelta64
Period: TypeAlias = Length | Sequence[Length] | None

FEWEST_REPEATS = 1.5
DAY = 86_400.0
CALENDAR = (DAY, 7 * DAY, 365.25 * DAY)
_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms millisecond", 0.001),
        ("s sec second", 1.0),
        ("min minute", 60.0),
        ("h hr hour", 3600.0),
        ("d day", DAY),
        ("w week", 7 * DAY),
        ("mo month", CALENDAR[2] / 12),
        ("y yr year", CALENDAR[2]),
    )
    for name in names.split()
}
_SPAN = re.compile(r"\s*(\d+\.?\d*(?:e[+-]?\d+)?)?\s*([a-z]+)\s*")


def checked_period(period: Any) -> str | tuple[float | str, ...] | None:
    """ "auto", None, or a tuple of steps as numbers and of spans as text."""
    if period is None or (isinstance(period, str) and period == "auto"):
        return period
    lengths = period if isinstance(period, list | tuple | np.ndarray) else [period]
    return tuple(map(_checked_length, lengths)) or None


def _checked_length(length: Any) -> float | str:
    if span := seconds(length):
        return length if isinstance(length, str) else f"{span:.15g}s"
    if isinstance(length, numbers.Real) and 2 <= float(length) < math.inf:
        return float(length)
    raise InputError(
        'period must be "auto", None, or lengths of cycles: at least 2 steps, such as 24, or time '
        f'spans, such as "1 day", "12h" or "90min". It cannot be {length!r}.'
    )


def seconds(span: Any) -> float:
    """Of a duration, or of text such as "12h" or "1 day". 0 for anything else."""
    if isinstance(span, np.timedelta64):
        return max(0.0, float(span.astype("timedelta64[ms]") / np.timedelta64(1, "s")))
    if isinstance(span, datetime.timedelta):
        return max(0.0, span.total_seconds())
    match = _SPAN.fullmatch(span.lower()) if isinstance(span, str) else None
    if match is None:
        return 0.0
    return float(match[1] or 1) * _UNITS.get(match[2], _UNITS.get(match[2].removesuffix("s"), 0))


def in_steps(lengths: Sequence[float | str], step: float | None, span: float) -> tuple[float, ...]:
    """Ascending periods. A step lasts `step` seconds, if known, and the data `span` steps."""
    periods = set()
    for length in lengths:
        if isinstance(length, str) and step is None:
            raise InputError(
                f"period={length!r} is a time span, and the data has no dates. Give it in steps, "
                "or give the data a date index or a time column."
            )
        period = rounded(seconds(length) / (step or 1)) if isinstance(length, str) else length
        if not 2 <= period <= span / FEWEST_REPEATS:
            raise InputError(
                f"period={length!r} is {period:,.6g} steps, and the data spans {span:,.0f}. A "
                "cycle must last at least two steps, and at most two thirds of the data."
            )
        periods.add(period)
    return tuple(sorted(periods))


def rounded(period: float) -> float:
    """A year of months is 12 steps, though the months' mean length is only estimated."""
    near = round(period)
    return float(near) if abs(period - near) < (0.03 if near <= 12 else 1e-6) else period


def described(period: float, step: float | None) -> str:
    """Such as "24 steps (1 day)"."""
    text = f"{period:,.6g} steps"
    if step is None:
        return text
    names = ("year", "week", "day", "hour", "minute", "second")
    unit = next((name for name in names if period * step > 0.99 * _UNITS[name]), "second")
    count = f"{period * step / _UNITS[unit]:.3g}"
    return f"{text} ({count} {unit}{'s' * (count != '1')})"
