"""Every real model through the same `Fit`, saved and loaded."""

import numpy as np
import pytest
from api.make_saved_fits import SAVED, answers, outline, small_fits

import rankfill as rf
from rankfill.api.storage import FORMAT
from rankfill.mcmc.checkpoint import Checkpoint


@pytest.fixture(scope="module")
def fits():
    return dict(small_fits())


def test_a_loaded_fit_is_identical(fits, tmp_path):
    for fit in fits.values():
        fit.save(tmp_path / "fit")
        loaded = rf.load(tmp_path / "fit")
        np.testing.assert_array_equal(answers(loaded), answers(fit))
        np.testing.assert_equal(loaded.trace, fit.trace)
        assert repr(loaded.completed()) == repr(fit.completed())
        assert (str(loaded), loaded.model) == (str(fit), fit.model)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("format*/*.rankfill")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_files_of_every_format_version_give_their_answers(path, tmp_path):
    fit, expected = rf.load(path), np.load(path.with_suffix(".npy"))
    found, cells = answers(fit), np.prod(fit.shape)
    if path.parent.name == "format1" and path.stem in ("adaptive", "normal_product"):
        # The intervals and the signal's deviations of a migrated fit come from today's law.
        first = cells + np.size(fit.noise)
        spreads = slice(first, first + 3 * cells)
        new, old = (each[spreads].reshape(3, -1) for each in (found, expected))
        assert (np.abs(new[:2] - old[:2]) <= 0.15 * (old[1] - old[0]) + 1e-9).all()
        assert np.mean(np.isclose(new[2], old[2], rtol=0.25)) > 0.95
        found[spreads] = expected[spreads]
    # Another processor may round single-precision sums otherwise.
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    fit.save(tmp_path / "again")
    np.testing.assert_array_equal(answers(rf.load(tmp_path / "again")), answers(fit))


def test_every_format_version_has_its_samples():
    counts = [
        len(list(SAVED.glob(f"format{1 + at}/**/*.rankfill"))) for at in range(FORMAT.version)
    ]
    assert counts == [5, 8]


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("format*/default/*.rankfill")), ids=lambda p: p.stem
)
def test_saved_tables_series_and_pictures_give_their_answers(path):
    # On another processor, rounding may send a row to another leaf of a tree.
    close = np.isclose(outline(rf.load(path)), np.load(path.with_suffix(".npy")), atol=0.02)
    assert close.mean() > 0.99


@pytest.mark.parametrize("name", ["soft_impute", "shrinkage"])
def test_a_point_estimate_says_which_models_have_intervals(fits, name):
    fit = fits[name]
    for call in (fit.interval, fit.std, fit.to_arviz, lambda: fit.imputations(2)):
        with pytest.raises(rf.InputError, match=r"point estimate.*rf\.Adaptive"):
            call()
    assert fit.diagnostics is None


class Crash(Exception):
    pass


@pytest.mark.filterwarnings("ignore::rankfill.errors.ConvergenceWarning")
@pytest.mark.parametrize("name", ["Adaptive", "NormalProduct", "NuclearNorm"])
def test_a_sampler_resumes_after_any_leg_as_if_unbroken(name, tmp_path, monkeypatch):
    """The run is stopped in every stage, so all of its state has to pass through the file."""
    rng = np.random.default_rng(0)
    data = rng.normal(size=(40, 2)).cumsum(axis=0) @ rng.normal(size=(2, 8))
    data = np.where(rng.random(data.shape) < 0.8, rng.normal(data, 0.3), np.nan)
    write, crashes = Checkpoint.write, 0

    def write_and_crash(self, position):
        write(self, position)
        if crashes < 8 or position.stage == "sample":
            raise Crash

    def fitted(**options):
        return rf.fit(data, getattr(rf, name)(), noise=0.3, draws=6, warmup=4, **options)

    expected, resumed = fitted(), None
    monkeypatch.setattr(Checkpoint, "due", True)
    monkeypatch.setattr(Checkpoint, "write", write_and_crash)
    while resumed is None:
        try:
            resumed = fitted(checkpoint=tmp_path / "run")
        except Crash:
            crashes += 1
    assert crashes >= 6
    np.testing.assert_array_equal(answers(resumed), answers(expected))


@pytest.mark.parametrize("mixed", [False, True])
def test_every_model_is_scored_on_the_scale_that_the_data_calls_for(mixed):
    rng = np.random.default_rng(0)
    data = rng.normal(np.outer(rng.normal(size=100), rng.choice([-1, 1], 10)), 0.3)
    data *= np.geomspace(1, 1e6, 10) if mixed else 1
    posterior, point = (rf.evaluate(data, model=model) for model in (None, rf.SoftImpute()))
    assert posterior.standardised == point.standardised == mixed
    assert posterior.baseline_rmse == point.baseline_rmse
    assert max(posterior.rmse, point.rmse) < 0.6 * point.baseline_rmse
    assert (point.coverage, point.interval_score) == (None, None)
