"""The report's two tables, as rows of text: by column, and the fills most in doubt."""

from __future__ import annotations

import math

import numpy as np

from rankfill.data.units import column_moments
from rankfill.report.window import Window, label, printable
from rankfill.results import columns
from rankfill.results.scores import Evaluation

_MOST_COLUMNS = 48
_MOST_FILLS = 8
_FEWEST_HIDDEN = 5


def column_rows(window: Window, evaluation: Evaluation | None) -> list[list[str]]:
    """Name, type, holes and typical value; then the held-out errors of the fit and of that value.

    Empty for a wide matrix of nameless columns in one unit, such as a picture.
    """
    fit = window.fit
    if fit.shape[1] > _MOST_COLUMNS and fit.column_labels is None and np.ndim(fit.noise) == 0:
        return []
    cells, types = fit.observations, fit.inference.types
    counts, means, spreads = column_moments(cells)
    if cells.holes is not None:
        means, spreads = (means * counts / fit.shape[0],) * 2
    chosen = np.argsort(-counts if window.shows_fullest else counts, kind="stable")[:_MOST_COLUMNS]
    kinds, labelled = columns.modelled_kinds(cells, types), columns.categorical(cells, types)
    table = []
    for column in np.sort(chosen):
        holes = cells.hole_counts[column]
        row = [label(fit.layout.columns, column), kinds[column]]
        row.append(f"{holes:,} ({holes / fit.shape[0]:.0%})")
        is_label = types is not None and column in labelled and counts[column] > 0
        if is_label:
            assert types is not None
            tally = np.sum(cells.values[cells.cols == column, None] == types[column].levels, axis=0)
            row.append(
                printable(columns.level_labels(fit.layout, types, column)[tally.argmax()], 16)
            )
        else:
            row.append(rounded(means[column], spreads[column]) if counts[column] else "–")
        if evaluation is not None:
            own = {name: values[column] for name, values in evaluation.by_column.items()}
            enough = own["hidden"] >= _FEWEST_HIDDEN
            for error in (own["error"], own["baseline_error"]):
                text = f"{error:.0%} wrong" if is_label else rounded(error, error)
                row.append(text if enough else "–")
            if evaluation.coverage is not None:
                row.append(f"{own['coverage']:.0%}" if enough else "–")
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
