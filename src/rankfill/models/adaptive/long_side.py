"""Tall and wide matrices: learning the short side with the long one integrated out.

A short run of the sampler on an excerpt says whether the lines are exchangeable, and gives a start.
With so many lines the short side's posterior is close to normal, so it is found by optimisation.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.data.observations import Observations
from rankfill.errors import Unconverged
from rankfill.factor.conditional import Conditional, Transposed
from rankfill.factor.evidence import Evidence
from rankfill.factor.marginal.laplace import LaplaceSampler, row_law
from rankfill.factor.marginal.mode import Mode
from rankfill.factor.new_rows import FactorAnalysis
from rankfill.factor.posterior import FactorPosterior
from rankfill.factor.rows import row_cells, transposed
from rankfill.factor.selection import trial
from rankfill.factor.selection.order import is_dynamic
from rankfill.factor.specification import Specification
from rankfill.factor.terms.field import Field
from rankfill.mcmc.diagnostics import watched_cells
from rankfill.mcmc.driver import run_chains
from rankfill.mcmc.sampler import Settings
from rankfill.models.adaptive import findings
from rankfill.models.adaptive.setup import Setup, choose_setup
from rankfill.models.base import Inference
from rankfill.threads import Threads
from rankfill.trees.stage import Validation

_FEWEST_LINES = 2000
_LINES_PER_COLUMN = 20
_MOST_COLUMNS = 300
_LEAST_DENSITY = 0.25
_ROWS_PER_GROUP = 40
"""In smaller groups, the effects are as uncertain as the rows' factors and tied to them."""
_MASK_DENSITY = 0.5
"""In sparser data, which cells a line has can say enough to keep the sampler, which uses it."""
_EXCERPT_LINES = 500
_VALIDATION_ROWS = 6000
_LEAST_NOISE = 1e-7
"""Under this variance on the latent scale, rounding would swamp the curvature."""
_KEPT_IF_WIDE = 2**25
"""Questions go row by row, and so come back to each column of a wide matrix."""
_FAR_FROM_MODE = 1.0
_FAINTEST = 0.05


def _is_long(lines: int, columns: int) -> bool:
    return 2 <= columns <= _MOST_COLUMNS and lines >= max(
        _FEWEST_LINES, _LINES_PER_COLUMN * columns
    )


def fit_tall(
    evidence: Evidence, setup: Setup, settings: Settings, rng: np.random.Generator, threads: Threads
) -> tuple[Inference, Validation] | None:
    """None unless the rows are many, mostly observed and exchangeable."""
    cells, encoding, spec = evidence.cells, setup.encoding, setup.spec
    height, varied = cells.shape[0], encoding.varied[encoding.types[:-1]]
    suits = _is_long(height, len(encoding.owners)) and cells.density >= _LEAST_DENSITY
    suits &= height >= _ROWS_PER_GROUP * max(encoding.group_counts, default=0)
    suits &= bool(varied.any() and cells.column_counts[varied].all())
    if not suits or any(spec.ordered) or spec.rank == 0 or spec.field or any(cells.features):
        return None
    pilot = setup.pilot
    if pilot is None:
        part = trial.excerpt(evidence)
        if not part.cells.column_counts[varied].any():
            return None
        pilot = trial.from_scratch(part, encoding, spec, rng, threads)
    state = pilot.state
    informed = state.rows.prior.uses_mask and cells.density < _MASK_DENSITY
    exact = state.noise.cols[pilot.data.cells.column_counts > 0].max() > 1 / _LEAST_NOISE
    if informed or exact or is_dynamic(state.rows) or state.term(Field) is not None:
        return None

    rows = row_cells(evidence, encoding)
    mode = Mode.from_trial(pilot, rows).found(rng, threads, grow=spec.rank is None)
    run = run_chains(LaplaceSampler(mode, watched_cells(cells, settings.seed)), settings)
    encoding, law = mode.likelihood.encoding_at(mode.at), row_law(mode, run.draws, settings.seed)
    latents = Conditional(law, encoding, rows)
    posterior = FactorPosterior(
        latents, encoding, evidence.censored, findings.tail_doubt(state)
    ).with_evidence(cells)
    warnings = run.warnings + findings.warnings(evidence, encoding, latents.mean, rng)
    if mode.distance > _FAR_FROM_MODE:
        warnings += (
            Unconverged(
                "The search for the columns' parameters stopped short, so fills may be off and "
                "intervals too narrow. Compare with another seed."
            ),
        )
    loadings = law.pooled.loadings
    if spec.row_offsets:  # They are the part of the factors that all columns have alike.
        loadings = loadings - np.average(loadings, axis=0, weights=1 / law.pooled.noise)
    strengths = np.linalg.svd(loadings / np.sqrt(law.pooled.noise)[:, None], compute_uv=False) ** 2
    least = max(_FAINTEST, 4 * np.sqrt(len(loadings) / height))
    rank = int((strengths > least).sum()) if spec.rank is None else spec.rank
    inference = Inference(
        posterior,
        rank=rank,
        noise=findings.noise_of(posterior, cells, shared=spec.shared_units),
        spectrum=np.sqrt(height) * np.linalg.svd(loadings, compute_uv=False)[:rank],
        trace=run.trace,
        diagnostics=run.diagnostics,
        findings=findings.of_row_law(law, encoding, shared=spec.shared_units),
        warnings=warnings,
        types=setup.types,
    )
    return inference, partial(_validation, cells, mode, latents, rng, threads)


def _validation(
    cells: Observations, mode: Mode, fitted: Conditional, rng: np.random.Generator, threads: Threads
) -> tuple[Observations, FactorPosterior]:
    """An eighth of the cells of some rows, and the posterior without them."""
    law, encoding, height = fitted.law, fitted.encoding, cells.shape[0]
    if height > _VALIDATION_ROWS:
        cells = cells.select((rng.random(height) < _VALIDATION_ROWS / height)[cells.rows])
    shown, held_out = trial.split(Evidence(cells), rng)
    rows = row_cells(shown, encoding)
    if height <= _VALIDATION_ROWS:  # In a longer table these cells have little say in the mode.
        mode = mode.moved_to(rows, threads)
        encoding, model = mode.likelihood.encoding_at(mode.at), mode.likelihood.model_at(mode.at)
        pooled = FactorAnalysis(model.mean, mode.at.loadings, model.noise)
        law = replace(law, pooled=pooled, effects=np.stack([model.effects[0], law.effects[1]]))
    return held_out, FactorPosterior(Conditional(law, encoding, rows), encoding)


def fit_wide(
    evidence: Evidence,
    choices: tuple[Specification, str, Array],
    settings: Settings,
    rng: np.random.Generator,
    threads: Threads,
) -> Inference | None:
    """The transpose of a tall fit. None unless all the columns are alike, in unit and in type."""
    cells, (spec, units, bounds) = evidence.cells, choices
    height, width = cells.shape
    if not _is_long(width, height) or cells.density < _LEAST_DENSITY or units == "columns":
        return None
    alike = not cells.declared and not cells.groups and evidence.censored is None
    alike &= not any(cells.features)
    alike &= np.array_equal(bounds[:, 1:], bounds[:, :-1], equal_nan=True)
    if not alike or any(spec.ordered) or (evidence.noise is not None and np.ptp(evidence.noise)):
        return None
    noise = None if evidence.noise is None else np.full(height, evidence.noise[0])
    tall, spec = Evidence(transposed(cells), None, noise), replace(spec, ordered=spec.ordered[::-1])
    if units == "auto":
        lines = np.linspace(0, width - 1, _EXCERPT_LINES).astype(int)
        excerpt = Evidence(transposed(tall.cells.of_rows(lines)))
        trying = replace(choices[0], warps=False), units, bounds[:, : len(lines) + 1]
        if not choose_setup(excerpt, *trying, rng, threads).spec.shared_units:
            return None
    setup = choose_setup(tall, spec, "numbers", bounds[:, : height + 1], rng, threads)
    if setup.encoding.extra.any() or (fit := fit_tall(tall, setup, settings, rng, threads)) is None:
        return None
    found, kinds = fit[0].estimate, np.zeros(width + 1, np.int64)
    assert isinstance(found, FactorPosterior)
    assert isinstance(found.latents, Conditional)
    return replace(
        fit[0],
        estimate=FactorPosterior(
            Transposed(replace(found.latents, kept_numbers=_KEPT_IF_WIDE)),
            replace(found.encoding, types=kinds),
        ),
        types=ColumnTypes(setup.types.distinct, kinds[:-1]),
    )
