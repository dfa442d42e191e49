"""The passes over cells in memory: all of a matrix's, or those of one shard."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.noise import Noise
from rankfill.kernels import bins as binned
from rankfill.kernels import simd
from rankfill.kernels.cells import draw_classes, flip_signs, line_squares, scale_cells
from rankfill.kernels.noise import Stream
from rankfill.kernels.rows import Pattern, design_rows, residuals
from rankfill.linalg.sparse import SparseMatrix
from rankfill.threads import Threads

_CLIPPED_SCORE = 4


def as_design(factors: Array, weights: Array) -> Array:
    """One side as the other's design: 1 and its factors, then its offset and √weight."""
    count, size = factors.shape
    out = simd.aligned_empty((count, simd.padded(size + 2, factors.dtype)), factors.dtype)
    out[:, :size], out[:, size + 2 :] = factors, 0
    out[:, 0], out[:, size], out[:, size + 1] = 1, factors[:, 0], np.sqrt(weights)
    return out


def as_partners(factors: Array) -> Array:
    """One side as what a design multiplies to give the signal: its offset and factors, then 1."""
    size = factors.shape[1]
    out = design_rows(len(factors), size, factors.dtype)
    out[:, :size], out[:, size] = factors, 1
    return out


def subtract(
    pattern: Pattern, targets: Array, left: Array, right: Array, out: Array, threads: Threads
) -> None:
    """out = targets − a_i − b_j − u_i·v_j, from one side as a design and the other as partners."""
    given = (pattern.starts, pattern.others, targets, left, right)

    def work(rows: range) -> None:
        residuals(*given, np.array([rows.start, rows.stop]), out)

    threads.map(work, pattern.blocks)


def scaled_mask(pattern: Pattern, by_row: Array, by_column: Array) -> SparseMatrix:
    mask = np.ones(len(pattern.others), np.float32)
    scale_cells(pattern.starts, pattern.others, by_row, by_column, mask)
    return SparseMatrix((len(by_row), len(by_column)), pattern, mask)


@dataclass(frozen=True, eq=False)
class StoredResiduals:
    """`Residuals` in an array. The stream serves one draw for each cell, and one sign."""

    pattern: Pattern
    values: Array
    noise: Noise
    measured: Array | bool
    stream: Stream
    threads: Threads

    def squares(self, axis: int) -> Array:
        pattern, weights = self.pattern, self.noise.weights(self.values)
        given = (pattern.starts, pattern.others, self.values, weights[2], weights[1 - axis])

        def work(rows: range) -> Array:
            out = np.zeros(len(weights[1]) if axis else len(rows))
            line_squares(*given, (rows.start, rows.stop), axis, self.noise.min_variance, out)
            return out

        parts = self.threads.map(work, pattern.blocks)
        return np.asarray(sum(parts[1:], parts[0])) if axis else np.concatenate(parts)

    def classes(self, skipped: Array | None = None) -> Array:
        """The (cells,) `skipped` ones keep their weights, and are not counted."""
        pattern, noise, tails = self.pattern, self.noise, self.noise.tails
        assert tails is not None
        values = self.values if skipped is None else np.where(skipped, np.nan, self.values)
        cells = (pattern.starts, pattern.others, values, noise.rows, noise.cols * self.measured)
        law = (*tails.heights_and_precisions(), self.stream, tails.weights)

        def work(rows: range) -> Array:
            return draw_classes(*cells, noise.min_variance, (rows.start, rows.stop), *law)

        return np.asarray(sum(self.threads.map(work, pattern.blocks)))

    def move_latent(self, latent: Array, bins: Array, edges: Array, jitter: float) -> None:
        """Move z within its bin, and the residuals with it."""
        cells = (self.pattern.starts, self.pattern.others, bins, edges)
        weights, moving = self.noise.weights(self.values), (jitter, latent, self.values)

        def work(rows: range) -> None:
            span = (rows.start, rows.stop)
            binned.move_binned(*cells, *weights, span, self.stream, *moving, binned.room())

        self.threads.map(work, self.pattern.blocks)

    def scores(
        self, by_row: Array, by_column: Array, *, flipped: bool, more: Array | None = None
    ) -> SparseMatrix:
        """`more` is added to the standardised residuals."""
        cells = (self.pattern.starts, self.pattern.others)
        scores = self.noise.precisions(self.pattern, np.dtype(np.float32))
        np.sqrt(scores, out=scores)
        scores *= self.values
        if more is not None:
            scores += more
        np.clip(scores, -_CLIPPED_SCORE, _CLIPPED_SCORE, out=scores)
        scale_cells(*cells, by_row, by_column, scores)
        if flipped:
            flip_signs(*cells, self.stream, scores)
        return SparseMatrix((len(by_row), len(by_column)), self.pattern, scores)
