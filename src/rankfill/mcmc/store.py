"""What a run remembers of its draws, in bounded memory and without knowing how long it will be."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory

DEFAULT_BUDGET = 2**30
_LARGEST_DEFAULT = 2**32
FEWEST_DRAWS = 2
NEEDED_DRAWS = 160
"""Over all chains. Fewer seldom pass the test of convergence, which the stored draws must."""
_LEG_BYTES = 2**24
_WATCHED_ROWS = (512, 2**14)


def default_budget(wanted: int, needed: int = 0) -> int:
    """1 GiB, or 2 or 4 if that holds the `needed` bytes; at most a quarter of the free memory.

    Coarse steps keep the stored draws, and so the result, the same from one run to the next.
    """
    budget = DEFAULT_BUDGET
    while budget < needed <= _LARGEST_DEFAULT:
        budget *= 2
    if wanted > memory.SMALL:
        free = memory.available()
        while budget > max(memory.SMALL, free // 4):
            budget //= 2
    return budget


@dataclass
class DrawStore:
    """A fixed number of slots for each chain.

    Once they are full the stride doubles, and each new draw takes the slot of the oldest one that
    is off the new stride. So the budget is always used in full, nothing is moved, and no gap
    between stored draws is more than twice another.
    """

    chains: int
    capacity: int
    shapes: dict[str, tuple[int, ...]]
    buffers: dict[str, Array]
    """(chains, capacity, ...). A slot that is never written takes no memory."""
    iterations: list[int] = field(default_factory=list)
    """Which iteration each used slot holds."""
    stride: int = 1
    doomed: list[int] = field(default_factory=list)
    """Slots off the stride, the oldest last."""

    @classmethod
    def like(
        cls, draw: dict[str, Array], chains: int, length: int, budget: int | None
    ) -> DrawStore:
        """An empty store for up to `length` draws a chain, in `budget` bytes if that allows two."""
        size = max(1, chains * sum(array.nbytes for array in draw.values()))
        if budget is None:
            budget = default_budget(size * length, size * min(length, NEEDED_DRAWS // chains))
        capacity = min(length, max(FEWEST_DRAWS, min(budget, _ceiling(budget)) // size))
        shapes = {name: array.shape for name, array in draw.items()}
        buffers = {
            name: np.empty((chains, capacity, *array.shape), array.dtype)
            for name, array in draw.items()
        }
        return cls(chains, capacity, shapes, buffers)

    def reserve(self, wanted: range) -> tuple[range, dict[int, int]]:
        """As much of `wanted` as one leg should carry, and the slot of each iteration to store."""
        size = sum(buffer[:, 0].nbytes for buffer in self.buffers.values())
        most = max(1, _LEG_BYTES // max(1, size))
        taken: dict[int, int] = {}
        for iteration in wanted:
            if (slot := self._slot_for(iteration)) is not None:
                taken[slot] = iteration
            if len(taken) == most:
                wanted = range(wanted.start, iteration + 1)
                break
        return wanted, {iteration: slot for slot, iteration in taken.items()}

    def put(self, chain: int, slot: int, draw: dict[str, Array]) -> None:
        for name, buffer in self.buffers.items():
            buffer[chain, slot] = draw[name]

    def trimmed(self) -> DrawStore:
        """The store without its unused slots, for a checkpoint."""
        used = {name: buffer[:, : len(self.iterations)] for name, buffer in self.buffers.items()}
        return replace(self, buffers=used)

    def widen(self) -> None:
        """Undo `trimmed`."""
        for name, used in self.buffers.items():
            if used.shape[1] < self.capacity or not used.flags.c_contiguous:
                buffer = np.empty((self.chains, self.capacity, *used.shape[2:]), used.dtype)
                buffer[:, : used.shape[1]] = used
                self.buffers[name] = buffer

    def finish(self, first: int) -> dict[str, Array]:
        """Contiguous (chains, draws, ...) in order from iteration `first`. Empties the store."""
        order = np.argsort(self.iterations).tolist()
        count = min(len(order), max(FEWEST_DRAWS, sum(at >= first for at in self.iterations)))
        kept = [c * self.capacity + slot for c in range(self.chains) for slot in order[-count:]]
        return {
            name: _gathered(self.buffers.pop(name), kept).reshape(self.chains, count, *shape)
            for name, shape in self.shapes.items()
        }

    def _slot_for(self, iteration: int) -> int | None:
        held = self.iterations
        if len(held) < self.capacity:
            held.append(iteration)
            return len(held) - 1
        if iteration % self.stride == 0 and not self.doomed:
            self.stride *= 2
            off_stride = (slot for slot in range(len(held)) if held[slot] % self.stride)
            self.doomed = sorted(off_stride, key=held.__getitem__, reverse=True)
        if iteration % self.stride:
            return None
        slot = self.doomed.pop()
        held[slot] = iteration
        return slot


def _ceiling(budget: int) -> int:
    """A budget larger than the machine is cut down to it."""
    return budget if budget <= DEFAULT_BUDGET else max(DEFAULT_BUDGET, memory.available())


def _gathered(buffer: Array, kept: list[int]) -> Array:
    """The `kept` draws of a (chains, capacity, ...) buffer, numbered through, without a copy.

    The buffer shrinks as its last draws move into free slots, so that it never takes more memory.
    """
    buffer, source, shape = (
        np.require(buffer, requirements=("C", "O", "W")),
        list(kept),
        buffer.shape[2:],
    )
    buffer.resize((len(buffer) * buffer.shape[1], *shape), refcheck=False)
    free = sorted(set(range(len(kept))) - set(kept), reverse=True)
    for at, hole in zip(np.argsort(kept)[::-1].tolist(), free, strict=False):
        buffer[hole], source[at] = buffer[kept[at]], hole
        buffer.resize((kept[at], *shape), refcheck=False)
    buffer.resize((len(kept), *shape), refcheck=False)
    _permute(buffer, source)
    return buffer


def _permute(buffer: Array, source: list[int]) -> None:
    """buffer[k] = buffer[source[k]] for all k, with one spare draw. Uses `source` up."""
    for start in range(len(source)):
        if source[start] == start:
            continue
        spare, slot = buffer[start].copy(), start
        while source[slot] != start:
            buffer[slot] = buffer[source[slot]]
            source[slot], slot = slot, source[slot]
        buffer[slot], source[slot] = spare, slot


@dataclass
class History:
    """The statistics of every iteration, and the watched cells of every `stride`-th."""

    trace: dict[str, list[Array]] = field(default_factory=dict)
    pieces: list[Array] = field(default_factory=list)
    stride: int = 1
    length: int = 0

    def extend(self, traces: list[dict[str, Array]], watched: list[list[Array]]) -> None:
        """Add one leg of every chain."""
        for name in traces[0]:
            self.trace.setdefault(name, []).append(np.array([trace[name] for trace in traces]))
        piece: Array = np.array(watched)
        self.pieces.append(piece[:, -self.length % self.stride :: self.stride].copy())
        self.length += piece.shape[1]
        most = np.clip(DEFAULT_BUDGET // max(1, piece[:, 0].nbytes), *_WATCHED_ROWS)
        while self.length > most * self.stride:
            self.pieces, self.stride = [self.watched(0)[:, ::2].copy()], 2 * self.stride

    def watched(self, first: int) -> Array:
        """(chains, draws, ..., cells) from iteration `first` on."""
        return _joined(self.pieces)[:, -(-first // self.stride) :]

    def statistics(self, first: int) -> dict[str, Array]:
        return {name: _joined(pieces)[:, first:] for name, pieces in self.trace.items()}


def _joined(pieces: list[Array]) -> Array:
    if len(pieces) > 1:
        pieces[:] = [np.concatenate(pieces, axis=1)]
    return pieces[0]
