"""`rankfill.evaluate`: hide observed cells, fit the rest, and score the fills and the intervals."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from rankfill.api import holdout as holdouts
from rankfill.api.cautions import category_of
from rankfill.api.fitting import assemble, infer, prepare
from rankfill.api.options import checked_device, checked_model, checked_settings
from rankfill.api.result import Fit
from rankfill.arrays import Array
from rankfill.checks import share, whole_number
from rankfill.data.layout import Layout
from rankfill.data.observations import Observations
from rankfill.data.units import column_moments, shares_units
from rankfill.errors import InputError
from rankfill.estimates.base import Posterior
from rankfill.models.base import Model, Task

_CURVE_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_CURVE_CELLS = 5000


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Scores on hidden cells. Those about intervals are None for a point estimate."""

    rmse: float
    baseline_rmse: float
    """Of filling with each column's mean."""
    coverage: float | None
    interval_score: float | None
    """Gneiting and Raftery's: the width, plus 2/(1 - level) times any miss. Lower is better."""
    level: float
    standardised: bool
    """Whether errors were divided by their column's standard deviation, as mixed units need."""
    rows: Array
    """(hidden cells,) positions, as are `cols`."""
    cols: Array
    actual: Array
    predicted: Array
    fit: Fit
    """The fit that did not see the hidden cells. It goes by position."""

    @property
    def count(self) -> int:
        return len(self.actual)

    def calibration(self) -> tuple[Array, Array]:
        """Levels from 0.1 to 0.99, and the share of hidden cells that each one's intervals hold."""
        some = slice(None, None, -(-self.count // _CURVE_CELLS))
        rows, cols, actual = self.rows[some], self.cols[some], self.actual[some]
        ends = (self.fit.interval(rows, cols, level=level) for level in _CURVE_LEVELS)
        coverages = [np.mean((lower <= actual) & (actual <= upper)) for lower, upper in ends]
        return np.array(_CURVE_LEVELS), np.array(coverages)

    def __repr__(self) -> str:
        scale = "column standard deviations" if self.standardised else "the data's units"
        lines = [
            f"Evaluation on {self.count:,} hidden cells, in {scale}",
            f"  RMSE            {self.rmse:.4g} (column means: {self.baseline_rmse:.4g})",
        ]
        if self.coverage is not None:
            lines.append(
                f"  coverage        {self.coverage:.1%} by {100 * self.level:g}% intervals"
            )
            lines.append(f"  interval score  {self.interval_score:.4g}")
        return "\n".join(lines)


def evaluate(
    data: Any,
    holdout: Any = "cells",
    *,
    fraction: float = 0.1,
    run_length: int | None = None,
    level: float = 0.9,
    model: Model | None = None,
    noise: Any = None,
    below: Any = None,
    missing: Any = None,
    absent: Literal["hole", "zero"] | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    chains: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "cpu",
    memory: float | str | None = None,
    progress: bool | Literal["auto"] = "auto",
) -> Evaluation:
    """How well `fit`, with the same options, fills cells that it is not shown.

    Parameters
    ----------
    holdout
        "cells" hides cells at random, which flatters a fit whose real holes are gaps. "runs" hides
        stretches of `run_length` along the smoother axis. A boolean mask in the data's shape, or
        with one flag for each triplet of `Cells`, hides the cells that it marks.
    fraction
        The share of the observed cells that "cells" and "runs" hide.
    level
        Of the intervals that are scored.
    """
    model, device = checked_model(model), checked_device(device)
    settings = checked_settings(draws, warmup, chains, seed, workers, memory, progress)
    fraction, level = share("fraction", fraction, 0.1), share("level", level, 0.9)
    run_length = None if run_length is None else whole_number("run_length", run_length, 1)
    task, layout = prepare(data, model, noise, below, missing, absent, device, settings)
    if not isinstance(holdout, str):
        holdout = holdouts.given_mask(holdout, data, task.observations, layout)
    result = evaluate_task(task, model, holdout, fraction, run_length, level)
    for sentence in result.fit.warnings:
        warnings.warn(sentence, category_of(sentence), stacklevel=2)
    return result


def evaluate_task(
    task: Task,
    model: Model,
    holdout: str | Array = "cells",
    fraction: float = 0.1,
    run_length: int | None = None,
    level: float = 0.9,
) -> Evaluation:
    """`evaluate` on validated input, raising no warning. A mask has a flag for each observation."""
    cells, standardised = task.observations, _has_mixed_units(task, model)
    rng = np.random.default_rng([task.settings.seed, 1])
    if not isinstance(holdout, str):
        hidden = holdout
    elif holdout == "cells":
        hidden = holdouts.random_cells(cells, fraction, rng)
    elif holdout == "runs":
        means, scales = _means_and_scales(cells, standardised)
        centred = replace(cells, values=(cells.values - means[cells.cols]) / scales[cells.cols])
        hidden = holdouts.random_runs(centred, fraction, run_length, rng)
    else:
        raise InputError(f'holdout must be "cells", "runs" or a mask, not {holdout!r}.')
    if hidden.all() or not hidden.any():
        raise InputError(
            f"The holdout hides {hidden.sum():,} of the {cells.count:,} observed cells. An "
            "evaluation needs some to hide and some to fit: give more data, or another holdout."
        )

    shown, held = cells.select(~hidden), cells.select(hidden)
    settings = replace(task.settings, checkpoint=None, interruptible=False)
    task = replace(task, observations=shown, settings=settings)
    fit = assemble(task, Layout.by_position(cells.shape), model, infer(model, task))
    return _scored(fit, held, standardised, level)


def _scored(fit: Fit, held: Observations, standardised: bool, level: float) -> Evaluation:
    predicted = fit.predict(held.rows, held.cols)
    known = ~np.isnan(predicted)  # A column that is hidden whole may have no scale to go by.
    if not known.any():
        raise InputError("The holdout hides only whole columns. Leave some cells in each.")
    held, predicted = held.select(known), predicted[known]
    means, scales = (part[held.cols] for part in _means_and_scales(fit.observations, standardised))
    actual = held.values

    coverage = score = None
    if isinstance(fit.inference.estimate, Posterior):
        lower, upper = fit.interval(held.rows, held.cols, level=level)
        miss = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
        coverage = float(np.mean(miss == 0))
        score = float(np.mean((upper - lower + 2 / (1 - level) * miss) / scales))
    rmse, baseline = (
        float(np.sqrt(np.mean(((f - actual) / scales) ** 2))) for f in (predicted, means)
    )
    cells = (held.rows, held.cols, actual, predicted)
    return Evaluation(rmse, baseline, coverage, score, level, standardised, *cells, fit)


def _has_mixed_units(task: Task, model: Model) -> bool:
    """From the data wherever the caller has not said, so that all models score on one scale."""
    units = getattr(model, "units", "auto")
    if units != "auto":
        return bool(units == "columns")
    return not (isinstance(task.noise, float) or shares_units(task.observations))


def _means_and_scales(cells: Observations, standardised: bool) -> tuple[Array, Array]:
    """(columns,) means, the overall one for an empty column, and what errors are divided by."""
    counts, means, deviations = column_moments(cells)
    means[counts == 0] = cells.values.mean()
    deviations *= np.sqrt(1 - 1 / np.maximum(counts, 1))  # As np.std has it.
    return means, np.where(standardised & (deviations > 0), deviations, 1.0)
