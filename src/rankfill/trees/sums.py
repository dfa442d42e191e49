"""Exact sums in the data, such as totals, sum scores and one-hot groups: finding them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.data.observations import Observations
from rankfill.trees.mixtures import normal_precision
from rankfill.trees.rows import dense_rows, training_rows

_SPARE_ROWS = 6
"""A relation must hold in this many more rows than it has columns."""
_SEARCH_ROWS = 3000
_TOLERANCE = 1e-6
"""Relative to the terms of a sum: single precision passes."""
_MULTIPLES = np.arange(1, 121)
_SUSPECT = 0.05
"""A column is tried if the others leave less than this share of its variance."""


@dataclass(frozen=True, eq=False)
class Sums:
    """relations·(row[columns], 1) = 0, with whole coefficients."""

    columns: Array
    """From the narrowest to the widest, so that a total takes up what its parts leave."""
    relations: Array
    limits: Array
    """(2, columns) the least and the greatest value that each can hold."""


def find_sums(cells: Observations, types: ColumnTypes, seed: int) -> Sums | None:
    """The relations with small whole coefficients that hold in every row that can show them."""
    table = dense_rows(cells, training_rows(cells, seed))
    spans = np.fmax.reduce(table, axis=0) - np.fmin.reduce(table, axis=0)
    kinds = [types[column] for column in range(cells.shape[1])]
    numeric = [k.kind != "nominal" and (not k.labelled or len(k.levels) == 2) for k in kinds]
    columns = np.flatnonzero((spans > 0) & numeric)
    if len(columns) < 2:
        return None
    table, spans = table[:, columns], spans[columns]
    found = np.zeros((0, len(columns) + 1))
    for subset in _subsets(table[:_SEARCH_ROWS]):
        for relation in _null_space(table[:_SEARCH_ROWS], subset):
            both = np.vstack([found, relation])
            is_new = np.linalg.matrix_rank(both[:, :-1]) == len(both)
            if is_new and _holds(relation, cells, columns):
                found = both
    if not len(found):
        return None
    used = np.flatnonzero(found[:, :-1].any(axis=0))
    used = used[np.argsort(spans[used] * np.abs(found[:, used]).max(axis=0), kind="stable")]
    own = [kinds[column] for column in columns[used]]
    limits = np.array([(k.levels[0], k.levels[-1]) if k.levels else k.bounds for k in own]).T
    relations = np.ascontiguousarray(found[:, np.r_[used, -1]])
    return Sums(columns[used], relations, limits.copy())


def _subsets(table: Array) -> list[Array]:
    """Sets of columns that may hold a relation, and are observed together in enough rows."""
    seen, width = ~np.isnan(table), table.shape[1]
    if seen.all(axis=1).sum() >= min(10 * width + 100, len(table) / 2):
        return [np.arange(width)]
    standard = (table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0)
    precision = normal_precision(standard.astype(np.float32))
    diagonal, subsets = np.diag(precision), set()
    for column in np.flatnonzero(diagonal > 1 / _SUSPECT):
        order = np.argsort(-np.abs(precision[column]) / np.sqrt(diagonal))
        complete = np.logical_and.accumulate(seen[:, order], axis=1).sum(axis=0)
        # Many rows show the rare levels of a one-hot group, and many columns a long sum.
        for multiple in (1, 20):
            size = int((complete >= multiple * np.arange(1, width + 1) + _SPARE_ROWS).sum())
            subsets.add((size, *sorted(order[:size])))
    return [np.array(subset) for size, *subset in sorted(subsets) if size > 1]


def _null_space(table: Array, subset: Array) -> list[Array]:
    """The relations among the columns `subset` in the rows that have them all, in echelon form."""
    part = table[:, subset]
    part = part[~np.isnan(part).any(axis=1)][: 500 + 20 * len(subset)]
    if len(part) < len(subset) + _SPARE_ROWS:
        return []
    varied = np.ptp(part, axis=0) > 0
    subset, part = subset[varied], part[:, varied]
    centres, spreads = part.mean(axis=0), part.std(axis=0)
    standard = (part - centres) / spreads
    values, vectors = np.linalg.eigh(standard.T @ standard / len(part))
    basis, relations = vectors[:, values < 1e-10].T, []
    for line in range(len(basis)):
        pivot = np.abs(basis[line]).argmax()
        basis[line] /= basis[line, pivot]
        basis -= np.outer(basis[:, pivot] * (np.arange(len(basis)) != line), basis[line])
    for line in basis:
        slopes = np.where(np.abs(line) > 1e-5, line, 0) / spreads
        multiples = _MULTIPLES[:, None] * slopes / np.abs(slopes[slopes != 0]).min()
        misses = np.abs(multiples - np.rint(multiples)).max(axis=1)
        if misses.min() < 1e-3:
            relation = np.zeros(table.shape[1] + 1)
            relation[subset] = np.rint(multiples[np.argmax(misses < 1e-3)])
            totals = part @ relation[subset]
            relation[-1] = -np.median(totals) * (np.abs(np.median(totals)) > 10 * np.ptp(totals))
            relations.append(relation)
    return relations


def _holds(relation: Array, cells: Observations, columns: Array) -> bool:
    """Whether it holds wherever its columns are observed, and in more than one way."""
    used = np.flatnonzero(relation[:-1])
    terms = cells.dense(columns[used]) * relation[used]
    terms = terms[~np.isnan(terms).any(axis=1)]
    sizes = np.abs(terms).sum(axis=1) + abs(relation[-1])
    exact = (np.abs(terms.sum(axis=1) + relation[-1]) <= _TOLERANCE * sizes).all()
    # Two rare events that fell in the same few rows are no rule.
    return bool(exact and (terms != np.median(terms, axis=0)).any(axis=1).sum() >= _SPARE_ROWS)
