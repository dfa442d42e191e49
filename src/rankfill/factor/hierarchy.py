"""Weights w_i ~ Gamma(α, α) that scale the precision of one line each, with α learned.

Line i has `counts_i` normal terms whose squares, times their other precisions, sum to `sums_i`.
α = ∞ makes every weight 1, which is how each ingredient built on this switches itself off.
"""

import numpy as np
from scipy.special import gammaln

from rankfill.arrays import Array
from rankfill.threads import Threads

SHAPES = np.array([0.7, 1, 1.4, 2, 2.8, 4, 5.6, 8, 12, 18, 28, 50, 100, 300, np.inf])
"""The values that α may take. Its prior gives ∞ half of the mass, and the rest equal parts."""
_CHUNK_LINES = 4096
_LOG_PRIOR = np.append(np.zeros(len(SHAPES) - 1), np.log(len(SHAPES) - 1))


def pick(log_weights: Array, rng: np.random.Generator) -> Array:
    """An index along the first axis, with probability ∝ exp(log_weights)."""
    return np.asarray(np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=0))


def draw_shape(
    counts: Array, sums: Array, min_shape: float, rng: np.random.Generator, threads: Threads
) -> float:
    """α, at least `min_shape`, with the weights integrated out."""
    tally = np.bincount(counts)
    distinct = np.flatnonzero(tally)
    finite, halves = SHAPES[:-1, None], distinct / 2
    constants = gammaln(finite + halves) - gammaln(finite) - halves * np.log(finite)

    def energies(start: int) -> Array:
        part = slice(start, start + _CHUNK_LINES)
        logs = np.log(1 + sums[part] * (0.5 / finite))
        return np.asarray(SHAPES[:-1] * logs.sum(axis=1) + logs @ (counts[part] / 2))

    log_weights = constants @ tally[distinct] - sum(
        threads.map(energies, range(0, len(sums), _CHUNK_LINES))
    )
    log_weights = np.append(log_weights, -sums.sum() / 2) + _LOG_PRIOR
    return float(SHAPES[pick(np.where(min_shape <= SHAPES, log_weights, -np.inf), rng)])


def draw_weights(counts: Array, sums: Array, shape: float, rng: np.random.Generator) -> Array:
    if shape == np.inf:
        return np.ones(len(sums))
    return rng.standard_gamma(shape + counts / 2) / (shape + sums / 2)
