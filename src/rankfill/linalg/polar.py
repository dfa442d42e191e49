"""The polar factor UVᵀ, which is the gradient of the nuclear norm, without an SVD.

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
# Below this range the inverse is too ill-conditioned for float32; above it two cubics do as well.
_HALLEY_RANGE = (4e-4, 0.15)


def polar_schedule(lowest: float, tolerance: float, *, halley: bool) -> Array:
    """(steps, 3) coefficients of s ← s·(a + b·s²)/(1 + c·s²) that take [lowest, 1] close to 1.

    Each step is the one of its kind closest to 1 on the range that the last one left. A
    Newton-Schulz step (c = 0) lifts small values 2.6-fold. A Halley step needs an inverse, costs
    as much as two of those, and does the work of up to seven.
    """
    low, high, steps = lowest, 1.0, list[tuple[float, float, float]]()
    while not steps or 1 - low > tolerance:
        if halley and _HALLEY_RANGE[0] < low < _HALLEY_RANGE[1]:
            a, b, c = _halley_step(low, high)
        else:
            # A cubic falls steeply at the top of a wide range: rounding must not push it past zero.
            a, b, c = _cubic_step(low, high * _OVERSHOOT if low < 0.5 else high)
        steps.append((a, b, c))
        low *= (a + b * low**2) / (1 + c * low**2)
        high = 2 - low
    return np.array(steps)


def _cubic_step(low: float, high: float) -> tuple[float, float, float]:
    peak = (low * low + low * high + high * high) / 3
    cubic = -2 / (2 * peak**1.5 + low * high * (low + high))
    return -3 * peak * cubic, cubic, 0.0


def _halley_step(low: float, high: float) -> tuple[float, float, float]:
    """The dynamic weights of Nakatsukasa, Bai and Gygi (2010), scaled to straddle 1."""
    ratio = low / high
    d = (4 * (1 - ratio**2) / ratio**4) ** (1 / 3)
    root = (1 + d) ** 0.5
    a = root + (2 - d + 2 * (2 - ratio**2) / (ratio**2 * root)) ** 0.5
    b = (a - 1) ** 2 / 4
    c = a + b - 1
    scale = 2 / (1 + ratio * (a + b * ratio**2) / (1 + c * ratio**2)) / high
    return scale * a, scale * b / high**2, c / high**2


def newton_schulz(xp: Any, stack: Any, schedule: Array, headroom: Any) -> Any:
    """A float32 polar factor that fades to zero on the smallest singular values.

    Each matrix is divided by `headroom` (stack,) times ‖XᵀX‖_F^½, a bound on its largest singular
    value, and then takes the steps of `schedule`, which has no Halley steps.
    """
    stack = xp.astype(stack / xp.linalg.matrix_norm(stack, keepdims=True), xp.float32)
    gram = stack.mT @ stack
    bound = xp.sqrt(xp.linalg.matrix_norm(gram, keepdims=True))
    bound *= xp.astype(headroom, xp.float32)[:, None, None]
    stack, gram = stack / bound, gram / bound**2
    identity = xp.eye(gram.shape[-1], dtype=xp.float32, device=stack.device)
    for step, (linear, cubic) in enumerate(schedule[:, :2].tolist()):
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
