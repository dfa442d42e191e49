"""The latent cells in this process, and the Numba passes over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.factor.priors.mask import MaskFeatures, mask_features, scales
from rankfill.kernels import simd
from rankfill.kernels.cells import scale_cells
from rankfill.kernels.noise import standard_normals
from rankfill.kernels.rows import Pattern, design_rows, residuals, solve_rows
from rankfill.linalg.sparse import SparseMatrix
from rankfill.threads import Threads

_CHUNK_CELLS = 2**20
_SMALL_GRID = 1_000_000

Job = Callable[[], tuple[range, dict[str, Any]]]
"""Gives some lines, and their prior as `solve_rows` takes it."""


@dataclass(frozen=True, eq=False)
class Groups:
    """A labelling of the rows whose groups have effects of their own."""

    codes: Array
    """(rows,) from 0 to count − 1."""
    count: int
    columns: Array
    """(columns,) which latent columns the effects apply to."""


@dataclass(frozen=True, eq=False)
class Backend:
    """Arrays by column are for the latent columns. Arrays by cell are in the order of the rows."""

    cells: Observations
    """On the latent scale. A cell that is known only by its bin or its limit holds a start."""
    known_noise: Array
    """(columns,) standard deviations; NaN where they are learned."""
    measured: Array
    """(columns,) false for a probit's latent column, which has no heavy tails."""
    information: Array
    """(columns,) what a cell tells of its signal, as a share of what z itself would."""
    bins: Array | None = None
    """(cells,) positions in the encoding's edges, or −1."""
    censored: Array = field(default_factory=lambda: np.arange(0))
    """The indices of the cells that lie under their value."""
    groups: tuple[Groups, ...] = ()
    noise_given: bool = False
    min_variance: float = 1e-15
    _values: dict[tuple[str, int], Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def plain(cls, cells: Observations, **more: Any) -> Backend:
        """For columns that are all measured, with unknown noise."""
        ones = np.ones(cells.shape[1])
        return cls(cells, ones * np.nan, ones > 0, ones, **more)

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    @cached_property
    def by_row(self) -> Pattern:
        return Pattern(self.cells.row_starts, self.cells.cols)

    @cached_property
    def _transposed(self) -> tuple[Pattern, Array]:
        return self.by_row.transposed(self.shape[1])

    def pattern(self, axis: int) -> Pattern:
        return self._transposed[0] if axis else self.by_row

    def along(self, axis: int, by_row: Array) -> Array:
        """A (cells,) array in the order of `pattern(axis)`."""
        if axis == 0:
            return by_row
        if by_row is self._values.get((by_row.dtype.char, 0)):
            return self.values(by_row.dtype, 1)
        return self._reordered(by_row)

    def _reordered(self, by_row: Array) -> Array:
        order, out = self._transposed[1], np.empty_like(by_row)
        for start in range(0, len(out), _CHUNK_CELLS):  # NumPy widens the indices it is given.
            chunk = slice(start, start + _CHUNK_CELLS)
            by_row.take(order[chunk], out=out[chunk], mode="clip")
        return out

    def values(self, dtype: np.dtype[np.floating], axis: int = 0) -> Array:
        """(cells,) in the order of `pattern(axis)`. Never write to them."""
        key = (dtype.char, axis)
        if key not in self._values:
            own = self.cells.values.astype(dtype, copy=False)
            self._values[key] = self._reordered(own) if axis else own
        return self._values[key]

    def design(self, axis: int, factors: Array, weights: Array, threads: Threads) -> Array:
        """One side as the other's design: 1 and its factors, then its offset and √weight."""
        size, dtype = factors.shape[1], factors.dtype
        out = simd.aligned_empty((len(factors), simd.padded(size + 2, dtype)), dtype)

        def work(lines: range) -> None:
            part = slice(lines.start, lines.stop)
            out[part] = 0
            out[part, :size] = factors[part]
            out[part, 0], out[part, size] = 1, factors[part, 0]
            out[part, size + 1] = np.sqrt(weights[part])

        threads.map(work, self.pattern(axis).blocks)
        return out

    def solve(
        self,
        axis: int,
        jobs: list[Job],
        targets: Array,
        design: Array,
        weights: tuple[Array, Array | None],
        out: Array,
        rng: np.random.Generator | None,
        threads: Threads,
        relax: float = 0.0,
    ) -> None:
        """Write a draw of the side's normal conditional to `out`, or without `rng` its mean.

        `weights` are the noise precisions of the side's lines, and of single cells.
        """
        pattern, values = self.pattern(axis), self.along(axis, targets)
        shared: dict[str, Any] = {"row_weights": weights[0].astype(out.dtype), "relax": relax}
        shared["cell_weights"] = None if weights[1] is None else self.along(axis, weights[1])
        # Each job has a stream of its own, so the draw does not depend on the threads.
        seeds = rng.integers(2**63, size=len(jobs)) if rng is not None and len(jobs) > 1 else None

        def work(job: int) -> None:
            lines, prior = jobs[job]()
            if rng is not None:
                source = rng if seeds is None else np.random.Generator(np.random.SFC64(seeds[job]))
                prior["normals"] = standard_normals(source, (len(lines), out.shape[1]), out.dtype)
            solve_rows(pattern, values, design, lines, out, **shared, **prior)

        threads.map(work, range(len(jobs)))

    def subtract(
        self, targets: Array, row_design: Array, columns: Array, out: Array, threads: Threads
    ) -> None:
        """out = targets − a_i − b_j − u_i·v_j, from the rows as a design and the columns."""
        size, pattern = columns.shape[1], self.by_row
        partners = design_rows(self.shape[1], size, columns.dtype)
        partners[:, :size], partners[:, size] = columns, 1
        data = (pattern.starts, pattern.others, targets, row_design, partners)

        def work(rows: range) -> None:
            residuals(*data, np.array([rows.start, rows.stop]), out)

        threads.map(work, pattern.blocks)

    @cached_property
    def column_bins(self) -> Array:
        """(columns,) the bin of one of each column's cells."""
        found = np.zeros(self.shape[1], np.int64)
        if self.bins is not None:
            found[self.cells.cols] = self.bins
        return found

    @property
    def affords_grid(self) -> bool:
        """Whether whole-matrix arrays cost little more than the cells do."""
        return self.shape[0] * self.shape[1] <= max(5 * self.cells.count, _SMALL_GRID)

    @cached_property
    def places(self) -> Array:
        """(cells,) flat positions in the whole matrix."""
        return self.cells.rows.astype(np.int64) * self.shape[1] + self.cells.cols

    def on_grid(self, by_row: Array) -> Array:
        """A (cells,) array as the whole matrix, zero in the holes."""
        grid = np.zeros(self.shape, by_row.dtype)
        grid.ravel()[self.places] = by_row
        return grid

    @cached_property
    def whole(self) -> Backend:
        """Every cell of the matrix, without values."""
        rows, cols = np.indices(self.shape, np.int32).reshape(2, -1)
        return Backend.plain(Observations(self.shape, rows, cols, np.broadcast_to(0.0, len(rows))))

    @cached_property
    def mask_features(self) -> tuple[MaskFeatures, MaskFeatures]:
        counts = [self.pattern(axis).counts for axis in (0, 1)]
        return mask_features(self.scaled_mask(*(scales(own, own.mean()) for own in counts)), counts)

    def scaled_mask(self, by_row: Array, by_column: Array) -> SparseMatrix:
        """by_row_i × by_column_j at each cell."""
        mask = np.ones(self.cells.count, np.float32)
        scale_cells(self.by_row.starts, self.by_row.others, by_row, by_column, mask)
        return SparseMatrix(self.shape, self.by_row, mask)
