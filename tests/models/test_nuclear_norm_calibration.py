"""The three samplers against the joint law, against importance sampling, and against each other."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from calibration import assert_calibrated, assert_miscalibrated, geweke, sbc
from scipy import stats

import rankfill as rf
from rankfill.linalg.devices import Processor
from rankfill.mcmc import hamiltonian
from rankfill.mcmc.diagnostics import ess
from rankfill.mcmc.sampler import Phase
from rankfill.models.nuclear_norm.chain import ChainState
from rankfill.models.nuclear_norm.results import Problem

SAMPLERS = ["hmc", "proximal", "svd"]
TALL = np.array([[1, 0], [1, 1], [0, 1]], dtype=bool)
SQUARE = np.ones((3, 3), dtype=bool)
SPARSE = np.eye(4, 2, dtype=bool)
NOISE_PRIOR = rf.GammaPrior(4, 3)


class Joint:
    """The model's joint law of X, λ, γ and the data, in the terms of the harness."""

    def __init__(self, model, seen):
        self.model, self.seen = model, seen
        self.matrices = rf.stats.nuclear_norm(seen.shape).rvs(20_000, random_state=1)

    def prior(self, rng):
        penalty, noise_prior = self.model.penalty, self.model.noise_prior
        if isinstance(penalty, rf.GammaPrior):
            penalty = rng.gamma(penalty.shape, 1 / penalty.rate)
        elif isinstance(penalty, str):
            penalty = abs(rng.standard_cauchy()) ** (2 if penalty == "paper" else 1)
        noise = rng.gamma(noise_prior.shape, 1 / noise_prior.rate) ** -0.5 if noise_prior else 0.7
        rate = penalty / noise if self.model.conditional else penalty
        return self.matrices[rng.integers(len(self.matrices))] / rate, penalty, noise

    def simulate(self, state, rng):
        matrix, _, noise = state
        return np.where(self.seen, matrix + noise * rng.standard_normal(matrix.shape), np.nan)

    def statistics(self, state, data):
        matrix, penalty, noise = state
        singular = np.linalg.svdvals(matrix)
        rate = penalty / noise if self.model.conditional else penalty
        return {
            "penalty": round(penalty, 12),
            "noise": round(noise, 12),
            "cell": matrix[0, 1] * rate,
            "norm": singular.sum() * rate,
            "smallest": singular[-1] * rate,
            "misfit": np.nansum((data - matrix) ** 2) / noise**2,
            "overlap": np.nansum((data - matrix) * matrix) * rate / noise,
        }

    def stepper(self, model, unit=0.7):
        """One step of `model`'s sampler, tuned once and for all on an arbitrary matrix."""

        def sampler_for(data):
            problem = Problem(data / unit, 0.0, unit, "given", False, np.arange(1), 0)
            return model.sampler_for([problem], Processor())

        rng = np.random.default_rng(0)
        tuned = sampler_for(np.where(self.seen, 2 * rng.standard_normal(self.seen.shape), np.nan))
        template = tuned.start(rng).position

        def step(state, data, rng):
            sampler = sampler_for(data)
            penalty, noise = np.array([state[1]]), np.array([state[2] / unit])
            target = sampler.target(penalty, noise)
            position = sampler.move.relocate(template, state[0][None] / unit, target)
            moved = ChainState(position, penalty, noise)
            for _ in range(2):  # The second step reads what the first one cached.
                moved, _ = sampler.step(moved, rng, Phase("sample", 0, 1))
            return moved.position.matrix[0] * unit, moved.penalty[0], moved.noise[0] * unit

        return step

    def scores(self, step):
        return geweke(self.prior, self.simulate, step, self.statistics, chains=100, rounds=12)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({"penalty": "half-cauchy"}, TALL),
        ({"penalty": rf.GammaPrior(6, 3), "noise_prior": NOISE_PRIOR}, SQUARE),
    ],
)
def test_geweke(sampler, options, seen):
    joint = Joint(rf.NuclearNorm(sampler=sampler, **options), seen)
    assert_calibrated(joint.scores(joint.stepper(joint.model)))


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({"penalty": "paper", "noise_prior": NOISE_PRIOR}, SPARSE),
        ({"penalty": 2.0, "noise_prior": NOISE_PRIOR}, TALL),
        ({"penalty": rf.GammaPrior(3, 2), "noise_prior": NOISE_PRIOR, "conditional": False}, TALL),
    ],
)
def test_geweke_on_the_other_priors(options, seen):
    joint = Joint(rf.NuclearNorm(**options), seen)
    assert_calibrated(joint.scores(joint.stepper(joint.model)))


def test_geweke_catches_the_wrong_prior():
    joint = Joint(rf.NuclearNorm(penalty=2.0), TALL)
    assert_miscalibrated(joint.scores(joint.stepper(replace(joint.model, conditional=False))))


def test_the_accept_step_makes_a_wrong_force_exact(monkeypatch):
    polar, metropolis = Processor.polar, hamiltonian.metropolis
    monkeypatch.setattr(Processor, "polar", lambda *arguments: 0.6 * polar(*arguments))
    joint = Joint(rf.NuclearNorm(penalty=2.0), TALL)
    assert_calibrated(joint.scores(joint.stepper(joint.model)))
    monkeypatch.setattr(hamiltonian, "metropolis", lambda ratio, rng: metropolis(0 * ratio, rng))
    assert_miscalibrated(joint.scores(joint.stepper(joint.model)))


def test_whole_fits_rank_the_truth_uniformly():
    joint = Joint(rf.NuclearNorm(penalty=rf.GammaPrior(4, 3), center=False), TALL.T)
    rows, cols = np.indices(joint.seen.shape).reshape(2, -1)

    def posterior(data, rng):
        run = {"chains": 1, "warmup": 40, "draws": 45, "seed": int(rng.integers(2**31))}
        fit = rf.fit(data, model=joint.model, noise=0.7, **run)
        draws = fit.sample(rows, cols, of="signal")[0].reshape(-1, *data.shape)
        return [(x, p, 0.7) for x, p in zip(draws[::3], fit.trace["penalty"][0, ::3], strict=True)]

    with pytest.warns(rf.ConvergenceWarning):
        scores = sbc(joint.prior, joint.simulate, posterior, joint.statistics, replicates=120)
    assert_calibrated(scores)


def summaries(matrices, penalties):
    cells = matrices.reshape(*matrices.shape[:-2], -1)
    return np.concatenate([cells, np.abs(cells), np.log(penalties)[..., None]], axis=-1)


def chain_summaries(data, model, noise, draws):
    """Posterior means of each cell, of its size and of log λ, and their squared errors."""
    fit = rf.fit(data, model=model, noise=noise, draws=draws, workers=1)
    cells = fit.sample(*np.indices(data.shape).reshape(2, -1), of="signal")
    series = summaries(cells.reshape(2, draws, *data.shape), fit.trace["penalty"])
    return series.mean(axis=(0, 1)), series.var(axis=(0, 1)) / ess(series)


@cache
def importance_case(shape, holes):
    """Data with unit noise, and the same summaries by weighting draws from a Student's t."""
    rng = np.random.default_rng(3)
    data = np.array([3.0, -1.0, 2.0, 4.0, 0.5, 2.5]).reshape(shape)
    data.flat[list(holes)] = np.nan
    proposal = stats.t(4, np.nan_to_num(data), np.where(np.isnan(data), 2.5, 1.0))
    matrices = proposal.rvs((150_000, *shape), rng)
    norms = np.linalg.svdvals(matrices).sum(axis=1)
    penalties = rng.gamma(6, 1 / norms)
    log_weights = 6 * np.log(penalties) - penalties * norms + stats.halfcauchy.logpdf(penalties)
    log_weights -= 0.5 * np.nansum((matrices - data) ** 2, axis=(1, 2))
    log_weights -= proposal.logpdf(matrices).sum(axis=(1, 2))
    log_weights -= stats.gamma.logpdf(penalties, 6, scale=1 / norms)
    weights = np.exp(log_weights) / np.exp(log_weights).sum()
    series = summaries(matrices, penalties)
    means = weights @ series
    return data, means, weights**2 @ (series - means) ** 2


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    ("shape", "holes"), [((2, 3), ()), ((3, 2), ()), ((2, 3), (1,)), ((3, 2), (1, 4))]
)
def test_agrees_with_importance_sampling(sampler, shape, holes):
    data, expected, variances = importance_case(shape, holes)
    model = rf.NuclearNorm(sampler=sampler, center=False)
    draws = 1000 if sampler == "hmc" else 2500 * (1 + len(holes) ** 2)
    means, errors = chain_summaries(data, model, 1.0, draws)
    assert np.abs((means - expected) / np.sqrt(errors + variances)).max() < 4.5


@pytest.mark.parametrize("conditional", [True, False])
def test_joint_posterior_of_one_cell_agrees_with_quadrature(conditional):
    model = rf.NuclearNorm(1.5, center=False, conditional=conditional, noise_prior=NOISE_PRIOR)
    fit = rf.fit(np.array([[3.0]]), model=model, draws=2000)
    cell, noise = np.meshgrid(np.linspace(-20, 20, 1601), np.linspace(0.1, 12, 600))
    weights = stats.gamma.pdf(noise**-2, 4, scale=1 / 3) / noise**3 * stats.norm.pdf(3, cell, noise)
    weights *= stats.laplace.pdf(cell, scale=(noise if conditional else 1) / 1.5)
    for series, grid in ((fit.sample([0], [0], of="signal"), cell), (fit.trace["noise"], noise)):
        error = series.std() / np.sqrt(ess(series.reshape(2, -1)))
        assert abs(series.mean() - np.average(grid, weights=weights)) < 4.5 * error


def test_samplers_agree_on_a_larger_matrix():
    rng = np.random.default_rng(0)
    data = np.outer(rng.standard_normal(8), rng.standard_normal(8)) + rng.standard_normal((8, 8))
    data[rng.random(data.shape) < 0.2] = np.nan
    hmc, *others = (
        chain_summaries(data, rf.NuclearNorm(rf.GammaPrior(8, 3), sampler), 0.7, draws)
        for sampler, draws in zip(SAMPLERS, (1000, 6000, 2000), strict=True)
    )
    for means, errors in others:
        scores = (means - hmc[0]) / np.sqrt(errors + hmc[1])
        assert np.abs(scores).max() < 4.8
        assert np.mean(scores**2) < 2
