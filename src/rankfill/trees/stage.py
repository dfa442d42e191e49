"""Learning the nonlinear stage of a table, and its weight beside the factor model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnType, ColumnTypes
from rankfill.data.observations import Observations
from rankfill.estimates.base import TypedPosterior
from rankfill.threads import Threads
from rankfill.trees.coding import Coding, find_codings
from rankfill.trees.column_fit import Learned
from rankfill.trees.groups import Groups, group_codes
from rankfill.trees.learning import Learner, Probes
from rankfill.trees.rows import dense_rows, training_rows
from rankfill.trees.stacking import Contest, factor_weights, stage_gain
from rankfill.trees.table import TableModel

_FEWEST_VALUES = 40
"""A column with fewer observed values among the training rows is left to the factor model."""
_MOST_ENTRIES = 200
_MOST_GROUPS = 20
"""A group column with no more levels is a predictor here too."""
_PROBES = 2000
_PILOT_COLUMNS = 16
"""Among four times as many columns, these are tried first, since the stage may gain nothing."""
_LEAST_GAIN = 0.02
_TRUSTED_VALUES = 2000
"""The stage's error of form is about the sampling error of a right model of so many values."""
_SHORT_COLUMN = 4000
"""With no more values, that error is small beside an analysis's own standard errors."""

Validation: TypeAlias = Callable[[], tuple[Observations, TypedPosterior]]
"""Gives some of the observed cells, and a posterior that was fitted without them."""


@dataclass(frozen=True, eq=False)
class Stage:
    model: TableModel
    columns: Array
    """The model's columns among the table's. Its further ones are the `groups`."""
    groups: tuple[int, ...]
    weights: Array
    """(table's columns,) the factor model's share of each law; 1 where nothing was learned."""
    ranges: Array
    """(2, table's columns) the least and the greatest observed value."""

    def table(self, cells: Observations, rows: Array) -> Array:
        return _table(cells, rows, self.columns, self.groups)


def fit_stage(
    cells: Observations,
    types: ColumnTypes,
    wanted: Array,
    tied: Array,
    validation: Validation,
    seed: int,
    threads: Threads,
) -> Stage | None:
    """Learn the columns of the mask `wanted`. None if the table is too small, or gains nothing.

    `tied` masks the columns in exact sums, whose draws only the chain rule keeps consistent.
    """
    rows, width = training_rows(cells, seed), cells.shape[1]
    whole = dense_rows(cells, rows)
    ranges = np.array([np.fmin.reduce(whole, axis=0), np.fmax.reduce(whole, axis=0)])
    sampled = (~np.isnan(whole)).sum(axis=0)
    usable = (sampled >= _FEWEST_VALUES) & (ranges[0] < ranges[1])
    # The factor model learns a thin column from all its values, and a sample holds too few of them.
    wanted = wanted & (sampled >= np.minimum(_TRUSTED_VALUES, cells.column_counts / 2))
    usable &= [types[column].kind != "circular" for column in range(width)]
    columns = np.flatnonzero(usable)
    groups = tuple(
        place
        for place, group in enumerate(cells.groups)
        if group.count <= _MOST_GROUPS and len(np.setdiff1d(group.codes[rows], -1)) >= 2
    )
    kinds = [types[column] for column in columns.tolist()]
    kinds += [ColumnType("nominal", tuple(range(cells.groups[at].count)), True) for at in groups]
    table, learned = _table(cells, rows, columns, groups), np.flatnonzero(wanted[columns]).tolist()
    if not learned or len(kinds) < 2:
        return None
    codings = find_codings(table, kinds)
    entries = sum(coding.entries for coding in codings)
    if entries > min(_MOST_ENTRIES, len(rows) / 2):
        return None

    held_out, trial = validation()
    probed = np.unique(held_out.rows[wanted[held_out.cols]])
    probed = np.sort(np.random.default_rng(seed).permutation(probed)[:_PROBES])
    truth = _table(replace(held_out, groups=()), probed, columns, ())
    hidden = np.c_[~np.isnan(truth), np.zeros((len(probed), len(groups)), bool)]
    order = np.argsort(rows)
    places = order.take(rows[order].searchsorted(probed), mode="clip")
    probes = Probes(
        np.where(hidden, np.nan, _table(cells, probed, columns, groups)), hidden, places
    )
    codes = Groups(
        group_codes(cells, np.r_[rows, probed]), len(rows) == np.count_nonzero(cells.row_counts)
    )
    learner = Learner(table, codes, codings, probes, seed, threads)

    def contest(place: int, found: Learned) -> Contest:
        asked, values = probed[hidden[:, place]], truth[hidden[:, place], place]
        own = codings[place], kinds[place], found.predicted
        errors = _errors(*own, trial, asked, int(columns[place]), values)
        return Contest(errors, found.terms, found.law.errors.leverage, *found.biases)

    if len(learned) > 4 * _PILOT_COLUMNS and not tied.any():
        some = learned[:: len(learned) // _PILOT_COLUMNS]
        pilot = learner.learn_without(some, np.zeros(table.shape, bool))
        if stage_gain([contest(*each) for each in pilot.items()]) < _LEAST_GAIN:
            return None
    results, weights = learner.learn(learned), np.ones(width)
    weights[columns[learned]] = factor_weights([contest(at, results[at]) for at in learned])
    weights[columns[learned]] *= ~tied[columns[learned]] | (weights[columns[learned]] == 1)
    counts, laws = cells.column_counts[columns], {at: results[at].law for at in learned}
    kept = {
        at: replace(law, misfit=_misfit(law.errors.count, counts[at]))
        for at, law in laws.items()
        if weights[columns[at]] < 1
    }
    if not kept:
        return None
    np.fmin.at(ranges[0], cells.cols, cells.values)
    np.fmax.at(ranges[1], cells.cols, cells.values)
    return Stage(learner.model(kept), columns, groups, weights, ranges)


def _misfit(learned: int, observed: int) -> float:
    """As `ColumnLaw.misfit`, for a column with so many values in the training rows and in all."""
    share = max(1 - np.sqrt(_SHORT_COLUMN / observed), 0)
    return float(np.sqrt(share * learned / _TRUSTED_VALUES))


def _table(cells: Observations, rows: Array, columns: Array, groups: tuple[int, ...]) -> Array:
    """The rows' `columns`, and then their groups' codes."""
    codes = (cells.groups[place].codes[rows] for place in groups)
    return np.column_stack(
        [dense_rows(cells, rows)[:, columns], *(np.where(each < 0, np.nan, each) for each in codes)]
    )


def _errors(
    coding: Coding,
    kind: ColumnType,
    predicted: Array,
    trial: TypedPosterior,
    rows: Array,
    column: int,
    values: Array,
) -> Array:
    """(3, cells, outputs): those of the stage's two predictions, and of the factor model."""
    if not len(rows):
        return np.zeros((3, 0, 1))
    if not coding.labelled:
        theirs = trial.mean(rows, np.full(len(rows), column))
        return np.asarray(np.concatenate([predicted, theirs[None, :, None]]) - values[:, None])
    levels = np.array(kind.levels)
    ours = predicted @ (coding.atoms[:, None] == levels)
    chances = np.concatenate([ours, trial.probabilities(rows, column)[None]])
    return np.asarray(chances - (values[:, None] == levels))
