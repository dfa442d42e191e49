"""Values that stand for a hole: those that `missing=` names, and those that it should have."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import Axis, label_array
from rankfill.data.observations import Observations
from rankfill.data.pictures import likely_windows
from rankfill.errors import InputError
from rankfill.phrases import listed

_CUSTOMARY = re.compile(r"99+\d|9[789]|66+|77+|88+")
_INTEGER_LIMITS = (2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1)
_FILL_VALUES = ("1e+20", "1e+30", "1e+36", "9.969e+36", "1e+38", "3.4e+38", "3.403e+38")
_MOST_STACKED = 4
_MANY_LEVELS = 10
_FULL_LEVEL = 10
_MOST_NAMED = 60
_CHUNK = 2**20


@dataclass(frozen=True)
class Markers:
    """`missing=`, checked. None says nothing, and () that every value is data."""

    everywhere: tuple[float | str, ...] | None = None
    by_column: Mapping[Any, tuple[float | str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, missing: Any) -> Markers:
        if isinstance(missing, Markers):
            return missing
        if isinstance(missing, Mapping):
            return cls(None, {column: _listed(values) for column, values in missing.items()})
        return cls(None if missing is None else _listed(missing))

    def by_position(self, columns: Axis) -> Markers:
        at = columns.positions(label_array(list(self.by_column)), mend="Check the keys of missing.")
        return Markers(
            self.everywhere, dict(zip(at.tolist(), self.by_column.values(), strict=True))
        )

    def at(self, column: int) -> tuple[float | str, ...] | None:
        return self.by_column.get(column, self.everywhere)

    def found(self, values: Array, cols: Array) -> Array:
        """Which values are markers. `cols` has each one's column, and broadcasts against them."""
        found = marked(values, self.everywhere)
        for column, markers in self.by_column.items():
            own = np.broadcast_to(cols == column, values.shape)
            found[own] = marked(values[own], markers)
        return found

    def __bool__(self) -> bool:
        return bool(self.everywhere) or any(self.by_column.values())


def marked(values: Array, markers: Iterable[float | str] | None) -> Array:
    """Which values equal a marker, or what single precision makes of it."""
    numbers = np.array([marker for marker in markers or () if not isinstance(marker, str)])
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    return np.isin(values, np.append(numbers, single[np.isfinite(single)]))


def _listed(missing: Any) -> tuple[float | str, ...]:
    several = isinstance(missing, Iterable) and not isinstance(missing, str)
    markers = list(missing) if several else [missing]
    if any(isinstance(item, bool) or not isinstance(item, Real | str) for item in markers):
        raise InputError(
            "missing must be the numbers or texts that mark a hole, such as [-999], or a mapping "
            f"from columns to such; not {repr(missing)[:60]}."
        )
    return tuple(str(item) if isinstance(item, str) else float(item) for item in markers)


class SuspectedMarkers(InputError):
    """The stop at values that look like markers. `found` maps each column's name to its own."""

    found: Mapping[str, tuple[float, ...]]


def refuse_suspects(cells: Observations, exempt: Iterable[int]) -> None:
    """Stop where a column, but for those `exempt`, repeats a value far outside its others."""
    suspects = find_suspects(cells, exempt)
    if suspects and (cells.bands or next(likely_windows(cells), None) is not None):
        # A picture's columns share one scale: a bright spot is odd in its column, but no marker.
        pooled = replace(cells, shape=(cells.count, 1), cols=np.zeros_like(cells.cols))
        odd = set(find_suspects(pooled).get(0, ()))
        kept = {column: tuple(odd.intersection(values)) for column, values in suspects.items()}
        suspects = {column: values for column, values in kept.items() if values}
    stop_at(cells, suspects)


def stop_at(cells: Observations, suspects: Mapping[int, tuple[float, ...]]) -> None:
    if not suspects:
        return
    columns: dict[float, list[str]] = {}
    for column, values in suspects.items():
        for value in values:
            columns.setdefault(value, []).append(cells.column_name(column))
    places = "; ".join(
        f"{value:.10g} in column{'s' * (len(names) > 1)} {listed(names, _MOST_NAMED)}"
        for value, names in columns.items()
    )
    error = SuspectedMarkers(
        f"A value is repeated far outside the rest of its column: {places}. If it marks a hole, "
        f"give missing=[{', '.join(f'{value:.10g}' for value in columns)}]. If every value is "
        "data, give missing=()."
    )
    error.found = {cells.column_name(column): values for column, values in suspects.items()}
    raise error


def find_suspects(cells: Observations, exempt: Iterable[int] = ()) -> dict[int, tuple[float, ...]]:
    """By column, the values that look like markers.

    Distance alone does not tell, since a heavy tail has wider gaps than a marker leaves. So the
    less a value looks like a code, the further out and the more often it must occur.
    """
    chosen = _worth_a_look(cells)
    chosen[list(exempt)] = False
    found: dict[int, list[float]] = {}
    apart: dict[float, list[int]] = {}
    for column, values, counts in _tallies(cells, chosen):
        for tail in (_Tail(values, counts), _Tail(values[::-1], counts[::-1])):
            found.setdefault(column, []).extend(tail.suspects())
            if tail.stands_apart(1):
                apart.setdefault(float(tail.values[0]), []).append(column)
    known = {value for values in found.values() for value in values}
    for value, columns in apart.items():
        # One column's marker is the whole table's, however seldom the others hold it.
        if value in known or (value <= -99 and _is_customary(value) and len(columns) > 1):
            for column in columns:
                found[column].append(value)
    return {column: tuple(sorted(set(values))) for column, values in found.items() if values}


def lone_suspects(values: Array) -> list[float]:
    """The ends of some values in one unit that are customary codes and stand far from the rest.

    This asks for no repeat, so it is for uses that a single wrong value would spoil.
    """
    distinct = np.unique(values)
    if len(distinct) < _MANY_LEVELS:
        return []
    reach = distinct[-2] - distinct[1]
    return [
        float(end)
        for end, nearest in (distinct[:2], distinct[:-3:-1])
        if _is_customary(end) and (abs(end - nearest) > reach or end < 0 <= nearest)
    ]


@dataclass(frozen=True)
class _Tail:
    """A column's distinct values from one end inward, and how often each occurs."""

    values: Array
    counts: Array

    def suspects(self) -> list[float]:
        """The longest run from the end, such as 97, 98 and 99, that is made of markers."""
        for size in range(min(_MOST_STACKED, len(self.values) - 1), 0, -1):
            if all(self._is_marker(at, size) for at in range(size)):
                return [float(value) for value in self.values[:size]]
        return []

    def stands_apart(self, size: int, at: int = 0) -> bool:
        """Whether a value lies further from the rest than their nearest quarter reaches."""
        if len(self.values) < size + 2:
            return False
        step = abs(self.values[size + 1] - self.values[size])
        return bool(
            abs(self.values[at] - self.values[size]) > max(self._reach(size, 0.25), 3 * step)
        )

    def _is_marker(self, at: int, size: int) -> bool:
        value, nearest, rest = float(self.values[at]), self.values[size], self.values[size:]
        gap, reach = abs(value - nearest), self._reach(size, 0.5)
        many = len(rest) >= _MANY_LEVELS
        if self._ends_in_survey_codes(size):
            return True
        if _is_customary(value) or (many and value <= -100 and value % 100 == 0):
            short = abs(value) < 99.5 and value > 0
            repeated = self.counts[:size].max() >= 2 + short
            varied = value < 0 or (len(rest) > 1 and self.counts[size:].sum() >= 8)
            outside = value * nearest < 0 or abs(value) > 2 * abs(nearest)
            if repeated and varied and outside and gap > 2 * reach:
                return True
        if not many or value == 0 or self.counts[at] < 3:
            return False
        if value < 0 <= min(nearest, rest[-1]) and value % 1 == 0:
            return self.stands_apart(size, at)
        is_round = float(f"{value:.2g}") == value
        far = gap > 10 * max(reach, abs(rest[_MANY_LEVELS - 1] - nearest))
        return bool(far and (is_round or self.counts[at] >= 8))

    def _ends_in_survey_codes(self, size: int) -> bool:
        """Whether 9, and perhaps 8 or 7, stand two unused levels over a scale such as 1 to 5."""
        codes, scale, used = self.values[:size], self.values[size:], self.counts[size:]
        whole = len(scale) > 1 and scale[-1] in (0, 1) and (np.diff(scale) == -1).all()
        coded = codes[0] == 9 and np.isin(codes, (7, 8, 9)).all() and codes[-1] >= scale[0] + 3
        # A count thins out before its gaps.
        abrupt = used[0] >= _FULL_LEVEL and self.counts[:size].sum() >= 3
        return bool(whole and coded and abrupt)

    def _reach(self, size: int, share: float) -> float:
        """How far the nearest `share` of the cells extends, after the first `size` values."""
        totals = np.cumsum(self.counts[size:])
        end = self.values[size + np.searchsorted(totals, share * totals[-1])]
        return float(abs(end - self.values[size]))


def _is_customary(value: float) -> bool:
    """Such as -999, 99.9, 9998, 777, the end of an integer type, or NetCDF's 9.97e36."""
    size = abs(value)
    digits = f"{size:.7g}" if size % 1 else f"{size:.0f}"
    spelled = size > 60 and _CUSTOMARY.fullmatch(digits.replace(".", "")) is not None
    nines = not size % 1 or set(digits) == {"9", "."}
    return (spelled and nines) or size in _INTEGER_LIMITS or f"{size:.4g}" in _FILL_VALUES


def _worth_a_look(cells: Observations) -> Array:
    """(columns,) a quick screen: an end that is customary, or one that leaves a gap."""
    width, counts = cells.shape[1], cells.column_counts
    chosen = np.zeros(width, bool)
    parts = [slice(start, start + _CHUNK) for start in range(0, cells.count, _CHUNK)]
    ends = np.full((2, width), [[np.inf], [-np.inf]])
    for part in parts:
        np.minimum.at(ends[0], cells.cols[part], cells.values[part])
        np.maximum.at(ends[1], cells.cols[part], cells.values[part])
    large = np.unique(ends[np.isfinite(ends) & (np.abs(ends) > 60)]).tolist()
    codes = [end for end in large if _is_customary(end) or (end < 0 and end % 100 == 0)]
    chosen |= np.isin(ends, codes).any(axis=0)
    chosen |= (ends[1] == 9) & (cells.density >= 0.5)
    sample = cells.values[:: 1 + cells.count // 10_000]
    if len(np.unique(sample)) < _MANY_LEVELS and cells.density < 0.5:
        return chosen  # Ratings.

    repeats = np.zeros((2, width), np.int64)
    for part in parts:
        cols, values = cells.cols[part], cells.values[part]
        for side in range(2):
            repeats[side] += np.bincount(cols[values == ends[side].take(cols)], minlength=width)
    enough = (repeats >= 3) & (counts - repeats >= _MANY_LEVELS) & (ends != 0)
    inner = np.full((2, width), [[np.inf], [-np.inf]])
    for side in np.flatnonzero(enough.any(axis=1)).tolist():
        for part in parts:
            cols, values = cells.cols[part], cells.values[part]
            others = np.where(values == ends[side].take(cols), (np.inf, -np.inf)[side], values)
            (np.minimum, np.maximum)[side].at(inner[side], cols, others)
    with np.errstate(invalid="ignore"):
        gaps = np.abs(ends - inner) > np.array([[0.05], [0.5]]) * (ends[1] - ends[0])
    gaps[0] |= (ends[0] < 0) & (inner[0] >= 0)
    return np.asarray(chosen | (gaps & enough).any(axis=0))


def _tallies(cells: Observations, chosen: Array) -> Iterator[tuple[int, Array, Array]]:
    """Each chosen column, with its distinct values in ascending order and their counts."""
    if not chosen.any():
        return
    own = chosen[cells.cols]
    values = cells.values[own][np.argsort(cells.cols[own], kind="stable")]
    columns = np.flatnonzero(chosen)
    parts = np.split(values, np.cumsum(cells.column_counts[columns])[:-1])
    for column, part in zip(columns.tolist(), parts, strict=True):
        yield column, *np.unique(part, return_counts=True)
