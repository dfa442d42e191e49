"""The intervals between the lines of an axis that was measured at uneven times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.data.times import in_seconds

_OCTAVES = (-8, 24)


@dataclass(frozen=True, eq=False)
class Spacing:
    """Intervals in classes half an octave wide, so that sums over each class can be reused."""

    lengths: Array
    """(classes,) over the median interval."""
    members: list[Array]
    """Of each class, the lines that such an interval follows; none if the steps are even."""

    @property
    def selections(self) -> Sequence[Array | slice]:
        return self.members or [slice(None)]

    @classmethod
    def of(cls, times: Array | None) -> Spacing:
        """`EVEN` unless the times say otherwise. Lines in any order make a Markov chain."""
        if times is None or len(times) < 3:
            return EVEN
        intervals = np.abs(np.diff(in_seconds(times)))
        if not (usual := np.quantile(intervals, 0.5, method="lower")) > 0:
            return EVEN
        octaves = np.log2((intervals / usual).clip(*np.exp2(_OCTAVES)))
        lengths, classes = np.unique(np.exp2(np.rint(2 * octaves) / 2), return_inverse=True)
        if len(lengths) == 1:
            return EVEN
        return cls(lengths, [np.flatnonzero(classes == at) for at in range(len(lengths))])

    def spread(self, values: Array, lines: int) -> Array:
        """(lines − 1, …) from (classes, …) values; or (1, …), if the steps are even."""
        if len(values) == 1:
            return values
        out = np.empty((lines - 1, *values.shape[1:]), values.dtype)
        for own, value in zip(self.members, values, strict=True):
            out[own] = value
        return out


EVEN = Spacing(np.ones(1), [])
