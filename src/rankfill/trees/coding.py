"""How a column enters the normal mixtures, and which values its law can take."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnType

_FEW_VALUES = 10
_MOST_INDICATORS = 20
_GRID_NODES = 1024
_LOG_GAPS = np.array([0.003, 0.01, 0.03, 0.1, 0.3])
"""How far from the values a logarithm's origin may lie, as shares of their range."""
_OUTLYING = 3.0
"""A value this many central 90% ranges outside that range is wild, and is set aside."""
_MARGIN = 0.2
"""How far a continuous law may pass the observed range, as a share of it."""


@dataclass(frozen=True, eq=False)
class Coding:
    """A column as standardised entries: indicators of its classes, or one monotone score.

    Its classes are the `atoms`, and last, if there is a `grid`, all other values.
    """

    atoms: Array
    indicators: Array | None = None
    """(classes, entries) for a column without order."""
    origin: float = 0.0
    width: float = 1.0
    logarithmic: bool = False
    """The score is linear in asinh((value − origin) / width) if true, or else in the value."""
    centre: float = 0.0
    spread: float = 1.0
    reach: tuple[float, float] = (-np.inf, np.inf)
    """Scores are clipped here, and a value that reaches either end is wild."""
    grid: Array | None = None
    """The values at evenly spaced scores from `ends[0]` to `ends[1]`."""
    ends: tuple[float, float] = (0.0, 1.0)
    smooth: bool = False
    """Whether values lie between those of the grid too."""
    labelled: bool = False
    """Whether a mean of the values means nothing."""

    @property
    def entries(self) -> int:
        return 1 if self.indicators is None else self.indicators.shape[1]

    @property
    def class_count(self) -> int:
        return len(self.atoms) + (self.grid is not None)

    def classes(self, values: Array) -> Array:
        """Each value's place among the atoms, or their count if it is none of them."""
        if not len(self.atoms):
            return np.zeros(values.shape, np.int64)
        found = self.atoms.searchsorted(values)
        return np.where(self.atoms.take(found, mode="clip") == values, found, len(self.atoms))

    def scores(self, values: Array) -> Array:
        scaled = (values - self.origin) / self.width
        scaled = np.arcsinh(scaled) if self.logarithmic else scaled
        return np.asarray(((scaled - self.centre) / self.spread).clip(*self.reach))

    def values(self, scores: Array) -> Array:
        scaled = scores * self.spread + self.centre
        return np.asarray(
            self.origin + self.width * (np.sinh(scaled) if self.logarithmic else scaled)
        )

    def encode(self, values: Array) -> Array:
        """(..., entries), NaN for a hole, a wild value and a level that the column never had."""
        if self.indicators is None:
            scores = self.scores(values)
            wild = (scores == self.reach[0]) | (scores == self.reach[1])
            return np.where(wild, np.nan, scores)[..., None]
        return np.vstack([self.indicators, np.full(self.entries, np.nan)])[self.classes(values)]

    def places(self, scores: Array) -> Array:
        """Scores as positions on the grid."""
        return (scores - self.ends[0]) * self.nodes_per_score

    @property
    def nodes_per_score(self) -> float:
        return (_GRID_NODES - 1) / (self.ends[1] - self.ends[0])


def encode(codings: tuple[Coding, ...], table: Array) -> Array:
    parts = [coding.encode(values) for coding, values in zip(codings, table.T, strict=True)]
    return np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=np.float32))


def find_codings(table: Array, kinds: list[ColumnType]) -> tuple[Coding, ...]:
    """For the columns of a table with NaN in its holes, none of which is constant."""
    seen = ~np.isnan(table.T)
    codings = [_find_coding(table[seen[j], j], kind) for j, kind in enumerate(kinds)]
    entries = np.nan_to_num(encode(tuple(codings), table))
    for j, coding in enumerate(codings):
        if coding.indicators is None and not coding.smooth:
            values = table[seen[j], j]
            levels, classes = np.unique(values, return_inverse=True)
            if len(levels) <= _MOST_INDICATORS and _are_codes(classes, entries[seen[j]]):
                codings[j] = replace(_unordered(values, levels), labelled=coding.labelled)
    return tuple(codings)


def _are_codes(classes: Array, entries: Array) -> bool:
    """Whether a column's levels explain far more of some other entry than their order does."""
    entries, counts = entries.clip(-2.5, 2.5), np.bincount(classes)
    entries -= entries.mean(axis=0)
    members = np.eye(len(counts), dtype=np.float32)[classes].T
    sums, squares = members @ entries, members @ entries**2
    totals = squares.sum(axis=0) + 1e-12
    # Products of distinct rows only, so that a rare level explains nothing by chance.
    explained = (1 / np.maximum(counts - 1, 1)) @ (sums**2 - squares) / totals
    # Midway between the running maximum and minimum lies a curve near the isotonic regression.
    means = np.stack([sums, -sums]) / counts[:, None]
    curves = np.maximum.accumulate(means, 1) + np.minimum.accumulate(means[:, ::-1], 1)[:, ::-1]
    curves -= (counts @ curves)[:, None] / len(classes)
    monotone = (curves * sums).sum(axis=1) ** 2 / (counts @ curves**2 + 1e-12) / totals
    return bool((explained > 0.2 + monotone.max(axis=0)).any())


def _find_coding(values: Array, kind: ColumnType) -> Coding:
    """The coding of a column with these observed `values`, which are not all alike."""
    distinct, counts = np.unique(values, return_counts=True)
    if kind.kind == "nominal" or len(kind.levels) == 2:
        coding = _unordered(values, np.array(kind.levels, float))
        return replace(coding, labelled=kind.labelled or kind.kind == "nominal")
    # Good and Turing: the share of values seen once is the chance that the next one is new.
    repeats = bool(kind.levels) or (counts == 1).sum() < 0.05 * len(values)
    if repeats and len(distinct) == 2:
        return _unordered(values, distinct)
    if kind.labelled or (repeats and len(distinct) <= _FEW_VALUES):
        centre, spread = float(values.mean()), _spread(values)
        return Coding(distinct, centre=centre, spread=spread, labelled=kind.labelled)
    heaped = _heaped(counts) | (distinct == kind.atom)
    heaped &= (~heaped).sum() > 1
    rest = np.repeat(distinct[~heaped], counts[~heaped])
    coding = _standardised(_transform(distinct[heaped], rest, distinct), values, rest)
    rest = rest[~np.isnan(coding.encode(rest)[:, 0])]
    low, high = coding.scores(rest[[0, -1]]).tolist()
    if repeats:
        grid, support = coding.values(np.linspace(low, high, _GRID_NODES)), np.unique(rest)
        grid = support[((support[1:] + support[:-1]) / 2).searchsorted(grid)]
        return replace(coding, grid=grid, ends=(low, high))
    bounds = min(kind.bounds[0], rest[0]), max(kind.bounds[1], rest[-1])
    limits, margin = np.where(heaped[[0, -1]], rest[[0, -1]], bounds), _MARGIN * (high - low)
    low, high = replace(coding, reach=(low - margin, high + margin)).scores(limits).tolist()
    grid = coding.values(np.linspace(low, high, _GRID_NODES)).clip(*limits)
    return replace(coding, grid=grid, ends=(low, high), smooth=True)


def _unordered(values: Array, levels: Array) -> Coding:
    """The commonest level has no indicator, and the rare ones share one."""
    counts = np.bincount(levels.searchsorted(values), minlength=len(levels))
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    common = int(np.clip((counts >= max(4, len(values) / 200)).sum(), 1, _MOST_INDICATORS))
    indicators = np.eye(common + 1)[np.minimum(ranks, common), 1:]
    shares = counts @ indicators / len(values)
    indicators, shares = indicators[:, shares > 0], shares[shares > 0]
    return Coding(levels, (indicators - shares) / np.sqrt(np.maximum(shares * (1 - shares), 0.03)))


def _heaped(counts: Array) -> Array:
    """Which distinct values are far commoner than their neighbours, as zero or 40 hours are."""
    beside = np.pad(counts, 1, mode="reflect")
    ratios = counts / np.maximum(beside[:-2], beside[2:])
    ratios[[0, -1]] *= 2.5  # A pile at an end is where a scale was cut off.
    return np.asarray((ratios > 3) & (counts >= max(8, 0.03 * counts.sum())))


def _transform(atoms: Array, rest: Array, distinct: Array) -> Coding:
    """The transform under which the sorted `rest` are most nearly normal, if it plainly gains."""
    shares = np.linspace(0.005, 0.995, 100)
    sample, normal = rest[(shares * len(rest)).astype(int)], ndtri(shares)
    extent = float(sample[-1] - sample[0]) or float(rest[-1] - rest[0])
    rising = 2 * sample[50] < sample[0] + sample[-1]
    # The short end, which one wild cell must not move.
    near = distinct[
        np.abs(distinct - sample[50]) <= 1.5 * np.abs(sample[0 if rising else -1] - sample[50])
    ]
    near = np.r_[near, atoms[np.abs(atoms - sample[50]) < extent]]
    end = near.min() if rising else near.max()
    trials = [Coding(atoms, origin=float(end), width=extent)]
    for gap in (extent * _LOG_GAPS).tolist():
        origin = float(end) - (gap if rising else -gap)
        trials.append(Coding(atoms, origin=origin, width=gap / 3, logarithmic=True))
    scores = np.array([trial.scores(sample) for trial in trials])
    scores -= scores.mean(axis=1, keepdims=True)
    fits = (scores @ normal) ** 2 / (np.square(scores).sum(axis=1) * (normal @ normal) + 1e-300)
    fits[0] += 0.02
    return trials[int(fits.argmax())]


def _standardised(coding: Coding, values: Array, rest: Array) -> Coding:
    low, high = coding.scores(rest[[len(rest) // 20, -1 - len(rest) // 20]])
    if low == high:
        low, high = coding.scores(rest[[0, -1]])
    reach = np.array([low, high]) + _OUTLYING * (high - low) * np.array([-1, 1])
    atoms = coding.scores(coding.atoms)
    kept = np.r_[reach, atoms - (high - low), atoms + (high - low)]
    scores = coding.scores(values).clip(kept.min(), kept.max())
    centre, spread = float(scores.mean()), _spread(scores)
    low, high = (float((end - centre) / spread) for end in (kept.min(), kept.max()))
    return replace(coding, centre=centre, spread=spread, reach=(low, high))


def _spread(values: Array) -> float:
    """The standard deviation, or more where a few rare values would have huge scores."""
    return float(max(values.std(), np.ptp(values) / 8))
