"""Whether lines follow each other at all, judged before anything is fitted."""

from __future__ import annotations

import numpy as np
import scipy

from rankfill.arrays import Array

_LAGS = 30
_MIN_SCORE = 4.0
_STAMPED, _UNSTAMPED = (0.25, 0.25), (0.5, 0.5)
"""The least correlation, and the share of the series that must reach it."""


def is_serial(sample: Array, *, stamped: bool = True) -> bool:
    """Whether enough of the (lines, series) have a clear rank autocorrelation at a short lag.

    Without stamps it takes more, since the rows of a table that is listed by region are alike too.
    """
    weakest, share = _STAMPED if stamped else _UNSTAMPED
    seen = ~np.isnan(sample)
    ranks = np.zeros(sample.shape)
    for own, series, known in zip(ranks.T, sample.T, seen.T, strict=True):
        ordered = np.sort(series[known])
        both = ordered.searchsorted(series[known]) + ordered.searchsorted(series[known], "right")
        own[known] = both - len(ordered)
    size = scipy.fft.next_fast_len(len(sample) + _LAGS, real=True)
    products, pairs = (
        scipy.fft.irfft(np.abs(scipy.fft.rfft(each, size, axis=0)) ** 2, size, axis=0)[: _LAGS + 1]
        for each in (ranks, 1.0 * seen)
    )
    means = products / pairs.clip(0.5)
    correlations = means[1:] / (means[0] + 1e-9)
    least = np.maximum(weakest, _MIN_SCORE / np.sqrt(pairs[1:].clip(1e-9)))
    least[0] = np.maximum(weakest, (_MIN_SCORE - 1) / np.sqrt(pairs[1].clip(1e-9)))
    varied = means[0] > 0
    serial = (correlations > least).any(axis=0) & varied
    return bool(serial.any() and serial.sum() >= share * varied.sum())
