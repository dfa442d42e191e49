"""Proximal Langevin with its Metropolis correction (Pereyra 2016), on a stack of matrices.

The proposal is X′ ~ N(μ(X), δI), where μ soft-thresholds the singular values of a centre:

    prior       centre X                                 threshold δ·rate/2
    denoising   centre (δτY + 2X) / (δτ + 2)             threshold δ·rate / (δτ + 2)
    completion  centre X − δτ·mask ∘ (X − Y) / 2         threshold δ·rate/2

with τ the noise precision. These are sections 4.1, J.3 and J.4 of the paper; its equation 114
prints the denoising threshold with γ² for γ.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.mcmc.adaptation import robbins_monro
from rankfill.mcmc.target import Target, metropolis

ACCEPTANCE = 0.574


@dataclass(frozen=True, eq=False)
class ProximalState:
    """A stack of tall matrices, each with the decomposition that its next proposal needs.

    Keeping the decomposition, not the mean, lets the rate change between steps at no cost.
    """

    matrix: Array
    """(stack, rows, columns) with rows ≥ columns."""
    norm: Array
    """(stack,) nuclear norms."""
    misfit: Array
    """(stack,) sums of squared residuals."""
    pull: Array
    """(stack,) the δτ for which the centre was formed."""
    centre: Array
    singular: Array
    """(stack, columns) the centre's singular values."""
    vectors: Array
    """(stack, columns, columns) its right singular vectors."""


def _squares(stack: Array) -> Array:
    flat = stack.reshape(len(stack), -1)
    squares: Array = np.vecdot(flat, flat)
    return squares


def locate(matrix: Array, target: Target, delta: Array) -> ProximalState:
    """The state at a (stack, rows, columns) array of tall matrices."""
    pull = delta * target.precision
    if target.values is None:
        centre, misfit = matrix, np.zeros(len(matrix))
    else:
        residual = target.residual(matrix)
        weight = pull / (pull + 2) if target.mask is None else pull / 2
        centre, misfit = matrix - weight[:, None, None] * residual, _squares(residual)
    # The Gram matrix's eigenvectors cost half of an SVD, and are all that shrinking needs.
    squared, vectors = np.linalg.eigh(centre.mT @ centre)
    singular = np.sqrt(np.abs(squared))
    if target.values is None:
        norm = singular.sum(axis=-1)
    else:
        norm = np.sqrt(np.abs(np.linalg.eigvalsh(matrix.mT @ matrix))).sum(axis=-1)
    return ProximalState(matrix, norm, misfit, pull, centre, singular, vectors)


def _proposal_mean(state: ProximalState, threshold: Array) -> Array:
    kept = 1 - threshold / np.maximum(state.singular, threshold)
    mean: Array = state.centre @ ((state.vectors * kept[:, None, :]) @ state.vectors.mT)
    return mean


def proximal_step(
    state: ProximalState, target: Target, delta: Array, rng: np.random.Generator
) -> tuple[ProximalState, Array]:
    """One step with (stack,) proposal variances δ: the next state and the acceptance chances."""
    pull = delta * target.precision
    if target.values is not None and (pull != state.pull).any():
        state = locate(state.matrix, target, delta)
    threshold = (delta * target.rate / (pull + 2 if target.mask is None else 2))[:, None]
    noise = rng.standard_normal(state.matrix.shape)
    forward = _proposal_mean(state, threshold) + np.sqrt(delta)[:, None, None] * noise
    proposal = locate(forward, target, delta)
    backward = state.matrix - _proposal_mean(proposal, threshold)
    log_ratio = target.energy(state.norm - proposal.norm, state.misfit - proposal.misfit)
    log_ratio += 0.5 * (_squares(noise) - _squares(backward) / delta)
    accepted, probability = metropolis(log_ratio, rng)
    if not accepted.any():
        return state, probability
    if not accepted.all():
        for new, old in zip(vars(proposal).values(), vars(state).values(), strict=True):
            new[~accepted] = old[~accepted]
    return proposal, probability


def first_delta(variance: Array, size: int) -> Array:
    """The δ that suits a Gaussian of `size` cells with this variance (Roberts and Rosenthal)."""
    delta: Array = 1.65**2 * size ** (-1 / 3) * variance
    return delta


def sample_prior(
    start: Array, rate: float, rng: np.random.Generator, *, warmup: int, draws: int, thin: int
) -> Array:
    """(draws, chains, rows, columns) states of chains on exp(−rate·‖X‖*), `thin` steps apart.

    `start` is (chains, rows, columns). δ adapts during the `warmup` steps only.
    """
    chains, rows, columns = start.shape
    if rows < columns:
        return sample_prior(start.mT, rate, rng, warmup=warmup, draws=draws, thin=thin).mT
    target = Target(np.full(chains, rate), np.zeros(chains))
    delta = first_delta(np.full(chains, rows / rate**2), rows * columns)
    state = locate(start, target, delta)
    for iteration in range(warmup):
        state, acceptance = proximal_step(state, target, delta, rng)
        delta = robbins_monro(delta, acceptance.mean(keepdims=True), ACCEPTANCE, iteration)
    out = np.empty((draws, *start.shape))
    for draw in range(draws):
        for _ in range(thin):
            state, _ = proximal_step(state, target, delta, rng)
        out[draw] = state.matrix
    return out
