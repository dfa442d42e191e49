"""The scale on which each series is modelled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics.limits import SIDES

_MIN_SKEWNESS = 1.0
_MIN_SLOPE = 0.35
_HIGHEST_SPIKE = 6.0


@dataclass(frozen=True, eq=False)
class Scales:
    """z = (y − centre) / spread, with √y for y where `root` is set. Arrays are (series,)."""

    root: Array
    centre: Array
    spread: Array
    """0 for a constant series."""

    @classmethod
    def of(cls, values: Array) -> Scales:
        """From (steps, series) values with NaN in the holes."""
        signs = np.array([_signs_for_root(series) for series in values.T])
        root: Array = signs[:, 0] & signs[:, 1]
        # Most series of one kind go together, which keeps them linear in each other.
        if root.mean() >= 0.5:
            root = signs[:, 0] | signs[:, 1]
        centre, spread = np.zeros((2, len(root)))
        for j, series in enumerate(values.T):
            seen = series[~np.isnan(series)]
            seen = np.sqrt(seen) if root[j] else seen
            if np.ptp(seen) == 0:
                centre[j] = seen[0]
                continue
            # Trimmed, so that a wild cell does not shrink all the others to nothing.
            inner = seen.clip(*np.quantile(seen[:: 1 + len(seen) // 50_000], [0.01, 0.99]))
            centre[j], spread[j] = inner.mean(), inner.std() if np.ptp(inner) else seen.std()
        return cls(root, centre, spread)

    @property
    def slopes(self) -> Array:
        """(series,) dy/dz at z = 0."""
        return np.asarray(self.spread * np.where(self.root, 2 * self.centre, 1))

    def forward(self, values: Array, rng: np.random.Generator) -> Array:
        """(steps, series) z, in place. A constant series becomes noise, which informs no other."""
        np.sqrt(values, out=values, where=self.root)
        values -= self.centre
        values /= np.where(self.spread > 0, self.spread, 1)
        values[:, self.spread == 0] += rng.standard_normal((len(values), (self.spread == 0).sum()))
        for series in values.T:
            _clip_spikes(series)
        return values

    def standardised(self, values: Array, series: Array) -> Array:
        """(cells,) z of any values, such as another model's fills."""
        own = np.where(self.root[series], np.sqrt(values.clip(0)), values) - self.centre[series]
        return np.asarray(own / np.where(self.spread > 0, self.spread, np.inf)[series])

    def margins(self, limits: Array, series: Array, centres: Array, spreads: Array) -> Array:
        """(2, cells) by how many `spreads` the `centres` lie within each of the `limits`."""
        bounded = np.isfinite(limits) & (self.spread[series] > 0)
        z = self.standardised(np.where(bounded, limits, 0), series)
        return np.where(bounded, SIDES * (z - centres) / (spreads + 1e-12), np.inf)

    def back(self, z: Array, series: Array) -> Array:
        """(..., cells) values."""
        out: Array = self.centre[series] + self.spread[series] * z
        return np.where(self.root[series], np.maximum(out, 0) ** 2, out) if self.root.any() else out


def _clip_spikes(series: Array) -> None:
    """Bring a lone value within reach of its neighbours, or every average would carry it."""
    seen = np.flatnonzero(~np.isnan(series))
    sides = np.pad(series[seen], 1, mode="reflect")
    low, high = np.minimum(sides[:-2], sides[2:]), np.maximum(sides[:-2], sides[2:])
    series[seen] = series[seen].clip(low - _HIGHEST_SPIKE, high + _HIGHEST_SPIKE)


def _signs_for_root(series: Array) -> tuple[bool, bool]:
    """Whether a positive series is skewed, and whether it moves more the higher it is."""
    pairs = np.stack([series[1:], series[:-1]])[:, :: 1 + len(series) // 20_000]
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if pairs.shape[1] < 40 or np.nanmin(series) < 0:
        return False, False
    levels, moves = pairs.mean(axis=0), np.abs(pairs[0] - pairs[1])
    deviations = levels.clip(max=np.quantile(levels, 0.99))
    deviations -= deviations.mean()
    skewed = np.mean(deviations**3) > _MIN_SKEWNESS * np.mean(deviations**2) ** 1.5
    low, _, high = np.array_split(np.argsort(levels), 3)
    rise = levels[high].mean() / (levels[low].mean() + 1e-300)
    return skewed, moves[high].mean() > moves[low].mean() * min(rise, 1e6) ** _MIN_SLOPE
