"""Two second opinions on the holes of a table that is clustered or curved.

Both start from a filled float32 table on the model's scale, and return it with new fills.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.forest import forest_means
from rankfill.kernels.masked import solve_seen
from rankfill.threads import Threads

_NEIGHBOURHOODS = ((12, 10.0), (60, 12.0))
"""Neighbours, and the number of rows that the pooled covariance is worth beside them."""
_BATCH_NUMBERS = 2**18
_TREES = 32


def opinions(table: Array, holes: Array, rng: np.random.Generator, threads: Threads) -> Array:
    """(2, rows, columns): the table as its neighbours and its forest fill it."""
    local = neighbours_fill(table, holes, threads)
    forest = forest_fill(local, holes, rng, threads)
    return np.stack([neighbours_fill((local + forest) / 2, holes, threads), forest])


def forest_fill(table: Array, holes: Array, rng: np.random.Generator, threads: Threads) -> Array:
    """Each column's holes from a forest on the other columns."""
    keys = np.array(rng.integers(2**63, size=table.shape[1]), np.uint64)
    filled = table.copy()

    def work(col: int) -> None:
        known, wanted = np.flatnonzero(~holes[:, col]), np.flatnonzero(holes[:, col])
        if len(known) and len(wanted):
            filled[wanted, col] = forest_means(table, col, known, wanted, _TREES, keys[col])[wanted]

    threads.map(work, range(table.shape[1]))
    return filled


def neighbours_fill(table: Array, holes: Array, threads: Threads) -> Array:
    """Each row's holes from a normal fitted to its nearest rows, given its observed cells."""
    height, width = table.shape
    rows = np.flatnonzero(holes.any(axis=1))
    most = min(_NEIGHBOURHOODS[-1][0], height - 1)
    lengths = np.square(table).sum(axis=1)

    def nearest(part: Array) -> tuple[Array, Array]:
        distances = lengths - 2 * table[part] @ table.T
        distances[np.arange(len(part)), part] = np.inf
        found = np.argpartition(distances, most - 1, axis=1)[:, :most]
        found = np.take_along_axis(found, np.take_along_axis(distances, found, 1).argsort(1), 1)
        return found, (np.take_along_axis(distances, found, 1) + lengths[part, None]).clip(1e-6)

    parts = np.array_split(rows, 1 + len(rows) * height // (4 * _BATCH_NUMBERS))
    found, distances = (
        np.concatenate(each) for each in zip(*threads.map(nearest, parts), strict=True)
    )
    fills = np.zeros((len(rows), width), np.float32)
    for count, strength in _NEIGHBOURHOODS:
        weights = 1.02 - distances[:, :count] / distances[:, :count][:, -1:]
        weights /= weights.sum(axis=1, keepdims=True)
        fills += _local_normals(table, holes, rows, found[:, :count], weights, strength, threads)
    filled = table.copy()
    filled[rows] = np.where(holes[rows], fills / len(_NEIGHBOURHOODS), table[rows])
    return filled


def _local_normals(
    table: Array,
    holes: Array,
    rows: Array,
    neighbours: Array,
    weights: Array,
    strength: float,
    threads: Threads,
) -> Array:
    """(rows, columns) conditional means, each covariance shrunk to the mean of all of them."""
    width = table.shape[1]

    def scatter(part: slice) -> tuple[Array, Array]:
        near = table[neighbours[part]]
        mean = weights[part, None] @ near
        return mean[:, 0], (near - mean) * np.sqrt(weights[part, :, None])

    sample = scatter(slice(None, None, 1 + len(rows) // 200))[1]
    pooled = np.tensordot(sample, sample, ((0, 1), (0, 1))) / len(sample)
    pooled += (1e-3 * np.trace(pooled) / width + 1e-8) * np.eye(width, dtype=np.float32)

    def work(part: slice) -> Array:
        (mean, near), seen = scatter(part), ~holes[rows[part]]
        prior = strength * np.square(weights[part]).sum(axis=1)
        covariances = near.mT @ near + prior[:, None, None] * pooled
        gaps = np.where(seen, table[rows[part]] - mean, 0)
        return np.asarray(
            mean + np.einsum("rij,rj->ri", covariances, solve_seen(covariances, gaps, seen))
        )

    size = max(16, _BATCH_NUMBERS // width**2 // 16 * 16)
    return np.concatenate(
        threads.map(work, (slice(at, at + size) for at in range(0, len(rows), size)))
    )
