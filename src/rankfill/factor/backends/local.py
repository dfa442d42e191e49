"""The latent cells in this process, with z, the residuals and the cells' weights in the state."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeGuard

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.data.units import spread_sample
from rankfill.factor.backends import passes
from rankfill.factor.backends.base import Backend, Job, Sample
from rankfill.factor.backends.passes import StoredResiduals, as_design, as_partners
from rankfill.factor.state import State
from rankfill.kernels.noise import new_stream, standard_normals
from rankfill.kernels.rows import Pattern, solve_rows
from rankfill.linalg.sparse import SparseMatrix
from rankfill.threads import Threads

_CHUNK_CELLS = 2**22
_SMALL_GRID = 1_000_000

_spread_sample = lru_cache(maxsize=8)(spread_sample)


def is_sparse(cells: Observations) -> bool:
    """Whether whole-matrix arrays would cost far more than the cells do."""
    return cells.shape[0] * cells.shape[1] > max(5 * cells.count, _SMALL_GRID)


def affords_grid(data: Backend) -> TypeGuard[LocalBackend]:
    return isinstance(data, LocalBackend) and not is_sparse(data.cells)


@dataclass(frozen=True, eq=False)
class LocalBackend(Backend):
    """Arrays by cell are in the order of the rows.

    `cells` are on the latent scale. One that is known only by its bin or its limit holds a start.
    """

    bins: Array | None = None
    """(cells,) positions in the encoding's edges, or −1."""
    _values: dict[tuple[str, int], Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def plain(cls, cells: Observations, **more: Any) -> LocalBackend:
        """For columns that are all measured, with unknown noise."""
        ones = np.ones(cells.shape[1])
        return cls(cells, ones * np.nan, ones > 0, ones, **more)

    @cached_property
    def by_row(self) -> Pattern:
        return Pattern(self.cells.row_starts, self.cells.cols)

    @cached_property
    def _transposed(self) -> tuple[Pattern, Array]:
        pattern, order = self.by_row.transposed(self.shape[1])
        return pattern, order.astype(np.intp) if len(order) <= _CHUNK_CELLS else order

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
            by_row.take(order[chunk], out=out[chunk], mode="wrap")
        return out

    def values(self, dtype: np.dtype[np.floating], axis: int = 0) -> Array:
        """(cells,) in the order of `pattern(axis)`. Never write to them."""
        key = (dtype.char, axis)
        if key not in self._values:
            own = self.cells.values.astype(dtype, copy=False)
            self._values[key] = self._reordered(own) if axis else own
        return self._values[key]

    def targets(self, state: State) -> Array:
        """(cells,) what the offsets and factors have to explain."""
        values = self.values(state.dtype) if state.latent is None else state.latent
        if state.terms:
            values = values.copy()
        for term in state.terms:
            term.subtract(self, values)
        return values

    def draw_factors(
        self, state: State, relax: float, rng: np.random.Generator, threads: Threads
    ) -> None:
        noise, targets = state.noise, self.targets(state)
        lines = (noise.rows, noise.cols)
        options: dict[str, Any] = {"relax": relax, "coarse": self.allows_rounding(state)}
        for axis, side in enumerate(state.sides):
            design = as_design(state.sides[1 - axis].factors, lines[1 - axis])
            jobs = side.prior.jobs(side.factors, self.pattern(axis).blocks, rng)
            weights = (lines[axis], noise.cells)
            self.solve(axis, jobs, targets, design, weights, side.factors, rng, threads, **options)
        partners = as_partners(state.cols.factors)
        passes.subtract(self.by_row, targets, design, partners, state.residuals, threads)

    def refresh(self, state: State) -> None:
        """Start z afresh, and work out the residuals."""
        values = self.values(state.dtype)
        state.latent = values.copy() if self.bins is not None or len(self.censored) else None
        state.residuals = np.empty_like(values)
        sides = as_design(state.rows.factors, state.noise.rows), as_partners(state.cols.factors)
        passes.subtract(self.by_row, self.targets(state), *sides, state.residuals, Threads())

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
        **options: Any,
    ) -> None:
        """Write a draw of the side's normal conditional to `out`, or without `rng` its mean.

        `weights` are the noise precisions of the side's lines, and of single cells. `options` go
        to `solve_rows`.
        """
        pattern, values = self.pattern(axis), self.along(axis, targets)
        shared: dict[str, Any] = options | {"row_weights": weights[0].astype(out.dtype)}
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

    def residuals(
        self, state: State, rng: np.random.Generator, threads: Threads
    ) -> StoredResiduals:
        given = (state.residuals, state.noise, self.measured, new_stream(rng), threads)
        return StoredResiduals(self.by_row, *given)

    def sample(self, state: State, most: int) -> Sample:
        part, weights = _spread_sample(self.cells.count, most), state.noise.cells
        residuals = state.residuals[part]
        own = residuals[:0] if weights is None else weights[part]
        return Sample(self.cells.rows[part], self.cells.cols[part], residuals, own)

    def scaled_mask(self, by_row: Array, by_column: Array) -> SparseMatrix:
        return passes.scaled_mask(self.by_row, by_row, by_column)

    @cached_property
    def column_bins(self) -> Array:
        found = np.zeros(self.shape[1], np.int64)
        if self.bins is not None:
            found[self.cells.cols] = self.bins
        return found

    @cached_property
    def reach(self) -> float:
        return float(max(self.cells.values.max(), -self.cells.values.min()))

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
    def whole(self) -> LocalBackend:
        """Every cell of the matrix, without values."""
        rows, cols = np.indices(self.shape, np.int32).reshape(2, -1)
        nothing = np.broadcast_to(0.0, len(rows))
        return LocalBackend.plain(Observations(self.shape, rows, cols, nothing))
