"""Data augmentation: drawing z where it is known only to lie in a bin, or under a limit."""

import numpy as np
from scipy.special import log_ndtr

from rankfill.arrays import Array
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.backends.passes import as_design
from rankfill.factor.latent import normal_below
from rankfill.factor.likelihoods.encoding import first_cuts
from rankfill.factor.priors.dynamic import DynamicPrior
from rankfill.factor.state import State
from rankfill.factor.terms.groups import GroupEffects
from rankfill.threads import Threads

JITTER = 0.25
"""How far the quantile of a reflected value may move."""
_MOST_SHRINKS = 8


def update(state: State, data: LocalBackend, rng: np.random.Generator, threads: Threads) -> None:
    if data.bins is not None:
        assert state.latent is not None
        residuals = data.residuals(state, rng, threads)
        residuals.move_latent(state.latent, data.bins, state.encoding.edges, JITTER)
        _rescale_dichotomies(state, data, rng, threads)
    if len(data.censored):
        _draw_censored(state, data, rng, threads)


def _rescale_dichotomies(
    state: State, data: LocalBackend, rng: np.random.Generator, threads: Threads
) -> None:
    """Parameter expansion (Liu and Wu, 1999): stretch a column's z and signal about its cut.

    Where a dichotomy is nearly determined, z pins the size of its loadings, and they pin z. The
    gain g is proposed from the likelihood, g² ~ Gamma(cells / 2, squares / 2), and the prior of
    the loadings and group effects enters the Metropolis ratio.
    """
    side, counts = state.cols, data.cells.column_counts
    at = np.flatnonzero((state.encoding.latent_columns[0] == 1) & (counts > 0))
    effects = [term for term in state.terms if isinstance(term, GroupEffects)]
    if not len(at) or isinstance(side.prior, DynamicPrior) or len(effects) < len(state.terms):
        return
    assert state.latent is not None
    squares = data.residuals(state, rng, threads).squares(1)[at] * state.noise.cols[at]
    gains, cuts = (
        np.sqrt(rng.chisquare(counts[at]) / squares),
        state.encoding.edges[first_cuts(state.encoding.edges, data.column_bins[at])],
    )
    old, means = side.factors[at], np.broadcast_to(side.prior.means(), side.factors.shape)[at]
    new = old * gains[:, None]
    new[:, 0] += (1 - gains) * cuts
    energies = (
        ((new - means) ** 2 - (old - means) ** 2) @ side.prior.precision * side.prior.weights[at]
    )
    sizes = np.full(len(at), old.shape[1])
    for term in effects:
        spreads = term.spreads[at]
        energies += (
            (gains**2 - 1) * np.square(term.values[:, at]).sum(axis=0) / (spreads**2 + 1e-300)
        )
        sizes += len(term.values) * (spreads > 0)
    taken = -rng.standard_exponential(len(at)) < sizes * np.log(gains) - energies / 2
    side.factors[at[taken]] = new[taken]
    gain, shift = np.ones(len(counts), state.dtype), np.zeros(len(counts), state.dtype)
    gain[at[taken]], shift[at[taken]] = gains[taken], ((1 - gains) * cuts)[taken]
    for term in effects:
        term.values *= gain
    by_cell = gain.take(data.cells.cols)
    state.residuals *= by_cell
    state.latent *= by_cell
    state.latent += shift.take(data.cells.cols)


def _draw_censored(
    state: State, data: LocalBackend, rng: np.random.Generator, threads: Threads
) -> None:
    """Move the lines with the censored values integrated out, then draw those values."""
    assert state.latent is not None
    at, noise = data.censored, state.noise
    rows, cols = data.cells.rows[at], data.cells.cols[at]
    precision = (
        noise.rows[rows] * noise.cols[cols] * (1 if noise.cells is None else noise.cells[at])
    )
    scale, limits = 1 / np.sqrt(precision), data.values(state.dtype)[at]
    room = (limits - state.signal(rows, cols)) / scale
    for axis, side in enumerate(state.sides):
        if not isinstance(side.prior, DynamicPrior):
            room = _slide_lines(state, data, axis, room, scale, rng, threads)
    state.latent[at] = limits + scale * (normal_below(room, 1 - rng.random(len(at))) - room)


def _slide_lines(
    state: State,
    data: LocalBackend,
    axis: int,
    room: Array,
    scale: Array,
    rng: np.random.Generator,
    threads: Threads,
) -> Array:
    """Elliptical slice sampling of each line (Murray, Adams and MacKay, 2010). Gives the new room.

    Where noise is small, drawn values pin their line and the line pins them. Here the ellipse comes
    from the line's normal conditional given its uncensored cells alone, and the likelihood is the
    chance, Φ(room), that each censored cell falls under its limit.
    """
    at, side, noise = data.censored, state.sides[axis], state.noise
    places, precisions = (data.cells.rows[at], data.cells.cols[at]), (noise.rows, noise.cols)
    lines, others, factors = places[axis], places[1 - axis], side.factors
    weights = np.ones_like(state.residuals) if noise.cells is None else noise.cells.copy()
    weights[at] = 0
    design = as_design(state.sides[1 - axis].factors, precisions[1 - axis])
    jobs, targets = side.prior.jobs(factors, data.pattern(axis).blocks, rng), data.targets(state)
    mean, draw = np.zeros((2, *factors.shape), state.dtype)
    for out, source in ((mean, None), (draw, rng)):
        data.solve(axis, jobs, targets, design, (precisions[axis], weights), out, source, threads)
    radii, loadings = (factors - mean, draw - mean), design[others, : state.rank + 1]
    now, across = (np.einsum("ck,ck->c", radius[lines], loadings) / scale for radius in radii)

    count, angles = len(factors), np.zeros(len(factors))
    heights = np.bincount(lines, log_ndtr(room), count) - rng.standard_exponential(count)
    trials = rng.uniform(0, 2 * np.pi, count)
    low, high, waiting = trials - 2 * np.pi, trials.copy(), np.ones(count, bool)
    for _ in range(_MOST_SHRINKS):
        own = np.flatnonzero(waiting[lines])
        moved = (
            room[own]
            + (1 - np.cos(trials))[lines[own]] * now[own]
            - np.sin(trials)[lines[own]] * across[own]
        )
        taken = waiting & (np.bincount(lines[own], log_ndtr(moved), count) > heights)
        angles[taken], waiting = trials[taken], waiting & ~taken
        low, high = np.where(trials < 0, trials, low), np.where(trials < 0, high, trials)
        trials = low + (high - low) * rng.random(count)
    factors += (np.cos(angles) - 1)[:, None] * radii[0] + np.sin(angles)[:, None] * radii[1]
    return np.asarray(room + (1 - np.cos(angles))[lines] * now - np.sin(angles)[lines] * across)
