"""`rankfill.evaluate`: hide observed cells, fit the rest, and score the fills and the intervals."""

from __future__ import annotations

import warnings
from typing import Any, Literal

from rankfill.api.fitting import prepare
from rankfill.api.options import checked_device, checked_model, checked_settings
from rankfill.api.result import Fit
from rankfill.checks import share, whole_number
from rankfill.models.base import Model
from rankfill.results import holdout as holdouts
from rankfill.results.cautions import category_of
from rankfill.results.scores import Evaluation, evaluate_task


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
    row_features: Any = None,
    column_features: Any = None,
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
    data, model, noise, below, missing, absent, row_features, column_features
        As for `fit`.
    holdout
        "cells" hides cells at random, which flatters a fit whose real holes are gaps. "runs" hides
        stretches of `run_length` along the smoother axis, and "blackouts" such stretches of all
        series at once. A boolean mask in the data's shape, or with one flag for each triplet of
        `Cells`, hides the cells that it marks. "cells" and "runs" leave every line a cell.
    fraction
        The share of the observed cells to hide, unless a mask says which.
    run_length
        By default a fifth of the axis, and at most 24.
    level
        Of the intervals that are scored.
    draws, warmup, chains, seed, workers, device, memory, progress
        As for `fit`.

    Returns
    -------
    Evaluation
        Numbers are scored by their RMSE and labels by the share wrong. Unless a mask is given or
        the data is sparse, each column counts in proportion to its real holes.

    Examples
    --------
    >>> rf.evaluate(frame).table
    """
    model, device = checked_model(model), checked_device(device)
    settings = checked_settings(draws, warmup, chains, seed, workers, memory, progress)
    fraction, level = share("fraction", fraction, 0.1), share("level", level, 0.9)
    run_length = None if run_length is None else whole_number("run_length", run_length, 1)
    options = (noise, below, missing, absent, device, settings)
    task, layout = prepare(data, model, *options, (row_features, column_features))
    if not isinstance(holdout, str):
        holdout = holdouts.given_mask(holdout, data, task.observations, layout)
    result = evaluate_task(task, model, layout, holdout, fraction, run_length, level, Fit)
    for sentence in result.fit.warnings:
        warnings.warn(sentence, category_of(sentence), stacklevel=2)
    return result
