"""Combining the analyses of multiple imputations by Rubin's rules."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.checks import share
from rankfill.errors import InputError


@dataclass(frozen=True, eq=False)
class Pooled:
    """Each member is a number, or an array in the shape of one analysis's estimates."""

    estimate: Any
    std: Any
    df: Any
    """Degrees of freedom of the t distribution; infinite if the imputations agree and `df` is."""
    missing_share: Any
    """The share of the variance that is due to the holes."""

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Lower and upper ends of the t interval."""
        from scipy.special import stdtrit

        tail = (1 + share("level", level, 0.95)) / 2
        margin = self.std * np.where(self.df > 0, stdtrit(self.df, tail), np.inf)[()]
        return self.estimate - margin, self.estimate + margin


def pool(estimates: Any, variances: Any, df: float | None = None) -> Pooled:
    """Pool m analyses, given on the leading axis as estimates and squared standard errors.

    With W the mean of the variances and B the variance of the estimates, the total variance is
    T = W + (1 + 1/m)·B, of which the holes cause λ = 1 - W/T, and ν = (m - 1)/λ². `df` is the
    degrees of freedom that one analysis of complete data would have; given it, Barnard and Rubin
    (Biometrika 86(4), 1999) add (df + 3) / ((df + 1)·df·(1 - λ)) to 1/ν.
    """
    points, spreads = _finite("estimates", estimates), _finite("variances", variances)
    if points.shape != spreads.shape:
        raise InputError(
            f"estimates has the shape {points.shape} and variances {spreads.shape}. Give one "
            "variance for each estimate: from a covariance matrix, its diagonal."
        )
    if points.ndim == 0 or len(points) < 2:
        raise InputError("Pooling needs at least two imputations, along the first axis.")
    if (spreads < 0).any():
        raise InputError("variances holds a negative number. Give squared standard errors.")
    if df is not None and not (isinstance(df, Real) and df > 0):
        raise InputError(f"df must be a positive number or None, not {df!r}.")

    count = len(points)
    between = (1 + 1 / count) * points.var(axis=0, ddof=1)
    total = spreads.mean(axis=0) + between
    missing_share = between / np.where(total > 0, total, 1)
    inverse_df = missing_share**2 / (count - 1)
    with np.errstate(divide="ignore"):
        if df is not None and np.isfinite(df):
            inverse_df = inverse_df + (df + 3) / ((df + 1) * df * (1 - missing_share))
        return Pooled(points.mean(axis=0), np.sqrt(total), 1 / inverse_df, missing_share)


def _finite(name: str, numbers: Any) -> Array:
    try:
        array = np.asarray(numbers, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, as many from each imputation.") from None
    if not np.isfinite(array).all():
        at = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"{name} of imputation {at} is not finite. Mend or drop that analysis.")
    return array
