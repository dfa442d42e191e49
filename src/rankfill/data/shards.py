"""A matrix cut into runs of whole lines, once by rows and once by columns.

Whatever is summed over a line is then summed within one shard, so that only results by line have to
leave it. The data alone fix the cuts, and no result depends on who holds a shard.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.kernels.rows import Pattern, even_runs
from rankfill.threads import Threads

Item = TypeVar("Item")
Result = TypeVar("Result")
Parts: TypeAlias = Mapping[int, Any]
"""For some shards, by position, what each needs of its own."""

FEWEST_SHARDS = 16
_SHARD_CELLS = 4_000_000


class Shard(NamedTuple):
    """Line first + i has the cells starts[i]:starts[i + 1]."""

    first: int
    starts: Array
    others: Array
    """(cells,) int32 ascending positions on the other axis."""
    values: Array
    bins: Array = np.zeros(0, np.int8)
    """(cells,) of latent cells, if any is known only by its bin."""

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.starts, self.others)

    def part(self, lines: range) -> Shard:
        """A view of some of its lines, counted from its first."""
        starts = self.starts[lines.start : lines.stop + 1]
        cells = (each[starts[0] : starts[-1]] for each in (self.others, self.values, self.bins))
        return Shard(self.first + lines.start, starts - starts[0], *cells)


@dataclass(frozen=True, eq=False)
class Shards(ABC, Generic[Item]):
    """One item for each run of lines. `work` must be a pure function that can be pickled."""

    lines: list[range]

    @abstractmethod
    def map(self, work: Callable[[Item, Any], Result], parts: Parts | None = None) -> list[Result]:
        """work(item, part) for each of `parts`, or work(item, None) for every item."""

    @abstractmethod
    def derived(
        self, work: Callable[[Item, Any], Result], parts: Parts | None = None
    ) -> Shards[Result]:
        """The same for every item, with each result kept where its item is."""


def shard_lines(counts: Array) -> list[range]:
    """Runs of equal work, from the (lines,) numbers of cells."""
    starts = np.append(0, np.cumsum(counts))
    rounds = -(-int(starts[-1]) // (FEWEST_SHARDS * _SHARD_CELLS))
    return even_runs(starts, FEWEST_SHARDS * max(rounds, 1))


def by_line(shards: Shards[Any], *arrays: Array) -> Parts:
    """Each shard's part of some (lines, ...) arrays."""
    return {
        at: [each[lines.start : lines.stop] for each in arrays]
        for at, lines in enumerate(shards.lines)
    }


def by_cell(offsets: Array, places: Array) -> Iterator[tuple[int, Array]]:
    """Each shard that has some of `places`, and which they are. Shard s begins at offsets[s]."""
    owners = offsets.searchsorted(places, "right") - 1
    order = np.argsort(owners, kind="stable")
    ends = owners[order].searchsorted(np.arange(len(offsets)))
    return ((at, order[a:b]) for at, (a, b) in enumerate(pairwise(ends.tolist())) if a < b)


@dataclass(frozen=True, eq=False)
class LocalShards(Shards[Item]):
    """In this process."""

    item: Callable[[int], Item]
    threads: Threads

    def map(self, work: Callable[[Item, Any], Result], parts: Parts | None = None) -> list[Result]:
        own = dict.fromkeys(range(len(self.lines))) if parts is None else parts
        return self.threads.map(lambda at: work(self.item(at), own[at]), own)

    def derived(
        self, work: Callable[[Item, Any], Result], parts: Parts | None = None
    ) -> LocalShards[Result]:
        return LocalShards(self.lines, self.map(work, parts).__getitem__, self.threads)


def local_shards(cells: Observations, axis: int, threads: Threads) -> LocalShards[Shard]:
    """Those of the columns gather their values when asked, so that no copy of all is made."""
    pattern, places = Pattern(cells.row_starts, cells.cols), None
    if axis:
        pattern, places = pattern.transposed(cells.shape[1])
    whole = Shard(0, pattern.starts, pattern.others, cells.values if places is None else places)
    lines = shard_lines(pattern.counts)

    def item(at: int) -> Shard:
        part = whole.part(lines[at])
        return part._replace(values=cells.values[part.values]) if axis else part

    return LocalShards(lines, item, threads)
