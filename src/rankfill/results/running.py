"""Running a model on one validated task."""

from __future__ import annotations

import hashlib
from dataclasses import replace

import numpy as np

from rankfill.cores import single_blas_thread
from rankfill.models.base import Inference, Model, Task


def infer(model: Model, task: Task) -> Inference:
    """Run the model on one task, in this process or on a worker."""
    if task.settings.checkpoint is not None:
        settings = replace(task.settings, fingerprint=_fingerprint(model, task))
        task = replace(task, settings=settings)
    with single_blas_thread():
        if task.observations.holes is not None:
            from rankfill.models.implicit_zeros import infer_with_implicit_zeros

            return infer_with_implicit_zeros(model, task)
        return model.infer(task)


def _fingerprint(model: Model, task: Task) -> str:
    """A digest of all that decides a run, besides its settings."""
    cells, censored = task.observations, task.censored
    digest = hashlib.sha256(repr((model, task.device, cells.shape, cells.unordered)).encode())
    limits = () if censored is None else (censored.rows, censored.cols, censored.limits)
    noise = () if task.noise is None else (np.asarray(task.noise),)
    times = [axis.astype(np.float64) for axis in cells.times if axis is not None]
    groups = [group.codes for group in cells.groups]
    groups += [np.zeros(0) if own is None else own.values for own in cells.features]
    digest.update(repr(sorted(cells.declared.items())).encode())
    digest.update(cells.digest())
    for array in (*limits, *noise, *times, *groups):
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
