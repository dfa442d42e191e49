"""From the chains' stored draws to a posterior, and the numbers that summarise it."""

from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.estimates.factors import FactorPosterior
from rankfill.estimates.scale import Scale
from rankfill.gibbs import tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.linalg.factors import singular_basis
from rankfill.mcmc.sampler import Run


def posterior_of(run: Run[Any], problem: Problem, scale: Scale, seed: int) -> FactorPosterior:
    draws = {
        name: each.reshape(each.shape[0] * each.shape[1], *each.shape[2:])
        for name, each in run.draws.items()
    }
    return FactorPosterior(
        chains=len(run.states),
        left=draws["rows"],
        right=draws["cols"],
        row_variances=draws["row_variances"],
        column_variances=draws["column_variances"],
        tails=tails.tame(draws["shares"].mean(axis=0) if "shares" in draws else None),
        frame=problem.frame,
        scale=scale,
        seed=seed % 2**62,
        field=draws.get("field"),
    )


def noise_of(posterior: FactorPosterior, counts: Array, *, shared: bool) -> float | Array:
    """In the data's units, wild cells left out: (columns,), or pooled over the cells if shared."""
    spreads = posterior.column_noise * np.abs(posterior.frame.slope[:-1])
    return float(np.sqrt(np.average(spreads**2, weights=counts))) if shared else np.asarray(spreads)


def spectrum(state: State) -> Array:
    """(rank,) singular values of one draw's product of factors."""
    if state.rank == 0:
        return np.zeros(0)
    return singular_basis(state.rows.factors[:, 1:], state.cols.factors[:, 1:])[1]
