"""The report's two tables, as rows of text: by column, and the fills most in doubt."""

from __future__ import annotations

import math

import numpy as np

from rankfill.api.evaluation import Evaluation
from rankfill.data.units import column_moments
from rankfill.report.window import Window, label

_MOST_COLUMNS = 25
_MOST_FILLS = 8
_FEWEST_HIDDEN = 5


def column_rows(window: Window, evaluation: Evaluation | None) -> list[list[str]]:
    """Name, holes and average; then the held-out errors of the fit and of the column's average.

    Empty for a wide matrix of nameless columns in one unit, such as a picture.
    """
    fit = window.fit
    if fit.shape[1] > _MOST_COLUMNS and fit.column_labels is None and np.ndim(fit.noise) == 0:
        return []
    counts, means, spreads = column_moments(fit.observations)
    chosen = np.argsort(-counts if window.shows_fullest else counts, kind="stable")[:_MOST_COLUMNS]
    if evaluation is not None:
        trained = column_moments(evaluation.fit.observations)[1]
    table = []
    for column in np.sort(chosen):
        holes = fit.shape[0] - counts[column]
        row = [label(fit.layout.columns, column), f"{holes:,} ({holes / fit.shape[0]:.0%})"]
        row.append(rounded(means[column], spreads[column]) if counts[column] else "–")
        if evaluation is not None:
            own = evaluation.cols == column
            for guess in (evaluation.predicted[own], trained[column]):
                misses = guess - evaluation.actual[own]
                error = math.sqrt(np.mean(misses**2)) if len(misses) >= _FEWEST_HIDDEN else math.nan
                row.append(rounded(error, error))
        table.append(row)
    return table


def doubtful_rows(window: Window) -> list[list[str]]:
    """Row, column, fill and 90% range of the window's least certain fills, one to a column."""
    if window.doubt is None:
        return []
    fit, doubt = window.fit, np.nan_to_num(window.doubt)
    worst = doubt.max(axis=0)
    if np.ndim(fit.noise):
        spreads = column_moments(fit.observations)[2][window.cols]
        worst = worst / np.where(spreads > 0, spreads, np.inf)
    table = []
    for j in np.argsort(-worst)[: min(_MOST_FILLS, np.count_nonzero(worst))]:
        i = doubt[:, j].argmax()
        row, column = window.rows[i], window.cols[j]
        values = (window.completed[i, j], *window.by_position.interval(row, column))
        fill, low, high = (rounded(value, doubt[i, j]) for value in values)
        place = [label(fit.layout.rows, row), label(fit.layout.columns, column)]
        table.append([*place, fill, f"{low} to {high}"])
    return table


def rounded(value: float, error: float) -> str:
    """`value` to the second significant digit of `error`, in plain digits where they are few."""
    if not math.isfinite(value):
        return "–"
    if not 1e-5 < error < 1e12 or abs(value) > 1e12:
        return f"{value:.4g}"
    return f"{value:z,.{max(0, 1 - math.floor(math.log10(error)))}f}"
