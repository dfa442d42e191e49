"""Validation of the solvers' options."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.checks import positive
from rankfill.errors import InputError

_LONGEST_SEQUENCE = 100_000


def at_least_zero(value: Any, name: str) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and value == 0:
        return 0.0
    return positive(value, f"{name}, unless it is zero,")


def positives(values: Any, name: str) -> Array:
    """One number or a sequence as a (count,) array. An endless iterator is cut short."""
    if isinstance(values, Iterator):
        values = list(islice(values, _LONGEST_SEQUENCE))
    if not np.iterable(values):
        return np.array([positive(values, name)])
    numbers = [positive(value, f"{name}[{at}]") for at, value in enumerate(values)]
    if not numbers:
        raise InputError(f"{name} is empty. Give at least one positive number.")
    return np.array(numbers)
