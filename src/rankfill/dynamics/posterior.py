"""The law of every cell of a set of series."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.dynamics import limits
from rankfill.dynamics.grid import Grid
from rankfill.dynamics.scales import Scales
from rankfill.dynamics.validation import ErrorLaw
from rankfill.estimates.base import Target
from rankfill.kernels.noise import cell_normals

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


@dataclass(frozen=True, eq=False)
class SeriesPosterior:
    """A cell is link(centre + spread·error(Z)), with the Z of all holes jointly normal.

    The link undoes the series' scale, and keeps to what the column's type allows. An unseen step
    has the series' overall law.
    """

    grid: Grid
    scales: Scales
    types: ColumnTypes
    limits: Array
    """(2, columns) the bounds of the columns' types."""
    firm: Array
    """(2, columns) the log odds that each is real."""
    centres: Array
    """(steps, series) of the signal."""
    signal_spreads: Array
    """(steps, series)."""
    slots: Array
    """(steps, series) each hole's place in `spreads` and `normals`; −1 at an observed cell."""
    spreads: Array
    """(holes,) of the values."""
    normals: Array
    """(chains, draws, holes) Z."""
    error: ErrorLaw
    seed: int

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.normals.shape[0], self.normals.shape[1]

    def covers(self, rows: Array, cols: Array) -> Array:
        return self.grid.covers(rows, cols)

    def mean(self, rows: Array, cols: Array) -> Array:
        return _Cells(self, rows, cols, "value").mean()

    def mean_rows(self, start: int, stop: int) -> Array:
        rows, cols = np.indices((stop - start, len(self.types))).reshape(2, -1)
        return self.mean(start + rows, cols).reshape(stop - start, -1)

    def expected(self, rows: Array, cols: Array) -> Array:
        return self.mean(rows, cols)

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        values = _Cells(self, rows, cols, of).at(_NODES[:, None], rounded=False)
        return np.asarray(np.sqrt(_WEIGHTS @ (values - _WEIGHTS @ values) ** 2))

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        return _Cells(self, rows, cols, of).at(ndtri(shares)[:, None], rounded=of == "value")

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        cells, stored = _Cells(self, rows, cols, of), int(np.prod(self.draw_shape))
        holes, others = cells.slots >= 0, cells.slots < 0
        normals = np.empty((len(picks), len(rows)))
        normals[:, others] = cell_normals(self.seed, rows[others], cols[others], picks)
        if holes.any():
            # A draw that is used again is mixed with another, which keeps its law.
            flat, laps = self.normals.reshape(stored, -1), picks[:, None] // stored
            own, other = (
                flat[(picks[:, None] + k) % stored, cells.slots[holes]] for k in (0, laps)
            )
            normals[:, holes] = np.where(laps % stored == 0, own, (own - other) / np.sqrt(2))
        return cells.at(normals, rounded=of == "value")

    def probabilities(self, rows: Array, column: int) -> Array:
        cells = _Cells(self, rows, np.full(len(rows), column), "value")
        levels, scales, series = np.array(self.types[column].levels), self.scales, cells.series
        z = scales.standardised(((levels[1:] + levels[:-1]) / 2)[:, None], series)
        scores = (z - cells.centres) / (cells.spreads * self.error.width + 1e-300)
        below = ndtr(np.arcsinh(scores * self.error.tail) / self.error.tail)
        return np.asarray(np.diff(below, axis=0, prepend=0, append=1).T)


class _Cells:
    """The law of some cells. Arrays are (cells,)."""

    def __init__(self, posterior: SeriesPosterior, rows: Array, cols: Array, of: Target) -> None:
        self.posterior, self.cols = posterior, cols
        steps, self.series = posterior.grid.locate(rows, cols)
        unseen = steps < 0
        self.slots = np.where(unseen, -1, posterior.slots[steps, self.series])
        self.centres = np.where(unseen, 0.0, posterior.centres[steps, self.series].astype(float))
        self.spreads = np.where(unseen, 1.0, posterior.signal_spreads[steps, self.series])
        if of == "value":
            holes = self.slots >= 0
            self.spreads[holes] = posterior.spreads[self.slots[holes]]
        self.centres[self.series < 0] = np.nan

    def at(self, normals: Array, *, rounded: bool, cells: Array | slice = slice(None)) -> Array:
        """(count, cells) values at (count, cells) or (count, 1) values of Z."""
        posterior, cols, series = self.posterior, self.cols[cells], self.series[cells]
        centres, spreads, back = self.centres[cells], self.spreads[cells], posterior.scales.back
        values = back(centres + spreads * posterior.error(normals), series)
        ends, odds = posterior.limits[:, cols], posterior.firm[:, cols]
        margins = posterior.scales.margins(ends, series, centres, spreads * posterior.error.width)
        for side, outward in enumerate(limits.SIDES[:, 0]):
            crossed = outward * values > outward * ends[side]
            at = np.nonzero(crossed)[1]
            scores = outward * np.broadcast_to(normals, values.shape)[crossed]
            scores = outward * limits.beyond(scores, odds[side, at], margins[side, at])
            free = back(centres[at] + spreads[at] * posterior.error(scores), series[at])
            values[crossed] = outward * np.maximum(outward * free, outward * ends[side, at])
        kinds = posterior.types.index[cols]
        for index in np.unique(kinds) if rounded else ():
            kind, own = posterior.types.distinct[index], kinds == index
            if kind.levels:
                levels = np.array(kind.levels)
                nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, values[:, own])
                # Where the scale has given way, its levels go on at their mean spacing.
                step = np.ptp(levels) / max(len(levels) - 1, 1) or 1.0
                past = values[:, own] - values[:, own].clip(levels[0], levels[-1])
                values[:, own] = levels[nearest] + step * np.round(past / step)
            elif kind.step:
                values[:, own] = np.round(values[:, own] / kind.step) * kind.step + 0.0
        return np.asarray(values)

    def mean(self) -> Array:
        """The centre where the link is straight, and else by Gauss-Hermite quadrature."""
        posterior = self.posterior
        out = posterior.scales.back(self.centres, self.series)
        reach = posterior.error(np.array(5.0)) * self.spreads * posterior.scales.spread[self.series]
        low, high = posterior.limits[:, self.cols]
        bent = posterior.scales.root[self.series] | (out - reach < low) | (out + reach > high)
        at = np.flatnonzero(bent & (reach > 0))
        out[at] = _WEIGHTS @ self.at(_NODES[:, None], rounded=False, cells=at)
        return out
