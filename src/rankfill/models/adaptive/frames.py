"""Centres, scales and warps, from the values alone."""

import numpy as np
from scipy.special import ndtri

from rankfill.arrays import Array
from rankfill.estimates.frame import Frame
from rankfill.models.adaptive.columns import SortedColumns

_CURVATURES = np.array([1e-6, 0.5, 1, 2, 3.5, 6, 10, 17, 30, 50, 100, 200, 500, 1e3, 1e4])
_PLOT_POINTS = 48
_FEWEST_TO_WARP = 30


def linear_frame(columns: SortedColumns, noise: Array | None, censored: Array) -> Frame:
    """Standardising that a few wild cells do not move. `noise` is (columns,), if known."""
    ends = columns.quantiles(np.array([0.05, 0.5, 0.95]))
    middle, reach = ends[:, 1], 3 * (ends[:, 2] - ends[:, 0])
    centred = columns.values - middle[columns.groups]
    tame = np.abs(centred) <= np.where((reach > 0) & (noise is None), reach, np.inf)[columns.groups]
    means, spreads = columns.moments(centred, tame)
    centre = np.where(columns.counts > 0, middle + means, (columns.low + columns.high) / 2)
    spreads = np.where(spreads > 0, spreads, (columns.high - columns.low) / 2)
    # One value says nothing of its column's spread, so its size has to do.
    spreads = np.where(
        (columns.counts == 1) | (censored & (spreads == 0)), np.abs(centre) + (centre == 0), spreads
    )
    centre, spreads = centre[columns.of_column], spreads[columns.of_column]
    if noise is not None:
        spreads = np.maximum(spreads, np.append(noise, noise.max()))
    return Frame.linear(centre, spreads)


def warped_frame(columns: SortedColumns, linear: Frame, censored_counts: Array) -> Frame | None:
    """The frame that makes each plainly skewed group most nearly normal; None if none is.

    The curvature straightens the normal probability plot, in which the (groups,) censored cells
    hold the lowest ranks.
    """
    shares = np.linspace(0.02, 0.98, _PLOT_POINTS)
    hidden = (censored_counts / np.maximum(censored_counts + columns.counts, 1))[:, None]
    scores = ndtri(np.minimum(hidden + (1 - hidden) * shares, 1 - 1e-9))
    eligible = (
        (columns.counts >= _FEWEST_TO_WARP) & ~columns.discrete & (columns.high > columns.low)
    )
    top, bottom = columns.at(columns.counts[:, None] * np.array([0.999, 0.001])).T
    eligible &= top > bottom
    points = columns.quantiles(shares)
    # The long tail goes on the side of t = 1.
    origins, spans = (
        np.stack([columns.low, columns.high]),
        np.stack([top - columns.low, bottom - columns.high]),
    )
    curvature, side = np.zeros(len(eligible)), np.zeros(len(eligible), int)
    for group in np.array_split(np.flatnonzero(eligible), 1 + eligible.sum() // 2000):
        t = (points[group] - origins[:, group, None]) / spans[:, group, None]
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
        guessed = (hidden[group, 0] > 0) & (columns.low[group] > 0)
        log_curvature = spans[0, group] / np.where(guessed, columns.low[group], np.inf)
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
    bending = Frame(origin, span, curvature, 0 * curvature, 0 * curvature + 1)
    warped = curvature[columns.groups] > 0
    shift, stretch = columns.moments(
        np.where(warped, bending.forward(columns.values, columns.groups).clip(max=1), 0), warped
    )
    chosen, parts = curvature[columns.of_column] > 0, (origin, span, curvature, shift, stretch)
    plain = (linear.origin, linear.span, linear.curvature, linear.shift, linear.stretch)
    return Frame(
        *(
            np.where(chosen, new[columns.of_column], old)
            for new, old in zip(parts, plain, strict=True)
        )
    )


def _squared_correlation(points: Array, scores: Array) -> Array:
    points, scores = (
        points - points.mean(-1, keepdims=True),
        scores - scores.mean(-1, keepdims=True),
    )
    lengths = np.square(points).sum(-1) * np.square(scores).sum(-1)
    return np.asarray((points * scores).sum(-1) ** 2 / np.maximum(lengths, 1e-300))
