"""Fitting a block by stochastic EM (Celeux and Diebolt, 1985): draw the holes, refit, repeat."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from rankfill.arrays import Array
from rankfill.dynamics import conditional, seasonal
from rankfill.dynamics.conditional import Conditional, Parameters, Whitening
from rankfill.dynamics.design import Block, Design
from rankfill.dynamics.timeline import Timeline

FEW_CELLS = 5000
"""Up to this many, the chains go on drawing the parameters."""
_ROUNDS = (12, 60)
_AVERAGED_ROUNDS = (5, 12)
_MANY_CELLS = 10**6
"""Beyond this, one draw tells the parameters well enough that few rounds need averaging."""
_CHEAP_CELLS = 400_000
"""A block gets further rounds while they cost no more than this many cells in all."""
_ROUNDS_WITHOUT_LEVEL = 4
"""The level is worked out from the fill, so it would hold on to a first guess."""
_ROUNDS_HELD = 3
_FEWEST_WINDOWS = 12
_LEVEL_REACH = np.arange(-2, 3)


@dataclass(frozen=True, eq=False)
class Fitted:
    """A block's model, and the law of its holes."""

    design: Design
    parameters: Parameters
    law: Conditional
    level: LevelDoubt | None

    def filled(self, fill: Array) -> Array:
        """(steps, series) with (holes,) `fill` in the holes."""
        return _filled(self.design.block, fill)

    def level_deviation(self, rng: np.random.Generator) -> Array | float:
        """(holes,) a draw of what the doubt about the level adds to the holes."""
        if self.level is None:
            return 0.0
        return np.asarray(self.level.spread @ self.level.windows.deviation(rng))

    def deviation(self, rng: np.random.Generator) -> Array:
        """(holes,) a draw less the mean."""
        return self.law.deviation(self.design, rng) + self.level_deviation(rng)


@dataclass(frozen=True, eq=False)
class LevelDoubt:
    """In a long gap the slow level is unknown too. The same model, on window means, draws it."""

    windows: Fitted
    spread: sparse.csr_array
    """(holes, empty windows) interpolation, which fades towards the observed cells."""


def learn(block: Block, rng: np.random.Generator, start: Fitted | None = None) -> Fitted:
    """Fit `block`, briefly if `start` is a fit of the same series with more holes."""
    if start is None:
        filled = block.first_fill()
        design = Design.of(block, filled, level=False, like=None)
        parameters, fill = Parameters.start(design), filled[block.holes]
        wanted = max(4 / (1 - block.holes.mean()) ** 2, min(20, _CHEAP_CELLS / filled.size))
        rounds = int(np.clip(wanted, *_ROUNDS))
    else:
        filled = np.where(block.holes, start.filled(start.law.mean), block.values)
        design = Design.of(block, filled, level=True, like=start.design)
        fill = start.filled(start.law.mean + start.law.deviation(start.design, rng))[block.holes]
        parameters, rounds = (
            copy.deepcopy(start.parameters),
            _AVERAGED_ROUNDS[filled.size < _MANY_CELLS],
        )
    del filled
    law = conditional.update(design, parameters, fill, None)
    # Each round's parameters carry the noise of one draw, which the last rounds average out.
    means, averaged = law.mean.copy(), 2 if start is None else rounds
    for done in range(1, rounds):
        fill, mean = law.mean + law.deviation(design, rng), law.mean
        del law
        level = start is not None or done >= _ROUNDS_WITHOUT_LEVEL
        if done % 2 == 0 and (block.periods or level):
            design = Design.of(block, _filled(block, mean), level=level, like=design)
        law = conditional.update(design, parameters, fill, None)
        means += (law.mean - means) / max(1, done + 1 + averaged - rounds)
    law.mean = means
    return Fitted(design, parameters, law, _level_doubt(design, law, rng))


def fill_with_more_holes(fitted: Fitted, hidden: Array) -> tuple[Design, Array]:
    """The regressors and the (steps, series) fill if `hidden` were holes, with parameters held.

    The steps' weights are left out, since they have seen those cells.
    """
    old = fitted.design.block
    block = replace(old, values=np.where(hidden, np.nan, old.values))
    parameters = replace(fitted.parameters, weights=np.ones(len(hidden)))
    filled, factor = block.first_fill(), None
    for _ in range(_ROUNDS_HELD):
        design = Design.of(block, filled, level=True, like=fitted.design)
        whitening = Whitening(design, parameters)
        whitened = whitening.whitened(whitening.shocks(filled - design.seasonal))
        law = whitening.law(filled[block.holes], whitened, factor)
        filled[block.holes], factor = law.mean, law.factor
    return design, filled


def _filled(block: Block, fill: Array) -> Array:
    out = block.values.copy()
    out[block.holes] = fill
    return out


def _level_doubt(design: Design, law: Conditional, rng: np.random.Generator) -> LevelDoubt | None:
    block, timeline, size = design.block, design.block.timeline, seasonal.LEVEL_WINDOW
    times = timeline.times // size
    opens = (np.diff(times, prepend=np.nan) != 0) | np.isinf(timeline.elapsed)
    firsts, window = np.flatnonzero(opens), np.cumsum(opens) - 1
    empty = np.logical_and.reduceat(block.holes, firsts)
    long_gaps = (empty[2:] & empty[1:-1] & empty[:-2]).any(axis=0) & design.has_level
    if not long_gaps.any() or (~empty).sum(axis=0).min() < _FEWEST_WINDOWS:
        return None
    sums = np.add.reduceat(_filled(block, law.mean) - design.seasonal, firsts)
    means = np.where(empty, np.nan, sums / np.bincount(window)[:, None])
    coarse = Timeline(times[firsts], timeline.segments[firsts])
    windows = learn(Block(means, coarse, (), np.zeros((len(means), 0))), rng)

    steps, series = block.hole_cells
    holes = np.flatnonzero(empty[window[steps], series] & long_gaps[series])
    steps, series = steps[holes], series[holes]
    near = (window[steps, None] + _LEVEL_REACH).clip(0, len(empty) - 1)
    centres = timeline.clock[firsts] - timeline.times[firsts] + (coarse.times + 0.5) * size
    tents = (2.5 - np.abs(timeline.clock[steps, None] - centres[near]) / size).clip(0)
    shares = tents / tents.sum(axis=1, keepdims=True) * empty[near, series[:, None]]
    shares *= shares.sum(axis=1, keepdims=True)
    columns = (np.cumsum(empty).reshape(empty.shape) - 1)[near, series[:, None]].clip(0)
    cells = (np.repeat(holes, len(_LEVEL_REACH)), columns.ravel())
    shape = (len(law.mean), int(empty.sum()))
    return LevelDoubt(windows, sparse.csr_array((shares.ravel(), cells), shape=shape))
