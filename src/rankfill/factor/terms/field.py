"""The field f: what is smooth along an ordered axis and is not of low rank.

A sensor drifts on its own. The field is an autoregression down the columns or along the rows,

    f_ij = Σ_lags slope·f_{i−di, j−dj} + innovation_ij,

whose innovations have the noise's own form: a weight for each row and column, and heavy tails that
keep jumps sharp.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.backends.passes import StoredResiduals
from rankfill.factor.noise import Noise
from rankfill.factor.state import State
from rankfill.factor.tails import PREDICTED, Tails
from rankfill.factor.terms import series
from rankfill.kernels.banded import draw_banded
from rankfill.kernels.noise import new_stream, standard_normals
from rankfill.threads import Threads

_LAGS = {
    (False, False): (),
    (True, False): ((1, 0), (2, 0)),
    (False, True): ((0, 1), (0, 2)),
}
_RELAX = -0.5
SLOPE_PRECISION = 4.0
EDGE_PRIOR = (1.0, 2.0)


@dataclass
class Field:
    values: Array
    """(rows, columns)."""
    lags: tuple[tuple[int, int], ...]
    slopes: Array
    """(lags,) the weight of the cell that many rows up and columns to the left."""
    noise: Noise
    edge: float = 1.0
    """Multiplies the precision of innovations whose lags reach outside the matrix."""

    @classmethod
    def add_to(cls, state: State, data: LocalBackend, axes: tuple[bool, bool]) -> None:
        """Start a field along one of the `axes`, or none, with most of the noise's variance."""
        slopes = np.array([0.9, 0.0] if any(axes) else [])
        noise, values = state.noise, np.zeros(data.shape, state.dtype)
        innovations = Noise.even(
            data.shape, np.exp(-np.log(noise.cols).mean()) / noise.rows.mean() / 3
        )
        if not data.noise_given:
            innovations.cols, innovations.shapes = noise.cols * 3, (np.inf, noise.shapes[1])
            innovations.level = noise.level * 3
            noise.cols[np.isnan(data.known_noise)] *= 4
            noise.level *= 4
        innovations.tails = Tails.light(values.ravel(), PREDICTED)
        state.terms.append(cls(values, _LAGS[axes], slopes, innovations, 0.3))

    @property
    def index(self) -> None:
        return None

    @property
    def axes(self) -> tuple[bool, bool]:
        return any(down for down, _ in self.lags), any(across for _, across in self.lags)

    def subtract(self, data: LocalBackend, cells: Array) -> None:
        cells -= self.values.take(data.places)

    def scores(self) -> Array:
        """(rows, columns) the innovations, each over its own standard deviation."""
        return np.asarray(_filtered(self.values, self._stencil()) * np.sqrt(self._precisions()))

    def update(
        self, state: State, data: LocalBackend, rng: np.random.Generator, threads: Threads
    ) -> None:
        """Draw the field, then the factors with the signal held fixed, then the parameters."""
        stencil, weights = self._stencil(), self._precisions()
        precision = data.on_grid(state.noise.precisions(data.by_row, state.dtype))
        residuals, errors = data.on_grid(state.residuals), _filtered(self.values, stencil)
        taps = [1.0, *(-self.slopes).tolist()]
        if self.axes[1]:
            turned = [
                each.T.copy() for each in (self.values, errors, weights, residuals, precision)
            ]
            _draw_lines(turned, taps, rng)
            self.values, errors, residuals = (turned[at].T.copy() for at in (0, 1, 3))
        else:
            _draw_lines([self.values, errors, weights, residuals, precision], taps, rng)
        state.residuals = residuals.take(data.places)

        # Where noise is small, the data pin the factors given the field and the field given the
        # factors. Only this step lets them trade.
        for axis in (0, 1):
            errors, left, right = series.redraw(state, axis, errors, weights, stencil, rng)
            self.values -= left @ right.T

        self._draw_slopes(weights, rng)
        errors = _filtered(self.values, self._stencil())
        self._draw_edge(errors, rng)
        spec, shapes_too = replace(state.spec, uneven_noise=True), state.sweeps % 4 == 3
        given = (errors.ravel(), self.noise, True, new_stream(rng), threads)
        innovations = StoredResiduals(data.whole.by_row, *given)
        self.noise.update(data.whole, innovations, spec, rng, threads, shapes_too=shapes_too)

    def _stencil(self) -> dict[tuple[int, int], float]:
        """The filter that turns the field into its innovations."""
        return {(0, 0): 1.0} | dict(zip(self.lags, (-self.slopes).tolist(), strict=True))

    def _edges(self) -> list[tuple[slice, slice]]:
        """The cells whose lags reach outside the matrix, as two parts that do not overlap."""
        down, across = np.max([(0, 0), *self.lags], axis=0).tolist()
        return [(slice(down), slice(None)), (slice(down, None), slice(across))]

    def _precisions(self) -> Array:
        dtype, noise = self.values.dtype, self.noise
        weights: Array = np.outer(noise.rows.astype(dtype), noise.cols.astype(dtype))
        if noise.cells is not None:
            weights *= noise.cells.reshape(weights.shape)
        for edge in self._edges():
            weights[edge] *= self.edge
        return weights

    def _draw_edge(self, errors: Array, rng: np.random.Generator) -> None:
        """Draw the edges' weight, and bring their innovations to the scale of the others."""
        (shape, rate), rows, cols, cells = (
            EDGE_PRIOR,
            self.noise.rows,
            self.noise.cols,
            self.noise.cells,
        )
        for edge in self._edges():
            squares = errors[edge] ** 2 * (
                1 if cells is None else cells.reshape(errors.shape)[edge]
            )
            shape, rate = (
                shape + squares.size / 2,
                rate + rows[edge[0]] @ squares @ cols[edge[1]] / 2,
            )
        self.edge = float(rng.gamma(shape) / rate)
        for edge in self._edges():
            errors[edge] *= self.edge**0.5

    def _draw_slopes(self, weights: Array, rng: np.random.Generator) -> None:
        count, values = len(self.lags), self.values
        design = np.zeros((count + 1, *values.shape), values.dtype)
        for layer, lag in zip(design, (*self.lags, (0, 0)), strict=True):
            later, earlier = _shifted(values.shape, lag)
            layer[later] = values[earlier]
        design *= np.sqrt(weights)
        design = design.reshape(count + 1, -1)
        # Neighbours are nearly collinear, so their differences from the cell keep the digits.
        design[:-1] -= design[-1]
        back = np.eye(count + 1)
        back[:-1, -1] = 1
        gram = back @ (design @ design.T) @ back.T
        root = np.linalg.cholesky(gram[:-1, :-1] + SLOPE_PRECISION * np.eye(count))
        whitened = np.linalg.solve(root, gram[:-1, -1]) + rng.standard_normal(count)
        self.slopes = np.linalg.solve(root.T, whitened)


def _shifted(shape: tuple[int, ...], lag: tuple[int, int]) -> tuple[tuple[slice, slice], ...]:
    """The cells that have a cell `lag` before them, and those earlier cells."""
    later = (slice(lag[0], None), slice(lag[1], None))
    return later, (slice(shape[0] - lag[0]), slice(shape[1] - lag[1]))


def _filtered(values: Array, stencil: dict[tuple[int, int], float]) -> Array:
    out = values.copy()
    for lag, slope in stencil.items():
        if lag != (0, 0):
            later, earlier = _shifted(values.shape, lag)
            out[later] += slope * values[earlier]
    return out


def _draw_lines(grids: list[Array], taps: list[float], rng: np.random.Generator) -> None:
    """Draw each column of the field whole, in place. `taps` filter it into its innovations."""
    values, errors, weights, residuals, precision = grids
    height, side, pulls = len(values), precision * residuals, weights * errors
    bands = np.zeros((3, *side.shape), values.dtype)
    bands[0] = precision
    for down, slope in enumerate(taps):
        side[: height - down] -= slope * pulls[down:]
        for nearer, other in enumerate(taps[: down + 1]):
            bands[down - nearer, : height - down] += slope * other * weights[down:]
    draw_banded(bands, side, standard_normals(rng, side.shape, values.dtype), _RELAX)
    values += side
    residuals -= side
    for down, slope in enumerate(taps):
        errors[down:] += slope * side[: height - down]
