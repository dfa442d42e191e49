"""What each column of a fit was taken for, between what intake found and what the model did."""

from __future__ import annotations

from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes, Kind
from rankfill.data.layout import Layout
from rankfill.data.observations import Observations


def modelled_kinds(cells: Observations, types: ColumnTypes | None) -> Array:
    """(columns,) the type of each modelled column, as objects."""
    if types is None:
        kinds = np.full(cells.shape[1], "continuous", object)
    else:
        kinds = np.array([own.kind for own in types.distinct], object)[types.index]
    for at, declared in cells.declared.items():
        kinds[at] = declared.kind
    return kinds


def all_kinds(cells: Observations, layout: Layout, types: ColumnTypes | None) -> dict[Any, Kind]:
    """The type of every column of the data, by label."""
    labels = layout.all_columns()
    kinds = np.full(len(labels), "ignore", object)
    kinds[slice(None) if layout.modelled is None else layout.modelled] = modelled_kinds(
        cells, types
    )
    for at, role in layout.roles.items():
        kinds[at] = role.kind
    return dict(zip(labels, kinds.tolist(), strict=True))


def categorical(cells: Observations, types: ColumnTypes | None) -> Array:
    """The positions of the columns that are filled with their most probable level."""
    flags = modelled_kinds(cells, types) == "nominal"
    flags[cells.categorical] = True
    return np.flatnonzero(flags)


def levels_to_choose(cells: Observations, types: ColumnTypes | None) -> dict[int, Array]:
    """The levels of each `categorical` column that has any."""
    if types is None:
        return {}
    found = {at: np.array(types[at].levels) for at in categorical(cells, types).tolist()}
    return {at: levels for at, levels in found.items() if len(levels)}


def level_labels(layout: Layout, types: ColumnTypes, column: int) -> list[Any]:
    """A discrete column's levels as the data spells them."""
    levels, role = types[column].levels, layout.role(column)
    if role is None or role.labels is None:
        return [int(level) if level % 1 == 0 else level for level in levels]
    return list(role.labels[np.searchsorted(role.levels, levels)])
