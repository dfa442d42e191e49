"""Each row's best unobserved columns, a block of rows at a time."""

from __future__ import annotations

from typing import cast

import numpy as np

from rankfill.arrays import Array
from rankfill.cores import single_blas_thread
from rankfill.data import memory
from rankfill.data.observations import Observations
from rankfill.estimates.base import Estimate, Posterior
from rankfill.factor.ranking import screen_of
from rankfill.kernels.top import largest
from rankfill.results.queries import Queries

SCREENED_CELLS = 2**17
"""From here on, a screen saves more than it costs."""
_BLOCK_CELLS, _BLOCK_ROWS = 2**20, 256


def best_columns(
    estimate: Estimate, queries: Queries, rows: Array, count: int, shares: Array, skipped: Array
) -> tuple[Array, Array]:
    """(rows, count) columns by descending prediction, with −1 where they run out.

    Also (1 + len(shares), rows, count): their predictions, then the quantiles of their values.
    `skipped` columns are never chosen.
    """
    cells, what = queries.observations, f"the top {count:,} of {len(rows):,} rows"
    memory.require(100 * len(rows) * count, what, "Ask for fewer.")
    distinct, places = np.unique(rows, return_inverse=True)
    best = np.empty((len(distinct), count), np.int64)
    answers = np.full((1 + len(shares), *best.shape), np.nan)
    with single_blas_thread():
        screen = screen_of(estimate) if len(distinct) * cells.shape[1] > SCREENED_CELLS else None

    def work(block: slice) -> None:
        own, chosen = distinct[block], best[block]
        law = estimate if screen is None else screen.of_rows(own)
        scores = _means(estimate, own) if screen is None else screen.ceilings(own)
        scores[_observed(cells, own)] = scores[:, skipped] = -np.inf
        cols = np.broadcast_to(np.arange(scores.shape[1]), scores.shape)
        if screen is not None:
            cols, scores = _contenders(law, own, scores, count)
        largest(scores, chosen)
        at = np.nonzero(chosen >= 0)
        answers[0, block][at], chosen[at] = (each[at[0], chosen[at]] for each in (scores, cols))
        if len(shares) and len(at[0]):
            ends = cast(Posterior, law).quantile(own[at[0]], chosen[at], shares, "value")
            answers[1:, block][:, at[0], at[1]] = ends

    queries.spread(
        work, len(distinct), int(np.clip(_BLOCK_CELLS // cells.shape[1], 1, _BLOCK_ROWS))
    )
    return best[places], answers[:, places]


def _means(estimate: Estimate, rows: Array) -> Array:
    """(rows, columns) for ascending rows, each run of them at once."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return np.concatenate([estimate.mean_rows(run[0], run[-1] + 1) for run in runs])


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
