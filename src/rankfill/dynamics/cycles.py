"""Finding the cycles: the periodogram proposes periods, and other cycles' means must predict."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from rankfill.arrays import Array
from rankfill.dynamics.periods import FEWEST_REPEATS
from rankfill.dynamics.timeline import Timeline

_MOST_CYCLES = 3
_FEWEST_WAVES = 2.5
"""Of a peak in the periodogram, which cannot tell a longer wave from a trend."""
_PEAKS = 4
_MOST_HARMONICS = 12.5
_SHORTEST_WINDOW = 12
_ERROR_LAGS = 4
_COMPONENTS = 4
_OVERSAMPLING = 8
_LONGEST_GRID = 2**20
_MIN_FURTHER_SHARE = 0.1
_MIN_SCORE = 7.0
"""In standard errors. It is high because the periodogram has picked the best of many periods."""


def find_periods(
    values: Array, timeline: Timeline, calendar: Sequence[float] = ()
) -> tuple[float, ...]:
    """Ascending periods, in steps, of (steps, series) standardised values with NaN in the holes.

    `calendar` holds periods that are always tried, such as a day and a week.
    """
    weights = np.mean(~np.isnan(values), axis=1, keepdims=True)
    shocks = _prewhitened(timeline.interpolate(values), timeline) * (weights > 0)
    found: list[float] = []
    for _ in range(_MOST_CYCLES if len(values) >= _SHORTEST_WINDOW else 0):
        peaks = _peaks(shocks, timeline)
        if not peaks and not found:
            break
        proposed = {*calendar, *(k * period for period in found[-1:] for k in (2, 7))}
        if peaks:
            proposed |= _with_plain(peaks + _fundamentals(peaks), timeline.span, calendar)
        fits = {
            period: _profile(shocks, weights, timeline, period)
            for period in sorted(proposed)
            if 2 <= period <= timeline.span / FEWEST_REPEATS and period not in found
        }
        if found:
            # A profile that drifts leaves faint peaks beside its harmonics, which are no cycles.
            least = np.sqrt(_MIN_FURTHER_SHARE * weights.sum() * shocks.shape[1])
            fits = {p: fit for p, fit in fits.items() if fit[0] > least or p > 1.5 * found[0]}
        best = max((score for score, _ in fits.values()), default=0.0)
        if best < _MIN_SCORE:
            break
        # A multiple of a period holds all that it does, so the shortest good one goes first.
        period = min(p for p, (score, _) in fits.items() if score >= max(0.8 * best, _MIN_SCORE))
        near = [p for p in fits if abs(p / period - 1) < 0.05]
        plain = {p for p in near if p % 1 == 0 or p in calendar}
        period = max(near, key=lambda p: 1.05 * fits[p][0] + 1 if p in plain else fits[p][0])
        found = [*(p for p in found if abs(p / period - 1) > 0.01), period]
        shocks = shocks - fits[period][1]
    return tuple(sorted(p for p in found if not any(_is_harmonic(p, other) for other in found)))


def _fundamentals(peaks: list[float]) -> list[float]:
    """The top peak's double and triple, and the periods whose harmonics two of the peaks may be."""
    frequencies = 1 / np.array(peaks)
    differences = np.abs(frequencies[:, None] - frequencies)[np.triu_indices(len(peaks), 1)]
    periods = [2 * peaks[0], 3 * peaks[0]]
    for difference in differences.clip(1e-12):
        harmonics = frequencies / difference
        fitting = (np.abs(harmonics - np.rint(harmonics)) < 0.05) & (harmonics < _MOST_HARMONICS)
        if (fitting & (harmonics > 0.5)).sum() >= 2:
            periods.append(float(np.rint(harmonics[fitting]).sum() / frequencies[fitting].sum()))
    return periods


def _with_plain(periods: list[float], span: float, calendar: Sequence[float]) -> set[float]:
    """The periods, and any whole or calendar period that the data cannot tell from one of them."""
    found = {round(period, 4) for period in periods}
    for period in periods:
        doubt = 0.25 * period**2 / span
        found.update([float(p) for p in (*calendar, round(period)) if abs(p - period) <= doubt][:1])
    return found


def _is_harmonic(period: float, other: float) -> bool:
    return any(abs(other / period - k) < 0.01 for k in range(2, 7))


def _prewhitened(filled: Array, timeline: Timeline) -> Array:
    """(steps, components) the leading principal components of AR(1) residuals, clipped."""
    follows = np.isfinite(timeline.elapsed)[1:, None]
    now, before = filled[1:] * follows, filled[:-1] * follows
    slopes = np.einsum("tj,tj->j", now, before) / (np.einsum("tj,tj->j", before, before) + 1e-12)
    shocks = np.zeros(filled.shape)
    shocks[1:] = now - slopes.clip(0, 1) * before
    shocks[1:] /= np.sqrt(timeline.elapsed[1:, None].clip(1, 1e6))
    shocks -= shocks.mean(axis=0)
    shocks = (shocks / (shocks.std(axis=0) + 1e-12)).clip(-5, 5)
    # A smooth cycle is faint in the residuals, so its direction is taken from the values.
    grams = [each.T @ each for each in (shocks, filled)]
    return np.asarray(shocks @ np.linalg.eigh(sum(grams))[1][:, -_COMPONENTS:])


def _peaks(shocks: Array, timeline: Timeline) -> list[float]:
    """The periods at which the periodogram stands highest above its running median."""
    cell = max(1.0, timeline.span / _LONGEST_GRID)
    places = np.rint((timeline.times - timeline.times.min()) / cell).astype(np.int64)
    length = int(places.max()) + 1
    size = scipy.fft.next_fast_len(_OVERSAMPLING * length, real=True)
    power = np.zeros(size // 2 + 1)
    for series in shocks.T:
        own = np.abs(scipy.fft.rfft(np.bincount(places, series).astype(np.float32), size)) ** 2
        bands = np.unique(np.geomspace(1, len(own), 16).astype(int) // 200 * 200)
        medians = [np.median(part[::3]) for part in np.split(own, bands[1:-1])]
        background = np.repeat(medians, np.diff([0, *bands[1:-1], len(own)]))
        np.maximum(power, own / (background + 1e-30), out=power)
    power[: int(_FEWEST_WAVES * size / length)] = 0
    # Noise is exponential with a median of 1 here, and its greatest value is near log₂(length).
    tops = np.flatnonzero(
        (power == scipy.ndimage.maximum_filter1d(power, 4 * _OVERSAMPLING + 1))
        & (power > np.log2(length))
    )
    periods = []
    for top in tops[np.argsort(-power[tops])[:_PEAKS]]:
        left, middle, right = np.log(power[[top - 1, top, min(top + 1, len(power) - 1)]] + 1e-30)
        offset = (left - right) / (2 * (left + right - 2 * middle) - 1e-12)
        periods.append(float(cell * size / (top + offset)))
    return periods


def _profile(
    shocks: Array, weights: Array, timeline: Timeline, period: float
) -> tuple[float, Array]:
    """How well other cycles predict each step, as a z score, and that prediction."""
    centred = shocks - timeline.moving_mean(shocks, period * np.ceil(_SHORTEST_WINDOW / period))
    cycles = max(timeline.elapsed[np.isfinite(timeline.elapsed)].sum() / period, 1)
    best = (0.0, np.zeros(shocks.shape))
    resolutions = sorted({min(round(period), most) for most in (12, 168)})
    for bins, clock in product(resolutions, timeline.clocks):
        means = clock.phase_mean(centred, weights, period, bins, 100.0)
        # In sums over half a bin, so that the errors' few lags reach as far as the profile does.
        starts = np.arange(0, len(means), max(1, int(len(means) / cycles / bins / 2)))
        target, profile = (np.add.reduceat(each * weights, starts).T for each in (centred, means))
        shares = 1.0 * np.logical_or.reduceat(weights[:, 0] > 0, starts)
        fits = [_regress(y, x, shares) for y, x in zip(target, profile, strict=True)]
        slopes, deviances = np.array(fits).T
        # Each component would add about 2 by chance.
        if (score := float(np.sqrt(np.maximum(deviances - 2, 0).sum()))) > best[0]:
            best = (score, slopes * means)
    return best


def _regress(target: Array, profile: Array, weights: Array) -> tuple[float, float]:
    """The slope, and its deviance with autoregressive errors (Cochrane-Orcutt)."""
    slope = max(0.0, (weights * profile) @ target / ((weights * profile) @ profile + 1e-30))
    lagged = sliding_window_view(np.stack([target, profile]), _ERROR_LAGS + 1, axis=1)
    errors = lagged[0] - slope * lagged[1]
    gram = errors.T @ errors
    whitening = np.linalg.solve(
        gram + (1e-9 * gram[0, 0] + 1e-30) * np.eye(len(gram)), np.eye(len(gram))[-1]
    )
    white = lagged @ whitening * np.sqrt(weights[_ERROR_LAGS:])
    products = white @ white.T
    share = max(products[0, 1], 0) ** 2 / (products[0, 0] * products[1, 1] + 1e-300)
    return slope, -weights.sum() * np.log1p(-min(share, 0.9999))
