"""Each row's best unobserved columns, a block of rows at a time."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.observations import Observations
from rankfill.estimates.base import Estimate
from rankfill.kernels.top import largest
from rankfill.results.queries import Queries

_BLOCK_CELLS = 2**19


def best_columns(
    estimate: Estimate, queries: Queries, rows: Array, count: int, skipped: Array
) -> tuple[Array, Array]:
    """(rows, count) columns by descending prediction, −1 where they run out, and the predictions.

    `skipped` columns are never chosen.
    """
    cells = queries.observations
    memory.require(
        64 * len(rows) * count, f"the top {count:,} of {len(rows):,} rows", "Ask for fewer."
    )
    distinct, places = np.unique(rows, return_inverse=True)
    best, means = np.empty((len(distinct), count), np.int64), np.empty((len(distinct), count))

    def work(block: slice) -> None:
        runs = np.split(distinct[block], np.flatnonzero(np.diff(distinct[block]) > 1) + 1)
        parts = [
            _unobserved(estimate.mean_rows(run[0], run[-1] + 1), cells, run[0]) for run in runs
        ]
        scores = parts[0] if len(parts) == 1 else np.concatenate(parts)
        scores[:, skipped] = -np.inf
        largest(scores, best[block])
        means[block] = np.take_along_axis(scores, best[block], axis=1)

    queries.spread(work, len(distinct), max(1, _BLOCK_CELLS // cells.shape[1]))
    return best[places], means[places]


def _unobserved(scores: Array, cells: Observations, start: int) -> Array:
    """A block of rows with −∞ at its observed cells. Where absent means zero, zeros stay."""
    own = slice(cells.row_starts[start], cells.row_starts[start + len(scores)])
    seen = cells.values[own] != 0 if cells.absent == "zero" else slice(None)
    scores = np.require(scores, np.float64, ["C", "W"])
    scores[cells.rows[own][seen] - start, cells.cols[own][seen]] = -np.inf
    return scores
