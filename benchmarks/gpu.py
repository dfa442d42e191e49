"""NuclearNorm on a GPU against one CPU core: python -m benchmarks.gpu DATA [--count 1000]

The stack is the photographs of DATA/photos.npz, repeated with fresh noise and fresh holes. The core
fits the first few of the same matrices, which also shows whether the two agree.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import rankfill as rf
from rankfill.cores import single_blas_thread
from rankfill.data.observations import Observations
from rankfill.linalg.devices import open_device
from rankfill.mcmc import diagnostics
from rankfill.mcmc.sampler import Phase
from rankfill.models.base import Task

NOISE = 0.1
MODEL = rf.NuclearNorm(center=False)


def spoiled(clean, seen, rng):
    noisy = clean + NOISE * rng.standard_normal(clean.shape)
    return np.where(rng.random(clean.shape) < seen, noisy, np.nan)


def sampling_rate(stack, device, draws, judged):
    """Effective draws per second of the median cell after warm-up, summed over the stack."""
    problems = [MODEL.pose(Task(Observations.from_dense(m), NOISE, device=device)) for m in stack]
    sampler, rng = MODEL.sampler_for(problems, open_device(device)), np.random.default_rng(0)
    state, watched = sampler.start(rng), []
    for iteration in range(warmup := sampler.plan.warmup):
        state, _ = sampler.step(state, rng, Phase("warmup", iteration, warmup))
    sampler.watch(state)  # Reading a result waits for the device.
    started = time.perf_counter()
    for iteration in range(draws):
        state, _ = sampler.step(state, rng, Phase("sample", iteration, draws))
        watched.append(sampler.watch(state)[:judged].copy())
    seconds = time.perf_counter() - started
    return len(stack) * np.median(diagnostics.ess(np.array([watched])), axis=-1).mean() / seconds


def whole_fits(stack, **options):
    """The fits, the seconds and the effective draws per second, with everything counted."""
    started = time.perf_counter()
    fits = rf.fit_many(stack, model=MODEL, noise=NOISE, progress=False, **options)
    seconds = time.perf_counter() - started
    return fits, seconds, sum(np.median(fit.diagnostics.ess) for fit in fits) / seconds


def disagreement(first, second):
    """z-scores of the two fits' means at 200 cells, and of λ, in Monte Carlo standard errors."""
    rows, cols = np.random.default_rng(0).integers(0, first.denoised().shape, (200, 2)).T
    means, variances = [], []
    for fit in (first, second):
        cells, penalty = fit.sample(rows, cols, of="signal"), fit.trace["penalty"]
        stride = penalty.shape[1] / cells.shape[1]  # Means are over every draw, stored or not.
        size = np.median(fit.diagnostics.ess) if stride > 1 else diagnostics.ess(cells)
        means.append(np.append(fit.predict(rows, cols), penalty.mean()))
        errors = fit.std(rows, cols, of="signal") ** 2 / size
        variances.append(np.append(errors, penalty.var() / diagnostics.ess(penalty)))
    return (means[0] - means[1]) / np.sqrt(variances[0] + variances[1])


def stack_of_photographs(clean, seen, options):
    stack = spoiled(clean[np.arange(options.count) % len(clean)], seen, np.random.default_rng(0))
    few = stack[: len(clean)]
    with single_blas_thread():
        core = np.mean([sampling_rate(matrix[None], "cpu", 500, 1) for matrix in few])
        gpu = sampling_rate(stack, options.device, 500, 4 * len(few))
    print(f"{len(stack)} photographs, {seen:.0%} observed")
    print(f"  after warm-up: {gpu:,.0f} ESS/s against {core:,.0f}, {gpu / core:.1f}×")
    core_fits, core_seconds, core = whole_fits(few, workers=1, seed=1)
    gpu_fits, seconds, gpu = whole_fits(stack, device=options.device)
    print(
        f"  whole fit_many: {seconds:.1f} s and {gpu:,.0f} ESS/s against "
        f"{core_seconds / len(few):.2f} s a photograph and {core:,.0f}, {gpu / core:.1f}×; "
        f"{sum(fit.diagnostics.converged for fit in gpu_fits)} converged"
    )
    pairs = list(zip(core_fits, gpu_fits, strict=False))
    scores = np.array([disagreement(*pair) for pair in pairs])
    spread = np.mean([b.std(of="signal").mean() / a.std(of="signal").mean() for a, b in pairs])
    print(
        f"  RMS z-score of cell means {np.sqrt(np.mean(scores[:, :-1] ** 2)):.2f}, of λ "
        f"{np.sqrt(np.mean(scores[:, -1] ** 2)):.2f}; ratio of standard deviations {spread:.4f}",
        flush=True,
    )


def large_matrix(side, device):
    from skimage import data, transform

    clean = transform.resize(data.astronaut()[..., 0], (side, side))
    matrix = spoiled(clean, 0.5, np.random.default_rng(0))
    (fit,), seconds, _ = whole_fits([matrix], device=device)
    print(
        f"{side} × {side}, half observed, on {device}: {seconds:.1f} s, "
        f"median ESS {np.median(fit.diagnostics.ess):.0f}, converged {fit.diagnostics.converged}, "
        f"λ {fit.penalty:.3f}, RMSE {np.sqrt(np.mean((fit.denoised() - clean) ** 2)):.4f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seen", type=float, nargs="*", default=[0.5, 1.0])
    parser.add_argument("--sides", type=int, nargs="*", default=[300, 1000])
    options = parser.parse_args()
    with np.load(options.data / "photos.npz") as photos:
        clean = photos["clean"].astype(float)
    for seen in options.seen:
        stack_of_photographs(clean, seen, options)
    for side in options.sides:
        large_matrix(side, options.device)


if __name__ == "__main__":
    main()
