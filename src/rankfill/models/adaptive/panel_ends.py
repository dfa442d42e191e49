"""Short panels in which some units end in a run of holes, as when their treated periods are hidden.

Those cells are forecasts. They hang on the rank and on how long departures last, which a few dozen
periods leave open, so they come from the panel model, which averages over both.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.data.units import shares_units
from rankfill.dynamics import limits
from rankfill.dynamics.dependence import is_serial
from rankfill.dynamics.grid import Grid, Ordering, find_ordering
from rankfill.dynamics.posterior import SeriesPosterior
from rankfill.dynamics.scales import Scales
from rankfill.dynamics.validation import ErrorLaw
from rankfill.estimates.base import TypedPosterior
from rankfill.estimates.spliced import SplicedPosterior
from rankfill.factor.specification import Specification
from rankfill.models.base import Inference
from rankfill.panels.counterfactuals import Counterfactuals
from rankfill.panels.panel import Panel

_PERIODS = (8, 100)
_UNITS = (8, 500)
_FEWEST_BEFORE = 3
_MIN_SHARE = 0.8
_DRAWS = 500


def with_panel_ends(
    found: Inference, cells: Observations, spec: Specification, seed: int
) -> Inference:
    """`found`, with the panel model's law in the units whose last periods are missing, if any."""
    for axis in (1, 0):
        periods, units = cells.shape[axis], cells.shape[1 - axis]
        short = _PERIODS[0] <= periods <= _PERIODS[1] and _UNITS[0] <= units <= _UNITS[1]
        if short and spec.ordered[axis] is not False and not (cells.declared or cells.groups):
            ordering = find_ordering(cells, axis, np.arange(units))
            if (panel := _panel(cells, ordering)) is not None:
                return _spliced(found, cells, ordering, panel, seed)
    return found


def _panel(cells: Observations, ordering: Ordering) -> Panel | None:
    """If most holes lie in runs at the end of a minority of units, and units follow their past."""
    if len(ordering.repeats) or len(ordering.lines) < cells.shape[ordering.axis]:
        return None
    values = (cells.dense() if ordering.axis else cells.dense().T)[:, ordering.lines]
    holes = np.isnan(values)
    ends = np.logical_and.accumulate(holes[:, ::-1], axis=1)[:, ::-1]
    if not ends[:, -2].any() or ends.sum() < _MIN_SHARE * holes.sum() or ends[:, -1].mean() > 0.5:
        return None
    if (~holes).sum(axis=1).min() < _FEWEST_BEFORE or holes.all(axis=0).any():
        return None
    if not shares_units(Observations.from_dense(values)):
        return None
    departures = values - np.nanmean(values, axis=1, keepdims=True)
    if not is_serial(departures.reshape(-1, 1)):
        return None
    return Panel(values, ends, np.zeros((0, *values.shape)), ordering.times)


def _spliced(
    found: Inference, cells: Observations, ordering: Ordering, panel: Panel, seed: int
) -> Inference:
    assert isinstance(found.estimate, TypedPosterior)
    assert found.types is not None
    if any(each.levels or each.atom is not None for each in found.types.distinct):
        return found
    model, ends = Counterfactuals.of(panel), panel.treated
    chains = found.estimate.draw_shape[0]
    draws = model.draws(ends, chains * _DRAWS, np.random.default_rng([seed, 3]))
    means, spreads = model.outcomes[ends], draws.std(axis=0)
    normals = (
        ((draws - draws.mean(axis=0)) / spreads).astype(np.float32).reshape(chains, _DRAWS, -1)
    )

    units, steps = len(ends), np.append(np.argsort(ordering.lines), -1)
    centres, signal_spreads = np.zeros((2, *ends.shape))
    slots: Array = np.full(ends.shape, -1)
    noise = np.broadcast_to(found.noise, cells.shape[1]).min()
    centres[ends], slots[ends] = means, np.arange(len(means))
    signal_spreads[ends] = np.sqrt((spreads**2 - noise**2).clip(0.1 * spreads**2))
    series = np.append(np.arange(units), -1)
    grid = Grid(ordering.axis, steps, 0 * steps, series, ends.T.copy())
    scales = Scales(np.zeros(units, bool), np.zeros(units), np.ones(units))
    laws = centres.T.copy(), signal_spreads.T.copy(), slots.T.copy(), spreads, normals, ErrorLaw()
    bounds, odds = limits.of_columns(cells, found.types, grid, np.full(units, noise))
    own = SeriesPosterior(grid, scales, found.types, bounds, odds, *laws, seed)
    return replace(
        found,
        estimate=SplicedPosterior(own, found.estimate),
        findings=found.findings | {"panel": f"{ends.sum():,} last cells forecast from other units"},
        time_axis=ordering.axis,
    )
