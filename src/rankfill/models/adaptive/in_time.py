"""Series in time: laying them out, setting their model against the factors, and the result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.cores import core_count
from rankfill.data.column_types import ColumnTypes
from rankfill.data.observations import Observations
from rankfill.data.units import shares_units
from rankfill.dynamics import periods, series
from rankfill.dynamics.cycles import find_periods
from rankfill.dynamics.design import Block
from rankfill.dynamics.grid import FEWEST_VALUES, Ordering, lay_out
from rankfill.dynamics.scales import Scales
from rankfill.dynamics.stacking import Stack
from rankfill.errors import InputError
from rankfill.estimates.base import TypedPosterior
from rankfill.estimates.spliced import KnownColumns, SplicedPosterior
from rankfill.factor.evidence import Evidence
from rankfill.factor.selection import trial
from rankfill.factor.specification import Specification
from rankfill.mcmc.sampler import Settings
from rankfill.models.adaptive.panel_ends import with_panel_ends
from rankfill.models.adaptive.setup import likelihoods_of
from rankfill.models.adaptive.time_axis import find_time_axis
from rankfill.models.base import Inference, Task
from rankfill.phrases import listed
from rankfill.threads import Threads

_FEWEST_LEVELS = 5
_MOST_AT_ATOM = 0.7
_MOST_INPUTS = 24
_MOST_TRIAL_CELLS = 400_000
_EXCERPT_CELLS = 60_000


def infer_in_time(
    task: Task,
    period: str | tuple[float | str, ...] | None,
    spec: Specification,
    units: str,
    bounds: Array,
    by_factors: Callable[[Task], Inference],
) -> Inference:
    """Follow the series in time where there are any and that does best; else `by_factors`."""
    cells, insist = task.observations, isinstance(period, tuple)
    ordering, warnings = find_time_axis(cells, spec.ordered, insist=insist)
    plain = spec.rank is None and task.noise is None and task.censored is None
    plain &= not any(cells.features)
    # With nothing to fill, the job is to denoise, which factors do better unless there is one line.
    wanted = insist or min(cells.shape) == 1 or cells.density < 1
    found = None
    if ordering is not None and plain and wanted:
        shared = units == "shared" or ordering.axis == 1
        shared |= units == "auto" and not cells.declared and shares_units(cells)
        spec = replace(spec, shared_units=shared)
        found = InTime(ordering, period, spec, bounds).infer(task, by_factors)
    if found is None and insist:
        raise InputError(
            "period needs series of measurements along an ordered axis, and goes with none of "
            'rank=, noise=, below=, features and ordered="none". Leave out the one or the other.'
        )
    if found is None:
        found = by_factors(task)
        if plain and units != "columns":
            found = with_panel_ends(found, cells, spec, task.settings.seed)
    return replace(found, warnings=found.warnings + warnings)


@dataclass(frozen=True, eq=False)
class InTime:
    """What the default model knows of a matrix of series."""

    ordering: Ordering
    period: str | tuple[float | str, ...] | None
    spec: Specification
    """Of the factor model, which says too whether the units are shared."""
    bounds: Array
    """(2, columns + 1) as given."""

    def infer(self, task: Task, by_factors: Callable[[Task], Inference]) -> Inference | None:
        """None if held-out cells prefer the factors. Those fill any column that is no series."""
        cells, axis = task.observations, self.ordering.axis
        rng = np.random.default_rng([task.settings.seed, 2])
        types = likelihoods_of(Evidence(cells), self.spec.shared_units, self.bounds).types
        followed = self._followed(cells, types, rng)
        if not len(followed):
            return None
        others = np.setdiff1d(np.arange(cells.shape[1 - axis]), followed)
        laid_out, step = self._laid_out(cells, types, followed, others, rng)
        tried = series.try_out(laid_out, rng)
        rival = None
        if laid_out.whole.values.shape[1] > 1:
            rival = self._by_short_run(cells, laid_out, tried, task.settings, *rng.spawn(1))
        guessed, blend = (
            not (self.ordering.stamped or self.spec.ordered[axis]),
            cells.count <= _MOST_TRIAL_CELLS,
        )
        stack = Stack.of(laid_out.whole, tried.held, rival, blend=blend, guessed=guessed)
        del rival
        if not stack.gains and not isinstance(self.period, tuple):
            return None

        known = not len(others) or (axis == 0 and not cells.hole_counts[others].any())
        alone = known and len(self.ordering.lines) == cells.shape[axis]
        settings = task.settings if alone else replace(task.settings, checkpoint=None)
        result = series.sample(laid_out, tried, stack, cells, types, settings, rng)
        found = self._inference(result, laid_out, cells, step)
        if not len(others) and alone:
            return found
        if alone:
            rest = KnownColumns.of(types, others, cells.dense(others))
            return replace(found, estimate=SplicedPosterior(result.posterior, rest))
        return _with_factors(found, result, by_factors(task))

    def _followed(self, cells: Observations, types: ColumnTypes, rng: np.random.Generator) -> Array:
        """The crossing lines that are series of numbers, with enough of them.

        The factor model has the better likelihood for a column of few values, but no cycles.
        """
        numbers, coarse = _ordered(cells, types)
        if self.ordering.axis:
            return np.flatnonzero((cells.row_counts >= FEWEST_VALUES) & (numbers & ~coarse).all())
        numbers &= cells.column_counts >= FEWEST_VALUES
        numbers[list(self.ordering.keys)] = False
        numbers &= ~coarse | (cells.hole_counts > 0)
        for column in np.flatnonzero(numbers & coarse).tolist():
            alone, _ = self._laid_out(cells, types, np.array([column]), np.arange(0), rng)
            numbers[column] = bool(alone.whole.periods)
        return np.flatnonzero(numbers)

    def _laid_out(
        self,
        cells: Observations,
        types: ColumnTypes,
        followed: Array,
        others: Array,
        rng: np.random.Generator,
    ) -> tuple[series.Series, float | None]:
        """The series, and the seconds in a step if the times are dates or durations."""
        ordering, axis = self.ordering, self.ordering.axis
        grid, timeline, length = lay_out(cells, ordering, followed)
        stamps = cells.times[axis]
        step = length if stamps is not None and stamps.dtype.kind in "Mm" else None
        values = grid.values(cells, len(timeline))
        scales = Scales.of(values)
        values = scales.forward(values, rng)
        if isinstance(self.period, tuple):
            cycles = periods.in_steps(self.period, step, timeline.span)
        else:
            calendar = [periods.rounded(each / step) for each in periods.CALENDAR] if step else []
            cycles = find_periods(values, timeline, calendar) if self.period else ()
        inputs = np.zeros((len(timeline), 0))
        if axis == 0 and len(others):
            own = _indicators(cells, types, others)[ordering.lines]
            inputs = np.full((len(timeline), own.shape[1]), np.nan)
            if not grid.offsets.max():
                inputs[grid.steps[ordering.lines]] = own
            inputs = timeline.interpolate(inputs[:, ~np.isnan(inputs).all(axis=0)])
        whole = Block(values, timeline, cycles, inputs)
        return series.Series(grid, scales, whole, grid.leaders(cells.declared)), step

    def _by_short_run(
        self,
        cells: Observations,
        laid_out: series.Series,
        tried: series.Trial,
        settings: Settings,
        rng: np.random.Generator,
    ) -> Array:
        """(steps, series) the factor model's z at the holes and the hidden cells, else NaN.

        Of a large matrix it sees only the stretch with most hidden cells.
        """
        grid, shape = laid_out.grid, laid_out.whole.values.shape
        hidden, out = np.zeros(shape, bool), np.full(shape, np.nan, np.float32)
        hidden[tried.held.steps, tried.held.series] = True
        start, length = 0, shape[0]
        if cells.count > _MOST_TRIAL_CELLS:
            length = max(2, _EXCERPT_CELLS * length // cells.count)
            totals = np.append(0, np.cumsum(hidden.sum(axis=1)))
            start = int((totals[length:] - totals[:-length]).argmax())
        kept = [np.arange(size) for size in cells.shape]
        kept[grid.axis] = np.flatnonzero((grid.steps >= start) & (grid.steps < start + length))
        part = cells.of_rows(kept[0])
        if grid.axis:
            part = Observations.from_dense(cells.dense(kept[1]))
        steps, own = grid.locate(kept[0][part.rows], kept[1][part.cols])
        shown = Evidence(part.select((own < 0) | ~hidden[steps, own]))
        likelihoods = likelihoods_of(shown, self.spec.shared_units, self.bounds[:, [*kept[1], -1]])
        encoding = likelihoods.encoding(likelihoods.linear)
        if not shown.backend(encoding).cells.count:
            return out
        with Threads(core_count(settings.workers)) as threads:
            rival = trial.from_scratch(shown, encoding, self.spec, rng, threads)
        rows, cols = np.nonzero(np.isnan(shown.cells.dense()))
        rows, cols = (each[grid.covers(kept[0][rows], kept[1][cols])] for each in (rows, cols))
        steps, own = grid.locate(kept[0][rows], kept[1][cols])
        out[steps, own] = laid_out.scales.standardised(rival.posterior.mean(rows, cols), own)
        return out

    def _inference(
        self,
        result: series.Result,
        laid_out: series.Series,
        cells: Observations,
        step: float | None,
    ) -> Inference:
        grid, whole, ordering = laid_out.grid, laid_out.whole, self.ordering
        variances = np.mean(result.noise.reshape(-1, grid.series.max() + 1) ** 2, axis=0)
        noise: float | Array = float(np.sqrt(variances.mean()))
        if not grid.axis and (cells.declared or not self.spec.shared_units):
            noise = np.sqrt(np.append(variances, np.nan)[grid.series[:-1]])
        cycles = listed((periods.described(each, step) for each in whole.periods), 8)
        groups, roots = ordering.groups[-1] + 1, laid_out.scales.root
        found = {
            "units": "shared" if self.spec.shared_units else "columns",
            "ordered": "columns" if grid.axis else "rows",
            "spacing": f"{'uneven' if len(whole.uneven_steps) > whole.lags * groups else 'even'}"
            + (f", {groups:,} series by {ordering.group_name}" if ordering.group_name else ""),
            "cycles": cycles if whole.periods else "none",
            "blend": f"{result.rival_weight:.0%} factors" * (result.rival_weight >= 0.005),
            "corrected": "by trees" * (result.trees_weight > 0),
            "warped": f"{roots.sum():,} of {len(roots):,} series" * bool(roots.any()),
        }
        signal = result.posterior.centres[:: 1 + len(whole.values) // 2000]
        return Inference(
            result.posterior,
            rank=result.shared_shocks,
            noise=noise,
            spectrum=np.linalg.svd(signal - signal.mean(axis=0), compute_uv=False).astype(float),
            trace=result.run.trace,
            diagnostics=result.run.diagnostics,
            findings={name: text for name, text in found.items() if text},
            warnings=result.run.warnings,
            types=result.posterior.types,
            time_axis=grid.axis,
        )


def _ordered(cells: Observations, types: ColumnTypes) -> tuple[Array, Array]:
    """(columns,) which are ordered, and which have labels, few levels or mostly one value."""
    numbers = np.array([each.kind != "nominal" for each in types.distinct])
    coarse = np.array([t.labelled or 0 < len(t.levels) < _FEWEST_LEVELS for t in types.distinct])
    numbers, coarse = numbers[types.index], coarse[types.index]
    atoms = np.array([each.atom for each in types.distinct], float)[types.index]
    if not np.isnan(atoms).all():
        at_atom = np.bincount(cells.cols[cells.values == atoms[cells.cols]], minlength=len(types))
        coarse |= at_atom > _MOST_AT_ATOM * cells.column_counts
    return numbers, coarse


def _indicators(cells: Observations, types: ColumnTypes, columns: Array) -> Array:
    """(rows, inputs) standardised: a column as it is, or a flag for each level if it is nominal."""
    parts = []
    for column, values in zip(columns.tolist(), cells.dense(columns).T, strict=True):
        kind, seen = types[column], ~np.isnan(values)
        flags = [values == level for level in kind.levels[:_MOST_INPUTS]]
        for own in flags if kind.kind == "nominal" else [values]:
            if seen.any() and np.ptp(1.0 * own[seen]) > 0:
                parts.append(np.where(seen, (own - own[seen].mean()) / own[seen].std(), np.nan))
    return np.array(parts[:_MOST_INPUTS]).reshape(-1, cells.shape[0]).T


def _with_factors(found: Inference, result: series.Result, rest: Inference) -> Inference:
    assert isinstance(rest.estimate, TypedPosterior)
    assert rest.diagnostics is not None
    noise = (
        found.noise
        if np.ndim(found.noise) == 0
        else np.where(np.isnan(found.noise), rest.noise, found.noise)
    )
    return replace(
        found,
        estimate=SplicedPosterior(result.posterior, rest.estimate),
        noise=noise,
        diagnostics=found.diagnostics if rest.diagnostics.converged else rest.diagnostics,
        warnings=found.warnings + rest.warnings,
        types=rest.types,
    )
