"""Step-size adaptation for warm-up."""

import numpy as np

from rankfill.arrays import Array


def robbins_monro(step: Array, acceptance: Array, target: float, iteration: int) -> Array:
    """The next step size on the way to a mean acceptance probability of `target`.

    log step ← log step + (acceptance − target) / (iteration + 1)^0.6, elementwise.
    """
    adapted: Array = step * np.exp((acceptance - target) * (iteration + 1.0) ** -0.6)
    return adapted
