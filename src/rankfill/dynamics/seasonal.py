"""Regressors that reach beyond the autoregression's lags: seasonal profiles and a slow level."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics.timeline import PRIOR_CYCLES, Timeline

LONG_MEMORY = 30.0
"""In cycles, as are the short ones, which follow a profile that changes."""
_SHORT_MEMORIES = (0.8, 4.5)
_MOST_BINS = 2016
_SHARED_PROFILES = 6
_MOST_COMPARED = 60
_CELLS_PER_COMPARED = 40
_RIDGE = 0.02
_HOLE_WEIGHT = 0.05
_LONG_GAP = 0.1
LEVEL_WINDOW = 24
"""The steps about each one that its level leaves out."""
_LEVEL_MEMORY = 2.5


def fine_bins(period: float) -> int:
    return min(round(period), _MOST_BINS)


def coarse_bins(period: float) -> int:
    return int(np.clip(round(period) // 4, min(round(period), 4), 96))


def _long_run(centred: Array, weights: Array, timeline: Timeline, period: float) -> Array:
    """(steps, series) the profile of all the other cycles.

    A sharp one is shrunk less, by the ratio of noise to signal that its fit shows (empirical
    Bayes). Else its height would vary with how many cycles were observed at each phase.
    """
    means = partial(timeline.phase_mean, centred, weights, period, fine_bins(period), LONG_MEMORY)
    profile = means(PRIOR_CYCLES)
    pairs = (centred, centred), (profile, profile), (centred, profile)
    total, size, product = (np.vdot(weights * a, b) for a, b in pairs)
    ratio = total * size / (max(product, 0) ** 2 + 1e-300) - 1
    return means(ratio + 1e-3) if 0 <= ratio < PRIOR_CYCLES else profile


def misfits(values: Array, timeline: Timeline, period: float) -> Array:
    """(series,) the summed absolute errors of the profile. Holes are NaN."""
    filled, seen = timeline.interpolate(values), ~np.isnan(values)
    centred = filled - timeline.moving_mean(filled, period)
    errors = centred - _long_run(centred, 1.0 * seen, timeline, period)
    return np.asarray(np.abs(errors).sum(axis=0, where=seen))


def first_fill(values: Array, timeline: Timeline, periods: Sequence[float]) -> Array:
    """(steps, series) the shortest cycle's profile, plus straight lines through what it leaves.

    A series with a long gap also follows its regression on the others, since EM would be slow to
    forget a line across it.
    """
    filled, seen = timeline.interpolate(values), ~np.isnan(values)
    if periods:
        centred = filled - timeline.moving_mean(filled, periods[0])
        profile = _long_run(centred, 1.0 * seen, timeline, periods[0])
        filled = profile + timeline.interpolate(values - profile)
    for j, own in enumerate(seen.T):
        longest = np.diff(np.flatnonzero(own), prepend=-1, append=len(own)).max()
        if longest > _LONG_GAP * len(own):
            others = filled.copy()
            others[:, j] = 1
            gram = others[own].T @ others[own] + 0.1 * np.eye(len(seen.T))
            fitted = others @ np.linalg.solve(gram, others[own].T @ values[own, j])
            rest = values[:, j] - fitted
            if np.nanstd(rest) < 0.5:
                filled[:, j] = np.where(own, values[:, j], fitted)
    return filled


def step_weights(holes: Array) -> Array:
    """(steps, 1). All series share them, so that the averages keep any linear relation."""
    return np.asarray(1 - (1 - _HOLE_WEIGHT) * holes.mean(axis=1, keepdims=True))


def has_blackouts(weights: Array, timeline: Timeline, periods: Sequence[float]) -> bool:
    """Whether a quarter of some cycle is unobserved."""
    dark = 1.0 * (weights < 2 * _HOLE_WEIGHT)
    return any(timeline.moving_mean(dark, period).max() >= 0.25 for period in periods[:1])


def profiles(
    filled: Array, weights: Array, timeline: Timeline, periods: Sequence[float], *, blackouts: bool
) -> Array:
    """(1 + estimates, steps, series) a regression on estimates of the cycles, then each."""
    if not periods:
        return np.zeros((1, *filled.shape), np.float32)
    features: list[Array] = []
    rest = filled
    for period in periods:
        centred = rest - timeline.moving_mean(rest, period)
        if not features:
            weights = _robust(centred, weights, timeline, period)
        own = [each.astype(np.float32) for each in _estimates(centred, weights, timeline, period)]
        # A cycle that is largely blacked out would only be likened to the guess that fills it.
        if not features and not blackouts:
            own += _from_similar_cycles(centred, timeline, period)
        features += own
        rest = rest - own[0]
    some = slice(None, None, 1 + len(filled) // 50_000 * 2)
    target = (filled - timeline.moving_mean(filled, periods[-1]))[some].T
    design = np.stack([each[some].T for each in features], axis=1).astype(np.float64)
    weighted = design * weights[some, 0]
    gram = weighted @ design.mT + 0.3 * np.eye(len(features))
    slopes = np.linalg.solve(gram, weighted @ target[..., None])[..., 0].astype(np.float32)
    return np.stack([sum(f * s for f, s in zip(features, slopes.T, strict=True)), *features])


def _robust(centred: Array, weights: Array, timeline: Timeline, period: float) -> Array:
    """Weights that discount unusual steps, such as those of a holiday."""
    errors = centred - timeline.phase_mean(centred, weights, period, fine_bins(period), LONG_MEMORY)
    errors /= np.abs(errors).mean(axis=0) + 1e-12
    return np.asarray(weights / np.sqrt(1 + np.mean(errors**2, axis=1, keepdims=True)))


def _estimates(
    centred: Array, weights: Array, timeline: Timeline, period: float
) -> Iterator[Array]:
    """The long-run profile first; then steadier ones, and the departures of nearby cycles."""
    bins = fine_bins(period)
    profile = _long_run(centred, weights, timeline, period)
    yield profile
    if coarse_bins(period) < bins:
        yield timeline.phase_mean(centred, weights, period, coarse_bins(period), LONG_MEMORY)
    if timeline.span >= 10 * period:
        for memory in _SHORT_MEMORIES:
            yield timeline.phase_mean(centred - profile, weights, period, min(bins, 168), memory)
    elif centred.shape[1] >= 2 * _SHARED_PROFILES:
        basis = np.linalg.eigh(profile.T @ profile)[1][:, -_SHARED_PROFILES:]
        yield profile @ basis @ basis.T
    if timeline.segments[-1] > 0:
        merged, order = timeline.merged()
        shared = merged.phase_mean(centred[order], weights[order], period, bins, LONG_MEMORY)
        yield shared[np.argsort(order)]


def _from_similar_cycles(centred: Array, timeline: Timeline, period: float) -> list[Array]:
    """Each cycle's ridge regression on the others near it, so that a Sunday follows Sundays.

    The list is empty where a cycle has too few cells to tell which it resembles.
    """
    (steps, width), length = centred.shape, round(period)
    count = min(_MOST_COMPARED, length * width // _CELLS_PER_COMPARED, steps // length)
    if count < 7 or length != period or (timeline.elapsed[1:] != 1).any():
        return []
    out = np.empty(centred.shape, np.float32)
    for start in range(0, steps, count * length):
        start = min(start, steps - count * length)
        cycles = centred[start : start + count * length].reshape(count, -1)
        gram = cycles @ cycles.T
        precision = np.linalg.inv(gram + (_RIDGE * np.trace(gram) / count + 1e-9) * np.eye(count))
        fitted = cycles - precision @ cycles / np.diag(precision)[:, None]
        out[start : start + count * length] = fitted.reshape(-1, width)
    return [out]


def with_departures(residuals: Array) -> Iterator[Array]:
    """The series, and then what their leading principal components leave of them.

    A sensor's offset from its neighbours can drift slowly while all of them move fast.
    """
    yield residuals
    if (width := residuals.shape[1]) > 1:
        basis = np.linalg.eigh(residuals.T @ residuals)[1][:, -max(1, width // 6) :]
        yield residuals - residuals @ basis @ basis.T


def slow_level(residuals: Array, weights: Array, timeline: Timeline) -> Array:
    """(steps, series) a two-sided exponential mean that leaves out the nearest steps."""
    return timeline.phase_mean(residuals, weights, LEVEL_WINDOW, 1, _LEVEL_MEMORY)


def has_long_memory(residuals: Array, timeline: Timeline, lags: int) -> Array:
    """(series,) whether means of the further past add to an autoregression, by the BIC.

    A level that looks ahead would seem to help any series, even a random walk, so it is not asked.
    """
    steps = np.flatnonzero(timeline.follows_evenly(LEVEL_WINDOW))
    if len(steps) < 2 * LEVEL_WINDOW:
        return np.zeros(residuals.shape[1], bool)
    steps = steps[:: 1 + len(steps) // 20_000]
    sums = np.cumsum(residuals, axis=0)
    pasts = [sums[steps - 1] - sums[steps - reach] for reach in (LEVEL_WINDOW // 2, LEVEL_WINDOW)]
    recent = [residuals[steps - lag] for lag in range(1, lags + 1)]
    design = np.stack([np.ones(pasts[0].shape), *recent, *pasts, residuals[steps]]).transpose(
        2, 0, 1
    )
    gram = design @ design.mT
    last = np.linalg.cholesky(gram + 1e-9 * (1 + gram) * np.eye(len(design[0])))[:, -1] ** 2
    gain = len(steps) * np.log(last[:, -3:].sum(axis=1) / last[:, -1])
    return np.asarray(gain > 2 * np.log(len(steps)))
