"""The polar factor UVᵀ, which is the gradient of the nuclear norm, without an SVD.

Functions of a `stack` take (stack, rows, columns) arrays of tall matrices from any library that
follows the Python array API.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.linalg.shrink import nuclear_norm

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
    bound = spectral_bound(xp, stack) * xp.astype(headroom, xp.float32)
    return _cubic_steps(xp, stack / bound[:, None, None], schedule)


def spectral_bound(xp: Any, stack: Any) -> Any:
    """(stack,) ‖XᵀX‖_F^½."""
    return xp.sqrt(xp.linalg.matrix_norm(stack.mT @ stack))


def norm_by_products(xp: Any, stack: Any) -> Any:
    """(stack,) nuclear norms as ⟨X, UVᵀ⟩, with the polar factor converged in float64.

    A GPU does this faster than it decomposes. One round resolves singular values down to 1e-7 of
    the matrix's size; if any lie below that, a second round leaves only what rounding does.
    """
    polar = stack / xp.linalg.matrix_norm(stack, keepdims=True)
    for _ in range(2):
        polar = _cubic_steps(xp, polar, _exact_schedule())
        if xp.all(xp.linalg.matrix_norm(polar) ** 2 > stack.shape[-1] - 1e-6):
            break
    return xp.sum(polar * stack, axis=(1, 2))


def norm_by_eigenvalues(stack: Array) -> Array:
    """(stack,) nuclear norms of a NumPy stack, from the Gram matrices where they resolve it."""
    squared = np.linalg.eigvalsh(stack.mT @ stack)
    # One value near zero is usual in a square matrix, and costs at most 1e-8 of the largest.
    if (squared[:, min(1, stack.shape[-1] - 1)] < _GRAM_RESOLUTION * squared[:, -1]).any():
        return nuclear_norm(stack)
    norms: Array = np.sqrt(np.abs(squared)).sum(axis=-1)
    return norms


@cache
def _exact_schedule() -> Array:
    return polar_schedule(1e-7, 1e-12, halley=False)


def _cubic_steps(xp: Any, stack: Any, schedule: Array) -> Any:
    identity = xp.eye(stack.shape[-1], dtype=stack.dtype, device=stack.device)
    for linear, cubic, _ in schedule.tolist():
        gram = stack.mT @ stack
        gram *= cubic
        gram += linear * identity
        stack = stack @ gram
    return stack
