"""The increasing map between a column's own units and the scale on which it is modelled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array

_NEAREST_TO_POLE = 0.05


@dataclass(frozen=True, eq=False)
class Transform:
    """z = ±(g((y − origin) / span) − shift) / stretch, with g(t) = log(1 + κt) / κ.

    With κ = 0 this is plain standardising, with no shift and a stretch of 1. Otherwise t runs from
    0 to 1 over the observed values, and g continues as a straight line beyond 1, so that no
    prediction explodes. Where the long tail is the lower one, `span` and the sign are negative.

    Every array is (types,). `span` is 0 for a constant column and NaN where there is no scale.
    """

    origin: Array
    span: Array
    curvature: Array
    shift: Array
    stretch: Array

    @classmethod
    def linear(cls, centre: Array, scale: Array) -> Transform:
        zeros = np.zeros(len(centre))
        return cls(centre, scale, zeros, zeros, zeros + 1)

    @property
    def slope(self) -> Array:
        """(types,) dy/dz at z = 0."""
        return np.asarray(np.abs(self.span) * self.stretch * np.exp(self.curvature * self.shift))

    def forward(self, values: Array, types: Array) -> Array:
        """(cells,) z of finite values."""
        span = np.where(self.span == 0, np.inf, self.span)[types]
        t: Array = (values - self.origin[types]) / span
        if self.curvature.any():
            curved = np.flatnonzero(self.curvature[types])
            own, types = t[curved], types[curved]
            curvature = self.curvature[types]
            inside = np.clip(own, (_NEAREST_TO_POLE - 1) / curvature, 1)
            g = np.log1p(curvature * inside) / curvature + (own - inside) / (1 + curvature * inside)
            t[curved] = np.sign(span[curved]) * (g - self.shift[types]) / self.stretch[types]
        return t

    def back(self, z: Array, types: Array) -> Array:
        """(..., cells) values."""
        span, t = self.span[types], z
        if self.curvature.any():
            curvature = np.maximum(self.curvature[types], 1e-12)
            g = z * (np.sign(span) * self.stretch[types]) + self.shift[types]
            inside = np.clip(
                g, np.log(_NEAREST_TO_POLE) / curvature, np.log1p(curvature) / curvature
            )
            grown = np.expm1(curvature * inside)
            t = grown / curvature + (g - inside) * (1 + grown)
        return np.asarray(self.origin[types] + span * t)
