"""What the linear model misses, learned by trees from the errors that it makes in simulated holes.

The real holes are moved in time and filled with the parameters held. From such a fill's
surroundings, one forest predicts the size s of its error e, and others e / s, winsorised. The
correction is their product, so it vanishes where the linear model is exact.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics import validation
from rankfill.dynamics.forests import Forest, StratifiedForest
from rankfill.dynamics.learning import FEW_CELLS, Fitted, fill_with_more_holes
from rankfill.dynamics.surroundings import SERIES, TIME, Surroundings

_SHARE = 0.15
"""Of the observed cells, in one simulation. More would make its holes harder than the real ones."""
_MOST_SIMULATIONS = 8
_EXAMPLES = 150_000
_MOST_SIMULATED_CELLS = 1_500_000
_MOST_CELLS = 5_000_000
"""A simulation is a second fit in memory, which a larger block cannot afford."""
_SIZE_FOREST, _ERROR_FOREST = (16, 200), (24, 15)
"""Trees, and the most rows in a leaf."""
_WINSOR = 2.0
_CHUNK = 2**16


@dataclass(frozen=True, eq=False)
class Correction:
    sizes: Forest
    scores: list[Forest | StratifiedForest]
    """Of all the cells, by series, and by stretch of time. They are averaged."""

    @classmethod
    def of(cls, fitted: Fitted, rng: np.random.Generator) -> Correction | None:
        """None for a block with too few cells to learn from, or too many."""
        holes = fitted.design.block.holes
        if (~holes).sum() <= FEW_CELLS or holes.size > _MOST_CELLS:
            return None
        features, errors = map(np.concatenate, zip(*_examples(fitted, rng), strict=True))
        sizes = Forest.of(features, np.abs(errors), *_SIZE_FOREST, rng)
        scores = (errors / (sizes.predict(features) + 1e-12)).clip(-_WINSOR, _WINSOR)
        local = [
            StratifiedForest.of(features, scores, by, *_ERROR_FOREST, rng) for by in (SERIES, TIME)
        ]
        return cls(sizes, [Forest.of(features, scores, *_ERROR_FOREST, rng), *local])

    def at(self, fitted: Fitted, steps: Array, series: Array) -> tuple[Array, Array]:
        """(cells,) what to add to those holes of a fit of the same series, and their s."""
        around = Surroundings(fitted.design, fitted.filled(fitted.law.mean))
        scores, sizes = np.empty((2, len(steps)))
        for start in range(0, len(steps), _CHUNK):
            part = slice(start, start + _CHUNK)
            features = around.features(steps[part], series[part])
            scores[part] = np.mean([each.predict(features) for each in self.scores], axis=0)
            sizes[part] = self.sizes.predict(features)
        return scores * sizes, sizes


def blended(spreads: Array, sizes: Array) -> Array:
    """The geometric mean of the model's standard deviations and any that `sizes` imply."""
    return np.where(sizes > 0, np.sqrt(spreads * np.sqrt(np.pi / 2) * sizes), spreads)


def _examples(fitted: Fitted, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Each simulation's (cells, features) and (cells,) errors."""
    block, count = fitted.design.block, 0
    for _ in range(np.clip(_MOST_SIMULATED_CELLS // block.values.size, 1, _MOST_SIMULATIONS)):
        hidden = validation.hide(block.holes, rng, _SHARE)
        design, filled = fill_with_more_holes(fitted, hidden)
        cells = np.flatnonzero(hidden)
        cells = np.sort(rng.choice(cells, min(len(cells), _EXAMPLES), replace=False))
        steps, series = np.unravel_index(cells, hidden.shape)
        errors = block.values[steps, series] - filled[steps, series]
        yield Surroundings(design, filled).features(steps, series), errors
        if (count := count + len(cells)) >= _EXAMPLES:
            return
