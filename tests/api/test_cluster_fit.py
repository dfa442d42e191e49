"""One matrix on a real Dask cluster on loopback, against the same shards in this process."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import rankfill as rf
from rankfill.cli import main
from rankfill.data.cluster.tasks import DaskShards

pytestmark = pytest.mark.filterwarnings("ignore::rankfill.ConvergenceWarning")
SHORT = {"draws": 6, "warmup": 2, "chains": 1}


def ratings(seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(150, 2)) @ rng.normal(size=(2, 60))
    rows, cols = np.nonzero(rng.random(signal.shape) < 0.3)
    stars = np.clip(np.round(3 + rng.normal(signal, 0.5)), 1, 5)[rows, cols]
    frame = pd.DataFrame({"user": [f"u{at:03}" for at in rows], "item": 10 * cols, "rating": stars})
    return frame.sample(frac=1, random_state=0, ignore_index=True)


def cells_of(frame, partitions=3):
    frame = dd.from_pandas(frame, npartitions=partitions) if partitions else frame
    return rf.Cells(frame["user"], frame["item"], frame["rating"])


FRAME = ratings()


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def local():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rankfill.models.adaptive.model.suits_shards", lambda cells: True)
        return rf.fit(cells_of(FRAME, None), **SHORT)


@pytest.fixture(scope="module")
def remote(client):
    return rf.fit(cells_of(FRAME), **SHORT)


def test_the_cells_stay_on_the_workers_and_the_answers_are_the_local_ones(remote, local):
    assert not isinstance(remote.observations.values, np.ndarray)
    assert repr(remote) == repr(local)
    np.testing.assert_array_equal(remote.completed(), local.completed())
    np.testing.assert_array_equal(remote.interval(), local.interval())
    some = FRAME["user"][:40], FRAME["item"][20:60]
    np.testing.assert_array_equal(remote.interval(*some), local.interval(*some))
    pd.testing.assert_frame_equal(remote.top(count=3), local.top(count=3))


def test_the_saved_fit_holds_the_cells(remote, local, tmp_path):
    remote.save(tmp_path / "fit")
    loaded = rf.load(tmp_path / "fit")
    for name in ("rows", "cols", "values"):
        ours, theirs = (getattr(fit.observations, name) for fit in (loaded, local))
        np.testing.assert_array_equal(ours, theirs, strict=True)
    np.testing.assert_array_equal(loaded.completed(), local.completed())


def test_a_worker_is_killed_in_mid_run_and_the_command_ends_alike(
    client, local, tmp_path, monkeypatch
):
    dd.from_pandas(FRAME, npartitions=5).to_parquet(tmp_path / "ratings")
    client.wait_for_workers(2)
    victim, passes, run = min(client.run(os.getpid).values()), [], DaskShards.map

    def killing(*given):
        passes.append(1)
        if len(passes) == 60:
            os.kill(victim, signal.SIGKILL)
        return run(*given)

    monkeypatch.setattr(DaskShards, "map", killing)
    arguments = ["complete", tmp_path / "ratings", "--long", "--save", tmp_path / "fit"]
    arguments += ["--scheduler", client.scheduler.address, "--checkpoint", tmp_path / "run"]
    arguments += [f"--{name}={value}" for name, value in SHORT.items()]
    for _ in ("runs", "resumes"):
        assert main(list(map(str, arguments))) == 0
        np.testing.assert_array_equal(rf.load(tmp_path / "fit").completed(), local.completed())
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


def test_markers_and_features_reach_the_shards(client):
    frame = FRAME.assign(rating=FRAME["rating"].mask(FRAME.index % 10 == 0, -999))
    with pytest.raises(rf.InputError, match="-999 in column"):
        rf.fit(cells_of(frame))
    features = pd.DataFrame({"year": np.arange(61.0)}, [5, *range(0, 600, 10)])
    fit = rf.fit(cells_of(frame), rf.Adaptive(1), missing=[-999], column_features=features, **SHORT)
    seen = frame[frame["rating"] > 0]
    assert (fit.shape, fit.observations.count) == ((150, 61), len(seen))
    np.testing.assert_array_equal(fit.quantile(0.5, seen["user"], seen["item"]), seen["rating"])
    assert 1 < fit.predict("u000", 5) < 5


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.concat([FRAME, FRAME[:1]], ignore_index=True), {}, "row 'u.*more than once"),
        (FRAME.assign(user=FRAME["user"].mask(FRAME.index == 7)), {}, "no row label"),
        (FRAME.assign(rating="five"), {}, "must be numbers"),
        (FRAME.assign(rating=FRAME["rating"] * 1.03 ** FRAME["item"]), {}, "one unit"),
        (FRAME, {"model": rf.SoftImpute()}, "by rf.Adaptive"),
        (FRAME, {"model": rf.Adaptive(ordered="columns")}, "takes no ordered="),
        (FRAME, {"row_features": pd.DataFrame({"age": [3.0]}, ["u000"])}, "nothing for row"),
    ],
    ids=["duplicate", "no label", "text", "units", "model", "order", "features"],
)
def test_bad_input_is_named(client, frame, options, message):
    with pytest.raises(rf.InputError, match=message):
        rf.fit(cells_of(frame), **options)


def test_labels_of_two_types_are_refused(client, tmp_path):
    FRAME[:900].to_parquet(tmp_path / "0.parquet")
    FRAME[900:].astype({"item": str}).to_parquet(tmp_path / "1.parquet")
    frame = dd.read_parquet(tmp_path)
    with pytest.raises(rf.InputError, match="column labels are text in some partitions"):
        rf.fit(rf.Cells(frame["user"], frame["item"], frame["rating"]))
