import itertools

import cvxpy as cp
import numpy as np
import pytest
from low_rank import relative_error, sample

from benchmarks import convex as benchmark
from rankfill import convex


@pytest.mark.parametrize(("side", "published"), [(1000, 117), (5000, 123)])
def test_rows_of_the_published_table(side, published):
    rng = np.random.default_rng(0)
    left, right = rng.standard_normal((2, side, 10))
    solution = convex.svt(benchmark.sampled(left, right, 6, rng), tau=5 * side)
    assert solution.iterations == pytest.approx(published, rel=0.15) and solution.gap is None
    assert benchmark.relative_error(solution, left, right) < 2.5e-4


@pytest.mark.filterwarnings("ignore::rankfill.errors.ConvergenceWarning")
def test_a_sequence_of_steps_follows_the_textbook_iteration(monkeypatch):
    data, _ = sample((25, 20), 2, 0.6)
    steps, tau = 1.9 / np.arange(1, 40) ** 0.2, 60.0
    dual, iterates = np.zeros(data.shape), []
    for step in steps:
        matrix = convex.shrink(dual, tau)
        iterates += [matrix] if matrix.any() else []
        dual += step * np.nan_to_num(data - matrix)
    solution = convex.svt(data, tau, steps, max_iterations=len(iterates))
    assert not solution.converged
    np.testing.assert_allclose(solution.dense(), iterates[-1], atol=1e-10)


def test_an_endless_sequence_is_the_same_as_its_one_step():
    data, _ = sample((25, 20), 2, 0.7)
    constant, endless = (convex.svt(data, step=step) for step in (1.5, itertools.repeat(1.5)))
    assert constant.iterations == endless.iterations


@pytest.mark.parametrize("step", [None, 1e4])
def test_svt_reaches_its_limit_even_from_a_step_that_diverges(route, step):
    data, _ = sample((14, 12), 2, 0.4)
    seen, tau, x = np.nonzero(~np.isnan(data)), 20.0, cp.Variable(data.shape)
    objective = cp.Minimize(tau * cp.normNuc(x) + cp.sum_squares(x) / 2)
    optimum = cp.Problem(objective, [x[seen] == data[seen]]).solve(cp.CLARABEL)
    solution = convex.svt(data, tau, step, tol=1e-7)
    assert solution.objective == pytest.approx(optimum, rel=1e-6)


def test_svt_recovers_where_the_customary_step_fails(route):
    data, _ = sample((40, 40), 2, 0.3)
    seen = ~np.isnan(data)
    assert relative_error(convex.svt(data).dense()[seen], data[seen]) <= 1e-4


@pytest.mark.parametrize("factor", [1e-6, 100])
def test_svt_defaults_ignore_the_scale(route, factor):
    data, truth = sample((60, 50), 2, 0.6)
    plain, scaled = convex.svt(data), convex.svt(factor * data)
    assert plain.iterations == scaled.iterations
    assert relative_error(scaled.dense(), factor * truth) < 1e-3


@pytest.mark.parametrize("condition", [1, 10, 1000])
def test_als_recovers_from_twice_the_degrees_of_freedom(condition):
    rng = np.random.default_rng(condition)
    left, right = np.linalg.qr(rng.standard_normal((2, 1000, 5)))[0]
    left *= np.linspace(1, condition, 5)
    solution = convex.als(benchmark.sampled(left, right, 2, rng, least=5), 5)
    assert solution.converged and solution.gap is None
    assert relative_error(solution.dense(), left @ right.T) < 1e-6


@pytest.mark.parametrize("rank", [1, 4, 20])
def test_als_on_complete_data_is_the_truncated_svd(rank):
    data, _ = sample((20, 30), 4, 1, noise=0.5)
    tail = np.linalg.svdvals(data)[rank:]
    assert convex.als(data, rank).objective == pytest.approx(tail @ tail, rel=1e-5, abs=1e-15)


def test_als_stops_where_the_gradient_vanishes():
    data, _ = sample((80, 60), 3, 0.4, noise=0.3)
    data[5] = data[:, 7] = np.nan
    solution = convex.als(data, 3, tol=1e-12)
    residual = np.nan_to_num(data - solution.dense())
    assert solution.objective == pytest.approx((residual**2).sum())
    assert np.abs(residual @ solution.vt.T).max() < 1e-5 > np.abs(solution.u.T @ residual).max()
    assert np.abs(solution.dense()[5]).max() < 1e-12
