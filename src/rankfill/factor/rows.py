"""Latent rows in the form that the conditioning kernels read, and their posterior states."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.factor.evidence import Evidence
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.kernels import simd
from rankfill.kernels.condition import CENSORED, EXACT, RowCells, RowModel, condition_rows
from rankfill.kernels.rows import Pattern

_MIN_NOISE = 1e-10
"""Of a column's signal variance. Under it, rounding would swamp a row's covariance."""


def row_cells(evidence: Evidence, encoding: Encoding) -> RowCells:
    """Each labelling's groups are numbered on from the last one's, with a new group after them."""
    cells, censored = evidence.cells, evidence.censored
    latent, bins = encoding.encode(evidence.with_limits())
    bins = np.zeros(0, np.int32) if bins is None else bins.astype(np.int32, copy=False)
    if censored is not None:
        bins = bins if len(bins) else np.full(latent.count, EXACT, np.int32)
        found = latent.locate(censored.rows, censored.cols)
        bins[found[found >= 0]] = CENSORED
    groups, first = np.empty((cells.shape[0], len(encoding.group_counts)), np.int32), 0
    for at, codes in enumerate(encoding.labellings(cells)):
        count = encoding.group_counts[at]
        groups[:, at], first = first + np.where(codes < 0, count, codes), first + count + 1
    cols, values = (
        np.require(latent.cols, np.int32, ["C", "W"]),
        latent.values.astype(float, copy=False),
    )
    return RowCells(latent.row_starts, cols, values, bins, groups, np.zeros(0, np.float32))


def row_model(
    mean: Array, loadings: Array, noise: Array, effects: Array, tails: Array, encoding: Encoding
) -> RowModel:
    """`loadings` are (columns, factors). The columns may go on past the encoding's."""
    count, size = loadings.shape
    padded = simd.aligned_zeros((count, simd.padded(size, float)), float)
    padded[:, :size] = loadings
    noise = np.maximum(noise, _MIN_NOISE * np.square(loadings).sum(axis=1))
    usual, complete = np.zeros(count, bool), np.zeros((size + 1 + count, padded.shape[1]))
    if not effects[1].any():
        usual[: len(encoding.owners)] = encoding.latent_columns[0] == 0
        weights = usual / np.sqrt(noise)
        whitened = np.vstack([loadings * weights[:, None], np.eye(size)])
        left, values, right = np.linalg.svd(whitened, full_matrices=False)
        complete[:size, :size] = (right.T / values**2) @ right
        complete[size + 1 :, :size] = weights[:, None] * (left[:count] / values) @ right
    mean, effects, edges, tails = (
        np.array(each, float, order="C") for each in (mean, effects, encoding.edges, tails)
    )
    return RowModel(mean, padded, noise, effects, edges, tails, usual, complete)


def working_room(model: RowModel) -> tuple[Array, Array, Array]:
    count, width = model.loadings.shape
    return np.empty((count, 3)), simd.aligned_empty((1, width), float)[0], 0 * model.tails


def size_of(model: RowModel) -> int:
    """The number of factors."""
    return len(model.complete) - len(model.mean) - 1


@dataclass(frozen=True, eq=False)
class RowStates:
    """The normal posteriors of some rows' factors, as `condition_rows` describes them."""

    rows: Array
    starts: Array
    """(rows + 1,) where each row's sites begin."""
    states: Array
    sites: Array
    distances: Array
    innovations: Array
    class_shares: Array
    """(classes,) in proportion to the expected counts of the classes of the tails."""

    @classmethod
    def of(cls, cells: RowCells, model: RowModel, rows: Array) -> RowStates:
        rows, size = np.array(rows, np.int64), size_of(model)
        starts = np.append(0, np.cumsum(cells.starts[rows + 1] - cells.starts[rows]))
        width = model.loadings.shape[1]
        states = simd.aligned_empty((len(rows) * (size + 1), width), float)
        out = (
            states.reshape(-1, size + 1, width),
            np.empty((starts[-1], 2)),
            np.empty((len(rows), 2)),
            np.zeros((len(rows), 4)),
        )
        condition_rows(cells, model, rows, *out, room := working_room(model))
        return cls(rows, starts, *out, room[2][1])

    @cached_property
    def means(self) -> Array:
        """(rows, factors)."""
        return self.states[:, -1, : self.states.shape[1] - 1]


def runs(starts: Array, rows: Array) -> Array:
    """The indices of the rows' cells, row after row."""
    counts = starts[rows + 1] - starts[rows]
    shifts = np.repeat(starts[rows] - np.cumsum(counts) + counts, counts)
    return np.asarray(np.arange(len(shifts)) + shifts)


def transposed(cells: Observations) -> Observations:
    """The cells of the transpose of a matrix without column types or groups."""
    pattern, order = Pattern(cells.row_starts, cells.cols).transposed(cells.shape[1])
    rows = np.repeat(np.arange(cells.shape[1], dtype=np.int32), pattern.counts)
    return Observations(cells.shape[::-1], rows, pattern.others, cells.values[order])
