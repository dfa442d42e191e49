"""Hiding observed cells, fitting the rest, and scoring each column by its type."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data import outputs
from rankfill.data.layout import Layout
from rankfill.data.observations import Observations
from rankfill.data.units import column_moments, shares_units
from rankfill.errors import InputError
from rankfill.estimates.base import Posterior
from rankfill.estimates.circular import circular_columns, turn
from rankfill.models.base import Model, Task
from rankfill.results import columns
from rankfill.results import holdout as holdouts
from rankfill.results.cautions import cautions
from rankfill.results.fitted import Fitted
from rankfill.results.running import infer

_CURVE_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_CURVE_CELLS = 5000
_SPARSE = 0.3


@dataclass(frozen=True, eq=False)
class CellScores:
    """(hidden cells,) each. The first axis of a pair is the fit and then the baseline."""

    losses: Array
    """Squared errors in the data's units; for a category, Brier's score."""
    wrong: Array
    """For a category, whether the most probable level is not the hidden one. Else NaN."""
    ranks: Array
    """For a category, the probability of the levels that are likelier than the hidden one, and a
    uniform share of its own. That is uniform if the probabilities are calibrated. Else NaN."""
    covered: Array
    """NaN for a point estimate, as are `interval_scores`."""
    interval_scores: Array
    scales: Array
    """What an error is divided by, so that columns can be pooled."""
    weights: Array

    @property
    def categorical(self) -> Array:
        return np.asarray(~np.isnan(self.ranks))


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Scores on hidden cells. Those about intervals are None for a point estimate.

    Where `weighted`, a column counts in proportion to its real holes, so that the scores describe
    the fills that are used.

    Examples
    --------
    >>> scores = rf.evaluate(frame)
    >>> scores.rmse, scores.coverage
    """

    level: float
    """Of the intervals that were scored."""
    standardised: bool
    """Whether errors were divided by their column's standard deviation, as mixed units need."""
    weighted: bool
    """False with a mask, without real holes, or if under 30% of the cells are observed."""
    rows: Array
    """(hidden cells,) positions."""
    cols: Array
    """(hidden cells,) positions among the modelled columns."""
    actual: Array
    """(hidden cells,) the values that were hidden."""
    predicted: Array
    """(hidden cells,) their fills."""
    cells: CellScores
    holes: Array
    """(columns,) how many real holes each has."""
    layout: Layout
    fit: Fitted
    """The fit that did not see the hidden cells. It goes by position."""

    @property
    def count(self) -> int:
        """The number of hidden cells."""
        return len(self.actual)

    @property
    def effective_count(self) -> float:
        """Kish's: how many cells of equal weight would give scores as precise."""
        return float(self.cells.weights.sum() ** 2 / np.sum(self.cells.weights**2))

    @property
    def rmse(self) -> float:
        """Of the numbers. NaN if only categories were hidden."""
        return self._rmse(0)

    @property
    def baseline_rmse(self) -> float:
        """Of filling with each column's mean."""
        return self._rmse(1)

    @property
    def error_rate(self) -> float | None:
        """The share of categories that were filled wrongly. None if there are none."""
        return self._mean_if_any(self.cells.wrong[0])

    @property
    def baseline_error_rate(self) -> float | None:
        """Of filling with each column's commonest level."""
        return self._mean_if_any(self.cells.wrong[1])

    @property
    def relative_error(self) -> float:
        """The root of the loss over the baseline's, numbers and categories together."""
        own, baseline = (self.cells.losses / self.cells.scales**2) @ self.cells.weights
        return float(np.sqrt(own / baseline)) if baseline > 0 else np.nan

    @property
    def coverage(self) -> float | None:
        """By intervals, and for categories by randomised sets of the likeliest levels."""
        return self._mean_if_any(self.cells.covered)

    @property
    def interval_score(self) -> float | None:
        """Gneiting and Raftery's: the width, plus 2/(1 - level) times any miss. Lower is better."""
        return self._mean_if_any(self.cells.interval_scores / self.cells.scales)

    @property
    def table(self) -> Any:
        """A frame with each modelled column's type, holes, errors and coverage."""
        return outputs.table(self.layout, self.by_column)

    @cached_property
    def by_column(self) -> dict[str, Array]:
        """(columns,) arrays. `error` is the RMSE in the column's units, or the share wrong."""
        cells, width, labels = self.cells, len(self.holes), self.layout.columns.labels

        def means(scores: Array) -> Array:
            with np.errstate(invalid="ignore"):
                totals = np.bincount(self.cols, scores * within, width)
                return np.asarray(totals / np.bincount(self.cols, within, width))

        within = np.where(cells.weights > 0, cells.weights, 1)
        roots = np.sqrt([means(losses) for losses in cells.losses])
        wrong = np.array([means(each) for each in cells.wrong])
        errors = np.where(np.isnan(wrong), roots, wrong)
        return {
            "column": np.arange(width) if labels is None else labels,
            "type": columns.modelled_kinds(self.fit.observations, self.fit.inference.types),
            "holes": self.holes,
            "hidden": np.bincount(self.cols, minlength=width),
            "error": errors[0],
            "baseline_error": errors[1],
            "relative_error": roots[0] / np.where(roots[1] > 0, roots[1], np.nan),
            "coverage": means(cells.covered),
        }

    def calibration(self) -> tuple[Array, Array]:
        """How often intervals of each level held the hidden value.

        Returns
        -------
        levels, coverages
            Levels from 0.1 to 0.99, and the share of the hidden cells that is covered at each.

        Examples
        --------
        >>> levels, coverages = scores.calibration()
        """
        some = np.flatnonzero(self.cells.weights)
        some, levels = some[:: -(-len(some) // _CURVE_CELLS)], np.array(_CURVE_LEVELS)
        shares = np.concatenate([1 - levels, 1 + levels]) / 2
        lower, upper = np.split(self.fit.quantile(shares, self.rows[some], self.cols[some]), 2)
        held = np.where(
            self.cells.categorical[some],
            self.cells.ranks[some] <= levels[:, None],
            (lower <= self.actual[some]) & (self.actual[some] <= upper),
        )
        return levels, np.average(held, axis=1, weights=self.cells.weights[some])

    def __repr__(self) -> str:
        scale = "column standard deviations" if self.standardised else "the data's units"
        weighing = ", weighted by the real holes" if self.weighted else ""
        lines = [f"Evaluation on {self.count:,} hidden cells, in {scale}{weighing}"]
        if not np.isnan(self.rmse):
            lines.append(
                f"  RMSE            {self.rmse:.4g} (column means: {self.baseline_rmse:.4g})"
            )
        if self.error_rate is not None:
            commonest = f"commonest levels: {self.baseline_error_rate:.1%}"
            lines.append(f"  wrong labels    {self.error_rate:.1%} ({commonest})")
        if self.coverage is not None:
            lines.append(
                f"  coverage        {self.coverage:.1%} by {100 * self.level:g}% intervals"
            )
        if self.interval_score is not None:
            lines.append(f"  interval score  {self.interval_score:.4g}")
        return "\n".join(lines)

    def _rmse(self, which: int) -> float:
        cells = self.cells
        squares = np.where(cells.categorical, np.nan, cells.losses[which] / cells.scales**2)
        mean = self._mean_if_any(squares)
        return np.nan if mean is None else float(np.sqrt(mean))

    def _mean_if_any(self, scores: Array) -> float | None:
        """Over the cells that have this score: equally, if none of their columns has a hole."""
        own = ~np.isnan(scores)
        weights = self.cells.weights[own]
        return (
            float(np.average(scores[own], weights=weights if weights.any() else None))
            if own.any()
            else None
        )


def evaluate_task(
    task: Task,
    model: Model,
    layout: Layout,
    holdout: str | Array = "cells",
    fraction: float = 0.1,
    run_length: int | None = None,
    level: float = 0.9,
    kind: type[Fitted] = Fitted,
) -> Evaluation:
    """`evaluate` on validated input, raising no warning. A mask has a flag for each observation."""
    cells, standardised = task.observations, _has_mixed_units(task, model)
    rng = np.random.default_rng([task.settings.seed, 1])
    if cells.holes is not None and not (isinstance(holdout, str) and holdout == "cells"):
        raise InputError('With absent="zero", a matrix this large takes only holdout="cells".')
    if cells.holes is not None:
        hidden = rng.random(cells.count) < fraction
    elif not isinstance(holdout, str):
        hidden = holdout
    elif holdout == "cells":
        hidden = holdouts.whole_pixels(cells, holdouts.random_cells(cells, fraction, rng))
    elif holdout == "runs":
        means, scales = _means_and_scales(cells, standardised)
        centred = replace(cells, values=(cells.values - means[cells.cols]) / scales[cells.cols])
        hidden = holdouts.random_runs(centred, fraction, run_length, rng)
        hidden = holdouts.whole_pixels(cells, hidden)
    elif holdout == "blackouts":
        hidden = holdouts.random_blackouts(cells, fraction, run_length, rng)
    else:
        raise InputError(
            f'holdout must be "cells", "runs", "blackouts" or a mask, not {holdout!r}.'
        )
    if hidden.all() or not hidden.any():
        raise InputError(
            f"The holdout hides {hidden.sum():,} of the {cells.count:,} observed cells. An "
            "evaluation needs some to hide and some to fit: give more data, or another holdout."
        )

    settings = replace(task.settings, checkpoint=None, interruptible=False)
    shown = cells.select(~hidden)
    if cells.holes is not None:  # Hidden entries look like zeros, so the others make up for them.
        shown = replace(shown, values=shown.values / (1 - fraction))
    task = replace(task, observations=shown, settings=settings)
    inference = infer(model, task)
    fit = kind(task, Layout.by_position(cells.shape), model, inference, *cautions(task, inference))

    # A mask says itself which cells matter. In sparse data every column is nearly all holes, and
    # the cells that will be asked for fall where the observed ones do.
    holes = cells.hole_counts
    weights = holes / np.maximum(cells.column_counts, 1)
    held = cells.select(hidden)
    weighted = (
        isinstance(holdout, str) and cells.density > _SPARSE and bool(weights[held.cols].any())
    )
    weights = weights[held.cols] if weighted else np.ones(held.count)
    if cells.holes is not None:
        held, weights = holdouts.with_sampled_zeros(cells, held, rng)
    held, predicted, scores = _scored(fit, held, weights, standardised, level, rng)
    found = (held.rows, held.cols, held.values, predicted)
    return Evaluation(level, standardised, weighted, *found, scores, holes, layout, fit)


def _scored(
    fit: Fitted,
    held: Observations,
    weights: Array,
    standardised: bool,
    level: float,
    rng: np.random.Generator,
) -> tuple[Observations, Array, CellScores]:
    """The cells that could be filled, their fills and their scores."""
    shown, types = fit.observations, fit.inference.types
    labelled = np.zeros(0, int) if types is None else columns.categorical(shown, types)
    labelled = labelled[shown.column_counts[labelled] > 0]
    predicted = fit.predict(held.rows, held.cols)
    # A column that is hidden whole may have no scale to go by.
    known = ~np.isnan(predicted) | np.isin(held.cols, labelled)
    if not weights[known].any():
        raise InputError("The holdout hides only whole columns. Leave some cells in each.")
    held, predicted, actual = held.select(known), predicted[known], held.values[known]

    means, scales = (part[held.cols] for part in _means_and_scales(shown, standardised))
    for column in circular_columns(shown):  # An angle is scored by its shortest turn.
        own, seen = held.cols == column, np.radians(shown.values[shown.cols == column])
        actual[own] = predicted[own] + turn(actual[own], predicted[own])
        means[own] = actual[own] + turn(np.angle(np.exp(1j * seen).sum(), deg=True), actual[own])
    losses = (np.stack([predicted, means]) - actual) ** 2
    wrong, (ranks, covered, widths) = np.full_like(losses, np.nan), np.full((3, held.count), np.nan)
    numbers = ~np.isin(held.cols, labelled)
    if isinstance(fit.inference.estimate, Posterior):
        lower, upper = fit.interval(held.rows[numbers], held.cols[numbers], level=level)
        miss = np.maximum(lower - actual[numbers], 0) + np.maximum(actual[numbers] - upper, 0)
        covered[numbers], widths[numbers] = miss == 0, upper - lower + 2 / (1 - level) * miss

    for column, data in zip(labelled, shown.dense(labelled).T, strict=True):
        assert types is not None
        own, levels = held.cols == column, np.array(types[column].levels)
        truth = actual[own, None] == levels
        shares = np.mean(data[~np.isnan(data), None] == levels, axis=0)
        chances = fit.level_probabilities(held.rows[own], column)
        for which, stated in enumerate((chances, np.broadcast_to(shares, chances.shape))):
            losses[which, own] = np.sum(stated * (stated - 2 * truth), axis=1) + 1
            wrong[which, own] = levels[stated.argmax(axis=1)] != actual[own]
        hit = np.sum(chances * truth, axis=1, keepdims=True)
        tied = rng.random(len(hit)) * np.sum(chances * (chances == hit), axis=1)
        ranks[own] = np.sum(chances * (chances > hit), axis=1) + tied
        predicted[own], covered[own] = levels[chances.argmax(axis=1)], ranks[own] <= level
        scales[own] = np.sqrt(1 - shares @ shares) or 1.0  # Gini's impurity is a label's variance.
    return (
        replace(held, values=actual),
        predicted,
        CellScores(losses, wrong, ranks, covered, widths, scales, weights[known]),
    )


def _has_mixed_units(task: Task, model: Model) -> bool:
    """From the data wherever the caller has not said, so that all models score on one scale."""
    units, cells = getattr(model, "units", "auto"), task.observations
    if cells.holes is not None:
        return False
    if units != "auto":
        return bool(units == "columns")
    return not isinstance(task.noise, float) and (
        bool(cells.categorical) or not shares_units(cells)
    )


def _means_and_scales(cells: Observations, standardised: bool) -> tuple[Array, Array]:
    """(columns,) means, the overall one for an empty column, and what errors are divided by."""
    counts, means, deviations = column_moments(cells)
    if cells.holes is not None:
        return means * counts / cells.shape[0], np.ones(len(means))
    means[counts == 0] = cells.values.mean()
    deviations *= np.sqrt(1 - 1 / np.maximum(counts, 1))  # As np.std has it.
    return means, np.where(standardised & (deviations > 0), deviations, 1.0)
