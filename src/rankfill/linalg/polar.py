"""The polar factor UVᵀ, which is the gradient of the nuclear norm, from matrix products alone.

Functions of a `stack` take (stack, rows, columns) arrays of tall matrices from any library that
follows the Python array API.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rankfill.arrays import Array

# A singular value of 1 must stay under the first step's range whatever the rounding.
LEAST_HEADROOM = 1.01
_GRAM_RESOLUTION = 1e-13
_OVERSHOOT = 1.005


def newton_schulz_schedule(lowest: float, tolerance: float) -> Array:
    """(steps, 2) coefficients of s ← a·s + b·s³ that take [lowest, 1] to within `tolerance` of 1.

    Each cubic is the one closest to 1 on the range that the last one left. Small values grow by
    about 2.6 a step, where the plain iteration gives 1.5.
    """
    low, high, steps = lowest, 1.0, list[tuple[float, float]]()
    while not steps or 1 - low > tolerance:
        if low < 0.5:
            high *= _OVERSHOOT  # The cubic falls steeply here: rounding must not push it past zero.
        peak = (low * low + low * high + high * high) / 3
        cubic = -2 / (2 * peak**1.5 + low * high * (low + high))
        steps.append((-3 * peak * cubic, cubic))
        low = low * cubic * (low * low - 3 * peak)
        high = 2 - low
    return np.array(steps)


def newton_schulz(xp: Any, stack: Any, schedule: Array, headroom: Any) -> Any:
    """A float32 polar factor that fades to zero on the smallest singular values.

    Each matrix is divided by `headroom` (stack,) times ‖XᵀX‖_F^½, a bound on its largest singular
    value, and then takes the steps of `schedule`.
    """
    stack = xp.astype(stack / xp.linalg.matrix_norm(stack, keepdims=True), xp.float32)
    gram = stack.mT @ stack
    bound = xp.sqrt(xp.linalg.matrix_norm(gram, keepdims=True))
    bound *= xp.astype(headroom, xp.float32)[:, None, None]
    stack, gram = stack / bound, gram / bound**2
    identity = xp.eye(gram.shape[-1], dtype=xp.float32, device=stack.device)
    for step, (linear, cubic) in enumerate(schedule.tolist()):
        if step:
            gram = stack.mT @ stack
        gram *= cubic
        gram += linear * identity
        stack = stack @ gram
    return stack


def singular_values(xp: Any, stack: Any) -> Any:
    """(stack, columns) ascending singular values, from the Gram matrix where it resolves them."""
    squared = xp.linalg.eigvalsh(stack.mT @ stack)
    # One value near zero is usual in a square matrix, and costs at most 1e-8 of the largest.
    if xp.any(squared[:, min(1, squared.shape[1] - 1)] < _GRAM_RESOLUTION * squared[:, -1]):
        return xp.flip(xp.linalg.svdvals(stack), axis=-1)
    return xp.sqrt(xp.abs(squared))
