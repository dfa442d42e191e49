"""Whether lines follow each other at all, judged before anything is fitted."""

from __future__ import annotations

import numpy as np
from scipy import fft

from rankfill.arrays import Array

_LAGS = 30
_MIN_CORRELATION = 0.25
_MIN_SCORE = 4.0
_MIN_SHARE = 0.25


def is_serial(sample: Array) -> bool:
    """Whether a quarter of the (lines, series) have a clear rank autocorrelation at a short lag."""
    seen = ~np.isnan(sample)
    ranks = np.zeros(sample.shape)
    for own, series, known in zip(ranks.T, sample.T, seen.T, strict=True):
        ordered = np.sort(series[known])
        both = ordered.searchsorted(series[known]) + ordered.searchsorted(series[known], "right")
        own[known] = both - len(ordered)
    size = fft.next_fast_len(len(sample) + _LAGS, real=True)
    products, pairs = (
        fft.irfft(np.abs(fft.rfft(each, size, axis=0)) ** 2, size, axis=0)[: _LAGS + 1]
        for each in (ranks, 1.0 * seen)
    )
    means = products / pairs.clip(0.5)
    correlations = means[1:] / (means[0] + 1e-9)
    least = np.maximum(_MIN_CORRELATION, _MIN_SCORE / np.sqrt(pairs[1:].clip(1e-9)))
    least[0] = np.maximum(_MIN_CORRELATION, (_MIN_SCORE - 1) / np.sqrt(pairs[1].clip(1e-9)))
    varied = means[0] > 0
    serial = (correlations > least).any(axis=0) & varied
    return bool(serial.any() and serial.sum() >= _MIN_SHARE * varied.sum())
