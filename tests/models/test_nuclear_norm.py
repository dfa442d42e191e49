import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import rankfill as rf
from rankfill.linalg.marchenko_pastur import median_noise

SAMPLERS = ["hmc", "proximal", "svd"]
short_chains = pytest.mark.filterwarnings("ignore::rankfill.errors.ConvergenceWarning")


def low_rank(shape, seen=1.0, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1]))
    noisy = signal + noise * rng.standard_normal(shape)
    return signal, np.where(rng.random(shape) < seen, noisy, np.nan)


def test_default_fit_converges_fills_and_covers():
    signal, data = low_rank((20, 30), seen=0.7)
    fit = rf.fit(data + 50, model=rf.NuclearNorm(), noise=0.1)
    holes = np.isnan(data)
    assert fit.diagnostics.converged
    assert np.std((fit.completed() - 50 - signal)[holes]) < 0.6 * signal.std()
    lower, upper = fit.interval(of="signal")
    assert np.mean((lower < signal + 50) & (signal + 50 < upper)) > 0.85
    assert (fit.noise, fit.rank) == (0.1, 2)
    assert fit.trace["penalty"].shape == fit.trace["acceptance"].shape == (2, 250)


def test_noise_is_estimated_beforehand():
    _, data = low_rank((40, 30))
    fit = rf.fit(data, model=rf.NuclearNorm())
    assert fit.noise == median_noise(np.linalg.svdvals(data - data.mean()), data.shape)
    _, data = low_rank((40, 30), seen=0.7)
    assert rf.fit(data, model=rf.NuclearNorm()).noise == pytest.approx(0.1, rel=0.2)


def test_mean_of_complete_data_shares_its_singular_vectors():
    _, data = low_rank((9, 12), noise=0.5)
    fit = rf.fit(data, model=rf.NuclearNorm(center=False), noise=0.5)
    u, s, vt = np.linalg.svd(data, full_matrices=False)
    core = u.T @ fit.denoised() @ vt.T
    np.testing.assert_allclose(core, np.diag(core.diagonal()), atol=1e-12)
    assert (core.diagonal() < s).all()


def test_a_collapsing_noise_is_reported():
    model = rf.NuclearNorm(noise_prior=rf.GammaPrior(0, 0))
    with pytest.warns(rf.FitWarning, match="fell towards zero"):
        fit = rf.fit(low_rank((30, 30))[1], model=model)
    assert fit.noise < 0.03


def test_a_firm_noise_prior_holds_the_noise_without_a_warning():
    model = rf.NuclearNorm(noise_prior=rf.GammaPrior(400, 4))
    assert rf.fit(low_rank((15, 15))[1], model=model).noise == pytest.approx(0.1, rel=0.15)


@short_chains
@pytest.mark.parametrize(("sampler", "goal"), [("hmc", 0.87), ("proximal", 0.574), ("svd", 0.574)])
def test_warm_up_reaches_the_acceptance_rate(sampler, goal):
    model = rf.NuclearNorm(sampler=sampler)
    fit = rf.fit(low_rank((12, 12), 0.8, 0.5)[1], model=model, noise=0.5, warmup=600, draws=600)
    assert fit.trace["acceptance"].mean() == pytest.approx(goal, abs=0.07)


@pytest.mark.parametrize(
    ("data", "model"),
    [
        (low_rank((25, 25), seen=0.12)[1], rf.NuclearNorm()),
        (low_rank((15, 12), seen=0.6, noise=1e-6)[1], rf.NuclearNorm(penalty=1e-3)),
        (low_rank((15, 12), seen=0.6)[1], rf.NuclearNorm(penalty=30)),
        (np.full((6, 5), 3.0), rf.NuclearNorm()),
        (low_rank((1, 9))[1], rf.NuclearNorm()),
    ],
    ids=["sparse", "weak penalty", "strong penalty", "constant", "one row"],
)
def test_tuning_copes_with(data, model):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=rf.FitWarning)
        fit = rf.fit(data, model=model, noise=0.1)
    assert fit.diagnostics.converged
    assert fit.trace["acceptance"].mean() > 0.5


@short_chains
@settings(max_examples=15)
@given(st.integers(1, 6), st.integers(1, 6), st.integers(-400, 400), st.sampled_from(SAMPLERS))
def test_scaling_the_data_scales_the_fit(rows, columns, power, sampler):
    data, scale = low_rank((rows, columns), seed=rows)[1], 2.0**power
    run = {"model": rf.NuclearNorm(sampler=sampler), "draws": 10, "warmup": 10}
    plain, scaled = rf.fit(data, noise=0.5, **run), rf.fit(data * scale, noise=scale / 2, **run)
    assert np.isfinite(plain.denoised()).all()
    np.testing.assert_allclose(scaled.denoised() / scale, plain.denoised(), atol=1e-12)
    assert scaled.penalty == plain.penalty


@short_chains
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_workers_checkpoints_and_saving_change_nothing(sampler, tmp_path):
    data = low_rank((7, 9), seen=0.8)[1]
    run = {"model": rf.NuclearNorm(sampler=sampler), "noise": 0.1, "draws": 30, "warmup": 20}
    first = rf.fit(data, workers=1, checkpoint=tmp_path / "run", **run)
    first.save(tmp_path / "fit")
    resumed = rf.fit(data, checkpoint=tmp_path / "run", **run)
    for other in (rf.fit(data, workers=2, **run), resumed, rf.load(tmp_path / "fit")):
        np.testing.assert_array_equal(other.interval(of="signal"), first.interval(of="signal"))


def test_memory_stays_bounded_and_moments_use_every_draw():
    data = low_rank((1000, 3))[1]
    run = {"model": rf.NuclearNorm(), "noise": 0.1, "draws": 600, "chains": 1}
    whole = rf.fit(data, **run)
    tracemalloc.start()
    thinned = rf.fit(data, memory=200_000, **run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * data.size * 4
    assert thinned.sample([0], [0]).shape[1] <= 16
    np.testing.assert_array_equal(thinned.denoised(), whole.denoised())
    draws = whole.sample(np.arange(50), 1, of="signal")[0]
    np.testing.assert_allclose(
        thinned.std(np.arange(50), 1, of="signal"), draws.std(0, ddof=1), 1e-5
    )


@pytest.mark.parametrize("shape", [(943, 1682), (500_000, 20_000), (10**6, 3)])
def test_a_large_matrix_is_refused_with_a_pointer(shape):
    data = sparse.coo_array(([1.0, 2.0], ([0, 1], [0, 1])), shape=shape)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=rf.FitWarning)
        with pytest.raises(rf.InputError, match=r"too large.*Adaptive"):
            rf.fit(data, model=rf.NuclearNorm())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sampler": "nuts"}, "sampler must be"),
        ({"center": "no"}, "center must be"),
        ({"noise_prior": 0.1}, "noise="),
        ({"noise_prior": rf.GammaPrior(0, 0), "conditional": False}, "improper"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(rf.InputError, match=words):
        rf.NuclearNorm(**options)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (rf.NuclearNorm(), {"noise": [1, 2, 3]}, "one noise level"),
        (rf.NuclearNorm(), {"noise": 1e-20}, "lost in rounding"),
        (rf.NuclearNorm(), {"below": -10}, "below="),
        (rf.NuclearNorm(noise_prior=rf.GammaPrior(1, 1)), {"noise": 1}, "drop one"),
    ],
)
def test_tasks_that_it_cannot_honour_are_refused(model, options, words):
    with pytest.raises(rf.InputError, match=words):
        rf.fit(low_rank((8, 3), seen=0.9)[1], model=model, **options)
