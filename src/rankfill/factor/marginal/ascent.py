"""Preconditioned L-BFGS that needs gradients alone (Nocedal, 1980)."""

from collections.abc import Callable

import numpy as np

from rankfill.arrays import Array

_MEMORY = 20
_PATIENCE, _NEAR = 2, 10
"""Steps without progress that end an ascent within this many tolerances: it is on a flat ridge."""
_LONGEST_STEP = 1.0
"""In any one parameter. All are on the latent scale, or logarithms."""


def ascend(
    start: Array,
    gradient: Array,
    gradient_at: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    tolerance: float,
    most_steps: int,
) -> tuple[Array, float]:
    """The maximum of a log density, and the least Newton decrement gᵀH⁻¹g.

    The decrement is the squared distance still to go, in standard errors. The step that first
    has it under `tolerance` is taken unchecked, and ends the ascent.
    """
    at, pairs, reach = start, list[tuple[Array, Array]](), _LONGEST_STEP
    best, least, waited = start, np.inf, 0
    for left in range(most_steps, -1, -1):
        step = _direction(gradient, pairs, precondition)
        if (decrement := float(gradient @ step)) < tolerance:
            return at + step.clip(-reach, reach), decrement
        waited += 1
        if decrement < least:
            best, least, waited = at, decrement, 0
        if not left or (waited >= _PATIENCE and least < _NEAR * tolerance):
            break
        clipped = step.clip(-reach, reach)
        ascends = gradient @ clipped > 0.1 * decrement
        step = clipped if ascends else step * reach / np.abs(step).max()
        new = gradient_at(at + step)
        before, after = gradient @ step, new @ step
        if after < 0.95 * before:
            pairs = [*pairs[1 - _MEMORY :], (step, gradient - new)]
        # By the trapezoid rule, the step gained (before + after) / 2.
        if before + after > 0:
            at, gradient, reach = at + step, new, min(2 * reach, _LONGEST_STEP)
        else:
            reach = float(np.abs(step).max()) / 2
    return (best if least < _NEAR * tolerance else at), least


def _direction(
    gradient: Array, pairs: list[tuple[Array, Array]], precondition: Callable[[Array], Array]
) -> Array:
    """The two-loop recursion. The latest pair scales the preconditioner, but never up."""
    rest, weights = gradient.copy(), []
    for step, change in reversed(pairs):
        weights.append(step @ rest / (step @ change))
        rest -= weights[-1] * change
    # The blocks of the preconditioner overlap, so that its plain step would overshoot.
    scale = 0.85
    if pairs:
        step, change = pairs[-1]
        scale = float(np.clip(step @ change / (change @ precondition(change)), 0.2, 1))
    direction = scale * precondition(rest)
    for (step, change), weight in zip(pairs, reversed(weights), strict=True):
        direction += (weight - change @ direction / (step @ change)) * step
    return direction
