"""The parameters of the short side, and the gradient of their marginal likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankfill.arrays import Array
from rankfill.factor import tails
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.likelihoods.ordinal import Ordinal
from rankfill.factor.rows import RowStates, row_model, runs, working_room
from rankfill.kernels import simd
from rankfill.kernels.condition import EXACT, RowCells, RowModel
from rankfill.kernels.scores import Scores, add_scores
from rankfill.threads import Threads

_BLOCK_NUMBERS = 2**17
_MOST_JOBS = 16


class Parameters(NamedTuple):
    """All unconstrained. The same fields hold a gradient or a step."""

    mean: Array
    """(columns, 1)."""
    loadings: Array
    """(columns, factors)."""
    effects: Array
    """(columns, groups), in the order of `RowLaw.effects`."""
    noise: Array
    """(columns,) the log of each variance's excess over its least."""
    cuts: Array
    """(ordinal types, most cuts) the first, and then the log of each gap."""

    def flat(self) -> Array:
        return np.concatenate([each.ravel() for each in self])

    def like(self, flat: Array) -> Parameters:
        parts = np.split(flat, np.cumsum([each.size for each in self[:-1]]))
        return Parameters(*(x.reshape(own.shape) for x, own in zip(parts, self, strict=True)))


@dataclass(frozen=True, eq=False)
class Sums:
    """What one pass over some rows gives."""

    rows: int
    gradient: Parameters
    noise_information: Array
    """(columns,)."""
    cut_information: Array
    """(ordinal types, most cuts, most cuts)."""
    factor_products: Array
    """(factors, factors) the average of m·mᵀ."""
    products: Array
    """(3, columns, columns), or empty: the information about the means; the score for their
    covariance, Σ ααᵀ less that; and that score with half of the rows negated, which is noise."""


@dataclass(frozen=True, eq=False)
class Likelihood:
    cells: RowCells
    encoding: Encoding
    least_noise: Array
    """(columns,) variances: a floor, or the whole where it is not `learned`."""
    learned: Array
    new_groups: Array
    """(groups, columns) the variance of an effect that is drawn anew for each row, or 0."""
    shares: Array
    """(classes,) of the heavy tails, which enter the gradient through the cells' weights."""

    @cached_property
    def _ordinal(self) -> tuple[Ordinal | None, Array, int]:
        """The likelihood, which of its types have cuts to learn, and where its edges begin."""
        ordinal, likelihoods = self.encoding.first(Ordinal), self.encoding.likelihoods
        if ordinal is None:
            return None, np.arange(0), 0
        before = likelihoods[: likelihoods.index(ordinal)]
        return ordinal, np.flatnonzero(ordinal.sizes > 1), sum(each.edges.size for each in before)

    @cached_property
    def _real_cuts(self) -> Array:
        ordinal, types, _ = self._ordinal
        return np.zeros((0, 1), bool) if ordinal is None else np.isfinite(ordinal.cuts[types])

    def first_cuts(self) -> Array:
        """The encoding's own, as `Parameters.cuts`."""
        ordinal, types, _ = self._ordinal
        if ordinal is None:
            return np.zeros((0, 1))
        cuts = np.where(self._real_cuts, ordinal.cuts[types], 0)
        gaps = np.where(self._real_cuts[:, 1:], np.diff(cuts), 1)
        return np.column_stack([cuts[:, 0], np.log(gaps.clip(1e-3))])

    def encoding_at(self, at: Parameters) -> Encoding:
        ordinal, types, _ = self._ordinal
        if ordinal is None or not len(types):
            return self.encoding
        cuts, steps = ordinal.cuts.copy(), np.column_stack([at.cuts[:, 0], np.exp(at.cuts[:, 1:])])
        cuts[types] = np.where(self._real_cuts, np.cumsum(steps, axis=1), np.inf)
        encoding = self.encoding.replaced(ordinal, replace(ordinal, cuts=cuts))
        vars(encoding)["latent_columns"] = self.encoding.latent_columns
        return encoding

    def noise_at(self, log_excess: Array) -> Array:
        return np.asarray(self.least_noise + self.learned * np.exp(log_excess))

    def model_at(self, at: Parameters) -> RowModel:
        effects = np.stack([at.effects.T, self.new_groups])
        classes = np.stack([tails.VARIANCES[: len(self.shares)], self.shares])
        own = at.mean[:, 0], at.loadings, self.noise_at(at.noise), effects, classes
        return row_model(*own, self.encoding_at(at))

    def reweighted(self, at: Parameters, rows: Array, threads: Threads) -> Likelihood:
        """The E step for heavy tails: those rows' cells get weights, and the classes new shares."""
        if len(self.shares) == 1:
            return self
        model, cells = self.model_at(at), self.unweighted
        weights = np.ones(len(cells.cols), np.float32)

        def work(block: Array) -> Array:
            found, own = RowStates.of(cells, model, block), runs(cells.starts, block)
            exact = cells.bins[own] == EXACT if len(cells.bins) else slice(None)
            weights[own[exact]] = (found.sites[:, 0] * model.noise[cells.cols[own]])[exact]
            return found.class_shares

        counts = tails.PRIOR_COUNTS + sum(threads.map(work, self._blocks(at, rows)))
        return replace(self, cells=cells._replace(weights=weights), shares=counts / counts.sum())

    @property
    def unweighted(self) -> RowCells:
        return self.cells._replace(weights=self.cells.weights[:0].copy())

    def _blocks(self, at: Parameters, rows: Array) -> list[Array]:
        """The data alone fix them, so that the threads do not change the rounding."""
        numbers = len(rows) * (at.loadings.shape[1] ** 2 + 2 * len(at.loadings))
        return np.array_split(rows, 2 + numbers // _BLOCK_NUMBERS // 2 * 2)

    def sums(self, at: Parameters, rows: Array, threads: Threads, *, products: bool) -> Sums:
        model, (count, size) = self.model_at(at), at.loadings.shape
        if len(self.shares) > 1:
            model = model._replace(tails=np.ones((2, 1)), usual=model.usual & False)
        across = simd.aligned_zeros((size, simd.padded(count, float)), float)
        across[:, :count] = at.loadings.T
        blocks = self._blocks(at, rows)
        jobs = min(len(blocks), _MOST_JOBS)

        def work(job: int) -> list[Array]:
            shapes = (
                (count, 3),
                model.loadings.shape,
                self.new_groups.shape,
                (len(model.edges), 5),
                (2 * products, count, across.shape[1]),
            )
            out, squares = Scores(*map(np.zeros, shapes)), np.zeros((size, size))
            room = working_room(model), simd.aligned_empty((2, across.shape[1]), float)
            for block in blocks[job::jobs]:
                found = RowStates.of(self.cells, model, block)
                add_scores(
                    self.cells, model, found.rows, found.states, found.sites, across, *room, out
                )
                squares += found.means.T @ found.means
            return [*out, squares]

        parts = threads.map(work, range(jobs))
        *totals, squares = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        scores = Scores(*totals)
        if products:
            own = np.array([part[-2][1] - part[-2][0] for part in parts])
            halves = own[::2].sum(axis=0), own[1::2].sum(axis=0)
            whole = np.stack([scores.products[0], np.add(*halves), np.subtract(*halves)])
            scores = scores._replace(products=whole)
        return self._in_parameters(at, scores, squares / len(rows), len(rows))

    def _in_parameters(self, at: Parameters, scores: Scores, squares: Array, rows: int) -> Sums:
        excess, (count, size) = self.learned * np.exp(at.noise), at.loadings.shape
        cuts, cut_information = self._of_cuts(at, scores.bins)
        gradient = Parameters(
            scores.columns[:, :1],
            scores.loadings[:, :size],
            scores.effects.T,
            scores.columns[:, 1] * excess,
            cuts,
        )
        lower = np.tril(scores.products[..., :count])
        whole = lower + np.tril(lower, -1).transpose(0, 2, 1)
        # In the whole variance, which bounds the steps of one that is near its floor.
        information = scores.columns[:, 2] * excess * self.noise_at(at.noise)
        return Sums(rows, gradient, information, cut_information, squares, whole)

    def _of_cuts(self, at: Parameters, bins: Array) -> tuple[Array, Array]:
        """A cut is the upper end of one bin and the lower end of the next."""
        (_, types, first), most = self._ordinal, at.cuts.shape[1]
        own = bins[first + types[:, None] * (most + 2) + np.arange(most + 1)]
        under, over, places = own[:, :-1], own[:, 1:], np.arange(most)
        information = np.zeros((len(types), most, most))
        information[:, places, places] = under[..., 3] + over[..., 2]
        information[:, places[1:], places[:-1]] = over[:, :-1, 4]
        information[:, places[:-1], places[1:]] = over[:, :-1, 4]
        slopes = np.where(places, np.exp(at.cuts), 1) * self._real_cuts
        jacobian = np.tri(most) * slopes[:, None]
        gradient = np.einsum("tc,tcg->tg", under[..., 1] + over[..., 0], jacobian)
        return gradient, jacobian.transpose(0, 2, 1) @ information @ jacobian
