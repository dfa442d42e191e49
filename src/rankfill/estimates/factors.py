"""The posterior of a factor model, as stored draws of its factors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from rankfill.arrays import Array
from rankfill.data.observations import Censored
from rankfill.estimates.base import Target
from rankfill.estimates.frame import Frame
from rankfill.estimates.scale import Scale
from rankfill.estimates.truncation import normal_below
from rankfill.kernels.draws import paired_signal
from rankfill.kernels.noise import cell_uniforms

_BATCH_NUMBERS = 2**20
_FEWEST_FOR_QUANTILES = 100


@dataclass(frozen=True, eq=False)
class Correction:
    """A change to each cell's draws, on the model's scale. Both arrays are (rows, columns)."""

    shift: Array
    stretch: Array
    """Multiplies the noise, and the draws' distances from their mean."""


@dataclass(frozen=True, eq=False)
class FactorPosterior:
    """value_ij = scale(frame⁻¹(a_i + b_j + u_i·v_j + field_ij + noise_ij)).

    Draws are on the leading axis, chain after chain. An unseen row or column is, in each draw, a
    seen one chosen at random.
    """

    chains: int
    left: Array
    """(draws, rows, 1 + rank): offsets, then factors."""
    right: Array
    """(draws, columns, 1 + rank)."""
    row_variances: Array
    """(draws, rows); a cell's noise variance is this times `column_variances` times a tail."""
    column_variances: Array
    tails: Array
    """(2, classes): multipliers of the noise variance, and their chances."""
    frame: Frame
    scale: Scale
    seed: int
    field: Array | None = None
    """(draws, rows, columns)."""
    correction: Correction | None = None
    censored: Censored | None = None

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.chains, len(self.left) // self.chains

    @property
    def column_noise(self) -> Array:
        """(columns,) standard deviations on the model's scale, in an average row."""
        by_row, by_column = self._line_noise
        return np.asarray(by_row[-1] * by_column[:-1] * np.sqrt(self._tail_variance))

    def mean(self, rows: Array, cols: Array) -> Array:
        draws = self.latent(rows, cols)
        variance = np.zeros(()) if self.frame.is_linear else draws.var(axis=0, dtype=np.float64)
        return self._through_frame(draws.mean(axis=0, dtype=np.float64), variance, rows, cols)

    def mean_rows(self, start: int, stop: int) -> Array:
        if self.frame.is_linear:
            mean, variance = self._row_means(start, stop), np.zeros(())
        else:
            mean, variance = self._row_moments(start, stop)
        if self.correction is not None:
            mean += self.correction.shift[start:stop]
            variance = variance * self.correction.stretch[start:stop] ** 2
        rows, cols = np.arange(start, stop)[:, None], np.arange(mean.shape[1])
        return self._through_frame(mean, variance, rows, cols)

    def latent_matrices(self) -> tuple[Array, Array]:
        """(rows, columns) means and deviations of uncorrected values, on the model's scale."""
        mean, variance = self._row_moments(0, self.left.shape[1])
        noise = np.outer(*(each[:-1] ** 2 for each in self._line_noise)) * self._tail_variance
        return mean, np.sqrt(variance + noise)

    def _row_means(self, start: int, stop: int) -> Array:
        """Of the signal in whole rows, as one long matrix product."""
        count, size = len(self.left), self.left.shape[2]
        loadings, offsets = self._stacked_columns
        total = np.zeros((stop - start, len(loadings)))
        batch = max(1, 4 * _BATCH_NUMBERS // ((stop - start) * size))
        for first in range(0, count, batch):
            left = self.left[first : first + batch, start:stop].transpose(1, 0, 2)
            own = loadings[:, first * size : (first + batch) * size]
            total += left.reshape(stop - start, -1) @ own.T
        if self.field is not None:
            total += self.field[:, start:stop].sum(axis=0, dtype=np.float64)
        return np.asarray(total / count + offsets)

    @cached_property
    def _stacked_columns(self) -> tuple[Array, Array]:
        """(columns, draws × (1 + rank)) 1 and the factors of each draw; (columns,) mean offsets."""
        loadings = self.right.transpose(1, 0, 2).copy()
        loadings[..., 0] = 1
        return loadings.reshape(len(loadings), -1), self.right[..., 0].mean(0, dtype=np.float64)

    def _row_moments(self, start: int, stop: int) -> tuple[Array, Array]:
        """The mean and the variance of the signal in whole rows."""
        count, mean = len(self.left), self._row_means(start, stop)
        loadings = self._stacked_columns[0].reshape(mean.shape[1], count, -1).transpose(1, 2, 0)
        squares, batch = np.zeros_like(mean), max(1, _BATCH_NUMBERS // mean.size)
        centre = mean.astype(self.left.dtype)
        for first in range(0, count, batch):
            picks = slice(first, first + batch)
            gaps = self.left[picks, start:stop] @ loadings[picks]
            gaps += self.right[picks, None, :, 0]
            gaps -= centre if self.field is None else centre - self.field[picks, start:stop]
            squares += np.einsum("sij,sij->ij", gaps, gaps)
        return mean, squares / count

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        draws = self.latent(rows, cols)
        variance = draws.var(axis=0, dtype=np.float64) * len(draws) / max(len(draws) - 1, 1)
        if of == "value":
            variance += self._noise(rows, cols) ** 2 * self._tail_variance
        # Evenly spaced quantiles, scaled to unit variance, carry the spread through the frame.
        nodes = ndtri((np.arange(64)[:, None] + 0.5) / 64)
        latent = draws.mean(axis=0, dtype=np.float64) + nodes / nodes.std() * np.sqrt(variance)
        std: Array = self._in_units(latent, rows, cols, of).std(axis=0)
        if of == "value" and len(under := self._limits(rows, cols)[0]):
            std[under] = self.sample(rows[under], cols[under], of, self._every_draw).std(axis=0)
        return std

    def expected(self, rows: Array, cols: Array) -> Array:
        means, (under, limits) = self.mean(rows, cols), self._limits(rows, cols)
        if len(under):
            draws = self.sample(rows[under], cols[under], "value", self._every_draw)
            means[under] = np.minimum(draws.mean(axis=0), limits)
        return means

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        return np.array(
            [self._interval(rows, cols, abs(2 * q - 1), of)[int(q > 0.5)] for q in shares]
        )

    def _interval(self, rows: Array, cols: Array, level: float, of: Target) -> tuple[Array, Array]:
        """Half-widths of signal and noise add in squares: exact if normal, or if one dominates."""
        draws = self.latent(rows, cols)
        centre = draws.mean(axis=0, dtype=np.float64)
        draws -= centre.astype(draws.dtype)
        half = _half_width(draws, level)
        if of == "value":
            half = np.hypot(half, self._noise(rows, cols) * self._tail_quantile(level))
        ends = np.sort(self._in_units(np.stack([centre - half, centre + half]), rows, cols, of), 0)
        if of == "value" and len(under := self._limits(rows, cols)[0]):
            values = self.sample(rows[under], cols[under], of, self._every_draw)
            ends[:, under] = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return ends[0], ends[1]

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        latent = self.latent(rows, cols, picks).astype(np.float64)
        if of == "signal":
            return self._in_units(latent, rows, cols, of)
        spread = self._stretch(rows, cols) * np.sqrt(
            self.row_variances[picks[:, None], self._seen(rows, 0, picks)]
            * self.column_variances[picks[:, None], self._seen(cols, 1, picks)]
        )
        if self.tails.shape[1] > 1:
            chosen = cell_uniforms(self.seed + 1, rows, cols, picks)
            spread = (
                spread * np.sqrt(self.tails[0])[np.cumsum(self.tails[1])[:-1].searchsorted(chosen)]
            )
        shares = cell_uniforms(self.seed, rows, cols, picks)
        noise = spread * ndtri(shares)
        under, limits = self._limits(rows, cols)
        if len(under):
            signed = spread[:, under] * np.sign(self.frame.span[cols[under]])
            room = (self.frame.forward(limits, cols[under]) - latent[:, under]) / signed
            noise[:, under] = signed * normal_below(room, shares[:, under])
        values = self._in_units(latent + noise, rows, cols, of)
        values[:, under] = np.minimum(values[:, under], limits)
        return values

    def latent(self, rows: Array, cols: Array, picks: Array | None = None) -> Array:
        """(picks, cells) draws of the signal on the model's scale."""
        if picks is not None and self.correction is not None:
            return self.latent(rows, cols)[picks]  # A correction needs the mean of all the draws.
        picks = self._every_draw if picks is None else np.array(picks, np.int64)
        at = self._seen(rows, 0, picks), self._seen(cols, 1, picks)
        draws = paired_signal(self.left, self.right, *at, picks)
        if self.field is not None:
            draws += self.field[picks[:, None], *at]
        if self.correction is not None:
            centre, stretch = draws.mean(axis=0, dtype=np.float64), self._stretch(rows, cols)
            shift = np.where((rows >= 0) & (cols >= 0), self.correction.shift[rows, cols], 0)
            draws *= stretch.astype(draws.dtype)
            draws += (centre * (1 - stretch) + shift).astype(draws.dtype)
        return draws

    @property
    def _every_draw(self) -> Array:
        return np.arange(len(self.left))

    def _seen(self, lines: Array, axis: int, picks: Array) -> Array:
        """(picks, cells) positions with unseen ones replaced; (1, cells) if there is none."""
        seen = np.array(lines[None], np.int64)
        if (lines >= 0).all():
            return seen
        count, first = (self.right if axis else self.left).shape[1], np.zeros(1, np.int64)
        stand_ins = cell_uniforms(self.seed + 2 + axis, first, first, picks) * count
        return np.where(seen >= 0, seen, stand_ins.astype(np.int64))

    def _stretch(self, rows: Array, cols: Array) -> Array:
        if self.correction is None:
            return np.ones(())
        return np.where((rows >= 0) & (cols >= 0), self.correction.stretch[rows, cols], 1.0)

    @cached_property
    def _line_noise(self) -> tuple[Array, ...]:
        means = (
            v.mean(axis=0, dtype=np.float64) for v in (self.row_variances, self.column_variances)
        )
        return tuple(np.sqrt(np.append(mean, mean.mean())) for mean in means)

    def _noise(self, rows: Array, cols: Array) -> Array:
        """The standard deviation of noise in the first class of `tails`."""
        by_row, by_column = self._line_noise
        return np.asarray(by_row[rows] * by_column[cols] * self._stretch(rows, cols))

    @property
    def _tail_variance(self) -> float:
        return float(self.tails[0] @ self.tails[1])

    def _tail_quantile(self, level: float) -> float:
        """The half-width of the noise's central interval, over `_noise`."""
        spreads = np.sqrt(self.tails[0])
        trials = -ndtri((1 - level) / 2) * np.geomspace(1, spreads[-1], 200)
        outside = 2 * ndtr(-trials[:, None] / spreads) @ self.tails[1]
        return float(np.interp(level - 1, -outside, trials))

    def _through_frame(self, mean: Array, variance: Array, rows: Array, cols: Array) -> Array:
        """The expected value, in the data's units, of a normal signal plus the cell's noise."""
        if not self.frame.is_linear:
            variance = variance + self._noise(rows, cols) ** 2 * self._tail_variance
        return self.scale.clip(self.frame.expected(mean, np.sqrt(variance), cols), cols)

    def _in_units(self, latent: Array, rows: Array, cols: Array, of: Target) -> Array:
        if of == "signal":
            return self._through_frame(latent, np.zeros(()), rows, cols)
        return self.scale.snap(self.frame.back(latent, cols), cols)

    @cached_property
    def _censored_places(self) -> Array:
        assert self.censored is not None
        return np.asarray(
            self.censored.rows.astype(np.int64) * self.right.shape[1] + self.censored.cols
        )

    def _limits(self, rows: Array, cols: Array) -> tuple[Array, Array]:
        """Which of the cells are censored, as indices, and their limits."""
        if self.censored is None:
            return np.arange(0), np.empty(0)
        known, places = self._censored_places, rows.astype(np.int64) * self.right.shape[1] + cols
        found = known.searchsorted(places).clip(max=len(known) - 1)
        under = np.flatnonzero((known[found] == places) & (cols >= 0))
        return under, self.censored.limits[found[under]]


def _half_width(deviations: Array, level: float) -> Array:
    """(cells,) the `level` quantile of the sizes of (draws, cells) deviations from their mean."""
    count = len(deviations)
    if count < _FEWEST_FOR_QUANTILES:
        df = max(count - 1, 1)
        variance = np.square(deviations, dtype=np.float64).sum(axis=0) / df * (1 + 1 / count)
        return np.asarray(-stdtrit(df, (1 - level) / 2) * np.sqrt(variance))
    # Past what the draws can show, the tail is taken to be normal.
    place = min(round(level * (count + 1)), count - 8)
    place = max(place, count // 2)
    sizes = np.abs(np.ascontiguousarray(deviations.T))
    sizes.partition(place - 1, axis=1)
    ratio = ndtri((1 - level) / 2) / ndtri((1 - place / (count + 1)) / 2)
    return np.asarray(ratio * sizes[:, place - 1].astype(np.float64))
