"""Pictures through `rf.fit`: accuracy, intervals, draws, bands and what is not a picture."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from skimage import data, restoration

import rankfill as rf
from rankfill.data.intake import take_in_picture
from rankfill.data.observations import Observations
from rankfill.models.base import Task
from rankfill.models.pictures import picture_evidence
from rankfill.pictures.noise import noise_level

GREY = data.camera()[120:280, 180:340].astype(float)
COLOUR = data.astronaut()[60:140, 170:266].astype(float)


def rmse(result, truth):
    return np.sqrt(np.mean((result - truth) ** 2))


def normals(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def holes_of(kind, shape=GREY.shape):
    rows, cols = np.mgrid[: shape[0], : shape[1]]
    return {
        "half": np.random.default_rng(1).random(shape[:2]) < 0.5,
        "most": np.random.default_rng(1).random(shape[:2]) < 0.8,
        "scratches": (rows + 2 * cols) % 47 < 4,
        "blocks": (rows % 40 >= 24) & (cols % 40 < 16) & (rows < shape[0] - 16) & (cols >= 16),
        "lines": rows % 2 == 1,
    }[kind]


def punched(picture, holes):
    result = picture.copy()
    result[holes] = np.nan
    return result


@pytest.fixture(scope="module")
def half_seen():
    return rf.fit(punched(GREY, holes_of("half")))


@pytest.mark.parametrize(
    ("kind", "ratio"),
    [("half", 0.85), ("most", 0.95), ("scratches", 0.9), ("lines", 1)],
)
def test_holes_are_filled_better_than_by_a_biharmonic_spline(kind, ratio):
    holes = holes_of(kind)
    fit = rf.fit(punched(GREY, holes))
    filled, (lower, upper) = fit.completed(), fit.interval()
    assert "similar patches" in str(fit)
    np.testing.assert_array_equal(filled[~holes], GREY[~holes])
    assert rmse(filled, GREY) < ratio * rmse(restoration.inpaint_biharmonic(GREY, holes), GREY)
    slack = {"lines": 0.1, "scratches": 0.06}.get(kind, 0.04)
    assert np.mean(((lower <= GREY) & (upper >= GREY))[holes]) == pytest.approx(0.9, abs=slack)


def test_solid_blocks_are_too():
    """One picture has too few blocks to tell."""
    holes, ratios, held = holes_of("blocks"), [], []
    for picture in (data.camera(), data.brick(), data.coins(), data.coffee()[:, :, 0]):
        truth = picture[120:280, 180:340].astype(float)
        fit = rf.fit(punched(truth, holes)[:, :, None])
        peer = restoration.inpaint_biharmonic(truth, holes)
        ratios.append(rmse(fit.completed()[:, :, 0], truth) / rmse(peer, truth))
        lower, upper = (end[:, :, 0] for end in fit.interval())
        held.append(((lower <= truth) & (truth <= upper))[holes])
    assert np.mean(ratios) < 0.95
    assert np.mean(held) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("deviation", [8, 25])
def test_noise_is_found_and_removed_with_intervals_that_hold(deviation):
    noisy = GREY + deviation * normals(GREY.shape)
    fit, told = rf.fit(noisy), rf.fit(noisy, noise=deviation)
    peer = restoration.denoise_nl_means(noisy, 5, 9, 0.7 * deviation, sigma=deviation)
    assert fit.noise == pytest.approx(deviation, rel=0.08)
    assert rmse(told.denoised(), GREY) < 0.95 * rmse(peer, GREY)
    assert rmse(fit.denoised(), GREY) < 1.03 * rmse(told.denoised(), GREY)
    lower, upper = fit.interval(of="signal")
    assert 0.85 < np.mean((lower <= GREY) & (upper >= GREY)) < 0.95


def test_noise_and_holes_together():
    holes, noisy = holes_of("half") | holes_of("blocks"), GREY + 20 * normals(GREY.shape)
    fit = rf.fit(punched(noisy, holes))
    assert rmse(fit.denoised(), GREY) < 0.75 * rmse(
        restoration.inpaint_biharmonic(noisy, holes), GREY
    )
    for of, truth in (("signal", GREY), ("value", noisy)):
        lower, upper = fit.interval(of=of)
        assert 0.85 < np.mean(((lower <= truth) & (truth <= upper))[holes]) < 0.95


@pytest.mark.parametrize("missing", [0, 0.5, 0.8])
def test_the_noise_level_ignores_holes_and_saturation(missing):
    rows, cols = np.mgrid[:200, :200]
    picture = 50 * np.sin(rows / 30) + 80 * (cols > 90) + 3 * normals(rows.shape)
    picture[:70] = 255
    holes = np.random.default_rng(1).random(picture.shape) < missing
    assert noise_level(punched(picture, holes), holes) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("of", ["signal", "value"])
def test_draws_quantiles_and_moments_share_one_law(half_seen, of):
    rows, cols = (at[::40] for at in np.nonzero(holes_of("half")))
    draws = half_seen.sample(rows, cols, of=of).reshape(-1, len(rows))
    deviations = half_seen.std(rows, cols, of=of)
    errors = (draws - half_seen.predict(rows, cols)) / deviations
    assert draws.min() >= 0 and draws.max() <= 255
    assert abs(errors.mean()) < 5 / np.sqrt(errors.size)
    assert errors.std() == pytest.approx(1, abs=0.02)
    for level in (0.5, 0.9):
        lower, upper = half_seen.interval(rows, cols, level=level, of=of)
        inside = np.mean((lower <= draws) & (draws <= upper))
        assert inside == pytest.approx(level, abs=0.006)
    alone = half_seen.sample(rows[7], cols[7], of=of).ravel()
    np.testing.assert_allclose(alone, draws[:, 7], rtol=1e-12)


def test_draws_have_the_texture_that_the_mean_lacks():
    grass, holes = data.gravel()[:160, :160].astype(float), holes_of("blocks")
    fit, inner = rf.fit(punched(grass, holes)), ndimage.binary_erosion(holes, iterations=2)

    def roughness(picture):
        return np.hypot(*np.gradient(picture))[inner].mean()

    assert roughness(fit.completed()) < 0.7 * roughness(grass)
    for copy in fit.imputations(2):
        assert roughness(copy) == pytest.approx(roughness(grass), rel=0.3)


def test_a_saved_picture_answers_alike(tmp_path):
    fit = rf.fit(punched(COLOUR, holes_of("scratches", COLOUR.shape)))
    fit.save(tmp_path / "fit")
    again = rf.load(tmp_path / "fit")
    assert str(again) == str(fit)
    np.testing.assert_array_equal(again.imputations(1), fit.imputations(1))
    np.testing.assert_array_equal(again.interval(), fit.interval())
    assert again.imputations(2, long=True).shape == (2 * 80, 1 + 96 * 3)
    with pytest.raises(rf.InputError, match="no law for new rows"):
        again.with_rows(COLOUR[:9])


def test_threads_change_nothing_and_tiles_leave_no_seams():
    rows, cols = np.mgrid[:200, :290]
    truth = 40 * np.sin(rows / 9) * np.cos(cols / 11)
    noisy = punched(truth + 10 * normals(truth.shape), normals(truth.shape, 1) > 1)[:, :, None]
    one, three = (rf.fit(noisy, workers=count).denoised() for count in (1, 3))
    np.testing.assert_array_equal(one, three)
    # Tiles of 72 pixels, and strips of 128 rows, end where the errors are as smooth as elsewhere.
    steps = np.diff(one[:, :, 0] - truth, axis=0), np.diff(one[:, :, 0] - truth, axis=1).T
    for sizes in (np.abs(step).mean(axis=1) for step in steps):
        for end in (71, 127, 143):
            assert sizes[end - 1 : end + 2].max() < 1.25 * np.median(sizes[end - 6 : end + 7])


def test_bands_are_denoised_together():
    noisy = COLOUR + 25 * normals(COLOUR.shape)
    apart = [fit.denoised() for fit in rf.fit_many(np.split(noisy, 3, axis=2), workers=1)]
    (together,) = rf.fit_many(noisy[None])
    assert rmse(together.denoised(), COLOUR) < 0.85 * rmse(np.dstack(apart), COLOUR)


def test_a_hole_in_one_band_is_filled_from_the_others():
    holes = np.zeros(COLOUR.shape, bool)
    holes[20:50, 30:36, 1] = True
    together = rf.fit(punched(COLOUR, holes)).completed()[holes]
    alone = rf.fit(punched(COLOUR, holes)[:, :, 1:2]).completed()[holes[:, :, 1:2]]
    assert rmse(together, COLOUR[holes]) < 0.5 * rmse(alone, COLOUR[holes])


def test_bands_may_differ_in_units_or_be_copies_constant_or_empty():
    grey, holes = GREY[:48, :48], holes_of("half", (48, 48))
    plain = rf.fit(punched(grey, holes)[:, :, None], rf.Adaptive(bounds=None))
    bands = np.dstack([grey, 1e9 * grey, np.full_like(grey, 7), grey * np.nan])
    with pytest.warns(rf.FitWarning, match="Band 3 has no observed pixel"):
        fit = rf.fit(punched(bands, holes), rf.Adaptive(bounds=None))
    for result in (fit.completed(), *fit.imputations(1)):
        np.testing.assert_allclose(result[:, :, 1], 1e9 * result[:, :, 0], rtol=1e-4, atol=1e6)
        assert (result[:, :, 2] == 7).all() and np.isnan(result[:, :, 3]).all()
    np.testing.assert_allclose(fit.completed()[:, :, :1], plain.completed(), atol=1e-3)


@pytest.mark.parametrize("seed", range(25))
def test_any_small_picture_gets_finite_ordered_answers(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.choice([1, 2, 5, 9, 33], 2), rng.choice([1, 3, 11]))
    pixels = rng.normal(size=shape).cumsum(axis=0).round(seed % 3) * 10.0 ** rng.integers(-90, 90)
    holes = rng.random(shape) < rng.choice([0, 0.2, 0.9])
    holes[0, 0] = False
    fit = rf.fit(take_in_picture(punched(pixels, holes)), noise=[None, 1.0][seed % 2], workers=1)
    lower, upper = fit.interval(of="signal")
    assert (lower <= upper).all() and np.isfinite([lower, upper, *fit.imputations(1)]).all()
    np.testing.assert_array_equal(fit.completed()[~holes], pixels[~holes])


def test_evaluation_hides_whole_pixels():
    scores = rf.evaluate(COLOUR)
    assert (np.bincount(scores.cols % 3) == scores.count // 3).all()
    assert scores.rmse < 0.2 * scores.baseline_rmse
    mask = holes_of("scratches", COLOUR.shape)
    assert rf.evaluate(COLOUR, mask).count == 3 * mask.sum()


def test_bright_spots_are_no_markers_but_a_no_data_value_is():
    picture = GREY * np.linspace(0.05, 1, 160)
    picture[40:44, 1:5] = 99
    assert rf.fit(picture).shape == picture.shape
    picture[:9, :9] = -9999
    with pytest.raises(rf.InputError, match="-9999"):
        rf.fit(picture)


def test_given_bounds_hold_or_are_refused():
    holed = punched(GREY.clip(60, 140), holes_of("half"))
    lower, upper = rf.fit(holed, rf.Adaptive(bounds=(60, 140))).interval(level=0.99)
    assert (lower.min(), upper.max()) == (60, 140)
    with pytest.raises(rf.InputError, match="outside its bounds"):
        rf.fit(holed, rf.Adaptive(bounds=(0, 100)))


def smooth(shape, widths, seed):
    values = ndimage.gaussian_filter(normals(shape, seed), widths)
    return values / values.std()


TABLES = {
    "low rank": normals((100, 3)) @ normals((3, 60), 1) + 0.1 * normals((100, 60), 2),
    "spectra": smooth((90, 4), (1, 0), 0) @ smooth((4, 100), (0, 8), 1),
    "sensors": smooth((900, 36), (3, 1), 0) + 0.3 * normals((900, 36), 1),
    "states by years": normals((46, 1)) * 3 + smooth((46, 30), (0.8, 3), 1),
    "smooth low rank": smooth((90, 3), (3, 0), 0) @ smooth((3, 80), (0, 3), 1),
    "smooth low rank in noise": smooth((150, 3), (4, 0), 0) @ smooth((3, 150), (0, 4), 1)
    + normals((150, 150), 2),
    "levels": np.digitize(smooth((60, 60), 2, 0), [-1, 0, 1]).astype(float),
}


@pytest.mark.parametrize("name", TABLES)
def test_other_matrices_are_not_taken_for_pictures(name):
    table = punched(TABLES[name], normals(TABLES[name].shape, 9) > 1)
    assert picture_evidence(Task(Observations.from_dense(table))) is None


@pytest.mark.parametrize(("name", "deviation"), [("brick", 0), ("moon", 50), ("grass", 25)])
def test_striped_faint_and_rough_pictures_are_recognised(name, deviation):
    picture = getattr(data, name)() + deviation * normals((512, 512))
    assert picture_evidence(Task(Observations.from_dense(picture)))


def test_named_columns_or_a_rank_ask_for_factors():
    part, short = GREY[:30, :30], {"draws": 5, "warmup": 5}
    assert "picture" in rf.fit(pd.DataFrame(part)).inference.findings
    with pytest.warns(rf.ConvergenceWarning):
        named = rf.fit(pd.DataFrame(part).add_prefix("x"), **short)
        ranked = rf.fit(part, rf.Adaptive(rank=2), **short)
    assert "picture" not in named.inference.findings | ranked.inference.findings


def test_a_table_loads_no_picture_code():
    script = (
        "import sys, numpy as np\n"
        "from rankfill.data.observations import Observations\n"
        "from rankfill.models.pictures import Task, picture_evidence\n"
        "table = np.random.default_rng(0).normal(size=(50, 50))\n"
        "assert picture_evidence(Task(Observations.from_dense(table))) is None\n"
        "assert 'rankfill.pictures' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
