"""Updates of the factors of X = U·diag(s)·Vᵀ under complete Gaussian data Y of unit variance.

The frames are held as rows, so that a singular vector is contiguous.
"""

import math

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel


@helper
def _versine(concentration: float, dimension: int, rng: np.random.Generator) -> float:
    """1 − cos of the angle between a von Mises-Fisher draw and its mode (Wood 1994).

    Wood's rejection sampler, rearranged so that nothing cancels at any concentration.
    """
    if dimension == 1:
        return 2.0 if rng.random() * (1 + math.exp(min(2 * concentration, 700.0))) < 1 else 0.0
    free = dimension - 1
    b = free / (2 * concentration + math.hypot(2 * concentration, free))
    pivot = 2 * b / (1 + b)
    while True:
        z = math.cos(math.pi * rng.random()) ** 2 if free == 1 else rng.beta(free / 2, free / 2)
        versine = 2 * b * z / (1 - z + b * z)
        ratio = (pivot + versine - pivot * versine) / (pivot * (2 - pivot))
        if concentration * (pivot - versine) + free * math.log(ratio) >= math.log(rng.random()):
            return versine


@helper
def _angle(along: float, across: float, rng: np.random.Generator) -> float:
    """A draw of θ from exp(along·cos θ + across·sin θ)."""
    turn = 2 * math.asin(math.sqrt(min(1.0, _versine(math.hypot(along, across), 2, rng) / 2)))
    return math.atan2(across, along) + (turn if rng.random() < 0.5 else -turn)


@helper
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@helper
def _remove(vector: Array, direction: Array) -> None:
    overlap = _dot(vector, direction)
    for k in range(len(vector)):
        vector[k] -= overlap * direction[k]


@helper
def _rotate(first: Array, second: Array, cos: float, sin: float) -> None:
    for k in range(len(first)):
        first[k], second[k] = cos * first[k] + sin * second[k], cos * second[k] - sin * first[k]


@kernel
def draw_vectors(frame: Array, field: Array, rng: np.random.Generator) -> None:
    """Redraw each row of `frame` given the others, from exp tr(fieldᵀ·frame) (Hoff 2009).

    Both are (count, length), and `field` is used up. In a square frame this can only flip signs.
    """
    count, length = frame.shape
    dimension = length - count + 1
    side = np.empty(length)
    for j in range(count):
        mode = field[j]
        if dimension == 1:
            overlap = _dot(mode, frame[j])
            if (_versine(abs(overlap), 1, rng) > 1) != (overlap < 0):
                for k in range(length):
                    frame[j, k] = -frame[j, k]
            continue
        for k in range(length):
            side[k] = rng.standard_normal()
        for other in range(count):
            if other != j:
                _remove(mode, frame[other])
                _remove(side, frame[other])
        concentration = math.sqrt(_dot(mode, mode))
        for k in range(length):
            mode[k] = mode[k] / concentration if concentration > 0 else frame[j, k]
        _remove(side, mode)
        versine = _versine(concentration, dimension, rng)
        sine = math.sqrt(max(0.0, versine * (2 - versine)) / _dot(side, side))
        for k in range(length):
            frame[j, k] = (1 - versine) * mode[k] + sine * side[k]


@kernel
def draw_rotations(
    left: Array, right: Array, core: Array, singular: Array, rng: np.random.Generator
) -> None:
    """Rotate each pair of singular vectors in its plane, keeping core = UᵀYV in step.

    The density of the left angle α and the right angle β splits into von Mises laws of α − β and
    α + β, so both are drawn at once. One at a time, close singular values would pin each other.
    """
    for i in range(len(singular)):
        for j in range(i):
            mean, gap = (singular[i] + singular[j]) / 2, (singular[i] - singular[j]) / 2
            apart = _angle(mean * (core[i, i] + core[j, j]), mean * (core[j, i] - core[i, j]), rng)
            along = _angle(gap * (core[i, i] - core[j, j]), gap * (core[j, i] + core[i, j]), rng)
            cos, sin = math.cos((along + apart) / 2), math.sin((along + apart) / 2)
            _rotate(left[i], left[j], cos, sin)
            _rotate(core[i], core[j], cos, sin)
            cos, sin = math.cos((along - apart) / 2), math.sin((along - apart) / 2)
            _rotate(right[i], right[j], cos, sin)
            for k in range(len(singular)):
                first, second = core[k, i], core[k, j]
                core[k, i], core[k, j] = cos * first + sin * second, cos * second - sin * first


@helper
def _slope_and_curvature(
    singular: Array, i: int, value: float, centre: float, excess: int
) -> tuple[float, float]:
    slope, curvature = centre - value + excess / value, 1 + excess / value**2
    for j in range(len(singular)):
        if j != i:
            below, above = 1 / (value - singular[j]), 1 / (value + singular[j])
            slope += below + above
            curvature += below * below + above * above
    return slope, curvature


@kernel
def draw_singular_values(
    singular: Array, centres: Array, excess: int, step: float, sweeps: int, rng: np.random.Generator
) -> float:
    """Langevin updates of descending s, one at a time; returns the mean acceptance probability.

    The density is exp(−‖s − centres‖²/2) · ∏ sᵢ^excess · ∏ |sᵢ² − sⱼ²|. A proposal's variance is
    `step` over the local curvature, which the nearest neighbour sets and which varies widely.
    """
    count, accepted = len(singular), 0.0
    for update in range(sweeps * count):
        i = update % count
        old = singular[i]
        slope, curvature = _slope_and_curvature(singular, i, old, centres[i], excess)
        noise = rng.standard_normal()
        new = old + 0.5 * step * slope / curvature + math.sqrt(step / curvature) * noise
        if new <= (singular[i + 1] if i + 1 < count else 0.0) or (i > 0 and new >= singular[i - 1]):
            continue
        slope, back_curvature = _slope_and_curvature(singular, i, new, centres[i], excess)
        back = old - new - 0.5 * step * slope / back_curvature
        repulsion = math.sqrt(back_curvature / curvature)
        for j in range(count):
            if j != i:
                other = singular[j]
                repulsion *= (new - other) * (new + other) / ((old - other) * (old + other))
        log_ratio = math.log(repulsion) + excess * math.log(new / old)
        log_ratio += (new - old) * (centres[i] - (new + old) / 2)
        log_ratio += 0.5 * (noise * noise - back * back * back_curvature / step)
        probability = math.exp(min(0.0, log_ratio))
        accepted += probability
        if rng.random() < probability:
            singular[i] = new
    return accepted / (sweeps * count)
