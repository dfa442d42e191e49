"""Each row's best unobserved columns, a block of rows at a time."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.observations import Observations
from rankfill.estimates.base import Estimate
from rankfill.factor.ranking import Screen
from rankfill.kernels.top import largest
from rankfill.results.queries import Queries

SCREENED_CELLS = 2**17
"""From here on, a screen saves more than it costs."""
_BLOCK_CELLS = 2**20


def best_columns(
    estimate: Estimate | Screen, queries: Queries, rows: Array, count: int, skipped: Array
) -> tuple[Array, Array]:
    """(rows, count) columns by descending prediction, −1 where they run out, and the predictions.

    `skipped` columns are never chosen.
    """
    cells, what = queries.observations, f"the top {count:,} of {len(rows):,} rows"
    memory.require(64 * len(rows) * count, what, "Ask for fewer.")
    distinct, places = np.unique(rows, return_inverse=True)
    best, means = np.empty((len(distinct), count), np.int64), np.empty((len(distinct), count))

    def work(block: slice) -> None:
        own = distinct[block]
        if isinstance(estimate, Screen):
            scores = estimate.ceilings(own)
        else:
            runs = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
            scores = np.concatenate([estimate.mean_rows(run[0], run[-1] + 1) for run in runs])
        scores[_observed(cells, own)] = scores[:, skipped] = -np.inf
        if isinstance(estimate, Screen):
            cols, scores = _contenders(estimate.posterior, own, scores, count)
        largest(scores, best[block])
        means[block] = np.take_along_axis(scores, best[block], axis=1)
        if isinstance(estimate, Screen):
            best[block] = np.where(
                best[block] < 0, -1, np.take_along_axis(cols, best[block], axis=1)
            )

    queries.spread(work, len(distinct), max(1, _BLOCK_CELLS // cells.shape[1]))
    return best[places], means[places]


def _observed(cells: Observations, rows: Array) -> tuple[Array, Array]:
    """The observed cells of these rows, by place among them. Where absent means zero, not zeros."""
    starts = cells.row_starts[rows]
    counts = cells.row_starts[rows + 1] - starts
    places = np.repeat(np.arange(len(rows)), counts)
    own = np.arange(len(places)) + (starts - np.cumsum(counts) + counts)[places]
    seen = cells.values[own] != 0 if cells.absent == "zero" else slice(None)
    return places[seen], cells.cols[own][seen]


def _contenders(
    estimate: Estimate, rows: Array, ceilings: Array, count: int
) -> tuple[Array, Array]:
    """(rows, width) ascending columns that may be among the best, and their predictions or −∞.

    The highest ceilings are worked out first. No cell whose ceiling is below `count` of those
    predictions can be among the best.
    """
    first = np.empty((len(rows), count + count // 2), np.int64)
    largest(ceilings, first)
    places, cols = np.nonzero(first >= 0)[0], first[first >= 0]
    found = np.full(first.shape, -np.inf)
    found[first >= 0] = means = estimate.mean(rows[places], cols)
    ceilings[places, cols] = -np.inf
    needed = np.sort(found, axis=1)[:, -count].astype(ceilings.dtype)
    more = np.divmod(
        np.flatnonzero(ceilings > np.nextafter(needed, -np.inf)[:, None]), ceilings.shape[1]
    )

    means = np.append(means, estimate.mean(rows[more[0]], more[1]))
    places, cols = np.append(places, more[0]), np.append(cols, more[1])
    order, counts = np.lexsort((cols, places)), np.bincount(places, minlength=len(rows))
    filled = np.arange(max(1, counts.max())) < counts[:, None]
    columns, scores = np.zeros(filled.shape, np.int64), np.full(filled.shape, -np.inf)
    columns[filled], scores[filled] = cols[order], means[order]
    return columns, scores
