"""The nonlinear model of a table's rows: every hole's law, and joint draws by the chain rule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.noise import cell_normals, cell_uniforms
from rankfill.threads import Threads
from rankfill.trees.coding import Coding, encode
from rankfill.trees.conditional import ColumnLaw, Learned, Noise, fit_conditional
from rankfill.trees.groups import Groups
from rankfill.trees.matches import RareValues
from rankfill.trees.mixtures import FOLDS, Conditioned, CrossFitted, Ensemble, Mixtures
from rankfill.trees.patterns import training_masks

_PREDICTED_NUMBERS = 2**20
_DRAWN_NUMBERS = 2**23


@dataclass(frozen=True, eq=False)
class TableModel:
    """It answers for (rows, columns) tables with NaN in the holes, each row from itself alone."""

    codings: tuple[Coding, ...]
    mixtures: Mixtures
    conditionals: dict[int, ColumnLaw]
    """Of the columns that were learned. The others only inform those."""
    seed: int

    def predictors(self, table: Array, wanted: Array) -> Iterator[tuple[int, Array, Array, Array]]:
        """For each column with `wanted` holes: itself, their rows, moments and filled rows."""
        encoded, found = encode(self.codings, table), defaultdict(list)
        for batch in self.mixtures.batches(encoded, _PREDICTED_NUMBERS):
            state = Conditioned(self.mixtures, encoded[batch], 1)
            for column in np.flatnonzero(wanted[batch].any(axis=0)).tolist():
                rows, own = np.flatnonzero(wanted[batch, column]), self.conditionals[column]
                found[column].append((rows + batch.start, *state.predict(rows, own.entries)))
        for column, parts in found.items():
            rows, moments, filled = map(np.concatenate, zip(*parts, strict=True))
            yield column, rows, moments, filled

    def draw(
        self,
        table: Array,
        codes: Array,
        wanted: Array,
        order: Array,
        names: Array,
        picks: Array,
        out: Array,
    ) -> None:
        """Draw the `wanted` holes into (picks, rows, columns) `out`, where that is still NaN.

        Columns are taken in `order`, each given the row's observed cells and earlier draws. The
        noise is fixed by the picks and the rows' integer `names`. `codes` are their groups.
        """
        encoded, order = encode(self.codings, table), order[wanted[:, order].any(axis=0)]
        normals = {at: self._normals(at, picks) for at in order.tolist() if at in self.conditionals}
        edges = np.cumsum([0, *(coding.entries for coding in self.codings)]).tolist()
        for batch in self.mixtures.batches(encoded, _DRAWN_NUMBERS, len(picks)):
            state = Conditioned(self.mixtures, encoded[batch], len(picks))
            for column in order[wanted[batch, order].any(axis=0)].tolist():
                rows = np.flatnonzero(wanted[batch, column])
                entries, values = slice(*edges[column : column + 2]), out[:, batch][:, rows, column]
                if np.isnan(values).any():
                    at = names[batch][rows], np.full(len(rows), column), picks
                    groups = codes[:, batch][:, rows]
                    # A row whose group is unknown is a group of its own.
                    keys = np.where(groups < 0, -1 - at[0], groups)
                    shared = [
                        cell_normals(self.seed + 5 + k, own, *at[1:]) for k, own in enumerate(keys)
                    ]
                    noise = Noise(
                        normals[column],
                        cell_uniforms(self.seed + 1, at[1][:1], at[1][:1], picks)[:, 0],
                        np.stack([cell_uniforms(self.seed + k, *at).ravel() for k in (2, 3)]),
                        np.reshape(shared, (len(keys), values.size)),
                    )
                    given = *state.predict(rows, entries), np.tile(groups, len(picks))
                    drawn = self.conditionals[column].draw(*given, noise)
                    values = np.where(np.isnan(values), drawn.reshape(values.shape), values)
                    out[:, batch][:, rows, column] = values
                state.observe(rows, entries, np.nan_to_num(self.codings[column].encode(values)))

    def _normals(self, column: int, picks: Array) -> Array:
        """(picks, classes + 1, any) for the coefficients of each logit, and last of the score."""
        shape = self.codings[column].class_count + 1, len(self.conditionals[column].errors.root) + 1
        places = np.arange(shape[0] * shape[1])
        normals = cell_normals(self.seed, places, np.full(len(places), column), picks)
        normals[:, -1] = 0  # The donors' weights already move the residuals' mean.
        return normals.reshape(len(picks), *shape)


@dataclass(frozen=True, eq=False)
class Probes:
    """Rows with cells hidden, to be predicted without any help from the rows themselves."""

    table: Array
    hidden: Array
    """(rows, columns) which of its holes to predict."""
    places: Array
    """(rows,) where each stands among the training rows; any number if it is not there."""


def fit_table(
    table: Array,
    groups: Groups,
    codings: tuple[Coding, ...],
    learned: list[int],
    probes: Probes,
    seed: int,
    threads: Threads,
) -> tuple[TableModel, dict[int, Learned]]:
    """Learn the columns `learned` from shuffled rows, and predict as `fit_conditional` does.

    `groups` are those of these rows and then of the probes.
    """
    count, edges = len(table), np.cumsum([0, *(coding.entries for coding in codings)])
    encoded, extra = encode(codings, table), encode(codings, probes.table)
    table = np.where(np.isnan(encoded[:, edges[:-1]]), np.nan, table)
    folds = np.r_[np.arange(count), probes.places] % FOLDS
    ensemble, rare = Ensemble.fit(encoded, edges, seed, threads), RareValues.of(encoded)

    def learn(crossed: CrossFitted, column: int) -> Learned:
        known = np.flatnonzero(~np.isnan(table[:, column]))
        known = known[np.argsort(table[known, column], kind="stable")]
        rows = np.r_[known, count + np.flatnonzero(probes.hidden[:, column])]
        moments, filled = crossed.predict(column, rows)
        rng, first = np.random.default_rng([seed, 1, column]), int(edges[column])
        own = (
            table[known, column],
            rare.among(known, slice(first, edges[column + 1])),
            Groups(groups.codes[:, rows], groups.whole),
        )
        return fit_conditional(codings[column], first, *own, moments, filled, folds[rows], rng)

    results: dict[int, Learned] = {}
    masks = training_masks(np.isnan(table), learned, np.random.default_rng([seed, 3]))
    plain = [column for column in learned if all(column not in own for own, _ in masks)]
    for columns, mask in [*masks, *[(plain, np.zeros(table.shape, bool))] * bool(plain)]:
        shown = np.where(np.repeat(mask, np.diff(edges), axis=1), np.nan, encoded)
        crossed = ensemble.cross_fit(np.vstack([shown, extra]), folds, edges, threads)
        results.update(zip(columns, threads.map(partial(learn, crossed), columns), strict=True))
    conditionals = {column: own.law for column, own in results.items()}
    # The factor model's noise is keyed on small offsets of the seed, and this must be independent.
    key = int(np.random.default_rng([seed, 4]).integers(2**62))
    model = TableModel(codings, ensemble.mixtures(), conditionals, key)
    return model, results
