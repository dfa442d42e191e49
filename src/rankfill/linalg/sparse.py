"""A sparse matrix whose pattern is fixed while its values change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.products import add_normal_product, add_product
from rankfill.kernels.rows import Pattern, residuals


def padded(block: Array, dtype: DTypeLike = np.float64) -> Array:
    """A copy of a (rows, k) block, aligned and widened with zeros to whole vectors."""
    wide = simd.aligned_zeros((len(block), simd.padded(max(block.shape[1], 1), dtype)), dtype)
    wide[:, : block.shape[1]] = block
    return wide


class Operator(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    def times(self, block: Array, *, transposed: bool = False) -> Array:
        """M·block, or Mᵀ·block, for a block of k columns."""


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    shape: tuple[int, int]
    pattern: Pattern
    values: Array
    """(cells,) float64; `times` also works in float32."""

    def with_values(self, values: Array) -> SparseMatrix:
        return SparseMatrix(self.shape, self.pattern, values)

    def times(self, block: Array, *, transposed: bool = False) -> Array:
        return self.times_padded(padded(block, self.values.dtype), transposed)[:, : block.shape[1]]

    def times_padded(self, wide: Array, transposed: bool) -> Array:
        out = simd.aligned_zeros((self.shape[transposed], wide.shape[1]), wide.dtype)
        add_product(self.pattern.starts, self.pattern.others, self.values, wide, out, transposed)
        return out

    def normal_times(self, vector: Array) -> Array:
        """MᵀM·vector."""
        out = np.zeros(self.shape[1])
        add_normal_product(self.pattern.starts, self.pattern.others, self.values, vector, out)
        return out

    def minus(self, left: Array, right: Array) -> SparseMatrix:
        """P(M − left·rightᵀ), on the same pattern."""
        out, cells = np.empty_like(self.values), (self.pattern.starts, self.pattern.others)
        every_row = np.array([0, self.shape[0]])
        residuals(*cells, self.values, padded(left), padded(right), every_row, out)
        return self.with_values(out)

    def dense(self) -> Array:
        matrix = np.zeros(self.shape)
        rows = np.repeat(np.arange(self.shape[0]), self.pattern.counts)
        matrix[rows, self.pattern.others] = self.values
        return matrix
