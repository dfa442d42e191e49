"""Every real model through the same `Fit`, saved and loaded."""

import numpy as np
import pytest
from api.make_saved_fits import SAVED, answers, small_fits

import rankfill as rf
from rankfill.api.storage import FORMAT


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


@pytest.mark.parametrize("version", range(1, FORMAT.version + 1))
def test_files_of_every_format_version_give_their_answers(version):
    paths = sorted((SAVED / f"format{version}").glob("*.rankfill"))
    assert len(paths) >= 5
    for path in paths:
        expected = np.load(path.with_suffix(".npy"))
        # Another processor may round single-precision sums otherwise.
        np.testing.assert_allclose(answers(rf.load(path)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["soft_impute", "shrinkage"])
def test_a_point_estimate_says_which_models_have_intervals(fits, name):
    fit = fits[name]
    for call in (fit.interval, fit.std, fit.to_arviz, lambda: fit.imputations(2)):
        with pytest.raises(rf.InputError, match=r"point estimate.*rf\.Adaptive"):
            call()
    assert fit.diagnostics is None
