"""Taking in new rows as a fit took in its own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill.data.absent import with_zeros
from rankfill.data.arrays import SeriesContainer, as_array
from rankfill.data.axis import Axis
from rankfill.data.cells import Cells
from rankfill.data.column_types import Declared, Grouping
from rankfill.data.columns import objects
from rankfill.data.intake import TakenIn, is_frame, is_sparse, observed, read, stored_cells
from rankfill.data.layout import ArrayContainer, Layout, Role
from rankfill.data.markers import Markers
from rankfill.data.observations import Observations
from rankfill.errors import InputError


@dataclass(frozen=True, eq=False)
class Schema:
    """What a fit knows of its columns, without any of its rows."""

    columns: Axis
    """All of them, modelled or not."""
    roles: Mapping[int, Role]
    declared: Mapping[int, Declared]
    markers: Markers
    """By position."""
    absent: str
    series: bool

    @classmethod
    def of(cls, cells: Observations, layout: Layout) -> Schema:
        columns, roles = layout.columns, layout.roles
        if layout.modelled is not None and not layout.modelled.all():
            labels = layout.all_columns()
            by_position = isinstance(layout.container, ArrayContainer) and layout.container.carried
            columns = Axis("column", len(labels), None if by_position else objects(labels))
            carried = np.flatnonzero(~layout.modelled).tolist()
            roles = roles or {at: Role(labels[at], "ignore") for at in carried}
        series = isinstance(layout.container, SeriesContainer)
        return cls(columns, roles, cells.declared, layout.markers, cells.absent, series)

    def take_in(self, data: Any) -> TakenIn:
        """Columns go by label where both sides have labels, and one that is left out is holes."""
        if is_sparse(data):
            cells, layout = self._from_sparse(data)
        else:
            data = self._as_rows(data)
            if is_frame(data) and self.columns.labels is not None:
                data = self._aligned(data)
            reader = read(data, Markers())
            self._check_width(reader.table.columns.size)
            reader.markers = self.markers
            cells, layout = observed(data, reader.encoded(self.roles, with_times=False))
        return TakenIn(replace(cells, declared=self.declared), layout)

    def _as_rows(self, data: Any) -> Any:
        """A mapping or anything of one dimension is one row, unless the fit was of a Series."""
        if self.series or is_frame(data):
            return data
        if isinstance(data, Mapping) or hasattr(data, "to_frame"):
            import pandas as pd

            if hasattr(data, "items"):
                return pd.DataFrame([dict(data.items())], [getattr(data, "name", None) or 0])
        return np.asanyarray(data)[None] if as_array(data).ndim == 1 else data

    def _aligned(self, frame: Any) -> Any:
        assert self.columns.labels is not None
        own, wanted = list(frame.columns), list(self.columns.labels)
        if own == wanted:
            return frame
        places = self.columns.positions(objects(own), mend="Drop it from the new rows.")
        if len(np.unique(places)) < len(own):
            raise InputError("Two columns of the new rows have one label. Give each its own.")
        if hasattr(frame, "reindex"):
            return frame.reindex(columns=self.columns.labels)
        import polars as pl

        lacking = set(wanted).difference(own)
        return frame.with_columns(pl.lit(None).alias(name) for name in lacking).select(wanted)

    def _from_sparse(self, data: Any) -> tuple[Observations, Layout]:
        if any(role.labels is not None and role.is_modelled for role in self.roles.values()):
            raise InputError("This fit has columns of labels. Give the new rows as a frame.")
        carried = [at for at, role in self.roles.items() if not role.is_modelled]
        columns = self.columns
        if carried:
            labels = np.arange(columns.size) if columns.labels is None else columns.labels
            columns = Axis("column", columns.size - len(carried), np.delete(labels, carried))
        cells, holes, layout = stored_cells(data, self.markers, columns)
        if not isinstance(data, Cells) or data.shape is not None:
            self._check_width(layout.columns.size + len(carried))
        groups = tuple(
            Grouping(str(role.label), np.full(cells.shape[0], -1, np.int32), len(role.labels))
            for role in self.roles.values()
            if role.labels is not None
        )
        cells = replace(with_zeros(cells, *holes, self.absent), groups=groups)
        return cells, replace(layout, columns=columns)

    def _check_width(self, width: int) -> None:
        if width != self.columns.size:
            raise InputError(
                f"The new rows have {width:,} columns, and the fitted data had "
                f"{self.columns.size:,}. Give the same columns, with NaN for what is unknown."
            )
