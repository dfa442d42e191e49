"""The latent cells in shards, on threads or on a cluster, with nothing kept by cell between passes.

Each pass first draws z and the tails' classes afresh, given the factors. That is one more Gibbs
step, so the posterior is the same; and a pass becomes a pure function of what is known by line.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.data.shards import Parts, Shard, Shards, by_line
from rankfill.factor.backends import passes
from rankfill.factor.backends.base import Backend, Sample
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.backends.shard_passes import Pass, encoded, redrawn
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.state import State
from rankfill.kernels.noise import Stream, new_stream
from rankfill.kernels.rows import Pattern
from rankfill.linalg.sparse import SparseMatrix, padded
from rankfill.threads import Threads


@dataclass(frozen=True, eq=False)
class ShardedBackend(Backend):
    """For cells of one type, with one latent cell each. `cells` are in the data's units."""

    shards: tuple[Shards[Shard], Shards[Shard]]
    excerpt: LocalBackend
    """Evenly spread cells, and the extremes."""

    @classmethod
    def of(
        cls, cells: Observations, excerpt: LocalBackend, encoding: Encoding, *raw: Shards[Shard]
    ) -> ShardedBackend:
        rows, cols = (side.derived(partial(encoded, encoding, cells.count)) for side in raw)
        columns = excerpt.known_noise, excerpt.measured, excerpt.information
        noise = {"noise_given": excerpt.noise_given, "min_variance": excerpt.min_variance}
        return cls(cells, *columns, (rows, cols), excerpt, **noise)  # type: ignore[arg-type]

    @cached_property
    def column_bins(self) -> Array:
        return np.full(self.shape[1], self.excerpt.column_bins.max())

    @property
    def reach(self) -> float:
        return self.excerpt.reach

    def draw_factors(
        self, state: State, relax: float, rng: np.random.Generator, threads: Threads
    ) -> None:
        options = {"relax": relax, "coarse": self.allows_rounding(state)}
        for axis, (side, shards) in enumerate(zip(state.sides, self.shards, strict=True)):
            work, parts = self.prepared(state, axis, new_stream(rng))
            jobs = side.prior.jobs(side.factors, shards.lines, rng)
            seeds = rng.integers(2**63, size=len(jobs))
            given = {at: (*parts[at], job, seeds[at]) for at, job in enumerate(jobs)}
            np.concatenate(shards.map(partial(work.draw, options), given), out=side.factors)

    def prepared(self, state: State, axis: int, stream: Stream) -> tuple[Pass, Parts]:
        """A pass over the lines of `axis`, and each shard's own factors and noise precisions."""
        weights = state.noise.rows, state.noise.cols
        noise = replace(state.noise, rows=weights[axis][:0], cols=weights[1 - axis])
        work = Pass(axis, state.sides[1 - axis].factors, noise, state.encoding.edges, stream)
        return work, by_line(self.shards[axis], state.sides[axis].factors, weights[axis])

    def residuals(self, state: State, rng: np.random.Generator, threads: Threads) -> _Residuals:
        return _Residuals(self, state, rng)

    def sample(self, state: State, most: int) -> Sample:
        """The excerpt's cells, taken as one line whose crossing lines carry all the weight."""
        cells, bins, noise = self.excerpt.cells, self.excerpt.bins, state.noise
        part = slice(None, None, -(-cells.count // most))
        rows, cols, values = cells.rows[part], cells.cols[part], cells.values[part]
        line = Shard(0, np.array([0, len(rows)]), np.arange(len(rows), dtype=np.int32), values)
        line = line if bins is None else line._replace(bins=bins[part].copy())
        noise = replace(noise, rows=np.ones(1), cols=noise.rows[rows] * noise.cols[cols])
        latent = values.astype(state.dtype)
        given = (latent, latent - state.signal(rows, cols), noise, state.encoding.edges)
        drawn, _ = redrawn(line, *given, (state.sweeps, 0, 0, 1))
        return Sample(rows, cols, drawn.values, drawn.noise.weights(latent)[2])

    def scaled_mask(self, by_row: Array, by_column: Array) -> ShardedMatrix:
        scales = (by_row, by_column)
        rows, cols = (
            shards.derived(partial(_scaled_mask, scales[1 - axis]), by_line(shards, scales[axis]))
            for axis, shards in enumerate(self.shards)
        )
        return ShardedMatrix(self.shape, (rows, cols))


@dataclass(frozen=True, eq=False)
class _Residuals:
    data: ShardedBackend
    state: State
    rng: np.random.Generator

    def squares(self, axis: int) -> Array:
        work, parts = self.data.prepared(self.state, axis, new_stream(self.rng))
        return np.concatenate(self.data.shards[axis].map(work.squares, parts))

    def classes(self) -> Array:
        work, parts = self.data.prepared(self.state, 0, new_stream(self.rng))
        return np.asarray(sum(self.data.shards[0].map(work.classes, parts)))

    def scores(self, by_row: Array, by_column: Array, *, flipped: bool) -> ShardedMatrix:
        """Both sides draw each cell from the same stream, and so hold one matrix."""
        scales, stream, sides = (by_row, by_column), new_stream(self.rng), []
        for axis, shards in enumerate(self.data.shards):
            work, parts = self.data.prepared(self.state, axis, stream)
            given = {at: parts[at] + own for at, own in by_line(shards, scales[axis]).items()}
            sides.append(shards.derived(partial(work.scores, scales[1 - axis], flipped), given))
        return ShardedMatrix(self.data.shape, (sides[0], sides[1]))


@dataclass(frozen=True, eq=False)
class ShardedMatrix:
    """An `Operator` in float32, held by rows and by columns."""

    shape: tuple[int, int]
    shards: tuple[Shards[Shard], Shards[Shard]]

    def times(self, block: Array, *, transposed: bool = False) -> Array:
        return np.concatenate(self.shards[transposed].map(_Product(np.ascontiguousarray(block))))


@dataclass(frozen=True, eq=False)
class _Product:
    block: Array

    @cached_property
    def _wide(self) -> Array:
        return padded(self.block, np.float32)

    def __call__(self, shard: Shard, _: None) -> Array:
        pattern: Pattern = shard.pattern
        matrix = SparseMatrix((pattern.size, len(self.block)), pattern, shard.values)
        return matrix.times_padded(self._wide, False)[:, : self.block.shape[1]].copy()


def _scaled_mask(by_other: Array, shard: Shard, part: list[Any]) -> Shard:
    mask = passes.scaled_mask(shard.pattern, part[0], by_other)
    return Shard(shard.first, shard.starts, shard.others, mask.values)
