"""pandas and polars objects as plain parts, so that a saved fit gives its frame back."""

from __future__ import annotations

import io
from contextlib import suppress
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

    def frame(index: Any, blocks: list[tuple[Any, Any]]) -> Any:
        parts = [pd.DataFrame(values, index, at, values.dtype) for at, values in blocks]
        empty = pd.DataFrame(index=index, columns=np.arange(0))
        return pd.concat(parts, axis=1).sort_index(axis=1) if parts else empty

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
        "frame": frame,
        "categorical": pd.Categorical.from_codes,
        "zoned": lambda utc, zone: pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).array,
        "array": pd.array,
    }
    return builders[name.removeprefix("pandas.")](**parts)


def _pandas_parts(value: Any) -> tuple[str, dict[str, Any]]:
    import pandas as pd

    def attributes(*names: str) -> dict[str, Any]:
        return {name: getattr(value, name) for name in names}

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
            values = value.to_numpy() if isinstance(value.dtype, np.dtype) else value.array
            return "pandas.index", {"values": values, "name": value.name, "freq": _frequency(value)}
        case pd.DataFrame():
            return "pandas.frame", {"index": value.index, "blocks": _blocks(value)}
        case pd.Categorical():
            return "pandas.categorical", attributes("codes", "categories", "ordered")
        case pd.arrays.DatetimeArray():
            return "pandas.zoned", {"utc": value.tz_convert(None).to_numpy(), "zone": _zone(value)}
        case pd.api.extensions.ExtensionArray():
            return "pandas.array", {"data": value.to_numpy(dtype=object), "dtype": str(value.dtype)}
    raise TypeError(type(value).__name__)


def _blocks(frame: Any) -> list[tuple[Any, Any]]:
    """Column numbers and values: one matrix for each NumPy type, any other column alone."""
    blocks, alike = [], dict[Any, list[int]]()
    for at, dtype in frame.dtypes.items():
        if isinstance(dtype, np.dtype):
            alike.setdefault(dtype, []).append(at)
        else:
            blocks.append(([at], frame[at].array))
    return blocks + [(places, frame[places].to_numpy()) for places in alike.values()]


def _frequency(index: Any) -> str | None:
    """The index's frequency, if its name says all of it. One with holidays is dropped."""
    import pandas as pd

    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None:
        with suppress(ValueError):
            if pd.tseries.frequencies.to_offset(index.freqstr) == index.freq:
                return str(index.freqstr)
    return None


def _zone(moment: Any) -> str | None:
    return None if moment.tz is None else str(moment.tz)
