"""The values that a column can take: a range, and on a discrete scale its levels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array


@dataclass(frozen=True, eq=False)
class Scale:
    """Arrays by column have a last entry for an unseen column. All are in the data's units."""

    low: Array
    """(columns + 1,)."""
    high: Array
    group: Array
    """(columns + 1,) the row of `levels` that a column uses, or −1 if it is continuous."""
    levels: Array
    """(groups, most levels), ascending, padded with the top one."""
    cuts: Array
    """(groups, most levels − 1): a continuous value above k cuts lands on level k."""

    @classmethod
    def open(cls, columns: int) -> Scale:
        high = np.full(columns + 1, np.inf)
        return cls(-high, high, np.full(columns + 1, -1), np.empty((0, 1)), np.empty((0, 0)))

    def clip(self, values: Array, cols: Array) -> Array:
        return np.asarray(np.clip(values, self.low[cols], self.high[cols]))

    def snap(self, values: Array, cols: Array) -> Array:
        """(..., cells) values that the (cells,) columns could hold."""
        out, groups = self.clip(values, cols), self.group[cols]
        discrete = np.flatnonzero(groups >= 0)
        if len(discrete):
            groups, part = groups[discrete], values[..., discrete]
            passed = np.zeros(part.shape, np.int8)
            for cuts in self.cuts.T:
                passed += part > cuts[groups]
            out[..., discrete] = self.levels[groups, passed]
        return out
