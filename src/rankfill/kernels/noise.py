"""Random numbers that are a fixed function of a key, so that no result depends on who computes it.

A stream is SplitMix64: the n-th number is a hash of key + n·γ.
"""

import math

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import ndtri

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel

_GAMMA = np.uint64(0x9E3779B97F4A7C15)

Stream = tuple[int, int, int, int]
"""A key, and then a, b and c: the cell in row i and column j has the number a + b·i + c·j."""


def new_stream(rng: np.random.Generator) -> Stream:
    return int(rng.integers(2**63)), 0, 2**32, 1


def of_lines(stream: Stream, axis: int, first: int) -> Stream:
    """The same numbers, where the rows are the lines of `axis` from `first` on."""
    key, start, *steps = stream
    return key, start + first * steps[axis], steps[axis], steps[1 - axis]


@helper
def hashed(key: np.uint64, counter: int) -> np.uint64:
    """The `counter`-th 64 bits of the stream `key`; good as the key of a further stream."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper
def unit(bits: np.uint64) -> float:
    """A number strictly between 0 and 1."""
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * 2.0**-52


@helper
def uniform(key: np.uint64, counter: int) -> float:
    """The `counter`-th number of the stream `key`, strictly between 0 and 1."""
    return unit(hashed(key, counter))


@helper
def cell_bits(stream: Stream, row: int, column: int) -> np.uint64:
    return hashed(np.uint64(stream[0]), stream[1] + stream[2] * row + stream[3] * column)


@kernel
def _cell_uniforms(seed: np.uint64, rows: Array, cols: Array, picks: Array) -> Array:
    out = np.empty((len(picks), len(rows)))
    for place in range(len(picks)):
        key = hashed(seed, picks[place])
        for cell in range(len(rows)):
            out[place, cell] = uniform(hashed(key, rows[cell]), cols[cell])
    return out


def cell_uniforms(seed: int, rows: Array, cols: Array, picks: Array) -> Array:
    """(len(picks), cells) independent uniforms, fixed by the seed, the cell and the draw."""
    rows, cols, picks = (np.array(index, dtype=np.int64) for index in (rows, cols, picks))
    return _cell_uniforms(np.uint64(seed % 2**64), rows, cols, picks)


def cell_normals(seed: int, rows: Array, cols: Array, picks: Array) -> Array:
    """(len(picks), cells) standard normals, fixed in the same way."""
    normals: Array = ndtri(cell_uniforms(seed, rows, cols, picks))
    return normals


def standard_normals(rng: np.random.Generator, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Many normals at a third of the generator's own cost, by Box and Muller's vectorised formula.

    They have single precision, and reach 6.6 standard deviations.
    """
    count = math.prod(shape)
    if count < 3000:
        return rng.standard_normal(shape).astype(dtype, copy=False)
    bits = rng.bit_generator.random_raw(-(-count // 2)).view(np.uint32)
    radii, angles = bits.astype(np.float32).reshape(2, -1)
    radii += 1
    radii *= 2.0**-32
    radii = np.sqrt(-2 * np.log(radii, out=radii), out=radii)
    angles *= 2 * np.pi * 2.0**-32
    normals = np.empty((2, len(radii)), np.float32)
    np.cos(angles, out=normals[0])
    np.sin(angles, out=normals[1])
    normals *= radii
    return normals.ravel()[:count].reshape(shape).astype(dtype, copy=False)
