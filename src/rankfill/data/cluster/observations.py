"""`Observations` whose cells are fetched from the workers only as far as they are read."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.archive import Streamed
from rankfill.data.cells import expanded
from rankfill.data.observations import Observations, bisect
from rankfill.data.shards import Shard, Shards, by_cell
from rankfill.kernels.blocks import join_columns

_ARRAYS = ("rows", "cols", "values")


@dataclass(frozen=True, eq=False)
class RemoteArray(Streamed):
    """The rows, the columns or the values of all cells. NumPy fetches it whole."""

    shards: Shards[Shard]
    offsets: Array
    """(shards + 1,) each one's first cell."""
    name: str
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __getitem__(self, chosen: Any) -> Array:
        """By a slice, a mask or positions."""
        places = np.arange(*chosen.indices(len(self))) if isinstance(chosen, slice) else chosen
        places = np.flatnonzero(places) if np.asarray(places).dtype == bool else np.asarray(places)
        flat, out = places.ravel(), np.empty(places.size, self.dtype)
        owned = dict(by_cell(self.offsets, flat))
        parts = {at: flat[own] - self.offsets[at] for at, own in owned.items()}
        found = self.shards.map(partial(_read, self.name), parts)
        for own, part in zip(owned.values(), found, strict=True):
            out[own] = part
        return out.reshape(places.shape)

    def pieces(self) -> Iterator[Array]:
        """A shard at a time."""
        for at in range(len(self.offsets) - 1):
            yield from self.shards.map(partial(_read, self.name), {at: slice(None)})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        what = f"fetching all {len(self):,} cells from the cluster"
        memory.require(2 * len(self) * self.dtype.itemsize, what, "Ask about some cells instead.")
        return np.concatenate(list(self.pieces()), dtype=dtype)


@dataclass(frozen=True, eq=False)
class RemoteObservations(Observations):
    """Its `rows`, `cols` and `values` are `RemoteArray`s."""

    shards: tuple[Shards[Shard], Shards[Shard]] = field(kw_only=True, repr=False)
    counts: tuple[Array, Array] = field(kw_only=True, repr=False)
    """The cells of each row, and of each column."""

    @classmethod
    def of(
        cls, outline: Observations, shards: tuple[Shards[Shard], Shards[Shard]]
    ) -> RemoteObservations:
        """`outline` has all but the cells."""
        rows, cols = (np.concatenate(side.map(_counts)) for side in shards)
        starts = np.append(0, np.cumsum(rows))
        offsets = starts[[*(lines.start for lines in shards[0].lines), -1]]
        arrays: dict[str, Any] = {
            name: RemoteArray(shards[0], offsets, name, getattr(outline, name).dtype)
            for name in _ARRAYS
        }
        return cls(**(outline.parts() | arrays), shards=shards, counts=(rows, cols))

    @cached_property
    def row_starts(self) -> Array:
        return np.append(0, np.cumsum(self.counts[0]))

    @cached_property
    def column_counts(self) -> Array:
        return self.counts[1]

    def locate(self, rows: Array, cols: Array) -> Array:
        shards, out = self.shards[0], np.full(np.size(rows), -1)
        firsts = np.array([*(lines.start for lines in shards.lines), self.shape[0]])
        owned = dict(by_cell(firsts, np.ravel(rows)))
        parts = {at: (np.ravel(rows)[own], np.ravel(cols)[own]) for at, own in owned.items()}
        for (at, own), found in zip(owned.items(), shards.map(_locate, parts), strict=True):
            out[own] = np.where(found < 0, -1, found + self.row_starts[firsts[at]])
        return out.reshape(np.shape(rows))

    def select(self, keep: Array | slice) -> Observations:
        return self._with(lambda array: array[keep])

    def in_memory(self) -> Observations:
        return self._with(np.asarray)

    def _with(self, fetch: Callable[[Any], Any]) -> Observations:
        arrays = {name: fetch(getattr(self, name)) for name in _ARRAYS}
        return Observations(**(self.parts() | arrays))

    def extremes(self) -> Array:
        found = np.array(self.shards[0].map(_extremes))
        best = found[:, 0, 0].argmin(), found[:, 1, 0].argmax()
        firsts = self.row_starts[[self.shards[0].lines[at].start for at in best]]
        return np.asarray(firsts + found[best, [0, 1], 1].astype(np.int64))

    def block_leaders(self) -> Array:
        """Each shard's blocks are joined as if a column and its leader were a row."""
        width = self.shape[1]
        leaders, starts = np.arange(width), np.arange(0, 2 * width + 1, 2)
        for at in range(len(self.shards[0].lines)):
            (own,) = self.shards[0].map(_leaders, {at: width})
            join_columns(
                starts, np.stack([own, np.arange(width)], 1, dtype=np.int32).ravel(), leaders
            )
        return leaders

    def digest(self) -> bytes:
        return hashlib.sha256(b"".join(self.shards[0].map(_digest))).digest()


def _read(name: str, shard: Shard, places: Array | slice) -> Array:
    if name == "rows":
        return np.asarray(expanded(shard.starts)[places] + np.int32(shard.first))
    return np.asarray((shard.others if name == "cols" else shard.values)[places])


def _counts(shard: Shard, _: None) -> Array:
    return np.diff(shard.starts)


def _locate(shard: Shard, cells: tuple[Array, Array]) -> Array:
    return bisect(shard.starts, shard.others, cells[0] - shard.first, cells[1])


def _extremes(shard: Shard, _: None) -> Array:
    """The least value and its place, then the greatest and its."""
    if not len(values := shard.values):
        return np.array([[np.inf, 0], [-np.inf, 0]])
    return np.array([[values[at], at] for at in (values.argmin(), values.argmax())])


def _leaders(shard: Shard, width: int) -> Array:
    join_columns(shard.starts, shard.others, leaders := np.arange(width))
    return leaders


def _digest(shard: Shard, _: None) -> bytes:
    digest = hashlib.sha256()
    for array in (shard.starts, shard.others, shard.values):
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
