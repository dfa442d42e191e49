import numpy as np
import pandas as pd
import pytest
from low_rank import sample
from scipy import sparse

import rankfill as rf
from rankfill import convex

DATA = sample((12, 8), 2, 0.8)[0]
SOLVERS = {
    "penalized": lambda data: convex.penalized(data, 0.5),
    "ball": lambda data: convex.ball(data, 2.0),
    "exact": convex.exact,
    "svt": convex.svt,
    "als": lambda data: convex.als(data, 1),
    "path": lambda data: convex.path(data)[-1],
}
each_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)


@each_solver
@pytest.mark.parametrize(
    ("data", "words"),
    [
        ([[1, np.inf], [2, 3]], "row 0, column 1"),
        (np.full((3, 3), np.nan), "no observed cell"),
        (np.ones(4), "2 dimensions"),
        (np.ones((2, 2), complex), "complex"),
    ],
)
def test_bad_data_is_refused(solver, data, words):
    with pytest.raises(rf.InputError, match=words):
        solver(data)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: convex.penalized(DATA, -1), "penalty"),
        (lambda: convex.penalized(DATA, 0), "convex.exact"),
        (lambda: convex.penalized(DATA, 1, tol=0), "tol"),
        (lambda: convex.exact(DATA, tol=2), "tol"),
        (lambda: convex.exact(DATA, max_iterations=0), "max_iterations"),
        (lambda: convex.ball(DATA, np.nan), "radius"),
        (lambda: convex.svt(DATA, tau="big"), "tau"),
        (lambda: convex.svt(DATA, step=[1, -1]), r"step\[1\]"),
        (lambda: convex.path(DATA, []), "penalties"),
        (lambda: convex.als(DATA, 1.5), "rank"),
        (lambda: convex.als(DATA, 9), "8 or less"),
        (lambda: convex.shrink(np.eye(2), -1), "threshold"),
        (lambda: convex.project([[1, 2], [3, np.nan]], 1), "row 1, column 1"),
        (lambda: convex.exact(DATA).predict(12, 0), "no row 12"),
        (lambda: convex.exact(DATA).predict([0, 1], [0, 1, 2]), "broadcast"),
    ],
)
def test_bad_options_are_refused(call, words):
    with pytest.raises(rf.InputError, match=words):
        call()


@each_solver
@pytest.mark.parametrize(
    "data",
    [[[3.0]], [[1, np.nan, 2]], [[1], [np.nan], [2]], np.zeros((3, 2)), np.ones((4, 4)), np.eye(5)],
)
def test_degenerate_data_has_an_answer(route, solver, data):
    solution = solver(data)
    assert solution.converged and solution.dense().shape == np.shape(data)
    assert np.isfinite(solution.dense()).all() and np.isfinite(solution.objective)


@each_solver
def test_containers_agree_and_are_left_alone(route, solver):
    rows, cols = np.nonzero(~np.isnan(DATA))
    frozen = DATA.copy()
    frozen.flags.writeable = False
    expected = solver(frozen).dense()
    frame = pd.DataFrame(DATA, index=np.arange(12) + 100, columns=list("abcdefgh"))
    for data in (sparse.coo_array((DATA[rows, cols], (rows, cols)), DATA.shape), frame):
        solution = solver(data)
        np.testing.assert_array_equal(solution.dense(), expected)
    np.testing.assert_allclose(
        solution.predict([[100], [103]], ["b", "a"]), expected[::3][:2, 1::-1]
    )


def test_a_ball_of_radius_zero_holds_only_zero():
    solution = convex.ball(DATA, 0)
    assert solution.rank == 0 and solution.objective == pytest.approx(np.nansum(DATA**2))
