"""The monotone map between a column's own units and the scale on which it is modelled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array

_NEAREST_TO_POLE = 0.05


@dataclass(frozen=True, eq=False)
class Frame:
    """z = (g((y − origin) / span) − shift) / stretch, with g(t) = log(1 + κt) / κ.

    With κ = 0 this is plain standardising, with no shift and a stretch of 1.

    Otherwise t runs from 0 to 1 over the observed values (`span` is negative where the long tail is
    the lower one), and g continues as a straight line beyond 1, so that no prediction explodes.
    Every array is (columns + 1,): the last entry serves an unseen column. `span` is 0 for a
    constant column and NaN where there is no scale to go by.
    """

    origin: Array
    span: Array
    curvature: Array
    shift: Array
    stretch: Array

    @classmethod
    def linear(cls, centre: Array, scale: Array) -> Frame:
        zeros = np.zeros(len(centre))
        return cls(centre, scale, zeros, zeros, zeros + 1)

    @property
    def is_linear(self) -> bool:
        return not self.curvature.any()

    @property
    def slope(self) -> Array:
        """(columns + 1,) dy/dz at z = 0."""
        return np.asarray(self.span * self.stretch * np.exp(self.curvature * self.shift))

    def forward(self, values: Array, cols: Array) -> Array:
        t: Array = (values - self.origin[cols]) / np.where(self.span == 0, np.inf, self.span)[cols]
        if self.is_linear:
            return t
        bent = np.nonzero(np.broadcast_to((self.curvature > 0)[cols], t.shape))
        own, cols = t[bent], np.broadcast_to(cols, t.shape)[bent]
        curvature = self.curvature[cols]
        inside = np.clip(own, (_NEAREST_TO_POLE - 1) / curvature, 1)
        g = np.log1p(curvature * inside) / curvature + (own - inside) / (1 + curvature * inside)
        t[bent] = (g - self.shift[cols]) / self.stretch[cols]
        return t

    def back(self, z: Array, cols: Array) -> Array:
        t = z
        if not self.is_linear:
            each = np.maximum(self.curvature, 1e-12)
            curvature, g = each[cols], z * self.stretch[cols] + self.shift[cols]
            inside = np.clip(
                g, (np.log(_NEAREST_TO_POLE) / each)[cols], (np.log1p(each) / each)[cols]
            )
            grown = np.expm1(curvature * inside)
            t = grown / curvature + (g - inside) * (1 + grown)
        return np.asarray(self.origin[cols] + self.span[cols] * t)

    def expected(self, z: Array, spread: Array, cols: Array) -> Array:
        """E back(z + spread·ε) for a standard normal ε, by Gauss-Hermite quadrature."""
        out = np.asarray(self.origin[cols] + self.span[cols] * z)
        if self.is_linear:
            return out
        bent = np.nonzero(np.broadcast_to((self.curvature > 0)[cols], out.shape))
        z, spread, cols = (np.broadcast_to(each, out.shape)[bent] for each in (z, spread, cols))
        nodes, weights = np.polynomial.hermite_e.hermegauss(5)
        terms = (w * self.back(z + x * spread, cols) for x, w in zip(nodes, weights, strict=True))
        out[bent] = sum(terms) / weights.sum()
        return out
