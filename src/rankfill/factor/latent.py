"""What a fit says about latent cells z = signal + noise, before any column's type is applied."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from rankfill.arrays import Array

_NEWTON_STEPS = 10


@dataclass(frozen=True, eq=False)
class Marginal:
    """Each cell's own law: z ~ Σ_c shares_c N(mean, variance + noise_c)."""

    mean: Array
    """(cells,) of the signal, as is `variance`."""
    variance: Array
    noise: Array
    """(classes, cells) variances."""
    shares: Array
    """(classes,)."""

    @cached_property
    def spreads(self) -> Array:
        """(classes, cells) standard deviations of z."""
        return np.asarray(np.sqrt(self.variance + self.noise) + 1e-150)

    def take(self, cells: Array) -> Marginal:
        return Marginal(self.mean[cells], self.variance[cells], self.noise[:, cells], self.shares)

    def given(self, signal: Array) -> Marginal:
        """The law if the signal were known."""
        return replace(self, mean=signal, variance=np.zeros(len(signal)))

    def cdf(self, z: Array) -> Array:
        """P(cell ≤ z), for z of shape (..., cells)."""
        return np.asarray(self.shares @ ndtr((z - self.mean)[..., None, :] / self.spreads))

    def quantile(self, shares: Array) -> Array:
        """For shares of shape (count, 1) or (count, cells). Newton's method on the log tail."""
        tail = np.clip(np.minimum(shares, 1 - shares), 1e-300, 0.5)
        reach = least = -ndtri(tail) * self.spreads[0]
        most = -ndtri(tail) * self.spreads[-1]
        for _ in range(_NEWTON_STEPS if len(self.shares) > 1 else 0):
            scores = reach[:, None] / self.spreads
            beyond = self.shares @ ndtr(-scores)
            density = self.shares @ (normal_density(scores) / self.spreads)
            reach = np.clip(reach + np.log(beyond / tail) * beyond / density, least, most)
        return np.asarray(self.mean + np.sign(shares - 0.5) * reach)


class Latents(Protocol):
    """The posterior of the latent cells. `rows` and `cols` are paired; −1 is an unseen line."""

    @property
    def draw_shape(self) -> tuple[int, int]: ...

    def marginal(self, rows: Array, cols: Array) -> Marginal: ...

    def noise(self, rows: Array, cols: Array) -> Array:
        """(classes, cells) that part of the marginal."""

    def block(self, start: int, stop: int) -> Latents:
        """The same, prepared for questions about whole rows start:stop."""

    def signal(self, rows: Array, cols: Array, picks: Array | None = None) -> Array:
        """(picks, cells) joint draws. Without `picks`, enough to average over."""

    def spread(self, rows: Array, cols: Array, picks: Array) -> Array:
        """(picks, cells) the standard deviation of the noise in those draws."""

    def uniforms(self, rows: Array, cols: Array, picks: Array) -> Array:
        """(picks, cells) the quantile at which the noise of each draw stands."""


def draw_latent(latents: Latents, rows: Array, cols: Array, picks: Array) -> Array:
    """(picks, cells) joint draws of z."""
    noise = latents.spread(rows, cols, picks) * ndtri(latents.uniforms(rows, cols, picks))
    return np.asarray(latents.signal(rows, cols, picks) + noise)


def normal_density(z: Array) -> Array:
    return np.asarray(np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


def normal_below(limit: Array, share: Array) -> Array:
    """The `share` quantile of a standard normal given that it is below `limit`, however far out."""
    return np.asarray(np.minimum(ndtri_exp(np.log(share) + log_ndtr(limit)), limit))
