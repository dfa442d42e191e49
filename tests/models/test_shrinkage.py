import numpy as np
import pytest
from low_rank import sample
from scipy import integrate

import rankfill as rf
from rankfill.linalg.marchenko_pastur import law_median, optimal_shrinkage


@pytest.mark.parametrize("aspect", [1.0, 0.5, 0.01])
def test_half_of_the_law_lies_under_its_median(aspect):
    low, high = (1 - aspect**0.5) ** 2, (1 + aspect**0.5) ** 2

    def density(x):
        return np.sqrt((high - x) * (x - low)) / (2 * np.pi * aspect * x)

    assert integrate.quad(density, low, law_median(aspect))[0] == pytest.approx(0.5, abs=1e-6)


def test_the_shrinker_is_zero_up_to_the_edge_and_the_published_curve_beyond():
    y, aspect = np.array([5, 1.6, 1.5, 1.0, 0.4, 0.1, 0.0]), 0.25
    shrunk = optimal_shrinkage(y * 2 * 20, (100, 400), noise=2.0) / (2 * 20)
    published = np.sqrt((y[:2] ** 2 - aspect - 1) ** 2 - 4 * aspect) / y[:2]
    np.testing.assert_allclose(shrunk, [*published, 0, 0, 0, 0, 0])


@pytest.mark.parametrize("shape", [(300, 100), (100, 300)])
@pytest.mark.parametrize("known", [None, 4.0])
def test_it_comes_near_the_best_choice_of_singular_values(shape, known):
    data, truth = sample(shape, 3, 1, noise=4.0)
    fit = rf.fit(data, rf.Shrinkage(), noise=known)
    u, _, vt = np.linalg.svd(data, full_matrices=False)
    oracle = (u * np.einsum("ik,ij,kj->k", u, truth, vt)) @ vt
    assert np.linalg.norm(fit.denoised() - truth) < 1.02 * np.linalg.norm(oracle - truth)
    assert fit.noise == pytest.approx(4.0, rel=0.04) and fit.rank in (3, 4)


def test_noise_by_column_is_divided_out():
    data, _ = sample((60, 20), 2, 1, noise=0.5)
    units = np.geomspace(1, 1e4, 20)
    fit = rf.fit(data * units, rf.Shrinkage(), noise=0.5 * units)
    np.testing.assert_allclose(
        fit.denoised() / units, rf.fit(data, rf.Shrinkage(), noise=0.5).denoised()
    )


@pytest.mark.parametrize("rank", [0, 2])
def test_noiseless_data_comes_back(rank):
    data, _ = sample((30, 20), rank, 1)
    fit = rf.fit(data, rf.Shrinkage())
    assert fit.rank == rank
    np.testing.assert_allclose(fit.denoised(), data, atol=1e-12)


def test_holes_are_refused():
    with pytest.raises(rf.InputError, match=r"column 0 at row position 1.*SoftImpute"):
        rf.fit([[1, 2], [np.nan, 3]], rf.Shrinkage())
