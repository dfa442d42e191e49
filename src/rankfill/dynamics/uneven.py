"""Steps that do not follow evenly: each series is a Gaussian process in continuous time.

Its variogram is a non-negative sum of a nugget and Matérn terms, and each step is conditioned on
the few before it (Vecchia, 1988), which gives an autoregression whose slopes follow the spacing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics.timeline import Timeline

_BINS = 40
_MOST_PAIRS = 50_000
_TABLE = 1024
_CHUNK = 2**15


@dataclass(frozen=True, eq=False)
class Filters:
    """Whitening filters of the uneven steps."""

    slopes: Array
    """(uneven steps, 1 + lags, series): Σ_l slopes[t, l]·r[t − l] has unit variance."""
    nuggets: Array
    """(series,) variances of what is gone within a step."""


def fit_filters(residuals: Array, timeline: Timeline, steps: Array, lags: int) -> Filters:
    """From (steps, series) residuals of mean near 0, with NaN in the holes, for the given steps."""
    width = residuals.shape[1]
    slopes, nuggets = np.zeros((len(steps), 1 + lags, width)), np.zeros(width)
    earlier = steps[:, None] - np.arange(lags, -1, -1)
    known = (earlier >= 0) & (timeline.segments[earlier.clip(0)] == timeline.segments[steps, None])
    shortest = min(1.0, float(timeline.elapsed.min()))
    distances = np.geomspace(shortest / 2, timeline.span + 1, _TABLE)
    tables, variances = np.empty((width, _TABLE)), np.nanmean(residuals**2, axis=0) + 1e-12
    for j, series in enumerate(residuals.T):
        tables[j], nuggets[j] = _variogram(series, timeline, distances)
    sills = np.maximum(variances, tables[:, -1])

    for start in range(0, len(steps), _CHUNK):
        part = slice(start, start + _CHUNK)
        times = timeline.times[earlier[part].clip(0)]
        apart = np.abs(times[:, :, None] - times[:, None]).clip(distances[0], distances[-1])
        place = np.log(apart / distances[0]) / np.log(distances[1] / distances[0])
        node = place.astype(np.int64).clip(0, _TABLE - 2)
        linked = known[part, :, None] & known[part, None]
        for j, table in enumerate(tables):
            between = table[node] + (place - node) * np.diff(table)[node]
            covariance = np.where(linked, sills[j] - between, 0)
            covariance[:, range(1 + lags), range(1 + lags)] = sills[j] * (1 + 1e-10)
            last = np.linalg.solve(covariance, np.eye(1 + lags)[-1])
            slopes[part, :, j] = last[:, ::-1] / np.sqrt(np.abs(last[:, -1:]))
    return Filters(slopes, nuggets)


def _terms(distances: Array, ranges: Array) -> Array:
    """(distances, terms) variograms: the nugget, then Matérn 1/2 and 3/2 at each range."""
    ratio = distances[:, None] / ranges
    rough = -np.expm1(-ratio)
    return np.column_stack([np.ones(len(distances)), rough, rough - ratio * np.exp(-ratio)])


def _variogram(series: Array, timeline: Timeline, distances: Array) -> tuple[Array, float]:
    """γ at `distances` and its nugget, by weighted least squares on bins (Cressie, 1985)."""
    seen = np.flatnonzero(~np.isnan(series))
    apart, squares, shares = (
        [np.ones(1)],
        [np.nanmean(series**2, keepdims=True)],
        [np.full(1, 1e-6)],
    )
    for lag in 2 ** np.arange(max(len(seen) - 1, 1).bit_length()):
        stride = 1 + len(seen) // _MOST_PAIRS
        now, before = seen[lag::stride], seen[:-lag:stride]
        same = timeline.segments[now] == timeline.segments[before]
        apart.append((timeline.times[now] - timeline.times[before])[same])
        squares.append((series[now] - series[before])[same] ** 2 / 2)
        shares.append(np.full(same.sum(), 1 / lag))  # Pairs that overlap tell less.
    gaps, halves, weights = map(np.concatenate, (apart, squares, shares))
    bins = np.searchsorted(np.geomspace(distances[0], distances[-1], _BINS), gaps)
    counts = np.bincount(bins, weights)
    gaps, halves = (np.bincount(bins, weights * v)[counts > 0] for v in (gaps, halves))
    counts = counts[counts > 0]
    ranges = np.geomspace(2 * distances[0], 4 * distances[-1], 12)
    design, target = _terms(gaps / counts, ranges), halves / counts + 1e-14
    fitted = target
    from scipy.optimize import nnls  # Importing it takes a tenth of a small table's whole run.

    for _ in range(3):
        scale = np.sqrt(counts) / np.maximum(fitted, 1e-3 * target)
        sizes = np.linalg.norm(design * scale[:, None], axis=0)

        parts = nnls(design * scale[:, None] / sizes, target * scale, maxiter=2000)[0] / sizes
        fitted = design @ parts
    # A trace of a nugget keeps the covariances positive definite through the table's rounding.
    table = _terms(distances, ranges) @ parts
    fleeting = np.concatenate([[True], ranges < 0.5, ranges < 0.25])
    return table + 1e-4 * np.interp(1.0, distances, table), float(parts[fleeting].sum())
