"""Each kernel against plain NumPy or SciPy."""

import numpy as np
import pytest
from scipy import stats

from rankfill.factor.tails import VARIANCES
from rankfill.kernels import bins
from rankfill.kernels.banded import draw_banded
from rankfill.kernels.cells import draw_classes
from rankfill.kernels.noise import cell_normals, standard_normals


def test_banded_draws():
    rng = np.random.default_rng(0)
    bands = rng.uniform(-1, 1, (3, 9, 4)) + np.array([5, 0, 0])[:, None, None]
    bands[1, -1:] = bands[2, -2:] = 0
    side, normals = rng.normal(size=(2, 9, 4))
    drawn = side.copy()
    draw_banded(bands.copy(), drawn, normals, -0.6)
    for s in range(4):
        lower = sum(np.diag(bands[d, : 9 - d, s], -d) for d in range(3))
        matrix = lower + np.tril(lower, -1).T
        noise = np.linalg.solve(np.linalg.cholesky(matrix).T, normals[:, s])
        np.testing.assert_allclose(
            drawn[:, s], 1.6 * np.linalg.solve(matrix, side[:, s]) + 0.8 * noise
        )


@pytest.mark.parametrize("residual", [0.3, 2.5, 5.0, 80.0])
def test_classes_are_drawn_with_their_posterior_chances(residual):
    count, shares = 50_000, np.array([0.7, 0.15, 0.05, 0.04, 0.03, 0.03])
    cells = (np.array([0, count]), np.arange(count, dtype=np.int32), np.full(count, residual))
    classes = (shares / np.sqrt(VARIANCES), 1 / VARIANCES)
    counts = draw_classes(
        *cells, np.ones(1), np.ones(count), 0.0, (0, 1), *classes, (7, 0, 0, 1), np.empty(count)
    )
    chances = shares * stats.norm.pdf(residual, scale=np.sqrt(VARIANCES))
    expected = count * chances / chances.sum()
    assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected) + 1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("low", "high"), [(-np.inf, -1), (-0.3, 0.2), (-3, np.inf), (5, 5.5), (-np.inf, -40)]
)
def test_binned_values_follow_their_truncated_normal(low, high, dtype):
    """A fresh draw does, and a reflection keeps it so. Every third cell is not binned."""
    count, signal, spread = 6000, 0.7, 0.5
    starts, others = np.array([0, 0, 1000, count]), np.arange(count, dtype=np.int32)
    binned, edges = np.where(others % 3, 0, -1), signal + spread * np.array([low, high], float)
    latent, residuals = np.full(count, signal, dtype), np.zeros(count, dtype)
    weights = np.full(3, 2.0), np.full(count, 2.0), residuals[:0]
    for key, jitter in enumerate((1.0, 0.25)):
        before, given = residuals.copy(), ((0, 3), (key, 0, count, 1), jitter, latent, residuals)
        bins.move_binned(starts, others, binned, edges, *weights, *given, bins.room())
        law = stats.truncnorm(low, high, scale=spread)
        assert stats.kstest(residuals[binned == 0], law.cdf).pvalue > 1e-4
    assert stats.spearmanr(before[binned == 0], residuals[binned == 0]).statistic < -0.8
    np.testing.assert_allclose(latent - residuals, signal, atol=1e-5)
    assert not residuals[binned < 0].any()


@pytest.mark.parametrize("source", ["bulk", "by cell"])
def test_normals_are_normal_and_uncorrelated(source):
    if source == "bulk":
        normals = standard_normals(np.random.default_rng(0), (2, 50_001), np.float64)
    else:
        normals = cell_normals(0, *np.divmod(np.arange(50_001), 200), np.arange(2))
    assert stats.kstest(normals.ravel(), "norm").pvalue > 1e-4
    for one, other in (normals, normals**2, (normals[0, 1:], normals[0, :-1])):
        assert abs(np.corrcoef(one, other)[0, 1]) < 4.5 / np.sqrt(len(one))
