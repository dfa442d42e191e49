"""Each column's type and scale, from its values and from what was declared or given."""

from __future__ import annotations

import math

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnType, ColumnTypes, Declared, Kind
from rankfill.data.observations import Observations
from rankfill.models.adaptive.columns import SortedColumns

_FEWEST_FOR_A_SIGN = 8
_FEWEST_TIES = 5
_ROUND_CEILINGS = (1.0, 100.0, 255.0)
_ATOM_SHARE, _ATOM_RATIO = 0.05, 4
"""A point mass holds this share of the values, and this many times the next commonest's."""
_FEWEST_SHARING = 8
"""Columns in one unit that have a point mass are told apart, unless they are at least this many."""


def partition(cells: Observations, shared: bool, given: Array, *, by_kind: bool = False) -> Array:
    """(columns + 1,) which columns have one type, the last being an unseen one.

    With `shared`, those with the same `given` bounds do that nothing was declared of; with
    `by_kind` too, those declared alike.
    """
    width = cells.shape[1]
    if not shared:
        return np.arange(width + 1)
    keys = np.vstack([np.zeros(width + 1), np.nan_to_num(given, nan=np.pi)])
    kinds: dict[Kind, int] = {}
    for at, own in cells.declared.items():
        alike = by_kind and not own.labels and own.kind not in ("nominal", "semicontinuous")
        keys[0, at] = 1 + (kinds.setdefault(own.kind, at) if alike else at)
    if not np.ptp(keys, axis=1).any():
        return np.zeros(width + 1, np.int64)
    return np.unique(keys, axis=1, return_inverse=True)[1].reshape(-1)


def find_types(
    cells: Observations, columns: SortedColumns, given: Array, exact: Array
) -> ColumnTypes:
    """`given` is (2, columns + 1) bounds. The (groups,) `exact` ones are numbers come what may."""
    groups, values, repeats = columns.runs
    starts = groups.searchsorted(np.arange(len(columns.counts) + 1))
    member = np.zeros(len(columns.counts), np.int64)
    member[columns.of_column[::-1]] = np.arange(len(columns.of_column))[::-1]
    sharing = np.bincount(columns.of_column[:-1], minlength=len(member)) > 1
    types = []
    for group, column in enumerate(member.tolist()):
        own = slice(starts[group], starts[group + 1])
        ends = float(columns.low[group]), float(columns.high[group])
        scale = _Scale(values[own], repeats[own], ends, given[:, column].tolist())
        declared = cells.declared.get(column)
        if declared is not None:
            types.append(scale.as_declared(declared, exact[group]))
        elif columns.discrete[group] and not exact[group] and scale.reaches_its_bounds:
            types.append(scale.discrete())
        else:
            types.append(scale.numeric(two_part=not (exact[group] or sharing[group])))
    return ColumnTypes(tuple(types), columns.of_column[:-1])


def needs_own_units(columns: SortedColumns, shape: tuple[int, int]) -> bool:
    """Whether few columns share a point mass, which each of them had better model by itself."""
    groups, _, repeats = columns.runs
    own = columns.of_column[-1]
    few = min(shape) < _FEWEST_SHARING and not columns.discrete[own]
    return few and _atom_among(repeats[groups == own]) is not None


def piled(repeats: Array, side: int) -> bool:
    """Whether an end is hit often, and about as often as its neighbours, as at a floor."""
    ordered = repeats[::-1] if side else repeats
    return len(ordered) > 1 and bool(ordered[0] >= max(_FEWEST_TIES, 0.75 * ordered[1:4].max()))


def _atom_among(repeats: Array) -> int | None:
    if len(repeats) < 3:
        return None
    second, first = np.partition(repeats, -2)[-2:]
    least = max(_FEWEST_TIES, _ATOM_SHARE * repeats.sum(), _ATOM_RATIO * second)
    return int(repeats.argmax()) if first >= least else None


class _Scale:
    """One group's distinct values, how often each occurs, its range and its given bounds."""

    def __init__(
        self, values: Array, repeats: Array, ends: tuple[float, float], given: list[float]
    ):
        self.values, self.repeats, self.ends, self.given = values, repeats, ends, given
        self.count, self.is_given = int(repeats.sum()), not math.isnan(given[0])
        self.whole = bool(len(values) and (values % 1 == 0).all() and max(map(abs, ends)) < 2**52)

    @property
    def reaches_its_bounds(self) -> bool:
        """Levels that do not reach the given ends are not the whole scale."""
        return not self.is_given or tuple(self.given) == self.ends

    def as_declared(self, declared: Declared, exact: bool) -> ColumnType:
        kind = declared.kind
        if declared.labels:
            levels = tuple(map(float, range(declared.labels)))
            return ColumnType(kind, levels, True, (0.0, levels[-1]), (True, True))
        if kind in ("binary", "ordinal", "nominal") and len(self.values):
            levels = tuple(self.values.tolist())
            if kind == "binary" and levels in ((0,), (1,)):
                levels = (0.0, 1.0)
            return ColumnType(kind, levels, False, (levels[0], levels[-1]), (True, True))
        found = self.numeric(two_part=False)
        if kind == "count":
            bounds = max(found.bounds[0], 0.0), found.bounds[1] if self.is_given else math.inf
            return ColumnType(kind, (), False, bounds, (True, self.is_given), 1.0)
        if kind == "semicontinuous" and len(self.values) > 1 and not exact:
            atom = 0.0 if 0 in self.values else float(self.values[self.repeats.argmax()])
            return ColumnType(kind, (), False, found.bounds, found.certain, found.step, atom)
        return ColumnType("continuous", (), False, found.bounds, found.certain)

    def discrete(self) -> ColumnType:
        """Whole numbers from zero that thin out are counts; any other few values are a scale."""
        certain = (self.is_given or len(self.values) == 2,) * 2
        thinning = len(self.values) > 4 and self.repeats[-1] < 0.02 * self.count
        if self.whole and self.ends[0] == 0 and thinning:
            return ColumnType("count", (), False, self.ends, certain, 1.0)
        kind: Kind = "binary" if len(self.values) == 2 else "ordinal"
        return ColumnType(kind, tuple(self.values.tolist()), False, self.ends, certain)

    def numeric(self, *, two_part: bool) -> ColumnType:
        unbounded = self.given == [-math.inf, math.inf]
        step = float(self.whole and self.count >= _FEWEST_FOR_A_SIGN and not unbounded)
        bounds = (self.given[0], self.given[1]) if self.is_given else self._found_bounds()
        kind: Kind = "count" if step and bounds[0] >= 0 else "continuous"
        at_bounds = (piled(self.repeats, end) and bounds[end] == self.ends[end] for end in (0, 1))
        kind = "semicontinuous" if kind != "count" and any(at_bounds) else kind
        certain, atom = (self.is_given,) * 2, _atom_among(self.repeats)
        if two_part and atom is not None and not unbounded:
            value = float(self.values[atom])
            return ColumnType("semicontinuous", (), False, bounds, certain, step, value)
        return ColumnType(kind, (), False, bounds, certain, step)

    def _found_bounds(self) -> tuple[float, float]:
        least, most = self.ends
        low = 0.0 if least >= 0 and self.count >= _FEWEST_FOR_A_SIGN else -math.inf
        high = math.inf
        # Values crowd up to the end of a closed scale, where those of an open one thin out.
        for end in _ROUND_CEILINGS if low == 0 and self.count >= 30 else ():
            if 0.95 * end <= most <= end:
                crowd = self.repeats[self.values >= 0.95 * end].sum()
                high = end if crowd > max(3, self.count // 200) else high
        return least if piled(self.repeats, 0) else low, most if piled(self.repeats, 1) else high
