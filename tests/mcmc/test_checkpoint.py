import itertools
import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from toys import Autoregression, Offsets, offset_table

import rankfill as rf
from rankfill.mcmc import checkpoint
from rankfill.mcmc.driver import run_chains
from rankfill.mcmc.sampler import Plan, Settings

SAMPLER = Autoregression(Plan(30, 40, 4000, selection=20, discard=True), offset=1e20)


class Crash(Exception):
    pass


def crashing_after(steps):
    counter = itertools.count()

    def spy(phase):
        if next(counter) == steps:
            raise Crash

    return replace(SAMPLER, spy=spy)


@pytest.mark.parametrize("memory", [None, 9000])
def test_a_run_that_crashes_again_and_again_ends_as_an_unbroken_one(tmp_path, monkeypatch, memory):
    monkeypatch.setattr(checkpoint.Checkpoint, "due", True)
    expected = run_chains(SAMPLER, Settings(memory=memory))
    settings, crashes = Settings(memory=memory, checkpoint=tmp_path / "run"), 0
    for steps in itertools.chain([0, 3, 9, 20], itertools.repeat(45, 100)):
        try:
            run = run_chains(crashing_after(steps), settings)
            break
        except Crash:
            crashes += 1
    assert crashes > 10
    finished = run_chains(crashing_after(0), settings)
    for result in (run, finished):
        np.testing.assert_array_equal(result.draws["x"], expected.draws["x"])
        np.testing.assert_array_equal(result.trace["first"], expected.trace["first"])
        np.testing.assert_array_equal(result.diagnostics.ess, expected.diagnostics.ess)
        np.testing.assert_array_equal(result.states[1].x, expected.states[1].x)


KILLED = """
import sys, rankfill as rf
from rankfill.mcmc.checkpoint import Checkpoint
from toys import Offsets, offset_table
Checkpoint.due = True
rf.fit(offset_table()[0], Offsets(pause=0.001), draws=400, checkpoint=sys.argv[1])
"""


def test_a_killed_process_resumes_to_the_same_fit(tmp_path):
    path, environment = tmp_path / "run", os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for size in (1, 100_000):
        child = subprocess.Popen([sys.executable, "-c", KILLED, path], env=environment)
        while child.poll() is None and not (path.exists() and path.stat().st_size > size):
            time.sleep(0.002)
        child.kill()
        assert child.wait() < 0
    data = offset_table()[0]
    resumed = rf.fit(data, Offsets(pause=0.001), draws=400, checkpoint=path, workers=1)
    np.testing.assert_array_equal(resumed.denoised(), rf.fit(data, Offsets(), draws=400).denoised())
    assert [file.name for file in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"data": offset_table(seed=1)[0]}, "data or model"),
        ({"model": Offsets(units="columns")}, "data or model"),
        ({"noise": 2.0}, "data or model"),
        ({"below": -9.0}, "data or model"),
        ({"seed": 1}, "seed"),
        ({"chains": 3}, "chains"),
        ({"draws": 500}, "draws"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_alone(tmp_path, change, named):
    options = {"data": offset_table()[0], "model": Offsets(), "checkpoint": tmp_path / "run"}
    rf.fit(**options)
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(rf.InputError, match=f"differs in {named}"):
        rf.fit(**options | change)
    assert (tmp_path / "run").read_bytes() == before


def test_a_path_that_cannot_be_a_checkpoint_is_refused_before_any_step(tmp_path):
    (tmp_path / "thesis.txt").write_text("three years of work")
    for name, cause in [("thesis.txt", "not a rankfill"), ("no/run", "not exist"), ("", "folder")]:
        with pytest.raises(rf.InputError, match=cause):
            run_chains(crashing_after(0), Settings(checkpoint=tmp_path / name))
    assert (tmp_path / "thesis.txt").read_text() == "three years of work"


def test_a_checkpoint_builds_no_class_from_elsewhere():
    classes = checkpoint._StateClasses("toys")
    for name in ("subprocess:Popen", "rankfill.mcmc.checkpoint:Path", "pytest:TempPathFactory"):
        with pytest.raises(KeyError):
            classes.put_together(name, {})
