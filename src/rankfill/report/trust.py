"""A test of a fit on cells that it is not shown, and what the outcome means in plain words."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rankfill.arrays import Array
from rankfill.errors import InputError
from rankfill.estimates.base import Posterior
from rankfill.phrases import counted, listed
from rankfill.report.window import label
from rankfill.results.fitted import Fitted
from rankfill.results.gaps import order_in_time
from rankfill.results.scores import Evaluation, evaluate_task

_FEWEST_TO_JUDGE = 30
_LEAST_GAP = 4
_NO_GAIN = 0.98


@dataclass(frozen=True)
class Check:
    evaluation: Evaluation | None
    account: str
    """How the hidden cells were chosen, or why there are none."""


@dataclass(frozen=True)
class Verdict:
    question: str
    answer: str
    detail: str
    tone: Literal["good", "poor", "plain"] = "plain"


def check(fit: Fitted, wanted: bool | Evaluation) -> Check:
    """Fit again with some observed cells hidden, unless the caller has or declines."""
    if isinstance(wanted, Evaluation):
        if wanted.fit.shape != fit.shape:
            raise InputError(
                f"The evaluation is of a {wanted.fit.shape} matrix and the fit of a {fit.shape} "
                "one. Evaluate the data that was fitted."
            )
        return Check(wanted, f"{wanted.count:,} observed cells were hidden and then filled.")
    if not wanted:
        return Check(None, "No test on hidden cells was asked for.")
    gap, holdout = _typical_gap(fit), "runs"
    if blackout := _typical_blackout(fit):
        gap, holdout = blackout, "blackouts"
    # Small tables give up to a fifth, so that there are enough hidden cells to judge by.
    fraction = float(np.clip(2 * _FEWEST_TO_JUDGE / fit.observations.count, 0.1, 0.2))
    try:
        evaluation = evaluate_task(
            fit.task, fit.model, fit.layout, holdout if gap else "cells", fraction, gap
        )
    except InputError as error:
        return Check(None, f"With cells hidden, this fit cannot be repeated. {error}")
    manner = f"in stretches of {gap}, like the real holes" if gap else "chosen at random"
    return Check(
        evaluation,
        f"The model was fitted again with {evaluation.count:,} observed cells hidden, {manner}, "
        "and its fills were compared with the hidden values."
        + " Each column counts in proportion to its real holes."
        * evaluation.weighted,
    )


def _typical_blackout(fit: Fitted) -> int | None:
    """The length of the stretches in which every series is missing, if most holes lie in such."""
    cells, axis = fit.observations, fit.inference.time_axis
    if axis is None or (ordering := order_in_time(cells)).axis != axis:
        return None
    empty = (cells.column_counts if axis else cells.row_counts)[ordering.lines] == 0
    if 2 * empty.sum() * cells.shape[1 - axis] < cells.hole_counts.sum():
        return None
    length = min(_median_run(empty[None]), len(empty) // 3)
    return length if length >= _LEAST_GAP else None


def _typical_gap(fit: Fitted) -> int | None:
    """The length of the stretch around a typical hole, where holes plainly come in stretches.

    Single hidden cells have their neighbours to lean on, which would flatter the fills of gaps.
    """
    cells = fit.observations
    if cells.density < 0.3:
        return None
    missing = np.ones(cells.shape, bool)
    missing[cells.rows, cells.cols] = False
    length, size = max((_median_run(lines), lines.shape[1]) for lines in (missing, missing.T))
    by_chance = 2 / cells.density - 1
    return min(length, size // 3) if min(length, size // 3) >= _LEAST_GAP * by_chance else None


def _median_run(missing: Array) -> int:
    edge = np.int8(0)
    steps = np.diff(
        missing[~missing.all(axis=1)].astype(np.int8), prepend=edge, append=edge
    ).ravel()
    lengths = np.flatnonzero(steps < 0) - np.flatnonzero(steps > 0)
    if not len(lengths):
        return 0
    return int(np.quantile(lengths, 0.5, weights=lengths, method="inverted_cdf"))


def verdicts(fit: Fitted, evaluation: Evaluation | None) -> list[Verdict]:
    """The answers that open the report."""
    found = [_filled(fit)]
    if evaluation is not None:
        found.append(_accuracy(fit, evaluation))
        if evaluation.coverage is not None:
            found.append(
                _honesty(evaluation.coverage, evaluation.level, evaluation.effective_count)
            )
    if not isinstance(fit.inference.estimate, Posterior):
        found.append(Verdict("Are there error bars?", "No", "This model gives one best guess."))
    elif fit.diagnostics is None:
        found.append(Verdict("Are there error bars?", "Yes", "They needed no simulation."))
    elif fit.diagnostics.converged:
        detail = "The simulation ran long enough to give steady answers."
        found.append(Verdict("Did the calculation settle?", "Yes", detail, "good"))
    else:
        detail = "Another run could differ, and ranges may be too narrow."
        found.append(Verdict("Did the calculation settle?", "No", detail, "poor"))
    return found


def _filled(fit: Fitted) -> Verdict:
    total = fit.shape[0] * fit.shape[1]
    holes = int(fit.observations.hole_counts.sum())
    if not holes:
        detail = f"All {total:,} cells were observed. The fit separates their pattern from noise."
        return Verdict("What was filled?", "No holes", detail)
    detail = f"The other {total - holes:,} were observed, and are left as they are."
    answer = counted(holes, "cell")
    # A column with nothing observed has no scale of its own, so mixed units leave it empty.
    empty = np.flatnonzero(fit.observations.column_counts == 0)
    if len(empty) and (left := int(np.isnan(fit.inference.estimate.mean(empty * 0, empty)).sum())):
        answer = f"{holes - left * fit.shape[0]:,} cells"
        detail += f" Columns with no data stay empty: {left:,}."
    return Verdict("What was filled?", answer, detail)


def _accuracy(fit: Fitted, evaluation: Evaluation) -> Verdict:
    question = "How good are the fills?"
    if evaluation.effective_count < _FEWEST_TO_JUDGE:
        tested = counted(int(np.count_nonzero(evaluation.cells.weights)), "cell")
        return Verdict(
            question, "Too few to tell", f"Only {tested} like the holes could be tested."
        )
    simple = "average" if evaluation.error_rate is None else "average or commonest label"
    if not evaluation.relative_error < _NO_GAIN:
        detail = f"On hidden cells, each column's {simple} did about as well, or better."
        return Verdict(question, "No gain", detail, "poor")
    gain, own = min(0.99, 1 - evaluation.relative_error), evaluation.by_column
    detail = f"On hidden cells, against filling each hole with its column's {simple}."
    judged = (own["holes"] > 0) & (own["hidden"] >= _FEWEST_TO_JUDGE)
    if len(poor := np.flatnonzero(judged & (own["relative_error"] >= _NO_GAIN))):
        detail += (
            f" No gain in {listed((label(fit.layout.columns, at) for at in poor.tolist()), 4)}."
        )
    return Verdict(question, f"{gain:.0%} less error", detail, "good" if gain > 0.1 else "plain")


def _honesty(coverage: float, level: float, count: float) -> Verdict:
    question = "Do the error bars hold?"
    detail = f"Ranges meant to hold {level:.0%} of hidden values held {coverage:.0%}."
    slack = max(0.02, 2.5 * math.sqrt(level * (1 - level) / count))
    if count < _FEWEST_TO_JUDGE:
        return Verdict(question, "Too few to tell", detail)
    if coverage < level - slack:
        return Verdict(question, "Too narrow", detail, "poor")
    return Verdict(question, "Yes" if coverage <= level + slack else "Yes, amply", detail, "good")
