import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from scipy import integrate
from scipy import stats as scipy_stats

from rankfill import stats
from rankfill.errors import InputError
from rankfill.stats.pfaffian import log_frame_volume, spectral_integral
from rankfill.stats.wishart import wishart_eigenvalues

# log C(1) and E‖X‖²_F, from ball arithmetic on the Pfaffian of incomplete beta functions.
REFERENCE = [
    ((1, 1), 0.6931471805599453, 2),
    ((1, 5), 6.448342855058472, 30),
    ((2, 2), 4.081219240926855, 15),
    ((2, 7), 20.52028593925940, 120),
    ((3, 3), 10.89246758967470, 1125 / 23),
    ((3, 5), 20.48951428059264, 1415 / 13),
    ((5, 5), 36.30897074980394, 218.9918606),
    ((10, 10), 178.6660761890186, 1701.348502),
    ((10, 30), 655.6255574650351, 10789.68281),
    ((25, 75), 4950.395436846806, 167106.2298),
    ((60, 60), 9613.422981409594, 357436.3069),
    ((200, 200), 130820.1090593160, None),
    ((1000, 1000), 4074564.40258, None),
]


@pytest.mark.parametrize(("shape", "log_constant", "square_sum"), REFERENCE)
def test_reference_values(shape, log_constant, square_sum):
    for sides in (shape, shape[::-1]):
        distribution = stats.nuclear_norm(sides)
        assert distribution.log_normalizer() == pytest.approx(log_constant, rel=1e-11)
        if square_sum:
            assert distribution.var() * math.prod(shape) == pytest.approx(square_sum, rel=1e-9)


def rational_log_pfaffian(n, m):
    """The ordered integral in exact arithmetic, with monomials for the basis."""
    shapes = [m - n + 2 * i + 1 for i in range(n)]

    def lead(a, b):  # 2·P(Gamma(a) < Gamma(b)) − 1
        tail = sum(math.comb(a + b - 1, k) for k in range(a, a + b))
        return Fraction(2 * tail, 2 ** (a + b - 1)) - 1

    rows = [[lead(a, b) for b in shapes] + [Fraction(1)] * (n % 2) for a in shapes]
    rows += [[Fraction(-1)] * n + [Fraction(0)]] * (n % 2)
    pfaffian = Fraction(1)
    while rows:
        first, second, *rest = rows
        pfaffian *= first[1]
        rows = [
            [
                x + (row[0] * b - row[1] * a) / first[1]
                for x, a, b in zip(row, first, second, strict=True)
            ][2:]
            for row in rest
        ]
    log_pfaffian = math.log(pfaffian.numerator) - math.log(pfaffian.denominator)
    return log_pfaffian + sum(math.lgamma(a) for a in shapes)


@pytest.mark.parametrize("shape", [(4, 4), (7, 7), (6, 7), (9, 40), (17, 18), (8, 500)])
def test_integral_against_exact_arithmetic(shape):
    assert spectral_integral(*shape).log_value == pytest.approx(
        rational_log_pfaffian(*shape), rel=1e-13
    )


def test_very_wide_shape_against_importance_sampling():
    # The spectrum spreads over ±√(2nm), far past what one Gamma variable reaches.
    n, m = 120, 3_000_000
    w = wishart_eigenvalues(200, n, 2 * m - n + 1, np.random.default_rng(0))
    w /= w.sum(axis=1, keepdims=True)
    first, second = np.triu_indices(n, 1)
    logs = np.log(w[:, first] + w[:, second]).sum(axis=1)
    log_laguerre = -math.lgamma(n + 1) + math.fsum(
        math.lgamma(m - n + 1 + j / 2) + math.lgamma(1.5 + j / 2) - math.lgamma(1.5)
        for j in range(n)
    )
    radial = math.lgamma(n * m) - math.lgamma(n * m - len(first))
    expected = log_laguerre + radial + logs.mean()
    assert spectral_integral(n, m).log_value == pytest.approx(expected, abs=1e-3)


def test_frame_volume_integrates_a_gaussian():
    n, m = 2, 4
    value, _ = integrate.dblquad(
        lambda a, b: (a * b) ** (m - n) * (b * b - a * a) * math.exp(-(a * a + b * b) / 2),
        *(0, 15, 0, lambda b: b),
    )
    assert log_frame_volume(n, m) + math.log(value) == pytest.approx(4 * math.log(2 * math.pi))


def test_constant_is_computed_once_per_shape():
    spectral_integral.cache_clear()
    stats.nuclear_norm((4, 9), 2.0).log_normalizer()
    stats.nuclear_norm((9, 4), 0.3).logpdf(np.ones((9, 4)))
    stats.nuclear_norm((4, 9)).var()
    assert spectral_integral.cache_info().misses == 1


def test_one_by_one_is_laplace():
    distribution, laplace = stats.nuclear_norm((1, 1), 2.5), scipy_stats.laplace(scale=0.4)
    points = np.linspace(-3, 3, 7)
    np.testing.assert_allclose(distribution.logpdf(points[:, None, None]), laplace.logpdf(points))
    assert distribution.pdf([[0.3]]) == pytest.approx(laplace.pdf(0.3))
    assert distribution.entropy() == pytest.approx(laplace.entropy())
    assert distribution.var() == pytest.approx(laplace.var())
    assert distribution.mean().tolist() == [[0]]


def test_density_is_normalised():
    distribution = stats.nuclear_norm((3, 2), 1.7)
    proposal = scipy_stats.t(df=5, scale=1.3)
    points = proposal.rvs((40_000, 3, 2), random_state=0)
    weights = np.exp(distribution.logpdf(points) - proposal.logpdf(points).sum(axis=(1, 2)))
    assert abs(weights.mean() - 1) < 4 * scipy_stats.sem(weights)


def test_volumes():
    row = stats.nuclear_norm((1, 3), rate=9.0)
    assert math.exp(row.log_ball_volume(2)) == pytest.approx(4 / 3 * math.pi * 8)
    assert math.exp(row.log_sphere_volume(2)) == pytest.approx(4 * math.pi * 4)
    # At 2 × 2 the ball is a product of two discs of radius 1/√2.
    square = stats.nuclear_norm((2, 2))
    disc, circle = math.pi / 2, math.pi * math.sqrt(2)
    assert math.exp(square.log_ball_volume()) == pytest.approx(disc**2)
    assert math.exp(square.log_sphere_volume()) == pytest.approx(2 * disc * circle)


@pytest.mark.parametrize("shape", [(2, 2), (7, 2)])
def test_joint_density_of_singular_values_is_normalised(shape):
    distribution = stats.nuclear_norm(shape, 2.0)
    nodes, weights = np.polynomial.legendre.leggauss(80)
    low, gap = np.meshgrid(15 * (nodes + 1), 15 * (nodes + 1))
    density = np.exp(distribution.singular_values_logpdf(np.stack([low + gap, low], axis=-1)))
    assert 225 * weights @ density @ weights == pytest.approx(1)
    assert distribution.singular_values_logpdf([1, 2]) == distribution.singular_values_logpdf(
        [2, 1]
    )
    assert distribution.singular_values_logpdf([1, -2]) == -np.inf


def test_limiting_density_has_the_mean_of_the_finite_law():
    distribution = stats.nuclear_norm((400, 400), 2.0)
    pdf = distribution.limiting_singular_value_pdf
    moments = [integrate.quad(lambda s, k=k: s**k * pdf(s), 0, 200 * math.pi)[0] for k in range(3)]
    assert moments == pytest.approx([1, 200, 400 * distribution.var()], rel=2e-3)
    assert pdf([-1, 700]).tolist() == [0, 0]


def test_fit_maximises_the_likelihood_and_its_interval_covers():
    stacks = stats.nuclear_norm((2, 3), 4.0).rvs((2000, 3), random_state=0)
    best = stats.nuclear_norm.fit(stacks[0])
    for factor in (0.99, 1.01):
        other = stats.nuclear_norm((2, 3), best.rate * factor)
        assert other.logpdf(stacks[0]).sum() < best.distribution.logpdf(stacks[0]).sum()
    ends = np.array([stats.nuclear_norm.fit(stack).interval(0.8) for stack in stacks])
    for misses in (ends[:, 0] > 4, ends[:, 1] < 4):
        assert abs(misses.mean() - 0.1) < 4 * math.sqrt(0.09 / 2000)


def test_values_that_are_not_finite():
    stack = np.ones((3, 2, 2))
    stack[0, 0, 0], stack[1, 1, 0] = np.nan, -np.inf
    logs = stats.nuclear_norm((2, 2)).logpdf(stack)
    np.testing.assert_allclose(logs, [np.nan, -np.inf, -2 - math.log(6 * math.pi**2)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *[
            (lambda s=s: stats.nuclear_norm(s), "shape")
            for s in (3, (3,), (0, 2), (2.5, 2), "ab", None)
        ],
        *[
            (lambda r=r: stats.nuclear_norm((2, 2), r), "rate")
            for r in (0, -1, np.nan, np.inf, "1", True, None, [1, 2])
        ],
        (lambda: stats.nuclear_norm((2, 3)).logpdf(np.ones((3, 2))), r"shape \(2, 3\)"),
        (lambda: stats.nuclear_norm((2, 2)).logpdf(1.0), "shape"),
        (lambda: stats.nuclear_norm((2, 2)).logpdf(np.ones((2, 2)) * 1j), "real"),
        (lambda: stats.nuclear_norm((2, 2)).rvs(-1), "size"),
        (lambda: stats.nuclear_norm((2, 2)).rvs(2.0), "size"),
        (lambda: stats.nuclear_norm((2, 2)).rvs(random_state="seed"), "random_state"),
        (lambda: stats.nuclear_norm((2, 2)).rvs(method="gibbs"), "method"),
        (lambda: stats.nuclear_norm((2, 2)).rvs(10**14), "memory"),
        (lambda: stats.nuclear_norm((10**6, 10**6)).log_normalizer(), "memory"),
        (lambda: stats.nuclear_norm((10**6, 10**6)).singular_values_rvs(), "memory"),
        (lambda: stats.nuclear_norm((2, 3)).limiting_singular_value_pdf(1), "square"),
        (lambda: stats.nuclear_norm.fit(np.zeros((2, 2))), "zero"),
        (lambda: stats.nuclear_norm.fit([[1, np.nan]]), r"\(0, 1\)"),
        (lambda: stats.nuclear_norm.fit([np.ones((2, 2)), np.ones((2, 3))]), "differ"),
        (lambda: stats.nuclear_norm.fit(np.eye(2)).interval(90), "level"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_import_is_light():
    code = "import sys, rankfill.stats; sys.exit(bool({'numba', 'scipy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
