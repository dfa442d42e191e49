"""The GPU's path, with a second array library on the CPU standing in where there is no GPU."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import rankfill as rf
from rankfill.linalg import devices
from rankfill.mcmc.diagnostics import ess
from rankfill.models.nuclear_norm import model as model_module


@pytest.fixture(params=["array_api_strict", "torch", "cuda"])
def cuda(request, monkeypatch):
    """Point device="cuda" at each library in turn."""
    if request.param == "array_api_strict":
        device = devices.Device("array_api_strict")
    else:
        torch = pytest.importorskip("torch")
        if request.param == "cuda" and not torch.cuda.is_available():
            pytest.skip("no GPU")
        device = devices.Torch(name="cpu" if request.param == "torch" else "cuda")
    named = {"cpu": devices.Processor(), "cuda": device}
    monkeypatch.setattr(model_module, "open_device", named.get)


def unlike_matrices():
    """Complete, holed and transposed, with signals from faint to strong."""
    rng = np.random.default_rng(0)
    matrices = []
    for strength, seen in [(1.0, 1.0), (3.0, 0.8), (30.0, 0.8)]:
        data = strength * np.outer(rng.normal(size=5), rng.normal(size=7)) + rng.normal(size=(5, 7))
        matrices.append(np.where(rng.random(data.shape) < seen, data, np.nan))
    return [*matrices[:2], matrices[2].T]


def test_a_stack_agrees_with_each_matrix_on_the_cpu(cuda):
    matrices, run = unlike_matrices(), {"noise": 1.0, "model": rf.NuclearNorm(rf.GammaPrior(2, 1))}
    fits = rf.fit_many(matrices, device="cuda", draws=300, **run)
    for matrix, fit in zip(matrices, fits, strict=True):
        cells = np.indices(matrix.shape).reshape(2, -1)
        means, variances = [], []
        for one in (fit, rf.fit(matrix, seed=1, draws=1000, **run)):
            draws = one.sample(*cells, of="signal")
            np.testing.assert_allclose(one.std(*cells, of="signal"), draws.std((0, 1)), rtol=2e-3)
            series = np.dstack([draws, np.abs(draws - np.nan_to_num(matrix).ravel())])
            series = np.dstack([series, one.trace["penalty"]])
            means.append(series.mean(axis=(0, 1)))
            variances.append(series.var(axis=(0, 1)) / ess(series))
        assert np.abs((means[0] - means[1]) / np.sqrt(sum(variances))).max() < 4.8


@pytest.mark.filterwarnings("ignore::rankfill.errors.FitWarning")
def test_shapes_are_grouped_and_a_bad_matrix_costs_no_other(cuda):
    rng = np.random.default_rng(0)
    too_large = rf.Cells([0], [0], [1.0], shape=(9000, 9000))
    matrices = [rng.normal(size=(4, 6)), too_large, rng.normal(size=(3, 3)), np.eye(6, 4)]
    model = rf.NuclearNorm(noise_prior=rf.GammaPrior(50, 0.01))
    run = {"model": model, "device": "cuda", "draws": 10, "warmup": 40}
    fits = rf.fit_many(matrices, **run)
    assert isinstance(fits[1], rf.Failure)
    assert "too large" in str(fits[1].error)
    for place in (0, 2, 3):
        assert np.abs(fits[place].denoised() - matrices[place]).max() < 0.2
    np.testing.assert_array_equal(rf.fit(matrices[2], **run).denoised(), fits[2].denoised())


def test_a_checkpoint_is_refused(cuda, tmp_path):
    with pytest.raises(rf.InputError, match="no checkpoint"):
        rf.fit(np.eye(3), model=rf.NuclearNorm(), device="cuda", checkpoint=tmp_path / "run")


def test_a_card_is_asked_for_its_own_memory_and_capability(monkeypatch):
    card = SimpleNamespace(
        device_count=lambda: 1,
        mem_get_info=lambda name: (10**6, 10**10),
        memory_reserved=lambda name: 3 * 10**6,
        memory_allocated=lambda name: 2 * 10**6,
        get_device_capability=lambda name: (7, 5),
    )
    torch = SimpleNamespace(cuda=card, Tensor=SimpleNamespace, as_tensor=lambda a, device: a)
    monkeypatch.setitem(sys.modules, "torch", torch)
    with pytest.raises(rf.InputError, match=r"2\.56 MB on cuda, and 2 MB is free there"):
        rf.fit(np.eye(100), rf.NuclearNorm(), noise=1.0, device="cuda")
    fused = SimpleNamespace(polar_steps=lambda *arrays: None)
    monkeypatch.setitem(sys.modules, "rankfill.kernels.polar_triton", fused)
    assert devices._triton_polar.__wrapped__("cuda") is None
    card.get_device_capability = lambda name: (8, 0)
    assert devices._triton_polar.__wrapped__("cuda") is fused.polar_steps


def test_a_missing_device_is_a_clear_error(monkeypatch):
    run = {"model": rf.NuclearNorm(), "noise": 1.0}
    with pytest.raises(rf.InputError, match='"cpu", "cuda" or "cuda:N"'):
        rf.fit(np.eye(3), device="tpu", **run)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(rf.InputError, match=r"needs PyTorch.*pip install torch"):
        devices.open_device("cuda")
    one_card = SimpleNamespace(__version__="2", cuda=SimpleNamespace(device_count=lambda: 1))
    monkeypatch.setitem(sys.modules, "torch", one_card)
    with pytest.raises(rf.InputError, match="finds 1 CUDA"):
        devices.open_device("cuda:1")
    monkeypatch.undo()
    with pytest.raises(rf.InputError, match="cuda:99"):
        rf.fit_many([np.eye(3)], device="cuda:99", **run)
    with pytest.raises(rf.InputError, match='sampler="hmc"'):
        rf.fit(np.eye(3), model=rf.NuclearNorm(sampler="svd"), device="cuda")
