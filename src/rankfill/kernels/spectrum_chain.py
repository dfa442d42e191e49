"""Hamiltonian Monte Carlo on the singular values of the nuclear norm distribution at rate 1.

The position is u, the logs of the gaps between ascending singular values, with log density

    Σ (α log sᵢ − sᵢ + uᵢ) + Σ_{i<j} log(sⱼ² − sᵢ²).
"""

import math

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel


@helper
def _force(position: Array, excess: float, force: Array, work: Array) -> None:
    """The gradient of the log density. Leaves the gaps and the singular values in `work`."""
    gaps, values, squares, repulsion = work[0], work[1], work[2], work[3]
    n = len(position)
    total = 0.0
    for i in range(n):
        gaps[i] = math.exp(position[i])
        total += gaps[i]
        values[i] = total
        squares[i] = total * total
        repulsion[i] = 0.0
    for j in range(n):
        square = squares[j]
        # The whole row, not a triangle: one long vector loop beats half the divisions.
        for i in range(n):
            difference = squares[i] - square
            repulsion[i] += 1.0 / difference if difference != 0.0 else 0.0
    above = 0.0
    for i in range(n - 1, -1, -1):
        above += excess / values[i] - 1.0 + 2.0 * values[i] * repulsion[i]
        force[i] = 1.0 + gaps[i] * above


@helper
def _log_density(position: Array, excess: float, values: Array) -> float:
    total = 0.0
    product = 1.0
    for j in range(len(values)):
        total += excess * math.log(values[j]) - values[j] + position[j]
        for i in range(j):
            # One logarithm serves as many factors as fit in a float.
            product *= (values[j] - values[i]) * (values[j] + values[i])
            if not 1e-200 < product < 1e200:
                total += math.log(product)
                product = 1.0
    return total + math.log(product)


@kernel
def run_chains(
    starts: Array,
    momenta: Array,
    step_sizes: Array,
    log_uniforms: Array,
    covariance: Array,
    excess: float,
    steps: int,
) -> None:
    """Advance each row of the (chains, n) `starts` in place, by one trajectory per momentum.

    `momenta` is (chains, trajectories, n), drawn with the inverse of `covariance`, and is
    overwritten; `step_sizes` and `log_uniforms` are (chains, trajectories).
    """
    n = starts.shape[1]
    work = np.empty((4, n))
    position, force, velocity = np.empty(n), np.empty(n), np.empty(n)
    for chain in range(len(starts)):
        start = starts[chain]
        log_density = 0.0
        for trajectory in range(momenta.shape[1]):
            momentum, step_size = momenta[chain, trajectory], step_sizes[chain, trajectory]
            for i in range(n):
                position[i] = start[i]
            _force(position, excess, force, work)
            if trajectory == 0:
                log_density = _log_density(position, excess, work[1])
            np.dot(covariance, momentum, velocity)
            energy = 0.5 * np.dot(momentum, velocity) - log_density
            for step in range(steps + 1):
                kick = 0.5 * step_size if step == 0 or step == steps else step_size
                for i in range(n):
                    momentum[i] += kick * force[i]
                np.dot(covariance, momentum, velocity)
                if step < steps:
                    for i in range(n):
                        position[i] += step_size * velocity[i]
                    _force(position, excess, force, work)
            proposed = _log_density(position, excess, work[1])
            change = 0.5 * np.dot(momentum, velocity) - proposed - energy
            if math.isfinite(change) and log_uniforms[chain, trajectory] < -change:
                log_density = proposed
                for i in range(n):
                    start[i] = position[i]
