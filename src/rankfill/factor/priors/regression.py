"""The mean of a side's prior as a ridge regression on features of its lines (Simm et al., 2017).

    mean_ik = centre_k + features_i·slopes_k,    slopes_fk ~ N(0, 1 / (precision_k · ridge_g)),

with a ridge for each group g of features, one for the offset and one that the factors share. Ridges
are exponential with a learned rate, so that a useless feature fades and many of them fade together.

A line without cells says nothing of the slopes, and would only slow the chain. So its features are
zero in the sweep, and its share of the regression is added to the stored draws.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from rankfill.arrays import Array
from rankfill.data.features import Features
from rankfill.factor.priors.mask import MaskFeatures

RATE_PRIOR = 10.0
"""The rate of the exponential prior on the rate of the ridges."""
_RELAX = -0.5
_FIRST_RIDGE = 0.3


@dataclass(frozen=True, eq=False)
class Design:
    values: Array
    """(lines, features): the given ones, then the mask's. Centred, and zero in empty lines."""
    groups: Array
    """(features,) ascending from 0."""
    given: int
    """How many do not come from the mask."""
    unknown_masks: bool = False
    """Whether the mask is among the features, and some line has no cell."""

    @classmethod
    def of(cls, counts: Array, features: Features | None, mask: MaskFeatures | None) -> Design:
        values, groups = np.zeros((len(counts), 0), np.float32), np.zeros(0, int)
        if features is not None:
            values, groups = features.values - features.values[counts > 0].mean(0), features.groups
            values[counts == 0] = 0
        given = len(groups)
        if mask is not None:
            values = np.hstack([values, mask.values]) if given else mask.values
            groups = np.append(groups, mask.groups + groups.max(initial=-1) + 1)
        return cls(values, groups, given, given < len(groups) and not counts.all())

    @property
    def has_mask(self) -> bool:
        return self.given < len(self.groups)

    @cached_property
    def gram(self) -> Array:
        parts = np.array_split(self.values, 1 + self.values.size // 2**22)
        return np.asarray(sum((wide := part.astype(np.float64)).T @ wide for part in parts))

    @cached_property
    def families(self) -> Array:
        """(groups,) 0 for given features and 1 for the mask's."""
        return (np.unique(self.groups, return_index=True)[1] >= self.given).astype(int)


@dataclass
class Regression:
    design: Design
    slopes: Array
    """(features, 1 + rank)."""
    ridges: Array
    """(2, groups), for the offset and for the factors."""
    rates: Array
    """(2, 2) of the ridges' prior, for the offset and the factors, by family."""

    @classmethod
    def flat(cls, design: Design, size: int) -> Regression:
        ridges = np.full((2, len(design.families)), _FIRST_RIDGE)
        return cls(design, np.zeros((len(design.groups), size)), ridges, np.ones((2, 2)))

    def fitted(self, dtype: np.dtype[np.floating]) -> Array:
        """(lines, 1 + rank), which a sweep asks for several times. Never write to it."""
        slopes, (last, fitted) = self.slopes.astype(dtype), vars(self).get("_last", (None, None))
        if last is None or last.dtype != dtype or not np.array_equal(slopes, last):
            vars(self)["_last"] = slopes, (fitted := self.design.values @ slopes)
        return np.asarray(fitted)

    def forms(self) -> Array:
        """(2, 1 + rank, 1 + rank): the slopes' energies under the two sets of ridges."""
        return np.asarray((self.slopes.T * self.ridges[:, None, self.design.groups]) @ self.slopes)

    def update(
        self,
        deviations: Array,
        precision: Array,
        forms: Callable[[Array], tuple[Array, Array]] | None,
        rng: np.random.Generator,
    ) -> None:
        """Draw the slopes, given the factors less their centre; then the ridges.

        `forms` gives the Gram matrices of a block's innovations and each column's multipliers of
        them. None stands for independent lines of equal weight.
        """
        values, groups = self.design.values, self.design.groups
        count, size = self.slopes.shape
        if forms is None:
            grams, crossed = self.design.gram[None], (values.T @ deviations)[None]
            mix = np.ones((size, 1))
        else:
            whole, mix = forms(np.hstack([values, deviations], dtype=np.float64))
            grams, crossed = whole[:, :count, :count], whole[:, :count, count:]
        pulls = np.einsum("kt,tfk->fk", mix, crossed)
        normals = rng.standard_normal((count, size)) * np.sqrt((1 - _RELAX**2) / precision)
        for own in (
            [slice(1), slice(1, size)]
            if mix.shape[1] == 1
            else map(slice, range(size), range(1, size + 1))
        ):
            if (first := own.start or 0) < size:
                system = np.tensordot(mix[first], grams, 1)
                system[np.diag_indices(count)] += (
                    self.ridges[min(first, 1), groups] + 1e-9 * system.diagonal()
                )
                root = np.linalg.cholesky(system)
                mean = scipy.linalg.cho_solve((root, True), pulls[:, own], check_finite=False)
                noise = scipy.linalg.solve_triangular(root.T, normals[:, own], check_finite=False)
                self.slopes[:, own] = mean + _RELAX * (self.slopes[:, own] - mean) + noise
        self._update_ridges(precision, rng)

    def _update_ridges(self, precision: Array, rng: np.random.Generator) -> None:
        groups, families = self.design.groups, self.design.families
        squares, sizes = np.square(self.slopes) * precision, np.bincount(groups)
        for at, own in enumerate((squares[:, :1], squares[:, 1:])):
            rates = self.rates[at, families] + np.bincount(groups, own.sum(axis=1)) / 2
            self.ridges[at] = rng.standard_gamma(1 + sizes * own.shape[1] / 2) / rates
            totals = RATE_PRIOR + np.bincount(families, self.ridges[at], 2)
            self.rates[at] = rng.standard_gamma(1 + np.bincount(families, minlength=2)) / totals
