import numpy as np
import pytest
from low_rank import sample

from rankfill.convex.problem import Problem
from rankfill.data.intake import observe
from rankfill.kernels.relax import WORK_ROWS, relax_rows
from rankfill.linalg.factors import product_svd
from rankfill.linalg.sparse import padded
from rankfill.linalg.spectral_norm import SpectralNorm
from rankfill.linalg.truncated import LeadingSubspace


def as_sparse(data):
    """The sparse matrix of tall data, in the data's units."""
    return Problem(observe(data)).sparse.with_values(data[~np.isnan(data)])


def with_spectrum(spectrum, rng):
    u, v = np.linalg.qr(rng.standard_normal((2, len(spectrum), len(spectrum))))[0]
    return (u * spectrum) @ v.T


def test_products_match_numpy():
    data, _ = sample((30, 21), 5, 0.3)
    matrix, dense = as_sparse(data), np.nan_to_num(data)
    left, right = np.split(np.random.default_rng(0).standard_normal((51, 11)), [30])
    np.testing.assert_allclose(matrix.times(right), dense @ right, atol=1e-12)
    np.testing.assert_allclose(matrix.times(left, transposed=True), dense.T @ left, atol=1e-12)
    np.testing.assert_allclose(
        matrix.normal_times(right[:, 0].copy()), dense.T @ dense @ right[:, 0]
    )
    residual = (data - left @ right.T)[~np.isnan(data)]
    np.testing.assert_allclose(matrix.minus(left, right).values, residual, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_bounds_hold_when_the_top_value_hides_above_a_tie(seed):
    rng, top = np.random.default_rng(seed), 1 + 1e-5
    spectrum = np.concatenate([[top], np.ones(60), np.linspace(0.99, 0, 139)])
    dense = with_spectrum(spectrum, rng)
    lanczos = SpectralNorm(as_sparse(dense), rng)
    for bounds in lanczos:
        assert bounds.lower - 1e-12 <= top <= bounds.upper + 1e-12
        if bounds.upper - bounds.lower < 1e-9:
            break
    vector = lanczos.leading_vector()
    assert np.linalg.norm(dense @ vector) / np.linalg.norm(vector) == pytest.approx(top, rel=1e-8)


def test_subspace_widens_to_every_value_above_the_threshold():
    rng, spectrum = np.random.default_rng(0), np.linspace(2, 0.01, 100)
    matrix, subspace = as_sparse(with_spectrum(spectrum, rng)), LeadingSubspace(100, 1, rng)
    _, s, _ = subspace.above(matrix, 1.2, 1e-7)
    np.testing.assert_allclose(s, spectrum[spectrum > 1.2], rtol=1e-9)


def test_product_svd_keeps_the_product_of_degenerate_factors():
    left, right = np.random.default_rng(0).standard_normal((2, 20, 5))
    left[:, 1], right[:, 2], left[:, 3] = left[:, 0], 0, 1e-9 * left[:, 3]
    u, s, v = product_svd(left, right)
    np.testing.assert_allclose((u * s) @ v.T, left @ right.T, atol=1e-7)
    np.testing.assert_allclose(s[:2], np.linalg.svdvals(left @ right.T)[:2])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-10)])
def test_relaxation_settles_on_the_ridge_solutions(dtype, tolerance):
    data, _ = sample((25, 20), 3, 0.3)
    data[3] = np.nan
    matrix, right = as_sparse(data), np.random.default_rng(1).standard_normal((20, 19))
    own, other = padded(np.ones((25, 19)), dtype), padded(right, dtype)
    work = padded(np.zeros((WORK_ROWS, 19)), dtype)
    cells = (matrix.pattern.starts, matrix.pattern.others, matrix.values.astype(dtype))
    for _ in range(100):
        relax_rows(*cells, own, other, 10.0, 1.3, work, work, work)
    for row, solved in zip(data, own[:, :19], strict=True):
        design, values = right[~np.isnan(row)], row[~np.isnan(row)]
        expected = np.linalg.solve(design.T @ design + 10 * np.eye(19), design.T @ values)
        np.testing.assert_allclose(solved, expected, atol=tolerance)
