"""Exponentially weighted sums over the steps that lie at the same phase of a cycle."""

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.compile import kernel


@kernel
def phase_sums(
    values: Array, clock: Array, phases: Array, bins: int, gap: float, memory: float
) -> Array:
    """(steps, series) Σ_s overlap(s, t)·exp(−(|clock_s − clock_t| − gap) / memory)·values[s].

    The sum runs over steps more than `gap` away on the ascending `clock`. A step is shared between
    the two bins around its phase, which lies in [0, bins), and overlap is the product of shares.
    """
    steps, width = values.shape
    out = np.zeros((steps, width))
    for sign in (1, -1):
        sums, updated = np.zeros((bins, width)), np.full(bins, -np.inf)
        origin = 0 if sign > 0 else steps - 1
        source = origin
        for count in range(steps):
            t = origin + sign * count
            edge = sign * clock[t] - gap
            while sign * clock[source] < edge:
                low = int(phases[source])
                for node in (low, low + 1):
                    share, at = 1 - abs(phases[source] - node), node % bins
                    if share > 0:
                        decay = np.exp((updated[at] - sign * clock[source]) / memory)
                        updated[at] = sign * clock[source]
                        for j in range(width):
                            sums[at, j] = decay * sums[at, j] + share * values[source, j]
                source += sign
            low = int(phases[t])
            for node in (low, low + 1):
                share, at = 1 - abs(phases[t] - node), node % bins
                if share > 0:
                    share *= np.exp((updated[at] - edge) / memory)
                    for j in range(width):
                        out[t, j] += share * sums[at, j]
    return out
