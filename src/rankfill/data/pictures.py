"""Pictures as matrices: arrays with bands, and a cheap test that most tables fail."""

from collections.abc import Iterator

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
_SMOOTH_GROWTH = 1.6
_BINNING = 4


def has_bands(shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape is a picture with its bands last, not a stack of matrices."""
    return len(shape) == 3 and min(shape[:2]) >= max(8, 2 * shape[2]) and shape[2] > 0


def likely_windows(cells: Observations) -> Iterator[Array]:
    """Dense parts of the matrix that may be of a picture, since neighbours are alike both ways.

    The first is at full resolution. The second is binned, which shows what noise hides.
    """
    named = any(isinstance(label, str) for label in cells.column_labels or ())
    timed = any(times is not None for times in cells.times)
    if named or timed or any(cells.unordered) or cells.groups or cells.holes is not None:
        return
    short, long = sorted(cells.shape)
    if (
        short < min(_WINDOW, long / _MOST_ASPECT)
        or cells.density < _LEAST_DENSITY
        or cells.declared
    ):
        return
    for binning in (1, _BINNING):
        if short >= _SMALLEST_SIDE * binning:
            window = _binned_window(cells, binning)
            # Draws of a few levels must keep to those levels.
            if _neighbours_agree(window) and _has_many_levels(cells):
                yield window


def _binned_window(cells: Observations, binning: int) -> Array:
    """Means of `binning` × `binning` blocks of cells, with NaN for empty ones."""
    height, width = (min(size // binning, _WINDOW) for size in cells.shape)
    top = busiest(cells.row_counts, height * binning)
    left = busiest(cells.column_counts, width * binning)
    own = slice(cells.row_starts[top], cells.row_starts[top + height * binning])
    cols = cells.cols[own]
    inside = own.start + np.flatnonzero((cols >= left) & (cols < left + width * binning))
    bins = (cells.rows[inside] - top) // binning * width + (cells.cols[inside] - left) // binning
    sums, counts = (np.bincount(bins, of, height * width) for of in (cells.values[inside], None))
    return (sums / np.where(counts > 0, counts, np.nan)).reshape(height, width)


def _has_many_levels(cells: Observations) -> bool:
    return len(np.unique(cells.values[:: 1 + cells.count // _WINDOW**2])) >= _FEWEST_LEVELS


def busiest(amounts: Array, length: int) -> int:
    """The start of the `length` lines with the most in them, nearest the middle among equals."""
    sums = np.r_[0, np.cumsum(amounts)]
    totals = sums[length:] - sums[:-length] if len(amounts) > length else np.zeros(1)
    starts = np.flatnonzero(totals >= 0.9 * totals.max())
    return int(starts[np.abs(2 * starts + length - len(amounts)).argmin()])


def _neighbours_agree(window: Array) -> bool:
    """Whether cells follow their neighbours on both axes, and about as closely on each.

    The correlation is that of the cells less their row's and column's means. Series and spectra
    take far smaller steps along themselves than from one to the next. So does a striped picture,
    but there the steps across grow with the distance.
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
        steps.append([_mean_step(raw, distance) / lag**0.5 for distance in (lag, 4 * lag)])
    (gentle, _), (steep, far) = sorted(steps)
    return bool(steep < _MOST_ANISOTROPY * gentle or far > _SMOOTH_GROWTH * steep)


def _mean_step(window: Array, distance: int) -> float:
    steps = np.abs(window[distance:] - window[:-distance])
    return float(np.nansum(steps) / max(1, np.count_nonzero(~np.isnan(steps))))
