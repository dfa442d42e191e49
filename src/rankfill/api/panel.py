"""From the arguments of `rankfill.effect` to a validated panel."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import Axis, shown
from rankfill.data.intake import is_frame, take_in
from rankfill.data.layout import Layout
from rankfill.data.markers import Markers, lone_suspects
from rankfill.data.times import as_times, in_seconds
from rankfill.errors import InputError
from rankfill.panels.panel import Panel

_FEWEST_PERIODS, _MOST_PERIODS = 3, 1000


@dataclass(frozen=True, eq=False)
class LabelledPanel:
    panel: Panel
    layout: Layout
    units: Array
    """The rows of the data that the panel holds, and `periods` its columns, in order of time."""
    periods: Array

    def labels(self, axis: int) -> Array:
        """Of the panel's units or periods."""
        own, places = (
            (self.layout.columns, self.periods) if axis else (self.layout.rows, self.units)
        )
        return places if own.labels is None else own.labels[places]


def labelled_panel(outcomes: Any, treated: Any, covariates: Any, missing: Any) -> LabelledPanel:
    cells, layout = take_in(outcomes, missing=missing)
    if cells.times[0] is not None and cells.times[1] is None:
        raise InputError(
            "outcomes needs a row for each unit, and its rows are dates. Transpose it."
        )
    if not _FEWEST_PERIODS <= cells.shape[1] <= _MOST_PERIODS:
        raise InputError(
            f"outcomes has {cells.shape[1]:,} columns of numbers, and needs one for each of "
            f"{_FEWEST_PERIODS} to {_MOST_PERIODS:,} periods. Pivot a long table, or merge periods."
        )
    values, flags = cells.dense(), _aligned(treated, "treated", layout)
    named = _named(covariates)
    features = np.array([_aligned(each, name, layout, missing) for name, each in named.items()])
    features = features.reshape(len(named), *values.shape)
    if Markers.of(missing).everywhere != ():
        for name, matrix in zip(["outcomes", *named], [values, *features], strict=True):
            _refuse_markers(matrix, name, layout)
    for row, column in np.argwhere(~np.isin(flags, (0, 1)) & ~(np.isnan(flags) & np.isnan(values))):
        raise InputError(
            f"treated holds {flags[row, column]:g} at {layout.cell_name(row, column)}. Give True "
            "or False for every cell that has an outcome."
        )
    values[np.isnan(features).any(axis=0)] = np.nan
    flags, known = flags == 1, ~np.isnan(values)
    _check_design(flags, known, layout)

    times = period_times(layout.columns)
    if cells.unordered[1] and as_times(layout.columns.labels) is None:
        raise InputError(
            f"The period of {layout.columns.name(0)} is text, which has no order. Give the periods "
            "as numbers or dates."
        )
    units, periods = np.flatnonzero(known.any(axis=1)), np.argsort(times, kind="stable")
    periods = periods[known[:, periods].any(axis=0)]
    grid = np.ix_(units, periods)
    panel = Panel(values[grid], flags[grid], features[:, units][..., periods], times[periods])
    return LabelledPanel(panel, layout, units, periods)


def _refuse_markers(matrix: Array, name: str, layout: Layout) -> None:
    """An effect is a mean of a few cells, so even one marker would pass for a finding."""
    for value in lone_suspects(matrix[~np.isnan(matrix)]):
        cell = layout.cell_name(*np.argwhere(matrix == value)[0])
        raise InputError(
            f"{value:.10g} lies far outside the rest of {name}, at {cell}. If it marks a hole, "
            f"give missing=[{value:.10g}]. If every value is data, give missing=()."
        )


def _named(covariates: Any) -> dict[str, Any]:
    if covariates is None:
        return {}
    if isinstance(covariates, Mapping):
        return {f"covariate {name!r}": each for name, each in covariates.items()}
    if is_frame(covariates) or (len(covariates) and np.ndim(covariates[0]) < 2):
        return {"the covariate": covariates}
    return {f"covariate {at}": each for at, each in enumerate(covariates)}


def _aligned(data: Any, name: str, layout: Layout, missing: Any = ()) -> Array:
    """(units, periods) by label on an axis where both have labels, and else by position."""
    try:
        cells, own = take_in(data, missing=missing)
    except InputError as error:
        raise InputError(f"{name} must be a matrix like outcomes. {error}") from error
    matrix = cells.dense()
    for axis, (ours, theirs) in enumerate(((layout.rows, own.rows), (layout.columns, own.columns))):
        if ours.labels is None or theirs.labels is None or ours.size != theirs.size:
            continue
        if list(ours.labels) != list(theirs.labels):
            places = theirs.positions(ours.labels, allow_unknown=True)
            if (places < 0).any():
                raise InputError(
                    f"{name} has no {ours.name(int(places.argmin()))}. Give it the labels of "
                    "outcomes, or pass an array."
                )
            matrix = matrix.take(places, axis)
    if matrix.shape != layout.shape:
        raise InputError(
            f"{name} has the shape {matrix.shape}, and outcomes {layout.shape}. Give one value "
            "for each unit and period."
        )
    return matrix


def _check_design(treated: Array, known: Array, layout: Layout) -> None:
    def label(axis: Axis, at: int) -> str:
        return shown(at if axis.labels is None else axis.labels[at])

    if not (treated & known).any():
        raise InputError("treated marks no cell that has an outcome, so there is no effect.")
    hit, untreated = treated & known, known & ~treated
    for at in np.flatnonzero(hit.any(axis=1) & ~untreated.any(axis=1)).tolist():
        raise InputError(
            f"The unit {label(layout.rows, at)} is treated throughout, so nothing shows its "
            "untreated level. Leave it out, or add earlier periods."
        )
    for at in np.flatnonzero(hit.any(axis=0) & ~untreated.any(axis=0)).tolist():
        raise InputError(
            f"The period {label(layout.columns, at)} has no untreated unit, so the effect cannot "
            "be told from what all units share. Leave it out, or add untreated units."
        )


def period_times(periods: Axis) -> Array:
    """(periods,) from labels that are dates or numbers, and else from the positions."""
    times = np.arange(periods.size, dtype=np.float64)
    if (dates := as_times(periods.labels)) is not None:
        times = in_seconds(dates)
    elif periods.labels is not None:
        with suppress(TypeError, ValueError):
            times = periods.labels.astype(np.float64)
    order = np.argsort(times, kind="stable")
    for at in order[1:][~(np.diff(times[order]) > 0)].tolist():
        raise InputError(f"The period of {periods.name(at)} occurs twice. Give each its own label.")
    return times
