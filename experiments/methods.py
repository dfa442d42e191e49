"""Every method of the image experiments, run on one photograph and scored against the clean one."""

from __future__ import annotations

import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import rankfill as rf
from experiments import singular_gaussian
from experiments.datasets import NOISE, Photo

LEVEL = 0.9
_TAILS = np.array([1 - LEVEL, 1 + LEVEL]) / 2
_SWEEPS, _QUICK_SWEEPS = 1000, 40


@dataclass(frozen=True)
class SingularGaussian:
    rank: int


@dataclass(frozen=True)
class Outcome:
    """Scores over all pixels. Those that a method does not have are NaN."""

    estimate: np.ndarray
    mse: float
    interval_score: float
    coverage: float
    seconds: float
    """CPU time, without that of the intervals."""
    penalty: float = np.nan
    noise: float = np.nan
    converged: bool | None = None


def paper_model(penalty: float | str = "paper") -> rf.NuclearNorm:
    return rf.NuclearNorm(penalty, center=False)


def solve(
    model, photo: Photo, task: str, quick: bool, intervals: bool = False, draws: int | None = None
) -> Outcome:
    """Methods that can use the true noise level are given it. `draws` fixes a chain's length."""
    data, start = photo.data(task), time.process_time()
    if isinstance(model, SingularGaussian):
        sweeps, rng = _QUICK_SWEEPS if quick else _SWEEPS, np.random.default_rng(0)
        signals = singular_gaussian.sample(data, model.rank, NOISE, sweeps, rng)
        seconds = time.process_time() - start
        return score(photo, signals.mean(axis=0), np.quantile(signals, _TAILS, axis=0), seconds)

    options = {}
    if not isinstance(model, rf.SoftImpute):
        learns_noise = getattr(model, "noise_prior", None) is not None
        # A noise level on its way to zero never settles, so that run gets a fixed length.
        options = {"draws": 500} if learns_noise else {"noise": NOISE, "draws": draws}
        options |= {"draws": 20, "warmup": 20} if quick else {}
    fit = rf.fit(data, model, workers=1, progress=False, **options)
    estimate, seconds = fit.denoised(), time.process_time() - start
    ends = fit.interval(level=LEVEL, of="signal") if intervals and fit.diagnostics else None
    learned = {
        "penalty": fit.penalty or np.nan,
        "noise": float(np.mean(fit.noise)),
        "converged": fit.diagnostics and fit.diagnostics.converged,
    }
    return score(photo, estimate, ends, seconds, **learned)


def solve_by_pmf(python: Path, photos: list[Photo], task: str, quick: bool) -> list[Outcome]:
    """Bayesian PMF at rank 10. It learns its own noise; its intervals are normal."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "data.npy"), Path(folder, "fits.npz")
        np.save(source, [photo.data(task) for photo in photos])
        script, sweeps = (
            Path(__file__).with_name("smurff_peer.py"),
            _QUICK_SWEEPS if quick else _SWEEPS,
        )
        subprocess.run([python, script, source, target, "10", str(sweeps)], check=True)
        with np.load(target) as fits:
            parts = zip(photos, fits["means"], fits["deviations"], fits["seconds"], strict=True)
    return [
        score(photo, mean, mean + ndtri(_TAILS)[:, None, None] * deviation, seconds)
        for photo, mean, deviation, seconds in parts
    ]


def score(photo: Photo, estimate: np.ndarray, ends, seconds: float, **learned) -> Outcome:
    interval_score = coverage = np.nan
    if ends is not None:
        lower, upper = ends
        miss = np.abs(photo.clean - np.clip(photo.clean, lower, upper))
        interval_score = np.mean(upper - lower + 2 / (1 - LEVEL) * miss)
        coverage = np.mean(miss == 0)
    mse = np.mean((estimate - photo.clean) ** 2)
    return Outcome(estimate, mse, interval_score, coverage, seconds, **learned)
