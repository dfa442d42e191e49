"""Fitting a table that holds circular columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnType, ColumnTypes
from rankfill.errors import InputError
from rankfill.estimates.base import TypedPosterior
from rankfill.estimates.circular import CircularPosterior, with_components
from rankfill.models.base import Inference, Task


def infer_with_directions(
    infer: Callable[[Task], Inference], task: Task, columns: Array
) -> Inference:
    """Run `infer` with a cosine and a sine for each of the circular `columns`."""
    cells, noise, width = task.observations, task.noise, task.observations.shape[1]
    for column in () if task.censored is None else np.intersect1d(task.censored.cols, columns):
        raise InputError(
            f"below gives a limit to column {cells.column_name(column)}, which is circular. Give "
            "limits only to columns of measurements."
        )
    if noise is not None:
        noise = np.array(np.broadcast_to(noise, width), float)
        noise[columns] = np.radians(noise[columns]) / np.sqrt(2)
        noise = np.append(noise, noise[columns])
    found = infer(replace(task, observations=with_components(cells, columns), noise=noise))
    assert isinstance(found.estimate, TypedPosterior)
    assert found.types is not None

    starts = np.array([-180.0 * (cells.values[cells.cols == at] < 0).any() for at in columns])
    noise = np.array(np.broadcast_to(found.noise, width + len(columns)), float)
    noise[columns] = np.degrees(np.hypot(noise[columns], noise[width:]))
    index = found.types.index[:width].copy()
    index[columns] = len(found.types.distinct)
    return replace(
        found,
        estimate=CircularPosterior(found.estimate, width, columns, starts),
        noise=noise[:width] if task.noise is None else task.noise,
        types=ColumnTypes((*found.types.distinct, ColumnType("circular")), index),
    )
