"""Pictures as matrices: arrays with bands, and a cheap test that most tables fail."""

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations

_SMALLEST_SIDE = 24
_LEAST_DENSITY = 0.05
_WINDOW = 160
_MOST_ASPECT = 8
_FEWEST_LEVELS = 12
_LEAST_CORRELATION = 0.1
_MOST_ANISOTROPY = 2.5


def has_bands(shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape is a picture with its bands last, not a stack of matrices."""
    return len(shape) == 3 and min(shape[:2]) >= max(8, 2 * shape[2]) and shape[2] > 0


def likely_window(cells: Observations) -> Array | None:
    """A dense part of the matrix, if it may be a picture: neighbours are alike both ways."""
    named = any(isinstance(label, str) for label in cells.column_labels or ())
    timed = any(times is not None for times in cells.times)
    if named or timed or any(cells.unordered) or cells.groups or cells.holes is not None:
        return None
    short, long = sorted(cells.shape)
    narrow = short < _SMALLEST_SIDE or short < min(_WINDOW, long / _MOST_ASPECT)
    if narrow or cells.density < _LEAST_DENSITY or cells.declared:
        return None
    top, left = busiest(cells.row_counts, _WINDOW), busiest(cells.column_counts, _WINDOW)
    window = np.full(np.minimum(cells.shape, _WINDOW), np.nan)
    own = slice(cells.row_starts[top], cells.row_starts[top + len(window)])
    rows, cols, values = cells.rows[own] - top, cells.cols[own] - left, cells.values[own]
    inside = (cols >= 0) & (cols < _WINDOW)
    window[rows[inside], cols[inside]] = values[inside]
    if len(np.unique(values[inside])) < _FEWEST_LEVELS:  # Draws must keep to the levels.
        return None
    return window if _neighbours_agree(window) else None


def busiest(amounts: Array, length: int) -> int:
    """The start of the `length` lines with the most in them, nearest the middle among equals."""
    sums = np.r_[0, np.cumsum(amounts)]
    totals = sums[length:] - sums[:-length] if len(amounts) > length else np.zeros(1)
    starts = np.flatnonzero(totals >= 0.9 * totals.max())
    return int(starts[np.abs(2 * starts + length - len(amounts)).argmin()])


def _neighbours_agree(window: Array) -> bool:
    """Whether cells follow their neighbours on both axes, and about as closely on each.

    The correlation is that of the cells less their row's and column's means. Series and spectra
    take far smaller steps along themselves than from one to the next.
    """
    seen = ~np.isnan(window)
    rest = np.where(seen, window, 0)
    for axis in (0, 1):
        means = rest.sum(axis, keepdims=True) / np.maximum(seen.sum(axis, keepdims=True), 1)
        rest = seen * (rest - means)
    steps = []
    for raw, centred, there in ((window, rest, seen), (window.T, rest.T, seen.T)):
        # Where every other line is missing, the nearest neighbours lie two apart.
        lag = 1 if 4 * np.sum(there[1:] & there[:-1]) >= np.sum(there[2:] & there[:-2]) else 2
        pairs = there[lag:] & there[:-lag]
        first, second = centred[lag:][pairs], centred[:-lag][pairs]
        least = max(_LEAST_CORRELATION, 3 / np.sqrt(1 + len(first)))
        if not 2 * first @ second > least * (first @ first + second @ second):
            return False
        steps.append(np.abs(raw[lag:] - raw[:-lag])[pairs].mean() / lag**0.5)
    return bool(max(steps) < _MOST_ANISOTROPY * min(steps))
