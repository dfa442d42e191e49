"""Cheap ceilings on the expected values of whole rows, so that a ranking works out only a few.

An expected value needs every draw, at draws × rank operations a cell. Turned to one orientation,
a chain's factors can be averaged instead, and their product is the mean signal but for a small
error. A table of the likelihood turns that signal, raised by a margin, into a ceiling.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.draws import FactorDraws
from rankfill.factor.latent import Marginal
from rankfill.factor.likelihoods.base import Monotone
from rankfill.factor.posterior import FactorPosterior
from rankfill.factor.quantised import Quantised
from rankfill.kernels.top import by_line, ceilings, signal_moments

_MARGIN = 5.0
"""In standard deviations of the averaged factors' error."""
_SAMPLE_CELLS = 2000
_SPREAD_DRAWS = 4
_STEPS, _NOISE_BINS = 96, 128


class _Rows:
    """Stands in for the draws in some ascending rows, and works each of their cells out once."""

    def __init__(self, draws: FactorDraws, by_column: Array, rows: Array) -> None:
        self.draws, self.by_column, self.rows = draws, by_column, rows
        if isinstance(draws.left, Quantised):
            self.by_row = by_line(draws.left[:, rows], np.arange(len(rows)))
        else:
            self.by_row = by_line(draws.left, rows)
        self.places, self.moments = np.full(1, np.iinfo(np.int64).max), np.zeros((2, 1))

    def marginal(self, rows: Array, cols: Array) -> Marginal:
        places = rows.astype(np.int64) * len(self.by_column) + cols
        if (new := self.places[self.places.searchsorted(places)] != places).any():
            own = (self.rows.searchsorted(rows[new]), cols[new].astype(np.int64))
            found = signal_moments(self.by_row, self.by_column, *own)
            self.places, first = np.unique(np.append(self.places, places[new]), return_index=True)
            self.moments = np.hstack([self.moments, found])[:, first]
        mean, variance = self.moments[:, self.places.searchsorted(places)]
        return self.draws.marginal_from(mean, variance, rows, cols)


@dataclass(frozen=True)
class _Grid:
    """Stands in for the latent posterior, with a given law in each row."""

    law: Marginal

    def marginal(self, rows: Array, cols: Array) -> Marginal:
        return self.law.take(rows)


@dataclass(frozen=True, eq=False)
class Screen:
    posterior: FactorPosterior
    by_column: Array
    """(columns, 1 + rank, draws), an order that suits scattered cells."""
    left: Array
    """(rows, size). Its product with `right` is the signal, in steps of `table`."""
    right: Array
    rows: Array
    """These three are as `kernels.top.ceilings` takes them."""
    cols: Array
    table: Array

    def of_rows(self, rows: Array) -> FactorPosterior:
        """A quicker posterior, for the means and quantiles of these ascending rows alone."""
        assert isinstance(self.posterior.latents, FactorDraws)
        latents: Any = _Rows(self.posterior.latents, self.by_column, rows)
        return FactorPosterior(latents, self.posterior.encoding)

    def ceilings(self, rows: Array) -> Array:
        """(len(rows), columns) values that the expected ones do not exceed."""
        signal: Array = self.left[rows] @ self.right.T
        ceilings(signal, np.ascontiguousarray(self.rows[:, rows]), self.cols, self.table)
        return signal


def screen_of(estimate: object) -> Screen | None:
    """None unless this is a plain factor model whose columns all have one monotone likelihood."""
    if type(estimate) is not FactorPosterior or type(draws := estimate.latents) is not FactorDraws:
        return None
    types = estimate.encoding.types[:-1]
    likelihood = estimate.encoding.likelihoods[estimate.encoding.family[types[0]]]
    if draws.terms or np.ptp(types) or not isinstance(likelihood, Monotone):
        return None

    (left, right), spreads = _averaged(draws)
    rng = np.random.default_rng(0)
    rows, cols = (rng.integers(len(side), size=_SAMPLE_CELLS) for side in (left, right))
    sample = draws.marginal(rows, cols)
    errors = sample.mean - np.einsum("ck,ck->c", left[rows], right[cols])
    margin = _MARGIN * np.sqrt(np.mean((errors / (spreads[0][rows] * spreads[1][cols])) ** 2))

    low, reach = sample.mean.min(), 1.5 * np.ptp(sample.mean) + 1e-6
    logs = [np.log(side[:-1] + 1e-30) for side in draws.line_noise]
    width = sum(map(np.ptp, logs)) / (_NOISE_BINS - 1) + 1e-9
    noises = np.exp(sum(map(np.min, logs)) + width * np.arange(_NOISE_BINS + 1))
    table = _table(estimate, low + np.linspace(0, reach, _STEPS), noises, 2 * sample.variance.max())

    steps = (_STEPS - 1) / reach
    left[:, 0] -= low
    sides = (
        np.array([spread * scale, (log - log.min()) / width], np.float32)
        for spread, scale, log in zip(spreads, (margin * steps, 1), logs, strict=True)
    )
    by_column = by_line(draws.right[:], np.arange(len(right)))
    return Screen(
        estimate,
        by_column,
        (left * steps).astype(left.dtype),
        right,
        next(sides),
        next(sides),
        table,
    )


def _averaged(draws: FactorDraws) -> tuple[list[Array], list[Array]]:
    """Two matrices whose product is near the mean signal, and how far each line's draws stray.

    Each draw is turned onto the middle one of its chain, by orthogonal Procrustes.
    """
    sides = (draws.left, draws.right)
    means: tuple[list[Array], list[Array]] = ([], [])
    strays = [np.full(side.shape[1], 1e-20) for side in sides]
    for chain in np.split(np.arange(len(draws.left)), draws.chains):
        factors = draws.right[chain[0] : chain[-1] + 1]
        crossed = factors.transpose(0, 2, 1) @ factors[len(chain) // 2]
        vectors, _, back = np.linalg.svd(crossed[:, 1:, 1:])
        turns = np.zeros_like(crossed)
        turns[:, 0, 0], turns[:, 1:, 1:] = 1, vectors @ back
        for side, own, stray in zip(sides, means, strays, strict=True):
            mean = np.zeros_like(side[0])
            for draw, turn in zip(chain, turns, strict=True):
                mean += side[draw] @ turn
            own.append(mean / len(chain))
            for at in np.linspace(0, len(chain) - 1, _SPREAD_DRAWS).astype(int):
                stray += np.square(side[chain[at]] @ turns[at] - own[-1]).sum(axis=1)

    offsets = [np.mean([mean[:, :1] for mean in own], axis=0) for own in means]
    left = [
        offsets[0],
        np.ones_like(offsets[0]),
        *(mean[:, 1:] / draws.chains for mean in means[0]),
    ]
    right = [np.ones_like(offsets[1]), offsets[1], *(mean[:, 1:] for mean in means[1])]
    return [np.hstack(left), np.hstack(right)], [np.sqrt(stray) for stray in strays]


def _table(posterior: FactorPosterior, signals: Array, noises: Array, most: float) -> Array:
    """(bins, steps) the highest expected value in each bin of noise, for variances to `most`."""
    draws = posterior.latents
    assert isinstance(draws, FactorDraws)
    variance, noise, mean = np.meshgrid([0, most / 4, most], noises, signals, indexing="ij")
    multipliers = np.where(draws.measured[0], draws.tails[0, :, None], 1)
    grid: Any = _Grid(
        Marginal(mean.ravel(), variance.ravel(), multipliers * noise.ravel(), draws.tails[1])
    )
    values = FactorPosterior(grid, posterior.encoding).mean(
        np.arange(mean.size), np.zeros(mean.size, int)
    )
    values = np.maximum.accumulate(values.reshape(mean.shape).max(axis=0), axis=1)
    values = np.maximum(values[1:], values[:-1])
    # A chord lies under a concave curve by an eighth of the second difference.
    values += np.pad(np.abs(np.diff(values, 2)), ((0, 0), (1, 1)), "edge") / 4
    return np.asarray(np.nextafter(values.astype(np.float32), np.float32(np.inf)))
