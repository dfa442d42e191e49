"""Telling an order that sorting made from a real one, such as time."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from rankfill.arrays import Array
from rankfill.data.observations import Observations

_LOG_ODDS = 12.0
_REAL_CORRELATION = 0.3
_MOST_LINES, _MOST_COMPARED = 20_000, 40


def is_sorted(cells: Observations, axis: int) -> bool:
    """Whether the lines of `axis` were sorted by a key, and have no order beyond it.

    A key's values are monotone, or each of its labels is one run, and its blanks lie at the ends.
    Neighbours then tell nothing that the key does not, and they mislead where it is blank. The
    order is real all the same if, given the key, the others have a median lag-1 correlation of 0.3.
    """
    if cells.density < 0.2 or cells.shape[axis] < 8:
        return False
    stride = 1 + cells.shape[axis] // _MOST_LINES
    places = (cells.cols, cells.rows) if axis else (cells.rows, cells.cols)
    crossing = cells.shape[1 - axis]
    if crossing > _MOST_LINES or crossing * cells.shape[axis] // stride > 2**24:
        return False
    kept = np.flatnonzero((np.arange(cells.shape[axis]) % stride == 0)[places[0]])
    table = np.full((-(-cells.shape[axis] // stride), crossing), np.nan)
    table[places[0][kept] // stride, places[1][kept]] = cells.values[kept]
    steps, seen = np.diff(table, axis=0), ~np.isnan(table)
    unbroken = (seen[1:] & seen[:-1]).sum(axis=0) == seen.sum(axis=0) - 1
    candidates = unbroken & ~((steps > 0).any(axis=0) & (steps < 0).any(axis=0))
    for at, own in () if axis else cells.declared.items():
        candidates[at] |= unbroken[at] and (np.abs(steps[:, at]) > 0).sum() < own.labels
    for key in np.flatnonzero(candidates):
        repeats = np.unique(table[seen[:, key], key], return_counts=True)[1]
        # Against every other arrangement of the same values, in any of the crossing lines.
        if gammaln(repeats.sum() + 1) - gammaln(repeats + 1).sum() > _LOG_ODDS + np.log(crossing):
            others = table[seen[:, key]][:, np.flatnonzero(~candidates)[:_MOST_COMPARED]]
            return _serial_correlation(others, table[seen[:, key], key]) < _REAL_CORRELATION
    return False


def _serial_correlation(table: Array, key: Array) -> float:
    """The columns' median at lag 1, in their ranks less a cubic in the key's; 1 if none varies."""
    runs = np.cumsum(np.diff(key, prepend=key[0]) != 0)
    middles = (runs.searchsorted(runs) + runs.searchsorted(runs, "right")) / len(runs) - 1
    design, found = np.vander(middles, 4), []
    for column in table.T:
        seen = ~np.isnan(column)
        if seen.sum() >= 8 and np.ptp(column[seen]) > 0:
            ranks = np.sort(column[seen]).searchsorted(column[seen]).astype(float)
            left = ranks - design[seen] @ np.linalg.lstsq(design[seen], ranks)[0]
            found.append(left[1:] @ left[:-1] / (left @ left + 1e-9))
    return float(np.median(found)) if found else 1.0
