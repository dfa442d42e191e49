"""Proximal Langevin with its Metropolis correction (Pereyra 2016), on a stack of matrices.

The proposal is X′ ~ N(μ(X), δI), where μ soft-thresholds the singular values of a centre:

    prior       centre X                                 threshold δ·rate/2
    denoising   centre (δτY + 2X) / (δτ + 2)             threshold δ·rate / (δτ + 2)
    completion  centre X − δτ·mask ∘ (X − Y) / 2         threshold δ·rate/2

with τ the noise precision. These are sections 4.1, J.3 and J.4 of the paper; its equation 114
prints the denoising threshold with γ² for γ.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.linalg.devices import Processor
from rankfill.mcmc.adaptation import robbins_monro
from rankfill.mcmc.target import Target, metropolis

ACCEPTANCE = 0.574
_HOST = Processor()


@dataclass(frozen=True, eq=False)
class ProximalState:
    """A stack of tall matrices, each with the decomposition that its next proposal needs.

    Keeping the decomposition, not the mean, lets the rate change between steps at no cost.
    """

    matrix: Array
    """(stack, rows, columns) with rows ≥ columns."""
    norm: Array
    misfit: Array
    delta: Array
    """(stack,) the proposal's variance δ."""
    pull: Array
    """(stack,) the δτ for which the centre was formed."""
    centre: Array
    singular: Array
    """(stack, columns) the centre's singular values."""
    vectors: Array
    """(stack, columns, columns) its right singular vectors."""


class Proximal:
    """The move."""

    def start(self, matrix: Array, target: Target) -> ProximalState:
        # The best δ for a Gaussian of this size and curvature (Roberts and Rosenthal 1998).
        _, rows, columns = matrix.shape
        curvature = target.precision + target.rate**2 / rows
        return _locate(matrix, target, 1.65**2 * (rows * columns) ** (-1 / 3) / curvature)

    def relocate(self, state: ProximalState, matrix: Array, target: Target) -> ProximalState:
        return _locate(matrix, target, state.delta)

    def step(
        self, state: ProximalState, target: Target, rng: np.random.Generator
    ) -> tuple[ProximalState, Array]:
        delta = state.delta
        pull = delta * target.precision
        if (pull != state.pull).any():
            state = _locate(state.matrix, target, delta)
        threshold = (delta * target.rate / (pull + 2 if target.mask is None else 2))[:, None]
        noise = rng.standard_normal(state.matrix.shape)
        forward = _proposal_mean(state, threshold) + np.sqrt(delta)[:, None, None] * noise
        proposal = _locate(forward, target, delta)
        backward = state.matrix - _proposal_mean(proposal, threshold)
        log_ratio = target.energy(state.norm - proposal.norm, state.misfit - proposal.misfit)
        log_ratio += 0.5 * (_HOST.squares(noise) - _HOST.squares(backward) / delta)
        accepted, probability = metropolis(log_ratio, rng)
        if not (count := np.count_nonzero(accepted)):
            return state, probability
        if count < len(accepted):
            for new, old in zip(vars(proposal).values(), vars(state).values(), strict=True):
                new[~accepted] = old[~accepted]
        return proposal, probability

    def adapt(
        self, state: ProximalState, target: Target, acceptance: Array, iteration: int
    ) -> ProximalState:
        return replace(state, delta=robbins_monro(state.delta, acceptance, ACCEPTANCE, iteration))


def _locate(matrix: Array, target: Target, delta: Array) -> ProximalState:
    pull = delta * target.precision
    if target.values is None:
        centre, misfit = matrix, np.zeros(len(matrix))
    else:
        residual = target.residual(matrix)
        weight = pull / (pull + 2) if target.mask is None else pull / 2
        centre, misfit = matrix - weight[:, None, None] * residual, _HOST.squares(residual)
    # The Gram matrix's eigenvectors cost half of an SVD, and are all that shrinking needs.
    squared, vectors = np.linalg.eigh(centre.mT @ centre)
    singular = np.sqrt(np.abs(squared))
    norm = singular.sum(axis=-1) if centre is matrix else _HOST.nuclear_norm(matrix)
    return ProximalState(matrix, norm, misfit, delta, pull, centre, singular, vectors)


def _proposal_mean(state: ProximalState, threshold: Array) -> Array:
    kept = 1 - threshold / np.maximum(state.singular, threshold)
    mean: Array = state.centre @ ((state.vectors * kept[:, None, :]) @ state.vectors.mT)
    return mean


def sample_prior(
    start: Array, rate: float, rng: np.random.Generator, *, warmup: int, draws: int, thin: int
) -> Array:
    """(draws, chains, rows, columns) states of chains on exp(−rate·‖X‖*), `thin` steps apart.

    `start` is (chains, rows, columns). δ adapts during the `warmup` steps only.
    """
    chains, rows, columns = start.shape
    if rows < columns:
        return sample_prior(start.mT, rate, rng, warmup=warmup, draws=draws, thin=thin).mT
    move, target = Proximal(), Target(np.full(chains, rate), np.zeros(chains))
    state = move.start(start, target)
    for iteration in range(warmup):
        state, acceptance = move.step(state, target, rng)
        state = move.adapt(state, target, acceptance.mean(keepdims=True), iteration)
    out = np.empty((draws, *start.shape))
    for draw in range(draws):
        for _ in range(thin):
            state, _ = move.step(state, target, rng)
        out[draw] = state.matrix
    return out
