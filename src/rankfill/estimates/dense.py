"""A posterior held cell by cell: moments over every iteration, and thinned draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from rankfill.arrays import Array
from rankfill.estimates.base import Target
from rankfill.kernels.noise import cell_normals

_CHUNK_NUMBERS = 2**20
# With this many draws beyond it, a quantile of the draws gets the same weight as the normal one.
_TAIL_DRAWS = 20


@dataclass(frozen=True, eq=False)
class DensePosterior:
    """A `Posterior` for the samplers that move a whole matrix."""

    means: Array
    """(rows, columns)."""
    stds: Array
    """(rows, columns) of the signal."""
    anchor: Array
    """(rows, columns)."""
    scale: float
    deviations: Array
    """(chains, draws, rows, columns) float32. A draw of the signal is anchor + scale·deviation."""
    noises: Array
    """(chains, draws) the noise's standard deviation in each stored draw."""
    unseen_mean: float
    unseen_std: float
    """The normal law of the signal in a row or column that the fit never saw."""
    seed: int

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.deviations.shape[0], self.deviations.shape[1]

    def mean(self, rows: Array, cols: Array) -> Array:
        return np.where((rows < 0) | (cols < 0), self.unseen_mean, self.means[rows, cols])

    def mean_rows(self, start: int, stop: int) -> Array:
        return self.means[start:stop].copy()

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        signal = np.where((rows < 0) | (cols < 0), self.unseen_std, self.stds[rows, cols])
        return signal if of == "signal" else np.hypot(signal, np.sqrt(np.mean(self.noises**2)))

    def expected(self, rows: Array, cols: Array) -> Array:
        return self.mean(rows, cols)

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        """Quantiles of the stored draws, shrunk to the normal ones while few draws lie beyond."""
        tail, picks = np.minimum(shares, 1 - shares)[:, None], np.arange(self.noises.size)
        trust = tail * len(picks) / (tail * len(picks) + _TAIL_DRAWS)
        ends: Array = self.mean(rows, cols) + ndtri(shares)[:, None] * self.std(rows, cols, of)
        # The k-th of n ordered draws has, on average, k / (n + 1) of the law below it.
        places = np.clip(shares * (len(picks) + 1) - 1, 0, len(picks) - 1)
        below, above = np.floor(places).astype(int), np.ceil(places).astype(int)
        width = max(1, _CHUNK_NUMBERS // len(picks))
        for start in range(0, len(rows), width):
            part = slice(start, start + width)
            ordered = self.sample(rows[part], cols[part], of, picks).T.copy()
            ordered.sort(axis=1)
            quantiles = ordered[:, below] + (places % 1) * (ordered[:, above] - ordered[:, below])
            ends[:, part] += trust * (quantiles.T - ends[:, part])
        return ends

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        chain, draw = np.divmod(picks[:, None] % self.noises.size, self.draw_shape[1])
        draws: Array = self.deviations[chain, draw, rows, cols].astype(np.float64)
        draws *= self.scale
        draws += self.anchor[rows, cols]
        if (unseen := (rows < 0) | (cols < 0)).any():
            normals = cell_normals(self.seed + 1, rows[unseen], cols[unseen], picks)
            draws[:, unseen] = self.unseen_mean + self.unseen_std * normals
        if of == "value":
            draws += self.noises[chain, draw] * cell_normals(self.seed, rows, cols, picks)
        return draws
