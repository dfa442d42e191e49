"""An ensemble of normal mixtures, fitted by EM to a table with holes.

It has four families: one normal with little shrinkage and one with much, mixtures of a few
components, and mixtures of many. Their conditional means are linear, or locally so, in whatever a
row has observed, and are the forests' best features.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import mixtures as kernels
from rankfill.kernels import simd
from rankfill.threads import Threads
from rankfill.trees.stacking import simplex_weights

FAMILIES = 4
FOLDS = 8
_NORMAL_STEPS = 20
_MIXTURE_STEPS = 5
_MOST_COMPONENTS = 128
_PRECISION_NUMBERS = 450_000
_NARROW = 20
_TRIAL_ROWS = 600
_CLUSTERED = 0.93
"""Mixtures that leave less than this share of the normals' error have found clusters."""
_COMPONENT_ROWS = 25


_State: TypeAlias = tuple[Array, Array, Array, Array, Array]


@dataclass(frozen=True, eq=False)
class Mixtures:
    """See `kernels.mixtures` for the layout."""

    means: Array
    precisions: Array
    offsets: Array
    """(components,) log weights plus ½·log det of the precisions."""
    bounds: Array
    families: Array

    def batches(self, table: Array, numbers: int = 2**18, copies: int = 1) -> Iterator[slice]:
        """Runs of rows whose conditional moments take about so many `numbers`."""
        sizes = np.isnan(table).sum(axis=1)
        costs = np.cumsum(sizes**2 + copies * (sizes + 1) + table.shape[1] // 4) * len(self.offsets)
        ends = np.r_[0, np.flatnonzero(np.diff(costs // numbers)) + 1, len(table)]
        return map(slice, ends[:-1], ends[1:])

    def condition(self, table: Array, *, pulls: bool = False) -> _State:
        """Where each row's holes start, and what `kernels.mixtures.condition` returns."""
        sizes = np.isnan(table).sum(axis=1)
        starts = np.zeros((2 + pulls, len(table) + 1), np.int64)
        np.cumsum([sizes, sizes**2], axis=1, out=starts[:2, 1:])
        return starts, *kernels.condition(self.means, self.precisions, self.offsets, table, starts)


class Conditioned:
    """Copies of some rows, whose holes are described, and then filled, one column at a time."""

    def __init__(self, mixtures: Mixtures, table: Array, copies: int) -> None:
        starts, scores, fills, covariances, _ = mixtures.condition(table)
        tables, scores, fills = (np.repeat(x[None], copies, axis=0) for x in (table, scores, fills))
        places = np.cumsum(np.isnan(table), axis=1) - 1
        self._mixtures, self._copies, self._width = mixtures, copies, table.shape[1]
        self._state = (places, tables, starts, scores, fills, covariances)

    def predict(self, rows: Array, entries: slice) -> tuple[Array, Array]:
        """For each copy of each row, the column's moments by family and the row filled."""
        first, length = entries.start, entries.stop - entries.start
        moments = np.empty((self._copies * len(rows), length, 2, FAMILIES), np.float32)
        filled = np.empty((len(moments), self._width), np.float32)
        own = self._mixtures
        kernels.predict(own.bounds, own.families, *self._state, rows, first, moments, filled)
        return moments, filled

    def observe(self, rows: Array, entries: slice, values: Array) -> None:
        kernels.observe(*self._state, rows, entries.start, values.astype(np.float32, order="C"))


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """What each row's other columns say of each column, under mixtures fitted without the row."""

    table: Array
    moments: Array
    """(rows, entries, 2, families)."""
    others: Array
    """(columns, holes): the holes' means with that column left out."""
    edges: Array

    def predict(self, column: int) -> tuple[Array, Array]:
        """As `Conditioned.predict`, but for the column's own entries in `filled`."""
        filled = self.table.copy()
        filled.reshape(-1)[np.flatnonzero(np.isnan(filled))] = self.others[column]
        return self.moments[:, self.edges[column] : self.edges[column + 1]], filled


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The mixtures in training, as the E step's sums for each half's mixtures and each fold.

    EM lets a row shape the others' clusters and fills, which no downdate undoes. So it runs on each
    half of the folds alone, and only its last step sees all rows. A row is then predicted by the
    other half's mixtures, with its own fold taken out of that step.
    """

    sums: Array
    sizes: Array
    families: Array

    @classmethod
    def fit(cls, table: Array, edges: Array, seed: int, threads: Threads) -> Ensemble:
        """From a float32 table whose shuffled rows belong to the folds in turn.

        A component costs entries² a row. So a wide table gets few, unless those show clusters.
        """
        count, width = table.shape
        most = min(count / 5, _MOST_COMPONENTS, _PRECISION_NUMBERS / width**2)
        if width <= _NARROW:
            return cls._of(table, most, seed, threads)
        few, sample = cls._of(table, 1, seed, threads), table[:_TRIAL_ROWS]
        moments = few.cross_fit(sample, np.arange(len(sample)) % FOLDS, edges, threads).moments
        errors = (moments[:, :, 0] - sample[..., None])[~np.isnan(sample)].clip(-3, 3)
        losses = []
        for gram in (own.T @ own for own in (errors, errors[:, :2])):
            weights = simplex_weights(gram, np.zeros(len(gram)))
            losses.append(weights @ gram @ weights)
        clustered = losses[0] < _CLUSTERED * losses[1]
        return cls._of(table, most, seed, threads) if clustered else few

    @classmethod
    def _of(cls, table: Array, components: float, seed: int, threads: Threads) -> Ensemble:
        sizes, families = _plan(len(table), components)

        def summed(half: int) -> Array:
            own = _fit_half(
                table[half::2].copy(), sizes, families, np.random.default_rng([seed, half])
            )
            return _expect(own, table, np.arange(len(table)) % FOLDS)

        return cls(np.array(threads.map(summed, range(2))), sizes, families)

    def mixtures(self) -> Mixtures:
        both = np.concatenate(self.sums.sum(axis=1))
        return _maximise(both, np.tile(self.sizes, 2), np.tile(self.families, 2))

    def cross_fit(self, table: Array, folds: Array, edges: Array, threads: Threads) -> CrossFitted:
        """For training rows, or copies with more holes. Column j has `edges[j]:edges[j + 1]`."""
        hole_folds, totals = np.repeat(folds, np.isnan(table).sum(axis=1)), self.sums.sum(axis=1)
        moments = np.empty((*table.shape, 2, FAMILIES), np.float32)
        others = np.empty((len(edges) - 1, len(hole_folds)), np.float32)

        def work(fold: int) -> None:
            other, own = 1 - fold % 2, table[folds == fold]
            rest = _maximise(totals[other] - self.sums[other, fold], self.sizes, self.families)
            parts = [_leave_out(rest, own[rows], edges) for rows in rest.batches(own)]
            moments[folds == fold] = np.concatenate([part[0] for part in parts])
            others[:, hole_folds == fold] = np.concatenate([part[1] for part in parts], axis=1)

        threads.map(work, np.unique(folds))
        return CrossFitted(table, moments, others, edges)


def normal_precision(table: Array) -> Array:
    """(entries, entries) of one normal, for a standardised float32 table with shuffled rows."""
    width = table.shape[1]
    normals = _fit_normals(np.ascontiguousarray(table[: 500 + 10 * width]), 0.001)[0]
    return np.asarray(normals.precisions[:, 0].reshape(width, width))


def _fit_normals(table: Array, tolerance: float) -> tuple[Mixtures, Array]:
    """The first two families and their sums, by EM until no moment moves by the `tolerance`."""
    filled = np.c_[np.nan_to_num(table), np.ones(len(table))]
    sums = np.stack([filled.T @ filled + np.diag(np.r_[np.isnan(table).sum(axis=0), 0])] * 2)
    for _ in range(_NORMAL_STEPS):
        before, normals = sums, _maximise(sums, np.ones(2, np.int64), np.arange(2))
        sums = _expect(normals, table)[0]
        if np.abs(sums - before).max() < tolerance * len(table):
            break
    return normals, sums


def _fit_half(table: Array, sizes: Array, families: Array, rng: np.random.Generator) -> Mixtures:
    """EM with hard assignments: first for the two normals, then from random rows as centres."""
    sample, width = table[rng.permutation(len(table))[: 200 + 10 * table.shape[1]]], table.shape[1]
    normals, sums = _fit_normals(sample, 0.01)
    centres = sample[np.arange(sizes.sum() - 2) % len(sample)]
    centres[np.isnan(centres)] = normals.condition(centres)[2][:, 0]
    centres = np.c_[centres, np.ones(len(centres))]
    start = centres[:, :, None] * centres[:, None]
    start[:, :-1, :-1] += 0.3 * (sums[0, :-1, :-1] / len(sample) + np.eye(width))
    sums = np.concatenate([sums, start * len(sample)])
    for _ in range(_MIXTURE_STEPS):
        sums = _expect(_maximise(sums, sizes, families), table)[0]
    return _maximise(sums, sizes, families)


def _plan(count: int, components: float) -> tuple[Array, Array]:
    """The number of components in each of a half's mixtures, and each one's family."""
    budget = simd.padded(max(1, int(components)), np.float32) - 2
    many = int(np.clip(count / _COMPONENT_ROWS, 3, budget * (0.4 if budget > 50 else 0.75)))
    few = max(2, round(many**0.5))
    large = max(1, round(0.75 * budget / many - 0.25))
    repeats = [1, 1, (budget - large * many) // few, large]
    return np.repeat([1, 1, few, many], repeats), np.repeat(np.arange(FAMILIES), repeats)


def _expect(mixtures: Mixtures, table: Array, folds: Array | None = None) -> Array:
    """(folds, components, entries + 1, entries + 1) expected sums of (x, 1)·(x, 1)ᵀ."""
    folds = np.zeros(len(table), np.int64) if folds is None else folds
    size, count = table.shape[1] + 1, int(mixtures.bounds[-1])
    sums = np.zeros(
        (FOLDS if folds.any() else 1, count, size, simd.padded(size, np.float32)), np.float32
    )
    for rows in mixtures.batches(table):
        state = mixtures.condition(table[rows])[:4]
        kernels.accumulate(table[rows], *state, mixtures.bounds, folds[rows], sums)
    return sums[..., :size].astype(np.float64)


def _maximise(sums: Array, sizes: Array, families: Array) -> Mixtures:
    """The M step. A component's covariance is shrunk to its mixture's pooled one.

    `prior` and `ridges` say how many rows that covariance and its diagonal are worth.
    """
    bounds, width = np.r_[0, np.cumsum(sizes)], sums.shape[1] - 1
    counts = sums[:, -1, -1].clip(0)
    means = sums[:, -1, :-1] / np.maximum(counts, 1e-3)[:, None]
    scatters = sums[:, :-1, :-1] - means[:, :, None] * sums[:, None, -1, :-1]
    shares = np.repeat(np.eye(len(sizes)), sizes, axis=1)
    totals = shares @ counts
    pooled = (shares @ scatters.reshape(len(sums), -1)).reshape(-1, width, width)
    pooled /= np.maximum(totals - sizes, 1)[:, None, None]
    prior = np.where(families < 2, 0, 2 + width / 4)
    ridges = np.array([0.2, 10 + 3 * width, width / 32, width / 32])[families]
    diagonal = np.arange(width)
    ridges = ridges[:, None] * (pooled[:, diagonal, diagonal].clip(0) + 0.02)
    pooled *= prior[:, None, None]
    pooled[:, diagonal, diagonal] += ridges
    scatters += np.repeat(pooled, sizes, axis=0)
    scatters /= np.maximum(counts - 1 + np.repeat(prior, sizes), 1)[:, None, None]
    scatters[:, diagonal, diagonal] *= 1 + 1e-4
    scatters[:, diagonal, diagonal] += 1e-4

    lanes = simd.padded(len(sums), np.float32)
    precisions = simd.aligned_zeros((width * width, lanes), np.float32)
    precisions[:, : len(sums)] = scatters.reshape(len(sums), -1).T
    precisions[:: width + 1, len(sums) :] = 1
    centres, offsets = simd.aligned_zeros((width, lanes), np.float32), np.zeros(lanes, np.float32)
    centres[:, : len(sums)], offsets[: len(sums)] = means.T, np.log(counts + 1e-3)
    kernels.invert(precisions, width, offsets)
    return Mixtures(centres, precisions, offsets, bounds, families)


def _leave_out(mixtures: Mixtures, table: Array, edges: Array) -> tuple[Array, Array]:
    state = mixtures.condition(table, pulls=True)
    moments = np.empty((*table.shape, 2, FAMILIES), np.float32)
    others = np.empty((len(edges) - 1, state[0][0, -1]), np.float32)
    parameters = mixtures.means, mixtures.precisions, mixtures.bounds, mixtures.families
    kernels.leave_columns_out(*parameters, edges, table, *state, moments, others)
    return moments, others
