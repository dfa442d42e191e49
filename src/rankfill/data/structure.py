"""What the pattern of observed cells alone rules out: thin lines and disconnected blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.phrases import counted


@dataclass(frozen=True, eq=False)
class Blocks:
    """Groups of rows and columns that no observed cell ties to one another."""

    count: int
    of_row: Array
    """(rows,) the block of each row, from zero; -1 for a row with no cell."""
    of_column: Array
    """(columns,) likewise."""


def find_blocks(observations: Observations) -> Blocks:
    """The connected blocks, numbered in the order of their first columns."""
    row_counts, used = observations.row_counts, observations.column_counts > 0
    leaders = np.zeros(len(used), dtype=np.int64)
    # A row that meets every column, or the reverse, ties everything together.
    if row_counts.max() < used.sum() and observations.column_counts.max() < (row_counts > 0).sum():
        leaders = observations.block_leaders()
    of_column = np.full(len(used), -1)
    distinct, of_column[used] = np.unique(leaders[used], return_inverse=True)
    of_row = np.full(len(row_counts), -1)
    first_cells = observations.row_starts[:-1][row_counts > 0]
    of_row[row_counts > 0] = of_column[observations.cols[first_cells]]
    return Blocks(len(distinct), of_row, of_column)


def thin_lines(observations: Observations, rank: int) -> tuple[Array, Array]:
    """Positions of the rows, and of the columns, with too few cells to fix `rank` factors.

    A line with no hole is never thin, and an empty one always is.
    """
    height, width = observations.shape
    needed = max(rank, 1)
    return (
        np.flatnonzero(observations.row_counts < min(needed, width)),
        np.flatnonzero(observations.column_counts < min(needed, height)),
    )


def first_hole(observations: Observations) -> tuple[int, int]:
    """The position of the first missing cell of a matrix that has one."""
    row = int(np.argmax(observations.row_counts < observations.shape[1]))
    cols = observations.cols[observations.row_starts[row] : observations.row_starts[row + 1]]
    return row, int(np.count_nonzero(cols == np.arange(len(cols))))


def structure_warnings(observations: Observations, rank: int = 1) -> tuple[str, ...]:
    """A sentence on disconnected blocks and one on lines too thin for `rank`, where there are any.

    With the default rank only empty lines are thin: a model with a prior handles the others.
    """
    sentences = []
    blocks = find_blocks(observations).count
    if blocks > 1:
        sentences.append(
            f"The observed cells fall into {blocks:,} disconnected blocks that share no row or "
            "column, so the data say nothing about the cells between blocks. Fit each block alone, "
            "or observe cells that link them."
        )
    rows, cols = thin_lines(observations, rank)
    lines = [
        counted(len(found), noun) for found, noun in ((rows, "row"), (cols, "column")) if len(found)
    ]
    if lines:
        verb = "has" if len(rows) + len(cols) == 1 else "have"
        lack = "no observed cell" if rank <= 1 else f"fewer observed cells than the rank, {rank}"
        sentences.append(
            f"{' and '.join(lines)} {verb} {lack}, so fills there lean on averages. "
            "`rankfill.recoverability` lists them."
        )
    return tuple(sentences)
