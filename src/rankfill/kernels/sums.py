"""Making the holes of a row satisfy exact linear relations: relations·(row, 1) = 0."""

import math

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel

_ZERO = 1e-9


@helper
def _eliminate(system: Array, count: int, row: Array) -> None:
    """Gauss–Jordan on the first `count` lines, over the row's holes from the last to the first.

    A hole with a pivot then follows from earlier holes that have none.
    """
    done, width = 0, len(row)
    for hole in range(width - 1, -1, -1):
        best = done
        if done == count or not math.isnan(row[hole]):
            continue
        for line in range(done, count):
            best = line if abs(system[line, hole]) > abs(system[best, hole]) else best
        lead = system[best, hole]
        if abs(lead) < _ZERO:
            continue
        for k in range(width + 1):
            entry = system[best, k] / lead
            system[best, k] = system[done, k]
            system[done, k] = entry
        for line in range(count):
            factor = system[line, hole] * (line != done)
            for k in range(width + 1):
                system[line, k] -= factor * system[done, k]
        done += 1


@helper
def _room(system: Array, row: Array, hole: int, limits: Array) -> tuple[float, float]:
    """The interval that each relation leaves a hole, if the other holes keep their limits."""
    low, high = limits[0, hole], limits[1, hole]
    for line in range(len(system)):
        lead = system[line, hole]
        if abs(lead) < _ZERO:
            continue
        least = most = -system[line, -1] / lead
        for k in range(len(row)):
            slope = -system[line, k] / lead
            if k != hole and abs(slope) >= _ZERO:
                known = not math.isnan(row[k])
                least += slope * (row[k] if known else limits[int(slope < 0), k])
                most += slope * (row[k] if known else limits[int(slope > 0), k])
        if least == most:
            return least, most
        low, high = min(max(low, least), high), max(min(high, most), low)
    return low, high


@kernel
def enforce(relations: Array, limits: Array, table: Array, values: Array) -> Array:
    """Move (copies, rows, columns) `values` of the table's holes until the relations hold.

    Each hole in turn is clipped to the room that is left for it, which for the last hole of a
    relation is a point. Returns each hole's (2, rows, columns) room given the observed cells.
    """
    count, width = len(relations), table.shape[1]
    system = np.empty((2 * count, width + 1))
    rooms, row = np.empty((2, len(table), width)), np.empty(width)
    for place in range(len(table)):
        for line in range(2 * count):
            for k in range(width + 1):
                system[line, k] = relations[line % count, k]
        _eliminate(system, count, table[place])
        for hole in range(width):
            if math.isnan(table[place, hole]):
                low, high = _room(system, table[place], hole, limits)
                rooms[0, place, hole], rooms[1, place, hole] = low, high
        for copy in range(len(values)):
            for k in range(width):
                row[k] = table[place, k]
            for hole in range(width):
                if math.isnan(row[hole]):
                    low, high = _room(system, row, hole, limits)
                    row[hole] = min(max(values[copy, place, hole], low), high)
                    values[copy, place, hole] = row[hole]
    return rooms
