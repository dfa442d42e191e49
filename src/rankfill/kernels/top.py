"""Ranking the cells of each row: ceilings on them, the moments of a few, and the largest."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import kernel


@kernel
def largest(scores: Array, out: Array) -> None:
    """Fill (rows, count) `out` with the columns of each row's largest scores, best first.

    Ties go to the earlier column. NaN and −∞ are never chosen, and places left over get −1.
    """
    count = out.shape[1]
    best = np.empty(count)
    for row in range(len(scores)):
        for place in range(count):
            best[place], out[row, place] = -np.inf, -1
        least = -np.inf
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score > least:
                place = count - 1
                while place > 0 and score > best[place - 1]:
                    best[place], out[row, place] = best[place - 1], out[row, place - 1]
                    place -= 1
                best[place], out[row, place] = score, column
                least = best[count - 1]


@kernel
def ceilings(signal: Array, rows: Array, cols: Array, table: Array) -> None:
    """Replace each approximate signal, in steps of the table, by the most its cell can be.

    `rows` and `cols` are (2, lines): factors of the signal's error, and terms of the noise's bin.
    `table` is (bins, steps), and linear between its steps. Past its end there is no ceiling.
    """
    last = np.float32(table.shape[1] - 1)
    for row in range(len(signal)):
        error, first = rows[0, row], rows[1, row]
        for column in range(signal.shape[1]):
            place = max(signal[row, column] + error * cols[0, column], np.float32(0))
            if place >= last:
                signal[row, column] = np.inf
                continue
            step, noise = np.uint64(place), np.uint64(first + cols[1, column])
            low, high = table[noise, step], table[noise, step + np.uint64(1)]
            signal[row, column] = low + (high - low) * (place - np.float32(step))


@kernel
def by_line(factors: Array, lines: Array) -> Array:
    """(len(lines), size, draws) from (draws, lines, size), a few draws at a time for the cache."""
    count, _, size = factors.shape
    out = np.empty((len(lines), size, count), factors.dtype)
    for start in range(0, count, 16):
        for place in range(len(lines)):
            for draw in range(start, min(start + 16, count)):
                for k in range(size):
                    out[place, k, draw] = factors[draw, lines[place], k]
    return out


@kernel
def signal_moments(left: Array, right: Array, rows: Array, cols: Array) -> Array:
    """(2, cells) the mean and variance over draws of a_i + b_j + u_i·v_j, after `by_line`."""
    _, size, count = left.shape
    out, draws = np.empty((2, len(rows))), np.empty(count, left.dtype)
    for cell in range(len(rows)):
        own, other = left[rows[cell]], right[cols[cell]]
        for draw in range(count):
            draws[draw] = own[0, draw] + other[0, draw]
        for k in range(1, size):
            for draw in range(count):
                draws[draw] += own[k, draw] * other[k, draw]
        total = squares = 0.0
        for draw in range(count):
            total += draws[draw]
        for draw in range(count):
            squares += (draws[draw] - total / count) ** 2
        out[0, cell], out[1, cell] = total / count, squares / count
    return out
