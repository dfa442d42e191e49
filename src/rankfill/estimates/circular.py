"""Directions in degrees, modelled through their cosines and sines."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import Declared
from rankfill.data.observations import Observations
from rankfill.estimates.base import Target, TypedPosterior

_MOST_DRAWS = 400
"""Behind the scale of a cell's turns."""


def turn(angles: Array | float, origin: Array | float) -> Array:
    """The shortest turn from `origin` to `angles`, in [−180, 180)."""
    return np.asarray((angles - origin + 180) % 360 - 180)


def circular_columns(cells: Observations) -> Array:
    return np.array(sorted(at for at, own in cells.declared.items() if own.kind == "circular"), int)


def with_components(cells: Observations, columns: Array) -> Observations:
    """The cosine in each of those columns' place, and the sines as further columns."""
    width, own = cells.shape[1], np.isin(cells.cols, columns)
    radians, values = np.radians(cells.values[own]), cells.values.copy()
    values[own] = np.cos(radians)
    rows = np.append(cells.rows, cells.rows[own])
    cols = np.append(cells.cols, width + columns.searchsorted(cells.cols[own])).astype(np.int32)
    order, labels = np.argsort(rows, kind="stable"), cells.column_labels
    declared = dict(cells.declared)
    for sine, cosine in enumerate(columns.tolist(), width):
        declared |= {cosine: Declared("continuous"), sine: Declared("continuous", sine_of=cosine)}
    own_features = cells.features[1] and cells.features[1].take(np.r_[:width, columns])
    return replace(
        cells,
        shape=(cells.shape[0], width + len(columns)),
        rows=rows[order],
        cols=cols[order],
        values=np.append(values, np.sin(radians))[order],
        column_labels=labels and (*labels, *(f"sine of {labels[at]}" for at in columns)),
        declared=declared,
        times=(cells.times[0], None),
        features=(cells.features[0], own_features),
    )


@dataclass(frozen=True, eq=False)
class CircularPosterior:
    """A wrapped law about the mean m of (cosine, sine). Other columns pass through.

    The components' model spreads their variance V both along the circle and off it, while the data
    lie on it. So a draw's deviation along the circle is scaled to the variance log(1 + V / |m|²),
    that of the wrapped normal with the same ratio of V to |m|².

    Means and draws lie in [start, start + 360). Quantiles are turns from the mean, so they may pass
    either end: an interval across north is [−20, 15] or [340, 375].
    """

    components: TypedPosterior
    width: int
    columns: Array
    """(circular columns,) ascending."""
    starts: Array
    """(circular columns,) −180 where the data has negative angles, and else 0."""

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.components.draw_shape

    def _angles(self, cosines: Array, sines: Array, cols: Array) -> Array:
        return self._wrapped(np.degrees(np.arctan2(sines, cosines)), cols)

    def _wrapped(self, angles: Array, cols: Array) -> Array:
        starts = self.starts[self.columns.searchsorted(cols)]
        return np.asarray((angles - starts) % 360 + starts)

    def _sines(self, cols: Array) -> Array:
        return np.asarray(self.width + self.columns.searchsorted(cols))

    def mean(self, rows: Array, cols: Array) -> Array:
        return self._with_angles(self.components.mean, rows, cols)

    def expected(self, rows: Array, cols: Array) -> Array:
        return self._with_angles(self.components.expected, rows, cols)

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        out = np.array(self.components.sample(rows, cols, of, picks))
        if (own := np.isin(cols, self.columns)).any():
            means, turns = self._turns(rows[own], cols[own], of, picks)
            out[:, own] = self._wrapped(means + turns, cols[own])
        return out

    def _with_angles(self, ask: Any, rows: Array, cols: Array) -> Array:
        out, own = np.array(ask(rows, cols)), np.isin(cols, self.columns)
        if own.any():
            sines = ask(rows[own], self._sines(cols[own]))
            out[..., own] = self._angles(out[..., own], sines, cols[own])
        return out

    def mean_rows(self, start: int, stop: int) -> Array:
        both = self.components.mean_rows(start, stop)
        out = both[:, : self.width].copy()
        out[:, self.columns] = self._angles(
            out[:, self.columns], both[:, self.width :], self.columns
        )
        return out

    def _turns(
        self, rows: Array, cols: Array, of: Target, picks: Array | None = None
    ) -> tuple[Array, Array]:
        """(cells,) mean directions, and (draws, cells) turns from them: the `picks`, or many."""
        both, components = (cols, self._sines(cols)), self.components
        centres = np.array([1, 1j]) @ [components.mean(rows, each) for each in both]

        def deviations(draws: Array) -> Array:
            """Complex, with the imaginary part along the circle."""
            cosines, sines = (components.sample(rows, each, of, draws) for each in both)
            return np.asarray((cosines + 1j * sines - centres) * np.exp(-1j * np.angle(centres)))

        stored = int(np.prod(self.draw_shape))
        many = deviations(np.arange(0, stored, -(-stored // _MOST_DRAWS)))
        wanted = np.log1p(np.mean(np.abs(many) ** 2, axis=0) / (np.abs(centres) ** 2 + 1e-12))
        scales = np.sqrt(wanted / (np.mean(many.imag**2, axis=0) + 1e-300))
        turns = np.degrees(scales * (many if picks is None else deviations(picks)).imag)
        return self._angles(centres.real, centres.imag, cols), turn(turns, 0)

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        out, own = np.array(self.components.std(rows, cols, of)), np.isin(cols, self.columns)
        if own.any():
            out[own] = np.sqrt(np.mean(self._turns(rows[own], cols[own], of)[1] ** 2, axis=0))
        return out

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        out = np.array(self.components.quantile(rows, cols, shares, of))
        if (own := np.isin(cols, self.columns)).any():
            means, turns = self._turns(rows[own], cols[own], of)
            out[:, own] = means + np.quantile(turns, shares, axis=0)
        return out

    def probabilities(self, rows: Array, column: int) -> Array:
        return self.components.probabilities(rows, column)

    def condition(self, cells: Observations) -> CircularPosterior:
        """Of new rows, where `components` is the law that `new_rows` gave."""
        law: Any = self.components
        return replace(self, components=law.condition(with_components(cells, self.columns)))

    @property
    def new_rows(self) -> Any:
        """There only if the components have it."""
        law = getattr(self.components, "new_rows")  # noqa: B009
        return lambda: replace(self, components=law())
