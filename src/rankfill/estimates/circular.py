"""Directions in degrees, modelled through their cosines and sines."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import Declared
from rankfill.data.observations import Observations
from rankfill.estimates.base import Target, TypedPosterior


def turn(angles: Array | float, origin: Array) -> Array:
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
    components = [*columns.tolist(), *range(width, width + len(columns))]
    own_features = cells.features[1] and cells.features[1].take(np.r_[:width, columns])
    return replace(
        cells,
        shape=(cells.shape[0], width + len(columns)),
        rows=rows[order],
        cols=cols[order],
        values=np.append(values, np.sin(radians))[order],
        column_labels=labels and (*labels, *(f"sine of {labels[at]}" for at in columns)),
        declared={**cells.declared, **dict.fromkeys(components, Declared("continuous"))},
        times=(cells.times[0], None),
        features=(cells.features[0], own_features),
    )


@dataclass(frozen=True, eq=False)
class CircularPosterior:
    """The direction of (cosine, sine), which is a projected normal. Other columns pass through.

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
        starts = self.starts[self.columns.searchsorted(cols)]
        return np.asarray((np.degrees(np.arctan2(sines, cosines)) - starts) % 360 + starts)

    def _sines(self, cols: Array) -> Array:
        return np.asarray(self.width + self.columns.searchsorted(cols))

    def mean(self, rows: Array, cols: Array) -> Array:
        return self._with_angles(self.components.mean, rows, cols)

    def expected(self, rows: Array, cols: Array) -> Array:
        return self._with_angles(self.components.expected, rows, cols)

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        return self._with_angles(lambda r, c: self.components.sample(r, c, of, picks), rows, cols)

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

    def _turns(self, rows: Array, cols: Array, of: Target) -> tuple[Array, Array]:
        means, picks = self.mean(rows, cols), np.arange(np.prod(self.draw_shape))
        return means, turn(self.sample(rows, cols, of, picks), means)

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
