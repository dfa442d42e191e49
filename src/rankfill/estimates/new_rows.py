"""What a fitted factor model says about rows that it has not seen, each on its own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln, stdtrit

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.estimates.factors import FactorPosterior
from rankfill.estimates.frame import Frame
from rankfill.estimates.scale import Scale
from rankfill.kernels.draws import paired_signal
from rankfill.kernels.rows import Pattern, pack, solve_rows

_POOLED_DRAWS = 64
_BATCH_NUMBERS = 2**21
_DEGREES = np.array([2.5, 3, 4, 6, 9, 14, 25, 50, 200])
_FAINTEST = 0.05
"""A direction with less than this share of the noise's variance is counted as noise."""
_CALIBRATION_ROWS = 1000


@dataclass(frozen=True, eq=False)
class RowModel:
    """On the model's scale a row is mean + (loadings·u + noise) / √w, a multivariate t.

    u is standard normal, and w ~ Gamma(degrees/2, degrees/2). Methods take the observed cells of
    new rows and the (holes,) positions to answer for, and return the data's units.
    """

    frame: Frame
    scale: Scale
    mean: Array
    """(columns,)."""
    loadings: Array
    """(columns, factors)."""
    noise: Array
    """(columns,) variances."""
    degrees: float = 200.0
    spread: float = 1.0
    """Multiplies every variance."""
    usual: Array | None = None
    """(columns,) a typical variance of a hole, for the mean of a warped column."""

    @classmethod
    def of(cls, posterior: FactorPosterior, picks: Array) -> RowModel:
        """From the mean and covariance of the fitted rows, over the given draws."""
        picks = picks[:: -(-len(picks) // _POOLED_DRAWS)]
        means, roots = [], []
        for pick in picks:
            left, right = (
                each[pick].astype(np.float64) for each in (posterior.left, posterior.right)
            )
            offsets, right[:, 0] = right[:, 0].copy(), 1
            centre = left.mean(axis=0)
            means.append(offsets + right @ centre)
            roots.append(right @ _square_root(left - centre) / np.sqrt(max(len(left) - 1, 1)))
        mean = np.mean(means, axis=0)
        stacked = np.column_stack([*roots, (means - mean).T]) / np.sqrt(len(picks))
        kept = 2 * posterior.left.shape[2] + 4
        noise = posterior.column_noise[:, None]
        loadings = noise * _leading_columns(stacked / noise, kept)
        rest = (np.square(stacked).sum(axis=1) - np.square(loadings).sum(axis=1)).clip(0)
        return cls(
            posterior.frame, posterior.scale, mean, loadings, posterior.column_noise**2 + rest
        )

    def calibrated(self, cells: Observations) -> RowModel:
        """With the t's tails and spread fitted to the distances of the training rows."""
        cells = cells.select(cells.rows % (1 + cells.shape[0] // _CALIBRATION_ROWS) == 0)
        distances, counts = self._distances(cells, self._factors(cells))
        distances, counts = distances[counts > 0], counts[counts > 0]
        if not len(counts):
            return replace(self, usual=self.noise)
        degrees, spreads = _DEGREES[:, None, None], np.geomspace(0.1, 1.5, 28)[:, None]
        fits = (
            gammaln((degrees + counts) / 2)
            - gammaln(degrees / 2)
            - counts / 2 * np.log(degrees * spreads)
        )
        fits -= (degrees + counts) / 2 * np.log1p(distances / (degrees * spreads))
        best = np.unravel_index(fits.sum(axis=2).argmax(), fits.shape[:2])
        # A cell's variance given the rest of a full row, from the diagonal of the precision matrix.
        weighted = self.loadings / self.noise[:, None]
        inner = np.linalg.inv(np.eye(weighted.shape[1]) + self.loadings.T @ weighted)
        precisions = 1 / self.noise - np.einsum("jk,jk->j", weighted @ inner, weighted)
        usual = 1 / np.maximum(precisions, 1 / (self.noise + np.square(self.loadings).sum(axis=1)))
        return replace(
            self, degrees=float(_DEGREES[best[0]]), spread=float(spreads[best[1], 0]), usual=usual
        )

    def fill(self, cells: Observations, rows: Array, cols: Array) -> Array:
        assert self.usual is not None
        signal = self._signal(self._factors(cells), rows, cols)
        return self.scale.clip(self.frame.expected(signal, np.sqrt(self.usual)[cols], cols), cols)

    def interval(self, cells: Observations, rows: Array, cols: Array, level: float) -> Array:
        """(2, holes) lower and upper ends."""
        factors = self._factors(cells)
        distances, counts = self._distances(cells, factors)
        degrees = self.degrees + counts
        reach = -stdtrit(degrees, (1 - level) / 2) * np.sqrt(
            (self.degrees * self.spread + distances) / degrees
        )
        half = reach[rows] * np.sqrt(self._variances(cells, rows, cols))
        ends = self._signal(factors, rows, cols) + np.stack([-half, half])
        return np.sort(self.scale.snap(self.frame.back(ends, cols), cols), axis=0)

    def draw(
        self, cells: Observations, rows: Array, cols: Array, rng: np.random.Generator
    ) -> Array:
        factors = self._factors(cells)
        distances, counts = self._distances(cells, factors)
        spreads = np.sqrt(
            (self.degrees * self.spread + distances) / rng.chisquare(self.degrees + counts)
        )
        factors += spreads[:, None] * (
            self._factors(cells, rng.standard_normal(factors.shape)) - factors
        )
        noise = spreads[rows] * np.sqrt(self.noise)[cols] * rng.standard_normal(len(rows))
        return self.scale.snap(
            self.frame.back(self._signal(factors, rows, cols) + noise, cols), cols
        )

    @cached_property
    def _weights(self) -> Array:
        """(columns,) noise precisions; 0 for a column that was constant or empty."""
        return np.where(np.abs(self.frame.span[:-1]) > 0, 1 / self.noise, 0)

    def _latent(self, cells: Observations) -> Array:
        frame = self.frame
        # Past the short end of its training range a warp is so steep that one cell would rule.
        least = np.where(frame.curvature > 0, -frame.shift / frame.stretch - 0.5, -np.inf)
        latent = np.maximum(frame.forward(cells.values, cells.cols), least[cells.cols])
        return np.nan_to_num(latent, copy=False)

    def _factors(self, cells: Observations, normals: Array | None = None) -> Array:
        """(rows, factors) posterior means, or draws."""
        out = np.zeros((cells.shape[0], self.loadings.shape[1]))
        packed, prior = pack(self.loadings, self.mean, self._weights), np.ones((1, out.shape[1]))
        pattern = Pattern(cells.row_starts, cells.cols)
        solve_rows(
            pattern,
            self._latent(cells),
            packed,
            range(len(out)),
            out,
            precision=prior,
            normals=normals,
        )
        return out

    def _signal(self, factors: Array, rows: Array, cols: Array) -> Array:
        left = np.column_stack([np.zeros(len(factors)), factors])[None]
        right = np.column_stack([self.mean, self.loadings])[None]
        rows, cols = (np.array(each[None], np.int64) for each in (rows, cols))
        return np.asarray(paired_signal(left, right, rows, cols, np.zeros(1, np.int64))[0])

    def _distances(self, cells: Observations, factors: Array) -> tuple[Array, Array]:
        """(rows,) squared Mahalanobis distances of the observed cells, and how many count."""
        weights, height = self._weights[cells.cols], cells.shape[0]
        residuals = self._latent(cells) - self._signal(factors, cells.rows, cells.cols)
        distances = np.bincount(cells.rows, weights * residuals**2, height) + np.square(
            factors
        ).sum(axis=1)
        return distances, np.bincount(cells.rows, weights > 0, height)

    def _variances(self, cells: Observations, rows: Array, cols: Array) -> Array:
        """(holes,) under the normal model. The holes are sorted by row."""
        out, loadings = self.noise[cols], self.loadings
        step = max(1, _BATCH_NUMBERS // loadings.size)
        weights = np.zeros(cells.shape)
        weights[cells.rows, cells.cols] = self._weights[cells.cols]
        for start in range(0, len(weights), step):
            precisions = (
                np.eye(loadings.shape[1])
                + (loadings.T * weights[start : start + step, None]) @ loadings
            )
            spreads = np.linalg.solve(np.linalg.cholesky(precisions), loadings.T)
            own = slice(*rows.searchsorted([start, start + step]))
            out[own] += np.square(spreads).sum(axis=1)[rows[own] - start, cols[own]]
        return np.asarray(out)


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
