import numpy as np
import pytest
from scipy.linalg import block_diag

from rankfill.data.observations import Observations
from rankfill.kernels.rows import Pattern, pack, solve_rows


def random_cells(rng, shape):
    matrix = rng.normal(size=shape)
    matrix[rng.random(shape) > rng.random((shape[0], 1))] = np.nan
    matrix[3] = np.nan
    cells = Observations.from_dense(matrix)
    return matrix, cells, Pattern(cells.row_starts, cells.cols)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 3, 4, 7, 8, 14, 15, 16, 17, 33, 61])
def test_draws_match_plain_numpy(size, dtype):
    rng = np.random.default_rng(size)
    matrix, cells, pattern = random_cells(rng, (41, 400))
    design, offsets = rng.normal(size=(400, size)), rng.normal(size=400)
    row_weights, weights, cell_weights = (rng.gamma(3, size=n) for n in (41, 400, cells.count))
    chosen = range(1, 41, 2)
    precision = rng.gamma(9, size=(len(chosen), size))
    mean, normals = rng.normal(size=(2, len(chosen), size))
    old = rng.normal(size=(41, size))
    out = old.astype(dtype)

    options = {"precision": precision, "mean": mean, "normals": normals}
    options |= {"row_weights": row_weights, "cell_weights": cell_weights}
    options = {name: array.astype(dtype) for name, array in options.items()}
    packed = pack(design.astype(dtype), offsets, weights)
    solve_rows(pattern, cells.values.astype(dtype), packed, chosen, out, relax=-0.6, **options)

    expected = old.copy()
    for place, row in enumerate(chosen):
        seen = ~np.isnan(matrix[row])
        weighted = (
            design[seen].T * row_weights[row] * weights[seen] * cell_weights[cells.rows == row]
        )
        system = np.diag(precision[place]) + weighted @ design[seen]
        side = precision[place] * mean[place] + weighted @ (matrix[row] - offsets)[seen]
        centre = np.linalg.solve(system, side)
        noise = np.linalg.solve(np.linalg.cholesky(system).T, normals[place])
        expected[row] = centre - 0.6 * (old[row] - centre) + 0.8 * noise
    np.testing.assert_allclose(out, expected, atol=5000 * np.finfo(dtype).eps)


def test_transposed_pattern_lists_the_same_cells():
    matrix, cells, pattern = random_cells(np.random.default_rng(0), (20, 13))
    by_column, order = pattern.transposed(13)
    expected = Observations.from_dense(matrix.T)
    np.testing.assert_array_equal(by_column.starts, expected.row_starts)
    np.testing.assert_array_equal(by_column.others, expected.cols)
    np.testing.assert_array_equal(cells.values[order], expected.values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 5, 18])
def test_coupled_rows_match_one_dense_system(size, dtype):
    rng = np.random.default_rng(size)
    matrix, cells, pattern = random_cells(rng, (90, 12))
    design = rng.normal(size=(12, size))
    edges = np.sort(rng.choice(91, 44, replace=False)).reshape(-1, 2)
    precision, coupling = 2 + rng.random((90, size)), -rng.random((90, size))
    mean, normals = rng.normal(size=(2, 90, size))
    options = {"precision": precision, "mean": mean, "normals": normals, "coupling": coupling}
    options = {name: array.astype(dtype) for name, array in options.items()}
    out, values = np.zeros((90, size), dtype), cells.values.astype(dtype)
    solve_rows(
        pattern, values, pack(design.astype(dtype)), range(90), out, segments=edges, **options
    )

    expected = np.zeros((90, size))
    for first, stop in edges:
        blocks = [design.T * ~np.isnan(row) @ design for row in matrix[first:stop]]
        system = block_diag(*blocks) + np.diag(precision[first:stop].ravel())
        system += sum(np.diag(coupling[first : stop - 1].ravel(), k) for k in (size, -size))
        side = (precision * mean + np.nan_to_num(matrix) @ design)[first:stop].ravel()
        noise = np.linalg.solve(np.linalg.cholesky(system).T, normals[first:stop].ravel())
        expected[first:stop] = (np.linalg.solve(system, side) + noise).reshape(-1, size)
    np.testing.assert_allclose(out, expected, atol=500 * np.finfo(dtype).eps)


@pytest.mark.parametrize("size", [3, 17, 33])
def test_coarse_sums_stay_far_within_the_posterior_spread(size):
    rng = np.random.default_rng(size)
    _, cells, pattern = random_cells(rng, (41, 400))
    given = pattern, np.float32(cells.values), pack(rng.standard_normal((400, size), np.float32))
    exact, coarse = np.zeros((2, 41, size), np.float32)
    for out in (exact, coarse):
        precision = np.ones((1, size), np.float32)
        solve_rows(*given, range(41), out, precision=precision, coarse=out is coarse)
    assert np.abs((coarse - exact) * np.sqrt(1 + pattern.counts[:, None])).max() < 0.1
