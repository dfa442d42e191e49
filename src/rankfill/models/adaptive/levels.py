"""Where a continuous draw passes from one level of a discrete scale to the next.

Plain rounding would all but never impute a rare answer, so the cuts are calibrated.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.data.units import thinned
from rankfill.estimates.factors import FactorPosterior
from rankfill.estimates.scale import Scale

_REPLICATES = 200_000
_CELLS_PER_LEVEL = 100
"""A column with this many gets cuts of its own, even on a shared scale."""


def with_calibrated_cuts(
    posterior: FactorPosterior, cells: Observations, rng: np.random.Generator
) -> FactorPosterior:
    """Replicates of the observed cells then use each level as often as those cells do.

    With two levels the mean says it all, so draws of the holes are matched to their fills instead.
    """
    scale = posterior.scale
    if (scale.group < 0).all():
        return posterior
    sample = thinned(cells, _REPLICATES)
    sample = sample.select(scale.group[sample.cols] >= 0)
    group = scale.group.copy()
    own = np.flatnonzero(sample.column_counts >= _CELLS_PER_LEVEL * scale.levels.shape[1])
    group[own] = len(scale.levels) + np.arange(len(own))
    levels, cuts = (
        np.vstack([each, each[scale.group[own]]]) for each in (scale.levels, scale.cuts)
    )

    continuous = replace(posterior, scale=Scale.open(cells.shape[1]))
    replicates = _replicates(replace(continuous, correction=None), sample.rows, sample.cols)
    for at, part in _by_group(group[sample.cols]):
        below = np.sort(sample.values[part]).searchsorted(levels[at, :-1], "right")
        cuts[at] = np.quantile(replicates[:, part], below / len(part))

    binary = np.flatnonzero((group[:-1] >= 0) & (levels[:, 1] == levels[:, -1])[group[:-1]])
    if len(binary):
        rows, cols = _some_holes(cells, binary, rng)
        replicates, fills = _replicates(continuous, rows, cols), posterior.mean(rows, cols)
        for at, part in _by_group(group[cols]):
            low, high = levels[at, :2]
            share = np.clip((high - fills[part].mean()) / (high - low), 0, 1)
            cuts[at] = np.quantile(replicates[:, part], share)
    return replace(posterior, scale=replace(scale, group=group, levels=levels, cuts=cuts))


def _replicates(posterior: FactorPosterior, rows: Array, cols: Array) -> Array:
    count = int(np.clip(_REPLICATES // max(len(rows), 1), 1, len(posterior.left)))
    return posterior.sample(
        rows, cols, "value", np.linspace(0, len(posterior.left) - 1, count).astype(np.int64)
    )


def _by_group(groups: Array) -> Iterator[tuple[int, Array]]:
    order = np.argsort(groups, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        if len(part):
            yield int(groups[part[0]]), part


def _some_holes(
    cells: Observations, columns: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    area = cells.shape[0] * len(columns)
    rows, at = np.divmod(rng.choice(area, min(area, _REPLICATES // 4), replace=False), len(columns))
    holes = cells.locate(rows, columns[at]) < 0
    return rows[holes], columns[at][holes]
