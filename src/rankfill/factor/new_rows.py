"""The law of a row that the fit has not seen, and its posterior given the row's own cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.factor.draws import FactorDraws
from rankfill.factor.latent import Marginal
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.kernels import simd
from rankfill.kernels.condition import condition_rows
from rankfill.kernels.noise import cell_normals, cell_uniforms

_POOLED_DRAWS = 64
_KEPT_DRAWS = 20
_FAINTEST = 0.05
"""A direction with less than this share of the noise's variance is counted as noise."""
_SUSPECT = 5.0
"""Only a cell this many deviations from its column's mean can be an outlier."""


@dataclass(frozen=True, eq=False)
class FactorAnalysis:
    """A latent row is mean + loadings·u + noise, with u standard normal."""

    mean: Array
    """(columns,)."""
    loadings: Array
    """(columns, factors)."""
    noise: Array
    """(columns,) variances."""

    @classmethod
    def of(cls, draws: FactorDraws, picks: Array) -> FactorAnalysis:
        """From the mean and covariance of the fitted rows, over the given draws."""
        means, roots = [], []
        for pick in picks:
            left, right = (each[pick].astype(np.float64) for each in (draws.left, draws.right))
            offsets, right[:, 0] = right[:, 0].copy(), 1
            centre = left.mean(axis=0)
            means.append(offsets + right @ centre)
            roots.append(right @ _square_root(left - centre) / np.sqrt(max(len(left) - 1, 1)))
        mean, noise = np.mean(means, axis=0), draws.column_noise**2
        if len(picks) == 1:
            noise = noise * draws.column_variances[picks[0]] / draws.line_noise[1][:-1]
        stacked = np.column_stack([*roots, (means - mean).T]) / np.sqrt(len(picks))
        spreads = np.sqrt(noise)[:, None]
        loadings = spreads * _leading_columns(stacked / spreads, 2 * draws.left.shape[2] + 4)
        noise = noise + (np.square(stacked).sum(axis=1) - np.square(loadings).sum(axis=1)).clip(0)
        for term in draws.terms:
            if term.index is None:  # What varies from row to row is noise to a row on its own.
                mean = mean + term.values[picks].mean(axis=(0, 1))
                noise = noise + term.values[picks].var(axis=1).mean(axis=0)
        return cls(mean, loadings, noise)


@dataclass(frozen=True, eq=False)
class RowLaw:
    """A multivariate t: each row scales the covariance by an inverse Gamma weight of mean 1."""

    pooled: FactorAnalysis
    """With the doubt about its parameters integrated out. It gives each cell's own law."""
    draws: tuple[FactorAnalysis, ...]
    """For joint draws, which share that doubt across rows."""
    degrees: float
    """Of the t, less 2."""
    effects: tuple[Array, ...]
    """For each labelling, (2, groups + 1, columns) means and variances, a new group's last."""
    seed: int

    @classmethod
    def of(cls, draws: FactorDraws) -> RowLaw:
        count = len(draws.left)
        picks, few = (
            np.linspace(0, count - 1, min(count, most)).astype(int)
            for most in (_POOLED_DRAWS, _KEPT_DRAWS)
        )
        variances = draws.row_variances[picks].astype(np.float64)
        unevenness = variances.mean() * np.mean(1 / variances) - 1  # 2 / (ν − 2)
        effects = []
        for term in draws.terms:
            if term.index is not None:
                values = term.values[picks]
                means, spreads = values.mean(axis=0), values.var(axis=0)
                anyone = means[term.index].mean(0), means[term.index].var(0) + spreads.mean(0)
                effects.append(
                    np.concatenate([[means, spreads], np.array(anyone)[:, None]], axis=1)
                )
        single = tuple(FactorAnalysis.of(draws, pick[None]) for pick in few)
        degrees = 2 / max(unevenness, 0.02)
        return cls(FactorAnalysis.of(draws, picks), single, degrees, tuple(effects), draws.seed)

    def given(self, cells: Observations, encoding: Encoding) -> Conditional:
        latent, bins = encoding.encode(cells)
        ends = np.stack([latent.values, latent.values], axis=1).astype(np.float64)
        if bins is not None:
            ends[bins >= 0] = encoding.edges[bins[bins >= 0, None] + np.arange(2)]
        return Conditional(self, latent, ends, encoding.labellings(cells))


@dataclass(frozen=True, eq=False)
class Conditional:
    """The latent posterior of new rows. Nothing is stored for a row but its cells."""

    law: RowLaw
    cells: Observations
    ends: Array
    """(cells, 2) between which each z lies."""
    codes: tuple[Array, ...]
    """For each labelling, (rows,) groups, or −1 for a new one."""

    @property
    def draw_shape(self) -> tuple[int, int]:
        return 1, 5 * len(self.law.draws)

    def block(self, start: int, stop: int) -> Conditional:
        return self

    def marginal(self, rows: Array, cols: Array) -> Marginal:
        mean, roots, noise = self._posterior(self.law.pooled, self._pooled_cells, rows, cols)
        return Marginal(mean, np.einsum("ck,ck->c", roots, roots), noise[None], np.ones(1))

    def noise(self, rows: Array, cols: Array) -> Array:
        return self.marginal(rows, cols).noise

    def signal(self, rows: Array, cols: Array, picks: Array | None = None) -> Array:
        if picks is None:
            mean, roots, _ = self._posterior(self.law.pooled, self._pooled_cells, rows, cols)
            # Row by row, since a matrix product's rounding would depend on the other rows.
            return np.asarray(
                mean + np.einsum("sk,ck->sc", _balanced_normals(roots.shape[1]), roots)
            )
        out, (distinct, places) = (
            np.empty((len(picks), len(rows))),
            np.unique(rows, return_inverse=True),
        )
        for at in np.unique(picks % len(self.law.draws)):
            model = self.law.draws[at]
            mean, roots, _ = self._posterior(model, None, rows, cols)
            pairs = (
                np.repeat(distinct, roots.shape[1]),
                np.tile(np.arange(roots.shape[1]), len(distinct)),
            )
            for place in np.flatnonzero(picks % len(self.law.draws) == at):
                normals = cell_normals(self.law.seed + 4, *pairs, picks[place, None])
                out[place] = mean + np.einsum(
                    "ck,ck->c", normals.reshape(len(distinct), -1)[places], roots
                )
        return out

    def spread(self, rows: Array, cols: Array, picks: Array) -> Array:
        own = np.array([model.noise for model in self.law.draws]) / self.law.pooled.noise
        return np.asarray(np.sqrt(self.noise(rows, cols) * own[picks[:, None] % len(own), cols]))

    def uniforms(self, rows: Array, cols: Array, picks: Array) -> Array:
        return cell_uniforms(self.law.seed + 5, rows, cols, picks)

    def _shift_and_noise(self, model: FactorAnalysis, rows: Array, cols: Array) -> Array:
        """(2, cells) all that the row's factors do not explain: its mean and its variance."""
        out = np.stack([model.mean[cols], model.noise[cols]])
        for effects, codes in zip(self.law.effects, self.codes, strict=True):
            out += effects[:, codes[rows], cols]
        return out

    @cached_property
    def _pooled_cells(self) -> Array:
        return self._centred(self.law.pooled, self.cells.rows, self.cells.cols, self.ends)

    def _centred(self, model: FactorAnalysis, rows: Array, cols: Array, ends: Array) -> Array:
        """(cells, 4) as `condition_rows` takes them."""
        out, (shift, noise) = np.empty((len(rows), 4)), self._shift_and_noise(model, rows, cols)
        out[:, :2], out[:, 2] = ends - shift[:, None], noise
        out[:, 3] = out[:, 0] ** 2 > _SUSPECT**2 * (noise + np.square(model.loadings).sum(1)[cols])
        return out

    def _posterior(
        self, model: FactorAnalysis, centred: Array | None, rows: Array, cols: Array
    ) -> tuple[Array, Array, Array]:
        """(cells,) means, (cells, factors) square roots of the covariance, (cells,) noise."""
        starts, size = np.append(self.cells.row_starts, self.cells.count), model.loadings.shape[1]
        own = np.where(rows < 0, self.cells.shape[0], rows)  # An unseen row has no cell.
        order, part = np.argsort(own, kind="stable"), slice(None)
        if centred is None:
            part = slice(starts[own.min()], starts[own.max() + 1])
            centred = self._centred(
                model, self.cells.rows[part], self.cells.cols[part], self.ends[part]
            )
        root = simd.aligned_zeros((size + 2, simd.padded(size + 1, np.float64)), np.float64)
        out, distances = np.empty((len(rows), size + 1)), np.empty((len(rows), 2))
        wanted = (own[order].astype(np.int64), cols[order].astype(np.int64))
        given = (starts - (part.start or 0), self.cells.cols[part], centred, model.loadings)
        condition_rows(*given, *wanted, root, out, distances)
        out[order], distances[order] = out.copy(), distances.copy()
        scales = (self.law.degrees + distances[:, 0]) / (self.law.degrees + distances[:, 1])
        shift, noise = self._shift_and_noise(model, rows, cols)
        return shift + out[:, -1], out[:, :-1] * np.sqrt(scales)[:, None], noise * scales


@cache
def _balanced_normals(size: int) -> Array:
    """(draws, size) antithetic normals whose covariance is exactly the identity."""
    half = np.linalg.qr(np.random.default_rng(0).standard_normal((max(24, size), size)))[0]
    return np.asarray(np.vstack([half, -half]) * np.sqrt(len(half)))


def _square_root(block: Array) -> Array:
    """L with LLᵀ = blockᵀ·block."""
    return np.asarray(np.linalg.qr(block, mode="r")).T


def _leading_columns(root: Array, count: int) -> Array:
    """At most `count` columns L for which LLᵀ is nearest to root·rootᵀ, the faint left out."""
    if root.shape[1] > len(root):
        root = _square_root(root.T)
    vectors, values, _ = np.linalg.svd(root, full_matrices=False)
    count = min(count, max(1, int((values**2 > _FAINTEST).sum())))
    return np.ascontiguousarray(vectors[:, :count] * values[:count])
