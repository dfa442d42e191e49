"""Learning the columns' laws from a table's rows, and predicting held-out cells on the way."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from rankfill.arrays import Array
from rankfill.threads import Threads
from rankfill.trees.coding import Coding, encode
from rankfill.trees.column_fit import Learned, fit_conditional
from rankfill.trees.conditional import ColumnLaw
from rankfill.trees.groups import Groups
from rankfill.trees.matches import RareValues
from rankfill.trees.mixtures import FOLDS, CrossFitted, Ensemble
from rankfill.trees.patterns import odds_of_holes, training_masks
from rankfill.trees.regression import Examples
from rankfill.trees.table import TableModel


@dataclass(frozen=True, eq=False)
class Probes:
    """Rows with cells hidden, to be predicted without any help from the rows themselves."""

    table: Array
    hidden: Array
    """(rows, columns) which of its holes to predict."""
    places: Array
    """(rows,) where each stands among the training rows; any number if it is not there."""


class Learner:
    """From a table of shuffled rows. `groups` are those of its rows and then of the probes."""

    def __init__(
        self,
        table: Array,
        groups: Groups,
        codings: tuple[Coding, ...],
        probes: Probes,
        seed: int,
        threads: Threads,
    ) -> None:
        self._groups, self._codings, self._probes = groups, codings, probes
        self._seed, self._threads = seed, threads
        self._edges = np.cumsum([0, *(coding.entries for coding in codings)])
        self._encoded = encode(codings, table)
        self._table = np.where(np.isnan(self._encoded[:, self._edges[:-1]]), np.nan, table)
        self._folds = np.r_[np.arange(len(table)), probes.places] % FOLDS
        self._ensemble = Ensemble.fit(self._encoded, self._edges, seed, threads)
        self._rare = RareValues.of(self._encoded)

    def learn(self, columns: list[int]) -> dict[int, Learned]:
        """Each from rows that lack what the rows with its holes lack."""
        rng, results = np.random.default_rng([self._seed, 3]), {}
        for own, mask in training_masks(np.isnan(self._table), columns, rng):
            results.update(self.learn_without(own, mask))
        return results

    def learn_without(self, columns: list[int], mask: Array) -> dict[int, Learned]:
        """With the cells of the (rows, columns) `mask` hidden from their predictors."""
        shown = np.where(np.repeat(mask, np.diff(self._edges), axis=1), np.nan, self._encoded)
        shown = np.vstack([shown, encode(self._codings, self._probes.table)])
        crossed = self._ensemble.cross_fit(shown, self._folds, self._edges, self._threads)
        learned = self._threads.map(partial(self._learn_column, crossed), columns)
        return dict(zip(columns, learned, strict=True))

    def model(self, laws: dict[int, ColumnLaw]) -> TableModel:
        # The factor model's noise is keyed on small offsets of the seed. This must be independent.
        key = int(np.random.default_rng([self._seed, 4]).integers(2**62))
        return TableModel(self._codings, self._ensemble.mixtures(), laws, key)

    def _learn_column(self, crossed: CrossFitted, column: int) -> Learned:
        values, entries = self._table[:, column], slice(*self._edges[column : column + 2].tolist())
        known = np.flatnonzero(~np.isnan(values))
        known = known[np.argsort(values[known], kind="stable")]
        rows = np.r_[known, len(values) + np.flatnonzero(self._probes.hidden[:, column])]
        moments, filled = crossed.predict(column)
        odds = odds_of_holes(np.delete(filled[: len(values)], entries, axis=1), np.isnan(values))
        examples = Examples(
            values[known],
            odds[known] / odds[known].mean(),
            moments[rows],
            filled[rows],
            self._folds[rows],
            Groups(self._groups.codes[:, rows], self._groups.whole),
        )
        rare, rng = self._rare.among(known, entries), np.random.default_rng([self._seed, 1, column])
        return fit_conditional(self._codings[column], entries.start, examples, rare, rng)
