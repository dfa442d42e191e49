"""Combining the analyses of multiple imputations by Rubin's rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rankfill.api.analyses import Analyses, from_estimates, from_results
from rankfill.arrays import Array
from rankfill.checks import share
from rankfill.data.axis import Axis
from rankfill.errors import InputError


class Wald(NamedTuple):
    """A test that several estimates are all zero, against an F distribution."""

    statistic: float
    """D₁."""
    df_num: int
    """The number of estimates tested."""
    df_denom: float
    """Reiter's, or with an infinite `df` Li, Raghunathan and Rubin's."""
    p_value: float
    """The upper tail of that F distribution."""


@dataclass(frozen=True, eq=False)
class Pooled:
    """Estimates pooled by Rubin's rules: numbers, or arrays like one analysis's estimates.

    Examples
    --------
    >>> pooled = fit.pool(lambda copy: smf.ols("a ~ b + arm", copy).fit())
    """

    estimate: Any
    """The mean over the imputations."""
    std: Any
    """Its standard error."""
    df: Any
    """Degrees of freedom of the t distribution; infinite if the imputations agree and `df` is."""
    missing_share: Any
    """The share of the variance that is due to the holes."""
    analyses: Analyses = field(repr=False)

    @property
    def names(self) -> list[Any] | None:
        """Of the estimates, in their order. None if they have none."""
        return None if self.analyses.names is None else list(self.analyses.names)

    @property
    def p_value(self) -> Any:
        """Of the two-sided t test that an estimate is zero."""
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(self.df, -np.abs(self.estimate) / self.std)

    @property
    def table(self) -> Any:
        """A pandas frame with a row for each estimate, and its 95% interval."""
        import pandas as pd

        lower, upper = self.interval()
        columns = {"estimate": self.estimate, "std": self.std, "lower": lower, "upper": upper}
        columns |= {"p_value": self.p_value, "missing_share": self.missing_share, "df": self.df}
        return pd.DataFrame({name: np.ravel(part) for name, part in columns.items()}, self.names)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The t interval of each estimate.

        Parameters
        ----------
        level
            The confidence level.

        Returns
        -------
        lower, upper

        Examples
        --------
        >>> lower, upper = pooled.interval(0.99)
        """
        from scipy.special import stdtrit

        tail = (1 + share("level", level, 0.95)) / 2
        margin = self.std * np.where(self.df > 0, stdtrit(self.df, tail), np.inf)[()]
        return self.estimate - margin, self.estimate + margin

    def wald(self, names: Any) -> Wald:
        """Test that several estimates are all zero, by Li, Raghunathan and Rubin's D₁.

        With k estimates Q, their mean covariance W and their covariance B between m imputations,
        r = (1 + 1/m)·tr(B W⁻¹)/k and D₁ = QᵀW⁻¹Q / (k·(1 + r)).

        Parameters
        ----------
        names
            The estimates' names, or their positions if they have none. Testing several needs
            pooled covariances.

        Returns
        -------
        Wald
            `statistic`, `df_num`, `df_denom` and `p_value`.

        Examples
        --------
        >>> pooled.wald(["b", "arm[T.placebo]"]).p_value
        """
        from scipy.special import chdtrc, fdtrc

        own = self.analyses
        count, points = len(own.estimates), own.estimates.reshape(len(own.estimates), -1)
        at = np.unique(Axis("estimate", points.shape[1], own.names).positions(names))
        if not len(at):
            raise InputError("wald needs the name of at least one estimate.")
        if own.covariance is not None:
            within = own.covariance[np.ix_(at, at)]
        elif len(at) == 1:
            within = own.variances.reshape(count, -1)[:, at].mean(keepdims=True)
        else:
            raise InputError(
                "A joint test needs covariances, and only variances were pooled. Pool statsmodels "
                "results, or give a covariance matrix for each imputation."
            )
        scales = np.sqrt(np.diag(within))
        if not scales.all() or np.linalg.cond(within := within / np.outer(scales, scales)) > 1e12:
            raise InputError(
                "These estimates have a singular covariance. Leave a redundant one out."
            )
        points = points[:, at] / scales
        mean, between = points.mean(axis=0), np.atleast_2d(np.cov(points, rowvar=False))
        increase = (1 + 1 / count) * float(np.trace(np.linalg.solve(within, between))) / len(at)
        statistic = float(mean @ np.linalg.solve(within, mean)) / (len(at) * (1 + increase))
        df = _denominator_df(len(at), count, increase, own.df)
        tail = fdtrc(len(at), df, statistic) if df < 1e9 else chdtrc(len(at), len(at) * statistic)
        return Wald(statistic, len(at), df, float(tail))

    def __repr__(self) -> str:
        return f"Pooled over {len(self.analyses.estimates)} imputations\n{self.table.to_string()}"


def pool(estimates: Any, variances: Any = None, df: float | None = None) -> Pooled:
    """Pool the analyses of m imputations by Rubin's rules.

    With W the mean of the variances and B the variance of the estimates, the total variance is
    T = W + (1 + 1/m)·B, of which the holes cause λ = 1 - W/T, and ν = (m - 1)/λ². Given `df`,
    Barnard and Rubin (Biometrika 86(4), 1999) add (df + 3) / ((df + 1)·df·(1 - λ)) to 1/ν.

    Parameters
    ----------
    estimates
        One for each imputation, along the first axis: statsmodels results, numbers, arrays, or
        Series or dicts, which are matched by name.
    variances
        Likewise their squared standard errors, or their covariance matrices. Left out for
        statsmodels results.
    df
        The degrees of freedom that one analysis of complete data would have. Left out, a
        statsmodels result's `df_resid`, and else infinite.

    Returns
    -------
    Pooled

    Examples
    --------
    >>> rf.pool([smf.ols("a ~ b", copy).fit() for copy in fit.imputations(20)]).table
    """
    if variances is None:
        return pool_analyses(estimates, df)
    return _pooled(from_estimates(estimates, variances, _checked(df)))


def pool_analyses(results: Sequence[Any], df: float | None) -> Pooled:
    """Each result is one of statsmodels, or a pair of estimates and variances."""
    return _pooled(from_results(results, _checked(df)))


def _checked(df: Any) -> float | None:
    if df is not None and not (isinstance(df, Real) and float(df) > 0):
        raise InputError(f"df must be a positive number or None, not {df!r}.")
    return None if df is None else float(df)


def _pooled(analyses: Analyses) -> Pooled:
    points: Array = analyses.estimates
    count, df = len(points), analyses.df
    between = (1 + 1 / count) * points.var(axis=0, ddof=1)
    total = analyses.variances.mean(axis=0) + between
    missing_share = between / np.where(total > 0, total, 1)
    inverse_df = missing_share**2 / (count - 1)
    with np.errstate(divide="ignore"):
        if np.isfinite(df):
            inverse_df = inverse_df + (df + 3) / ((df + 1) * df * (1 - missing_share))
        return Pooled(points.mean(axis=0), np.sqrt(total), 1 / inverse_df, missing_share, analyses)


def _denominator_df(tested: int, count: int, increase: float, complete: float) -> float:
    """Li, Raghunathan and Rubin's (1991), or for a finite `complete` Reiter's (2007)."""
    t = tested * (count - 1)
    with np.errstate(divide="ignore"):
        odds = 1 / np.float64(increase)
    if t > 4:
        large = float(4 + (t - 4) * (1 + (1 - 2 / t) * odds) ** 2)
    else:
        large = float(t * (1 + 1 / tested) * (1 + odds) ** 2 / 2)
    if not np.isfinite(complete):
        return large
    adjusted = complete * (complete + 1) / (complete + 3)
    a = increase * t / max(t - 2, 1)
    less_two, less_four = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
    if t <= 4 or less_four <= 0:  # Reiter's expansion fails here, so combine as Barnard and Rubin.
        return 1 / (1 / large + (1 + increase) / adjusted)
    ratio = less_two / less_four
    terms = (
        ratio / (1 + a) ** 2
        + (8 * ratio + 4) / ((1 + a) * less_four)
        + 4 / (less_two * less_four)
        + (16 * ratio + 8) / less_four**2
    )
    return 4 + 1 / (1 / less_four + a**2 * terms / (t - 4))
