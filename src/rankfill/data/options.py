"""Options that are given by column or by cell: a known noise, and detection limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.arrays import SeriesContainer
from rankfill.data.axis import label_array
from rankfill.data.layout import Layout
from rankfill.data.observations import Censored, Observations
from rankfill.errors import InputError


def known_noise(noise: Any, layout: Layout) -> float | Array | None:
    """`noise` as None, one standard deviation, or (columns,) of them with NaN for labels."""
    if noise is None:
        return None
    deviations = _by_column(noise, "noise", layout)
    if deviations.ndim > 1:
        raise InputError("noise must be one standard deviation, or one for each column.")
    bad = ~(np.isfinite(deviations) & (deviations > 0))
    if deviations.ndim:
        labelled = _labelled(layout)
        deviations[labelled], bad[labelled] = np.nan, False
    if bad.any():
        at = int(bad.argmax())
        where = f" for {layout.columns.name(at)}" if deviations.ndim else ""
        raise InputError(
            f"noise is {deviations.flat[at]:g}{where}. Give a positive standard deviation "
            f"{'for every column' if deviations.ndim else 'in the units of the data'}, or leave "
            "noise out to have it learned."
        )
    return deviations if deviations.ndim else float(deviations)


def censored_cells(below: Any, observations: Observations, layout: Layout) -> Censored | None:
    """The holes with a limit. `below` is one limit, one a column or one a cell; NaN is none."""
    if below is None:
        return None
    if observations.absent == "zero":
        raise InputError('below= says that holes are low, and absent="zero" leaves none. Drop one.')
    limits = _by_column(below, "below", layout)
    if np.isinf(limits).any() or (limits.ndim == 0 and np.isnan(limits)):
        raise InputError("below must be finite. For a column without a limit, give None or NaN.")
    height, width = observations.shape
    if limits.ndim == 2 and len(limits) != height:
        raise InputError(
            f"below, as a matrix of limits, has {len(limits)} rows and the data has {height}."
        )
    quantities = np.ones(width, bool)
    quantities[observations.categorical] = False
    limited = np.flatnonzero(~np.isnan(np.atleast_2d(limits)).all(axis=0) & quantities)
    what = f"treating the holes of {len(limited):,} columns as censored"
    holes = height * len(limited) - int(observations.column_counts[limited].sum())
    memory.require(2 * height * len(limited) + 40 * holes, what, "Give fewer columns a limit.")

    limits = np.broadcast_to(limits, (*limits.shape[:-1], width))[..., limited]
    censored = np.broadcast_to(~np.isnan(limits), (height, len(limited))).copy()
    places = np.full(width, -1, np.int32)
    places[limited] = np.arange(len(limited))
    places = places[observations.cols]
    censored[observations.rows[places >= 0], places[places >= 0]] = False
    rows, cols = np.nonzero(censored)
    if len(rows) == 0:
        return None
    limits = np.broadcast_to(limits, censored.shape)[rows, cols]
    return Censored(rows.astype(np.int32), limited[cols].astype(np.int32), limits)


def modelled_columns(array: Array, name: str, layout: Layout, rest: float) -> Array:
    """`array` with the modelled columns on its last axis.

    It may cover all of a frame's columns, its number columns, or the modelled ones. Those that it
    leaves out get `rest`.
    """
    if layout.modelled is not None and array.shape[-1] == len(layout.modelled):
        return array[..., layout.modelled]
    if layout.numeric is not None and array.shape[-1] == layout.numeric.sum():
        whole = np.full((*array.shape[:-1], len(layout.numeric)), rest, array.dtype)
        whole[..., layout.numeric] = array
        return whole[..., layout.modelled]
    if array.shape[-1] != layout.columns.size:
        raise InputError(
            f"{name} covers {array.shape[-1]} columns, and the data has {layout.columns.size} "
            "that are modelled. Give it one entry for each."
        )
    return array


def _by_column(option: Any, name: str, layout: Layout) -> Array:
    """A new float64 array of shape (), (columns,) or (rows, columns), with NaN for none."""
    if _is_labelled_series(option, layout):
        option = dict(option.items())
    if isinstance(option, Mapping):
        mend = f"Check the keys of {name}."
        columns = layout.columns.positions(label_array(list(option)), mend=mend)
        numbers = np.full(layout.columns.size, np.nan)
        numbers[columns] = [float(_numbers(value, name, 0)) for value in option.values()]
        return numbers
    numbers = _numbers(option, name, 2)
    if numbers.shape == (layout.rows.size,) and layout.columns.size == 1 < layout.rows.size:
        numbers = numbers[:, None] if isinstance(layout.container, SeriesContainer) else numbers
    return modelled_columns(numbers, name, layout, np.nan) if numbers.ndim else numbers


def named_columns(*options: Any) -> set[Any]:
    """The columns that options given as mappings name."""
    named = (option for option in options if hasattr(option, "keys") and np.ndim(option) < 2)
    return {column for option in named for column in option.keys()}  # noqa: SIM118


def _labelled(layout: Layout) -> Array:
    """(columns,) which modelled columns hold labels."""
    if layout.modelled is None:
        return np.zeros(layout.columns.size, bool)
    places = [at for at, role in layout.roles.items() if role.labels is not None]
    return np.isin(np.flatnonzero(layout.modelled), places)


def _is_labelled_series(option: Any, layout: Layout) -> bool:
    """A pandas Series, such as `frame.min()`, goes by label where the columns have labels."""
    return layout.columns.labels is not None and hasattr(option, "keys") and np.ndim(option) == 1


def _numbers(option: Any, name: str, most_dimensions: int) -> Array:
    try:
        if np.asarray(option).dtype.kind in "iufO" and np.ndim(option) <= most_dimensions:
            return np.array(option, dtype=np.float64)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{name} must be a number, or one for each column as a sequence or a mapping, "
        f"not {repr(option)[:60]}."
    )
