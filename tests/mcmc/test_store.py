import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rankfill.data import memory
from rankfill.mcmc import store as stores
from rankfill.mcmc.store import DrawStore, History


def filled(capacity, length, leg, size=3):
    draw = {"at": np.zeros(size)}
    store = DrawStore.like(draw, 2, 10**6, budget=capacity * 2 * 8 * size)
    start = 0
    while start < length:
        granted, slots = store.reserve(range(start, min(length, start + leg)))
        for iteration, slot in slots.items():
            for chain, sign in enumerate((1, -1)):
                store.put(chain, slot, {"at": sign * iteration})
        start = granted.stop
    return store


@given(st.integers(2, 40), st.integers(2, 700), st.integers(1, 300))
def test_draws_fill_the_budget_in_order_and_nearly_evenly(capacity, length, leg):
    draws = filled(capacity, length, leg).finish(0)["at"]
    assert draws.shape == (2, min(capacity, length), 3)
    assert draws.flags.c_contiguous
    assert np.array_equal(draws[0], -draws[1])
    gaps = np.diff(draws[0, :, 0])
    assert 0 < gaps.min() <= gaps.max() <= 2 * gaps.min()
    assert length - draws[0, -1, 0] <= 2 * gaps.max()
    assert np.array_equal(draws, filled(capacity, length, 1).finish(0)["at"])


def test_an_early_part_can_be_left_out():
    whole = filled(16, 100, 7).finish(0)["at"]
    assert np.array_equal(filled(16, 100, 7).finish(50)["at"], whole[:, whole[0, :, 0] >= 50])


def test_finishing_makes_no_second_copy():
    tracemalloc.start()
    store = filled(40, 130, 5, size=10_000)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    draws = store.finish(30)
    now, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert now < 1.1 * draws["at"].nbytes < held
    assert peak < 1.1 * held


def test_the_default_budget_follows_free_memory_in_coarse_steps(monkeypatch):
    for free, budget in [(64e9, 2**30), (4.3e9, 2**30), (4.2e9, 2**29), (2.2e9, 2**29)]:
        monkeypatch.setattr(memory, "available", lambda free=free: int(free))
        assert stores.default_budget(wanted=2**40) == budget


def test_the_default_budget_grows_only_where_that_holds_enough_draws(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 64 * 10**9)
    budgets = [stores.default_budget(2**40, needed) for needed in (1e8, 1.5e9, 4e9, 9e9)]
    assert budgets == [2**30, 2**31, 2**32, 2**30]


def test_watched_cells_are_thinned_on_long_runs_and_the_trace_is_not(monkeypatch):
    monkeypatch.setattr(stores, "_WATCHED_ROWS", (10, 10))
    history = History()
    for leg in np.array_split(np.arange(75), 11):
        history.extend([{"at": leg}], [list(leg[:, None])])
    assert history.watched(0).ravel().tolist() == list(range(0, 75, 8))
    assert history.watched(20).ravel().tolist() == list(range(24, 75, 8))
    assert history.statistics(20)["at"].tolist() == [list(range(20, 75))]
