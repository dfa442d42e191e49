"""Whether the columns share one unit, judged from the values alone."""

import numpy as np
from scipy.special import digamma, polygamma

from rankfill.arrays import Array
from rankfill.data.observations import Observations

_SAMPLE_CELLS = 1_000_000
_MOST_LEVELS = 24


def column_moments(observations: Observations) -> tuple[Array, Array, Array]:
    """(columns,) counts, means and standard deviations; the last two are 0 where undefined."""
    cols, values, width = observations.cols, observations.values, observations.shape[1]
    counts = observations.column_counts
    means = np.bincount(cols, values, width) / np.maximum(counts, 1)
    # A second pass removes the first one's rounding, so that a constant column has no spread.
    means += np.bincount(cols, values - means[cols], width) / np.maximum(counts, 1)
    squares = np.bincount(cols, (values - means[cols]) ** 2, width)
    return counts, means, np.sqrt(squares / np.maximum(counts - 1, 1))


def spread_sample(count: int, most: int) -> Array:
    """At most `most` evenly spread indices, at places that fall in step with no row length."""
    most = min(count, most)
    starts = np.arange(most + 1) * count // max(most, 1)
    turns = np.arange(most) * 0.6180339887498949
    within = (turns - np.floor(turns)) * np.diff(starts)
    return np.asarray(starts[:-1] + within.astype(np.int64))


def thinned(observations: Observations, most: int = _SAMPLE_CELLS) -> Observations:
    """Evenly spread cells, at most `most`, for judgements that need no more."""
    if observations.count <= most:
        return observations
    return observations.select(spread_sample(observations.count, most))


def _without_outliers(cells: Observations) -> Observations:
    """Without the few outliers that would otherwise set their columns' spreads."""
    for _ in range(3):
        _, means, spreads = column_moments(cells)
        outlying = np.abs(cells.values - means[cells.cols]) > 4 * spreads[cells.cols]
        if not outlying.any():
            break
        rest = column_moments(cells.select(~outlying))[2]
        outlying &= ((rest > 0) & (rest < spreads / 1.5))[cells.cols]
        if not outlying.any():
            break
        cells = cells.select(~outlying)
    return cells


def shares_units(observations: Observations) -> bool:
    """True for ratings and pixels; false where columns differ in spread or level beyond chance."""
    sample = _without_outliers(thinned(observations))
    counts, means, spreads = column_moments(sample)
    varied = spreads > 0
    if counts.max() == 1:
        return True
    if varied.sum() < 2:
        return bool(np.ptp(means[counts > 0]) <= 6 * spreads.max())
    typical = np.median(spreads[varied])
    if np.ptp(np.quantile(means[counts > 0], [0, 1])) > 15 * typical:
        return False
    if len(np.unique(sample.values)) <= min(_MOST_LEVELS, sample.count // 10):
        # One scale, unless few columns use most of it: 0/1 flags beside a count are not.
        return bool(np.ptp(sample.values) <= 8 * typical)
    half_df = (counts[varied] - 1) / 2
    logs = np.log(spreads[varied]) - (digamma(half_df) - np.log(half_df)) / 2
    chance = polygamma(1, half_df) / 4
    weights = 1 / (chance + 0.05)
    deviations = logs - np.average(logs, weights=weights)
    excess = np.average(deviations**2 - chance, weights=weights)
    outlying = deviations > np.log(2) + 3 * np.sqrt(chance)
    outlying |= deviations < -np.log(4) - 12 * np.sqrt(chance)
    return bool(excess < 0.3**2 and not outlying.any())
