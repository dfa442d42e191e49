"""pandas and polars objects as plain parts, so that a saved fit gives its frame back."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from rankfill.errors import InputError


def take_apart(value: Any) -> tuple[str, dict[str, Any]]:
    """A name and the parts, which may be further pandas objects."""
    try:
        if type(value).__module__.startswith("polars"):
            if any(dtype.is_object() for dtype in value.dtypes):
                raise TypeError("a column of Python objects")
            return "polars.frame", {
                "ipc": np.frombuffer(value.write_ipc(None).getvalue(), np.uint8)
            }
        name, parts = _pandas_parts(value)
        put_together(name, parts)  # What would fail to load must fail now, while the fit is alive.
    except (TypeError, ValueError, KeyError, NotImplementedError) as error:
        raise InputError(
            f"A saved fit cannot hold this frame's labels or columns ({error}). Convert them to "
            "text before fitting."
        ) from error
    return name, parts


def put_together(name: str, parts: dict[str, Any]) -> Any:
    """The inverse of `take_apart`."""
    if name == "polars.frame":
        import polars as pl

        return pl.read_ipc(io.BytesIO(parts["ipc"].tobytes()))
    if not name.startswith("pandas."):
        raise KeyError(name)

    import pandas as pd

    def index(values: Any, name: Any, freq: str | None) -> Any:
        plain = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
        return type(plain)(plain, freq=freq) if freq else plain

    builders: dict[str, Any] = {
        "NA": lambda: pd.NA,
        "NaT": lambda: pd.NaT,
        "timestamp": lambda utc, zone: (
            pd.Timestamp(utc, tz="UTC").tz_convert(zone) if zone else pd.Timestamp(utc)
        ),
        "timedelta": pd.Timedelta,
        "period": pd.Period,
        "interval": pd.Interval,
        "range_index": pd.RangeIndex,
        "multi_index": pd.MultiIndex,
        "index": index,
        "series": lambda values: pd.Series(values, dtype=values.dtype),
        "categorical": pd.Categorical.from_codes,
        "zoned": lambda utc, zone: pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).array,
        "array": pd.array,
    }
    return builders[name.removeprefix("pandas.")](**parts)


def _pandas_parts(value: Any) -> tuple[str, dict[str, Any]]:
    import pandas as pd

    def attributes(*names: str) -> dict[str, Any]:
        return {name: getattr(value, name) for name in names}

    def values() -> Any:
        return value.to_numpy() if isinstance(value.dtype, np.dtype) else value.array

    if value is pd.NA or value is pd.NaT:
        return f"pandas.{'NA' if value is pd.NA else 'NaT'}", {}
    match value:
        case pd.Timestamp():
            return "pandas.timestamp", {"utc": value.to_datetime64(), "zone": _zone(value)}
        case pd.Timedelta():
            return "pandas.timedelta", {"value": value.to_timedelta64()}
        case pd.Period():
            return "pandas.period", {"ordinal": value.ordinal, "freq": value.freqstr}
        case pd.Interval():
            return "pandas.interval", attributes("left", "right", "closed")
        case pd.RangeIndex():
            return "pandas.range_index", attributes("start", "stop", "step", "name")
        case pd.MultiIndex():
            lists = {
                name: list(part) for name, part in attributes("levels", "codes", "names").items()
            }
            return "pandas.multi_index", lists
        case pd.Index():
            timed = isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex)
            freq = value.freqstr if timed and value.freqstr == value.inferred_freq else None
            return "pandas.index", {"values": values(), "name": value.name, "freq": freq}
        case pd.Series():
            return "pandas.series", {"values": values()}
        case pd.Categorical():
            return "pandas.categorical", attributes("codes", "categories", "ordered")
        case pd.arrays.DatetimeArray():
            return "pandas.zoned", {"utc": value.tz_convert(None).to_numpy(), "zone": _zone(value)}
        case pd.api.extensions.ExtensionArray():
            return "pandas.array", {"data": value.to_numpy(dtype=object), "dtype": str(value.dtype)}
    raise TypeError(type(value).__name__)


def _zone(moment: Any) -> str | None:
    return None if moment.tz is None else str(moment.tz)
