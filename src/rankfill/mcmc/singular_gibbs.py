"""The Gibbs sampler on X = U·diag(s)·Vᵀ (section 4.2 of the paper), for a stack of matrices.

With noise precision τ and t = diag(UᵀYV), the conditionals are

    U   exp tr(τ·(Y V diag(s))ᵀ U)
    V   exp tr(τ·(Yᵀ U diag(s))ᵀ V)
    s   exp(−rate·Σs − τ‖s − t‖²/2) · ∏ sᵢ^(rows − columns) · ∏ |sᵢ² − sⱼ²|

(the paper prints −1/(2σ²) for τ). They need a complete Y, so each step first draws its holes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.singular_gibbs import draw_rotations, draw_singular_values, draw_vectors
from rankfill.linalg.devices import Processor
from rankfill.mcmc.adaptation import robbins_monro
from rankfill.mcmc.proximal import ACCEPTANCE
from rankfill.mcmc.target import Target

# The singular values are packed tightly, so they need several sweeps to move as far as the vectors.
_SWEEPS = 4
_HOST = Processor()


@dataclass(frozen=True, eq=False)
class SingularState:
    matrix: Array
    """(stack, rows, columns) with rows ≥ columns."""
    misfit: Array
    left: Array
    """(stack, columns, rows) Uᵀ."""
    singular: Array
    """(stack, columns) descending."""
    right: Array
    """(stack, columns, columns) Vᵀ."""
    step: Array
    """(stack,) the Langevin step, relative to the local variance."""

    @property
    def norm(self) -> Array:
        norm: Array = self.singular.sum(axis=-1)
        return norm


class SingularGibbs:
    """The move."""

    def start(self, matrix: Array, target: Target) -> SingularState:
        u, singular, vt = np.linalg.svd(matrix, full_matrices=False)
        misfit = _HOST.squares(target.residual(matrix))
        return SingularState(matrix, misfit, u.mT.copy(), singular, vt, np.full(len(matrix), 1.5))

    def relocate(self, state: SingularState, matrix: Array, target: Target) -> SingularState:
        return replace(self.start(matrix, target), step=state.step)

    def step(
        self, state: SingularState, target: Target, rng: np.random.Generator
    ) -> tuple[SingularState, Array]:
        count, rows, columns = state.matrix.shape
        root = np.sqrt(target.precision)
        data = target.values * root[:, None, None]
        if target.mask is not None:
            drawn = state.matrix * root[:, None, None] + rng.standard_normal(data.shape)
            data += target.holes * drawn
        left, right = _orthonormal(state.left), _orthonormal(state.right)
        singular, acceptance = state.singular * root[:, None], np.empty(count)
        for i in range(count):
            projected = right[i] @ data[i].T
            draw_vectors(left[i], singular[i][:, None] * projected, rng)
            core = left[i] @ projected.T
            draw_rotations(left[i], right[i], core, singular[i], rng)
            centres = core.diagonal() - target.rate[i] / root[i]
            acceptance[i] = draw_singular_values(
                singular[i], centres, rows - columns, state.step[i], _SWEEPS, rng
            )
        singular /= root[:, None]
        matrix = left.mT @ (singular[:, :, None] * right)
        misfit = _HOST.squares(target.residual(matrix))
        return SingularState(matrix, misfit, left, singular, right, state.step), acceptance

    def adapt(
        self, state: SingularState, target: Target, acceptance: Array, iteration: int
    ) -> SingularState:
        return replace(state, step=robbins_monro(state.step, acceptance, ACCEPTANCE, iteration))


def _orthonormal(frames: Array) -> Array:
    """One Newton-Schulz step, so that rounding errors cannot add up over a long chain."""
    corrected: Array = 1.5 * frames - 0.5 * (frames @ frames.mT) @ frames
    return corrected
