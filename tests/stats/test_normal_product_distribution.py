import math

import numpy as np
import pytest
from scipy import integrate, special
from scipy import stats as scipy_stats

from rankfill import stats
from rankfill.errors import InputError


@pytest.mark.parametrize(
    ("side", "scale"), [(1, math.pi / 2), (2, 1.474), (5, 1.398), (10, 1.368), (60, 1.340)]
)
def test_matching_variance_of_squares(side, scale):
    assert stats.matching_factor_variance((side, side)) == pytest.approx(scale, rel=2e-3)


def test_four_thirds_is_the_large_square_limit():
    assert stats.matching_factor_variance((10**6, 10**6), rate=2) == pytest.approx(2 / 3, rel=1e-6)


@pytest.mark.parametrize(
    ("shape", "rank"),
    [
        ((1, 6), 3),
        ((7, 9), 1),
        ((3, 40), None),
        ((12, 12), None),
        ((75, 25), None),
        ((40, 20), 3),
        ((5, 6), 50),
    ],
)
def test_matched_draws_have_the_mean_norm(shape, rank):
    target = stats.nuclear_norm(shape, rate=3.0)
    product = stats.normal_product.matching(target, rank)
    draws = product.rvs(1500, random_state=0)
    norms, mean = np.linalg.matrix_norm(draws, ord="nuc"), target.norm_distribution().mean()
    assert abs(norms.mean() - mean) < 4 * scipy_stats.sem(norms) + 2e-3 * mean
    squares = (draws**2).mean(axis=(1, 2))
    assert abs(squares.mean() - product.var()) < 4 * scipy_stats.sem(squares)
    assert np.linalg.matrix_rank(draws[0]) == min(product.rank, *shape)


def test_scalar_density_is_bessel():
    points = np.array([-30, -1, 0, 1e-9, 2.5])
    density = stats.normal_product((1, 1), factor_variance=0.7).pdf(points[:, None, None])
    np.testing.assert_allclose(density, special.k0(abs(points) / 0.7) / (0.7 * math.pi))


@pytest.mark.parametrize(
    ("shape", "rank"), [((1, 1), 2), ((1, 1), 5), ((1, 1), 900), ((1, 4), 1), ((3, 1), 7)]
)
def test_density_of_a_row_is_a_mixture_of_gaussians(shape, rank):
    distribution = stats.normal_product(shape, rank, 0.6)
    mixing = scipy_stats.chi2(rank, scale=0.36)
    for point in [distribution.rvs(random_state=1), *[np.zeros(shape)] * (rank > max(shape) + 1)]:
        square = (point**2).sum()
        expected = mixing.expect(
            lambda v, square=square: (
                math.exp(-square / (2 * v)) * (2 * math.pi * v) ** (-max(shape) / 2)
            )
        )
        assert distribution.pdf(point) == pytest.approx(expected, rel=1e-5)


def test_asymptotic_density_at_one_by_one():
    distribution = stats.normal_product((1, 1), factor_variance=0.02)
    ratio = math.exp(distribution.logpdf([[1.0]]) - distribution.asymptotic_logpdf([[1.0]]))
    assert ratio == pytest.approx(1 - 1 / 400, abs=1e-4)


def test_asymptotic_density_at_two_by_two():
    # Given W = UUᵀ, which is Wishart, the columns of X are N(0, τW): average that over W.
    tau, matrix = 0.01, np.diag([2.0, 1.0])
    proposal = scipy_stats.wishart(150, matrix / 150)
    grams = proposal.rvs(10_000, random_state=0)
    stacked = np.moveaxis(grams, 0, -1)
    logs = scipy_stats.wishart(2, tau * np.eye(2)).logpdf(stacked) - proposal.logpdf(stacked)
    logs -= np.linalg.slogdet(2 * math.pi * tau * grams).logabsdet
    logs -= np.einsum("kij,ji->k", np.linalg.inv(grams), matrix**2) / (2 * tau)
    ratios = np.exp(
        logs - stats.normal_product((2, 2), factor_variance=tau).asymptotic_logpdf(matrix)
    )
    assert abs(ratios.mean() - 1) < 4 * scipy_stats.sem(ratios) + tau
    assert scipy_stats.sem(ratios) < 0.01


def test_limiting_singular_values_have_fuss_catalan_moments():
    pdf = stats.normal_product((10, 10), factor_variance=0.3).limiting_singular_value_pdf
    edge = 3 * math.sqrt(27 / 4)
    moments = [
        integrate.quad(lambda s, k=k: (s / 3) ** (2 * k) * pdf(s), 0, edge)[0] for k in range(4)
    ]
    assert moments == pytest.approx([1, 1, 3, 12], rel=1e-6)
    assert pdf([-1, edge + 0.01]).tolist() == [0, 0]


def test_limiting_eigenvalues_match_a_large_draw():
    distribution = stats.normal_product((300, 300), factor_variance=2.0)
    moduli = np.abs(np.linalg.eigvals(distribution.rvs(random_state=0)))
    for radius in (150, 400, 700):
        mass, _ = integrate.quad(
            lambda r: 2 * math.pi * r * distribution.limiting_eigenvalue_pdf(1j * r),
            0,
            radius,
            points=[min(radius, 600)],
        )
        assert (moduli < radius).mean() == pytest.approx(mass, abs=0.03)


@pytest.mark.parametrize(("size", "axes"), [(None, ()), (0, (0,)), (1, (1,)), ((2, 3), (2, 3))])
def test_draws_lie_on_the_leading_axes(size, axes):
    scalar, square = stats.normal_product((1, 1)), stats.normal_product((3, 3))
    assert np.shape(scalar.logpdf(scalar.rvs(size, 0))) == axes
    assert np.shape(square.asymptotic_logpdf(square.rvs(size, 0))) == axes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.normal_product((2, 0)), "shape"),
        (lambda: stats.normal_product((2, 2), rank=0), "rank"),
        (lambda: stats.normal_product((2, 2), rank=1.5), "rank"),
        (lambda: stats.normal_product((2, 2), factor_variance=0), "factor_variance"),
        (lambda: stats.normal_product((2, 2)).logpdf(np.eye(2)), "asymptotic_logpdf"),
        (lambda: stats.normal_product((2, 3)).asymptotic_logpdf(np.ones((2, 3))), "square"),
        (lambda: stats.normal_product((3, 3), 2).limiting_eigenvalue_pdf(1j), "rank 3"),
        (lambda: stats.normal_product.matching((3, 3)), "nuclear_norm"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
