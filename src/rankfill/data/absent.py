"""What an absent entry of sparse input is: a hole, or a zero."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.observations import Observations
from rankfill.errors import InputError

LISTED_CELLS = 2**21
"""Up to here the zeros are listed like any other cell, so that every model can take them."""
_LISTED_FOR_EACH = 4


def check_absent(absent: object, sparse: bool) -> None:
    if absent is not None and not (isinstance(absent, str) and absent in ("hole", "zero")):
        raise InputError(f'absent must be "hole" or "zero", not {absent!r}.')
    if absent == "zero" and not sparse:
        raise InputError(
            'absent="zero" goes with a sparse array or rf.Cells. A table has no absent entries: '
            "write its zeros in."
        )


def with_zeros(stored: Observations, rows: Array, cols: Array, absent: str | None) -> Observations:
    """The observations under `absent`. `rows` and `cols` are the cells that are stored as NaN."""
    one_value = absent is None and stored.count > 1 and np.ptp(stored.values) == 0
    if one_value and stored.density < 1:
        raise InputError(
            f"Every stored value is {stored.values[0]:g}, so every fill would be. If an absent "
            'entry means zero, as for presences or purchases, give absent="zero". If it is '
            'unknown, give absent="hole".'
        )
    if absent != "zero":
        return stored
    if stored.shape[0] * stored.shape[1] > max(LISTED_CELLS, _LISTED_FOR_EACH * stored.count):
        return replace(stored, absent=absent, holes=(rows, cols))
    memory.require(40 * stored.shape[0] * stored.shape[1], "taking every absent entry as zero")
    matrix = np.zeros(stored.shape)
    matrix[stored.rows, stored.cols], matrix[rows, cols] = stored.values, np.nan
    whole = Observations.from_dense(matrix)
    return replace(stored, rows=whole.rows, cols=whole.cols, values=whole.values, absent=absent)
