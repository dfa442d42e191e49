"""The fit by the Gibbs sampler, which draws both sides."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rankfill.factor.backends.base import Backend
from rankfill.factor.evidence import Evidence
from rankfill.factor.posterior import FactorPosterior
from rankfill.factor.sampler import FactorSampler, draws_of
from rankfill.factor.selection import rank
from rankfill.factor.selection.start import attach
from rankfill.factor.short_columns import with_scale_doubt
from rankfill.factor.state import State
from rankfill.mcmc.diagnostics import watched_cells
from rankfill.mcmc.driver import run_chains
from rankfill.mcmc.sampler import Settings
from rankfill.models.adaptive import findings
from rankfill.models.adaptive.setup import Setup
from rankfill.models.base import Inference


def sample_factors(
    evidence: Evidence, data: Backend, setup: Setup, settings: Settings, rng: np.random.Generator
) -> tuple[Inference, State]:
    """Also gives the first chain's last state."""
    cells = evidence.cells
    if setup.head_start is not None:
        attach(setup.head_start, data, rng)
    watched = watched_cells(cells, settings.seed)
    sampler = FactorSampler(
        data, setup.encoding, setup.spec, watched, setup.head_start, settings.memory
    )
    run = run_chains(sampler, settings)
    state = run.states[0]
    draws = draws_of(run.draws, data, settings.seed)
    posterior = FactorPosterior(
        draws, state.encoding, evidence.censored, findings.tail_doubt(state)
    ).with_evidence(cells)
    noise = findings.noise_of(posterior, cells, shared=setup.spec.shared_units)
    if not (setup.spec.shared_units or data.noise_given):
        posterior = replace(posterior, latents=with_scale_doubt(draws, data.cells))
    found = Inference(
        posterior,
        rank=rank.real_rank(run.states, data) if setup.spec.rank is None else setup.spec.rank,
        noise=noise,
        spectrum=findings.spectrum(state),
        trace=run.trace,
        diagnostics=run.diagnostics,
        findings=findings.findings(state),
        warnings=run.warnings + findings.warnings(evidence, state.encoding, state.signal, rng),
        types=setup.types,
    )
    return found, state
