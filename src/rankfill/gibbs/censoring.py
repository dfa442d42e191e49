"""Detection limits: all that is known of a censored cell is that it lies beyond its limit."""

import numpy as np
from scipy.special import log_ndtr

from rankfill.arrays import Array
from rankfill.estimates.truncation import normal_below
from rankfill.gibbs import lines
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.threads import Threads

_MOST_SHRINKS = 8


def update(state: State, problem: Problem, rng: np.random.Generator, threads: Threads) -> None:
    """Move the rows with the censored values integrated out, then draw those values."""
    assert state.values is not None
    at, noise = problem.censored, state.noise
    rows, cols = problem.cells.rows[at], problem.cells.cols[at]
    precision = (
        noise.rows[rows] * noise.cols[cols] * (1 if noise.cells is None else noise.cells[at])
    )
    # A frame may reverse a column, which turns its limit into a lower one.
    scale = np.sign(problem.frame.span[cols]) / np.sqrt(precision)
    limits = problem.values(state.dtype)[at]
    room = (limits - state.signal(rows, cols)) / scale
    if state.rows.rho is None:
        room = _slide_rows(state, problem, room, scale, rng, threads)
    state.values[at] = limits + scale * (normal_below(room, 1 - rng.random(len(at))) - room)


def _slide_rows(
    state: State,
    problem: Problem,
    room: Array,
    scale: Array,
    rng: np.random.Generator,
    threads: Threads,
) -> Array:
    """Elliptical slice sampling of each row (Murray, Adams and MacKay, 2010). Returns the new room.

    Where noise is small, drawn values pin their row and the row pins them. Here the ellipse comes
    from the row's normal conditional given its uncensored cells alone, and the likelihood is the
    chance, Φ(room), that each censored cell falls under its limit.
    """
    at, factors = problem.censored, state.rows.factors
    rows, cols = problem.cells.rows[at], problem.cells.cols[at]
    weights = (
        np.ones_like(state.residuals) if state.noise.cells is None else state.noise.cells.copy()
    )
    weights[at] = 0
    design, (mean, draw) = (
        lines.packed(state, problem, 1, threads),
        np.zeros((2, *factors.shape), state.dtype),
    )
    for out, source in ((mean, None), (draw, rng)):
        lines.solve(state, problem, 0, design, weights, out, source, threads)
    radii, loadings = (factors - mean, draw - mean), design[cols, : state.rank + 1]
    now, across = (np.einsum("ck,ck->c", radius[rows], loadings) / scale for radius in radii)

    count, angles = len(factors), np.zeros(len(factors))
    heights = np.bincount(rows, log_ndtr(room), count) - rng.standard_exponential(count)
    trials = rng.uniform(0, 2 * np.pi, count)
    low, high, waiting = trials - 2 * np.pi, trials.copy(), np.ones(count, bool)
    for _ in range(_MOST_SHRINKS):
        own = np.flatnonzero(waiting[rows])
        moved = (
            room[own]
            + (1 - np.cos(trials))[rows[own]] * now[own]
            - np.sin(trials)[rows[own]] * across[own]
        )
        taken = waiting & (np.bincount(rows[own], log_ndtr(moved), count) > heights)
        angles[taken], waiting = trials[taken], waiting & ~taken
        low, high = np.where(trials < 0, trials, low), np.where(trials < 0, high, trials)
        trials = low + (high - low) * rng.random(count)
    factors += (np.cos(angles) - 1)[:, None] * radii[0] + np.sin(angles)[:, None] * radii[1]
    return np.asarray(room + (1 - np.cos(angles))[rows] * now - np.sin(angles)[rows] * across)
