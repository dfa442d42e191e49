"""One small weighted ridge regression per row: the kernel of Gibbs sweeps and of fold-in.

Row i has cells (j, y_ij) and, with w_ij = row weight × design weight × cell weight,

    P_i = diag(precision_i) + Σ_j w_ij x_j x_jᵀ
    b_i = precision_i ∘ mean_i + Σ_j w_ij (y_ij − offset_j) x_j.

Its answer is P_i⁻¹ b_i, or a draw from N(P_i⁻¹ b_i, P_i⁻¹). The x_j are gathered into a buffer that
fits the first-level cache, P_i is summed in register tiles, and one row per vector lane is factored
at a time, since a Cholesky this small has no other parallelism to offer.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import helper, in_place, kernel
from rankfill.kernels.lanes import (
    back_substitute,
    eliminate,
    entries,
    factor,
    row_start,
    subtract_forward,
)
from rankfill.kernels.simd import PREFETCH_AHEAD, lanes, load, splat, store

SINGLE_PRECISION_LIMIT = 5e4
"""Beyond this ratio of a row's data precision to its prior's, float32 loses the prior."""
_BUFFER_BYTES = 20_000
_BLOCK_CELLS = 150_000
_MOST_BLOCKS = 64
_ROW_COST = 40
"""A row's factorisation costs about as much as this many cells."""

_tile_8x2, _tile_8x1 = simd.gram_tile(8, 2), simd.gram_tile(8, 1)
_tile_2x3 = simd.gram_tile(2, 3)
_tile_4x2, _tile_4x1 = simd.gram_tile(4, 2), simd.gram_tile(4, 1)


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which cells each row has: row i owns cells starts[i]:starts[i + 1]."""

    starts: Array
    """(rows + 1,) int64."""
    others: Array
    """(cells,) int32, each cell's position on the other axis."""

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def blocks(self) -> list[range]:
        """Runs of rows with equal work. The data alone fix them, never the number of threads."""
        work = self.starts[-1] + _ROW_COST * self.size
        return even_runs(
            self.starts, min(max(int(work) // (2 * _BLOCK_CELLS) * 2, 1), _MOST_BLOCKS)
        )

    def transposed(self, size: int) -> tuple[Pattern, Array]:
        """The pattern by the other axis, of `size` rows, and where its cells are in this one."""
        starts = np.zeros(size + 1, np.int64)
        others = np.empty(len(self.others), np.int32)
        order = np.empty(len(self.others), np.uint32 if len(others) < 2**32 else np.int64)
        _transpose(self.starts, self.others, starts, others, order)
        return Pattern(starts, others), order


def even_runs(starts: Array, count: int) -> list[range]:
    """At most `count` runs of rows with about equal work."""
    if count == 1:
        return [range(len(starts) - 1)]
    work = starts + _ROW_COST * np.arange(len(starts))
    edges = np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1)))
    return [range(start, stop) for start, stop in pairwise(edges.tolist())]


@kernel
def _transpose(
    starts: Array, others: Array, new_starts: Array, new_others: Array, order: Array
) -> None:
    for other in others:
        new_starts[other + 1] += 1
    free = np.empty(len(new_starts) - 1, np.int64)
    for other in range(len(free)):
        free[other] = new_starts[other]
        new_starts[other + 1] += new_starts[other]
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            place = free[others[cell]]
            free[others[cell]] += 1
            new_others[place] = row
            order[place] = cell


def design_rows(count: int, size: int, dtype: DTypeLike) -> Array:
    """Zeroed room for `count` design rows: x in [:size], then the offset, then √weight."""
    return simd.aligned_zeros((count, simd.padded(size + 2, dtype)), dtype)


def pack(design: Array, offsets: Array | float = 0.0, weights: Array | float = 1.0) -> Array:
    """The (others, size) x_j, with their offsets and weights, as `solve_rows` reads them."""
    count, size = design.shape
    packed = design_rows(count, size, design.dtype)
    packed[:, :size] = design
    packed[:, size] = offsets
    packed[:, size + 1] = np.sqrt(weights)
    return packed


def solve_rows(
    pattern: Pattern,
    values: Array,
    packed: Array,
    chosen: range,
    out: Array,
    *,
    precision: Array,
    mean: Array | None = None,
    row_weights: Array | None = None,
    cell_weights: Array | None = None,
    normals: Array | None = None,
    relax: float = 0.0,
    coupling: Array | None = None,
    segments: Array | None = None,
    coarse: bool = False,
) -> None:
    """Solve for the `chosen` rows, into those rows of the (rows, size) array `out`.

    Every float array is C-contiguous and of one dtype. `values` and `cell_weights` are (cells,).
    `precision`, `mean` and `normals` are (len(chosen), size), or (1, size) for all rows alike;
    `row_weights` is (rows,). With `normals` the answer is a draw. `relax` in (−1, 0] makes it
    Adler's over-relaxed one, which keeps that share of the old distance from the mean.

    `segments` (count, 2) lists runs of the chosen rows, as first and stop, to be solved as one
    system each and in place of the rest. `coupling` (len(chosen), size) is then the diagonal block
    of precision between each row and the next.

    `coarse` allows each weighted x_j and y_ij to be rounded to 8 bits, where that is quicker.
    """
    size, dtype = out.shape[1], out.dtype
    nothing, zeros = np.empty(0, dtype), np.zeros((1, size), dtype)
    width = packed.shape[1]
    buffered = max(32, _BUFFER_BYTES // (width * dtype.itemsize) // 2 * 2)
    per_line = simd.padded(1, dtype)
    grams = simd.aligned_zeros((per_line * (size + 9), width), dtype).reshape(per_line, -1, width)
    if segments is None:
        segments = np.arange(len(chosen))[:, None] + np.arange(2)
    longest = 1 if coupling is None else int(np.diff(segments).max())
    _solve_rows(
        pattern.starts,
        pattern.others,
        values,
        packed,
        (chosen.start, chosen.step),
        segments,
        precision,
        zeros if mean is None else mean,
        coupling,
        nothing if row_weights is None else row_weights,
        nothing if cell_weights is None else cell_weights,
        zeros if normals is None else normals,
        relax,
        out,
        simd.aligned_zeros((buffered, width), dtype),
        grams,
        simd.aligned_empty((longest + 2, entries(size) * per_line), dtype),
        float(np.finfo(dtype).eps),
        (coarse and simd.PAIRS_ARE_QUICKER and dtype == np.float32) or None,
    )


@in_place
@helper
def _add_products(gram: Array, buffer: Array, count: int, size: int, paired: bool | None) -> None:
    """Add the lower triangle of bufferᵀ·buffer, down to row `size`, which is the right side."""
    width, step = buffer.shape[1], lanes(buffer)
    for top in range(0, size + 1, 8):
        reach = min(top + 8, size)
        if top + 2 > size and 2 * step < reach <= 3 * step:
            _tile_2x3(gram, buffer, count, width, top, 0, paired)
            continue
        for left in range(0, reach, 2 * step):
            double = left + step < reach
            if top + 4 > size:
                if double:
                    _tile_4x2(gram, buffer, count, width, top, left, paired)
                else:
                    _tile_4x1(gram, buffer, count, width, top, left, paired)
            elif double:
                _tile_8x2(gram, buffer, count, width, top, left, paired)
            else:
                _tile_8x1(gram, buffer, count, width, top, left, paired)


@in_place
@helper
def _sum_row(
    first: int,
    stop: int,
    others: Array,
    values: Array,
    cell_weights: Array,
    row_root: float,
    packed: Array,
    size: int,
    buffer: Array,
    gram: Array,
    paired: bool | None,
) -> None:
    """gram += Σ w·(x, y − offset)(x, y − offset)ᵀ over the cells first:stop."""
    width, step, last_cell = packed.shape[1], lanes(packed), len(others) - 1
    # Unsigned positions spare every access Numba's test for negative ones.
    index = np.uint64
    for start in range(first, stop, len(buffer)):
        taken = min(len(buffer), stop - start)
        for slot in range(taken):
            cell = index(start + slot)
            other = others[cell]
            ahead = others[index(min(start + slot + PREFETCH_AHEAD, last_cell))] * width
            root = row_root * packed[index(other), index(size + 1)]
            if len(cell_weights):
                root *= np.sqrt(cell_weights[cell])
            for at in range(0, width, step):
                simd.prefetch(packed, ahead + at)
                store(
                    buffer,
                    slot * width + at,
                    load(packed, other * width + at) * splat(packed, root),
                )
            buffer[index(slot), index(size)] = root * (
                values[cell] - packed[index(other), index(size)]
            )
        if paired is not None:
            for at in range(taken * width, (taken + taken % 2) * width, step):
                store(buffer, at, splat(buffer, 0.0))
            taken = (taken + 1) // 2
            for at in range(0, taken * width, step):
                store(buffer, at, simd.pair(load(buffer, at), load(buffer, taken * width + at)))
        _add_products(gram, buffer, taken, size, paired)


@in_place
@kernel
def _solve_rows(
    starts: Array,
    others: Array,
    values: Array,
    packed: Array,
    chosen: tuple[int, int],
    segments: Array,
    precision: Array,
    mean: Array,
    coupling: Array | None,
    row_weights: Array,
    cell_weights: Array,
    normals: Array,
    relax: float,
    out: Array,
    buffer: Array,
    grams: Array,
    systems: Array,
    epsilon: float,
    paired: bool | None,
) -> None:
    first_row, stride = chosen
    size, step, index, real = out.shape[1], lanes(packed), np.uint64, out.dtype.type
    width, work, links = packed.shape[1], systems[-1], systems[-2]
    side, spread = row_start(work, size), real(np.sqrt((1 + relax) / (1 - relax)))
    for batch in range(0, len(segments), step):
        filled, length = min(step, len(segments) - batch), 0
        for lane in range(filled):
            length = max(length, segments[batch + lane, 1] - segments[batch + lane, 0])
        for turn in range(length):
            for lane in range(step):
                gram = grams[lane]
                for line in range(size + 1):
                    for at in range(line * width, line * width + line + 1, step):
                        store(gram, at, splat(gram, 0.0))
                place = segments[batch + lane, 0] + turn if lane < filled else 0
                if lane >= filled or place >= segments[batch + lane, 1]:
                    for line in range(size):  # An idle lane solves 1·x = 0.
                        gram[index(line), index(line)], links[index(line * step + lane)] = 1, 0
                    continue
                row = first_row + stride * place
                own_precision, own_mean = min(place, len(precision) - 1), min(place, len(mean) - 1)
                for line in range(size):
                    prior = gram[index(line), index(line)] = precision[
                        index(own_precision), index(line)
                    ]
                    gram[index(size), index(line)] = prior * mean[index(own_mean), index(line)]
                    if coupling is not None and turn:
                        links[index(line * step + lane)] = coupling[index(place - 1), index(line)]
                root = np.sqrt(row_weights[row]) if len(row_weights) else real(1)
                _sum_row(
                    starts[row],
                    starts[row + 1],
                    others,
                    values,
                    cell_weights,
                    root,
                    packed,
                    size,
                    buffer,
                    gram,
                    paired,
                )
            system = systems[turn]
            for line in range(size + 1):
                for col in range(0, min(line + 1, size), step):
                    to = row_start(system, line) + col * step
                    simd.transpose(system, to, grams, line * width + col, grams[0].size)
            for at in range(side + size * step, row_start(system, size + 4), step):
                store(system, at, splat(system, 0.0))
            if coupling is not None and turn:
                eliminate(system, systems[turn - 1], size, links, work)
            factor(system, size, epsilon)

        for at in range(0, size * step, step):
            store(links, at, splat(links, 0.0))
        for turn in range(length - 1, -1, -1):
            system = systems[turn]
            if coupling is not None and turn < length - 1:
                subtract_forward(system, size, links)
            for lane in range(filled):
                own = index(min(segments[batch + lane, 0] + turn, len(normals) - 1))
                for col in range(size):
                    system[index(side + col * step + lane)] += spread * normals[own, index(col)]
            back_substitute(system, size)
            for lane in range(filled):
                place = segments[batch + lane, 0] + turn
                if place >= segments[batch + lane, 1]:
                    continue
                solved_row = index(first_row + stride * place)
                for col in range(size):
                    solved = system[index(side + col * step + lane)]
                    if coupling is not None and turn:
                        links[index(col * step + lane)] = (
                            solved * coupling[index(place - 1), index(col)]
                        )
                    if relax != 0:
                        solved += real(relax) * (out[solved_row, index(col)] - solved)
                    out[solved_row, index(col)] = solved


@in_place
@kernel
def residuals(
    starts: Array, others: Array, values: Array, own: Array, other: Array, rows: Array, out: Array
) -> None:
    """out = values − own_i·other_j at the cells of rows[0]:rows[1]; both are padded alike."""
    width, step, last = own.shape[1], lanes(own), len(others) - 1
    index = np.uint64
    for row in range(rows[0], rows[1]):
        for cell in range(starts[row], starts[row + 1]):
            base = others[index(cell)] * width
            ahead, fitted = others[index(min(cell + PREFETCH_AHEAD, last))] * width, splat(own, 0.0)
            for at in range(0, width, step):
                simd.prefetch(other, ahead + at)
                fitted += load(own, row * width + at) * load(other, base + at)
            out[index(cell)] = values[index(cell)] - simd.total(fitted)
