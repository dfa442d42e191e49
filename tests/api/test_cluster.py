"""A real Dask cluster on loopback, one of whose workers is killed in the middle of a task."""

import os

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from toys import Autoregression, Killer, Offsets, offset_table

import rankfill as rf
from rankfill.mcmc.driver import run_chains
from rankfill.mcmc.sampler import Settings


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_chains_outlive_a_worker(client, tmp_path):
    client.wait_for_workers(2)
    killer = Killer(tmp_path / "victim", os.getpid())
    with joblib.parallel_config(backend="dask"):
        run = run_chains(Autoregression(spy=killer.while_sampling), Settings())
    assert killer.grave.exists()
    np.testing.assert_array_equal(
        run.draws["x"], run_chains(Autoregression(), Settings()).draws["x"]
    )


def test_a_stack_outlives_a_worker_and_a_bad_matrix(client, tmp_path):
    stack = np.array([offset_table(seed=seed)[0] for seed in range(6)])
    stack[2, 0, 0] = 77
    client.wait_for_workers(2)
    killer = Killer(tmp_path / "victim", os.getpid())
    with joblib.parallel_config(backend="dask"):
        fits = rf.fit_many(stack, Offsets(poison=77, spy=killer.while_sampling))
    assert killer.grave.exists()
    assert [fit.position for fit in fits if not fit] == [2]
    for fit, alone in zip(fits, rf.fit_many(stack, Offsets(poison=77), workers=1), strict=True):
        assert not fit or np.array_equal(fit.completed(), alone.completed())
