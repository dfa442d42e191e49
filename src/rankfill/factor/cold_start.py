"""What the regression on features says of lines without cells, and of rows that come later.

The mask of such a line is unknown, not empty: a film that nobody has rated yet is not thereby the
least popular of all. A cell that is asked for is one that could be observed, so its line is like
those of the observed cells. The mask's features are therefore drawn from those of the other lines,
in proportion to their counts, about a regression on the given features. And whoever rates a film
has chosen it, as they did their others: one more factor carries what each gains by choosing.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.data.features import Features
from rankfill.data.observations import Observations
from rankfill.factor.backends.base import Backend
from rankfill.factor.priors.mask import MaskFeatures
from rankfill.factor.quantised import Stored

_CHUNK_CELLS = 2**13
_DONORS = 256
_AVERAGED_DRAWS = 6
_RIDGES = np.geomspace(1e-2, 1e4, 13)
_MOST_LINES = 5000


@dataclass(frozen=True, eq=False)
class Regressors:
    """One side's regression: the draws of its slopes, and the way to any line's features."""

    slopes: Array
    """(draws, features, 1 + rank)."""
    given: Array
    """(lines, given features) of the fitted lines."""
    centre: Array
    """(given features,) their mean over the lines with cells."""
    mask: MaskFeatures | None
    to_mask: Array
    """(1 + given features, mask features): an intercept and slopes, for an unknown mask."""
    donors: Array
    """(donors, mask features) what that regression leaves."""

    @classmethod
    def of(
        cls, slopes: Array, counts: Array, features: Features | None, mask: MaskFeatures | None
    ) -> Regressors:
        given = np.zeros((len(counts), 0)) if features is None else features.values
        centre = given[counts > 0].mean(axis=0)
        if mask is None:
            return cls(
                slopes, given, centre, None, np.zeros((1 + len(centre), 0)), np.zeros((1, 0))
            )
        to_mask = (counts / counts.sum() @ mask.values)[None]
        if features is not None:
            from sklearn.linear_model import RidgeCV

            some = np.flatnonzero(counts)
            some = some[:: 1 + len(some) // _MOST_LINES]
            ridge = RidgeCV(_RIDGES * len(some) / len(counts), alpha_per_target=True)
            weights = counts[some] / counts[some].mean()
            ridge.fit((given[some] - centre).astype(float), mask.values[some], weights)
            to_mask = np.vstack([ridge.intercept_, ridge.coef_.reshape(-1, len(centre)).T])
        shares = np.random.default_rng(0).random(_DONORS)
        lines = np.cumsum(counts).searchsorted(shares * counts.sum(), "right")
        donors = mask.values[lines] - (given[lines] - centre) @ to_mask[1:]
        return cls(slopes, given, centre, mask, to_mask, donors - donors.mean(axis=0))

    def without_cells(self, given: Array) -> Array:
        """(lines, features) expected, from the (lines, given features)."""
        centred = given - self.centre
        return np.hstack(
            [centred, self.to_mask[0] + np.einsum("lg,gm->lm", centred, self.to_mask[1:])]
        )

    def of_rows(self, cells: Observations) -> Array:
        """(rows + 1, features) of new rows, and last of one of which nothing is known."""
        given = np.tile(self.centre, (cells.shape[0] + 1, 1))
        if cells.features[0] is not None:
            given[:-1] = cells.features[0].values
        values, seen = self.without_cells(given), np.flatnonzero(cells.row_counts)
        if self.mask is not None:
            values[seen, len(self.centre) :] = self.mask.of_lines(cells.row_starts, cells.cols)[
                seen
            ]
        return values.astype(self.slopes.dtype)

    def fill_in(self, own: Stored, crossing: Stored, data: Backend, axis: int, seed: int) -> None:
        """Add the regression to the lines without cells, in (draws, lines, 1 + rank) factors.

        With a mask, both sides have one more factor after those, which is zero so far.
        """
        empty, size = np.flatnonzero(data.counts[axis] == 0), self.slopes.shape[2]
        expected = self.without_cells(self.given[empty]).astype(own.dtype)
        firsts = np.random.default_rng(seed).integers(len(self.donors), size=len(empty))
        gains = None if self.mask is None else self._gains(crossing, data, axis)
        spare = -1 if axis else size  # Each side's lines without cells have a factor of their own.
        for at, slopes in enumerate(self.slopes):
            draw, partners = own[at], crossing[at]
            # Each line takes the donors in turn, and with both signs, so that they average out.
            scatter = (-1) ** at * self.donors @ slopes[len(self.centre) :]
            draw[empty, :size] += expected @ slopes + scatter[(firsts + at // 2) % len(scatter)]
            if gains is not None:
                draw[empty, spare], partners[:, spare] = 1, gains
            own[at], crossing[at] = draw, partners

    def _gains(self, crossing: Stored, data: Backend, axis: int) -> Array:
        """(crossing lines,) the mean signal that each gains by its choice of cells."""
        assert self.mask is not None
        given, size, gains = len(self.centre), self.slopes.shape[2], []
        surprises = self.mask.values - self.without_cells(self.given)[:, given:]
        scales = [np.ones(len(surprises)), 1 / data.counts[1 - axis].clip(1)]
        chosen = data.scaled_mask(*scales[:: 1 - 2 * axis]).times(surprises, transposed=not axis)
        for pick in np.linspace(0, len(crossing) - 1, _AVERAGED_DRAWS).astype(int):
            shifts = chosen @ self.slopes[pick, given:]
            gains.append(shifts[:, 0] + (shifts[:, 1:] * crossing[pick, :, 1:size]).sum(axis=1))
        return np.asarray(np.mean(gains, axis=0))

    def fitted(self, pick: int) -> Array:
        """(lines, 1 + rank) the regression in one draw."""
        return np.asarray(self._values @ self.slopes[pick])

    @cached_property
    def _values(self) -> Array:
        values = self.without_cells(self.given).astype(self.slopes.dtype)
        if self.mask is not None:
            seen = self.mask.values.any(axis=1)
            values[seen, len(self.centre) :] = self.mask.values[seen]
        return values


@dataclass(frozen=True, eq=False)
class SlopeDoubt:
    """The posterior variance of a trend, taken as separable: fᵀ·covariance·f × scales_j."""

    covariance: Array
    """(features, features) of an average column's loadings."""
    scales: Array
    """(columns + 1,) of mean 1."""

    @classmethod
    def of(cls, factors: Array, slopes: Array, loadings: Array) -> SlopeDoubt:
        """From draws of the columns' factors and of the slopes, and their mean product."""
        covariance, totals = np.zeros((loadings.shape[1],) * 2), np.full(len(loadings), 1e-300)
        for own, draw in zip(factors, slopes, strict=True):
            errors = own @ draw.T - loadings
            covariance += errors.T @ errors
            totals += np.square(errors).sum(axis=1)
        return cls(covariance / factors[..., 0].size, np.append(totals / totals.mean(), 1))

    def by_row(self, features: Array) -> Array:
        """(rows,) for an average column."""
        return np.asarray(np.einsum("rf,fg,rg->r", features, self.covariance, features))


@dataclass(frozen=True, eq=False)
class Trend:
    """The regression's part in the mean of a new row: its features times the loadings."""

    regressors: Regressors
    """Without the fitted rows."""
    loadings: Array
    """(columns + 1, features), the average column's last."""
    unknown_mask: Array
    """(columns + 1,) the variance that remains for a row without cells."""
    doubt: SlopeDoubt | None = None

    @classmethod
    def of(cls, own: Regressors, right: Stored, picks: Array) -> Trend:
        """`right` is (draws, columns, 1 + rank)."""
        slopes, factors = own.slopes[picks], right[picks, :, : own.slopes.shape[2]]
        factors[:, :, 0] = 1
        loadings = np.tensordot(factors, slopes, ((0, 2), (0, 2))) / len(picks)
        doubt = SlopeDoubt.of(factors, slopes, loadings)
        loadings = np.vstack([loadings, loadings.mean(axis=0)])
        variances = np.mean((loadings[:, len(own.centre) :] @ own.donors.T) ** 2, axis=1)
        mask = own.mask and replace(own.mask, values=own.mask.values[:0].copy())
        bare = replace(own, slopes=slopes[:0].copy(), given=own.given[:0].copy(), mask=mask)
        return cls(bare, loadings, variances, doubt)

    def at(self, features: Array, rows: Array, cols: Array) -> Array:
        """(cells,) from the (rows, features) of `Regressors.of_rows`."""
        out = np.empty(len(rows))
        for part in (slice(at, at + _CHUNK_CELLS) for at in range(0, len(rows), _CHUNK_CELLS)):
            out[part] = np.einsum("cf,cf->c", features[rows[part]], self.loadings[cols[part]])
        return out
