"""Centres, scales and warps, from the values alone."""

import numpy as np
from scipy.special import ndtri

from rankfill.arrays import Array
from rankfill.factor.likelihoods.transform import Transform
from rankfill.models.adaptive.columns import SortedColumns

_CURVATURES = np.array([1e-6, 0.5, 1, 2, 3.5, 6, 10, 17, 30, 50, 100, 200, 500, 1e3, 1e4])
_PLOT_POINTS = 48
_FEWEST_TO_WARP = 30


def linear_transform(columns: SortedColumns, noise: Array | None, censored: Array) -> Transform:
    """Standardising that a few outliers do not move. `noise` is (groups,), if known."""
    ends = columns.quantiles(np.array([0.05, 0.5, 0.95]))
    middle, reach = ends[:, 1], 3 * (ends[:, 2] - ends[:, 0])
    centred = columns.values - middle[columns.groups]
    usual = (
        np.abs(centred) <= np.where((reach > 0) & (noise is None), reach, np.inf)[columns.groups]
    )
    means, spreads = columns.moments(centred, usual)
    centre = np.where(columns.counts > 0, middle + means, (columns.low + columns.high) / 2)
    spreads = np.where(spreads > 0, spreads, (columns.high - columns.low) / 2)
    # One value says nothing of its column's spread, so its size has to do.
    spreads = np.where(
        (columns.counts == 1) | (censored & (spreads == 0)), np.abs(centre) + (centre == 0), spreads
    )
    if noise is not None:
        spreads = np.maximum(spreads, noise)
    return Transform.linear(centre, spreads)


def warped_transform(
    columns: SortedColumns, linear: Transform, numeric: Array, censored_counts: Array
) -> Transform | None:
    """The transform that makes each plainly skewed `numeric` group most nearly normal, if any.

    The curvature straightens the normal probability plot, in which the (groups,) censored cells
    hold the lowest ranks.
    """
    shares = np.linspace(0.02, 0.98, _PLOT_POINTS)
    hidden = (censored_counts / np.maximum(censored_counts + columns.counts, 1))[:, None]
    scores = ndtri(np.minimum(hidden + (1 - hidden) * shares, 1 - 1e-9))
    low, high = columns.inner
    top, bottom = columns.at(columns.counts[:, None] * np.array([0.999, 0.001])).T
    # An outlier on the long side may be the tail itself, so it only loses its say in the shape.
    top, bottom = np.minimum(top, 4 * high - 3 * low), np.maximum(bottom, 4 * low - 3 * high)
    eligible = numeric & (columns.counts >= _FEWEST_TO_WARP) & (top > bottom) & (high > low)
    points = columns.quantiles(shares)
    # The long tail goes on the side of t = 1.
    origins, spans = (
        np.stack([low, high]),
        np.stack([top - low, bottom - high]),
    )
    curvature, side = np.zeros(len(eligible)), np.zeros(len(eligible), int)
    for group in np.array_split(np.flatnonzero(eligible), 1 + eligible.sum() // 2000):
        t = ((points[group] - origins[:, group, None]) / spans[:, group, None]).clip(0)
        bent = np.log1p(_CURVATURES[:, None, None, None] * t)
        misfit = 1 - _squared_correlation(bent, scores[group])
        # A normal sample of n has a misfit near 2 / n by chance.
        chance = 8 / columns.counts[group] + 0.004
        cost = misfit + chance * np.log1p(_CURVATURES)[:, None, None] / 20
        best = cost.reshape(-1, len(group)).argmin(axis=0) if len(group) else group
        gain = misfit[0, 0] - misfit.reshape(2 * len(_CURVATURES), -1)[best, np.arange(len(group))]
        curvature[group] = np.where(gain > chance * 0.7, _CURVATURES[best // 2], 0)
        side[group] = best % 2
        # The part under a limit is never seen, so its shape is a guess. For positive values the
        # logarithm is the safest one, and it stands unless the plot rules it out.
        guessed = (hidden[group, 0] > 0) & (low[group] > 0)
        log_curvature = spans[0, group] / np.where(guessed, low[group], np.inf)
        log_misfit = 1 - _squared_correlation(
            np.log1p(log_curvature[:, None] * t[0]), scores[group]
        )
        plausible = log_misfit < np.minimum(
            misfit[0, 0] - chance * 0.1, misfit.min(axis=(0, 1)) + chance
        )
        logged = guessed & (plausible | ((side[group] == 0) & (curvature[group] > log_curvature)))
        curvature[group[logged]], side[group[logged]] = log_curvature[logged], 0
    if not curvature.any():
        return None

    by_group = np.arange(len(side))
    origin, span = origins[side, by_group], spans[side, by_group]
    bending = Transform(origin, span, curvature, 0 * curvature, 0 * curvature + 1)
    groups = columns.groups
    used = (
        (curvature[groups] > 0) & (columns.values >= low[groups]) & (columns.values <= high[groups])
    )
    bent = np.where(used, np.sign(span[groups]) * bending.forward(columns.values, groups), 0)
    parts = (origin, span, curvature, *columns.moments(bent, used))
    pairs = zip(parts, vars(linear).values(), strict=True)
    return Transform(*(np.where(curvature > 0, new, old) for new, old in pairs))


def _squared_correlation(points: Array, scores: Array) -> Array:
    points, scores = (
        points - points.mean(-1, keepdims=True),
        scores - scores.mean(-1, keepdims=True),
    )
    lengths = np.square(points).sum(-1) * np.square(scores).sum(-1)
    return np.asarray((points * scores).sum(-1) ** 2 / np.maximum(lengths, 1e-300))
