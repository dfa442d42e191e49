"""`rankfill.effect`: what a treatment did to some units of a panel."""

from __future__ import annotations

import textwrap
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rankfill.api.panel import LabelledPanel, labelled_panel
from rankfill.arrays import Array
from rankfill.checks import share
from rankfill.cores import single_blas_thread
from rankfill.data import outputs
from rankfill.data.axis import shown
from rankfill.errors import FitWarning
from rankfill.panels.effects import Study
from rankfill.phrases import counted, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEVEL = 0.95
_FAILED_PLACEBO = 0.01
_MOST_NAMES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Placebos:
    """Effects where there was no treatment, which should be near 0."""

    by_unit: Any
    """A frame of `unit`, `estimate` and `standard_error`: each donor, as if it were treated."""
    p_value: float
    """The share of units, the treated counted as one, whose effect is as many standard errors."""
    periods: int
    """By how many the placebo in time brings the treatment forward; 0 if there are too few."""
    estimate: float
    """Of the placebo in time."""
    interval: tuple[float, float]
    """Its 95% interval."""

    def facts(self) -> list[tuple[str, str]]:
        lower, upper = self.interval
        moved = f"{counted(self.periods, 'period')} early"
        in_time = f"{self.estimate:.4g} ({lower:.4g} to {upper:.4g}), {moved}"
        return [
            ("placebo in time", in_time if self.periods else "too few periods before treatment"),
            ("placebo units", f"p = {self.p_value:.3g} among {len(self.by_unit):,} untreated"),
        ]

    def __repr__(self) -> str:
        return _lines("Placebos", self.facts())


@dataclass(frozen=True, eq=False, repr=False)
class Effect:
    """The effect on the treated, in the outcome's units. `print` it for a summary.

    Examples
    --------
    >>> treated = np.outer(np.arange(6) == 0, np.arange(60) >= 50)
    >>> effect = rf.effect(matrix.T + treated, treated)
    """

    data: LabelledPanel
    study: Study

    @property
    def estimate(self) -> float:
        """The mean, over the treated cells, of the outcome less what it would have been."""
        return self.study.overall.estimate

    @property
    def standard_error(self) -> float:
        """Of `estimate`."""
        return self.study.overall.standard_error

    @property
    def p_value(self) -> float:
        """Two-sided, against no effect."""
        return self.study.overall.p_value

    def interval(self, level: float = _LEVEL) -> tuple[float, float]:
        """The lower and the upper end of a central interval for `estimate`.

        Parameters
        ----------
        level
            How often it should hold the true effect.

        Returns
        -------
        lower, upper

        Examples
        --------
        >>> lower, upper = effect.interval(0.9)
        """
        return self.study.overall.interval(share("level", level, _LEVEL))

    @property
    def by_period(self) -> Any:
        """A frame of `period`, `estimate`, `standard_error`, 95% `lower` and `upper`, and `units`.

        Period 0 is the first of a treatment. Those before it hold errors of one-step predictions.
        """
        return outputs.table(self.data.layout, self.periods(_LEVEL))

    def periods(self, level: float) -> dict[str, Array]:
        """The columns of `by_period` as arrays, with intervals at `level`."""
        since = self.study.since
        periods, counts = np.unique(since[~np.isnan(since)], return_counts=True)
        means = [self.study.average(since == period) for period in periods]
        rows = np.array([(m.estimate, m.standard_error, *m.interval(level)) for m in means])
        numbers = dict(zip(("estimate", "standard_error", "lower", "upper"), rows.T, strict=True))
        return {"period": periods.astype(np.int64), **numbers, "units": counts}

    @property
    def counterfactual(self) -> Any:
        """The outcomes in their own container, with each treated cell as if it had not been."""
        return self.data.layout.container.wrap(self.untreated_matrix(), completed=False)

    def untreated_matrix(self) -> Array:
        """`counterfactual` as (units, periods) float64."""
        panel, matrix = self.study.panel, np.full(self.data.layout.shape, np.nan)
        known = ~np.isnan(panel.covariates).any(axis=0)
        untreated = np.where(known, self.study.untreated, np.nan)
        own = np.where(panel.treated, untreated, panel.outcomes)
        matrix[np.ix_(self.data.units, self.data.periods)] = own
        return matrix

    def placebo(self) -> Placebos:
        """The same estimate where nothing happened: earlier in time, and in untreated units.

        Returns
        -------
        Placebos
            `by_unit` and its `p_value`; and the `estimate` and `interval` from `periods` earlier.

        Examples
        --------
        >>> effect.placebo().p_value
        """
        effects, errors = self.study.model.placebos()
        tried = np.flatnonzero(~np.isnan(effects) & ~self.study.panel.treated.any(axis=1))
        effects, errors = effects[tried], errors[tried]
        larger = np.sum(np.abs(effects) * self.standard_error >= abs(self.estimate) * errors)
        columns = {
            "unit": self.data.labels(0)[tried],
            "estimate": effects,
            "standard_error": errors,
        }
        by_unit = outputs.table(self.data.layout, columns), (1 + int(larger)) / (1 + len(tried))
        if self.study.earlier is None:
            return Placebos(*by_unit, 0, np.nan, (np.nan, np.nan))
        periods, earlier = self.study.earlier
        return Placebos(*by_unit, periods, earlier.estimate, earlier.interval(_LEVEL))

    def plot(self, figure: Figure | None = None) -> Figure:
        """The treated units beside their counterfactual, and the effect by period with its band.

        Parameters
        ----------
        figure
            A matplotlib figure to draw on; a new one if left out.

        Returns
        -------
        Figure

        Examples
        --------
        >>> effect.plot().savefig("effect.png")
        """
        from rankfill.report.effect import draw_effect

        return draw_effect(self.study, self.periods(_LEVEL), self.data.labels(1), figure)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to doubt the estimate."""
        study, said = self.study, []
        if len(study.erratic):
            names = listed(map(shown, self.data.labels(0)[study.erratic]), _MOST_NAMES)
            said.append(
                f"The fit before treatment is poor: {names} cannot be predicted nearly as well as "
                "the untreated units, which may be no guide. Find closer ones, or add covariates."
            )
        if study.earlier is None:
            said.append("There are too few periods before treatment to check the fit on.")
        elif study.earlier[1].p_value < _FAILED_PLACEBO:
            said.append(
                f"The fit before treatment is poor: a placebo in the last "
                f"{counted(study.earlier[0], 'period')} before it finds an effect of "
                f"{study.earlier[1].estimate:.4g}. The units may have begun to differ earlier."
            )
        return tuple(said)

    def facts(self, level: float = _LEVEL) -> list[tuple[str, str]]:
        """The lines of the summary, as names and texts."""
        (lower, upper), cells = self.interval(level), self.study.since >= 0
        units = counted(int(cells.any(axis=1).sum()), "unit")
        return [
            ("treated", f"{counted(int(cells.sum()), 'cell')} of {units}"),
            ("effect", f"{self.estimate:.4g} (standard error {self.standard_error:.3g})"),
            (f"{100 * level:g}% interval", f"{lower:.4g} to {upper:.4g} (p = {self.p_value:.2g})"),
            *self.placebo().facts(),
        ]

    def __repr__(self) -> str:
        heading = "Effect in a panel of {:,} units × {:,} periods".format(*self.data.layout.shape)
        return _lines(heading, self.facts() + [("warning", text) for text in self.warnings])


def _lines(heading: str, facts: list[tuple[str, str]]) -> str:
    body = (
        textwrap.fill(text, 100, initial_indent=f"  {name}".ljust(19), subsequent_indent=" " * 19)
        for name, text in facts
    )
    return "\n".join([heading, *body])


def effect(outcomes: Any, treated: Any, covariates: Any = None, *, missing: Any = None) -> Effect:
    """The effect of a treatment, against what the treated units would have done without it.

    Nothing in it is random, so it takes no seed.

    Parameters
    ----------
    outcomes
        An array or frame of units × periods, with NaN in any holes. Column labels that are dates
        or numbers give the periods' order and spacing.
    treated
        Boolean, of the same shape. Units may start at different times, and may stop.
    covariates
        A matrix of that shape, or a sequence or mapping of them, that the treatment does not move.
        A cell that lacks one counts as a hole.
    missing
        Numbers or texts that mark a hole there and in the outcomes, such as `[-999]`. A code like
        that far outside the other values is an error, unless it is named or `()` is given.

    Returns
    -------
    Effect
        With `estimate`, `interval()`, `by_period`, `counterfactual`, `placebo()` and `plot()`.

    Examples
    --------
    >>> treated = np.outer(np.arange(6) == 0, np.arange(60) >= 50)
    >>> rf.effect(matrix.T + treated, treated).interval()
    """
    data = labelled_panel(outcomes, treated, covariates, missing)
    result = Effect(data, Study(data.panel))
    with single_blas_thread():
        sentences = result.warnings
    for sentence in sentences:
        warnings.warn(sentence, FitWarning, stacklevel=2)
    return result
