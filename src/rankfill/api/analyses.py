"""The analyses of several imputations, in any of their forms, matched by name."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import shown
from rankfill.data.columns import objects
from rankfill.errors import InputError


@dataclass(frozen=True, eq=False)
class Analyses:
    estimates: Array
    """(imputations, ...), as are `variances`."""
    variances: Array
    covariance: Array | None
    """(estimates, estimates) averaged over the imputations, if it was given."""
    names: Array | None
    df: float
    """Of one analysis of complete data."""


def from_results(results: Any, df: float | None) -> Analyses:
    """From statsmodels results, or pairs of estimates and variances."""
    pairs, residual = [], []
    for at, result in enumerate(results if isinstance(results, Iterable) else [results]):
        if hasattr(result, "params") and hasattr(result, "cov_params"):
            pairs.append(_of_statsmodels(result))
            residual.append(float(getattr(result, "df_resid", np.inf)))
        elif isinstance(result, tuple) and len(result) == 2:
            pairs.append(result)
        else:
            raise InputError(
                f"The analysis of imputation {at} is a {type(result).__name__}, which has no "
                "variances. Give a fitted statsmodels result, or estimates and their variances."
            )
    if df is None and residual and min(residual) > 0:
        df = min(residual)
    return from_estimates([pair[0] for pair in pairs], [pair[1] for pair in pairs], df)


def from_estimates(estimates: Any, variances: Any, df: float | None) -> Analyses:
    """From the estimates of each imputation, and their variances or covariance matrices."""
    estimates, variances = _by_imputation(estimates), _by_imputation(variances)
    names = None
    if isinstance(estimates, list) and estimates and hasattr(estimates[0], "keys"):
        if isinstance(variances, list) and len(variances) == len(estimates):
            # Variances without names are in the order of their own estimates.
            variances = [_named_like(*pair) for pair in zip(variances, estimates, strict=True)]
        if np.ndim(estimates[0]) < 2:
            names = list(estimates[0].keys())
            estimates = [_in_order(each, names, at) for at, each in enumerate(estimates)]
            if isinstance(variances, list):
                variances = [_in_order(each, names, at) for at, each in enumerate(variances)]

    points, spreads = _finite("estimates", estimates), _finite("variances", variances)
    covariance = None
    if points.ndim == 2 and spreads.shape == (*points.shape, points.shape[1]):
        covariance, spreads = spreads.mean(axis=0), np.diagonal(spreads, axis1=1, axis2=2)
    if points.shape != spreads.shape:
        raise InputError(
            f"estimates has the shape {points.shape} and variances {spreads.shape}. Give one "
            "variance for each estimate, or one covariance matrix for each imputation."
        )
    if points.ndim == 0 or len(points) < 2:
        raise InputError("Pooling needs at least two imputations, along the first axis.")
    if (spreads < 0).any():
        raise InputError("variances holds a negative number. Give squared standard errors.")
    labels = None if names is None else objects(names)
    return Analyses(points, spreads, covariance, labels, np.inf if df is None else df)


def _of_statsmodels(result: Any) -> tuple[Any, Any]:
    estimates, covariance = result.params, result.cov_params()
    if np.ndim(estimates) == 2:  # A multinomial model has a column for each outcome.
        estimates = np.ravel(estimates, order="F")
    if hasattr(covariance, "index") and not hasattr(estimates, "keys"):
        estimates = dict(zip(covariance.index, estimates, strict=True))
    return estimates, covariance


def _by_imputation(numbers: Any) -> Any:
    """A list with an item for each imputation: of a frame, its rows."""
    if hasattr(numbers, "iterrows"):
        return [row for _, row in numbers.iterrows()]
    several = isinstance(numbers, Iterable) and getattr(numbers, "ndim", 1) > 0
    return list(numbers) if several else numbers


def _named_like(variances: Any, estimates: Any) -> Any:
    if hasattr(variances, "keys") or not hasattr(estimates, "keys") or np.ndim(estimates) == 2:
        return variances
    import pandas as pd

    names = pd.Index(list(estimates.keys()), tupleize_cols=False)
    if np.shape(variances) == (len(names), len(names)):
        return pd.DataFrame(variances, names, names)
    return pd.Series(variances, names) if np.shape(variances) == (len(names),) else variances


def _in_order(numbers: Any, names: list[Any], at: int) -> Any:
    """A vector, or both axes of a matrix, in the order of `names`."""
    if not hasattr(numbers, "keys"):
        return numbers
    own = list(numbers.keys())
    if len(set(own)) < len(own):
        raise InputError(f"Two estimates of imputation {at} have one name. Give each its own.")
    for name in sorted(set(own).symmetric_difference(names), key=repr):
        raise InputError(
            f"The estimate {shown(name)} is in only one of imputations 0 and {at}, or lacks its "
            "variance. Fit the same terms to every copy, merging levels that are rare."
        )
    if np.ndim(numbers) == 2:
        return numbers.loc[names, names].to_numpy()
    by_name = dict(numbers.items())
    return [by_name[name] for name in names]


def _finite(name: str, numbers: Any) -> Array:
    try:
        array = np.asarray(numbers, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, as many from each imputation.") from None
    if not np.isfinite(array).all():
        at = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"{name} of imputation {at} is not finite. Mend or drop that analysis.")
    return array
