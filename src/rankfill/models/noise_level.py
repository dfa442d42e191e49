"""One noise level for the paper's models, whose own posteriors would drive it to zero."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rankfill.errors import InputError
from rankfill.linalg.marchenko_pastur import median_noise
from rankfill.models.base import Task

# Noise under these fractions of the largest value drowns in the rounding of a dense matrix.
_LEAST_GIVEN = 1e-12
_LEAST_ESTIMATED = 1e-8


def noise_level(task: Task, model_name: str) -> tuple[float, str]:
    """The noise's standard deviation, given or estimated, and words for where it came from."""
    observations = task.observations
    largest = float(np.abs(observations.values).max())
    if task.noise is not None:
        if np.ptp(task.noise) > 0:
            raise InputError(
                f"{model_name} has one noise level for all columns. Give noise as one number, "
                "or use rf.Adaptive()."
            )
        if (noise := float(np.max(task.noise))) < _LEAST_GIVEN * largest:
            raise InputError(
                f"noise={noise:g} is lost in rounding beside values as large as {largest:g}. Give "
                f"at least {_LEAST_GIVEN * largest:.1g}, or use rf.convex.exact for exact data."
            )
        return noise, "given"
    if observations.density == 1:
        matrix = observations.values.reshape(observations.shape)
        noise = median_noise(np.linalg.svdvals(matrix - matrix.mean()), observations.shape)
        source = "estimated from the median singular value"
    else:
        from rankfill.models.adaptive import Adaptive

        own = {"checkpoint": None, "draws": None, "warmup": None, "chains": None}
        settings = replace(task.settings, **own, interruptible=False)  # type: ignore[arg-type]
        inference = Adaptive(units="shared").infer(Task(observations, settings=settings))
        noise, source = float(np.mean(inference.noise)), "estimated by Adaptive"
    return max(noise, _LEAST_ESTIMATED * (largest or 1.0)), source
