"""Stochastic approximation for warm-up, with a gain that falls as (iteration + 1)^−0.6."""

from typing import Any

import numpy as np

from rankfill.arrays import Array


def _gain(iteration: int) -> float:
    return float((iteration + 1.0) ** -0.6)


def robbins_monro(step: Array, acceptance: Array, target: float | Array, iteration: int) -> Array:
    """The next step size on the way to a mean acceptance probability of `target`, elementwise."""
    adapted: Array = step * np.exp((acceptance - target) * _gain(iteration))
    return adapted


def running_mean(mean: Any, latest: Any, iteration: int) -> Any:
    """A mean that forgets the start of warm-up, for arrays of any library."""
    return mean + (latest - mean) * _gain(iteration)
