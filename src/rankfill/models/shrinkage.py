"""`Shrinkage`: one SVD of a complete matrix, with its singular values shrunk optimally."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.data import memory
from rankfill.data.structure import first_hole
from rankfill.errors import InputError
from rankfill.estimates.low_rank import LowRankEstimate
from rankfill.linalg.marchenko_pastur import median_noise, optimal_shrinkage
from rankfill.models.base import Inference, Task
from rankfill.models.point import refuse_sampler_options


@dataclass(frozen=True)
class Shrinkage:
    """Gavish and Donoho's Frobenius-optimal shrinker, for a complete matrix in white noise.

    The data are not centred, and holes are refused. The noise is one level, given or estimated from
    the median singular value, which assumes a rank well under half the shorter side. A level given
    for each column is divided out first.

    Examples
    --------
    >>> denoised = rf.fit(matrix, rf.Shrinkage()).denoised()
    """

    def infer(self, task: Task) -> Inference:
        refuse_sampler_options(task, "Shrinkage")
        cells = task.observations
        height, width = cells.shape
        if cells.density < 1:
            row, column = first_hole(cells)
            raise InputError(
                f"Shrinkage needs complete data, and {height * width - cells.count:,} cells are "
                f"missing, the first in column {cells.column_name(column)} at row position {row}. "
                "Use rf.Adaptive() or rf.SoftImpute()."
            )
        memory.require(32 * (cells.count + min(cells.shape) ** 2), "the SVD of the data")
        scales = np.broadcast_to(1.0 if task.noise is None else task.noise, width)
        u, s, vt = np.linalg.svd(cells.values.reshape(cells.shape) / scales, full_matrices=False)
        level = median_noise(s, cells.shape) if task.noise is None else 1.0
        # Exactly low-rank data has only rounding for noise, and that is not white.
        rounding = np.finfo(np.float64).eps * max(cells.shape) * s[0]
        s = optimal_shrinkage(np.where(s > rounding, s, 0.0), cells.shape, level)
        rank = int(np.count_nonzero(s))
        left, right = u[:, :rank] * s[:rank], vt[:rank].T * scales[:, None]
        unseen = 0.0 if np.ptp(scales) == 0 else np.nan
        return Inference(
            LowRankEstimate(left, right, np.zeros(height), np.zeros(width), unseen),
            rank,
            level if task.noise is None else task.noise,
            s[:rank] * (scales[0] if unseen == 0 else 1.0),
        )
