"""The option `bounds`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.errors import InputError

Range: TypeAlias = tuple[float | None, float | None]
Bounds: TypeAlias = Literal["auto"] | Range | Mapping[Any, Range | None] | None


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


def given_bounds(bounds: Bounds, cells: Observations) -> Array:
    """(2, columns + 1) lower and upper bounds, the last for an unseen column; NaN if not given.

    A pair is not meant for a column of labels.
    """
    ends = np.full((2, cells.shape[1] + 1), np.nan)
    if isinstance(bounds, Mapping):
        for key, pair in bounds.items():
            ends[:, _position(key, cells)] = pair
    elif bounds == "auto":
        return ends
    else:
        ends.T[:] = (-np.inf, np.inf) if bounds is None else bounds
    ends[:, [at for at, own in cells.declared.items() if own.labels]] = np.nan
    outside = (cells.values < ends[0, cells.cols]) | (cells.values > ends[1, cells.cols])
    if outside.any():
        cell = int(outside.argmax())
        col = int(cells.cols[cell])
        raise InputError(
            f"Column {cells.column_name(col)} holds {cells.values[cell]:g} at row position "
            f"{cells.rows[cell]}, outside its bounds ({ends[0, col]:g}, {ends[1, col]:g}). "
            "Widen the bounds, or mark the cell as missing."
        )
    return ends


def _position(key: Any, cells: Observations) -> int:
    labels = range(cells.shape[1]) if cells.column_labels is None else cells.column_labels
    if key not in labels:
        raise InputError(f"bounds names {key!r}, which is not a modelled column. Check its keys.")
    return int(labels.index(key))
