"""The predictive law of a picture's pixels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from rankfill.arrays import Array
from rankfill.estimates.base import Target
from rankfill.pictures.field import band_normals, edge_directions, field_normals
from rankfill.pictures.uncertainty import NORMAL_END

_NODES = np.linspace(-6, 6, 49)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_CHUNK_CELLS = 2**12
_CHUNK_PICKS = 64


@dataclass(frozen=True, eq=False)
class PicturePosterior:
    """A `Posterior` for a matrix whose column x·bands + b is band b of the pixels at x.

    A pixel is centre + width · z · exp(tail · (z² − z₉₅²) / 2), clipped to its band's range, for a
    standard normal z: Tukey's h law, scaled so that the tail does not move its 90% interval.
    A row or column that the fit never saw has no place in the picture, and gets the normal law of
    its band's pixels.
    """

    centres: Array
    """(height, width, bands), as are the next three, which are float32."""
    widths: Array
    """Of the signal, in units of `scale`."""
    tails: Array
    coarseness: Array
    """The share of the signal's variance that neighbouring pixels have in common."""
    scale: float
    error_loadings: Array
    """(bands, planes) with rows of unit length: a root of the errors' correlation."""
    noise_loadings: Array
    """(bands, planes) a root of the noise's covariance, in units of `scale`."""
    low: Array
    """(bands,), as is `high`."""
    high: Array
    draw_shape: tuple[int, int]
    """Draws are made when they are asked for, and are independent."""
    seed: int

    interpolates: ClassVar[bool] = True
    """Empty rows and columns are filled from their neighbours."""

    def mean(self, rows: Array, cols: Array) -> Array:
        return self._moments(rows, cols, "signal")[0]

    def mean_rows(self, start: int, stop: int) -> Array:
        width = self.centres[0].size
        rows, cols = np.arange(start, stop).repeat(width), np.tile(np.arange(width), stop - start)
        return self.mean(rows, cols).reshape(stop - start, width)

    def expected(self, rows: Array, cols: Array) -> Array:
        return self._moments(rows, cols, "value")[0]

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        return self._moments(rows, cols, of)[1]

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        return self._at(ndtri(shares)[:, None], *self._law(rows, cols, of))

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        normals = np.empty((len(picks), len(rows)))
        for start in range(0, len(rows), _CHUNK_CELLS):
            for first in range(0, len(picks), _CHUNK_PICKS):
                some, part = slice(first, first + _CHUNK_PICKS), slice(start, start + _CHUNK_CELLS)
                normals[some, part] = self._normals(rows[part], cols[part], of, picks[some])
        return self._at(normals, *self._law(rows, cols, of))

    def _normals(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        across, bands = np.divmod(cols, len(self.low))
        shape = (self.coarseness[rows, across, bands], self._directions[:, rows, across])
        seed = 4 * self.seed
        signal = field_normals(seed, rows, across, bands, *shape, self.error_loadings, picks)
        if of == "signal":
            return signal
        noise = band_normals(seed + 3, rows, across, self.noise_loadings, picks)
        signal *= self._law(rows, cols, "signal")[1]
        signal += self.scale * noise[:, np.arange(len(rows)), bands]
        return np.asarray(signal / np.maximum(self._law(rows, cols, of)[1], np.finfo(float).tiny))

    def _law(self, rows: Array, cols: Array, of: Target) -> tuple[Array, Array, Array, Array]:
        """(cells,) centres, widths, tails and bands."""
        places, bands = rows * self.centres[0].size + cols, cols % len(self.low)
        centres, widths, tails = (
            array.take(places, mode="clip").astype(np.float64)
            for array in (self.centres, self.widths, self.tails)
        )
        if (unseen := (rows < 0) | (cols < 0)).any():
            centres[unseen], widths[unseen] = self._band_moments[:, bands[unseen]]
            tails[unseen] = 0
        if of == "value":
            variances = widths**2 + np.sum(self.noise_loadings**2, axis=1)[bands]
            tails *= widths**2 / np.maximum(variances, np.finfo(float).tiny)
            widths = np.sqrt(variances)
        return centres, self.scale * widths, tails, bands

    def _at(
        self, normals: Array, centres: Array, widths: Array, tails: Array, bands: Array
    ) -> Array:
        errors = widths * normals * np.exp(tails * (normals**2 - NORMAL_END**2) / 2)
        return np.asarray(np.clip(centres + errors, self.low[bands], self.high[bands]))

    def _moments(self, rows: Array, cols: Array, of: Target) -> tuple[Array, Array]:
        """Means and deviations: exact far from the range's ends, and by quadrature near them."""
        law = centres, widths, tails, bands = self._law(rows, cols, of)
        deviations = widths * np.exp(-tails * NORMAL_END**2 / 2) * (1 - 2 * tails) ** -0.75
        room = np.minimum(centres - self.low[bands], self.high[bands] - centres)
        near = np.flatnonzero(room < 8 * deviations)
        for start in range(0, len(near), _CHUNK_CELLS):
            part = near[start : start + _CHUNK_CELLS]
            values = self._at(_NODES, *(array[part, None] for array in law))
            means = np.sum(values * _WEIGHTS, axis=1)
            deviations[part] = np.sqrt(np.sum((values - means[:, None]) ** 2 * _WEIGHTS, axis=1))
            centres[part] = np.clip(means, self.low[bands[part]], self.high[bands[part]])
        return centres, deviations

    @cached_property
    def _directions(self) -> Array:
        return edge_directions(np.nansum(self.centres, axis=2) / self.scale)

    @cached_property
    def _band_moments(self) -> Array:
        return np.array([self.centres.mean((0, 1)), self.centres.std((0, 1)) / self.scale])
