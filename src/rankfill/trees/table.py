"""The nonlinear model of a table's rows: every hole's law, and joint draws by the chain rule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels.noise import cell_normals, cell_uniforms
from rankfill.trees.coding import Coding, encode
from rankfill.trees.conditional import ColumnLaw, Noise
from rankfill.trees.mixtures import Conditioned, Mixtures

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

    def centres(self, table: Array, codes: Array, columns: Array) -> Array:
        """(rows,) the regression's value for one hole of each row, whose groups are `codes`."""
        out, wanted = np.empty(len(table)), columns[:, None] == np.arange(table.shape[1])
        for column, rows, moments, filled in self.predictors(table, wanted):
            prediction = self.conditionals[column].regression.predict(
                moments, filled, codes[:, rows]
            )
            out[rows] = self.codings[column].values(prediction.centres)
        return out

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
        laws = {at: self.conditionals[at] for at in order.tolist() if at in self.conditionals}
        normals = {at: law.normals(self.seed, picks) for at, law in laws.items()}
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
                        cell_normals(self.seed + 6 + k, own, *at[1:]) for k, own in enumerate(keys)
                    ]
                    noise = Noise(
                        normals[column],
                        cell_uniforms(self.seed + 1, at[1][:1], at[1][:1], picks)[:, 0],
                        np.stack([cell_uniforms(self.seed + k, *at).ravel() for k in (2, 3)]),
                        np.reshape(shared, (len(keys), values.size)),
                    )
                    given = *state.predict(rows, entries), np.tile(groups, len(picks))
                    drawn = laws[column].draw(*given, noise)
                    values = np.where(np.isnan(values), drawn.reshape(values.shape), values)
                    out[:, batch][:, rows, column] = values
                state.observe(rows, entries, np.nan_to_num(self.codings[column].encode(values)))
