"""The features from which trees correct a fill: what lies about its cell, in time and across."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics.design import Design
from rankfill.dynamics.seasonal import LEVEL_WINDOW
from rankfill.kernels import simd

SERIES, TIME = 0, 1
"""The places of those two among the features."""
_NEIGHBOURS = 5
_CYCLES = (1, 2, 3, 7)
_RESOLUTION = 1024
"""The trees take whole numbers within int16, so features are kept within ±30."""


class Surroundings:
    """Of one filled copy of a block. Most features are differences from the fill itself."""

    def __init__(self, design: Design, filled: Array) -> None:
        self.block, self.seasonal, self.filled = design.block, design.seasonal, filled
        timeline, holes = self.block.timeline, self.block.holes
        self.cycle = self.block.periods[0] if self.block.periods else LEVEL_WINDOW
        steps = np.arange(len(filled), dtype=np.int32)[:, None]
        self.before = np.maximum.accumulate(np.where(holes, 0, steps))
        self.after = np.minimum.accumulate(np.where(holes, steps[-1], steps)[::-1])[::-1]
        self.levels = [
            timeline.moving_mean(filled, k * self.cycle).astype(np.float32) for k in (1, 7)
        ]
        self.common_level = self.levels[1].mean(axis=1)
        self.across = np.stack([f(filled, axis=1) for f in (np.mean, np.median, np.min, np.max)])
        self.spread = filled.std(axis=1)
        gram = filled.T @ filled
        likeness = gram / np.sqrt(np.diag(gram) + 1e-12) - np.diag(np.full(len(gram), np.inf))
        self.neighbours = np.argsort(-likeness, kind="stable")[:, : min(_NEIGHBOURS, len(gram) - 1)]

    def features(self, steps: Array, series: Array) -> Array:
        """(cells, features) as `kernels.trees` takes them."""
        columns = list(self._columns(steps, series))
        out = np.zeros((len(steps), simd.padded(len(columns), np.float32)), np.float32)
        out[:, : len(columns)] = np.rint(
            _RESOLUTION * np.array(columns, np.float32).clip(-30, 30)
        ).T
        return out

    def _columns(self, steps: Array, series: Array) -> Iterator[Array]:
        block, filled, clock = self.block, self.filled, self.block.timeline.clock
        own, now, seasonal = filled[steps, series], clock[steps], self.seasonal[steps, series]
        yield from (series / 8, 30 * steps / len(filled), own, seasonal)
        for period in block.periods[:2]:
            phases = [each.phases(period)[steps] / period for each in block.timeline.clocks]
            yield np.where(block.keeps_utc[series], phases[-1], phases[0])

        ends = self.before[steps, series], self.after[steps, series]
        distances = [np.abs(clock[end] - now) for end in ends]
        rises = [filled[end, series] - own for end in ends]
        yield from (*rises, *np.log1p(distances))
        yield (rises[0] * distances[1] + rises[1] * distances[0]) / (sum(distances) + 1e-9)
        for end, rise, outward in zip(ends, rises, (-1, 1), strict=True):
            yield rise - self.seasonal[end, series] + seasonal
            yield rise - self.across[0, end] + self.across[0, steps]
            yield filled[end, series] - filled[(end + outward).clip(0, len(filled) - 1), series]

        beside = (steps + np.array([[-1], [1], [-2], [2]])).clip(0, len(filled) - 1)
        near = filled[beside, series] - own
        yield from (*near, near[0] + near[1])
        cycles = []
        for count in _CYCLES:
            for wanted in (now - count * self.cycle, now + count * self.cycle):
                found = clock.searchsorted(wanted - 0.5).clip(max=len(clock) - 1)
                inside = np.abs(clock[found] - wanted) < self.cycle / 2
                cycles.append(inside * (filled[found, series] - own))
        yield from (*cycles[:4], *cycles[6:], np.median(cycles[:6], axis=0))
        yield from (level[steps, series] - own for level in self.levels)

        if self.neighbours.size:
            yield from (block.observed_share[steps], self.spread[steps])
            yield from (across := self.across[:, steps] - own)
            yield from self.across[0, beside[:2]] - self.across[0, steps]
            yield self.levels[1][steps, series] - self.common_level[steps] + across[0]
            others = filled[steps[:, None], self.neighbours[series]] - own[:, None]
            yield from (*others.T[:3], np.median(others, axis=1))
            yield block.holes[steps, self.neighbours[series, 0]]
