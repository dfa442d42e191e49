"""A first state, and a state carried over to other cells of the same matrix."""

import numpy as np

from rankfill.factor.backends.base import Backend
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.noise import MIN_SHAPES, Noise
from rankfill.factor.priors.dynamic import DynamicPrior
from rankfill.factor.priors.normal import NormalPrior
from rankfill.factor.selection import search
from rankfill.factor.selection.history import History
from rankfill.factor.selection.regressors import regress
from rankfill.factor.specification import Specification
from rankfill.factor.state import Side, State
from rankfill.factor.tails import Tails
from rankfill.factor.terms.groups import GroupEffects
from rankfill.threads import Threads

_GROSS = 8.0
_SINGLE = np.dtype(np.float32)


def start(
    data: Backend, encoding: Encoding, spec: Specification, rng: np.random.Generator
) -> State:
    """Offsets of zero and no factors."""
    sides = []
    for lines, spacing, ordered, learned in zip(
        data.shape,
        data.spacings,
        spec.ordered,
        [(spec.row_offsets, True), (spec.shared_units, False)],
        strict=True,
    ):
        gamma, weights = (spec.prior_shape, np.ones(2) / 99), np.ones(lines, _SINGLE)
        prior = NormalPrior(
            np.zeros(1), np.ones(1), learned, *gamma, weights, np.inf, spec.heavy_factors
        )
        if ordered and lines > 2:
            prior = DynamicPrior.of(prior, spacing, heavy=spec.heavy_factors)
        sides.append(Side(np.zeros((lines, 1), _SINGLE), prior))
    if not spec.row_offsets:
        sides[0].prior.precision[0] = 1e8
    noise, known = Noise.even(data.shape, 1.0), ~np.isnan(data.known_noise)
    noise.cols[known] = data.known_noise[known] ** -2
    if not spec.shared_units:
        noise.shapes = (np.inf, MIN_SHAPES[1])
    state = State(spec, encoding, sides[0], sides[1], noise, np.zeros(0, _SINGLE), search=History())
    attach(state, data, rng)
    search.anneal(state, data, search.unexplained(state, data))
    # Until there are factors, an unusual row looks like several outliers, and would stay so.
    # Only cells far beyond their columns are discounted meanwhile.
    if spec.heavy_noise is not False and not data.noise_given and data.reach > _GROSS:
        noise.tails, sizes = Tails.light(state.residuals), np.abs(state.residuals)
        noise.tails.weights, noise.tails.held = (_GROSS / sizes.clip(_GROSS)) ** 4, True
    return state


def attach(state: State, data: Backend, rng: np.random.Generator) -> None:
    """Bring all that the state holds by cell into line with `data`."""
    if state.search is not None:
        state.search.unchanged, state.search.settled = 0, False
    for axis, side in enumerate(state.sides):
        regress(side, data, axis, mask=side.prior.uses_mask)
        if side.prior.regression is not None:
            side.prior.update_means(side.factors, rng)
    if not isinstance(data, LocalBackend):
        return

    fitted = {term.which: term for term in state.terms if isinstance(term, GroupEffects)}
    state.terms = [term for term in state.terms if not isinstance(term, GroupEffects)]
    for which, groups in enumerate(data.groups):
        state.terms.insert(which, fresh := GroupEffects.flat(data, which, state.dtype))
        if which in fitted:
            fresh.values[groups.codes] = fitted[which].values[fitted[which].index]
            fresh.spreads = fitted[which].spreads
    data.refresh(state)
    if (tails := state.noise.tails) is not None:
        # Without their classes, outliers would bend the factors in the next sweep.
        state.noise.tails = Tails(tails.shares, np.ones_like(state.residuals))
        state.noise.tails.update(data.residuals(state, rng, Threads()).classes(), rng)
