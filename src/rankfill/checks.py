"""Checks of the plain values that options take, in any layer."""

import math
import os
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from rankfill.errors import InputError


def is_whole(value: object, least: int) -> bool:
    """Python's and NumPy's integers from `least` up. True and 3.0 are more likely mistakes."""
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def whole_number(name: str, value: Any, least: int) -> int:
    if not is_whole(value, least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def positive(value: float, name: str) -> float:
    number = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(number, bool) or not isinstance(number, Real) or not 0 < float(number) < math.inf:
        raise InputError(f"{name} must be one positive, finite number; got {value!r}.")
    return float(number)


def share(name: str, value: Any, example: float) -> float:
    """A number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as {example}, not {value!r}.")
    return float(value)


def checked_path(name: str, path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{name} must be the name of a file, not {path!r}.")
    return Path(path).expanduser()
