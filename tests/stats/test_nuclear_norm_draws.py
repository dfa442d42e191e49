import numpy as np
import pytest
from scipy import stats as scipy_stats

from rankfill import stats
from rankfill.stats import spectrum

LIMIT = 4.5  # Standard errors. The file makes about 200 comparisons.

# Shape, draws, and E s_max from the exact law where it is known.
CASES = [
    ((1, 1), 20_000, 1),
    ((1, 5), 20_000, 5),
    ((2, 2), 20_000, 10 / 3),
    ((2, 7), 20_000, 9.386946),
    ((3, 3), 20_000, 6.007515),
    ((3, 5), 20_000, 8.691538),
    ((5, 5), 5000, 11.675747),
    ((10, 10), 5000, 26.445196),
    ((10, 30), 2000, 54.401987),
    ((25, 75), 1000, 143.539153),
    ((60, 60), 1000, 180.060797),
    ((200, 30), 1000, None),
]


def z_score(values, expected):
    return abs(values.mean() - expected) / scipy_stats.sem(values)


def shape_scores(values, shape, largest):
    """Standard errors by which spectra miss exact facts that their sum has no part in."""
    cells = shape[0] * shape[1]
    shares = values / values.sum(axis=1, keepdims=True)
    scores = [z_score((shares**2).sum(axis=1) * (cells + 1), stats.nuclear_norm(shape).var())]
    if largest:
        scores.append(z_score(shares.max(axis=1) * cells, largest))
    # Integration by parts with the field s ↦ s^k: E Σ (s^k ∂ log p + k s^(k−1)) = 0.
    scaled, excess = shares * cells, abs(shape[0] - shape[1])
    first, second = np.triu_indices(min(shape), 1)
    a, b = scaled[:, first], scaled[:, second]
    for k in (0.75, 3):
        pairs = 2 * ((a ** (k + 1) - b ** (k + 1)) / (a * a - b * b)).sum(axis=1)
        inward = (scaled**k).sum(axis=1) * (cells + k - 1) / cells
        scores.append(z_score((excess + k) * (scaled ** (k - 1)).sum(axis=1) + pairs - inward, 0))
    return np.array(scores)


@pytest.mark.parametrize(("shape", "count", "largest"), CASES)
def test_draws_follow_the_law(shape, count, largest):
    distribution = stats.nuclear_norm(shape, rate=2.5)
    draws = distribution.rvs(count, random_state=1)
    values = np.linalg.svdvals(draws)
    assert (
        scipy_stats.kstest(values.sum(axis=1), distribution.norm_distribution().cdf).pvalue > 1e-4
    )
    assert z_score(values.sum(axis=1), shape[0] * shape[1] / 2.5) < LIMIT
    assert z_score((draws**2).mean(axis=(1, 2)), distribution.var()) < LIMIT
    assert z_score(-distribution.logpdf(draws), distribution.entropy()) < LIMIT
    for corner in (draws[:, 0, 0], draws[:, -1, -1], draws[:, 0, -1]):
        assert z_score(corner, 0) < LIMIT
        assert z_score(corner**2, distribution.var()) < LIMIT
    if min(shape) > 1:
        assert shape_scores(values, shape, largest).max() < LIMIT


@pytest.mark.parametrize(("shape", "count", "largest"), CASES[2:])
def test_independent_gamma_values_have_the_right_sum_and_fail(shape, count, largest):
    values = np.random.default_rng(0).gamma(max(shape), size=(count, min(shape)))
    assert z_score(values.sum(axis=1), shape[0] * shape[1]) < LIMIT
    assert shape_scores(values, shape, largest).min() > 2 * LIMIT


@pytest.mark.parametrize("sides", [(6, 6), (9, 20)])
def test_chains_agree_with_rejection_in_every_gap(sides):
    rng = np.random.default_rng(2)
    exact, chained = (
        np.diff(draw(5000, *sides, rng), prepend=0)
        for draw in (spectrum.by_rejection, spectrum.by_chains)
    )
    assert scipy_stats.ks_2samp(exact, chained).pvalue.min() > 1e-4


def test_chains_correct_a_wrong_start(monkeypatch):
    monkeypatch.setattr(spectrum._Geometry, "stretch", lambda self, values: values * 4)
    values = spectrum.by_chains(3000, 10, 10, np.random.default_rng(3))
    assert shape_scores(values, (10, 10), 26.445196).max() < LIMIT


def test_successive_draws_are_independent():
    values = stats.nuclear_norm((12, 12)).singular_values_rvs(6000, random_state=4)
    shares = values / values.sum(axis=1, keepdims=True)
    features = np.column_stack([np.log(-np.diff(shares)), shares[:, -1], values.sum(axis=1)])
    features = scipy_stats.zscore(features)
    for lag in (1, 2):
        for series in (features, scipy_stats.zscore(features**2)):
            assert np.abs((series[lag:] * series[:-lag]).mean(axis=0)).max() < LIMIT / np.sqrt(6000)
    assert len(np.unique(shares[:, 0])) == 6000


def test_singular_vectors_are_uniform():
    draws = stats.nuclear_norm((3, 3)).rvs(10_000, random_state=5)
    assert z_score(np.sign(np.linalg.det(draws)), 0) < LIMIT
    left, _, right = np.linalg.svd(draws)
    for coordinate in (left[:, 0, 0], left[:, 2, 1], right[:, 0, 0], right[:, 2, 2]):
        assert scipy_stats.kstest(np.abs(coordinate), "uniform").pvalue > 1e-4


def test_large_square_spectrum_follows_the_limit():
    distribution = stats.nuclear_norm((200, 200), 3.0)
    values = np.sort(distribution.singular_values_rvs(20, random_state=6).ravel())
    edges = np.linspace(0, 220, 20_001)
    cdf = np.cumsum(distribution.limiting_singular_value_pdf(edges[1:] - 0.0055)) * 0.011
    assert np.abs(np.searchsorted(values, edges[1:]) / len(values) - cdf).max() < 0.006


def test_proximal_chain_has_the_same_law():
    distribution = stats.nuclear_norm((2, 3), 2.0)
    draws = distribution.rvs(10_000, random_state=7, method="proximal")
    batches = (draws**2).reshape(40, -1).mean(axis=1)
    assert z_score(batches, distribution.var()) < LIMIT
    assert (draws[1:] == draws[:-1]).all(axis=(1, 2)).mean() == pytest.approx(0.426, abs=0.12)


def test_which_shapes_are_exact():
    assert all(stats.nuclear_norm(s).draws_are_exact for s in [(2, 2), (6, 6), (30, 10), (20, 225)])
    assert not any(stats.nuclear_norm(s).draws_are_exact for s in [(7, 7), (25, 75), (200, 30)])


@pytest.mark.parametrize("method", ["auto", "proximal"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (3, 3), (9, 8)])
@pytest.mark.parametrize(
    ("size", "axes"), [(None, ()), (0, (0,)), (1, (1,)), (3, (3,)), ((2, 1), (2, 1))]
)
def test_draws_lie_on_the_leading_axes(method, shape, size, axes):
    distribution = stats.nuclear_norm(shape)
    draws = distribution.rvs(size, 0, method)
    assert draws.shape == (*axes, *shape)
    logs = distribution.logpdf(draws)
    assert np.shape(logs) == axes
    assert np.isfinite(logs).all()


@pytest.mark.parametrize("distribution", [stats.nuclear_norm((8, 8)), stats.normal_product((3, 4))])
def test_random_state_follows_scipy(distribution):
    def draw(state=None):
        return distribution.rvs(2, random_state=state)

    np.testing.assert_array_equal(draw(5), draw(np.random.RandomState(5)))
    assert (draw(5) != draw(6)).all()
    for kind in (np.random.RandomState, np.random.default_rng):
        state = kind(1)
        np.testing.assert_array_equal(draw(state), draw(kind(1)))
        assert (draw(state) != draw(kind(1))).all()
    np.random.seed(5)  # noqa: NPY002
    np.testing.assert_array_equal(draw(), draw(5))
