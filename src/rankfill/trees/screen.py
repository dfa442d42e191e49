"""Whether a long table departs from the factor model at all.

Where that model is right, the stage would add only time. The test takes a fixed share of the rows,
so that a departure which it misses stays small beside the standard errors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.estimates.base import TypedPosterior
from rankfill.trees.rows import dense_rows

_DRAWS = 9
_FOLDS = 8
"""One in so many cells of a row is held out at a time."""
_LEAST_CELLS = 400_000
"""A table with fewer is passed over several times, with other cells held out."""
_SHARE_OF_ROWS = 0.1
_BINS = 6
_FALSE_ALARMS = 0.002
"""The chance that each of the two tests fails a table that the factor model fits."""


class _Ranked(NamedTuple):
    """Some held-out cells."""

    cols: Array
    ranks: Array
    """Among the cell's draws, with ties broken at random."""
    shares: Array
    """(cells, columns) the `_mid_shares` of the rest of its row."""


def departs(
    cells: Observations, condition: Callable[[Observations], TypedPosterior], seed: int
) -> bool:
    """Test the held-out cells' ranks among their draws, which should be uniform come what may."""
    rng, (height, width) = np.random.default_rng([seed, 3]), cells.shape
    # Holes may depend on a complete column, and would not be at random with its cells hidden.
    holed = cells.column_counts < height
    passes = max(_SHARE_OF_ROWS, _LEAST_CELLS / (height * width))
    cells = cells.of_rows(np.flatnonzero(rng.random(height) < passes))
    folds = np.where((holed | ~holed.any())[cells.cols], rng.integers(_FOLDS, size=cells.count), -1)

    def ranked(fold: int) -> _Ranked:
        held_out, shown = cells.select(folds == fold), cells.select(folds != fold)
        rows, cols = held_out.rows.astype(np.int64), held_out.cols.astype(np.int64)
        draws = condition(shown).sample(rows, cols, "value", fold * _DRAWS + np.arange(_DRAWS))
        ties = (draws == held_out.values).sum(axis=0) + 1
        ranks = (draws < held_out.values).sum(axis=0) + rng.random(len(rows)) * ties
        lines, places = np.unique(rows, return_inverse=True)
        return _Ranked(cols, ranks, _mid_shares(dense_rows(shown, lines))[places])

    # Most tables that depart show it at once.
    first, count = ranked(0), min(round(passes), _FOLDS)
    if (found := _rejects(first)) or count <= 1:
        return found
    parts = zip(first, *map(ranked, range(1, count)), strict=True)
    return _rejects(_Ranked(*map(np.concatenate, parts)))


def _rejects(held_out: _Ranked) -> bool:
    """One test is of each column's histogram of ranks. The other is of the ranks' normal scores,
    and of their sizes, against bins of the rest of the row and against products of its cells."""
    cols, ranks, shares = held_out
    uniforms, width = ranks / (_DRAWS + 1), shares.shape[1]
    # Sizes get normal scores too: skewed ones would pass the far threshold too often in small bins.
    targets = ndtri(np.clip([uniforms, np.abs(2 * uniforms - 1)], 1e-9, 1 - 1e-9))
    tests = 2 * width * (width * _BINS + width**2 / 2)
    for column in np.unique(cols):
        own = np.flatnonzero(cols == column)
        counts = np.bincount(ranks[own].astype(int), minlength=_DRAWS + 1)
        if counts.var() * len(counts) / counts.mean() > chdtri(_DRAWS, _FALSE_ALARMS / width):
            return True
        bins = np.floor(shares[own] * _BINS)[..., None] == np.arange(_BINS)
        flags, others = bins.reshape(len(own), -1).astype(float), np.nan_to_num(shares[own] - 0.5)
        sums = np.hstack(
            [targets[:, own] @ flags, (others.T * targets[:, None, own] @ others).reshape(2, -1)]
        )
        variances = np.append(flags.sum(axis=0), (others**2).T @ others**2)
        if (sums**2 > chdtri(1, _FALSE_ALARMS / tests) * (variances + 1e-9)).any():
            return True
    return False


def _mid_shares(table: Array) -> Array:
    """The share of its column that lies under each value, ties counting half; NaN in the holes."""
    shares = np.full(table.shape, np.nan, np.float32)
    for values, out in zip(table.T, shares.T, strict=True):
        seen = ~np.isnan(values)
        _, places, counts = np.unique(values[seen], return_inverse=True, return_counts=True)
        out[seen] = ((np.cumsum(counts) - counts / 2) / max(1, counts.sum()))[places]
    return shares
