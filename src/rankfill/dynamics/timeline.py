"""The steps at which series were measured, and averages along them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.phases import phase_sums

PRIOR_CYCLES = 0.3
_SEGMENT_GAP = 1000
"""In spans of the whole timeline: further than any average reaches."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """Steps in order of segment and then time. A segment is one of several stacked series."""

    times: Array
    """(steps,) in units of the usual step."""
    segments: Array
    """(steps,) ascending."""
    offsets: Array | None = None
    """(steps,) how far the local clock is ahead of UTC, in steps. None unless that changes."""

    @classmethod
    def even(cls, steps: int) -> Timeline:
        return cls(np.arange(steps, dtype=np.float64), np.zeros(steps, np.int64))

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def span(self) -> float:
        return float(np.ptp(self.times)) + 1

    @cached_property
    def clock(self) -> Array:
        """(steps,) ascending: the times, with the segments laid far apart."""
        return np.asarray(self.times + self.segments * np.ceil(_SEGMENT_GAP * (self.span + 100)))

    @cached_property
    def clocks(self) -> tuple[Timeline, ...]:
        """Those that a cycle may keep: habits follow the local clock, and nature UTC."""
        return (self,) if self.offsets is None else (self, replace(self, offsets=None))

    def phases(self, period: float) -> Array:
        """(steps,) the time since the cycle began, by the local clock."""
        return np.asarray((self.times + (0 if self.offsets is None else self.offsets)) % period)

    def merged(self) -> tuple[Timeline, Array]:
        """All the steps as one segment, and their order in it."""
        order = np.argsort(self.times, kind="stable")
        offsets = None if self.offsets is None else self.offsets[order]
        return Timeline(self.times[order], np.zeros(len(order), np.int64), offsets), order

    @cached_property
    def elapsed(self) -> Array:
        """(steps,) the time since the step before; infinite where a segment starts."""
        same = np.diff(self.segments, prepend=-1) == 0
        return np.where(same, np.diff(self.times, prepend=0), np.inf)

    def follows_evenly(self, lags: int) -> Array:
        """(steps,) whether each of the last `lags` intervals is the usual step."""
        breaks = np.where(self.elapsed == 1, 0, np.arange(len(self)))
        return np.asarray(np.arange(len(self)) - np.maximum.accumulate(breaks) >= lags)

    def interpolate(self, values: Array) -> Array:
        """(steps, series) with straight lines across the NaN, and 0 for an empty series."""
        out = np.zeros(values.shape)
        for line, series in zip(out.T, values.T, strict=True):
            if (seen := ~np.isnan(series)).any():
                line[:] = np.interp(self.clock, self.clock[seen], series[seen])
        return out

    def moving_mean(self, values: Array, window: float) -> Array:
        """(steps, series) means over a window about each step, moved inward at a segment's ends."""
        edges = (np.searchsorted(self.segments, self.segments, side) for side in ("left", "right"))
        start, stop = self.clock[next(edges)], self.clock[next(edges) - 1]
        begin = np.maximum(np.minimum(self.clock - window / 2, stop - window + 0.5), start)
        low = np.searchsorted(self.clock, begin)
        high = np.maximum(np.searchsorted(self.clock, begin + window), low + 1)
        sums = np.zeros((len(self) + 1, values.shape[1]))
        np.cumsum(values, axis=0, out=sums[1:])
        return np.asarray((sums[high] - sums[low]) / (high - low)[:, None])

    def phase_mean(
        self,
        values: Array,
        weights: Array,
        period: float,
        bins: int,
        memory: float,
        prior: float = PRIOR_CYCLES,
    ) -> Array:
        """(steps, series) weighted means of the same phase in other cycles, shrunk towards 0.

        A step's own cycle is left out, so that its residual is out of sample. `weights` is
        (steps, 1) or (steps, series), `memory` is in cycles, and 0 has the weight `prior`.
        """
        phases = (self.phases(period) * bins / period) % bins
        sums, totals = (
            phase_sums(np.ascontiguousarray(each), self.clock, phases, bins, period / 2, reach)
            for each, reach in ((values * weights, memory * period), (weights, memory * period))
        )
        sums /= totals + prior * np.exp(-0.5 / memory)
        return sums
