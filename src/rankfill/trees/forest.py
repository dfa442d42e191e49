"""Growing, cross-validating and storing the trees of `kernels.trees`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import trees

MOST_ROWS = 16_000
"""Twice as many must fit in int16."""
_FOLDS = 4
_STEADY_ROWS = 2000
"""Cross-validation is repeated until it has predicted about this many."""


class Tree(NamedTuple):
    nodes: Array
    donors: Array
    leaf: int


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees end to end, as `kernels.trees.find_leaves` takes them."""

    nodes: Array
    donors: Array
    trees: Array

    @classmethod
    def of(cls, grown: list[Tree]) -> Forest:
        sizes = np.array([(len(t.nodes), len(t.donors), t.leaf) for t in grown], np.int64)
        sizes = sizes.reshape(-1, 3)
        return cls(
            np.concatenate([np.zeros((0, 4), np.int16), *(tree.nodes for tree in grown)]),
            np.concatenate([np.zeros(0, np.int16), *(tree.donors for tree in grown)]),
            np.hstack([np.cumsum(sizes[:, :2], axis=0) - sizes[:, :2], sizes[:, 1:]]),
        )

    def leaves(self, features: Array, chosen: Array) -> Array:
        return trees.find_leaves(features, self.nodes, self.trees, chosen)


@dataclass(frozen=True, eq=False)
class Grower:
    """Grows trees on some `rows` of the features, each on a new `target()` by row."""

    features: Array
    rows: Array
    target: Callable[[], Array]
    rng: np.random.Generator

    @property
    def repeats(self) -> int:
        return int(np.clip(_STEADY_ROWS // len(self.rows), 1, 3))

    def grow(self, leaf: int, among: Array | slice = slice(None), offset: int = 0) -> Tree:
        """A tree whose donors are its rows plus `offset`."""
        order, key = self.rows[among].astype(np.int16), np.uint64(self.rng.integers(2**63))
        nodes = trees.grow(self.features, self.target().astype(np.float32), order, int(leaf), key)
        return Tree(nodes.copy(), order + np.int16(offset), int(leaf))

    def cross_validate(self, outputs: Array, leaves: Array, folds: Array) -> Array:
        """(2, leaves, rows, outputs) each row's leaf means of `outputs`, by trees that lack it.

        The two come from independent trees, each cut back to all the descending `leaves`.
        """
        out = np.zeros((2, len(leaves), len(self.features), outputs.shape[1]))
        for fold in range(_FOLDS):
            asked, among = np.flatnonzero(folds % _FOLDS == fold), folds[self.rows] % _FOLDS != fold
            for half in [0, 1] * self.repeats * bool(among.any()):
                nodes, order, _ = self.grow(leaves[-1], among)
                trees.add_node_means(self.features, asked, nodes, order, outputs, leaves, out[half])
        return out / self.repeats
