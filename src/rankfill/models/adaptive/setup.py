"""Selection of the units and the warps: by the values where they tell, else by held-out cells."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.data.observations import Observations
from rankfill.data.units import shares_units
from rankfill.errors import InputError
from rankfill.factor.evidence import Evidence
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.selection import trial
from rankfill.factor.selection.order import is_dynamic
from rankfill.factor.specification import Specification
from rankfill.factor.state import State
from rankfill.models.adaptive.columns import SortedColumns
from rankfill.models.adaptive.likelihoods import Likelihoods
from rankfill.models.adaptive.types import find_types, needs_own_units, partition
from rankfill.threads import Threads

_FEWEST_TO_TRY = 100
_SCORED_SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_GROSS_LOSS = 4
_NEARLY_EXACT = 0.001
"""Relations this exact in the data's own units leave nothing for a warp to gain."""


@dataclass(frozen=True, eq=False)
class Setup:
    spec: Specification
    types: ColumnTypes
    encoding: Encoding
    head_start: State | None = None
    """Fitted to most of the cells, if a trial took the whole matrix."""
    pilot: trial.Trial | None = None
    """The trial of this encoding, if there was one."""


def choose_setup(
    evidence: Evidence,
    spec: Specification,
    units: str,
    given: Array,
    rng: np.random.Generator,
    threads: Threads,
    excerpt: Evidence | None = None,
) -> Setup:
    """`given` is (2, columns + 1) bounds. `units="numbers"` shares those of undeclared columns.

    Trials run on `excerpt`, if `evidence` is only a scattered sample.
    """
    cells = evidence.cells
    numbers = cells.select(~np.isin(cells.cols, list(cells.declared))) if cells.declared else cells
    shared = units != "columns"
    if units == "auto":
        shared = numbers.count > 0 and shares_units(numbers)
    own = likelihoods_of(evidence, shared, given, by_kind=units == "shared")
    if shared and units == "auto" and needs_own_units(own.columns, cells.shape):
        shared, own = False, likelihoods_of(evidence, False, given)
    setup = Setup(replace(spec, shared_units=shared), own.types, own.encoding(own.linear))
    doubtful = units == "auto" and not shared and _might_share(own, numbers)
    warped = None if evidence.noise is not None or spec.warps is False else own.warped
    if cells.count < _FEWEST_TO_TRY or (warped is None and not doubtful):
        return setup

    part = excerpt or trial.excerpt(evidence)
    shown, held = trial.split(part, rng)
    # Short columns are standardised by so few values that the held-out ones must not be among them.
    wide = doubtful and cells.shape[1] > cells.shape[0]
    blind = likelihoods_of(shown, False, given) if wide else own
    best = trial.from_scratch(shown, blind.encoding(blind.linear), setup.spec, rng, threads)
    scales = np.where(own.linear.span > 0, own.linear.span, np.nan)[own.columns.of_column]
    losses = _losses(best, held, scales)
    if doubtful:
        share = _noise_is_shared(best) or _is_continuum(best, own)
        if wide and not share:
            one = likelihoods_of(shown, True, given)
            other = trial.from_scratch(shown, one.encoding(one.linear), spec, rng, threads)
            ratios = np.log(_losses(other, held, scales) / losses)
            share = _score(ratios[np.isfinite(ratios)]) < 2  # Pooling is the simpler model.
        if share:
            return choose_setup(evidence, spec, "numbers", given, rng, threads)
    if warped is not None and np.nanmedian(losses) > _NEARLY_EXACT:
        other = trial.from_scratch(shown, own.encoding(warped), setup.spec, rng, threads)
        own_losses = _losses(other, held, scales)
        fair = np.minimum(own_losses, losses) < _GROSS_LOSS
        # A column's own values speak for its warp. Pooled, even normal factors give no normal
        # values, and under a limit a needless warp would be extrapolated: there it has to win.
        allowance = -2 if shared and evidence.censored is not None else 1
        if spec.warps or _score((own_losses - losses)[fair]) < allowance:
            best, setup, wide = other, replace(setup, encoding=own.encoding(warped)), False
    head_start = best.state if part is evidence else None
    return setup if wide else replace(setup, head_start=head_start, pilot=best)


def has_one_unit(evidence: Evidence, given: Array) -> bool:
    """Whether the values say so, or leave it open."""
    cells = evidence.cells
    return shares_units(cells) or _might_share(likelihoods_of(evidence, False, given), cells)


def likelihoods_of(
    evidence: Evidence, shared: bool, given: Array, *, by_kind: bool = False
) -> Likelihoods:
    cells = evidence.cells
    columns = SortedColumns.of(cells, partition(cells, shared, given, by_kind=by_kind))
    count, noise = len(columns.counts), None
    hidden = np.zeros(0, int) if evidence.censored is None else evidence.censored.cols
    censored = np.bincount(columns.of_column[hidden], minlength=count)
    if evidence.noise is not None:
        noise = np.zeros(count)
        np.fmax.at(noise, columns.of_column[:-1], evidence.noise)
    types = find_types(cells, columns, given, (censored > 0) | (noise is not None))
    for column in np.unique(hidden).tolist():
        if types[column].levels:
            raise InputError(
                f"below gives a limit to column {cells.column_name(column)}, which is "
                f"{types[column].kind}. Give limits only to columns of measurements."
            )
    return Likelihoods(cells, columns, types, censored, noise)


def _losses(result: trial.Trial, held: Observations, scales: Array) -> Array:
    """(cells,) the mean pinball loss of five quantiles, over the column's scale; NaN if nominal."""
    misses = held.values - result.posterior.quantile(held.rows, held.cols, _SCORED_SHARES, "value")
    pinball = np.maximum(misses * _SCORED_SHARES[:, None], misses * (_SCORED_SHARES[:, None] - 1))
    return np.asarray(pinball.mean(axis=0) / scales[held.cols] + 1e-300)


def _score(excess: Array) -> float:
    """By how many standard errors paired differences of losses sum to more than zero."""
    return float(excess.sum() / np.sqrt(excess @ excess + 1e-300))


def _might_share(own: Likelihoods, numbers: Observations) -> bool:
    """Whether the spreads differ no more than the loadings of one factor could make them."""
    spans = own.linear.span[:-1][numbers.column_counts > 0]
    spans = spans[spans > 0]
    kinds = {own.types[at].kind for at in np.flatnonzero(numbers.column_counts > 20).tolist()}
    alike = len(spans) >= 8 and len(kinds) <= 1
    return alike and bool(np.quantile(spans, 0.99) < 30 * np.median(spans))


def _is_continuum(result: trial.Trial, own: Likelihoods) -> bool:
    """Whether the columns are ordered and each much like the next, as in a spectrum."""
    centres, spans = (each[own.linear.span > 0] for each in (own.linear.origin, own.linear.span))
    steps = np.abs(np.diff(centres)) / np.median(spans) + np.abs(np.diff(np.log(spans)))
    return is_dynamic(result.state.cols) and bool(np.median(steps) < 0.3 and steps.max() < 3)


def _noise_is_shared(result: trial.Trial) -> bool:
    """Whether the columns' noise is far more alike in the data's units than on their own scales."""
    state, cells = result.state, result.data.cells
    counts, spans = cells.column_counts, state.encoding.latent_columns[2]
    squares = np.square(state.residuals, dtype=np.float64)
    if state.noise.cells is not None:
        squares *= state.noise.cells
    squares = np.bincount(cells.cols, squares, len(counts))
    used = (counts >= 2) & result.data.measured
    if used.sum() < 4:
        return False
    own = np.log(squares[used] / counts[used] + 1e-300) / 2
    units = np.log(spans[used]) - np.log(spans[used]).mean()
    slope = 1 + own @ units / (units @ units + 1e-300)
    scatter = np.var(own + units) - np.mean(0.5 / counts[used])
    return bool(slope < 0.5 and scatter < 0.02 + 0.3 * np.var(units))
