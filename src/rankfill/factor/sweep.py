"""One Gibbs sweep: every part of the state is drawn from its conditional."""

import numpy as np

from rankfill.errors import InputError
from rankfill.factor import augmentation, gauge
from rankfill.factor.backends.base import Backend
from rankfill.factor.backends.local import LocalBackend, is_sparse
from rankfill.factor.state import State
from rankfill.threads import Threads

RELAX = -0.5
"""Over-relaxation speeds up the slow directions, and makes the fast ones antithetic."""
_SLOW_PERIOD = 4
"""Parameters that move little in one sweep are drawn in every fourth, in turn."""
_PINNING = 1000
_FEW_FACTORS = 4000
"""With fewer numbers in the factors than this, the prior matters enough to follow every sweep."""


def sweep(state: State, data: Backend, rng: np.random.Generator, threads: Threads) -> None:
    turn, relax, noise = state.sweeps % _SLOW_PERIOD, RELAX if state.sweeps else 0.0, state.noise
    if isinstance(data, LocalBackend):  # Shards keep no z, and draw it anew in every pass.
        augmentation.update(state, data, rng, threads)
    data.draw_factors(state, relax, rng, threads)
    if not np.isfinite(state.cols.factors).all():
        raise InputError(
            "Part of the data fits so exactly that the factors overflow. Give the precision of the "
            "measurements as noise=, no finer than a millionth of their spread."
        )
    for term in state.terms:
        assert isinstance(data, LocalBackend)
        term.update(state, data, rng, threads)
    # In large sparse data the noise hardly moves the factors, and takes passes of its own.
    slow = state.spec.shared_units and data.is_large and is_sparse(data.cells)
    if not data.noise_given and not (slow and turn % (2 if state.search else _SLOW_PERIOD)):
        residuals = data.residuals(state, rng, threads)
        noise.update(data, residuals, state.spec, rng, threads, shapes_too=turn == 0)
    # A column with next to no noise is a factor, whose ties to the others only shears can move.
    pinned = not state.spec.shared_units and noise.cols.max() > _PINNING
    if turn == 2 or pinned or sum(data.shape) * state.rank < _FEW_FACTORS:
        gauge.update(state, rng)
    for side in state.sides:
        side.prior.update_means(side.factors, rng)
        side.prior.update_variances(side.factors, rng, threads, shape_too=turn == 1)
    state.sweeps += 1
