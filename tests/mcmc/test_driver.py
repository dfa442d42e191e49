import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from toys import Autoregression

from rankfill.cores import single_blas_thread
from rankfill.errors import Unconverged
from rankfill.mcmc import progress
from rankfill.mcmc.diagnostics import diagnose
from rankfill.mcmc.driver import run_chains
from rankfill.mcmc.sampler import Plan, Settings

PLAN = Plan(warmup=20, min_draws=40, max_draws=4000)


@pytest.fixture
def ctrl_c():
    """Python's own handler, which a test run in the background starts without."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_run_stops_soon_after_it_has_converged():
    run = run_chains(Autoregression(rho=0.8), Settings())
    draws = run.draws["x"]
    assert run.diagnostics.converged
    assert len(draws) == 2
    np.testing.assert_array_equal(run.diagnostics.ess, diagnose(draws).ess)
    assert not diagnose(draws[:, : int(draws.shape[1] / 1.3)]).converged
    assert abs(draws.mean()) < 4 / np.sqrt(run.diagnostics.ess.sum())


def test_run_lengths_stay_within_the_plan():
    quick = run_chains(Autoregression(replace(PLAN, min_draws=300), rho=0), Settings())
    assert quick.trace["at"].shape == (2, 300)
    slow = run_chains(Autoregression(replace(PLAN, max_draws=90), rho=0.99), Settings())
    assert slow.trace["at"].shape == (2, 90)
    assert not slow.diagnostics.converged


def test_given_lengths_are_exact_and_chains_go_on_from_their_searches():
    sampler = Autoregression(replace(PLAN, selection=50, discard=True), offset=100)
    run = run_chains(sampler, Settings(draws=12, warmup=3, chains=3))
    assert run.draws["steps"].tolist() == [list(range(7 + 3 + 1, 7 + 3 + 13))] * 3
    assert len({state.x[0] for state in run.states}) == 3
    np.testing.assert_array_equal(run.trace["first"], run.draws["x"][..., 0])


def test_a_drifting_start_becomes_warm_up_where_the_plan_allows():
    drifting = Autoregression(replace(PLAN, warmup=0, discard=True), rho=0.8, offset=1e12)
    run = run_chains(drifting, Settings())
    assert run.diagnostics.converged
    assert np.abs(run.draws["x"]).max() < 6
    np.testing.assert_array_equal(run.trace["first"], run.draws["x"][..., 0])
    kept = run_chains(replace(drifting, plan=replace(PLAN, warmup=0)), Settings())
    assert kept.trace["at"][0, 0] == 0
    assert kept.trace["at"][0, -1] > run.trace["at"][0, -1]


@pytest.mark.parametrize("workers", [2, 5])
def test_workers_change_nothing_and_seeds_do(workers):
    sampler = Autoregression(replace(PLAN, selection=5, threaded=True))
    alone, together = (
        run_chains(sampler, Settings(workers=count, chains=3, memory=50_000))
        for count in (1, workers)
    )
    np.testing.assert_array_equal(alone.draws["x"], together.draws["x"])
    other = run_chains(sampler, Settings(seed=1, chains=3, memory=50_000))
    assert other.draws["x"][0, 0, 0] != alone.draws["x"][0, 0, 0]


def test_a_process_backend_gives_the_same_draws():
    expected = run_chains(Autoregression(), Settings())
    with joblib.parallel_config(backend="loky"):
        run = run_chains(Autoregression(), Settings(workers=2))
    np.testing.assert_array_equal(run.draws["x"], expected.draws["x"])


def test_cores_are_shared_among_the_chains():
    seen, meeting = set(), threading.Barrier(2, timeout=30)

    def spy(phase):
        seen.add((phase.stage, phase.threads.count))
        if phase.stage == "warmup":
            meeting.wait()

    plan = replace(PLAN, selection=3, threaded=True)
    run_chains(Autoregression(plan, spy=spy), Settings(workers=4, draws=5, warmup=2))
    assert seen == {("select", 2), ("warmup", 2), ("sample", 2)}


def test_blas_is_limited_from_any_thread_and_restored_from_any_other():
    before = blas_threads()
    with single_blas_thread():
        pass
    limit = single_blas_thread()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit.__enter__).result()
        assert blas_threads() == {1}
        limit.__exit__(None, None, None)
        assert blas_threads() == before


def test_blas_has_one_thread_until_the_last_of_overlapping_runs_ends():
    during = set()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = single_blas_thread(), single_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        spy = lambda phase: during.update(blas_threads())  # noqa: E731
        run_chains(Autoregression(spy=spy), Settings(draws=1, warmup=0))
        assert during == {1}
        assert blas_threads() == before


def test_stored_draws_follow_the_budget_and_a_starved_run_says_so():
    run = run_chains(Autoregression(), Settings(draws=500, memory=20_000))
    assert 19_000 < sum(array.nbytes for array in run.draws.values()) <= 20_000
    assert run.trace["first"].shape == (2, 500)
    assert not run.warnings
    starved = run_chains(Autoregression(), Settings(draws=50, memory=1))
    assert "memory=" in starved.warnings[0]


def test_a_stack_runs_until_every_matrix_has_converged():
    run = run_chains(Autoregression(shape=(3, 20)), Settings())
    assert run.diagnostics.rhat.shape == (3, 20)
    assert all(diagnose(run.draws["x"][:, :, matrix]).converged for matrix in range(3))


def interrupting(ctrl_c, stage, iteration, times=1):
    left = [times]

    def spy(phase):
        while (phase.stage, phase.iteration) == (stage, iteration) and left[0]:
            left[0] -= 1
            ctrl_c()

    return Autoregression(replace(PLAN, selection=5), spy=spy)


def test_ctrl_c_returns_the_draws_so_far(ctrl_c):
    run = run_chains(interrupting(ctrl_c, "sample", 30), Settings(draws=10**9, memory=10**8))
    made = run.trace["at"].shape[1]
    assert 30 < made < 10**5
    assert f"interrupted after {made:,} draws" in run.warnings[0]
    unbroken = run_chains(interrupting(ctrl_c, "never", 0), Settings(draws=made))
    np.testing.assert_array_equal(run.draws["x"], unbroken.draws["x"])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("stage", ["select", "warmup"])
def test_ctrl_c_before_sampling_gives_a_rough_result_that_says_so(ctrl_c, stage):
    run = run_chains(interrupting(ctrl_c, stage, 0), Settings(warmup=10**9))
    assert run.draws["x"].shape == (2, 2, 40)
    assert not run.diagnostics.converged
    assert "during warm-up" in run.warnings[0]


@pytest.mark.parametrize(("times", "interruptible"), [(2, True), (1, False)])
def test_ctrl_c_raises_the_second_time_or_where_it_must(ctrl_c, times, interruptible):
    with pytest.raises(KeyboardInterrupt):
        run_chains(interrupting(ctrl_c, "sample", 3, times), Settings(interruptible=interruptible))


@pytest.mark.parametrize("enabled", [True, False])
def test_the_bar_goes_to_stderr_with_the_time_left(capsys, monkeypatch, enabled):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    run_chains(Autoregression(), Settings(progress=enabled))
    shown = capsys.readouterr()
    assert shown.out == ""
    assert ("time left" in shown.err) == enabled


def test_a_search_that_never_settles_says_so():
    run = run_chains(Autoregression(replace(PLAN, selection=5)), Settings())
    assert [type(sentence) for sentence in run.warnings] == [Unconverged]
    assert not run_chains(Autoregression(replace(PLAN, selection=9)), Settings()).warnings


def test_too_few_kept_draws_do_not_count_as_converged():
    sampler = Autoregression(replace(PLAN, discard=True))
    assert run_chains(sampler, Settings()).diagnostics.converged
    assert not run_chains(sampler, Settings(memory=10_000)).diagnostics.converged
