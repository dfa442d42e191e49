"""From columns of a Dask frame to validated shards, with only labels and counts on the client."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import Axis
from rankfill.data.cells import Cells, checked_shape, expanded, in_row_order, numbered
from rankfill.data.cluster import current_client
from rankfill.data.cluster.observations import RemoteObservations
from rankfill.data.cluster.tasks import DaskShards, check_workers, connected
from rankfill.data.intake import TakenIn, check_not_empty, validated
from rankfill.data.layout import Layout
from rankfill.data.markers import Markers, find_suspects, stop_at
from rankfill.data.observations import Observations
from rankfill.data.shards import Shard, shard_lines
from rankfill.errors import InputError

_SIDES = ("row", "column")


def take_in_on_cluster(
    data: Cells, missing: Any, absent: str | None, extend: Callable[[TakenIn], TakenIn]
) -> TakenIn:
    """`extend` may add lines and features to the matrix while it has no cells yet."""
    if absent not in (None, "hole"):
        raise InputError("On a cluster an absent entry is a hole. Leave absent out.")
    client, markers, frame = current_client(), Markers.of(missing), _as_frame(data)
    check_workers(client)
    with connected(client):
        tallies = [
            frame[side].value_counts(sort=False, dropna=False, split_out=1) for side in _SIDES
        ]
        tallies = [tally[tally > 0] for tally in client.gather(client.compute(tallies))]
        outline, layout = extend(_outline(tallies, data.shape))
        layout = replace(layout, markers=markers.by_position(layout.columns))
        lines = []
        for axis, tally in zip((layout.rows, layout.columns), tallies, strict=True):
            places = axis.positions(tally.index.to_numpy(), mend="Check the shape.")
            lines.append(shard_lines(np.bincount(places, tally.to_numpy(), axis.size).astype(int)))
        shards = _sharded(frame, layout, lines, client)
    for side in shards:
        for fault in filter(None, side.map(_fault)):
            raise fault
    cells = RemoteObservations.of(outline, shards)
    check_not_empty(cells)
    if markers.everywhere != ():
        trusted = [at for at, own in layout.markers.by_column.items() if own == ()]
        found = shards[1].map(partial(_suspects, cells.shape, trusted))
        stop_at(cells, {column: values for own in found for column, values in own.items()})
    return TakenIn(cells, layout)


def _as_frame(data: Cells) -> Any:
    import dask.dataframe as dd

    columns = (data.rows, data.cols, data.values)
    if len({getattr(each, "npartitions", None) for each in columns}) > 1:
        raise InputError("On a cluster, rows, cols and values must be columns of one Dask frame.")
    if data.values.dtype.kind not in "biuf":
        raise InputError(
            f"The values have the type {data.values.dtype}, and must be numbers. Convert them, as "
            "with dask.dataframe.to_numeric."
        )
    return dd.map_partitions(_joined, *columns, align_dataframes=False)


def _joined(rows: Any, cols: Any, values: Any) -> Any:
    import pandas as pd

    kind = np.float32 if values.dtype == np.float32 else np.float64
    numbers = values.to_numpy(kind, na_value=np.nan)
    return pd.DataFrame({"row": rows.array, "column": cols.array, "value": numbers})


def _outline(tallies: list[Any], shape: Any) -> TakenIn:
    """The matrix without its cells."""
    for side, tally in zip(_SIDES, tallies, strict=True):
        if not len(tally):
            raise InputError("The data has no observed cell. Give Cells at least one value.")
        if lacking := int(tally[tally.index.isna()].sum()):
            raise InputError(f"{lacking:,} of the cells have no {side} label. Drop them.")
        if len({isinstance(label, str) for label in tally.index.tolist()}) > 1:
            raise InputError(
                f"The {side} labels are text in some partitions and numbers in others. Give them "
                "one type."
            )
    if shape is None:
        rows, cols = (numbered(tallies[at].index.to_numpy(), _SIDES[at]) for at in (0, 1))
        layout, unordered = Layout(rows[1], cols[1]), (rows[2], cols[2])
    else:
        layout, unordered = Layout.by_position(checked_shape(shape)), (False, False)
    none = np.zeros(0, np.int32)
    cells = validated(none, none, np.zeros(0), layout, unordered)
    return TakenIn(cells, layout)


def _sharded(
    frame: Any, layout: Layout, lines: list[list[range]], client: Any
) -> tuple[DaskShards[Any], DaskShards[Any]]:
    """Two shuffles. Each shard is a `Shard`, or the `InputError` that its cells deserve."""
    import dask

    known, tasks = dask.delayed(layout, traverse=False, pure=False), []
    meta = {"row": "int32", "column": "int32", "value": frame["value"].dtype}
    placed = frame.map_partitions(_by_position, known, meta=meta)
    for axis, runs in enumerate(lines):
        firsts = np.array([run.start for run in runs])
        owned = placed.map_partitions(_with_owner, axis, firsts, meta=meta | {"shard": "int32"})
        parts = owned.set_index("shard", divisions=list(range(len(runs) + 1))).to_delayed()
        build = dask.delayed(partial(_shard, axis), pure=False)
        tasks.append(
            [build(part, known, run.start, run.stop) for part, run in zip(parts, runs, strict=True)]
        )
    rows, cols = (
        DaskShards[Any](runs, client.compute(own), client)
        for runs, own in zip(lines, tasks, strict=True)
    )
    return rows, cols


def _by_position(part: Any, layout: Layout) -> Any:
    def positions(axis: Axis) -> Array:
        codes, distinct = part[axis.kind].factorize()
        return np.asarray(axis.positions(distinct.to_numpy()).astype(np.int32)[codes])

    return part.assign(row=positions(layout.rows), column=positions(layout.columns))


def _with_owner(part: Any, axis: int, firsts: Array) -> Any:
    owners = firsts.searchsorted(part[_SIDES[axis]].to_numpy(), "right") - 1
    return part.assign(shard=owners.astype(np.int32))


def _shard(axis: int, part: Any, layout: Layout, first: int, stop: int) -> Shard | InputError:
    own, other = (layout.rows, layout.columns)[:: 1 - 2 * axis]
    labels = np.arange(first, stop) if own.labels is None else own.labels[first:stop]
    inner = Layout(Axis(own.kind, stop - first, labels), other)
    lines, others = part[own.kind].to_numpy() - np.int32(first), part[other.kind].to_numpy()
    try:
        lines, others, values = in_row_order(lines, others, part["value"].to_numpy(), inner)
        if layout.markers:
            values[layout.markers.found(values, lines + first if axis else others)] = np.nan
        cells = validated(lines, others, values, inner, (False, False))
    except InputError as error:  # Raised here, it would fill the workers' logs.
        return error
    return Shard(first, cells.row_starts, cells.cols, cells.values)


def _fault(shard: Shard | InputError, _: None) -> InputError | None:
    return shard if isinstance(shard, InputError) else None


def _suspects(
    shape: tuple[int, int], trusted: list[int], shard: Shard, _: None
) -> dict[int, tuple[float, ...]]:
    cols = expanded(shard.starts) + np.int32(shard.first)
    return find_suspects(Observations(shape, shard.others, cols, shard.values), trusted)
