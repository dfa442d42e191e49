"""Data augmentation: drawing z where it is known only to lie in a bin, or under a limit."""

import numpy as np
from scipy.special import log_ndtr

from rankfill.arrays import Array
from rankfill.factor.backends.local import Backend
from rankfill.factor.latent import normal_below
from rankfill.factor.priors.dynamic import DynamicPrior
from rankfill.factor.state import State
from rankfill.kernels.cells import slice_bins
from rankfill.threads import Threads

JITTER = 0.5
"""The share of its slice by which a reflected value may move."""
_MOST_SHRINKS = 8


def update(state: State, data: Backend, rng: np.random.Generator, threads: Threads) -> None:
    if data.bins is not None:
        _draw_binned(state, data, rng, threads)
    if len(data.censored):
        _draw_censored(state, data, rng, threads)


def _draw_binned(state: State, data: Backend, rng: np.random.Generator, threads: Threads) -> None:
    assert data.bins is not None
    assert state.latent is not None
    pattern, key, latent = data.by_row, rng.integers(2**64, dtype=np.uint64), state.latent
    cells = (pattern.starts, pattern.others, data.bins, state.encoding.edges)
    weights = state.noise.weights(state.residuals)

    def work(rows: range) -> None:
        span = (rows.start, rows.stop)
        slice_bins(*cells, *weights, span, key, JITTER, latent, state.residuals)

    threads.map(work, pattern.blocks)


def _draw_censored(state: State, data: Backend, rng: np.random.Generator, threads: Threads) -> None:
    """Move the rows with the censored values integrated out, then draw those values."""
    assert state.latent is not None
    at, noise = data.censored, state.noise
    rows, cols = data.cells.rows[at], data.cells.cols[at]
    precision = (
        noise.rows[rows] * noise.cols[cols] * (1 if noise.cells is None else noise.cells[at])
    )
    scale, limits = 1 / np.sqrt(precision), data.values(state.dtype)[at]
    room = (limits - state.signal(rows, cols)) / scale
    if not isinstance(state.rows.prior, DynamicPrior):
        room = _slide_rows(state, data, room, scale, rng, threads)
    state.latent[at] = limits + scale * (normal_below(room, 1 - rng.random(len(at))) - room)


def _slide_rows(
    state: State,
    data: Backend,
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
    at, factors, noise = data.censored, state.rows.factors, state.noise
    rows, cols = data.cells.rows[at], data.cells.cols[at]
    weights = np.ones_like(state.residuals) if noise.cells is None else noise.cells.copy()
    weights[at] = 0
    design, targets = data.design(1, state.cols.factors, noise.cols, threads), state.targets(data)
    jobs = state.rows.prior.jobs(factors, data.by_row.blocks, rng)
    mean, draw = np.zeros((2, *factors.shape), state.dtype)
    for out, source in ((mean, None), (draw, rng)):
        data.solve(0, jobs, targets, design, (noise.rows, weights), out, source, threads)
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
