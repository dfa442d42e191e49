"""Bringing chains that searched apart under one specification.

It has every factor and ingredient that any of them found. Each of those has a prior that lets it
fade, so the doubt about them becomes part of the posterior. The chains keep their own factors, and
R-hat sees it if they then disagree.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill.factor.backends.base import Backend
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.likelihoods.ordinal import Ordinal
from rankfill.factor.priors.dynamic import DynamicPrior
from rankfill.factor.selection import rank, search
from rankfill.factor.selection.order import is_dynamic
from rankfill.factor.selection.regressors import regress
from rankfill.factor.specification import Specification
from rankfill.factor.state import State
from rankfill.factor.tails import Tails
from rankfill.factor.terms.field import Field


def merge(states: Sequence[State], data: Backend) -> None:
    """End the searches, in place."""
    for state in states:
        search.anneal(state, data, 1.0)
    fields = [field.axes for state in states if (field := state.term(Field))]
    rows, cols = (any(is_dynamic(state.sides[axis]) for state in states) for axis in (0, 1))
    informed = [any(state.sides[axis].prior.uses_mask for state in states) for axis in (0, 1)]
    spec = replace(
        states[0].spec,
        rank=max(state.rank for state in states),
        ordered=(rows, cols),
        mask=any(informed),
        field=bool(fields),
        heavy_noise=any(state.noise.tails is not None for state in states),
    )
    double = any(
        state.dtype == np.float64 or search.needs_double_precision(state, data) for state in states
    )
    richest = max(states, key=lambda state: state.rank)
    for state in states:
        _extend(state, data, spec, informed, max(fields, key=sum, default=None))
    for state in states:
        if state.rank < richest.rank:
            _borrow_factors(state, richest)
        if double:
            search.to_double_precision(state, data)
    _share_hyperparameters(states)
    if not spec.mask:
        data.drop_mask_features()


def _extend(
    state: State,
    data: Backend,
    spec: Specification,
    informed: list[bool],
    axes: tuple[bool, bool] | None,
) -> None:
    state.spec, state.search = spec, None
    for axis, side in enumerate(state.sides):
        if spec.ordered[axis] and not is_dynamic(side):
            regress(side, data, axis, mask=False)
            side.prior = DynamicPrior.of(side.prior, data.spacings[axis], heavy=spec.heavy_factors)
        elif informed[axis] and not (is_dynamic(side) or side.prior.uses_mask):
            regress(side, data, axis, mask=True)
    if spec.heavy_noise and state.noise.tails is None:
        state.noise.tails = Tails.light(state.residuals)
    field = state.term(Field)
    if axes is not None and (field is None or field.axes != axes):
        state.terms = [term for term in state.terms if term is not field]
        assert isinstance(data, LocalBackend)
        Field.add_to(state, data, axes)


def _borrow_factors(state: State, other: State) -> None:
    """Add the strongest directions of the other chain's factors that this one's do not span."""
    weights, own = np.sqrt(other.noise.cols)[:, None], state.cols.factors[:, 1:]
    theirs = weights * other.cols.factors[:, 1:] * other.rows.factors[:, 1:].std(axis=0)
    theirs -= weights * own @ np.linalg.lstsq(weights * own, theirs)[0]
    vectors, values, _ = np.linalg.svd(theirs, full_matrices=False)
    loadings = (vectors * (values + 1e-3) / weights)[:, : other.rank - state.rank]
    variances = np.mean(loadings**2, axis=0)
    rank.append(state, loadings / np.sqrt(variances), 1 / variances)
    # Its noise had taken in what those factors explain.
    state.noise.cols = np.maximum(state.noise.cols, other.noise.cols)


def _share_hyperparameters(states: Sequence[State]) -> None:
    """Replace what each search estimated, and the sweep leaves alone, by its mean."""
    blocks: list[tuple[list[Any], list[str]]] = [
        ([state.rows.prior for state in states], ["prior_rates"]),
        ([state.cols.prior for state in states], ["prior_rates"]),
        ([state.noise for state in states], ["prior_rate", "min_variance"]),
        ([f.noise for s in states if (f := s.term(Field))], ["prior_rate", "min_variance"]),
    ]
    for holders, names in blocks:
        for name in names if holders else ():
            mean = np.exp(np.mean([np.log(getattr(each, name)) for each in holders], axis=0))
            for each in holders:
                setattr(each, name, mean if np.ndim(mean) else float(mean))
    ordinals = [own for state in states if (own := state.encoding.first(Ordinal))]
    if ordinals:
        shared = replace(ordinals[0], cuts=np.mean([each.cuts for each in ordinals], axis=0))
        encoding = states[0].encoding.replaced(ordinals[0], shared)
        for state in states:
            state.encoding = encoding
