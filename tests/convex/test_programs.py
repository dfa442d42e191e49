"""The three convex programs, against CVXPY and against their own certificates."""

import tracemalloc
import warnings
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from low_rank import relative_error, sample

import rankfill as rf
from rankfill import convex

CASES = [((12, 9), 0.6), ((7, 13), 0.5), ((10, 10), 0.9)]
WITH_FIXTURES = settings(suppress_health_check=list(HealthCheck))


@cache
def reference(program, shape, share, size=None):
    data, _ = sample(shape, 2, share, noise=0.3)
    seen = np.nonzero(~np.isnan(data))
    x = cp.Variable(shape)
    residual, norm = x[seen] - data[seen], cp.normNuc(x)
    objective, constraints = {
        "penalized": lambda: (cp.sum_squares(residual) / 2 + size * norm, []),
        "ball": lambda: (cp.sum_squares(residual), [norm <= size]),
        "exact": lambda: (norm, [residual == 0]),
    }[program]()
    return data, cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)


def residual_of(solution, data):
    return np.nan_to_num(data - solution.dense())


def assert_is_an_svd(solution):
    np.testing.assert_allclose(solution.u.T @ solution.u, np.eye(solution.rank), atol=1e-8)
    np.testing.assert_allclose(solution.vt @ solution.vt.T, np.eye(solution.rank), atol=1e-8)
    assert (solution.s > 0).all() and (np.diff(solution.s) <= 0).all()


@pytest.mark.parametrize(("shape", "share"), CASES)
@pytest.mark.parametrize(
    ("program", "size"), [("penalized", 1.5), ("penalized", 0.05), ("ball", 6.0), ("exact", None)]
)
def test_objective_matches_cvxpy_and_every_gap_covers_the_error(route, program, size, shape, share):
    data, optimum = reference(program, shape, share, size)
    for tol in (1e-1, 1e-3, 1e-7):
        solution = getattr(convex, program)(data, *([] if size is None else [size]), tol=tol)
        assert solution.converged and 0 <= solution.gap <= tol
        assert abs(solution.objective - optimum) <= (1.2 * solution.gap + 1e-7) * solution.objective
        assert_is_an_svd(solution)
    assert solution.objective == pytest.approx(optimum, rel=1e-6)


problems = st.tuples(
    st.tuples(st.integers(1, 30), st.integers(1, 30)),
    st.integers(1, 4),
    st.floats(0.2, 1),
    st.sampled_from([0.0, 0.1, 1.0]),
    st.integers(0, 2**16),
).filter(lambda options: not np.isnan(sample(*options)[0]).all())


@WITH_FIXTURES
@given(problems, st.floats(0.02, 1.2))
def test_penalized_certificate_can_be_checked_from_the_answer(route, options, share):
    data, _ = sample(*options)
    values = np.nan_to_num(data)
    penalty = share * np.linalg.norm(values, 2)
    solution = convex.penalized(data, penalty)
    residual = residual_of(solution, data)
    objective = (residual**2).sum() / 2 + penalty * convex.nuclear_norm(solution.dense())
    dual = residual * min(1, penalty / np.linalg.norm(residual, 2))
    gap = 1 - ((dual * values).sum() - (dual**2).sum() / 2) / objective
    assert solution.objective == pytest.approx(objective, rel=1e-9)
    assert gap - 1e-9 <= solution.gap <= 1e-4


@WITH_FIXTURES
@given(problems, st.floats(0.03, 0.9))
def test_ball_agrees_with_the_penalty_that_reaches_its_radius(route, options, share):
    data, _ = sample(*options)
    penalized = convex.penalized(data, share * np.linalg.norm(np.nan_to_num(data), 2), tol=1e-7)
    radius = penalized.s.sum()
    solution = convex.ball(data, radius)
    misfit = (residual_of(solution, data) ** 2).sum()
    assert solution.s.sum() <= radius * (1 + 1e-10)
    assert solution.objective == pytest.approx(misfit, rel=1e-8)
    assert misfit == pytest.approx((residual_of(penalized, data) ** 2).sum(), rel=1.1e-4)


def test_exact_recovers_a_well_sampled_matrix(route):
    data, truth = sample((90, 110), 3, 0.4)
    solution = convex.exact(data)
    assert solution.rank == 3 and relative_error(solution.dense(), truth) < 1e-5


def test_exact_finds_a_faint_component(route):
    data, truth = sample((90, 70), 2, 0.5)
    faint = 1e-3 * sample((90, 70), 1, 1, seed=1)[1]
    assert relative_error(convex.exact(data + faint).dense(), truth + faint) < 1e-5


def test_exact_fits_values_that_vary_little_around_a_large_level(route):
    data, truth = sample((30, 20), 1, 0.9)
    assert np.abs(convex.exact(data + 1e3).dense() - truth - 1e3)[~np.isnan(data)].max() < 0.01


def test_exact_does_not_mistake_a_small_norm_for_a_fit(route):
    data, truth = sample((20, 15), 3, 1)
    assert relative_error(convex.exact(data).dense(), truth) < 1e-6


@pytest.mark.parametrize("slack", [1, 3])
def test_a_ball_that_holds_an_exact_fit_converges(route, slack):
    data, truth = sample((50, 40), 2, 0.6)
    solution = convex.ball(data, slack * convex.nuclear_norm(truth))
    assert solution.converged and np.abs(residual_of(solution, data)).max() < 1e-4


def test_rank_has_no_cap():
    data, _ = sample((400, 300), 120, 0.5, noise=1.0)
    solution = convex.penalized(data, 40.0)
    assert solution.rank > 120
    assert np.linalg.norm(residual_of(solution, data), 2) < 40.0 * (1 + 1e-3)


@pytest.mark.parametrize("excess", [1 + 1e-9, 1.02, 1e200])
def test_a_penalty_above_the_largest_singular_value_gives_zero(route, excess):
    data, _ = sample((80, 60), 30, 0.3)
    solution = convex.penalized(data, excess * np.linalg.norm(np.nan_to_num(data), 2))
    assert solution.converged and solution.rank == 0 and not solution.dense().any()
    assert solution.objective == pytest.approx(np.nansum(data**2) / 2)
    assert solution.predict(3, 4) == 0


@pytest.mark.parametrize("factor", [1e-120, 1e120])
def test_scale_changes_the_answer_only_by_that(route, factor):
    data, _ = sample((30, 20), 2, 0.6, noise=0.1)
    plain, scaled = convex.penalized(data, 1.0), convex.penalized(data * factor, factor)
    assert relative_error(scaled.dense() / factor, plain.dense()) < 1e-4


def test_running_out_of_iterations_warns_and_keeps_a_valid_gap(route):
    data, optimum = reference("penalized", *CASES[0], 0.05)
    with pytest.warns(rf.ConvergenceWarning, match="max_iterations") as caught:
        solution = convex.penalized(data, 0.05, tol=1e-9, max_iterations=2)
    assert caught[0].filename == __file__
    assert not solution.converged and solution.gap >= 1 - optimum / solution.objective > 1e-9


def test_path_keeps_the_order_given_and_matches_single_solves(route):
    data, _ = sample((40, 50), 3, 0.5, noise=0.3)
    penalties = [2.0, 500.0, 0.5, 8.0, 2.0]
    for penalty, solution in zip(penalties, convex.path(data, penalties), strict=True):
        assert solution.penalty == penalty
        assert solution.objective == pytest.approx(convex.penalized(data, penalty).objective, 1e-4)


def test_default_path_starts_at_zero_and_is_warm(route):
    data, _ = sample((60, 50), 3, 0.5, noise=0.3)
    solutions = convex.path(data)
    assert solutions[0].rank == 0 < solutions[-1].rank
    assert (np.diff([solution.s.sum() for solution in solutions]) > 0).all()
    cold = sum(convex.penalized(data, solution.penalty).iterations for solution in solutions)
    assert sum(solution.iterations for solution in solutions) <= 1.25 * cold


@pytest.mark.parametrize(
    ("name", "options"),
    [("penalized", [3.0]), ("ball", [9.0]), ("exact", []), ("svt", []), ("als", [2])],
)
def test_a_large_sparse_problem_is_never_made_dense(name, options):
    rng, side = np.random.default_rng(0), 20_000
    rows, cols = np.divmod(rng.choice(side**2, 30_000, replace=False), side)
    cells = rf.Cells(rows, cols, rng.standard_normal(len(rows)), (side, side))
    tracemalloc.start()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.ConvergenceWarning)
        getattr(convex, name)(cells, *options, max_iterations=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < side**2 / 2
