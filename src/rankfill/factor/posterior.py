"""The one predictive law of a factor model: the latent posterior, seen through the likelihoods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from rankfill.arrays import Array
from rankfill.data.cells import expanded
from rankfill.data.observations import Censored, Observations
from rankfill.data.units import thinned
from rankfill.estimates.base import Target
from rankfill.factor.conditional import Conditional, Transposed
from rankfill.factor.draws import FactorDraws
from rankfill.factor.evidence import Evidence
from rankfill.factor.latent import Latents, normal_below
from rankfill.factor.likelihoods.base import Likelihood, Query
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.likelihoods.numeric import Numeric
from rankfill.factor.new_rows import RowLaw
from rankfill.factor.rows import row_cells
from rankfill.kernels.condition import RowCells

_CHUNK_CELLS = 2**14
_EVIDENCE_CELLS = 20_000
_CENSORED_DRAWS = 400

Answer = Callable[[Likelihood, Query], Array]


@dataclass(frozen=True, eq=False)
class FactorPosterior:
    latents: Latents
    encoding: Encoding
    censored: Censored | None = None
    tail_doubt: float = 0.0
    """ω. Depths under a limit are stretched by a factor for each column, log-normal with mean 1.

    The data say nothing of that factor, since any shape of the unseen tail fits them alike.
    """

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self.latents.draw_shape

    def mean(self, rows: Array, cols: Array) -> Array:
        return np.asarray(self._ask(lambda own, query: own.moments(query)[0], rows, cols, 1)[0])

    def mean_rows(self, start: int, stop: int) -> Array:
        rows, cols = np.indices((stop - start, len(self.encoding.types) - 1))
        block = FactorPosterior(self.latents.block(start, stop), self.encoding)
        return block.mean(start + rows.ravel(), cols.ravel()).reshape(rows.shape)

    def expected(self, rows: Array, cols: Array) -> Array:
        means = self.mean(rows, cols)[None]
        return np.asarray(self._under_limits(means, rows, cols, lambda draws: draws.mean(0))[0])

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        if of == "signal":
            return np.asarray(self._ask(lambda own, query: own.signal_std(query), rows, cols, 1)[0])
        stds = self._ask(lambda own, query: np.sqrt(own.moments(query)[1]), rows, cols, 1)
        return np.asarray(self._under_limits(stds, rows, cols, lambda draws: draws.std(0))[0])

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        def answer(own: Likelihood, query: Query) -> Array:
            return (own.quantile if of == "value" else own.signal_quantile)(query, shares)

        out = self._ask(answer, rows, cols, len(shares))
        if of == "signal":
            return out
        return self._under_limits(out, rows, cols, lambda draws: np.quantile(draws, shares, axis=0))

    def probabilities(self, rows: Array, column: int) -> Array:
        ((own, _, query),) = self.encoding.queries(
            self.latents, np.zeros(1, int), np.full(1, column)
        )
        depth, cols = own.probabilities(query).shape[1], np.full(len(rows), column)
        return self._ask(lambda own, query: own.probabilities(query).T, rows, cols, depth).T

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        def answer(own: Likelihood, query: Query) -> Array:
            return (own.sample if of == "value" else own.signal)(query, picks)

        out = self._ask(answer, rows, cols, len(picks))
        return out if of == "signal" else self._under_limits(out, rows, cols, np.asarray, picks)

    def new_rows(self) -> NewRows:
        """What the fit knows of rows that it has not seen, without those that it has."""
        latents, counts = self.latents, self.encoding.group_counts
        if isinstance(latents, Conditional):
            return NewRows(latents.law, self.encoding)
        draws = latents.inner.as_draws() if isinstance(latents, Transposed) else latents
        assert isinstance(draws, FactorDraws)
        return NewRows(RowLaw.of(draws, counts), self.encoding)

    def with_evidence(self, cells: Observations) -> FactorPosterior:
        """With each inferred bound weighed against the observed cells."""
        sample, encoding = thinned(cells, _EVIDENCE_CELLS), self.encoding
        for own, _, query in encoding.queries(self.latents, sample.rows, sample.cols):
            encoding = encoding.replaced(own, own.with_evidence(query, cells.count / sample.count))
        if self.censored is not None:
            rows, cols = self.censored.rows, self.censored.cols
            some = np.random.default_rng(0).permutation(len(rows))[:_EVIDENCE_CELLS]
            ((own, _, query),) = encoding.queries(self.latents, rows[some], cols[some])
            assert isinstance(own, Numeric)
            encoding = encoding.replaced(own, replace(own, bounds=own.bounds.with_censored(query)))
        return replace(self, encoding=encoding)

    def _ask(self, answer: Answer, rows: Array, cols: Array, depth: int) -> Array:
        """(depth, cells) from each cell's own likelihood."""
        out = np.empty((depth, len(rows)))
        for start in range(0, len(rows), _CHUNK_CELLS):
            part = slice(start, start + _CHUNK_CELLS)
            asked, latents = (rows[part], cols[part]), self.latents
            if isinstance(latents, Conditional | Transposed):
                latents = latents.about(*asked)
            for own, cells, query in self.encoding.queries(latents, *asked):
                out[:, start + cells] = answer(own, query)
        return out

    def _under_limits(
        self,
        out: Array,
        rows: Array,
        cols: Array,
        summary: Callable[[Array], Array],
        picks: Array | None = None,
    ) -> Array:
        """Replace the answers for censored cells by a summary of their truncated draws."""
        if self.censored is None:
            return out
        known, places = self._censored_places, self._places(rows, cols)
        found = known.searchsorted(places).clip(max=len(known) - 1)
        under = np.flatnonzero((known[found] == places) & (cols >= 0))
        picks = self._censored_picks if picks is None else picks
        for part in np.array_split(under, 1 + len(under) * len(picks) // 2**20):
            for own, _, query in self.encoding.queries(self.latents, rows[part], cols[part]):
                assert isinstance(own, Numeric)
                at, limits = (query.rows, query.cols, picks), self.censored.limits[found[part]]
                signal, spread = self.latents.signal(*at), self.latents.spread(*at)
                room = (own.transform.forward(limits, query.types) - signal) / spread
                depth = spread * (room - normal_below(room, self.latents.uniforms(*at)))
                scores = ndtri(self.latents.uniforms(0 * query.rows - 2, query.cols, picks))
                stretch = np.exp(self.tail_doubt * (scores - self.tail_doubt / 2))
                z = signal + spread * room - stretch * depth
                out[:, part] = summary(np.minimum(own.link(z, query), limits))
        return out

    @property
    def _censored_picks(self) -> Array:
        stored = int(np.prod(self.draw_shape))
        return np.arange(stored * -(-_CENSORED_DRAWS // stored))

    def _places(self, rows: Array, cols: Array) -> Array:
        return np.asarray(rows.astype(np.int64) * len(self.encoding.types) + cols)

    @cached_property
    def _censored_places(self) -> Array:
        assert self.censored is not None
        return self._places(self.censored.rows, self.censored.cols)


@dataclass(frozen=True, eq=False)
class NewRows:
    law: RowLaw
    encoding: Encoding

    def condition(self, cells: Observations) -> FactorPosterior:
        """The posterior of new rows, each given its own cells alone."""
        rows = row_cells(Evidence(cells), self.encoding)
        features = None
        if (trend := self.law.trend) is not None:
            features = trend.regressors.of_rows(cells)
            rows = rows._replace(shifts=trend.at(features, expanded(rows.starts), rows.cols))
        return FactorPosterior(self._no_rows.of_rows(rows, features), self.encoding)

    @cached_property
    def _no_rows(self) -> Conditional:
        nothing = np.zeros(0, np.int32)
        cells = RowCells(np.zeros(1, np.int64), nothing, nothing, nothing, nothing, nothing)
        return Conditional(self.law, self.encoding, cells)
