"""What the linear model misses, learned by trees from the errors that it makes in simulated holes.

The real holes are moved in time and filled with the parameters held. One forest of extremely
randomised trees (Geurts, Ernst and Wehenkel, 2006) predicts the size s of such a fill's error e
from its surroundings, and another e / s, winsorised. The correction is their product, so it
vanishes where the linear model is exact.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics import validation
from rankfill.dynamics.learning import FEW_CELLS, Fitted, fill_with_more_holes
from rankfill.dynamics.surroundings import Surroundings
from rankfill.kernels import trees

_SHARE = 0.15
"""Of the observed cells, in one simulation. More would make its holes harder than the real ones."""
_MOST_SIMULATIONS = 8
_EXAMPLES = 100_000
_MOST_SIMULATED_CELLS = 1_500_000
_TREE_ROWS = 16_000
"""The kernels index rows with int16."""
_SIZE_FOREST, _ERROR_FOREST = (16, 200), (64, 15)
"""Trees, and the most rows in a leaf."""
_WINSOR = 2.0
_CHUNK = 2**16


@dataclass(frozen=True, eq=False)
class _Forest:
    grown: list[tuple[Array, Array, Array]]
    """Each tree's nodes, the order of its rows, and their (rows, 1) targets."""
    leaf: int

    @classmethod
    def of(
        cls, features: Array, target: Array, count: int, leaf: int, rng: np.random.Generator
    ) -> _Forest:
        grown = []
        for _ in range(count):
            rows = np.sort(rng.choice(len(target), min(len(target), _TREE_ROWS), replace=False))
            order, key = np.arange(len(rows), dtype=np.int16), np.uint64(rng.integers(2**63))
            nodes = trees.grow(features[rows], target[rows].astype(np.float32), order, leaf, key)
            grown.append((nodes, order, target[rows, None]))
        return cls(grown, leaf)

    def predict(self, features: Array) -> Array:
        rows, sums = np.arange(len(features)), np.zeros((1, len(features), 1))
        for tree in self.grown:
            trees.add_node_means(features, rows, *tree, np.array([self.leaf]), sums)
        return np.asarray(sums.ravel() / len(self.grown))


@dataclass(frozen=True, eq=False)
class Correction:
    sizes: _Forest
    errors: _Forest

    @classmethod
    def of(cls, fitted: Fitted, rng: np.random.Generator) -> Correction | None:
        """None for a block with too few cells to learn from."""
        if (~fitted.design.block.holes).sum() <= FEW_CELLS:
            return None
        features, errors = map(np.concatenate, zip(*_examples(fitted, rng), strict=True))
        sizes = _Forest.of(features, np.abs(errors), *_SIZE_FOREST, rng)
        scores = (errors / (sizes.predict(features) + 1e-12)).clip(-_WINSOR, _WINSOR)
        return cls(sizes, _Forest.of(features, scores, *_ERROR_FOREST, rng))

    def at(self, fitted: Fitted, steps: Array, series: Array) -> tuple[Array, Array]:
        """(cells,) what to add to those holes of a fit of the same series, and their s."""
        around = Surroundings(fitted.design, fitted.filled(fitted.law.mean))
        scores, sizes = np.empty((2, len(steps)))
        for start in range(0, len(steps), _CHUNK):
            part = slice(start, start + _CHUNK)
            features = around.features(steps[part], series[part])
            scores[part], sizes[part] = self.errors.predict(features), self.sizes.predict(features)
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
