"""Regression by extremely randomised trees (Geurts, Ernst and Wehenkel, 2006)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import trees

_TREE_ROWS = 16_000
"""The kernels index rows with int16."""
_STRATUM_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Forest:
    """Features are as `kernels.trees` takes them."""

    grown: list[tuple[Array, Array, Array]]
    """Each tree's nodes, the order of its rows, and their (rows, 1) targets."""
    leaf: int

    @classmethod
    def of(
        cls, features: Array, target: Array, count: int, leaf: int, rng: np.random.Generator
    ) -> Forest:
        """`count` trees with at most `leaf` rows in a leaf."""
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
class StratifiedForest:
    """A forest for each stratum of one feature, which random splits would seldom isolate."""

    feature: int
    edges: Array
    """(strata − 1,) the least value in each stratum but the first."""
    forests: list[Forest]

    @classmethod
    def of(
        cls,
        features: Array,
        target: Array,
        feature: int,
        count: int,
        leaf: int,
        rng: np.random.Generator,
    ) -> StratifiedForest:
        key, strata = features[:, feature], 1 + len(target) // _STRATUM_ROWS
        edges = np.unique(np.sort(key)[np.arange(strata) * len(key) // strata])[1:]
        places = edges.searchsorted(key, "right")
        members = (places == at for at in range(len(edges) + 1))
        forests = [Forest.of(features[own], target[own], count, leaf, rng) for own in members]
        return cls(feature, edges, forests)

    def predict(self, features: Array) -> Array:
        places = self.edges.searchsorted(features[:, self.feature], "right")
        out = np.empty(len(features))
        for at in np.unique(places):
            out[places == at] = self.forests[at].predict(features[places == at])
        return out
