"""Coverage of `Adaptive` on simulated low-rank matrices with normal noise.

python -m benchmarks.calibration [--matrices 20] [--settings 0 3 7]
"""

import argparse
import time
import warnings

import numpy as np

import rankfill as rf

# Rows, columns, rank, observed share, and noise over signal.
SETTINGS = [
    (100, 100, 0, 0.5, 1.0),
    (400, 30, 0, 1.0, 1.0),
    (200, 200, 1, 0.1, 1.0),
    (60, 60, 1, 0.5, 1e-6),
    (40, 30, 2, 0.7, 0.3),
    (600, 20, 3, 0.8, 0.5),
    (20, 600, 3, 0.8, 0.5),
    (400, 400, 5, 0.1, 0.1),
    (400, 400, 5, 0.1, 1e-6),
    (120, 80, 5, 1.0, 1.0),
    (80, 300, 10, 0.5, 1e-3),
    (300, 300, 20, 0.5, 1.0),
    (300, 300, 60, 0.8, 0.1),
    (500, 200, 60, 1.0, 1e-6),
]


def measure(setting, seed):
    """Coverage of new values and of the signal, noise found over true, rank and convergence."""
    height, width, rank, share, noise = setting
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(height, rank)) @ rng.normal(size=(rank, width)) / max(rank, 1) ** 0.5
    values = signal + noise * rng.normal(size=signal.shape)
    seen = rng.random(signal.shape) < share
    fit = rf.fit(np.where(seen, values, np.nan), workers=1, seed=seed)

    def covered(truth, cells, of):
        rows, cols = np.divmod(rng.permutation(np.flatnonzero(cells))[:2000], width)
        lower, upper = fit.interval(rows, cols, of=of)
        return np.mean((lower <= truth[rows, cols]) & (truth[rows, cols] <= upper))

    return (
        np.nan if seen.all() else covered(values, ~seen, "value"),
        covered(signal, np.ones_like(seen), "signal"),
        np.sqrt(np.mean(np.square(fit.noise))) / noise,
        fit.rank,
        fit.diagnostics.converged,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrices", type=int, default=20)
    parser.add_argument("--settings", type=int, nargs="+", default=range(len(SETTINGS)))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rf.FitWarning)
    print(
        "| Shape | Rank | Observed | Noise | Values | Signal | Noise found "
        "| Rank found | Converged | CPU s |"
    )
    print("|---" * 10 + "|")
    for index in arguments.settings:
        height, width, rank, share, noise = setting = SETTINGS[index]
        started = time.process_time()
        runs = np.array([measure(setting, seed) for seed in range(arguments.matrices)])
        seconds = (time.process_time() - started) / len(runs)
        values, signal, _, _, converged = runs.mean(axis=0)
        low, high = runs.min(axis=0), runs.max(axis=0)
        line = (
            f"| {height} × {width} | {rank} | {share:.0%} | {noise:g} | {values:.1%} "
            f"| {signal:.1%} | {low[2]:.2f}–{high[2]:.2f} | {low[3]:.0f}–{high[3]:.0f} "
            f"| {converged:.0%} | {seconds:.1f} |"
        )
        print(line.replace("nan%", ""), flush=True)


if __name__ == "__main__":
    main()
