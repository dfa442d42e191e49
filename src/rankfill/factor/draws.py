"""The posterior of the latent cells as stored draws of the factors."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.cold_start import Regressors
from rankfill.factor.latent import Marginal
from rankfill.factor.quantised import Stored, of_lines
from rankfill.kernels.draws import paired_signal
from rankfill.kernels.noise import cell_uniforms

_BATCH_NUMBERS = 2**20
_AVERAGED_DRAWS = 96


@dataclass(frozen=True, eq=False)
class TermDraws:
    index: Array | None
    """(rows,) the line of each row, or None if each has its own."""
    values: Array
    """(draws, lines, columns)."""

    def at(self, picks: Array | slice, rows: Array | slice) -> tuple[Array | slice, Array | slice]:
        return picks, rows if self.index is None else self.index[rows]


@dataclass(frozen=True, eq=False)
class FactorDraws:
    """signal_ij = a_i + b_j + u_i·v_j + Σ terms_ij, in draws that run chain after chain.

    An unseen row or column is, in each draw, that of an observed cell chosen at random.
    """

    chains: int
    left: Stored
    """(draws, rows, 1 + rank): offsets, then factors."""
    right: Stored
    """(draws, columns, 1 + rank)."""
    row_variances: Array
    """(draws, rows); a cell's noise variance is this times `column_variances` times a tail."""
    column_variances: Array
    tails: Array
    """(2, classes): multipliers of the noise variance, and their probabilities."""
    measured: Array
    """(columns,) where the tails apply."""
    seed: int
    terms: tuple[TermDraws, ...] = ()
    regressors: Regressors | None = None
    """Of the rows."""
    counts: tuple[Array, Array] | None = None
    """The cells of each row, and of each column. None takes them as equal."""
    rows_known: tuple[int, Array, Array] | None = field(default=None, repr=False)
    """The first of some whole rows, and the means and variances of their signal."""

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.chains, len(self.left) // self.chains

    def marginal(self, rows: Array, cols: Array) -> Marginal:
        """The signal is taken to be normal, with the moments of its draws."""
        count = len(self.left)
        if self.rows_known is not None:
            mean, variance = (each[rows - self.rows_known[0], cols] for each in self.rows_known[1:])
        else:
            (mean, variance), step = np.empty((2, len(rows))), 1 + _BATCH_NUMBERS // count
            for part in (slice(start, start + step) for start in range(0, len(rows), step)):
                draws = self.signal(rows[part], cols[part], np.arange(count))
                mean[part] = draws.mean(axis=0, dtype=np.float64)
                draws -= mean[part].astype(draws.dtype)
                variance[part] = np.einsum("sc,sc->c", draws, draws) / count
        return self.marginal_from(mean, variance, rows, cols)

    def marginal_from(self, mean: Array, variance: Array, rows: Array, cols: Array) -> Marginal:
        """From the draws' moments. A further draw, given these, has a Student t's variance."""
        count = len(self.left)
        variance = variance * (count + 1) / max(count - 3, 1)
        return Marginal(mean, variance, self.noise(rows, cols), self.tails[1])

    def noise(self, rows: Array, cols: Array) -> Array:
        multipliers = np.where(self.measured[cols], self.tails[0, :, None], 1)
        return np.asarray(self.line_noise[0][rows] * self.line_noise[1][cols] * multipliers)

    def block(self, start: int, stop: int) -> FactorDraws:
        """With the moments of whole rows from matrix products, which are far quicker."""
        count, shape = len(self.left), (stop - start, self.right.shape[1])
        total, squares, first = np.zeros(shape), np.zeros(shape), np.zeros(0)
        step = max(1, _BATCH_NUMBERS // total.size)
        for picks in (slice(at, at + step) for at in range(0, count, step)):
            draws = self.left[picks, start:stop] @ self._loadings[picks]
            draws += self.right[picks, None, :, 0]
            for term in self.terms:
                draws += term.values[term.at(picks, slice(start, stop))]
            first = first if first.size else draws[0].copy()  # Centring keeps the digits.
            draws -= first
            total += draws.sum(axis=0)
            squares += np.einsum("sij,sij->ij", draws, draws)
        variance = (squares / count - (total / count) ** 2).clip(0)
        block = replace(self, rows_known=(start, first + total / count, variance))
        vars(block)["line_noise"] = self.line_noise
        return block

    @cached_property
    def _loadings(self) -> Array:
        """(draws, 1 + rank, columns): 1, which the rows' offsets multiply, then the factors."""
        loadings = self.right[:].transpose(0, 2, 1).copy()
        loadings[:, 0] = 1
        return loadings

    @cached_property
    def line_noise(self) -> tuple[Array, ...]:
        """(lines + 1,) mean variances by row and by column, and last of an unseen line."""
        variances = (self.row_variances, self.column_variances)
        means = (each.mean(axis=0, dtype=np.float64) for each in variances)
        return tuple(np.append(mean, mean.mean()) for mean in means)

    @property
    def column_noise(self) -> Array:
        """(columns,) standard deviations in an average row."""
        inflation = np.where(self.measured, self.tails[0] @ self.tails[1], 1)
        return np.asarray(np.sqrt(self.line_noise[0][-1] * self.line_noise[1][:-1] * inflation))

    def signal(self, rows: Array, cols: Array, picks: Array | None = None) -> Array:
        count = len(self.left)
        if picks is None:
            picks = np.linspace(0, count - 1, min(count, _AVERAGED_DRAWS))
        picks = np.array(picks, np.int64)
        rows, cols = self._seen(rows, 0, picks), self._seen(cols, 1, picks)
        draws = self._products(rows, cols, picks % count)
        for term in self.terms:
            draws += term.values[*term.at(picks[:, None] % count, rows), cols]
        return draws

    def _products(self, rows: Array, cols: Array, picks: Array) -> Array:
        """As `paired_signal`."""
        if isinstance(self.left, np.ndarray) and isinstance(self.right, np.ndarray):
            return paired_signal(self.left, self.right, rows, cols, picks)
        out = np.empty((len(picks), rows.shape[1]), self.left.dtype)
        places = np.arange(rows.shape[1])[None]
        for at, pick in enumerate(picks):
            sides = ((self.left, rows), (self.right, cols))
            left, right = (of_lines(side, pick, lines[at % len(lines)]) for side, lines in sides)
            out[at] = paired_signal(left[None], right[None], places, places, 0 * picks[:1])
        return out

    def spread(self, rows: Array, cols: Array, picks: Array) -> Array:
        stored = picks[:, None] % len(self.left)
        variances = self.row_variances[stored, self._seen(rows, 0, picks)].astype(np.float64)
        variances *= self.column_variances[stored, self._seen(cols, 1, picks)]
        if self.tails.shape[1] > 1:
            shares = cell_uniforms(self.seed + 1, rows, cols, picks) * self.measured[cols]
            variances *= self.tails[0, np.cumsum(self.tails[1])[:-1].searchsorted(shares)]
        return np.asarray(np.sqrt(variances))

    def uniforms(self, rows: Array, cols: Array, picks: Array) -> Array:
        return cell_uniforms(self.seed, rows, cols, picks)

    def _seen(self, lines: Array, axis: int, picks: Array) -> Array:
        """(picks, cells) positions with unseen ones replaced; (1, cells) if there is none."""
        seen = np.array(lines[None], np.int64)
        if (lines >= 0).all():
            return seen
        count, first = (self.right if axis else self.left).shape[1], np.zeros(1, np.int64)
        ends = np.cumsum(np.ones(count) if self.counts is None else self.counts[axis])
        shares = cell_uniforms(self.seed + 2 + axis, first, first, picks)
        stand_ins = ends.searchsorted(shares * ends[-1], "right")
        return np.where(seen >= 0, seen, stand_ins)
