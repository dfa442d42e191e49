"""From observed cells, through an encoding, to the backend that the sweep reads."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Censored, Observations
from rankfill.factor.backends.base import Groups
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.likelihoods.base import PROBIT_VARIANCE
from rankfill.factor.likelihoods.encoding import Encoding


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that is known of a matrix, in the data's units."""

    cells: Observations
    censored: Censored | None = None
    noise: Array | None = None
    """(columns,) known standard deviations."""

    def backend(self, encoding: Encoding) -> LocalBackend:
        latent, bins = encoding.encode(self.with_limits())
        rows, cols = self.cells.features
        latent = replace(latent, features=(rows, cols and cols.take(encoding.owners)))
        censored = np.arange(0)
        if self.censored is not None:
            censored = latent.locate(self.censored.rows, self.censored.cols)
        cuts, information, slopes, steps = encoding.latent_columns
        known = np.where(cuts == 1, np.sqrt(PROBIT_VARIANCE), np.nan)
        if self.noise is not None:
            given = self.noise[encoding.owners] / np.where(slopes > 0, slopes, 1)
            known = np.where((cuts > 0) | ~(given > 0), np.sqrt(PROBIT_VARIANCE), given)
        # Rounding is noise that no model can explain.
        steps = steps[(cuts == 0) & (latent.column_counts > 0)]
        least = 0.02 * float(np.quantile(steps, 0.25)) ** 2 if len(steps) else 0.0
        down, across = self.cells.times
        return LocalBackend(
            latent,
            known,
            cuts == 0,
            information,
            bins,
            censored=censored[censored >= 0],
            groups=self._groups(encoding),
            noise_given=self.noise is not None,
            min_variance=max(least, 1e-15),
            times=(down, None if across is None else across[encoding.owners]),
        )

    def with_limits(self) -> Observations:
        """The observed cells and the censored, which hold their limits."""
        cells, censored = self.cells, self.censored
        if censored is None:
            return cells
        pairs = (
            (cells.rows, censored.rows),
            (cells.cols, censored.cols),
            (cells.values, censored.limits),
        )
        rows, cols, values = (np.concatenate(pair) for pair in pairs)
        order = np.argsort(rows.astype(np.int64) * cells.shape[1] + cols, kind="stable")
        return replace(cells, rows=rows[order], cols=cols[order], values=values[order])

    def _groups(self, encoding: Encoding) -> tuple[Groups, ...]:
        groups, everywhere = [], np.ones(len(encoding.owners), bool)
        # A label that is a predictor must not explain itself, nor two such labels each other.
        elsewhere = ~np.isin(encoding.owners, encoding.predictors)
        for at, (codes, count) in enumerate(
            zip(encoding.labellings(self.cells), encoding.group_counts, strict=True)
        ):
            alone = codes < 0  # A row without a label is a group of its own.
            codes = np.where(alone, count + np.cumsum(alone) - 1, codes).astype(np.int32)
            columns = everywhere if at < len(self.cells.groups) else elsewhere
            groups.append(Groups(codes, count + int(alone.sum()), columns))
        return tuple(groups)
