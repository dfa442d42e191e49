"""Summaries of which cells are observed. What someone chose to rate says a lot about them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.linalg.leading import leading_directions
from rankfill.linalg.sparse import Operator

_MOST_DIRECTIONS = 78
_LINES_PER_FEATURE = 8
_GROUP_STARTS = np.array([1, 2, 4, 8, 16, 32, 56])


@dataclass(frozen=True, eq=False)
class MaskFeatures:
    """Of one side: log counts, and the leading singular vectors of the normalised mask."""

    values: Array
    """(lines, features) float32, most telling first: orthonormal, centred, zero in empty lines."""
    partners: Array
    """(crossing lines, directions): a line's directions are the sum over its cells, scaled."""
    counts: Array
    """(3,) the least, the mean and the most cells that a line has."""
    rotation: Array
    """(2 + directions, features) from counts and directions to `values`, less `shift`."""
    shift: Array

    @classmethod
    def of(cls, counts: Array, directions: Array, partners: Array) -> MaskFeatures:
        seen = counts > 0
        limits = np.array([counts[seen].min(), counts.mean(), counts.max()])
        block = _block(counts[seen], directions[seen], limits)
        centre, used = block.mean(axis=0), min(block.shape[1], len(block) // _LINES_PER_FEATURE)
        block -= centre
        gram = block[:, :used].T @ block[:, :used]
        lengths, rotation = np.sqrt(np.diag(gram)), np.zeros((len(centre), 0))
        if (
            lengths > 1e-6
        ).all():  # Else every line has as many cells: the mask has nothing to say.
            root = np.linalg.cholesky(gram / lengths / lengths[:, None] + 1e-10 * np.eye(used))
            rotation = (np.linalg.inv(root) / lengths)[np.diag(root) > 1e-2].T
            rotation = np.pad(rotation, ((0, len(centre) - used), (0, 0)))
        values = np.zeros((len(counts), rotation.shape[1]), np.float32)
        values[seen] = block @ rotation
        return cls(values, partners, limits, rotation, centre @ rotation)

    @property
    def groups(self) -> Array:
        """(features,) those of one group share a ridge."""
        return _GROUP_STARTS.searchsorted(np.arange(len(self.shift)), "right")

    def of_lines(self, starts: Array, others: Array) -> Array:
        """`values` for further lines. Line i has the cells others[starts[i]:starts[i + 1]]."""
        counts = np.diff(starts)
        sums = np.zeros((len(counts), self.partners.shape[1]))
        if len(others):
            sums[counts > 0] = np.add.reduceat(self.partners[others], starts[:-1][counts > 0])
        block = _block(counts, sums * scales(counts, self.counts[1])[:, None], self.counts)
        return np.asarray(np.einsum("ld,df->lf", block, self.rotation) - self.shift)


def scales(counts: Array, mean: float) -> Array:
    """What the mask's lines are multiplied by."""
    return np.asarray(1 / np.sqrt(counts + mean / 10 + 1))


def mask_features(mask: Operator, counts: Sequence[Array]) -> tuple[MaskFeatures, MaskFeatures]:
    """For rows and for columns, from the mask times its `scales`, and each side's counts."""
    count = min(_MOST_DIRECTIONS, min(mask.shape) // 2)
    start = np.random.default_rng(0).standard_normal((mask.shape[1], count + 2), np.float32)
    # The first direction repeats the counts.
    right = leading_directions(mask, start, rounds=3)[1][:, 1:]
    left = mask.times(right)
    rows, cols = (scales(each, each.mean()).astype(np.float32)[:, None] for each in counts)
    return (
        MaskFeatures.of(counts[0], left, right * cols),
        MaskFeatures.of(counts[1], mask.times(left, transposed=True), left * rows),
    )


def _block(counts: Array, directions: Array, limits: Array) -> Array:
    """A count outside the fitted range counts as its end, since a parabola is no guide there."""
    logs = np.log1p(counts.clip(limits[0], limits[2])) - np.log1p(limits[1])
    return np.column_stack([logs, logs**2, directions])
