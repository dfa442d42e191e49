"""The options of `fit`, `fit_many` and `evaluate`, checked before any work starts."""

from __future__ import annotations

import re
import sys
from numbers import Real
from typing import Any

from rankfill.checks import whole_number
from rankfill.errors import InputError
from rankfill.mcmc.sampler import Settings
from rankfill.models.base import Model

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(i?)b\s*", re.IGNORECASE)


def checked_settings(
    draws: Any, warmup: Any, chains: Any, seed: Any, workers: Any, memory: Any, progress: Any
) -> Settings:
    if not (isinstance(progress, bool) or (isinstance(progress, str) and progress == "auto")):
        raise InputError(f'progress must be "auto", True or False, not {progress!r}.')
    all_cores = workers is None or (isinstance(workers, int) and workers == -1)
    return Settings(
        draws=None if draws is None else whole_number("draws", draws, 1),
        warmup=None if warmup is None else whole_number("warmup", warmup, 0),
        chains=None if chains is None else whole_number("chains", chains, 1),
        seed=whole_number("seed", seed, 0),
        workers=None if all_cores else whole_number("workers", workers, 1),
        memory=None if memory is None else _bytes(memory),
        progress=bool(sys.stderr and sys.stderr.isatty()) if progress == "auto" else bool(progress),
    )


def checked_model(model: Any) -> Model:
    if model is None:
        from rankfill.models.adaptive import Adaptive

        return Adaptive()
    if isinstance(model, type):
        raise InputError(f"model must be an instance: write {model.__name__}(), with parentheses.")
    if not hasattr(model, "infer"):
        raise InputError(
            "model must be rf.Adaptive(), rf.NuclearNorm(), rf.NormalProduct(), rf.SoftImpute() or "
            f"rf.Shrinkage(), not {model!r}."
        )
    return model  # type: ignore[no-any-return]


def checked_device(device: Any) -> str:
    if not isinstance(device, str):
        raise InputError(f'device must be a name such as "cpu" or "cuda", not {device!r}.')
    return device


def _bytes(memory: Any) -> int:
    size = memory
    if isinstance(memory, str) and (match := _SIZE.fullmatch(memory)):
        power = " kmgt".index(match[2].lower() or " ")
        size = float(match[1]) * (1024 if match[3] else 1000) ** power
    if isinstance(size, bool) or not isinstance(size, Real) or not 1 <= float(size) < 2**63:
        raise InputError(f'memory must be a number of bytes or a size like "2 GB", not {memory!r}.')
    return int(float(size))
