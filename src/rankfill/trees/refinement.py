"""Putting the nonlinear stage and the exact sums on top of a factor posterior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from rankfill.arrays import Array
from rankfill.cores import single_blas_thread
from rankfill.data.column_types import ColumnTypes
from rankfill.data.observations import Observations
from rankfill.estimates.base import Target, TypedPosterior
from rankfill.threads import Threads
from rankfill.trees.posterior import StackedPosterior
from rankfill.trees.rows import is_table
from rankfill.trees.screen import departs
from rankfill.trees.stage import Stage, Validation, fit_stage
from rankfill.trees.summed import SummedPosterior
from rankfill.trees.sums import Sums, find_sums

_HELD_OUT = 20_000
_SCREENED_ROWS = 10_000


class RowModel(Protocol):
    def condition(self, cells: Observations) -> TypedPosterior:
        """The posterior of new rows, each given its own cells alone."""


class Extensible(TypedPosterior, Protocol):
    def new_rows(self) -> RowModel:
        """What the fit knows of rows that it has not seen."""


@dataclass(frozen=True, eq=False)
class Refinement:
    """What was learned beyond the factor model. It holds no row's identity."""

    types: ColumnTypes
    stage: Stage | None
    sums: Sums | None

    def over(self, posterior: TypedPosterior, cells: Observations, fewest: int) -> TypedPosterior:
        if self.stage is not None:
            posterior = StackedPosterior(posterior, cells, self.types, self.stage, fewest)
        if self.sums is not None:
            posterior = SummedPosterior(posterior, cells, self.types, self.sums)
        return posterior


@dataclass(frozen=True, eq=False)
class RefinedRows:
    factor: RowModel
    refinement: Refinement

    def condition(self, cells: Observations) -> TypedPosterior:
        """The posterior of new rows, each given its own cells alone."""
        return self.refinement.over(self.factor.condition(cells), cells, 0)


@dataclass(frozen=True, eq=False)
class RefinedPosterior:
    """The posterior of a table."""

    factor: Extensible
    cells: Observations
    refinement: Refinement
    fewest: int
    """As in `StackedPosterior`."""
    seed: int

    @cached_property
    def _law(self) -> TypedPosterior:
        return self.refinement.over(self.factor, self.cells, self.fewest)

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.factor.draw_shape

    def mean(self, rows: Array, cols: Array) -> Array:
        return self._law.mean(rows, cols)

    def mean_rows(self, start: int, stop: int) -> Array:
        return self._law.mean_rows(start, stop)

    def expected(self, rows: Array, cols: Array) -> Array:
        return self._law.expected(rows, cols)

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        return self._law.std(rows, cols, of)

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        return self._law.quantile(rows, cols, shares, of)

    def probabilities(self, rows: Array, column: int) -> Array:
        return self._law.probabilities(rows, column)

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        return self._law.sample(rows, cols, of, picks)

    def new_rows(self) -> RefinedRows:
        """What the fit knows of rows that it has not seen. The first call may have to learn it."""
        return self._new_rows

    @cached_property
    def _new_rows(self) -> RefinedRows:
        cells, factor = self.cells, self.factor.new_rows()
        if self.fewest == 0 and (cells.column_counts < cells.shape[0]).all():
            return RefinedRows(factor, self.refinement)

        # New rows can lack any column, and have no neighbours to help the factor model.
        def validation() -> tuple[Observations, TypedPosterior]:
            share = min(1 / 8, _HELD_OUT / cells.count)
            held = np.random.default_rng(self.seed).random(cells.count) < share
            return cells.select(held), factor.condition(cells.select(~held))

        with single_blas_thread():
            wanted = np.ones(cells.shape[1], bool)
            own = _learn(
                cells, self.refinement.types, wanted, self.factor, validation, self.seed, Threads()
            )
        return RefinedRows(factor, own)


def refine(
    cells: Observations,
    types: ColumnTypes,
    posterior: Extensible,
    validation: Validation,
    *,
    ordered: bool,
    seed: int,
    threads: Threads,
) -> Extensible:
    """The factor `posterior` of uncensored cells, with all that a table's rows can add to it.

    `ordered` says that it fills a row from its neighbours too.
    """
    if not is_table(cells):
        return posterior
    wanted, refinement = cells.column_counts < cells.shape[0], Refinement(types, None, None)
    if wanted.any():
        with single_blas_thread():
            refinement = _learn(cells, types, wanted, posterior, validation, seed, threads)
    # Scattered held-out cells say nothing of rows that are mostly holes.
    fewest = max(1, int(np.median(cells.row_counts)) // 2) if ordered else 0
    return RefinedPosterior(posterior, replace(cells, times=(None, None)), refinement, fewest, seed)


def describe(posterior: Extensible) -> dict[str, str]:
    """What `refine` added, in words for the summary."""
    found = {}
    if isinstance(posterior, RefinedPosterior):
        stage, sums = posterior.refinement.stage, posterior.refinement.sums
        if stage is not None:
            holes = posterior.cells.shape[0] - posterior.cells.column_counts
            found["trees"] = f"{np.average(1 - stage.weights, weights=holes):.0%} of the fills"
        if sums is not None:
            found["exact sums"] = f"{len(sums.relations)}, over {len(sums.columns)} columns"
    return found


def _learn(
    cells: Observations,
    types: ColumnTypes,
    wanted: Array,
    posterior: Extensible,
    validation: Validation,
    seed: int,
    threads: Threads,
) -> Refinement:
    sums, tied = find_sums(cells, types, seed), np.zeros(cells.shape[1], bool)
    if sums is not None:
        tied[sums.columns] = True
    elif cells.shape[0] >= _SCREENED_ROWS and not departs(
        cells, posterior.new_rows().condition, seed
    ):
        return Refinement(types, None, None)
    return Refinement(types, fit_stage(cells, types, wanted, tied, validation, seed, threads), sums)
