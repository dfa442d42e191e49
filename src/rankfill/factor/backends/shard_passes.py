"""What is done to one shard, in whichever process holds it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.data.shards import Shard
from rankfill.factor.backends.passes import StoredResiduals, as_design, as_partners, subtract
from rankfill.factor.likelihoods.encoding import Encoding, latent_dtype
from rankfill.factor.noise import Noise
from rankfill.factor.tails import Tails
from rankfill.kernels.noise import Stream, of_lines, standard_normals
from rankfill.kernels.rows import solve_rows
from rankfill.threads import Threads


def encoded(encoding: Encoding, count: int, shard: Shard, _: None) -> Shard:
    """On the latent scale, for a matrix of `count` cells. Where all are binned, bins say it all."""
    first = np.zeros(len(shard.values), np.int32)
    one_type = replace(encoding, types=encoding.types[:2])
    latent, bins = one_type.encode(Observations((1, 1), first, first, shard.values))
    values = latent.values.astype(latent_dtype(count), copy=False)
    if bins is None:
        return shard._replace(values=values)
    return shard._replace(values=values if bins.min() < 0 else values[:0].copy(), bins=bins)


def redrawn(
    cells: Shard, latent: Array, residuals: Array, noise: Noise, edges: Array, stream: Stream
) -> tuple[StoredResiduals, Array | int]:
    """Draw z, in place, and each class of tails. Also gives the count of each class.

    A binned cell is of the first class, since its z would be needed to draw another.
    """
    tails = noise.tails and Tails(noise.tails.shares, np.ones_like(latent))
    drawn = StoredResiduals(
        cells.pattern, residuals, replace(noise, tails=tails), True, stream, Threads()
    )
    if len(cells.bins):
        drawn.move_latent(latent, cells.bins, edges, jitter=1.0)
    return drawn, 0 if tails is None else drawn.classes(
        cells.bins >= 0 if len(cells.bins) else None
    )


@dataclass(frozen=True, eq=False)
class Pass:
    """What all shards of one axis need. The `part` of each starts with its factors and noise."""

    axis: int
    others: Array
    """The other axis's factors."""
    noise: Noise
    """With the other axis's precisions as those of the columns."""
    edges: Array
    stream: Stream

    def draw(self, options: dict[str, Any], shard: Shard, part: tuple[Any, ...]) -> Array:
        """The lines' new factors. `part` goes on with a `Job` for their prior, and a seed."""
        factors, weights, job, seed = part
        prior = job()[1]
        out, rng = np.array(factors), np.random.Generator(np.random.SFC64(seed))
        for lines, cells, latent, drawn, _ in self._blocks(shard, part, residuals=False):
            own: dict[str, Any] = {
                name: np.array(each if len(each) == 1 else each[lines])
                for name, each in prior.items()
            }
            own["normals"] = standard_normals(rng, out[lines].shape, out.dtype)
            own["row_weights"] = weights[lines].astype(out.dtype)
            own["cell_weights"] = drawn and drawn.noise.cells
            every = range(cells.pattern.size)
            solve_rows(cells.pattern, latent, self._design, every, out[lines], **(own | options))
        return out

    def squares(self, shard: Shard, part: list[Array]) -> Array:
        return np.concatenate([drawn.squares(0) for *_, drawn, _ in self._blocks(shard, part)])

    def classes(self, shard: Shard, part: list[Array]) -> Array:
        return np.asarray(sum(counts for *_, counts in self._blocks(shard, part)))

    def scores(self, by_other: Array, flipped: bool, shard: Shard, part: list[Array]) -> Shard:
        """`part` goes on with the lines' scales."""
        values = [
            drawn.scores(np.array(part[2][lines]), by_other, flipped=flipped).values
            for lines, _, _, drawn, _ in self._blocks(shard, part)
        ]
        return Shard(shard.first, shard.starts, shard.others, np.concatenate(values))

    @cached_property
    def _design(self) -> Array:
        return as_design(self.others, self.noise.cols)

    def _blocks(
        self, shard: Shard, part: Any, *, residuals: bool = True
    ) -> Iterator[tuple[slice, Shard, Array, Any, Array | int]]:
        """Runs of lines that fit the cache: their cells, z, and what `redrawn` gives if needed."""
        dtype = self.others.dtype
        for block in shard.pattern.blocks:
            lines, cells = slice(block.start, block.stop), shard.part(block)
            if len(cells.values):
                latent = cells.values.astype(dtype, copy=len(cells.bins) > 0)
            else:
                latent = np.zeros(len(cells.others), dtype)
            if not (residuals or len(cells.bins) or self.noise.tails):
                yield lines, cells, latent, None, 0
                continue
            left = np.empty_like(latent)
            subtract(
                cells.pattern, latent, as_partners(part[0][lines]), self._design, left, Threads()
            )
            noise = replace(self.noise, rows=np.array(part[1][lines]))
            stream = of_lines(self.stream, self.axis, cells.first)
            yield lines, cells, latent, *redrawn(cells, latent, left, noise, self.edges, stream)
