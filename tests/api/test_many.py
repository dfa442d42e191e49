import os
from dataclasses import dataclass, replace

import numpy as np
import pytest
from toys import Killer, Offsets, offset_table

import rankfill as rf
from rankfill.api import many

STACK = np.array([offset_table(seed=seed)[0] for seed in range(6)])


@pytest.mark.parametrize("processes", [False, True])
def test_each_fit_is_that_of_fit_and_a_bad_matrix_costs_only_itself(monkeypatch, processes):
    monkeypatch.setattr(many, "_WORTH_PROCESSES_SECONDS", 0 if processes else np.inf)
    stack = STACK.copy()
    stack[1, 2, 3], stack[4, 0, 0] = np.inf, 77
    fits = rf.fit_many(stack, Offsets(poison=77), seed=3, workers=2)
    assert [fit.position for fit in fits if not fit] == [1, 4]
    assert "Matrix 1 was not fitted: The cell at row 2, column 3 is infinite" in str(fits[1])
    assert isinstance(fits[4].error, rf.InputError)
    for position in (0, 2, 3, 5):
        alone = rf.fit(stack[position], Offsets(), seed=3)
        np.testing.assert_array_equal(fits[position].completed(), alone.completed())


def test_a_broken_pool_costs_no_finished_fit(monkeypatch, tmp_path):
    monkeypatch.setattr(many, "_WORTH_PROCESSES_SECONDS", 0)
    killer = Killer(tmp_path / "victim", os.getpid())
    fits = rf.fit_many(STACK, Offsets(spy=killer.while_sampling), workers=2)
    assert all(fits[:2])
    assert any("unexpectedly terminated" in str(fit) for fit in fits[2:])


def test_a_list_may_mix_shapes_and_containers():
    fits = rf.fit_many(iter([STACK[0, :9].tolist(), np.ma.masked_invalid(STACK[1])]), Offsets())
    assert [type(fit.completed()) for fit in fits] == [np.ndarray, np.ma.MaskedArray]
    assert rf.fit_many([], Offsets()) == []


def test_what_is_wrong_for_every_matrix_raises():
    for matrices, options in [
        (STACK[0], {}),
        ("x", {}),
        (STACK, {"draws": 0}),
        (STACK, {"noise": -1}),
    ]:
        with pytest.raises(rf.InputError):
            rf.fit_many(matrices, Offsets(), **options)


def test_warnings_of_a_kind_come_as_one():
    with pytest.warns(rf.ConvergenceWarning, match="Matrix 0: .*2 more .*: 1, 2") as caught:
        rf.fit_many(STACK[:3], Offsets(), draws=5)
    assert len(caught) == 1


@dataclass(frozen=True)
class Interrupted(Offsets):
    def infer(self, task):
        if task.observations.shape[0] == 5:
            raise KeyboardInterrupt
        return super().infer(task)


def test_ctrl_c_keeps_the_finished_fits():
    with pytest.warns(rf.FitWarning, match="after 1 of 3"):
        fits = rf.fit_many([STACK[0], STACK[1, :5], STACK[2]], Interrupted())
    assert [type(fit) for fit in fits] == [rf.Fit, rf.Failure, rf.Failure]


def test_each_matrix_has_a_checkpoint_of_its_own(tmp_path):
    first, again = (rf.fit_many(STACK[:2], Offsets(), checkpoint=tmp_path / "runs") for _ in "12")
    assert len(list((tmp_path / "runs").iterdir())) == 2
    np.testing.assert_array_equal(first[1].denoised(), again[1].denoised())


@dataclass(frozen=True)
class Batched(Offsets):
    def infer_stack(self, tasks):
        return [self.infer(tasks[0]), *(rf.InputError("batched") for _ in tasks[1:])]


def test_a_device_gets_the_whole_stack_at_once():
    fits = rf.fit_many([[[np.nan]], STACK[0], STACK[1]], Batched(), device="cuda")
    assert [bool(fit) for fit in fits] == [False, True, False]
    assert str(fits[2]).endswith("batched")
    assert all(rf.fit_many(STACK[:2], Batched()))


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
@pytest.mark.filterwarnings("ignore::rankfill.FitWarning")
def test_a_batch_that_ends_badly_keeps_the_finished_ones(error, monkeypatch):
    def run(self, problems, device, settings):
        if len(problems[0].data) == 20:
            raise error
        return whole(self, problems, device, settings)

    whole = rf.NuclearNorm._run
    monkeypatch.setattr(rf.NuclearNorm, "_run", run)
    on_cpu = rf.NuclearNorm._open
    monkeypatch.setattr(rf.NuclearNorm, "_open", lambda m, t: on_cpu(m, replace(t, device="cpu")))
    matrices = [offset_table((rows, 4))[0] for rows in (10, 20, 12)]
    fits = rf.fit_many(matrices, rf.NuclearNorm(), noise=1, draws=5, warmup=5, device="cuda")
    assert [bool(fit) for fit in fits] == [True, False, error is MemoryError]
    assert isinstance(fits[1].error, error)
