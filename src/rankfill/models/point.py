"""What the point estimates share."""

from __future__ import annotations

from rankfill.errors import InputError
from rankfill.models.base import Task


def refuse_sampler_options(task: Task, name: str) -> None:
    """Raise `InputError` for a part of the task that only a sampler can honour."""
    settings = task.settings
    if task.censored is not None:
        raise InputError(f"{name} cannot treat holes as censored. Use rf.Adaptive() with below=.")
    if task.device != "cpu":
        raise InputError(f'{name} runs on the CPU only. Leave out device="{task.device}".')
    if settings.checkpoint is not None:
        raise InputError(f"{name} has no chain to checkpoint. Leave checkpoint= out.")
