"""Nominal columns: a multinomial law as nested dichotomies, each a probit.

The levels are the leaves of a Huffman tree, so a cell has about as many latent cells as its level
has bits of information, rather than one for each level.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from rankfill.arrays import Array
from rankfill.factor.latent import draw_latent, normal_density
from rankfill.factor.likelihoods.base import (
    PROBIT_VARIANCE,
    Encoded,
    Likelihood,
    Query,
    probit_information,
)

_BATCH_NUMBERS = 2**20


def dichotomy_cuts(share: Array) -> Array:
    """The threshold that the noise alone stays under with that probability."""
    return np.asarray(np.sqrt(PROBIT_VARIANCE) * ndtri(share))


def dichotomy_starts(cuts: Array, above: Array) -> Array:
    """The mean of the noise on the given side of each cut."""
    sign, spread = np.where(above, 1, -1), np.sqrt(PROBIT_VARIANCE)
    return np.asarray(sign * spread * normal_density(cuts / spread) / ndtr(-sign * cuts / spread))


def dichotomy_columns(cuts: Array) -> Array:
    """`Likelihood.latent_columns` for dichotomies with these cuts."""
    information = probit_information(ndtr(cuts / np.sqrt(PROBIT_VARIANCE))[:, None])
    return np.array(np.broadcast_arrays(1, information, 0, 0))


@dataclass(frozen=True, eq=False)
class Tree:
    """The dichotomies of one column. Node 0 is the root."""

    levels: Array
    paths: Array
    """(levels, nodes) 1 where the level has z above the node's cut, −1 below, and 0 elsewhere."""
    cuts: Array
    """(nodes,)."""

    @classmethod
    def of(cls, levels: Array, counts: Array) -> Tree:
        paths, shares = np.zeros((len(levels), len(levels) - 1), np.int8), np.zeros(len(levels) - 1)
        heap = sorted((count, [at]) for at, count in enumerate(counts.tolist()))
        for node in reversed(range(len(shares))):
            (fewer, above), (more, under) = heapq.heappop(heap), heapq.heappop(heap)
            paths[above, node], paths[under, node], shares[node] = 1, -1, more / (fewer + more)
            heapq.heappush(heap, (fewer + more, above + under))
        return cls(levels, paths, dichotomy_cuts(shares))

    def nodes(self, query: Query) -> tuple[Array, Array]:
        """Rows and latent columns of every node of the cells, cell after cell."""
        cols = query.extras[:, None] + np.arange(len(self.cuts)) - 1
        cols[:, 0] = query.cols
        return np.repeat(query.rows, len(self.cuts)), cols.ravel()


@dataclass(frozen=True, eq=False)
class Nominal(Likelihood):
    """P(level) = Π Φ(±(signal_node − cut_node) / σ) over the nodes on the level's path."""

    trees: dict[int, Tree]
    """By column type."""

    @cached_property
    def edges(self) -> Array:
        cuts = np.concatenate([np.zeros(0), *(tree.cuts for tree in self.trees.values())])
        return np.pad(cuts[:, None], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))

    def latent_columns(self, types: Array, slots: Array) -> Array:
        cuts = [
            self.trees[kind].cuts[slot] for kind, slot in zip(types.tolist(), slots, strict=True)
        ]
        return dichotomy_columns(np.array(cuts))

    def encode(self, values: Array, types: Array) -> Encoded:
        """A value that is no level says nothing, and is left out."""
        parts, first = [], 0
        for kind, tree in self.trees.items():
            at = np.flatnonzero((types == kind) & np.isin(values, tree.levels))
            signs = tree.paths[tree.levels.searchsorted(values[at])]
            cells, nodes = np.nonzero(signs)
            above = signs[cells, nodes] > 0
            starts = dichotomy_starts(tree.cuts[nodes], above)
            parts.append((at[cells], nodes, starts, 3 * (first + nodes) + above))
            first += len(tree.cuts)
        return Encoded(*(np.concatenate(each) for each in zip(*parts, strict=True)))

    def sample(self, query: Query, picks: Array) -> Array:
        values = np.empty((len(picks), len(query.rows)))
        for tree, cells in self._batches(query, len(picks)):
            z = draw_latent(query.latents, *tree.nodes(query.take(cells)), picks)
            signs = np.sign(z.reshape(len(picks), len(cells), -1) - tree.cuts)
            agreement = signs @ tree.paths.T.astype(float) - np.abs(tree.paths).sum(axis=1)
            values[:, cells] = tree.levels[agreement.argmax(axis=2)]
        return values

    def probabilities(self, query: Query) -> Array:
        """Averaged over draws, since the nodes of one path share their row's factors."""
        most = max(len(self.trees[kind].levels) for kind in np.unique(query.types).tolist())
        out = np.zeros((len(query.rows), most))
        for tree, cells in self._batches(query, 128):
            nodes = tree.nodes(query.take(cells))
            noise = query.latents.noise(*nodes)[0].reshape(len(cells), -1)
            signal = query.latents.signal(*nodes).reshape(-1, *noise.shape)
            scores = ((signal - tree.cuts) / np.sqrt(noise)).clip(-7, 7)
            above = log_ndtr(scores)
            logs = above @ (tree.paths.T > 0) + np.log(-np.expm1(above)) @ (tree.paths.T < 0)
            out[cells, : len(tree.levels)] = np.exp(logs).mean(axis=0)
        return out

    def _batches(self, query: Query, draws: int) -> list[tuple[Tree, Array]]:
        batches = []
        for kind in np.unique(query.types).tolist():
            tree, cells = self.trees[kind], np.flatnonzero(query.types == kind)
            count = min(len(cells), 1 + len(cells) * len(tree.cuts) * draws // _BATCH_NUMBERS)
            batches += [(tree, part) for part in np.array_split(cells, count)]
        return batches

    def moments(self, query: Query) -> Array:
        return np.full((2, len(query.rows)), np.nan)

    def quantile(self, query: Query, shares: Array) -> Array:
        return np.full((len(shares), len(query.rows)), np.nan)

    def signal(self, query: Query, picks: Array | None) -> Array:
        return np.full((1 if picks is None else len(picks), len(query.rows)), np.nan)
