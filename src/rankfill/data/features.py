"""Features of the rows or the columns, of any type and with holes, as a matrix to regress on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from rankfill.arrays import Array
from rankfill.data.columns import Column, Labels
from rankfill.data.markers import find_suspects
from rankfill.data.observations import Observations
from rankfill.errors import InputError

_LISTS = (list, tuple, set, frozenset, np.ndarray)
_KNOTS = 33
_MOST_COLUMNS = 512
_MOST_NUMBERS = 2**27
_FEWEST_COLUMNS = 32


@dataclass(frozen=True, eq=False)
class Feature:
    """How one column of a table of features becomes numbers."""

    label: Any
    levels: Array | None = None
    """Of labels: those that get an indicator."""
    curves: Array | None = None
    """Of numbers: (1 + curves, knots) quantiles, and there the value of each regressor."""
    has_holes: bool = False
    markers: tuple[float, ...] = ()
    """Numbers such as −999. They count as holes, whose indicator keeps whatever they say."""
    tagged: bool = False
    """Whether a line may have several of the levels."""

    @classmethod
    def of(cls, column: Column) -> Feature:
        """A number that is far from normal enters by its normal scores too."""
        if (tags := _tags(column)) is not None:
            labels = Labels.of([tag for own in tags for tag in own]).sorted()
            return cls(column.label, labels.labels[labels.counts > 1], tagged=True)
        if (numbers := _numbers(column)) is None:
            if column.labels is None:
                raise InputError(f"The {column.name} holds neither numbers nor labels. Drop it.")
            labels = column.labels.sorted()
            return cls(column.label, labels.labels[labels.counts > 1])
        markers = find_suspects(Observations.from_dense(numbers[:, None])).get(0, ())
        seen = numbers[~np.isnan(numbers) & ~np.isin(numbers, markers)]
        holes = len(seen) < len(numbers)
        if not len(seen) or seen.min() == seen.max():
            return cls(column.label, None, np.zeros((1, 1)), holes, markers)
        knots = np.unique(np.quantile(seen, np.linspace(0, 1, _KNOTS), method="nearest"))
        ordered = np.sort(seen)
        ranks = ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")
        curves = np.array([knots / np.abs(knots).max(), ndtri(ranks / (2 * len(seen)))])
        values = np.array([np.interp(seen, knots, curve) for curve in curves])
        curves = (curves - values.mean(axis=1)[:, None]) / values.std(axis=1)[:, None]
        curves = curves[: 1 + (np.corrcoef(values)[0, 1] < 0.95)]
        return cls(column.label, None, np.vstack([knots, curves]), holes, markers)

    def block(self, column: Column) -> Any:
        """(lines, regressors), sparse. A number beyond the fitted range counts as its end."""
        if self.levels is not None:
            labels, lines = column.labels, np.arange(height := column.table.rows.size)
            if self.tagged:
                tags = [_split(item) for item in column.table.items(column.at)]
                labels = Labels.of([tag for own in tags for tag in own])
                lines = lines.repeat([len(own) for own in tags])
            codes = np.full(height, -1) if labels is None else labels.among(self.levels).codes
            places = lines[codes >= 0], codes[codes >= 0]
            return sparse.csr_array((np.ones(len(places[0])), places), (height, len(self.levels)))
        assert self.curves is not None
        numbers = _numbers(column)
        numbers = column.as_numbers() if numbers is None else numbers
        holes = np.isnan(numbers) | np.isin(numbers, self.markers)
        parts = [np.where(holes, 0, np.interp(numbers, self.curves[0], c)) for c in self.curves[1:]]
        return sparse.csr_array(
            np.reshape([*parts, *[holes] * self.has_holes], (-1, len(holes))).T * 1.0
        )


def _tags(column: Column) -> list[list[Any]] | None:
    """Each line's tags, if some line has a list of them or text such as "Comedy|Drama"."""
    if column.dtype in ("floats", "integers", "times"):
        return None
    items = column.table.items(column.at)
    several = (isinstance(x, _LISTS) or (isinstance(x, str) and "|" in x) for x in items)
    return [_split(item) for item in items] if any(several) else None


def _split(item: Any) -> list[Any]:
    if isinstance(item, str):
        item = [tag.strip() for tag in item.split("|")]
    return list(dict.fromkeys(map(str, item))) if isinstance(item, _LISTS) else []


def _numbers(column: Column) -> Array | None:
    numbers = column.numbers
    categories = column.dtype in ("categories", "ordered")
    if numbers is None and not categories and (times := column.times) is not None:
        numbers = np.where(np.isnat(times), np.nan, times.astype(np.float64))
    if numbers is not None and np.isinf(numbers).any():
        place = column.place(int(np.isinf(numbers).argmax()))
        raise InputError(f"The value at {place} is infinite. Replace it with NaN.")
    return numbers


@dataclass(frozen=True, eq=False)
class Features:
    """values = raw·projection − shift, where raw has the blocks of `columns` side by side."""

    values: Array
    """(lines, regressors) float32. A group's have a mean square of about 1 / lines."""
    groups: Array
    """(regressors,) ascending from 0. Those of one group share a ridge."""
    columns: tuple[Feature, ...] | None
    """None for a sparse matrix, which is raw as it is."""
    projection: Array
    shift: Array

    @classmethod
    def of(cls, source: Sequence[Column] | Any) -> Features:
        """From columns, or a sparse matrix. What is too wide becomes its principal components."""
        if sparse.issparse(source):
            columns, raw = None, _stored(source)
            owners = np.arange(raw.shape[1])
        else:
            columns = tuple(map(Feature.of, source))
            blocks = [own.block(column) for own, column in zip(columns, source, strict=True)]
            raw = sparse.hstack(blocks, format="csr")
            owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        projection, groups = _projection(raw, owners)
        values = np.asarray(raw @ projection)
        shift = values.mean(axis=0)
        values -= shift
        squares = np.bincount(groups, np.square(values).sum(axis=0)) / np.bincount(groups)
        scales = 1 / np.sqrt(squares[groups])
        values, projection = (values * scales).astype(np.float32), projection * scales
        return cls(values, groups, columns, projection.astype(np.float32), shift * scales)

    def take(self, lines: Array) -> Features:
        return replace(self, values=self.values[lines])

    def coded(self, source: Sequence[Column] | Any) -> Array:
        """`values` for other lines, from the same columns."""
        if self.columns is None:
            raw = _stored(source)
        else:
            pairs = zip(self.columns, source, strict=True)
            raw = sparse.hstack([own.block(column) for own, column in pairs], format="csr")
        return np.asarray(raw @ self.projection - self.shift, np.float32)


def _stored(matrix: Any) -> Any:
    """An absent entry of sparse features is zero, and so is a stored hole."""
    raw = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    if np.isinf(raw.data).any():
        raise InputError("A stored value is infinite. Replace it with a number.")
    raw.data[np.isnan(raw.data)] = 0
    return raw


def _projection(raw: Any, owners: Array) -> tuple[Array, Array]:
    """(raw columns, regressors), and the group of each regressor."""
    lines, width = raw.shape
    most = int(np.clip(_MOST_NUMBERS // lines, _FEWEST_COLUMNS, _MOST_COLUMNS))
    means, squares = raw.mean(axis=0), raw.power(2).mean(axis=0)
    varied = squares - means**2 > 1e-12 * squares
    kept = varied
    if varied.sum() > most:
        # Narrow features stay as they are, so that a list of tags does not drown an age.
        sizes = np.bincount(owners, varied)[owners]
        narrow = [s for s in np.unique(sizes) if (varied & (sizes <= s)).sum() <= most // 2]
        kept = varied & (sizes <= max(narrow, default=0))
    projection = np.zeros((width, kept.sum()))
    projection[kept, np.arange(kept.sum())] = 1
    groups = np.unique(owners[kept], return_inverse=True)[1]
    if not (wide := varied & ~kept).any():
        return projection, groups

    from sklearn.utils.extmath import randomized_svd

    count = min(most - len(groups), lines, wide.sum())
    _, values, right = randomized_svd(raw[:, wide], count, n_iter=3, random_state=0)
    right = right[values > 1e-6 * values[0]]
    components = np.zeros((width, len(right)))
    components[wide] = right.T
    octaves = np.log2(1 + np.arange(len(right))).astype(int) + groups.max(initial=-1) + 1
    return np.hstack([projection, components]), np.append(groups, octaves)
