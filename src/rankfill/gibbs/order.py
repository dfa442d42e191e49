"""Ordered axes: each factor is an AR(1) series along the axis, with a correlation of its own."""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs.hierarchy import pick
from rankfill.gibbs.state import Side

RHOS = np.tanh(np.arange(-6, 42) / 10)
"""The values that ρ may take, all equally likely beforehand."""
RUNS_AT_ONCE = 16
_LONGEST_RUN = 192


def is_ordered(side: Side, least: float) -> bool:
    """Whether factors follow their neighbours beyond chance, one with a correlation of `least`."""
    lines, size = side.factors.shape
    # Ranks, so that two wild lines side by side are no evidence.
    ranks = np.argsort(np.argsort(side.factors[:20_000, :12], axis=0), axis=0).astype(np.float64)
    ranks -= ranks.mean(axis=0)
    rho = np.einsum("ik,ik->k", ranks[1:], ranks[:-1]) / np.square(ranks).sum(axis=0)
    scores = np.arctanh(rho.clip(0, 0.999)) * np.sqrt(lines)
    return bool(rho.max() > least and np.square(scores).sum() > min(size, 12) + 22)


def innovations(deviations: Array, rho: Array) -> Array:
    """(lines, 1 + rank) steps, scaled to the variance of the series itself."""
    steps = deviations.copy()
    steps[1:] -= rho.astype(steps.dtype) * deviations[:-1]
    steps[1:] /= np.sqrt(1 - rho**2).astype(steps.dtype)
    return steps


def tridiagonal(side: Side) -> tuple[Array, Array]:
    """Each column's prior precision matrix: (lines, 1 + rank) diagonals, and the entries below."""
    assert side.rho is not None
    dtype = side.factors.dtype
    steps = side.weights[:, None] * (side.precision / (1 - side.rho**2)).astype(dtype)
    below = np.zeros_like(steps)
    below[:-1] = steps[1:] * -side.rho.astype(dtype)
    steps[0] = side.weights[0] * side.precision
    return steps - below * side.rho.astype(dtype), below


def segments(lines: int, rng: np.random.Generator) -> Array:
    """(count, 2) runs of lines to draw jointly, each given the single lines left between them.

    Drawing a run at once crosses a gap in one sweep, where line-by-line updates would take the
    square of its length. The runs are independent, so they fill the lanes and the threads. They
    shift from sweep to sweep.
    """
    if lines <= _LONGEST_RUN:
        return np.array([[0, lines]])
    count = -(-lines // (_LONGEST_RUN * RUNS_AT_ONCE)) * RUNS_AT_ONCE
    period = max(_LONGEST_RUN // 3, -(-lines // (count - 1)))
    between = np.arange(rng.integers(period) - period, lines + period, period)
    runs = np.column_stack([between[:-1] + 1, between[1:]]).clip(0, lines)
    return runs[runs[:, 0] < runs[:, 1]]


def conditional(side: Side, runs: Array) -> dict[str, Array]:
    """The prior of the lines in `runs` given those between, as `solve_rows` takes it."""
    diagonal, below = tridiagonal(side)
    centre = side.centre.astype(diagonal.dtype)
    pull = diagonal + below
    pull[1:] += below[:-1]
    pull *= centre
    after, before = runs[runs[:, 0] > 0, 0], runs[runs[:, 1] < len(pull), 1] - 1
    pull[after] -= below[after - 1] * side.factors[after - 1]
    pull[before] -= below[before] * side.factors[before + 1]
    return {"precision": diagonal, "mean": pull / diagonal, "coupling": below}


def lag_forms(deviations: Array, weights: Array) -> Array:
    """(3, size, size) S such that S₀ − 2ρS₁ + ρ²S₂ is the weighted Gram matrix of the steps."""
    now, before = deviations[1:].astype(np.float64), deviations[:-1].astype(np.float64)
    weighted = weights[1:, None] * before
    cross = now.T @ weighted
    return np.stack([(now.T * weights[1:]) @ now, (cross + cross.T) / 2, before.T @ weighted])


def draw_rho(
    side: Side,
    deviations: Array,
    shape: float,
    rates: Array,
    learned: int,
    rng: np.random.Generator,
) -> None:
    """Draw ρ, with the first `learned` precisions, which are Gamma(shape, rates + …), left out."""
    weights, now, before = side.weights[1:].astype(np.float64), deviations[1:], deviations[:-1]
    # In terms of differences, which lose no digits as ρ nears 1.
    change, gap = now - before, 1 - RHOS[:, None]
    steps = weights @ change**2 + gap * (
        2 * weights @ (change * before) + gap * (weights @ before**2)
    )
    energy = rates + (side.weights[0] * deviations[0] ** 2 + steps / (1 - RHOS[:, None] ** 2)) / 2
    energy[:, :learned] = shape * np.log(energy[:, :learned])
    side.rho = RHOS[pick(-energy - len(now) / 2 * np.log(1 - RHOS[:, None] ** 2), rng)]
