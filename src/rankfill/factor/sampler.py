"""The sweep and its selection, in the form that the chain driver runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.observations import Observations
from rankfill.factor import tails
from rankfill.factor.backends.base import Backend
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.cold_start import Regressors
from rankfill.factor.draws import FactorDraws, TermDraws
from rankfill.factor.likelihoods.encoding import Encoding, first_cuts
from rankfill.factor.quantised import Quantised, quantise
from rankfill.factor.selection import empirical_bayes, search
from rankfill.factor.selection.empirical_bayes import Averages
from rankfill.factor.selection.merge import merge
from rankfill.factor.selection.rank import FEW_LINES
from rankfill.factor.selection.start import start
from rankfill.factor.specification import Specification
from rankfill.factor.state import State
from rankfill.factor.sweep import sweep
from rankfill.mcmc.sampler import Phase, Plan, Statistics
from rankfill.mcmc.store import DEFAULT_BUDGET, NEEDED_DRAWS

_TRACED_CELLS = 5_000
THREADED_CELLS = 20_000
_DITHER = 0.5
"""In a table, a factor that one column has alone cannot be told from that column's noise. Its
share drifts without changing any value's law, so watched cells there carry half their noise."""
_NEGLIGIBLE = 0.005
"""Probabilities under this count as equal when convergence is judged."""


def working_bytes(cells: Observations, rank: int, chains: int, cell_bytes: int | None) -> int:
    """About what a run needs beyond its data and its stored draws. Shards need `cell_bytes`."""
    by_cell = 24 + 8 * chains if cell_bytes is None else cell_bytes
    return by_cell * cells.count + sum(cells.shape) * (400 + 24 * chains * (rank + 1))


@dataclass(frozen=True, eq=False)
class FactorSampler:
    data: Backend
    encoding: Encoding
    spec: Specification
    watched: tuple[Array, Array]
    """Rows and columns of the data."""
    head_start: State | None = None
    """A state whose search the first chain continues."""
    memory: int | None = None
    """The budget for stored draws, if one was given."""

    @property
    def plan(self) -> Plan:
        count = self.data.cells.count
        most = int(np.clip(2e8 / count, 400, 2000))  # Enough for all but a stuck chain.
        threaded = count >= THREADED_CELLS
        portable = isinstance(self.data, LocalBackend)
        lengths = (4, 64) if self.data.is_large else (16, 100)
        return Plan(*lengths, most, search.MOST_SWEEPS, threaded, discard=True, portable=portable)

    def start(self, rng: np.random.Generator) -> State:
        return start(self.data, self.encoding, self.spec, rng)

    def starts(self, rngs: Sequence[np.random.Generator]) -> list[State]:
        return [self.head_start or self.start(rngs[0]), *map(self.start, rngs[1:])]

    def merge(self, states: Sequence[State]) -> bool:
        if states[0].averages:
            empirical_bayes.hold(states)
            return True
        merge(states, self.data)
        if self.data.is_large:  # The search's scratch arrays make way for the stored draws.
            memory.release()
        crowded = NEEDED_DRAWS * 4 * max(self.data.shape) * states[0].rank > (
            self.memory or DEFAULT_BUDGET
        )
        if crowded and all(self.data.allows_rounding(state) for state in states):
            for state in states:
                state.quantised = int(np.argmax(self.data.shape))
        if not empirical_bayes.is_needed(states[0].spec, self.data):
            return True
        for state in states:
            state.averages = Averages()
        return False

    def step(
        self, state: State, rng: np.random.Generator, phase: Phase
    ) -> tuple[State, Statistics]:
        sweep(state, self.data, rng, phase.threads)
        if state.averages:
            return state, {"settled": state.averages.add(state)}
        if phase.stage == "select":
            return state, {"settled": search.review(state, self.data, rng)}
        if min(self.data.shape) <= FEW_LINES or not self.spec.shared_units:
            state.dither = _DITHER * rng.standard_normal(len(self.watched[0]))
        return state, {"noise": self._realised_noise(state)}

    def _realised_noise(self, state: State) -> float:
        """The root mean square of this draw's residuals in the data's units, outliers left out."""
        _, cols, residuals, weights = self.data.sample(state, _TRACED_CELLS)
        slopes = self.encoding.latent_columns[2][cols]
        counted = slopes > 0
        if len(weights):
            counted &= weights > 0.5 / tails.VARIANCES[tails.PREDICTED - 1]
        errors = (residuals * slopes)[counted]
        return float(np.sqrt(errors @ errors / max(len(errors), 1)))

    def watch(self, state: State) -> Array:
        """The signal; under a probit, whose scale is arbitrary, the level's expected position."""
        rows, cols, probit, places = self._watched
        signal = state.signal(rows, cols) + state.dither / np.sqrt(state.noise.cols[cols])
        signal *= self.data.cells.column_counts[cols] > 0
        if len(probit):
            scores = signal[probit, None] - state.encoding.edges[places]
            above = ndtr(scores * np.sqrt(state.noise.cols[cols[probit], None]))
            signal[probit] = above.clip(_NEGLIGIBLE, 1 - _NEGLIGIBLE).sum(axis=1)
        return signal

    @cached_property
    def _watched(self) -> tuple[Array, Array, Array, Array]:
        """Latent rows and columns; which are under a probit; where their cuts are in the edges."""
        (rows, cols), encoding = self.watched, self.encoding
        further = (np.diff(encoding.extras)[cols] > 0) & (rows % 2 == 1)
        cols = np.where(further, encoding.extras[cols], cols)
        counts = encoding.latent_columns[0][cols].astype(int)
        probit = np.flatnonzero((counts > 0) & (self.data.cells.column_counts[cols] > 0))
        first = first_cuts(encoding.edges, self.data.column_bins[cols[probit]])
        places = first[:, None] + np.minimum(np.arange(counts.max()), counts[probit, None])
        return rows, cols, probit, places

    def keep(self, state: State) -> dict[str, Array]:
        return kept(state)


def kept(state: State) -> dict[str, Array]:
    """What a stored draw holds."""
    noise, draw = state.noise, {"rows": state.rows.factors, "cols": state.cols.factors}
    draw["row_variances"] = (1 / noise.rows).astype(np.float32)
    draw["column_variances"] = (1 / noise.cols).astype(np.float32)
    if noise.tails is not None:
        draw["shares"] = noise.tails.shares
    for axis, side in enumerate(state.sides):
        if side.prior.regression is not None:
            draw[f"slopes {axis}"] = side.prior.regression.slopes.astype(state.dtype)
            if side.prior.regression.design.unknown_masks:  # Room for `Regressors.fill_in`.
                draw |= {name: np.pad(draw[name], ((0, 0), (0, 1))) for name in ("rows", "cols")}
    if state.quantised is not None:
        name = ("rows", "cols")[state.quantised]
        draw |= {f"quantised {part}": own for part, own in quantise(draw.pop(name)).items()}
    return draw | {f"term {at}": term.values for at, term in enumerate(state.terms)}


def draws_of(stored: Mapping[str, Array], data: Backend, seed: int) -> FactorDraws:
    """From (chains, draws, ...) arrays of what `kept` gives. Group effects are the first terms."""
    flat: dict[str, Any] = {
        name: each.reshape(-1, *each.shape[2:]) for name, each in stored.items()
    }
    for name in {"rows", "cols"} - set(flat):
        flat[name] = Quantised(*(flat[f"quantised {part.name}"] for part in fields(Quantised)))
    indices = dict(enumerate(groups.codes for groups in data.groups))
    terms = [name for name in flat if name.startswith("term")]
    regressors = [_regressors(flat, data, axis, seed) for axis in (0, 1)]
    return FactorDraws(
        chains=len(stored["row_variances"]),
        left=flat["rows"],
        right=flat["cols"],
        row_variances=flat["row_variances"],
        column_variances=flat["column_variances"],
        tails=tails.predicted(flat["shares"].mean(axis=0) if "shares" in flat else None),
        measured=data.measured,
        seed=seed % 2**62,
        terms=tuple(TermDraws(indices.get(at), flat[name]) for at, name in enumerate(terms)),
        regressors=regressors[0],
        counts=data.counts,
    )


def _regressors(flat: dict[str, Any], data: Backend, axis: int, seed: int) -> Regressors | None:
    """A side's regression, which this adds to the draws of its lines without cells."""
    if (slopes := flat.get(f"slopes {axis}")) is None:
        return None
    features, counts = data.cells.features[axis], data.counts[axis]
    masked = slopes.shape[1] > (0 if features is None else len(features.groups))
    found = Regressors.of(slopes, counts, features, data.mask_features[axis] if masked else None)
    if not counts.all():
        sides = flat["rows"], flat["cols"]
        found.fill_in(sides[axis], sides[1 - axis], data, axis, seed)
    return found
