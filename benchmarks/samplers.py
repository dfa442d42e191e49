"""Effective draws per second of NuclearNorm's samplers and of NumPyro's NUTS, on one thread.

    python -m benchmarks.samplers DATA [--numpyro PYTHON] [--shapes 60x60 20x20] [--accuracy]

DATA holds photos.npz, whose photographs are 60 × 60. Other shapes are scikit-image's astronaut,
resized. Noise is 0.1 and known, and λ is learned. Each sampler is warmed up and run long enough to
measure its effective draws per iteration; then all take turns on the clock.
"""

import argparse
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rankfill as rf
from rankfill.cores import single_blas_thread
from rankfill.data.observations import Observations
from rankfill.linalg.devices import Processor
from rankfill.mcmc import diagnostics
from rankfill.mcmc.sampler import Phase
from rankfill.models.base import Task

NOISE = 0.1
MOST_SECONDS = 60


@dataclass
class Result:
    per_draw: np.ndarray
    """Effective draws per iteration: of the median cell, of its squared deviation, and of λ."""
    rhat: float
    seconds: float = np.nan
    """Per iteration."""

    @classmethod
    def of(cls, cells, penalties):
        """From one chain's (draws, cells) and (draws,)."""
        both = diagnostics.diagnose(cells[None])
        squared = diagnostics.ess((cells - cells.mean(axis=0))[None] ** 2)
        sizes = [np.median(both.ess), np.median(squared), diagnostics.ess(penalties[None])]
        return cls(np.array(sizes) / len(cells), float(np.median(both.rhat)))

    @property
    def per_second(self):
        return self.per_draw / self.seconds


class Chain:
    """One warmed-up chain of `rf.NuclearNorm(center=False)`, started where `leader` stands."""

    def __init__(self, matrix, name, leader=None):
        model = rf.NuclearNorm(sampler=name, center=False)
        problem = model.pose(Task(Observations.from_dense(matrix), NOISE))
        self.sampler, self.rng = model.sampler_for([problem], Processor()), np.random.default_rng(0)
        state = self.sampler.start(self.rng)
        if leader is not None:
            state.penalty = leader.state.penalty
            target = self.sampler.target(state.penalty, state.noise)
            state.position = self.sampler.move.start(leader.state.position.matrix, target)
        for iteration in range(warmup := min(self.sampler.plan.warmup, 800)):
            state, _ = self.sampler.step(state, self.rng, Phase("warmup", iteration, warmup))
        self.state = state

    def draws(self, count):
        cells, penalties, phase = [], [], Phase("sample", 0, count)
        for _ in range(count):
            self.state, statistics = self.sampler.step(self.state, self.rng, phase)
            cells.append(self.sampler.watch(self.state)[0])
            penalties.append(statistics["penalty"][0])
        return np.array(cells), np.array(penalties)

    def measure(self, length):
        """A chain cut short by the time limit overstates its effective draws, if it is slow."""
        started, pieces = time.process_time(), []
        while 50 * len(pieces) < length * self.sampler.plan.min_draws:
            pieces.append(self.draws(50))
            if time.process_time() - started > MOST_SECONDS:
                break
        return Result.of(*map(np.concatenate, zip(*pieces, strict=True)))


def clock(chains, results, rounds=5, seconds=0.06):
    """Set each result's time per iteration to its median over interleaved rounds."""
    times = {name: [] for name in chains}
    for _ in range(rounds):
        for name, chain in chains.items():
            started, done = time.perf_counter(), 0
            while (spent := time.perf_counter() - started) < seconds:
                done += len(chain.draws(4)[1])
            times[name].append(spent / done)
    for name in chains:
        results[name].seconds = float(np.median(times[name]))


def nuts(python, chain, draws=400):
    """NumPyro on the chain's own problem, from the chain's state."""
    sampler = chain.sampler
    mask = np.ones_like(sampler.values) if sampler.mask is None else sampler.mask
    one_thread = {
        "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
    }
    with tempfile.TemporaryDirectory() as folder:
        given, returned = Path(folder, "problem.npz"), Path(folder, "draws.npz")
        start = chain.state.position.matrix[0]
        np.savez(given, values=sampler.values[0], mask=mask[0], start=start, draws=draws)
        script = Path(__file__).with_name("samplers_numpyro.py")
        subprocess.run([python, script, given, returned], check=True, env=os.environ | one_thread)
        with np.load(returned) as run:
            result = Result.of(run["draws"].reshape(draws, -1)[:, sampler.watched], run["penalty"])
            result.seconds = float(run["seconds"]) / draws
    return result


def photographs(folder, shape, count):
    """(noisy, seen) stacks of that shape."""
    if shape == (60, 60):
        with np.load(folder / "photos.npz") as photos:
            picks = np.linspace(0, len(photos["seen"]), count, endpoint=False).astype(int)
            return photos["noisy"][picks].astype(float), photos["seen"][picks]
    from skimage import data, transform

    clean = transform.resize(data.astronaut()[..., 0], shape, anti_aliasing=True)[None]
    rng = np.random.default_rng(0)
    noisy = (clean - clean.min()) / np.ptp(clean) + NOISE * rng.standard_normal(clean.shape)
    return noisy, rng.random(clean.shape) < 0.5


def report(title, cases):
    """Geometric means over the photographs, and the ratio of hmc to each."""
    print(f"\n{title}\n{'':10}{'ms/step':>9}{'R-hat':>7}   ESS/s of cell, square, λ (hmc's ratio)")
    for name in cases[0]:
        having = [case for case in cases if name in case]
        rates = np.exp(np.mean([np.log(case[name].per_second) for case in having], axis=0))
        best = np.exp(np.mean([np.log(case["hmc"].per_second) for case in having], axis=0))
        seconds = np.mean([case[name].seconds for case in having])
        rhat = max(case[name].rhat for case in having)
        figures = "".join(f"{r:10.5g} ({b / r:5.1f}×)" for r, b in zip(rates, best, strict=True))
        if len(having) > 1 and name != "hmc":
            least = np.min([case["hmc"].per_second / case[name].per_second for case in having], 0)
            figures += f"   least ratios {least.round(1)}"
        print(f"{name:10}{1e3 * seconds:9.3f}{rhat:7.3f}{figures}", flush=True)


def accuracy(folder):
    """The default run on the half-observed photographs, scored against the clean ones."""
    with np.load(folder / "photos.npz") as photos:
        clean, holed = photos["clean"], np.where(photos["seen"], photos["noisy"], np.nan)
    scores = []
    for truth, matrix in zip(clean, holed, strict=True):
        started = time.perf_counter()
        fit = rf.fit(matrix, model=rf.NuclearNorm(center=False), noise=NOISE, workers=1)
        seconds = time.perf_counter() - started
        lower, upper = fit.interval(level=0.95, of="signal")
        miss = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
        rmse = np.sqrt(np.mean((fit.denoised() - truth) ** 2))
        scores.append([rmse, np.mean(upper - lower + 40 * miss), np.mean(miss == 0), seconds])
    names = ("RMSE", "95% interval score", "coverage", "seconds a fit")
    print(", ".join(f"{n} {v:.4f}" for n, v in zip(names, np.mean(scores, axis=0), strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--numpyro", help="an interpreter with NumPyro, run on the first photograph"
    )
    parser.add_argument("--shapes", nargs="+", default=["60x60", "20x20", "75x25", "300x300"])
    parser.add_argument("--photographs", type=int, default=4, help="how many of 60 × 60")
    parser.add_argument("--length", type=float, default=6, help="in shortest default chains")
    parser.add_argument("--accuracy", action="store_true", help="score the fits instead")
    options = parser.parse_args()
    if options.accuracy:
        accuracy(options.data)
        return
    for text in options.shapes:
        shape = tuple(map(int, text.split("x")))
        noisy, seen = photographs(options.data, shape, options.photographs)
        for label, stack in (("half observed", np.where(seen, noisy, np.nan)), ("complete", noisy)):
            cases = []
            for matrix in stack:
                with single_blas_thread():
                    chains = {"hmc": (leader := Chain(matrix, "hmc"))}
                    chains |= {name: Chain(matrix, name, leader) for name in ("svd", "proximal")}
                    results = {name: c.measure(options.length) for name, c in chains.items()}
                    clock(chains, results)
                if options.numpyro and shape == (60, 60) and not cases:
                    results["nuts"] = nuts(options.numpyro, chains["hmc"])
                cases.append(results)
            report(f"{text}, {label}", cases)


if __name__ == "__main__":
    main()
