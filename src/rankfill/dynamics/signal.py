"""What each cell's neighbours say of it: the signal under it, and its spread within a cycle.

If y is a signal plus white noise of variance σ², and has the precision Q, the noise given y has the
mean σ²Qy and the variance σ² − σ⁴Q. The data only bound σ², by the floor of the series' spectrum
given the others (Hillmer and Tiao, 1982), which is read off the upper half of the frequencies.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics import seasonal
from rankfill.dynamics.conditional import Whitening
from rankfill.dynamics.learning import Fitted

_NOISE_SHARE = 0.9
"""Of its bound. At the bound itself, a signal would be claimed to be known exactly."""
_PRIOR_CYCLES = 4.0


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each cell against its mean given all the others. Arrays are (steps, series)."""

    fitted: Fitted
    whitening: Whitening
    errors: Array
    precisions: Array

    @classmethod
    def of(cls, fitted: Fitted) -> Residuals:
        whitening = Whitening(fitted.design, fitted.parameters)
        shocks = whitening.shocks(fitted.filled(fitted.law.mean) - fitted.design.seasonal)
        errors, precisions = whitening.gradient(whitening.whitened(shocks)), whitening.diagonal()
        errors /= precisions
        return cls(fitted, whitening, errors, precisions)

    def phase_spreads(self) -> Array:
        """(holes,) how much more than usual a series errs at that phase of its shortest cycle."""
        block = self.fitted.design.block
        if not block.periods:
            return np.ones(len(self.fitted.law.mean))
        sizes, seen, period = np.abs(self.errors), 1.0 * ~block.holes, block.periods[0]
        sizes *= np.sqrt(self.precisions)
        sizes /= (sizes * seen).sum(axis=0) / seen.sum(axis=0) + 1e-300
        bins, memory = seasonal.coarse_bins(2 * period), seasonal.LONG_MEMORY
        excess = block.by_clock(
            lambda clock: clock.phase_mean(sizes - 1, seen, period, bins, memory, _PRIOR_CYCLES)
        )
        return np.asarray(1 + excess[block.holes])

    def noise_variances(self) -> Array:
        """(series,) σ² at a step of weight 1."""
        if not self.whitening.has_even:
            return self.fitted.design.filters.nuggets
        width = self.errors.shape[1]
        lags = np.arange(len(self.whitening.matrices) + 1)
        precision = self.whitening.even_precision().reshape(len(lags), width, len(lags), width)
        waves = np.cos(np.linspace(np.pi / 2, np.pi, 17)[:, None, None] * (lags[:, None] - lags))
        return np.asarray(_NOISE_SHARE / np.einsum("wlm,ljmj->wj", waves, precision).mean(axis=0))

    def signal(self) -> tuple[Array, Array, Array]:
        """Each observed cell's signal, its standard deviation, and that of any cell's noise."""
        noise = np.outer(1 / self.fitted.parameters.weights, self.noise_variances())
        shares = (noise * self.precisions).clip(max=_NOISE_SHARE)
        mean = self.fitted.design.block.values - shares * self.errors
        np.divide(shares, self.precisions, out=noise)
        spread = np.sqrt(noise * (1 - shares))
        return mean, spread, np.sqrt(noise, out=noise)
