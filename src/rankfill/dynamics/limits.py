"""Inferred bounds, which hold with the probability that the data give them.

A bound starts at even odds. Its log odds rise by −log P(within it) for each observed cell, which
could have crossed it and did not, and at a hole they fall by the same expression.
"""

from __future__ import annotations

import numpy as np
from scipy.special import log_expit, log_ndtr, ndtri_exp

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.data.observations import Observations
from rankfill.dynamics.grid import Grid

SIDES = np.array([[-1.0], [1.0]])
"""The direction in which the lower bound, and the upper, is crossed."""
_CERTAIN = 1e12
_OUT_OF_REACH = 6.0
_CHUNK = 2**20


def of_columns(
    cells: Observations, types: ColumnTypes, grid: Grid, noise: Array
) -> tuple[Array, Array]:
    """(2, columns) the bounds and their log odds. `noise` is (series,) standard deviations."""
    ends = np.array([(t.levels[0], t.levels[-1]) if t.levels else t.bounds for t in types.distinct])
    odds = _CERTAIN * np.array([each.certain for each in types.distinct]).T
    for start in range(0, cells.count, _CHUNK):
        part = slice(start, start + _CHUNK)
        kinds = types.index[cells.cols[part]]
        series = grid.locate(cells.rows[part], cells.cols[part])[1]
        margins = SIDES * (ends[kinds].T - cells.values[part]) / (noise[series] + 1e-150)
        for own, margin in zip(odds, margins, strict=True):
            near = (margin < _OUT_OF_REACH) & (series >= 0)
            own -= np.bincount(kinds[near], log_ndtr(margin[near]), len(own))
    return ends[types.index].T, odds[:, types.index]


def beyond(normals: Array, odds: Array, margins: Array) -> Array:
    """Outward normal scores, with the tail thinned to the chance that there is no bound.

    A value passes the bound only if that of the new score does. So the law is a mixture of the
    bounded and the free one, and still rises with the score.
    """
    tails = log_ndtr(-normals) - log_expit(-odds - log_ndtr(margins))
    return np.asarray(-ndtri_exp(np.minimum(tails, -1e-12)))
