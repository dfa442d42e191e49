"""Random effects: each group of rows, such as a subject or a site, shifts each column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.hierarchy import pick
from rankfill.factor.state import State
from rankfill.kernels.cells import group_sums, subtract_groups
from rankfill.kernels.noise import standard_normals
from rankfill.threads import Threads

SPREADS = np.array(
    [0, 0.003, 0.01, 0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4, 0.52, 0.66, 0.83, 1, 1.5, 3]
)
"""The values that τ may take, all equally likely beforehand."""


@dataclass
class GroupEffects:
    """e_gj ~ N(0, τ_j²), with a τ for each column."""

    which: int
    """The position of the labelling among the backend's."""
    index: Array
    values: Array
    """(groups, columns)."""
    spreads: Array
    """(columns,) τ."""

    @classmethod
    def flat(cls, data: LocalBackend, which: int, dtype: np.dtype[np.floating]) -> GroupEffects:
        groups = data.groups[which]
        values = np.zeros((groups.count, data.shape[1]), dtype)
        return cls(which, groups.codes, values, 1.0 * groups.columns)

    def subtract(self, data: LocalBackend, cells: Array) -> None:
        subtract_groups(data.by_row.starts, data.by_row.others, self.index, self.values, cells)

    def update(
        self, state: State, data: LocalBackend, rng: np.random.Generator, threads: Threads
    ) -> None:
        """Draw τ with the effects integrated out, in every fourth sweep; then the effects."""
        cells, sums = (data.by_row.starts, data.by_row.others), np.zeros((*self.values.shape, 2))
        rows, cols, own = state.noise.weights(state.residuals)
        group_sums(*cells, self.index, state.residuals, rows, own, sums)
        weights = sums[..., 0] * cols
        pulls = sums[..., 1] * cols + weights * self.values
        if state.sweeps % 4 == 0:
            squares, logs = np.square(pulls), []
            for variance in SPREADS**2:
                inflation = 1 + variance * weights
                logs.append((variance * squares / inflation - np.log(inflation)).sum(axis=0) / 2)
            self.spreads = SPREADS[pick(np.array(logs), rng)] * data.groups[self.which].columns
        variances = self.spreads**2 / (1 + self.spreads**2 * weights)
        normals = standard_normals(rng, pulls.shape, np.float32)
        drawn = (variances * pulls + np.sqrt(variances) * normals).astype(state.dtype)
        subtract_groups(*cells, self.index, drawn - self.values, state.residuals)
        self.values = drawn
