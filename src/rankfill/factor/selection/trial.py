"""Short runs with some cells held out, for the choices that one chain cannot make itself."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Censored, Observations
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.evidence import Evidence
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.posterior import FactorPosterior
from rankfill.factor.sampler import draws_of, kept
from rankfill.factor.selection import empirical_bayes, search
from rankfill.factor.selection.start import attach, start
from rankfill.factor.specification import Specification
from rankfill.factor.state import State
from rankfill.factor.sweep import sweep
from rankfill.threads import Threads

_MOST_CELLS = 40_000
_MOST_HELD_OUT = 20_000
_ENOUGH_SEARCH = 44
_FORGETTING_SWEEPS = 12


@dataclass(frozen=True, eq=False)
class Trial:
    data: LocalBackend
    state: State
    posterior: FactorPosterior


def split(evidence: Evidence, rng: np.random.Generator) -> tuple[Evidence, Observations]:
    """What a trial may see, and the eighth of the observed cells that it is scored on."""
    cells = evidence.cells
    held = np.zeros(cells.count, bool)
    held[rng.choice(cells.count, min(cells.count // 8, _MOST_HELD_OUT), replace=False)] = True
    # A column keeps enough cells to have a scale.
    held &= (cells.column_counts - np.bincount(cells.cols, held, cells.shape[1]) >= 2)[cells.cols]
    return replace(evidence, cells=cells.select(~held)), cells.select(held)


def excerpt(evidence: Evidence) -> Evidence:
    """A block of a large matrix, as square as can be, that a trial affords.

    It is centred on the middle cell, and so lies where cells are.
    """
    cells = evidence.cells
    if cells.count <= _MOST_CELLS:
        return evidence
    area, middle = _MOST_CELLS / cells.density, cells.count // 2
    width = int(min(cells.shape[1], max(area**0.5, area / cells.shape[0]) + 1))
    own = cells.cols[
        cells.row_starts[cells.rows[middle]] : cells.row_starts[cells.rows[middle] + 1]
    ]
    left = int(np.clip(own[len(own) // 2] - width // 2, 0, cells.shape[1] - width))
    rows = cells.rows[(cells.cols >= left) & (cells.cols < left + width)]
    first = max(
        0,
        min(int(rows.searchsorted(cells.rows[middle])) - _MOST_CELLS // 2, len(rows) - _MOST_CELLS),
    )
    top, stop = int(rows[first]), int(rows[first : first + _MOST_CELLS][-1]) + 1

    def inside(where: Observations | Censored) -> Array:
        across = (where.cols >= left) & (where.cols < left + width)
        return np.asarray(across & (where.rows >= top) & (where.rows < stop))

    censored = evidence.censored
    if censored is not None:
        at = inside(censored)
        censored = Censored(censored.rows[at] - top, censored.cols[at], censored.limits[at])
        censored = censored if at.any() else None
    return replace(
        evidence, cells=cells.select(inside(cells)).of_rows(np.arange(top, stop)), censored=censored
    )


def from_scratch(
    evidence: Evidence,
    encoding: Encoding,
    spec: Specification,
    rng: np.random.Generator,
    threads: Threads,
) -> Trial:
    data = evidence.backend(encoding)
    state = start(data, encoding, spec, rng)
    assert state.search is not None
    for _ in range(search.MOST_SWEEPS):
        sweep(state, data, rng, threads)
        if search.review(state, data, rng):
            break
        if state.sweeps >= _ENOUGH_SEARCH and not search.noise_plunges(state.search):
            break
    return _sampled(evidence, data, state, 2, rng, threads)


def from_state(
    evidence: Evidence, state: State, rng: np.random.Generator, threads: Threads
) -> Trial:
    """From a copy of a state that saw more cells, once it has had time to forget them."""
    data, state = evidence.backend(state.encoding), copy.deepcopy(state)
    empirical_bayes.release(state)
    attach(state, data, rng)
    return _sampled(evidence, data, state, _FORGETTING_SWEEPS, rng, threads)


def _sampled(
    evidence: Evidence,
    data: LocalBackend,
    state: State,
    warmup: int,
    rng: np.random.Generator,
    threads: Threads,
) -> Trial:
    draws = []
    for index in range(-warmup, 16 if data.cells.count > 20_000 else 24):
        sweep(state, data, rng, threads)
        if index >= 0:
            draws.append(copy.deepcopy(kept(state)))
    stacked = {name: np.array([[draw[name] for draw in draws]]) for name in draws[0]}
    posterior = FactorPosterior(draws_of(stacked, data, 0), state.encoding, evidence.censored)
    return Trial(data, state, posterior.with_evidence(evidence.cells))
