"""A table whose columns are the matrix's. Intake decides what each one is, as for any frame."""

from __future__ import annotations

from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.data.intake import column_roles, take_in
from rankfill.data.layout import Role
from rankfill.errors import InputError
from rankfill.files.document import Document, Fills, Reading, Request
from rankfill.files.frames import distinct
from rankfill.files.matrices import holds_bare_matrix, write_matrix
from rankfill.files.options import ReadOptions, given_types
from rankfill.files.table import Edits, Table, as_labels
from rankfill.phrases import listed

_LABEL_CANDIDATES = 4


class WideDocument(Document):
    def __init__(self, table: Table, options: ReadOptions) -> None:
        super().__init__(table.path, options)
        self.table, titles = table, [table.title(at) for at in range(len(table.names))]
        given, left = self._chosen()
        kinds = {at: kind.partition(":")[0] for at, kind in given.items()}
        read = table.read({at: kinds.get(at) for at in range(len(titles)) if at not in left})
        index = (at for at in table.index if at in read and not read[at].cells.dtype.is_temporal())
        cells = {at: _in_order(column.cells, given.get(at, "")) for at, column in read.items()}
        roles = self._judge(cells, dict.fromkeys(index, "ignore") | kinds)
        left |= {at: role.reason or role.kind for at, role in roles.items() if not role.is_modelled}
        self.columns = [at for at in read if at not in left]
        for doubt in filter(None, (read[at].doubt for at in self.columns)):
            raise InputError(doubt)
        table.modelled = {at: cells[at] for at in self.columns if cells[at].dtype.is_numeric()}
        for at in set(self.columns).difference(table.modelled):
            table.warn_of_twins(at, cells[at].drop_nulls().unique().sort())
        with_labels = [at for at, role in roles.items() if role.labels is not None]
        self.labelled = np.flatnonzero(np.isin(self.columns, with_labels))
        self.numeric = np.flatnonzero(np.isin(self.columns, list(table.modelled)))
        if any(np.ndim(read[at].limits) for at in self.columns):
            limits = np.broadcast_arrays(*(read[at].limits for at in self.columns))
            self.limits = np.column_stack(limits)
        self.dialect = table.dialect
        shown = (at for at in sorted(left) if table.names[at] or at not in table.empty)
        self.reading = Reading(table.facts, [titles[at] for at in self.columns], [], table.warnings)
        self.reading.left = [(titles[at], left[at]) for at in shown]
        columns = as_labels(pl.Series(self.reading.modelled)).to_numpy()
        self._label(self._row_labels(left), columns if table.has_header else None)

    def _chosen(self) -> tuple[dict[int, str], dict[int, str]]:
        """The types that the options give, and why they keep some columns from intake."""
        table, options, every = self.table, self.options, range(len(self.table.names))
        asked = table.find(options.columns, "--columns") + table.find(options.include, "--include")
        given = dict.fromkeys(asked, "auto") | given_types(table.names, options.types)
        used = [at for at in every if at not in table.empty] or [0]
        inner = range(0) if table.has_header else range(used[0], used[-1])
        left = {at: "empty" for at in table.empty if not table.names[at] and at not in inner}
        left |= dict.fromkeys(every if options.columns else (), "not in --columns")
        left = {at: why for at, why in left.items() if at not in given}
        return given, left | dict.fromkeys(table.find(options.exclude, "--exclude"), "excluded")

    def _judge(self, cells: dict[int, pl.Series], kinds: dict[int, Any]) -> dict[int, Role]:
        """Take the columns in as a frame, and return the roles of all but plain numbers."""
        table, places = self.table, list(cells)
        # A first column keeps its lack of a name, by which row numbers are known.
        first = table.names[0] if table.has_header else table.title(0)
        names = distinct([table.title(at) if at else first for at in places])
        frame = pl.DataFrame(dict(zip(names, cells.values(), strict=True)))
        types = {name: kinds[at] for name, at in zip(names, places, strict=True) if at in kinds}
        try:
            roles = column_roles(frame, types).values() if self.options.numbers_only else ()
            types |= {role.label: "ignore" for role in roles if role.labels is not None}
            self.observations, self.layout = take_in(frame, types, absent=self.options.absent)
        except InputError as error:
            raise InputError(f"{self.path.name}: {error}") from error
        return {places[own]: role for own, role in self.layout.roles.items()}

    def _row_labels(self, left: dict[int, str]) -> Array | None:
        """The first column left out that tells all the rows apart. pandas stores its index last."""
        candidates = (at for at in (*self.table.index, *sorted(left)) if at not in self.table.empty)
        for column in islice(candidates, _LABEL_CANDIDATES):
            cells = self.table.labels(column)
            usable = column in left and not (cells.dtype.is_nested() or cells.has_nulls())
            if usable and (labels := as_labels(cells)).n_unique() == len(labels):
                self.reading.facts["row labels"] = self.table.title(column)
                return labels.to_numpy()
        return None

    @cached_property
    def _matrix(self) -> Array:
        return self.observations.dense()

    def check_output(self, path: Path, request: Request) -> None:
        if not holds_bare_matrix(path):
            self.table.check_output(path)

    def cells(self, request: Request) -> tuple[Array, Array]:
        """Labels have no noise to remove, so `everywhere` leaves their columns alone."""
        chosen = np.isnan(self._matrix) | request.everywhere
        chosen[:, self.labelled] &= not request.everywhere
        rows, cols = np.nonzero(chosen)
        return rows, cols

    def edits(self, fills: Fills, request: Request) -> Edits:
        rows, cols = self.cells(request)
        known = ~np.isnan(values := fills.dense()[rows, cols])
        rows, cols, values = rows[known], cols[known], values[known]
        for at in self.labelled:  # Each fill becomes the first row that holds the nearest level.
            levels, first = np.unique(self._matrix[:, at], return_index=True)
            middles, own = (levels[1:] + levels[:-1]) / 2, cols == at
            values[own] = first[np.searchsorted(middles, values[own])]
        places = np.array(self.columns)
        return Edits(rows, places[cols], values, labelled=places[self.labelled].tolist())

    def write(self, path: Path, fills: Fills, request: Request) -> int:
        if holds_bare_matrix(path):
            write_matrix(path, fills.dense()[:, self.numeric])
            return int(np.isin(self.cells(request)[1], np.r_[self.numeric]).sum())
        self.table.write(path, edits := self.edits(fills, request), request.defuse)
        return len(edits.rows)


def _in_order(cells: pl.Series, kind: str) -> pl.Series:
    """Labels as an Enum, if their type is given as "ordinal:low,middle,high"."""
    if ":" not in kind:
        return cells
    levels = list(dict.fromkeys(level.strip() for level in kind.partition(":")[2].split(",")))
    if cells.dtype.is_numeric() or (lacking := set(cells.drop_nulls().unique()) - set(levels)):
        lacks = "is for labels" if cells.dtype.is_numeric() else f"lacks {listed(sorted(lacking))}"
        raise InputError(f"The order in --type ...={kind} {lacks}. Mend it.")
    return cells.cast(pl.String).cast(pl.Enum(levels))
