"""The patch kernels against plain NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from rankfill.kernels.patch_groups import Filter
from rankfill.pictures import groups
from rankfill.pictures.interpolation import interpolated
from rankfill.threads import Threads


def textured(shape, seed=0):
    noise = np.random.default_rng(seed).standard_normal(shape)
    return (3 * ndimage.gaussian_filter(noise, (0, 1, 1))).astype(np.float32)


def plain_pass(picture, how, holes, pilot):
    """One pass in which every group holds every patch, by SVD and exact conditioning."""
    planes, height, width = picture.shape
    side = how.side

    def rows(array):
        patches = sliding_window_view(array.astype(float), (side, side), axis=(1, 2))
        return patches.transpose(1, 2, 0, 3, 4).reshape(-1, planes, side * side)

    def change(data, guide, free):
        _, values, right = np.linalg.svd(guide)
        squares = np.r_[values**2, np.zeros(len(right) - len(values))]
        kept = 1 / (1 + squares / (count * how.ridge))
        for _ in range(how.sharpenings):
            kept = 3 * kept**2 - 2 * kept**3
        precision, result = right.T * kept @ right, data.copy()
        for row, gaps in zip(result, free > 0, strict=True):
            coupling = precision[np.ix_(gaps, ~gaps)] @ row[~gaps]
            row[gaps] = -np.linalg.solve(precision[np.ix_(gaps, gaps)], coupling)
        return result - how.shrinks * result @ precision - data

    data, guide, free = rows(picture), rows(pilot), rows(holes)
    count, parts = len(data), (data - data.mean(axis=0), guide - guide.mean(axis=0), free)
    if how.by_plane:
        changes = np.stack([change(*(p[:, at].T for p in parts)).T for at in range(planes)], 1)
    else:
        changes = change(*(part.reshape(count, -1) for part in parts))
    window = np.outer(*[np.kaiser(side, groups._KAISER_BETA)] * 2)
    sums, weights = np.zeros(picture.shape), np.zeros((height, width))
    for at, patch in enumerate(changes.reshape(count, planes, side, side)):
        row, col = divmod(at, width - side + 1)
        sums[:, row : row + side, col : col + side] += window * patch
        weights[row : row + side, col : col + side] += window
    return picture + sums / weights


@pytest.mark.parametrize("planes", [1, 3])
@pytest.mark.parametrize("by_plane", [False, True])
@pytest.mark.parametrize("job", ["threshold", "wiener", "fill"])
def test_a_pass_equals_the_formula(planes, by_plane, job):
    picture = textured((planes, 10, 11))
    holes = np.random.default_rng(1).random(picture.shape) < 0.15 * (job != "threshold")
    pilot = textured(picture.shape, 2) if job == "wiener" else None
    options = {"sharpenings": 2} if job == "threshold" else {"conjugate_steps": 25}
    how = Filter(5, 44, 0.2, shrinks=job != "fill", by_plane=by_plane, **options)
    result = groups.filter_picture(picture, how, 3, 0, Threads(), holes=holes, pilot=pilot)
    expected = plain_pass(picture, how, holes, picture if pilot is None else pilot)
    assert np.abs(expected - picture).max() > 0.1
    np.testing.assert_allclose(result, expected, atol=2e-3)


def test_the_search_finds_the_copies_of_a_patch():
    """White noise can be filled only from its repeats, here 11 and 13 pixels apart."""
    truth = np.tile(np.random.default_rng(0).standard_normal((1, 11, 13)), (1, 8, 8))
    holes = np.zeros(truth.shape, bool)
    holes[0, 30:60:7, 30:75:9] = True
    picture = np.where(holes, 0, truth).astype(np.float32)
    for turn in range(3):
        how = Filter(6, 9, 1.0, conjugate_steps=3)
        picture = groups.filter_picture(picture, how, 3, turn, Threads(), holes=holes)
    assert np.abs(picture - truth).max() < 0.15


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_the_first_guess_restores_a_smooth_surface(share):
    rows, cols = np.mgrid[:150, :61]
    truth = np.sin(rows / 14) * np.cos(cols / 17)
    holes = np.random.default_rng(0).random(truth.shape) < share
    picture = np.where(holes, np.nan, truth).astype(np.float32)
    (guess,) = interpolated(picture[None], holes[None], Threads())
    np.testing.assert_array_equal(guess[~holes], picture[~holes])
    assert np.sqrt(np.mean((guess - truth) ** 2)) < 0.02 * share
