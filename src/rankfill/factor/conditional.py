"""The latent posterior of rows given their own cells and a law. No draw is stored for any row."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.factor import tails
from rankfill.factor.draws import FactorDraws
from rankfill.factor.latent import Marginal
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.new_rows import RowLaw
from rankfill.factor.rows import RowStates, row_model, runs, working_room
from rankfill.kernels.condition import RowCells, RowModel, signal_moments, signal_roots
from rankfill.kernels.noise import cell_normals, cell_uniforms
from rankfill.kernels.rows import SINGLE_PRECISION_LIMIT, Pattern, pack, solve_rows

_LAW_DRAWS = 16
_LOG_WEIGHT = 2.0
"""The most. One step overshoots for a row that is far from typical."""


@dataclass(frozen=True, eq=False)
class Conditional:
    """Row −1 has no cell. Column −1 is one of the columns, taken at random."""

    law: RowLaw
    encoding: Encoding
    cells: RowCells
    kept_numbers: int = 2**23
    """The states of all rows are kept if they take no more. Else each question finds its own."""
    features: Array | None = None
    """(rows + 1, features) for the law's trend."""

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.law.draw_shape

    @property
    def column_noise(self) -> Array:
        """(columns,) standard deviations in an average row."""
        inflation = np.where(self._measured[:-1], self._tails[0] @ self._tails[1], 1)
        return np.asarray(np.sqrt(self.law.pooled.noise * inflation))

    def of_rows(self, cells: RowCells, features: Array | None) -> Conditional:
        """Other rows under the same law, whose preparation takes far longer than one row does."""
        other = replace(self, cells=cells, features=features)
        vars(other).update(_model=self._model, _doubt=self._doubt, _measured=self._measured)
        return other

    def block(self, start: int, stop: int) -> Conditional:
        return self

    def about(self, rows: Array, cols: Array) -> Conditional:
        """The same, with those rows conditioned once for all the questions about these cells."""
        found, other = self._states(rows)[0], copy(self)
        vars(other)["_kept_states"] = found
        return other

    def marginal(self, rows: Array, cols: Array) -> Marginal:
        found, places = self._states(rows)
        mean, variance = self._moments(found, places, cols)
        shift, doubt, noise = self._effects(rows, cols)
        scales = self._scales(found, places, cols)
        multipliers = np.where(self._measured[cols], self._tails[0, :, None], 1)
        noise = (noise + multipliers * self._model.noise[cols]) * scales
        variance = (variance + self._doubt[cols]) * scales + doubt
        return Marginal(mean + shift + self._model.mean[cols], variance, noise, self._tails[1])

    def mean(self, rows: Array, cols: Array) -> Array:
        return self.marginal(rows, cols).mean

    def noise(self, rows: Array, cols: Array) -> Array:
        return self.marginal(rows, cols).noise

    def signal(self, rows: Array, cols: Array, picks: Array | None = None) -> Array:
        found, places = self._states(rows)
        shift, doubt, _ = self._effects(rows, cols)
        mean = self._moments(found, places, cols)[0] + self._model.mean[cols]
        spreads = np.sqrt(self._scales(found, places, cols))
        if picks is None:
            size, model = found.means.shape[1], self._model
            roots, room = np.empty((len(rows), size)), np.empty(found.states.shape[1:])
            signal_roots(found.states, model.loadings, places, _wrapped(cols, model), room, roots)
            roots = np.column_stack([roots, np.sqrt(self._doubt[cols] + doubt)]) * spreads[:, None]
            # Row by row, since a matrix product's rounding would depend on the other rows.
            return np.asarray(mean + shift + np.einsum("sk,ck->sc", _normals(size + 1), roots))
        distinct, places = np.unique(places, return_inverse=True)
        out = np.empty((len(picks), len(rows)))
        for at, (offsets, loadings, factors) in enumerate(self._factors(found, distinct, picks)):
            out[at] = offsets[cols] + np.einsum("ck,ck->c", factors[places], loadings[cols])
            if (cols < 0).any():
                stand_in = int(
                    self.uniforms(cols[:1] * 0, cols[:1] * 0, picks[at, None]).item()
                    * (len(offsets) - 1)
                )
                out[at, cols < 0] = (
                    offsets[stand_in] + factors[places[cols < 0]] @ loadings[stand_in]
                )
        out = mean + shift + spreads * (out - mean)
        for groups in self._groups(rows).T:  # A known group's doubt is shared by its rows.
            own = np.sqrt(self._model.effects[1, groups, cols] * ~self._new_groups[groups])
            out += own * cell_normals(self.law.seed + 6, groups, cols, picks)
        return np.asarray(out)

    def spread(self, rows: Array, cols: Array, picks: Array) -> Array:
        noise, draws = self.noise(rows, cols), self.law.draws.noise
        ratios = _with_mean(draws / self.law.pooled.noise, axis=1)
        variances = noise[0]
        if len(noise) > 1:
            shares = cell_uniforms(self.law.seed + 1, rows, cols, picks)
            classes = np.cumsum(self._tails[1])[:-1].searchsorted(shares)
            variances = noise[classes, np.arange(len(rows))]
        return np.asarray(np.sqrt(variances * ratios[picks[:, None] % len(draws), cols]))

    def uniforms(self, rows: Array, cols: Array, picks: Array) -> Array:
        return cell_uniforms(self.law.seed + 5, rows, cols, picks)

    def as_draws(self) -> FactorDraws:
        """A few joint draws of the transpose, with all of its columns' factors."""
        rows, picks = np.arange(self._height), np.arange(_LAW_DRAWS)
        found, places = self._states(rows)
        offsets, loadings, factors = map(
            np.array, zip(*self._factors(found, places, picks), strict=True)
        )
        noise = self.law.draws.noise[picks % len(self.law.draws.noise)]
        return FactorDraws(
            chains=1,
            left=np.dstack([offsets, loadings])[:, :-1],
            right=np.pad(factors, ((0, 0), (0, 0), (1, 0))),
            row_variances=noise,
            column_variances=np.tile(self._scales(found, places, 0 * rows), (len(picks), 1)),
            tails=self._tails,
            measured=np.full(len(rows), self._measured[0]),
            seed=self.law.seed,
        )

    def _factors(
        self, found: RowStates, places: Array, picks: Array
    ) -> Iterator[tuple[Array, Array, Array]]:
        """For each pick, the columns' means and loadings and a draw of those rows' factors.

        Every site stays a normal observation of its cell, so a draw takes one ridge regression.
        """
        rows, draws, model = found.rows[places], self.law.draws, self._model
        precisions, pulls = found.sites[runs(found.starts, places)].T
        cols = self._cells.cols[runs(self._cells.starts, rows)]
        pattern = Pattern(np.append(0, np.cumsum(np.diff(found.starts)[places])), cols)
        size, strength = draws.loadings.shape[2], np.sum(model.loadings.T**2 / model.noise)
        dtype = np.float32 if strength < SINGLE_PRECISION_LIMIT else np.float64
        values = (pulls / np.where(precisions > 0, precisions, 1)).astype(dtype)
        given = {"precision": np.ones((1, size), dtype), "cell_weights": precisions.astype(dtype)}
        pairs = np.repeat(rows, size), np.tile(np.arange(size), len(rows))
        for pick in picks:
            own = pick % len(draws.mean)
            mean, loadings = draws.mean[own], draws.loadings[own]
            weights = self.law.pooled.noise / draws.noise[own]
            design = pack(loadings.astype(dtype), mean - self.law.pooled.mean, weights)
            normals = cell_normals(self.law.seed + 4, *pairs, pick[None]).reshape(-1, size)
            factors, lines = np.zeros((len(rows), size), dtype), range(len(rows))
            solve_rows(
                pattern, values, design, lines, factors, normals=normals.astype(dtype), **given
            )
            yield _with_mean(mean), _with_mean(loadings), factors

    def _states(self, rows: Array) -> tuple[RowStates, Array]:
        """States that include those of the rows, and where each row's is."""
        rows = np.where(rows < 0, self._height, rows).astype(np.int64)
        if (found := self._kept_states) is None:
            ordered = np.sort(rows)  # np.unique would hash them, at several times the cost.
            distinct = ordered[np.diff(ordered, prepend=-1) > 0]
            found = RowStates.of(self._cells, self._model, distinct)
        return found, rows if len(found.rows) > self._height else found.rows.searchsorted(rows)

    @cached_property
    def _kept_states(self) -> RowStates | None:
        if self._height * self._model.complete[: -len(self._doubt)].size > self.kept_numbers:
            return None
        return RowStates.of(self._cells, self._model, np.arange(self._height + 1))

    def _moments(self, found: RowStates, places: Array, cols: Array) -> Array:
        out, model = np.empty((2, len(cols))), self._model
        gain = working_room(model)[1]
        signal_moments(found.states, model.loadings, places, _wrapped(cols, model), gain, out)
        return out

    def _scales(self, found: RowStates, places: Array, cols: Array) -> Array:
        """(cells,) the row's weight: the posterior mean for exact cells, and for binned ones a
        scoring step in its logarithm, since their fitted noise is the typical row's."""
        distances, counts = (self.law.degrees + found.distances[places]).T
        excess, expected = found.innovations[places, :2].T
        binned = np.exp((excess / (self.law.binned_degrees + expected)).clip(max=_LOG_WEIGHT))
        return np.asarray(np.where(self._measured[cols], distances / counts, binned))

    def _groups(self, rows: Array) -> Array:
        return np.asarray(self._cells.groups[rows])

    def _effects(self, rows: Array, cols: Array) -> Array:
        """(3, cells) the shift by trend and groups, and its variance in known groups and new."""
        out = np.zeros((3, len(rows)))
        if (trend := self.law.trend) is not None and self.features is not None:
            empty = np.diff(self._cells.starts)[rows] == 0
            out[0], out[2] = trend.at(self.features, rows, cols), trend.unknown_mask[cols] * empty
            if trend.doubt is not None:
                out[2] += self._slope_doubt[rows] * trend.doubt.scales[cols]
        for groups in self._groups(rows).T:
            (shift, variance), new = self._model.effects[:, groups, cols], self._new_groups[groups]
            out += shift, variance * ~new, variance * new
        return out

    @cached_property
    def _slope_doubt(self) -> Array:
        """(rows + 1,). Each cell of a row corrects its trend: n leave 1 / (1 + n × information)."""
        trend, pooled = self.law.trend, self.law.pooled
        assert trend is not None and trend.doubt is not None and self.features is not None
        information = np.mean(pooled.loadings.T**2 / pooled.noise)
        left = 1 / (1 + np.diff(self._cells.starts) * information)
        return np.asarray(trend.doubt.by_row(self.features) * left**2)

    @property
    def _height(self) -> int:
        return len(self.cells.groups)

    @cached_property
    def _new_groups(self) -> Array:
        """(groups,) whether each is its labelling's new one."""
        ends = np.cumsum(np.array(self.encoding.group_counts, int) + 1)
        return np.isin(np.arange(self.law.effects.shape[1]), ends - 1)

    @cached_property
    def _cells(self) -> RowCells:
        """With an empty row of new groups last."""
        starts, new = self.cells.starts, np.flatnonzero(self._new_groups).astype(np.int32)
        groups = np.vstack([self.cells.groups, new])
        return self.cells._replace(starts=np.append(starts, starts[-1]), groups=groups)

    @cached_property
    def _model(self) -> RowModel:
        """With the average column last."""
        law, pooled = self.law, self.law.pooled
        own = (_with_mean(each) for each in (pooled.mean, pooled.loadings, pooled.noise))
        mean, loadings, noise = own
        effects = _with_mean(law.effects, axis=2)
        return row_model(mean, loadings, noise, effects, law.tails, self.encoding)

    @cached_property
    def _doubt(self) -> Array:
        pooled = self.law.pooled
        return np.append(self.law.doubt, pooled.mean.var() + pooled.loadings.var(axis=0).sum())

    @cached_property
    def _measured(self) -> Array:
        measured = self.encoding.latent_columns[0] == 0
        return np.append(measured, measured.all())

    @cached_property
    def _tails(self) -> Array:
        return tails.predicted(self.law.tails[1])


@dataclass(frozen=True, eq=False)
class Transposed:
    """The same for a wide matrix, whose columns are conditioned."""

    inner: Conditional

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.inner.draw_shape

    def block(self, start: int, stop: int) -> Transposed:
        return self

    def about(self, rows: Array, cols: Array) -> Transposed:
        return Transposed(self.inner.about(cols, rows))

    def marginal(self, rows: Array, cols: Array) -> Marginal:
        return self.inner.marginal(cols, rows)

    def noise(self, rows: Array, cols: Array) -> Array:
        return self.inner.noise(cols, rows)

    def signal(self, rows: Array, cols: Array, picks: Array | None = None) -> Array:
        return self.inner.signal(cols, rows, picks)

    def spread(self, rows: Array, cols: Array, picks: Array) -> Array:
        return self.inner.spread(cols, rows, picks)

    def uniforms(self, rows: Array, cols: Array, picks: Array) -> Array:
        return self.inner.uniforms(cols, rows, picks)


def _with_mean(array: Array, axis: int = 0) -> Array:
    return np.concatenate([array, array.mean(axis=axis, keepdims=True)], axis=axis)


def _wrapped(cols: Array, model: RowModel) -> Array:
    return np.where(cols < 0, len(model.mean) - 1, cols).astype(np.int64)


@cache
def _normals(size: int) -> Array:
    """(draws, size) antithetic normals whose covariance is exactly the identity."""
    half = np.linalg.qr(np.random.default_rng(0).standard_normal((max(24, size), size)))[0]
    return np.asarray(np.vstack([half, -half]) * np.sqrt(len(half)))
