"""`NormalProduct`: its options, and the course of a fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.errors import InputError
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.posterior import FactorPosterior
from rankfill.factor.sampler import draws_of
from rankfill.linalg.factors import singular_basis
from rankfill.mcmc.diagnostics import watched_cells
from rankfill.mcmc.driver import run_chains
from rankfill.models.base import Inference, Task
from rankfill.models.factor_options import check_rank, check_task
from rankfill.models.noise_level import noise_level
from rankfill.models.normal_product.sampler import ProductSampler
from rankfill.models.priors import Penalty, check_penalty
from rankfill.stats.matching import matching_factor_variance

_MOST_WORK = 1e12
"""Multiplications in one sweep. Beyond this a run would take days."""


@dataclass(frozen=True)
class NormalProduct:
    """X = UVᵀ with normal factors, whose variance gives X its mean nuclear norm under NND(λ/γ).

    The noise γ is as for `NuclearNorm`. A Gibbs sweep costs cells × rank², and a job of over 10¹²
    such steps is refused.

    Parameters
    ----------
    rank
        The number of factors; the shorter side of the matrix if left out.
    penalty
        λ, or its prior: "half-cauchy", "paper" or a `GammaPrior`.
    center
        Whether to subtract the mean of the observed cells first.

    Examples
    --------
    >>> fit = rf.fit(holed, rf.NormalProduct(rank=3), noise=0.2)
    """

    rank: int | None = None
    penalty: Penalty = "half-cauchy"
    center: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "rank", check_rank(self.rank, least=1))
        object.__setattr__(self, "penalty", check_penalty(self.penalty))
        if not isinstance(self.center, bool | np.bool_):
            raise InputError(f"center must be True or False, not {self.center!r}.")

    def infer(self, task: Task) -> Inference:
        cells, settings = task.observations, task.settings
        rank, width = self.rank or min(cells.shape), cells.shape[1]
        if task.censored is not None:
            raise InputError("NormalProduct does not model detection limits. Use rf.Adaptive().")
        if (cells.count + sum(cells.shape) * rank / 6) * rank**2 > _MOST_WORK:
            raise InputError(
                f"NormalProduct at rank {rank:,} is too slow for a {cells.shape[0]:,} × {width:,} "
                "matrix. Give a lower rank, or use rf.Adaptive()."
            )
        check_task(task, "NormalProduct", rank)
        noise, source = noise_level(task, "NormalProduct")
        offset = cells.values.mean() if self.center else 0.0
        encoding = Encoding.linear(width, offset, noise)
        data = LocalBackend.plain(encoding.encode(cells)[0])
        variance = matching_factor_variance(cells.shape, rank)
        sampler = ProductSampler(
            data, noise, rank, variance, self.penalty, watched_cells(cells, settings.seed)
        )
        run = run_chains(sampler, settings)
        last = run.states[0]
        return Inference(
            FactorPosterior(draws_of(run.draws, data, settings.seed), encoding),
            rank=rank,
            noise=noise,
            spectrum=noise * singular_basis(last.left, last.right)[1],
            penalty=self.penalty
            if isinstance(self.penalty, float)
            else float(run.trace["penalty"].mean()),
            trace=run.trace,
            diagnostics=run.diagnostics,
            findings={"noise level": source},
            warnings=run.warnings,
        )
