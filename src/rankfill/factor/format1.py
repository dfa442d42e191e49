"""Migration of the factor posteriors in saved fits of format 1.

They were normal on a monotone scale, then shifted, stretched, clipped and cut into levels. The
classes here give those fits the fills that they had, and serve nothing else.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.draws import FactorDraws, TermDraws
from rankfill.factor.latent import Marginal
from rankfill.factor.likelihoods.base import Query, gauss_hermite, weighted_moments
from rankfill.factor.likelihoods.bounds import SIDES, Bounds
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.likelihoods.numeric import Numeric
from rankfill.factor.likelihoods.transform import Transform
from rankfill.factor.posterior import FactorPosterior


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectedDraws(FactorDraws):
    shift: Array
    """(rows + 1, columns + 1), as is `stretch`, which scales the noise and the draws' spread."""
    stretch: Array

    def block(self, start: int, stop: int) -> FactorDraws:
        return self

    def noise(self, rows: Array, cols: Array) -> Array:
        return np.asarray(super().noise(rows, cols) * self.stretch[rows, cols] ** 2)

    def spread(self, rows: Array, cols: Array, picks: Array) -> Array:
        return np.asarray(super().spread(rows, cols, picks) * self.stretch[rows, cols])

    def signal(self, rows: Array, cols: Array, picks: Array | None = None) -> Array:
        centre = super().signal(rows, cols, np.arange(len(self.left))).mean(axis=0, dtype=float)
        moved = (super().signal(rows, cols, picks) - centre) * self.stretch[rows, cols]
        return np.asarray(centre + self.shift[rows, cols] + moved)


@dataclass(frozen=True, eq=False)
class Clipped(Numeric):
    group: Array
    """(types,) the row of `levels` and of `cuts`, which are in the data's units; or −1."""
    levels: Array
    cuts: Array
    deflation: float
    """From the variance of a further draw of the signal to that of the stored ones."""

    def link(self, z: Array, query: Query) -> Array:
        values, group = self.transform.back(z, query.types), self.group[query.types]
        out, at = values.clip(*self.limits[:, query.types]), np.flatnonzero(group >= 0)
        passed = (values[:, at, None] > self.cuts[group[at]]).sum(axis=2)
        out[:, at] = self.levels[group[at], passed]
        return np.asarray(out)

    def moments_under(self, law: Marginal, query: Query, cells: Array) -> Array:
        types, (nodes, weights) = query.types[cells], gauss_hermite(5)
        spread = np.sqrt(law.variance * self.deflation + law.shares @ law.noise)
        values = self.transform.back(law.mean + nodes[:, None] * spread, types)
        mean = weighted_moments(values, weights)[0].clip(*self.limits[:, types])
        spanning = self.link(law.quantile((np.arange(64)[:, None] + 0.5) / 64), query.take(cells))
        return np.stack([mean, spanning.var(axis=0)])


@dataclass(frozen=True, eq=False)
class Migrated(FactorPosterior):
    @property
    def _censored_picks(self) -> Array:
        stored = int(np.prod(self.draw_shape))
        return (2 * np.arange(min(256, stored)) + 1) * stored // (2 * min(256, stored))


def migrate(old: dict[str, Any]) -> FactorPosterior:
    """From the fields of the old record, in which its own records are dicts too."""
    frame, scale, count = old["frame"], old["scale"], len(old["left"])
    # A reversed column's latent scale used to fall as its values rose.
    signs = np.where(frame["span"][:-1] < 0, -1, 1).astype(old["left"].dtype)
    left, right = old["left"], old["right"]
    if (signs < 0).any():  # The rows' offsets become a factor, whose loadings can have a sign.
        left, right = np.insert(left, 0, 0, axis=2), np.insert(right, 1, 1, axis=2) * signs[:, None]
    terms = () if old["field"] is None else (TermDraws(None, old["field"] * signs),)
    variances = (
        old["row_variances"],
        old["column_variances"],
        old["tails"],
        np.ones_like(signs, bool),
    )
    draws = FactorDraws(old["chains"], left, right, *variances, old["seed"], terms)
    if (correction := old["correction"]) is not None:
        shift = np.pad(correction["shift"] * signs, (0, 1))
        stretch = np.pad(correction["stretch"], (0, 1), constant_values=1)
        draws = CorrectedDraws(**vars(draws), shift=shift, stretch=stretch)

    types, limits = np.arange(len(signs) + 1), np.stack([scale["low"], scale["high"]])
    far = np.broadcast_to(SIDES[:, None] * np.inf, limits.shape)
    numeric = (
        Transform(**frame),
        limits,
        limits,
        far == 0,
        0.0 * types,
        0.0 * types,
        Bounds(far, far**2),
    )
    levels = scale["group"], scale["levels"], scale["cuts"]
    clipped = Clipped(*numeric, *levels, max(count - 3, 1) / (count + 1))
    encoding = Encoding((clipped,), types, 0 * types, 0 * types, np.abs(frame["span"]) > 0)
    return Migrated(draws, encoding, old["censored"])
