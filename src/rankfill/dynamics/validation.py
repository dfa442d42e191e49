"""Held-out cells in the shape of the real holes, and the law of the errors there."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from rankfill.arrays import Array
from rankfill.dynamics.grid import FEWEST_VALUES

_SHARE = 0.05
_FEWEST_CELLS = 300
_MOST_SHARE = 0.15
_SHIFTS = 12
_TAILS = np.linspace(1e-3, 1.0, 100)
_QUANTILES = np.array([0.5, 0.9])
_PRIOR_RUNS = (15, 2)
"""Against narrower errors and against wider, which spreads fitted in sample make likelier."""
_SERIES_PRIOR_RUNS = 25
_WINSOR = 1.3
"""Times the scores' 90% quantile."""
SPREAD_DRAWS = 32
"""Behind the spread of a held-out cell, which makes a normal error over it a Student t."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Hidden cells and their predictions, as z. All arrays are (cells,)."""

    steps: Array
    series: Array
    actual: Array
    means: Array
    spreads: Array
    corrections: Array
    """What the trees would add to the means."""
    units: Array
    """Of z, in the data's units."""
    leaders: Array
    """The series, but for the sine of a direction that of its cosine."""

    def scores(self, errors: Array) -> Array:
        """|errors| over the spreads. A direction has one score, the length of its error."""
        keys = self.leaders * (self.steps.max(initial=0) + 1) + self.steps
        vectors = np.unique(keys, return_inverse=True)[1]
        squares = (self.units * np.array([errors, self.spreads])) ** 2
        found, expected = (np.bincount(vectors, each) for each in squares)
        return np.asarray(np.sqrt(found / expected)[vectors])

    @cached_property
    def starts(self) -> Array:
        """Whether a run of hidden cells starts at each."""
        keys = self.series * (self.steps.max(initial=0) + 2) + self.steps
        return ~np.isin(keys - 1, keys)

    @property
    def runs(self) -> int:
        """At how many steps a run starts, which is about how many cells are independent."""
        return len(np.unique(self.steps[self.starts]))

    def widths(self, scores: Array, count: int) -> Array:
        """(count,) each series' winsorised mean square score over that of all, as a shrunk root."""
        if not len(scores):
            return np.ones(count)
        squares = np.minimum(scores, _WINSOR * np.quantile(scores, 0.9)) ** 2 + 1e-12
        sums, sizes, runs = (
            np.bincount(self.series, each, count) for each in (squares, None, self.starts)
        )
        ratios = sums / sizes.clip(1) / squares.mean()
        return np.asarray(np.sqrt(1 + (ratios - 1) * runs / (runs + _SERIES_PRIOR_RUNS)))


def hide(holes: Array, rng: np.random.Generator, share: float = _SHARE) -> Array:
    """(steps, series) observed cells to hold out: the holes, moved in time.

    A gap at a series' end is crossed by extrapolation, so it goes to the end of another series.
    """
    seen = ~holes
    count = int(seen.sum())
    wanted = max(share * count, min(_FEWEST_CELLS, _MOST_SHARE * count))
    ends = np.logical_and.accumulate(holes) | np.logical_and.accumulate(holes[::-1])[::-1]
    hidden = np.zeros(holes.shape, bool)
    for _ in range(_SHIFTS):
        if (room := wanted - hidden.sum()) < 0.1 * wanted:
            break
        moved = np.roll(holes & ~ends, rng.integers(len(holes)), axis=0)
        moved |= np.roll(ends, rng.integers(holes.shape[1]), axis=1)
        moved &= seen & ~hidden
        hidden |= moved & _stretches(moved, room / max(moved.sum(), 1), rng)[:, None]
    hidden |= seen & (rng.random(holes.shape, np.float32) < (0.5 * wanted - hidden.sum()) / count)
    left = (seen & ~hidden).sum(axis=0)
    hidden[:, left < np.maximum(FEWEST_VALUES, seen.sum(axis=0) / 2)] = False
    return hidden


def _stretches(cells: Array, share: float, rng: np.random.Generator) -> Array:
    """(steps,) about `share` of the steps, in stretches that cut few of the runs of `cells`."""
    runs = max(1, int((cells[1:] & ~cells[:-1]).sum()))
    length = int(np.clip(8 * cells.sum() // runs, 1, max(1, len(cells) // 8)))
    turn = (np.arange(len(cells)) // length * 0.6180339887498949 + rng.random()) % 1
    return np.asarray(turn < share)


@dataclass(frozen=True)
class ErrorLaw:
    """A hole's error, in its own standard deviations, is width·sinh(tail·Z) / tail.

    That is Johnson's S_U law: Z is standard normal, and all moments are finite.
    """

    width: float = 1.0
    tail: float = 1e-3

    @classmethod
    def of(cls, scores: Array, runs: int, width: float) -> ErrorLaw:
        """Matched to two quantiles of held-out scores, and shrunk towards a normal of `width`."""
        if not len(scores):
            return cls()
        normal = ndtri((1 + _QUANTILES) / 2)
        found = np.quantile(scores, _QUANTILES).clip(1e-3)
        found *= normal / stdtrit(SPREAD_DRAWS, (1 + _QUANTILES) / 2)
        trust = runs / (runs + _PRIOR_RUNS[int(found[1] > width * normal[1])])
        found = found**trust * (width * normal) ** (1 - trust)
        shapes = np.sinh(np.outer(normal, _TAILS)) / _TAILS
        best = int(np.abs(shapes[1] / shapes[0] - found[1] / found[0]).argmin())
        return cls(float(found[1] / shapes[1, best]), float(_TAILS[best]))

    def __call__(self, normals: Array) -> Array:
        return np.asarray(self.width * np.sinh(self.tail * normals) / self.tail)

    @property
    def std(self) -> float:
        return float(self.width * np.sqrt(np.expm1(2 * self.tail**2) / 2) / self.tail)
