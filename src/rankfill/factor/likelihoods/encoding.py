"""The likelihoods of all columns together: from observed cells to latent ones, and back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.factor.latent import Latents
from rankfill.factor.likelihoods.base import Likelihood, Query
from rankfill.factor.likelihoods.bounds import SIDES, Bounds
from rankfill.factor.likelihoods.numeric import Numeric
from rankfill.factor.likelihoods.ordinal import Ordinal
from rankfill.factor.likelihoods.transform import Transform

L = TypeVar("L", bound=Likelihood)
_CHUNK_CELLS = 2**15
_SINGLE_PRECISION_CELLS = 20_000_000
"""With more cells, the memory is worth more than digits past the seventh."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """Column j has latent column j. Those that a likelihood needs beyond it follow the last."""

    likelihoods: tuple[Likelihood, ...]
    types: Array
    """(columns + 1,) each column's type, and last that of an unseen one."""
    family: Array
    """(types,) positions in `likelihoods`."""
    extra: Array
    """(types,) the number of further latent columns."""
    varied: Array
    """(types,) false for a constant or an empty column, which has no latent cells."""
    predictors: tuple[int, ...] = ()
    """Binary and label columns without holes, which act on the others as groups do."""
    group_counts: tuple[int, ...] = ()
    """Of each group column, and then of each of those."""

    @classmethod
    def linear(cls, columns: int, centre: float, scale: float) -> Encoding:
        """y = centre + scale·z in every column."""
        ends, zero = SIDES[:, None] * np.inf, np.zeros(1, np.int64)
        transform = Transform.linear(np.full(1, centre), np.full(1, scale))
        numeric = Numeric(
            transform, ends, ends, ends == 0, 0.0 * zero, 0.0 * zero, Bounds(ends, ends**2)
        )
        return cls((numeric,), np.zeros(columns + 1, np.int64), zero, zero, zero == 0)

    @cached_property
    def extras(self) -> Array:
        """(columns + 1,) where each column's further latent columns begin, and last their end."""
        return np.cumsum([len(self.types) - 1, *self.extra[self.types[:-1]]])

    @cached_property
    def owners(self) -> Array:
        """(latent columns,) the column that each belongs to."""
        columns = np.arange(len(self.types) - 1)
        return np.append(columns, np.repeat(columns, np.diff(self.extras)))

    @cached_property
    def edges(self) -> Array:
        """Bin b of the latent scale runs from edges[b] to edges[b + 1]."""
        return np.concatenate([each.edges.ravel() for each in self.likelihoods])

    @cached_property
    def latent_columns(self) -> Array:
        """(4, latent columns), as `Likelihood.latent_columns` describes them."""
        types, places = self.types[self.owners], np.arange(len(self.owners))
        slots = np.where(places == self.owners, 0, places - self.extras[self.owners] + 1)
        out = np.empty((4, len(types)))
        for _, likelihood, at in self._by_family(types):
            out[:, at] = likelihood.latent_columns(types[at], slots[at])
        return out

    def labellings(self, cells: Observations) -> tuple[Array, ...]:
        """(rows,) each row's group in each group column and each predictor; −1 if unknown."""
        found = [grouping.codes for grouping in cells.groups]
        found += [np.full(cells.shape[0], -1)] * (
            len(self.group_counts) - len(self.predictors) - len(found)
        )
        for column in self.predictors:
            own = cells.cols == column
            found.append(np.full(cells.shape[0], -1))
            kind, codes = self.types[column], cells.values[own]
            if isinstance(binary := self.likelihoods[self.family[kind]], Ordinal):
                codes = codes > binary.levels[kind, 0]
            found[-1][cells.rows[own]] = codes
        pairs = zip(found, self.group_counts, strict=True)
        return tuple(np.where(codes < count, codes, -1) for codes, count in pairs)

    def queries(
        self, latents: Latents, rows: Array, cols: Array
    ) -> Iterator[tuple[Likelihood, Array, Query]]:
        """Each likelihood that is concerned, which of the cells are its own, and those cells."""
        query = Query(latents, rows, cols, self.extras[cols], self.types[cols])
        for _, likelihood, cells in self._by_family(query.types):
            yield likelihood, cells, query if len(cells) == len(rows) else query.take(cells)

    def _by_family(self, types: Array) -> Iterator[tuple[int, Likelihood, Array]]:
        families = self.family[types]
        for at, likelihood in enumerate(self.likelihoods):
            if len(cells := np.flatnonzero(families == at)):
                yield at, likelihood, cells

    def encode(self, cells: Observations) -> tuple[Observations, Array | None]:
        """The latent cells, and the (cells,) bin of each if any is known only by its bin."""
        dtype = latent_dtype(cells.count)
        varied = self.varied[self.types[:-1]]
        if not varied[cells.column_counts > 0].all():
            cells = cells.select(varied[cells.cols])
        if self.extras[-1] > cells.shape[1]:
            starts = cells.row_starts[cells.rows[::_CHUNK_CELLS]].tolist()
            parts = [
                self._in_order(cells, slice(*ends))
                for ends in pairwise([0, *starts[1:], cells.count])
            ]
            rows, cols, values, bins = map(np.concatenate, zip(*parts, strict=True))
        else:  # Each cell has one latent cell, so the positions need no copy.
            rows, cols = cells.rows, cells.cols
            values, bins = np.empty(cells.count, dtype), np.empty(cells.count, np.int32)
            for start, stop in pairwise([*range(0, cells.count, _CHUNK_CELLS), cells.count]):
                source, _, *own = self._encode(cols[start:stop], cells.values[start:stop])
                values[start + source], bins[start + source] = own
        latent = Observations((cells.shape[0], int(self.extras[-1])), rows, cols, values)
        if bins.max(initial=-1) < 0:
            return latent, None
        return latent, bins.astype(np.int8 if len(self.edges) < 128 else np.int32, copy=False)

    def _in_order(self, cells: Observations, whole_rows: slice) -> list[Array]:
        """The rows, columns, targets and bins of some latent cells, sorted."""
        source, cols, values, bins = self._encode(cells.cols[whole_rows], cells.values[whole_rows])
        rows = cells.rows[whole_rows][source]
        order = np.argsort(rows.astype(np.int64) * self.extras[-1] + cols, kind="stable")
        return [each[order] for each in (rows, cols, values, bins.astype(np.int32))]

    def _encode(self, cols: Array, values: Array) -> list[Array]:
        """For each latent cell: its observed cell, its column, its target and its bin."""
        types, none = self.types[cols], np.zeros(0, np.int32)
        first_bins = np.cumsum([0, *(each.edges.size for each in self.likelihoods)])
        parts = [(none, none, np.zeros(0), none)]
        for at, likelihood, cells in self._by_family(types):
            own, slots, targets, bins = likelihood.encode(values[cells], types[cells])
            latent = cols[cells[own]]
            if slots.any():
                latent = np.where(slots, self.extras[latent] + slots - 1, latent).astype(np.int32)
            parts.append(
                (cells[own], latent, targets, np.where(bins < 0, -1, bins + first_bins[at]))
            )
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def first(self, kind: type[L]) -> L | None:
        return next((each for each in self.likelihoods if isinstance(each, kind)), None)

    def replaced(self, old: Likelihood, new: Likelihood) -> Encoding:
        return replace(self, likelihoods=tuple(new if x is old else x for x in self.likelihoods))


def latent_dtype(count: int) -> type[np.floating]:
    return np.float32 if count > _SINGLE_PRECISION_CELLS else np.float64


def first_cuts(edges: Array, bins: Array) -> Array:
    """Where in `edges` the lowest cut of each bin's scale lies."""
    starts = np.flatnonzero(edges == -np.inf)
    return np.asarray(starts[starts.searchsorted(bins, "right") - 1] + 1)
