"""A part of a fitted matrix that is small enough to look at, whatever the size of the whole."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import Axis
from rankfill.data.layout import Layout
from rankfill.data.observations import Observations
from rankfill.estimates.base import Posterior
from rankfill.results.columns import categorical
from rankfill.results.fitted import Fitted

_SIDE, _LONGEST_SIDE = 160, 500
_SPARSE = 0.1
_CHUNK = 2**22
_LONGEST_LABEL = 40


@dataclass(frozen=True, eq=False)
class Window:
    """At most `_SIDE`² cells, on rows and columns in their own order. Matrices are (rows, cols)."""

    fit: Fitted

    @property
    def shows_fullest(self) -> bool:
        """Evenly spaced lines of a sparse matrix would cross at almost no observed cell."""
        return self.fit.observations.density < _SPARSE

    @cached_property
    def rows(self) -> Array:
        return self._pick(self.fit.observations.row_counts, self.fit.shape[1])

    @cached_property
    def cols(self) -> Array:
        return self._pick(self.fit.observations.column_counts, self.fit.shape[0])

    @property
    def is_whole(self) -> bool:
        return (len(self.rows), len(self.cols)) == self.fit.shape

    @cached_property
    def by_position(self) -> Fitted:
        """The fit without its labels, which may repeat."""
        return replace(self.fit, layout=Layout.by_position(self.fit.shape))

    @cached_property
    def data(self) -> Array:
        """The observations, with NaN in the holes."""
        rows, cols = np.meshgrid(self.rows, self.cols, indexing="ij")
        return self.fit.observations.at(rows.ravel(), cols.ravel()).reshape(rows.shape)

    @cached_property
    def signal(self) -> Array:
        return np.asarray(self.by_position.predict(self.rows[:, None], self.cols))

    @cached_property
    def completed(self) -> Array:
        fit, types = self.fit, self.fit.inference.types
        if fit.task.censored is not None:  # A fill under a limit is not the signal.
            return np.asarray(self.by_position.completed()[np.ix_(self.rows, self.cols)])
        fills = self.signal.copy()
        for place in np.flatnonzero(self.labelled) if types is not None else ():
            assert types is not None
            chances = fit.level_probabilities(self.rows, self.cols[place])
            fills[:, place] = np.take(types[self.cols[place]].levels, chances.argmax(axis=1))
        return np.where(np.isnan(self.data), fills, self.data)

    @cached_property
    def labelled(self) -> Array:
        """(cols,) which hold labels."""
        return np.isin(self.cols, categorical(self.fit.observations, self.fit.inference.types))

    @cached_property
    def doubt(self) -> Array | None:
        """Each fill's standard deviation, NaN if observed or a label. None for a point estimate."""
        if not isinstance(self.fit.inference.estimate, Posterior):
            return None
        deviations = self.by_position.std(self.rows[:, None], self.cols)
        return np.where(np.isnan(self.data) & ~self.labelled, deviations, np.nan)

    def _pick(self, counts: Array, across: int) -> Array:
        most = min(_LONGEST_SIDE, _SIDE**2 // min(across, _SIDE))
        if len(counts) <= most:
            return np.arange(len(counts))
        if self.shows_fullest:
            return np.sort(np.argpartition(counts, -most)[-most:])
        return np.linspace(0, len(counts) - 1, most).round().astype(np.int64)


def observed_shares(cells: Observations, side: int = 250) -> Array:
    """The observed share of each block, in a grid of at most `side` × `side` over the matrix."""
    height, width = cells.shape
    down, across = min(height, side), min(width, side)
    counts = np.zeros(down * across)
    for start in range(0, cells.count, _CHUNK):
        rows, cols = (
            part[start : start + _CHUNK].astype(np.int64) for part in (cells.rows, cells.cols)
        )
        blocks = rows * down // height * across + cols * across // width
        counts += np.bincount(blocks, minlength=len(counts))
    sizes = np.outer(_block_lengths(height, down), _block_lengths(width, across))
    shares: Array = counts.reshape(down, across) / sizes
    return shares


def _block_lengths(size: int, blocks: int) -> Array:
    return np.diff(-(-np.arange(blocks + 1) * size // blocks)).astype(np.float64)


def label(axis: Axis, position: int, longest: int = _LONGEST_LABEL) -> str:
    """A row's or column's label as one short, printable line."""
    return printable(position if axis.labels is None else axis.labels[position], longest)


def printable(value: object, longest: int = _LONGEST_LABEL) -> str:
    if isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, unit="auto")
    text = "".join(char if char.isprintable() else " " for char in str(value))
    return text if len(text) <= longest else text[: longest - 1] + "…"
