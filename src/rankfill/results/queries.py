"""Asking an estimate about any number of cells, by position, in chunks and on all cores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.cores import core_count, single_blas_thread
from rankfill.data import memory
from rankfill.data.observations import Observations
from rankfill.threads import Threads

_MATRIX_MEND = "Ask for the cells that you need, by rows and cols."
_ROW_BLOCK_CELLS = 2**19
_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Question:
    """One or more numbers for each cell."""

    answer: Callable[[Array, Array], Array | Sequence[Array]]
    """From (cells,) rows and columns to (depth, cells)."""
    depth: int
    chunk: int
    """How many cells to answer at once."""
    when_observed: Callable[[Array], Array | float] | None = None
    """From the values of observed cells to their answers, if they need no estimate."""


@dataclass(frozen=True)
class Queries:
    observations: Observations
    workers: int | None

    def at(self, question: Question, rows: Array, cols: Array) -> Array:
        """(depth, cells) answers at positions of one shape; -1 is an unseen row or column."""
        what = f"{question.depth:,} numbers for each of {rows.size:,} cells"
        memory.require(8 * question.depth * rows.size, what, "Ask for fewer cells at a time.")
        out = np.empty((question.depth, rows.size))

        def work(chunk: slice) -> None:
            row, col, target = _part(rows, chunk), _part(cols, chunk), out[:, chunk]
            if question.when_observed is None:
                target[:] = question.answer(row, col)
                return
            found = self.observations.locate(row, col)
            seen = found >= 0
            target[:, seen] = question.when_observed(self.observations.values[found[seen]])
            if not seen.all():
                target[:, ~seen] = question.answer(row[~seen], col[~seen])

        self.spread(work, rows.size, question.chunk)
        return out

    def everywhere(self, question: Question) -> Array:
        """(depth, rows, columns) answers."""
        cells, width = self.observations, self.observations.shape[1]
        out = self._matrices(question.depth)
        flat = out.reshape(question.depth, -1)
        wanted, before = np.ones(cells.shape, bool), width * np.arange(cells.shape[0] + 1)
        if question.when_observed is not None:
            wanted[cells.rows, cells.cols], before = False, before - cells.row_starts
            out[:, cells.rows, cells.cols] = question.when_observed(cells.values)

        def work(chunk: slice) -> None:
            """A chunk of the wanted cells, of which so many come `before` each row."""
            top, stop = before.searchsorted([chunk.start, chunk.stop - 1], "right") - [1, 0]
            places = top * width + np.flatnonzero(wanted[top:stop])
            places = places[chunk.start - before[top] : chunk.stop - before[top]]
            flat[:, places] = question.answer(*np.divmod(places, width))

        self.spread(work, int(before[-1]), question.chunk)
        return out

    def by_rows(self, answer: Callable[[int, int], Array], *, keep_observed: bool) -> Array:
        """(rows, columns) from blocks of whole rows, with the observed cells put back if asked."""
        cells = self.observations
        (out,) = self._matrices(1)

        def work(block: slice) -> None:
            own = slice(cells.row_starts[block.start], cells.row_starts[block.stop])
            if not keep_observed or own.stop - own.start < out[block].size:
                out[block] = answer(block.start, block.stop)
            if keep_observed:
                out[cells.rows[own], cells.cols[own]] = cells.values[own]

        # Each block reads every column's factors, so a wide matrix gets larger blocks.
        usual = _ROW_BLOCK_CELLS / cells.shape[1]
        self.spread(work, cells.shape[0], max(1, int(np.clip(_BLOCK_ROWS, usual, 8 * usual))))
        return np.asarray(out)

    def _matrices(self, count: int) -> Array:
        height, width = self.observations.shape
        what = f"{'a' if count == 1 else count} dense {height:,} × {width:,} result"
        memory.require((8 * count + 1) * height * width, what + "s" * (count > 1), _MATRIX_MEND)
        return np.empty((count, height, width))

    def spread(self, work: Callable[[slice], None], total: int, size: int) -> None:
        chunks = [slice(start, min(start + size, total)) for start in range(0, total, size)]
        count = min(len(chunks), core_count(self.workers)) if len(chunks) > 1 else 1
        with single_blas_thread(), Threads(count) as threads:
            threads.map(work, chunks)


def _part(positions: Array, chunk: slice) -> Array:
    """A chunk as a new int64 array, without ever flattening the whole of a broadcast one."""
    part = positions[chunk] if positions.ndim == 1 else positions.flat[chunk]
    return np.array(part, dtype=np.int64)
