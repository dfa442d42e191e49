import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from rankfill.data.intake import observe
from rankfill.mcmc.diagnostics import diagnose, ess, extremes, judge, rhat, watched_cells
from rankfill.threads import Threads


def autoregression(rho, shape, seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=shape), axis=1)


@pytest.mark.parametrize("rho", [-0.8, 0.0, 0.6, 0.99])
@pytest.mark.parametrize(("chains", "length"), [(2, 9), (2, 101), (4, 300)])
@pytest.mark.parametrize("ties", [False, True])
def test_both_measures_match_arviz(rho, chains, length, ties):
    draws = autoregression(rho, (chains, length, 12))
    draws = np.round(2 * draws) if ties else draws
    axes = {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(rhat(draws), array_stats.rhat(draws, **axes), rtol=1e-9)
    np.testing.assert_allclose(ess(draws), array_stats.ess(draws, method="bulk", **axes), rtol=1e-9)


def test_ess_of_an_autoregression_is_the_theoretical_one():
    ratios = ess(autoregression(0.7, (2, 4000, 50))) / (8000 * 0.3 / 1.7)
    assert abs(ratios.mean() - 1) < 0.02 + 4 * ratios.std() / np.sqrt(50)


def test_chains_that_differ_in_place_or_in_spread_have_not_converged():
    draws = autoregression(0, (2, 500, 20))
    assert diagnose(draws).converged
    assert not diagnose(draws + np.array([0, 1])[:, None, None]).converged
    assert not diagnose(draws * np.array([1, 4])[:, None, None]).converged


def test_cells_that_do_not_move():
    draws = autoregression(0, (2, 200, 5))
    draws[..., 0] = 3.0
    draws[..., 1] = np.nan
    draws[..., 2] = [[0.0], [1.0]]
    draws[0, 7, 3] = np.nan
    result = diagnose(draws)
    assert (result.rhat[0], result.ess[0]) == (1, 400)
    assert np.isnan(result.rhat[1])
    assert (result.rhat[2:4] > 10).all()
    assert diagnose(draws[..., [0, 1, 4]]).converged
    assert not diagnose(draws[..., [1]]).converged
    assert not diagnose(draws[:, :3, [4]]).converged


@pytest.mark.parametrize(("failures", "converged"), [(10, True), (11, False)])
def test_one_cell_in_twenty_may_fail_in_each_matrix(failures, converged):
    sizes = np.full((3, 200), 100.0)
    sizes[1, :failures] = 99
    assert judge(np.full((3, 200), 1.05), sizes).converged == converged
    assert extremes(judge(np.ones(200), sizes[1])) == (1, 100 if converged else 99)


def test_stacks_and_threads_change_no_number():
    draws = autoregression(0.5, (2, 400, 3, 70))
    with Threads(2) as threads:
        whole = diagnose(draws, threads)
    np.testing.assert_allclose(whole.ess[1], ess(draws[:, :, 1]), rtol=1e-12)


def test_watched_cells_are_distinct_seeded_and_avoid_empty_lines():
    matrix = np.ones((30, 20))
    matrix[4], matrix[:, 9] = np.nan, np.nan
    rows, cols = watched_cells(observe(matrix), seed=1)
    assert len(set(zip(rows, cols, strict=True))) == 200
    assert not np.isnan(matrix[rows, cols]).any()
    assert np.array_equal(rows, watched_cells(observe(matrix), seed=1)[0])
    assert not np.array_equal(rows, watched_cells(observe(matrix), seed=2)[0])
    assert len(watched_cells(observe(matrix[:3, :3]), seed=1)[0]) == 9


def test_tail_ess_agrees_with_arviz_and_can_fail_alone():
    array_stats = pytest.importorskip("arviz_stats.base").array_stats
    rng = np.random.default_rng(0)
    # The sign is fresh in every draw, while the size drifts slowly.
    draws = rng.choice([-1, 1], (2, 400, 20)) * np.exp(2 * autoregression(0.99, (2, 400, 20)))
    result = diagnose(draws)
    expected = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), chain_axis=0, draw_axis=1)
    np.testing.assert_allclose(result.tail_ess, expected, rtol=1e-3)
    assert np.median(result.tail_ess) < 100 < np.median(result.ess)
    assert not judge(np.ones(20), result.ess + 100, result.tail_ess).converged
